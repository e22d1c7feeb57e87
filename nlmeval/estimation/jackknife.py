"""A calibration's estimates without each subject, and the covariance that their scatter gives."""

from itertools import combinations

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.immutable import immutable
from nlmeval.estimation.fit import Fit

_STEP = 0.01  # about 1% of a level: the objective is still quadratic, and an ODE solver's noise does not show
_LEAST_SHARE = 1e-3  # of the curvature; if the other subjects hold less, they alone determine nothing


@immutable
class Jackknife:
    """In the order of the fit's values, with a dispersion on the log scale."""

    moves: Floats  # [person, value]: the change when the person is left out; NaN if the others cannot give one
    covariance: Floats


def jackknife(fit: Fit) -> Jackknife:
    """Leave each subject out by one Newton step, (H − Hᵢ)⁻¹ sᵢ, from its own score sᵢ and curvature Hᵢ.

    The steps' scatter is a sandwich that allows for each subject's leverage, and so holds with few subjects, where the
    plain one is too small (MacKinnon and White 1985, J Econometrics 29:305). Where some subject cannot be left out,
    the covariance is the model's own, 2 H⁻¹.
    """
    scores, curvatures = _derivatives(fit)
    hessian = curvatures.sum(axis=0)
    others = hessian - curvatures
    shares = np.linalg.eigvals(np.linalg.solve(hessian, others)).real
    possible = shares.min(axis=1) > _LEAST_SHARE
    moves = np.full_like(scores, np.nan)
    gradients = scores.sum(axis=0) - scores
    moves[possible] = -np.linalg.solve(others[possible], gradients[possible, :, None])[:, :, 0]
    if not possible.all():
        return Jackknife(moves, np.asarray(2 * np.linalg.inv(hessian)))
    n = len(moves)
    centred = moves - moves.mean(axis=0)
    return Jackknife(moves, (n - 1) / n * centred.T @ centred)


def _derivatives(fit: Fit) -> tuple[Floats, Floats]:
    """Return the gradient and the Hessian of each person's objective, by central differences."""
    point = fit.minimum.point
    vector = fit.problem.coordinates.vector(point.x)
    places = [each.index for each in fit.free]
    logged = [each.part == "dispersion" for each in fit.free]

    def objectives(steps: Floats) -> Floats:
        sets = np.tile(vector, (len(steps), 1))
        sets[:, places] = np.where(logged, vector[places] * np.exp(steps), vector[places] + steps)
        return point.likelihood.engine.data.sum_by_person(point.likelihood.contributions(sets), axis=1)

    n = len(places)
    pairs = list(combinations(range(n), 2))
    axes = _STEP * np.eye(n)
    lines = np.array([*axes, *(axes[i] + axes[j] for i, j in pairs)])
    above = objectives(lines)
    below = objectives(-lines)
    along = (above - 2 * objectives(np.zeros((1, n))) + below) / _STEP**2
    curvatures = along[:n].T[:, :, None] * np.eye(n)
    for (i, j), along_both in zip(pairs, along[n:], strict=True):
        curvatures[:, i, j] = curvatures[:, j, i] = (along_both - along[i] - along[j]) / 2
    return (above - below)[:n].T / (2 * _STEP), curvatures
