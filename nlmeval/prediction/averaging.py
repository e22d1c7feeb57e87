"""Several models' forecasts as one: each weighted by how well it explains the subject's earlier levels."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, softmax

from nlmeval.base.arrays import Floats, owners
from nlmeval.engine.core import Engine
from nlmeval.prediction.layout import KNOTS
from nlmeval.prediction.predictive import Predictive
from nlmeval.prediction.request import INTEGRATED_TARGETS, Request
from nlmeval.prediction.targets import Forecast

_SCORES = np.linspace(-5.2, 5.2, KNOTS)


def evidence_by_row(engine: Engine, forecast: Forecast) -> Floats:
    """The log marginal likelihood of each row's earlier levels, on the concentration scale; 0 if there are none."""
    assert forecast.inference is not None and forecast.inference.integrals is not None
    jobs, data = forecast.information.jobs, engine.data
    logged = engine.lognormal[jobs.used] & ~data.censored[jobs.used]
    jacobian = np.bincount(owners(jobs.used_starts)[logged], np.log(data.level[jobs.used[logged]]), len(jobs))
    evidence = np.where(np.diff(jobs.used_starts) > 0, forecast.inference.integrals.log_evidence - jacobian, 0.0)
    return evidence[owners(jobs.wanted_starts)]


def average(members: list[tuple[Forecast, Floats]], request: Request) -> Forecast:
    """From each model's forecast and its `evidence_by_row`."""
    weights, forecasts = softmax([evidence for _, evidence in members], axis=0), [forecast for forecast, _ in members]
    predictive = _mix([forecast.predictive for forecast in forecasts if forecast.predictive], weights)

    def mean(values: list[Floats]) -> Floats:
        return np.asarray((weights * np.array(values)).sum(axis=0))

    columns = {name: mean([forecast.columns[name] for forecast in forecasts]) for name in forecasts[0].columns}
    columns["measured_median"] = predictive.median()
    columns["lower"], columns["upper"] = predictive.interval(request.level).T
    prediction = mean([forecast.prediction for forecast in forecasts])
    if forecasts[0].target in INTEGRATED_TARGETS:
        prediction = columns[request.point.replace("-", "_")]
    status = np.max([forecast.status for forecast in forecasts], axis=0)
    return replace(
        forecasts[0], prediction=prediction, status=status, columns=columns, predictive=predictive, samples=None
    )


@np.errstate(all="ignore")
def _mix(parts: list[Predictive], weights: Floats) -> Predictive:
    def at(values: Floats) -> tuple[Floats, Floats]:
        below, above, density = np.zeros((3, *values.shape))
        for part, weight in zip(parts, weights[:, :, None], strict=True):
            scores, log_density = part.locate(values)
            below, above = below + weight * ndtr(scores), above + weight * ndtr(-scores)
            density += weight * np.exp(log_density)
        return np.where(below < above, below, -above), density

    # A mixture's quantile lies between those of its parts.
    quantiles = np.array([part.quantile(_SCORES) for part in parts])
    low, high = quantiles.min(axis=0), quantiles.max(axis=0)
    for _ in range(12):
        middle = np.where(low > 0, np.sqrt(low * high), (low + high) / 2)
        tails = at(middle)[0]
        short = np.where(np.signbit(tails), -tails > ndtr(-_SCORES), tails < ndtr(_SCORES))
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    knots = np.sort(high, axis=1)
    tails, density = at(knots)
    lognormal = np.all([part.lognormal for part in parts], axis=0)
    mixed, logged = Predictive.blank(lognormal), lognormal[:, None]
    mixed.fill(
        np.arange(len(knots)), np.where(logged, np.log(knots), knots), tails, np.where(logged, density * knots, density)
    )
    return mixed
