"""Repeating a fit on resampled subjects, with the same estimator and prior."""

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.executor import repetitions
from nlmeval.base.immutable import immutable
from nlmeval.estimation.coordinates import Coordinates
from nlmeval.estimation.descent import SETTLED, descend, first_metric
from nlmeval.estimation.fit import Fit
from nlmeval.estimation.likelihood import Likelihood
from nlmeval.estimation.prior import Prior
from nlmeval.estimation.problem import Problem
from nlmeval.estimation.search import VERIFIED, minimise
from nlmeval.prediction.simulation import stream

_MOST_DESCENTS = 3  # before the full search takes over
_MOST_TASKS = 100  # each carries the data to a worker, so resamples travel in groups


def bootstrap(fit: Fit, number: int, seed: int) -> Floats:
    """Return [resample, parameter] estimates on people drawn with replacement; NaN where a fit did not converge."""
    problem = fit.problem
    point = fit.minimum.point
    task = _Resampler(point.likelihood, problem.coordinates, problem.prior, point.x, first_metric(problem, point), seed)
    size = -(-number // _MOST_TASKS)
    groups = [range(first, min(first + size, number)) for first in range(0, number, size)]
    return np.concatenate(repetitions(task, groups, "bootstrap"))


@immutable
class _Resampler:
    """Each fit starts from the estimates, with their modes or draws. A subject that is drawn twice counts twice."""

    likelihood: Likelihood
    coordinates: Coordinates
    prior: Prior | None
    x: Floats
    metric: Floats
    seed: int

    def __call__(self, resamples: range) -> list[Floats]:
        return [self._fit(resample) for resample in resamples]

    def _fit(self, resample: int) -> Floats:
        data = self.likelihood.engine.data
        drawn = stream(self.seed, "refit", resample).integers(data.n_people, size=data.n_people)
        counts = np.bincount(drawn, minlength=data.n_people)[data.person]
        subjects = np.flatnonzero(counts)
        problem = Problem(self.coordinates, self.prior, counts[subjects].astype(np.float64))
        point = problem.at(self.x, self.likelihood.take(subjects))
        metric = self.metric
        # Standard errors are not wanted, so a descent will do if it ends where its modes or draws still hold.
        for _ in range(_MOST_DESCENTS):
            descent = descend(problem, point, metric, SETTLED)
            point = problem.renewed(descent.point)
            if point.value == np.inf:
                return np.full(len(self.x), np.nan)
            if descent.promise < VERIFIED and abs(point.value - descent.point.value) < VERIFIED:
                return self.coordinates.values(point.x)
            metric = descent.metric
        minimum = minimise(problem, point, first_metric(problem, point))
        return self.coordinates.values(minimum.point.x) if minimum.converged else np.full(len(self.x), np.nan)
