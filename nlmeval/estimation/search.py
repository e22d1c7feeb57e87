"""Minimising the objective, and verifying that the result is a minimum."""

from dataclasses import dataclass, replace

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.estimation.curvature import hessian
from nlmeval.estimation.descent import descend, first_metric, newton_step
from nlmeval.estimation.problem import Point, Problem

VERIFIED = 5e-3  # no step that is tried afterwards may gain more
_MOST_DESCENTS = 10
_MOST_STALLS = 3  # descents that end at a jump, or on a mode that is not the best
_NEAR_A_BOUND = 0.05  # for an SD, a hundredth of its size
_NO_WORSE = 1e-5  # a rise that is within the objective's noise
_FLAT = 0.5  # a curvature that gives a standard error of two coordinates, a factor of seven
_LEAST_CURVATURE = 0.01  # keeps a Newton step finite where the objective is flat
_SCORING_STEPS = 20  # the last is a sixth of its full length
_ABSURD = 10.0  # times the size of all but a tenth of the scores
_TRIAL_LENGTHS = (-1.5, -0.5, -0.1, 0.1, 0.5, 1.5)  # from near enough to follow a slope to past a plateau


@dataclass(frozen=True)
class Minimum:
    """Where a search ended."""

    point: Point
    hessian: Floats  # meaningless in the rows of coordinates on a bound
    converged: bool
    smooth: bool  # False where the objective jumps, so that the scores had to stand in for the Hessian


def minimise(problem: Problem, point: Point, metric: Floats) -> Minimum:
    """Descend, then try to do better: with fresh modes or draws, along flat directions, and away from each bound."""
    stalls = 0
    for _ in range(_MOST_DESCENTS):
        descent = descend(problem, point, metric, point.likelihood.tolerance, "fitting")
        reached = _snap_to_bounds(problem, descent.point)
        point = problem.renewed(reached)
        metric = descent.metric
        if point.value == np.inf:
            return Minimum(reached, metric, converged=False, smooth=False)
        if descent.promise > VERIFIED:
            metric = first_metric(problem, point)
            stalls += 1
            if stalls == _MOST_STALLS:
                break
        if descent.promise > VERIFIED or abs(point.value - reached.value) > VERIFIED:
            continue

        curvature = hessian(problem, point, metric)
        if curvature is None:
            break
        on_bound = problem.coordinates.on_bound(point.x)
        sizes, axes = np.linalg.eigh(curvature + np.diag(on_bound * np.diag(metric)))
        metric = (axes * np.maximum(np.abs(sizes), _LEAST_CURVATURE)) @ axes.T
        better = _better_along(problem, point, np.vstack([np.eye(len(sizes))[on_bound], axes.T[sizes < _FLAT]]))
        gradient = np.where(on_bound, 0.0, point.gradient)
        step = newton_step(problem.coordinates, point.x, gradient, metric)
        if better is None and -0.5 * float(gradient @ step) < VERIFIED:
            return Minimum(point, curvature, converged=True, smooth=True)
        point = better or point
    return _rough_minimum(problem, point)


def _snap_to_bounds(problem: Problem, point: Point) -> Point:
    """An SD approaches zero ever more slowly, so try the bound itself."""
    for bound in (problem.coordinates.lower, problem.coordinates.upper):
        for k in np.flatnonzero((np.abs(point.x - bound) < _NEAR_A_BOUND) & (point.x != bound)):
            x = point.x.copy()
            x[k] = bound[k]
            trial = problem.at(x, point.likelihood)
            if trial.value < point.value + _NO_WORSE:
                point = trial
    return point


def _better_along(problem: Problem, point: Point, directions: Floats) -> Point | None:
    """The best of some points along these directions, if it is clearly better."""
    places = [problem.coordinates.clip(point.x + length * line) for line in directions for length in _TRIAL_LENGTHS]
    places = [x for x in places if (x != point.x).any()]
    if not places:
        return None
    values = problem.values(np.array(places), point.likelihood)
    if not values.min() < point.value - VERIFIED:
        return None
    better = problem.at(places[values.argmin()], point.likelihood)
    return better if better.value < point.value - VERIFIED else None


def _rough_minimum(problem: Problem, point: Point) -> Minimum:
    """FOCEI jumps where a subject's best mode changes, or a lag passes a sample, and any jump can end a descent.

    So this takes ever shorter scoring steps whether or not they go down, and keeps the lowest point on the way.
    """
    visited = []
    for iteration in range(_SCORING_STEPS):
        # A subject whose mode sits on a jump has an absurd score.
        limit = _ABSURD * np.percentile(np.abs(point.scores), 90, axis=0)
        scores = np.where(np.abs(point.scores) > limit, 0.0, point.scores)
        point = replace(point, scores=scores, gradient=point.gradient + problem.weights @ (scores - point.scores))
        step = newton_step(problem.coordinates, point.x, point.gradient, first_metric(problem, point))
        promise = -0.5 * float(point.gradient @ step)
        # At the true values the promise averages the number of free values, so less is within the sampling error.
        converged = promise < len(step)
        visited.append(Minimum(point, problem.score_curvature(point.x, scores), converged, smooth=False))
        if promise < VERIFIED:
            break
        x = problem.coordinates.clip(point.x + step / max(1 + iteration / 4, np.abs(step).max()))
        point = problem.at(x, point.likelihood.renewed(problem.coordinates.vector(x)))
        if point.value == np.inf:
            break
    return min(visited, key=lambda minimum: (not minimum.converged, minimum.point.value))
