"""The departures that are watched for, and what each level says of each.

Every term is a one-step-ahead log likelihood: of a level, given its course's earlier ones. So it is immune to doses and
samples that followed those levels, and it stays as it is when an export gains later levels or other patients.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints, Sides
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.prediction.inference import require_possible_levels
from nlmeval.prediction.information import n_preceding
from nlmeval.prediction.predictive import Predictive
from nlmeval.prediction.targets import predict
from nlmeval.results.monitoring import Kind
from nlmeval.specs.request import Request
from nlmeval.verdict.monitoring import shifts, spread

# Evidence is for a departure of 1.25 margins against one of up to half a margin, so the margin itself rings in the end.
_TOLERATED = 0.5
_SOUGHT = 1.25
_USUAL_MARGIN = 0.2  # its departure is sought too, since a sum for a small one is slow to notice a large one
_OF_AN_EFFECT = 1.25  # times those sizes, since a clearance that is 10% off moves troughs by 13%
_MISLED_LEVELS = 3  # those after a gross level, whose forecasts it has pulled astray
_LARGEST_FOLLOWED = 0.5  # in log units: levels that are scaled by more may have modes of their own
_GROSS_SHARES = (0.05, 0.2)  # of levels: tolerated, and sought


@immutable
class Watch:
    """One kind of departure. Arrays have a row for each level, in calendar order."""

    kind: Kind
    name: str  # of the endpoint, or of the random effect whose mean may have moved
    own: Bools  # the levels of the endpoint, or all
    counted: Bools  # those that bear on it; an endpoint's bias also changes the forecasts of the others
    profile: Floats  # [level, size]: the log likelihood at each of the `sizes`, less that under the model itself
    profile_at: Callable[[Ints, Floats], Floats] | None = None  # for a bias: that of some levels at any other sizes
    moves: int = 1  # -1 for an effect whose rise lowers the predictions

    @property
    def scale(self) -> float:
        """The factor on the `sizes` at which its profile was taken."""
        return _OF_AN_EFFECT if self.kind == "effect" else 1.0

    @property
    def directions(self) -> tuple[int, ...]:
        """Less scatter than the model claims is no reason for an alarm."""
        return (1,) if self.kind in ("spread", "outliers") else (1, -1)


@immutable
class Terms:
    """All that monitoring needs of a cohort. Arrays have a row for each level, in calendar order."""

    sizes: Floats  # ascending logarithms of factors: 0 in the middle, the tolerated ones beside it, then the sought
    person: Ints
    scores: Floats  # one-step-ahead normal scores; of its limit, for a censored level; NaN without a forecast
    sides: Sides
    errors: Floats  # log(level / the forecast's median)
    watches: list[Watch]


@np.errstate(all="ignore")
def terms_of(engine: Engine, records: Ints, margin: float, seed: int) -> Terms:
    """Weigh the levels at these records, which are in calendar order. Any others only inform the forecasts."""
    data = engine.data
    levels = data.level_records
    require_possible_levels(engine, levels)
    sizes = _sizes(margin / 100)
    request = Request(target="posterior", using="preceding", covariates="recorded", seed=seed)
    (forecast,) = predict(engine, request, levels, distributions=True)
    assert forecast.levels is not None
    rows = np.searchsorted(levels, records)
    table = forecast.levels.predictive.take(rows)
    scores = forecast.levels.scores[rows]
    sides = data.censoring[records]
    is_gross = spread.is_gross(forecast.levels.scores, data.censoring[levels])
    has_drug = engine.typical().mean[records] != 0
    counted = has_drug & ~_follows(is_gross, data.subject[levels])[rows]

    early = shifts.early_levels(data)
    posteriors = shifts.Posteriors(engine, early, seed)
    effects = shifts.EffectShifts.of(engine, records[has_drug], _OF_AN_EFFECT * sizes)
    unshifted, by_effect = posteriors.with_shifted_effects(effects)
    is_later = n_preceding(data, records) > 0
    of_forecasts = _forecast_profile(table, data.level[records], sides, sizes)
    of_spread = np.column_stack([spread.log_likelihood(scores, sides, size) for size in sizes])
    of_outliers = _outlier_profile(is_gross[rows], len(sizes))

    def watch(kind: Kind, name: str, own: Bools, among: Bools, profile: Floats) -> Watch:
        profile = profile - profile[:, sizes == 0]
        usable = counted & among & np.isfinite(profile).all(axis=1)
        return Watch(kind, name, own, usable, np.where(usable[:, None], profile, 0.0))

    watches = []
    for position in np.unique(data.endpoint[records]).tolist():
        name = engine.model.endpoints[position]
        here = data.endpoint[records] == position
        of_bias = [_with_factor(posteriors, position, size) if size else unshifted for size in sizes]
        bias = watch("bias", name, here, early[records], np.column_stack(of_bias)[records])
        watches += [
            replace(bias, profile_at=partial(_bias_profile, posteriors, position, records)),
            watch("forecast", name, here, here & is_later, of_forecasts),
            watch("spread", name, here, here, of_spread),
            watch("outliers", name, here, here, of_outliers),
        ]
    for (name, profile), moves in zip(by_effect.items(), effects.moves, strict=True):
        watches.append(replace(watch("effect", name, has_drug, early[records], profile[records]), moves=moves))
    errors = np.log(data.level[records] / table.median())
    return Terms(sizes, data.person[data.subject[records]], scores, sides, errors, watches)


def _sizes(margin: float) -> Floats:
    """What is sought is one factor either way, as in the verdict. What is tolerated is a plain percentage."""
    sought = np.log1p(_SOUGHT * np.unique([margin, max(margin, _USUAL_MARGIN)]))
    tolerated_fall = np.log(max(1 - _TOLERATED * margin, np.exp(-sought[0] / 2)))
    return np.array([*-sought[::-1], tolerated_fall, 0, np.log1p(_TOLERATED * margin), *sought])


def _follows(flagged: Bools, course: Ints) -> Bools:
    """Flag the few levels that come after a flagged one in their course."""
    table = pl.DataFrame({"flagged": flagged, "course": course})
    earlier = (pl.col("flagged").shift(lag, fill_value=False).over("course") for lag in range(1, _MISLED_LEVELS + 1))
    return table.select(pl.any_horizontal(earlier)).to_series().to_numpy()


def _with_factor(posteriors: shifts.Posteriors, endpoint: int, size: float) -> Floats:
    """Give each record's term if every level of the endpoint were exp(size) times what the model says."""
    engine = posteriors.engine
    data = engine.data
    here = data.endpoint == endpoint
    mapped_back = replace(data, level=np.where(here, data.level * np.exp(-size), data.level))
    log_jacobian = -size * (here & ~data.censored & ~engine.lognormal)
    known = posteriors.modes if abs(size) <= _LARGEST_FOLLOWED else {}
    shifted = replace(posteriors, engine=Engine(engine.model, mapped_back), modes=known)
    return np.asarray(shifted.terms() + log_jacobian)


def _bias_profile(posteriors: shifts.Posteriors, endpoint: int, records: Ints, levels: Ints, sizes: Floats) -> Floats:
    """Integrate anew, for only the courses of these levels."""
    engine = posteriors.engine
    data = engine.data
    courses = np.unique(data.subject[records[levels]])
    own = np.flatnonzero(np.isin(data.subject, courses))
    few = shifts.Posteriors(Engine(engine.model, data.take(courses)), posteriors.flagged[own], posteriors.seed)
    profile = np.column_stack([_with_factor(few, endpoint, size) for size in sizes])
    profile = profile[np.searchsorted(own, records[levels])]
    return np.where(np.isfinite(profile).all(axis=1, keepdims=True), profile, 0.0)


def _forecast_profile(table: Predictive, levels: Floats, sides: Sides, sizes: Floats) -> Floats:
    """Put the factor on this level alone, as when an assay changes between a long-term patient's visits."""
    every_side = np.repeat(sides[:, None], len(sizes), axis=1)
    _, log_likelihoods = table.log_likelihood(levels[:, None] * np.exp(-sizes), every_side)
    return np.asarray(log_likelihoods - sizes * (every_side == 0))


def _outlier_profile(is_gross: Bools, n_sizes: int) -> Floats:
    tolerated, sought = _GROSS_SHARES
    shares = np.array([tolerated] * (n_sizes - 1) + [sought])
    return np.log(np.where(is_gross[:, None], shares, 1 - shares))
