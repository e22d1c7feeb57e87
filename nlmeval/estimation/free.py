"""The parameters that a refit may change, and the coordinates that it searches in."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.errors import InputError, near_miss
from nlmeval.engine.core import Engine, Solution
from nlmeval.engine.effects import cholesky_factor
from nlmeval.model.definition import Model

KINDS = ("structural", "random", "residual", "all")
_KNEE = 0.2  # coordinates are like logarithms above this share of the start, and linear below, so a sign can change
_SMALLEST_SD = 1e-3  # as a share of the start; at 0 itself every gradient vanishes
_LARGEST_CORRELATION = 0.999
_VARIANCE_TO_START_FROM = 0.05


@dataclass(frozen=True)
class Free:
    name: str
    kind: str
    index: int  # among the parameters, or among the random effects
    other: int | None = None  # for a covariance, the earlier effect

    @property
    def is_variance(self) -> bool:
        return self.kind == "random" and self.other is None


def choose_free(model: Model, names: tuple[str, ...]) -> list[Free]:
    spec, effects = model.spec, list(model.spec.random_effects)
    known = [
        Free(name, "residual" if name in model.residual_names else "structural", index)
        for index, name in enumerate(spec.parameters)
    ] + [Free(name, "random", index) for index, name in enumerate(effects)]
    aliases = {}
    for first, second, _ in (*spec.covariances, *spec.correlations):
        other, index = sorted((effects.index(first), effects.index(second)))
        known.append(Free(f"{first}:{second}", "random", index, other))
        aliases[f"{second}:{first}"] = f"{first}:{second}"
    entries = spec.parameters | spec.random_effects

    def by_kind(free: Free) -> bool:
        if free.other is not None:
            return bool(model.omega[free.index, free.other]) and not any(entries[n].fixed for n in free.name.split(":"))
        stated_zero = free.is_variance and model.omega[free.index, free.index] == 0
        return free.name in model.used_names and not entries[free.name].fixed and not stated_zero

    chosen: set[Free] = set()
    for name in names:
        if named := [free for free in known if free.name == aliases.get(name, name)]:
            if name in entries and entries[name].fixed:
                raise InputError(f"--free {name}: the model fixes it.", "remove its `fixed: true`, or leave it out.")
            chosen.update(named)
        elif name in KINDS:
            chosen.update(free for free in known if name in (free.kind, "all") and by_kind(free))
        else:
            hint = near_miss(name, [*(free.name for free in known), *KINDS])
            raise InputError(f"--free {name}: not a parameter, a random effect, a stated covariance or a kind.", hint)
    if not chosen:
        raise InputError(f"--free {','.join(names)}: the model has no such parameter that may change.")
    return [free for free in known if free in chosen]


def with_values(model: Model, free: list[Free], values: Floats, ses: Floats | None = None) -> dict[str, Any]:
    """The model file's content with these values, each on the scale on which the user stated it."""
    content, omega = copy.deepcopy(model.document.content), model.omega.copy()
    for each, value, se in zip(free, values.tolist(), (np.nan * values if ses is None else ses).tolist(), strict=True):
        if each.kind != "random":
            entry = content["parameters"][each.name]
            entry = (entry if isinstance(entry, dict) else {}) | {"value": value}
            content["parameters"][each.name] = entry
        elif each.other is None:
            entry, omega[each.index, each.index] = content["random_effects"][each.name], value
            if entry.get("sd") is not None:
                entry["sd"], se = value**0.5, se / (2 * value**0.5)
            elif entry.get("lognormal_cv") is not None and (cv := float(np.expm1(min(value, 9.0)) ** 0.5)) <= 5:
                entry["lognormal_cv"], se = cv, se * (1 + cv**2) / (2 * cv)
            else:
                entry.pop("lognormal_cv", None)
                entry["variance"] = value
        else:
            product = float(omega[each.index, each.index] * omega[each.other, each.other]) ** 0.5
            for section, stated in (("covariances", value), ("correlations", value / product)):
                for pair in content.get(section, []):
                    pair[2] = stated if f"{pair[0]}:{pair[1]}" == each.name else pair[2]
            continue
        entry.pop("se", None)
        if 0 < se < np.inf:
            entry["se"] = float(f"{se:.4g}")
    return content


def frozen_values(model: Model, free: list[Free]) -> Floats:
    parameters = [entry.value for entry in model.spec.parameters.values()]
    return _reported(free, np.array(parameters), model.omega)


def _reported(free: list[Free], parameters: Floats, omega: Floats) -> Floats:
    places = [(each.index, each.index if each.other is None else each.other) for each in free]
    return np.array(
        [omega[at] if each.kind == "random" else parameters[each.index] for each, at in zip(free, places, strict=True)]
    )


def starting_model(model: Model, free: list[Free]) -> Model:
    """A freed variance of zero cannot move from there, so it starts elsewhere."""
    absent = [each for each in free if each.is_variance and model.omega[each.index, each.index] == 0]
    if not absent:
        return model
    content = with_values(model, absent, np.full(len(absent), _VARIANCE_TO_START_FROM))
    return Model.from_content(content, model.document.source)


class Coordinates:
    """Parameters and SDs are asinh(value / scale). Free covariances are partial correlations, so that any point
    within the bounds is positive definite. What is not free keeps the value, and the form, that the file states.
    """

    def __init__(self, engine: Engine, free: list[Free]) -> None:
        model, self.free = engine.model, free
        self._parameters, self._omega = engine.parameters[: len(model.spec.parameters)], model.omega
        effects = list(model.spec.random_effects)
        self._correlated = {frozenset(map(effects.index, pair[:2])) for pair in model.spec.correlations}
        self._pairs = {(each.index, each.other): k for k, each in enumerate(free) if each.other is not None}
        self._varies = any(each.kind == "random" for each in free)
        values, self.is_pair = frozen_values(model, free), np.array([each.other is not None for each in free])
        values = np.array([v**0.5 if each.is_variance else v for each, v in zip(free, values, strict=True)])
        sizes = np.array([_telling_size(engine, *each) for each in zip(free, values.tolist(), strict=True)])
        bounds = np.array([_bounds(engine, *each) for each in zip(free, sizes.tolist(), strict=True)])
        self._scale = _KNEE * sizes
        # An SD that is too small to tell has no gradient to follow, so it starts larger.
        is_sd = (bounds[:, 0] > 0) & (bounds[:, 0] == _SMALLEST_SD * sizes)
        values = np.where(is_sd, np.minimum(sizes, bounds[:, 1]), values)
        self.start, self.lower, self.upper = (np.arcsinh(each / self._scale) for each in (values, *bounds.T))
        self._bounds, factor = bounds, engine.effects.factor
        for (i, j), k in self._pairs.items():
            rest = float(factor[i, j:] @ factor[i, j:]) ** 0.5
            self.lower[k], self.upper[k] = -_LARGEST_CORRELATION, _LARGEST_CORRELATION
            self.start[k] = np.clip(factor[i, j] / rest if rest else 0.0, self.lower[k], self.upper[k])

    def _unpack(self, x: Floats) -> tuple[Floats, Floats]:
        parameters, variances = self._parameters.copy(), np.diag(self._omega).copy()
        for each, value in zip(self.free, np.clip(self._scale * np.sinh(x), *self._bounds.T).tolist(), strict=True):
            if each.kind != "random":
                parameters[each.index] = value
            elif each.other is None:
                variances[each.index] = value * value
        return parameters, self._factor(x, variances) if self._varies else cholesky_factor(self._omega)

    def _factor(self, x: Floats, variances: Floats) -> Floats:
        """NaN where the covariances that must keep their values leave no room."""
        factor, stated = np.diag(np.sqrt(variances)), np.diag(self._omega)
        for i in range(len(factor)):
            if not self._omega[i, :i].any() and not any(row == i for row, _ in self._pairs):
                continue
            rest = variances[i]
            for j in range(i):
                if (i, j) in self._pairs:
                    factor[i, j] = x[self._pairs[i, j]] * max(rest, 0.0) ** 0.5
                elif factor[j, j]:
                    covariance = self._omega[i, j]
                    if covariance and frozenset((i, j)) in self._correlated:
                        covariance *= (variances[i] * variances[j] / (stated[i] * stated[j])) ** 0.5
                    factor[i, j] = (covariance - factor[i, :j] @ factor[j, :j]) / factor[j, j]
                rest -= factor[i, j] ** 2
            factor[i, i] = max(rest, 0.0) ** 0.5 if rest >= -1e-12 * variances[i] else np.nan
        return factor

    def vector(self, x: Floats) -> Floats:
        """For the engine."""
        parameters, factor = self._unpack(x)
        return np.concatenate([parameters, factor.ravel()])

    def values(self, x: Floats) -> Floats:
        """As reported: parameters, variances and covariances."""
        parameters, factor = self._unpack(x)
        return _reported(self.free, parameters, factor @ factor.T)

    def jacobian(self, x: Floats) -> Floats:
        steps = [(np.minimum(x + step, self.upper), np.maximum(x - step, self.lower)) for step in 1e-6 * np.eye(len(x))]
        slopes = [(self.values(a) - self.values(b)) / max((a - b).sum(), 1e-300) for a, b in steps]
        return np.asarray(np.nan_to_num(np.column_stack(slopes)))


def _probe(engine: Engine, free: Free, value: float) -> Solution:
    """Every level's mean and SD with this one value changed, one SD away from the typical subject."""
    jobs, parameters = engine.subject_jobs(wanted=engine.data.is_level), engine.parameters.copy()
    diagonal = len(engine.model.spec.parameters) + free.index * (len(engine.model.omega) + 1)
    parameters[diagonal if free.is_variance else free.index] = value
    jobs = jobs.take(np.arange(0, len(jobs), 1 + len(jobs) // 200))
    return engine.at_points(jobs, np.ones(jobs.dimensions.sum()), parameters)


def _telling_size(engine: Engine, free: Free, start: float) -> float:
    """The start's own size; or, if that is too near zero to make a difference, one that does, whatever the units."""
    if free.other is not None:
        return 1.0
    base, size = _probe(engine, free, start), abs(start) or 1e-12
    logged = (engine.lognormal[engine.data.is_level]).all()
    for power in range(25):
        moved = _probe(engine, free, start + size * 10.0**power)
        with np.errstate(all="ignore"):
            shift = np.log(moved.mean / base.mean) if logged else moved.mean - base.mean
            changes = np.nan_to_num(np.hypot(shift / base.sd, np.log(moved.sd / base.sd)), nan=1.0)
        if np.minimum(changes, 1).max(initial=0) > (0.01 if power == 0 else 0.1):
            return float(size * 10.0**power)
    return abs(start) or 0.25


def _bounds(engine: Engine, free: Free, size: float) -> tuple[float, float]:
    if free.kind == "random":
        return (_SMALLEST_SD * size, np.inf) if free.is_variance else (-np.inf, np.inf)
    lower, upper = engine.model.spec.parameters[free.name].bounds
    # A residual parameter that only ever appears squared is an SD.
    if (
        free.kind == "residual"
        and lower <= 0 < upper
        and np.array_equal(_probe(engine, free, size).sd, _probe(engine, free, -size).sd)
    ):
        lower = min(_SMALLEST_SD * size, upper / 2)
    return lower, upper
