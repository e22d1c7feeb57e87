"""Several models' forecasts as one: each weighted by how well it explains the subject's earlier levels."""

from dataclasses import replace

import numpy as np

from nlmeval.base.arrays import Floats, log_shares, owners
from nlmeval.base.special import log_ndtr, ndtr, ndtri_exp
from nlmeval.engine.core import Engine
from nlmeval.prediction.layout import KNOTS, LEAST_UNBOUNDED
from nlmeval.prediction.levels import LevelScores
from nlmeval.prediction.predictive import Predictive
from nlmeval.prediction.targets import Forecast, point_prediction
from nlmeval.specs.request import INTEGRATED_TARGETS, Request

# The normal scores of the mixture's knots: 0.4 apart in the middle, and further apart out to 9.
_SCORES = 2.9 * np.sinh(np.linspace(-1.85, 1.85, KNOTS))
_BISECTIONS = 12  # a knot need only be near its aim, since its tail is then computed where it lies


def evidence_by_row(engine: Engine, forecast: Forecast) -> Floats:
    """Give the log marginal likelihood of each row's earlier levels, on the concentration scale, or 0 without any."""
    assert forecast.levels is not None
    jobs = forecast.information.jobs
    data = engine.data
    logged = engine.lognormal[jobs.used] & ~data.censored[jobs.used]
    jacobian = np.bincount(owners(jobs.used_starts)[logged], np.log(data.level[jobs.used[logged]]), len(jobs))
    return forecast.levels.log_evidence - jacobian[owners(jobs.wanted_starts)]


def average(members: list[tuple[Forecast, Floats]], request: Request) -> Forecast:
    """Average forecasts, each given with its `evidence_by_row`, by Bayesian model averaging.

    With equal prior weights, a model's weight is p(earlier levels | model) over the sum of these (Hoeting et al.
    1999, Statistical Science 14:382).
    """
    log_weights = log_shares([evidence for _, evidence in members], axis=0)
    weights = np.exp(log_weights)
    forecasts = [forecast for forecast, _ in members]
    predictive = _mix([own for forecast in forecasts if (own := forecast.predictive)], weights)

    def mean(values: list[Floats]) -> Floats:
        return np.asarray((weights * np.where(weights == 0, 0.0, values)).sum(axis=0))

    columns = {name: mean([forecast.columns[name] for forecast in forecasts]) for name in forecasts[0].columns}
    columns["measured_median"] = predictive.median()
    # One model's median may be unbounded where the mixture's is not.
    has_median = ~np.isposinf(columns["latent_median"])
    columns["latent_median"] = np.where(has_median, columns["latent_median"], columns["measured_median"])
    columns["lower"], columns["upper"] = predictive.interval(request.confidence).T
    prediction = mean([forecast.prediction for forecast in forecasts])
    if forecasts[0].target in INTEGRATED_TARGETS:
        prediction = point_prediction(columns, request)
    status = np.max([forecast.status for forecast in forecasts], axis=0)
    levels = _mix_levels([forecast.levels for forecast in forecasts if forecast.levels], log_weights, predictive)
    return replace(
        forecasts[0],
        prediction=prediction,
        status=status,
        columns=columns,
        table=predictive,
        rescaling=None,
        levels=levels,
        patches=(),
    )


def _mix_levels(parts: list[LevelScores], log_weights: Floats, predictive: Predictive) -> LevelScores:
    """Mix the members' densities and tails at the levels, in logarithms, so that none underflows."""
    scores = np.array([part.scores for part in parts])
    log_below = np.logaddexp.reduce(log_weights + log_ndtr(scores), axis=0)
    log_above = np.logaddexp.reduce(log_weights + log_ndtr(-scores), axis=0)
    smaller_tail = ndtri_exp(np.minimum(log_below, log_above))
    return LevelScores(
        scores=np.where(log_below < log_above, smaller_tail, -smaller_tail),
        log_likelihood=np.logaddexp.reduce(log_weights + np.array([part.log_likelihood for part in parts]), axis=0),
        log_evidence=np.full(scores.shape[1], np.nan),  # an average is never averaged again
        unstable=np.any([part.unstable for part in parts], axis=0),
        predictive=predictive,
    )


def _mixture_at(parts: list[Predictive], weights: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Give the mixture's tails, signed as `Predictive.fill` takes them, and its densities."""
    below, above, density = np.zeros((3, *values.shape))
    for part, weight in zip(parts, weights[:, :, None], strict=True):
        scores, log_density = part.locate(values)
        # A part that is wholly unbounded has no table, and no weight here.
        scores = np.where(weight == 0, 0.0, scores)
        log_density = np.where(weight == 0, 0.0, log_density)
        below += weight * ndtr(scores)
        above += weight * ndtr(-scores)
        density += weight * np.exp(log_density)
    return np.where(below < above, below, -above), density


@np.errstate(all="ignore")
def _mix(parts: list[Predictive], weights: Floats) -> Predictive:
    """Tabulate the mixture of distributions with these [part, row] weights."""
    shares = np.array([part.unbounded for part in parts])
    unbounded = (weights * shares).sum(axis=0)
    weights = weights * (1 - shares) / (1 - unbounded)
    parts = [part.bounded() for part in parts]
    # A mixture's quantile lies between those of its parts.
    quantiles = np.array([part.quantile(_SCORES) for part in parts])
    low, high = np.fmin.reduce(quantiles), np.fmax.reduce(quantiles)
    for _ in range(_BISECTIONS):
        middle = np.where(low > 0, np.sqrt(low * high), (low + high) / 2)
        tails, _ = _mixture_at(parts, weights, middle)
        short = np.where(np.signbit(tails), -tails > ndtr(-_SCORES), tails < ndtr(_SCORES))
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    knots = np.sort(high, axis=1)
    tails, density = _mixture_at(parts, weights, knots)
    lognormal = np.all([part.lognormal for part in parts], axis=0)
    density = np.where(lognormal[:, None], density * knots, density)
    knots = np.where(lognormal[:, None], np.log(knots), knots)
    mixed = Predictive.blank(lognormal)
    mixed.unbounded[:] = np.where(unbounded > LEAST_UNBOUNDED, np.minimum(unbounded, 1.0), 0.0)
    mixed.fill(np.arange(len(knots)), knots, tails, density)
    return mixed
