"""The parameters that a refit may change: choosing them by name, reading their values and writing new ones."""

import copy
from typing import Any

import numpy as np

from nlmeval.base import spelling
from nlmeval.base.arrays import Floats
from nlmeval.base.errors import InputError, near_miss
from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import Dataset
from nlmeval.engine import layout
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.model.schema import Calibration, LevelFactor

KINDS = ("structural", "random", "residual", "all")
_VARIANCE_TO_START_FROM = 0.05  # a CV of 23%, which is usual between occasions
_LARGEST_CV = 5.0  # a model file takes a larger one for a percentage, and refuses it


@immutable
class Free:
    """A parameter, a random effect's variance, a covariance, or one of the numbers of a calibration."""

    name: str
    kind: str
    index: int  # among the model's `parameter_values`, or among the random effects
    other: int | None = None  # for a covariance, the earlier effect
    part: str | None = None  # of a calibration: "offset", "slope" or "dispersion"
    endpoint: str | None = None  # of an offset or a slope

    @property
    def is_variance(self) -> bool:
        """Whether this is the variance of a random effect."""
        return self.kind == "random" and self.other is None


def with_neutral_calibration(model: Model, data: Dataset) -> Model:
    """Add a calibration that changes nothing, so that its numbers can be freed. A model that has one is kept as it is.

    An endpoint's reference is the geometric mean of its typical predictions, where offset and slope are least related.
    """
    if model.spec.calibration:
        return model
    typical = Engine(model, data).typical().mean
    endpoints = {}
    for position, name in enumerate(model.endpoints):
        logs = np.log(typical[data.is_level & (data.endpoint == position) & (typical > 0) & np.isfinite(typical)])
        reference = np.exp(logs.mean()) if len(logs) else 1.0
        endpoints[name] = LevelFactor(reference=float(f"{reference:.3g}"))
    content = model.to_dict() | {"calibration": Calibration(endpoints=endpoints).model_dump()}
    return Model.from_content(content, model.document.source)


def choose_free(model: Model, names: tuple[str, ...]) -> list[Free]:
    """Return what these names and kinds stand for, in the order of the model file."""
    known = _everything(model)
    entries = model.spec.parameters | model.spec.random_effects
    chosen: set[Free] = set()
    for name in names:
        asked = spelling.option("free", name)
        # A covariance may be named either way round.
        named = [free for free in known if sorted(free.name.split(":")) == sorted(name.split(":"))]
        named = named or [free for free in known if name in (free.part, qualified_name(free.part, free.endpoint))]
        if named:
            # Libraries fix whatever their source did not estimate, and their files should stay as they came.
            if name in entries and entries[name].fixed and not model.is_from_code:
                raise InputError(f"{asked}: the model fixes it.", "remove its `fixed: true`, or leave it out.")
            chosen.update(named)
        elif name in KINDS:
            chosen.update(free for free in known if name in (free.kind, "all") and _belongs_to_kind(model, free))
        else:
            hint = near_miss(name, [*(free.name for free in known), *KINDS])
            raise InputError(f"{asked}: not a parameter, a random effect, a stated covariance or a kind.", hint)
    if not chosen:
        raise InputError(
            f"{spelling.option('free', ','.join(names))}: the model has no such parameter that may change."
        )
    return [free for free in known if free in chosen]


def changeable(model: Model) -> list[Free]:
    """Return each parameter, variance and covariance that may change, and any calibration's numbers."""
    return [free for free in _everything(model) if free.part or _belongs_to_kind(model, free)]


def _everything(model: Model) -> list[Free]:
    spec = model.spec
    effects = list(spec.random_effects)
    known = [
        Free(name, "residual" if name in model.residual_names else "structural", index)
        for index, name in enumerate(spec.parameters)
    ]
    known += [Free(name, "random", index) for index, name in enumerate(effects)]
    for first, second, _ in (*spec.covariances, *spec.correlations):
        earlier, later = sorted((effects.index(first), effects.index(second)))
        known.append(Free(f"{first}:{second}", "random", later, earlier))
    return known + _calibration_numbers(model)


def qualified_name(part: str | None, endpoint: str | None) -> str:
    """Return the name of a calibration's number that no parameter can have, such as `offset:plasma`."""
    return f"{part}:{endpoint or 'all'}"


def _calibration_numbers(model: Model) -> list[Free]:
    """Each is named by its part alone, unless that would be ambiguous."""
    if model.calibration is None:
        return []
    taken = model.spec.parameters | model.spec.random_effects

    def number(part: str, endpoint: str | None, place: int) -> Free:
        ambiguous = part in taken or (endpoint is not None and len(model.endpoints) > 1)
        name = qualified_name(part, endpoint) if ambiguous else part
        return Free(name, "calibration", len(model.spec.parameters) + place, part=part, endpoint=endpoint)

    numbers = []
    for position, endpoint in enumerate(model.endpoints):
        first = layout.FIRST_ENDPOINT + position * layout.ENDPOINT_SIZE
        numbers += [number("offset", endpoint, first + layout.OFFSET), number("slope", endpoint, first + layout.SLOPE)]
    return [*numbers, number("dispersion", None, layout.DISPERSION)]


def _belongs_to_kind(model: Model, free: Free) -> bool:
    """A kind leaves out what is fixed or unused, a calibration, and variances and covariances stated as zero."""
    if free.part:
        return False
    entries = model.spec.parameters | model.spec.random_effects
    # A library file that fixes every value does not mean that none may be updated.
    fixes_all = model.is_from_code and all(entry.fixed for entry in model.spec.parameters.values())
    if not fixes_all and any(entries[name].fixed for name in free.name.split(":")):
        return False
    if free.other is not None:
        return bool(model.omega[free.index, free.other])
    stated_zero = free.is_variance and model.omega[free.index, free.index] == 0
    return free.name in model.used_names and not stated_zero


def values_of(free: list[Free], parameters: Floats, omega: Floats) -> Floats:
    """Pick the free values from all the parameters and the covariance of the random effects."""
    values = []
    for each in free:
        if each.kind == "random":
            values.append(omega[..., each.index, each.index if each.other is None else each.other])
        else:
            values.append(parameters[..., each.index])
    return np.array(values).T


def frozen_values(model: Model, free: list[Free]) -> Floats:
    """Return the values that the model states: parameters, variances and covariances."""
    return values_of(free, model.parameter_values, model.omega)


def all_values(model: Model) -> dict[str, float]:
    """Return every parameter, variance and stated covariance, and any calibration's numbers, by name."""
    everything = _everything(model)
    return dict(zip([each.name for each in everything], frozen_values(model, everything).tolist(), strict=True))


def starting_model(model: Model, free: list[Free]) -> Model:
    """Return the model to start a search from. A freed variance of zero could not move, so it starts elsewhere."""
    absent = [each for each in free if each.is_variance and model.omega[each.index, each.index] == 0]
    if absent:
        content = with_values(model, absent, np.full(len(absent), _VARIANCE_TO_START_FROM))
        model = Model.from_content(content, model.document.source)
    for each in free:
        if each.other is not None and not model.omega[each.index, each.index] * model.omega[each.other, each.other]:
            fault = f"{spelling.option('free', each.name)}: one of these effects has no variance."
            raise InputError(fault, "free that effect too.")
    return model


def with_values(model: Model, free: list[Free], values: Floats, ses: Floats | None = None) -> dict[str, Any]:
    """Return the model file's content with these values, each on the scale on which the user stated it."""
    content = copy.deepcopy(model.document.content)
    variances = np.diag(model.omega).tolist()
    errors = np.full(len(free), np.nan) if ses is None else ses
    for each, value, se in zip(free, values.tolist(), errors.tolist(), strict=True):
        if each.other is not None:  # covariances come last, so the variances are the new ones
            _write_covariance(content, each.name, value, (variances[each.index] * variances[each.other]) ** 0.5)
        elif each.is_variance:
            variances[each.index] = value
            _write_variance(content["random_effects"][each.name], value, se)
        elif each.endpoint:
            content["calibration"].setdefault("endpoints", {}).setdefault(each.endpoint, {})[each.part] = value
        elif each.part:
            content["calibration"][each.part] = value
        else:
            stated = content["parameters"][each.name]
            entry = (stated if isinstance(stated, dict) else {}) | {"value": value}
            _write_se(entry, se)
            content["parameters"][each.name] = entry
    return content


def _write_variance(entry: dict[str, Any], variance: float, se: float) -> None:
    """The standard error goes to the stated scale by the delta method."""
    if entry.get("sd") is not None:
        entry["sd"] = variance**0.5
        _write_se(entry, se / (2 * entry["sd"]))
    elif entry.get("lognormal_cv") is not None and variance < np.log1p(_LARGEST_CV**2):
        cv = float(np.expm1(variance) ** 0.5)
        entry["lognormal_cv"] = cv
        _write_se(entry, se * (1 + cv**2) / (2 * cv))
    else:
        entry.pop("lognormal_cv", None)
        entry["variance"] = variance
        _write_se(entry, se)


def _write_covariance(content: dict[str, Any], name: str, covariance: float, product_of_sds: float) -> None:
    for section, stated in (("covariances", covariance), ("correlations", covariance / product_of_sds)):
        for pair in content.get(section, []):
            if f"{pair[0]}:{pair[1]}" == name:
                pair[2] = stated


def _write_se(entry: dict[str, Any], se: float) -> None:
    entry.pop("se", None)
    if 0 < se < np.inf:
        entry["se"] = float(f"{se:.4g}")
