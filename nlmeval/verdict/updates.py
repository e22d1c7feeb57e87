"""The smallest update that does about as well as any: forward selection by the likelihood."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from nlmeval.base.immutable import immutable
from nlmeval.base.special import chdtrc
from nlmeval.engine.core import Engine
from nlmeval.estimation.coordinates import Coordinates
from nlmeval.estimation.descent import descend, first_metric
from nlmeval.estimation.exact import ExactLikelihood
from nlmeval.estimation.free import Free, frozen_values, with_values
from nlmeval.estimation.problem import Problem
from nlmeval.model.definition import Model
from nlmeval.specs.advice import Advice
from nlmeval.verdict.examination import Examination, examine

_MOST_ADDITIONS = 3  # an update with more is no longer small
_FALSE_ADDITIONS = 0.01  # the chance of a part that is not needed, shared among all that could be added
_WORTH_ADDING = 0.15  # of the gain so far; a part that adds less leaves an update that does about as well
# What an update must gain, in −2 log likelihood, to be preferred to a smaller one.
_COST_OF_A_NAME = 7.0  # chance brings so much once in a hundred times
_COST_OF_A_REFIT = 1.0  # a recalibration leaves the published parameters as they are
_CONTENDER = 0.8  # a candidate that promises this share of the best promise is fitted too
_MOST_CONTENDERS = 3
_MOST_OVERLAP = 0.95  # of a score with those already in the update
_SETTLED = 0.1  # in −2 log likelihood
_MOST_DESCENTS = 6  # each goes as far as its draws hold


@immutable
class Part:
    """Numbers that are freed together, and the names that say so to `refit --free`."""

    names: tuple[str, ...]
    free: tuple[Free, ...]

    @property
    def moves_predictions(self) -> bool:
        """Whether it changes more than the spread."""
        return any(each.kind == "structural" or each.endpoint for each in self.free)


@immutable
class Update:
    """A fitted update."""

    parts: tuple[Part, ...]
    likelihood: ExactLikelihood  # its engine has the updated model
    gain: float  # the fall in −2 log likelihood from the frozen model
    n_reversed: int  # parameters whose sign it changes

    @property
    def free(self) -> list[Free]:
        """The numbers that it changes."""
        return _freed(self.parts)

    @property
    def names(self) -> list[str]:
        """What to free."""
        return list(dict.fromkeys(name for part in self.parts for name in part.names))

    @property
    def advice(self) -> Advice:
        """A recalibration's method, or a refit."""
        parts = {each.part for each in self.free}
        if None in parts:
            return "refit"
        wanted = ["slope" if "slope" in parts else "offset", "dispersion"]
        return cast(Advice, "+".join(part for part in wanted if part in parts))

    @property
    def moves_predictions(self) -> bool:
        """Whether any part does."""
        return any(part.moves_predictions for part in self.parts)

    @property
    def merit(self) -> float:
        """The gain, less the price of the update's size."""
        n_refits = sum(part.free[0].part is None for part in self.parts)
        # A covariate's effect that is turned round is more often a stand-in for a typical value than a finding.
        return self.gain - _COST_OF_A_NAME * (len(self.names) + self.n_reversed) - _COST_OF_A_REFIT * n_refits


def smallest_update(frozen: Examination, margin: float) -> tuple[Update | None, Examination]:
    """Return the update, if any can be fitted, and the examination of the model that it leaves."""
    update = _best_addition(frozen, None)
    if update is None:
        return None, frozen
    for _ in range(_MOST_ADDITIONS):
        left = examine(update.likelihood, frozen.by)
        larger = _best_addition(left, update)
        if larger is None or not _is_worth_it(update, larger, left, margin):
            return update, left
        simpler = (_fit(frozen, parts, None) for parts in _simplifications(larger.parts, frozen.free))
        update = max([larger, *filter(None, simpler)], key=lambda fit: fit.merit)
    return update, examine(update.likelihood, frozen.by)


def _is_worth_it(update: Update, larger: Update, left: Examination, margin: float) -> bool:
    """An addition must be clear and matter; and unless the model could not hold without it, gain a fair share."""
    added = larger.gain - update.gain
    size = left.profiler.yardstick.size(larger.likelihood.engine.parameters)
    clear = chdtrc(len(larger.free) - len(update.free), max(added, 0.0)) < _FALSE_ADDITIONS / len(left.profiles)
    needed = size > margin or any(left.is_clear(each) and abs(each.effect) > margin for each in left.fixable.values())
    return bool(clear and size > margin / 2 and (needed or added > _WORTH_ADDING * update.gain))


def _simplifications(parts: tuple[Part, ...], free: list[Free]) -> Iterator[tuple[Part, ...]]:
    """The last part may have made an earlier one needless, or one dispersion may do for several changes of spread."""
    for dropped in parts[:-1]:
        yield tuple(part for part in parts if part is not dropped)
    others = tuple(part for part in parts if part.moves_predictions)
    if len(parts) - len(others) > 1:
        yield (*others, _of_calibration(free, "dispersion"))


def _best_addition(examination: Examination, so_far: Update | None) -> Update | None:
    """Fit the few most promising additions, and return the best."""
    parts = so_far.parts if so_far else ()
    promises = _promises(examination, _freed(parts))
    promise = {
        part: sum(promises.get(each, 0.0) for each in part.free) - _COST_OF_A_NAME * (len(part.names) - 1)
        for part in _parts(examination.free)
        if all(each.part != "slope" for each in part.free) or any(each.part == "slope" for each in promises)
    }
    ranked = sorted((part for part in promise if part not in parts), key=lambda part: -promise[part])[:_MOST_CONTENDERS]
    # A group's members overlap, so their sum overstates it; the bar is set by the best number alone.
    bar = _CONTENDER * max(promises.values(), default=0.0) - _COST_OF_A_REFIT
    fits = [_fit(examination, (*parts, part), so_far) for part in ranked if promise[part] > max(bar, 0.0)]
    return max(filter(None, fits), key=lambda fit: fit.merit, default=None)


def _promises(examination: Examination, freed: list[Free]) -> dict[Free, float]:
    """The gain to expect of each further number, if those already freed follow it. None unless one is clear."""
    profiles = examination.profiles
    known = np.array([profiles[each].scores for each in freed if each in profiles]).T
    promises = {}
    any_clear = not freed
    for free, departure in examination.fixable.items():
        if free in freed:
            continue
        own = departure.scores
        if known.size:
            own = own - known @ np.linalg.lstsq(known, own)[0]
        unshared = max((own**2).sum() / max((departure.scores**2).sum(), 1e-300), 1 - _MOST_OVERLAP)
        promises[free] = departure.gain / unshared
        robust = min(departure.gain, (departure.effect / departure.se) ** 2) / unshared
        any_clear |= bool(chdtrc(1, max(robust, 0.0)) < _FALSE_ADDITIONS / len(profiles))
    return promises if any_clear else {}


def _parts(free: list[Free]) -> Iterator[Part]:
    yield from (_of_calibration(free, *parts) for parts in (["offset"], ["offset", "slope"], ["dispersion"]))
    yield from (Part((each.name,), (each,)) for each in free if each.kind in ("structural", "random"))
    residual = tuple(each for each in free if each.kind == "residual")
    name_is_taken = any(each.name == "residual" for each in free)
    yield Part(tuple(each.name for each in residual) if name_is_taken else ("residual",), residual)
    variances = tuple(each for each in free if each.is_variance)
    if len(variances) > 1:
        yield Part(tuple(each.name for each in variances), variances)


def _of_calibration(free: list[Free], *parts: str) -> Part:
    own = tuple(each for each in free if each.part in parts)
    return Part(tuple(each.name for each in own), own)


def _freed(parts: tuple[Part, ...]) -> list[Free]:
    return list(dict.fromkeys(each for part in parts for each in part.free))


def _fit(examination: Examination, parts: tuple[Part, ...], so_far: Update | None) -> Update | None:
    """Fit these parts, from the examined model, which is what `so_far` has made of the frozen one."""
    likelihood = examination.profiler.likelihood
    engine = likelihood.engine
    # `with_values` expects the order of the model file.
    free = [each for each in examination.free if each in _freed(parts)]
    problem = Problem(Coordinates(engine, free), None, np.ones(engine.data.n_subjects))
    start = problem.coordinates.start.copy()
    profiles = {each: examination.profiles[each] for each in free if each in examination.profiles}
    # A variance that is freed with a covariance has another coordinate than it had alone.
    same_coordinates = len(free) == 1 or all(each.other is None for each in free)
    if same_coordinates and (leading := max(profiles, key=lambda each: profiles[each].gain, default=None)):
        start[free.index(leading)] = profiles[leading].coordinate
    point = problem.at(start, likelihood.renewed(problem.coordinates.vector(start)))
    for _ in range(_MOST_DESCENTS):
        if point.value == np.inf:
            return None
        before = point.value
        reached = descend(problem, point, first_metric(problem, point), _SETTLED).point
        point = problem.renewed(reached)
        if point is reached or before - point.value < 1:
            break
    if point.value == np.inf:
        return None
    values = problem.coordinates.values(point.x)
    model = Model.from_content(with_values(engine.model, free, values), engine.model.document.source)
    updated = replace(cast(ExactLikelihood, point.likelihood), engine=Engine(model, engine.data))
    gain = float(examination.profiler.contributions.sum()) - point.value
    turned = values * frozen_values(engine.model, free) < 0
    n_reversed = int(turned[[each.kind == "structural" for each in free]].sum())
    if so_far:
        gain += so_far.gain
        n_reversed += so_far.n_reversed
    return Update(parts, updated, gain, n_reversed)
