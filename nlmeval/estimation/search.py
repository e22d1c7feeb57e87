"""Minimising the objective, and verifying that the result is a minimum."""

from dataclasses import replace

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.estimation.curvature import quadratic_model
from nlmeval.estimation.descent import SETTLED, descend, first_metric, newton_step
from nlmeval.estimation.jumps import rough_minimum
from nlmeval.estimation.problem import Minimum, Point, Problem

VERIFIED = 5e-3  # no step that is tried afterwards may gain more
_MOST_DESCENTS = 10  # a poorly determined fit may need new draws for each of five or six
_MOST_STALLS = 3  # descents that end at a jump, or on a mode that is not the best
_NEAR_A_BOUND = 0.05  # for an SD, a hundredth of its size
_NO_WORSE = 1e-5  # a rise that is within the objective's noise
_FLAT = 0.5  # a curvature that gives a standard error of two coordinates, a factor of seven
_LEAST_CURVATURE = 0.01  # keeps a Newton step finite where the objective is flat
_TRIAL_LENGTHS = (-1.5, -0.5, -0.1, 0.1, 0.5, 1.5)  # from near enough to follow a slope to past a plateau
_SLIDE = 0.2  # a fall in one subject's objective below its tangent, which curvature alone seldom explains


def minimise(problem: Problem, point: Point, metric: Floats) -> Minimum:
    """Descend, then try to do better: with fresh modes or draws, along flat directions, and away from each bound."""
    lowest = point
    stalls = 0
    for _ in range(_MOST_DESCENTS):
        descent = descend(problem, point, metric, SETTLED, "fitting")
        reached = _snap_to_bounds(problem, descent.point)
        point = problem.renewed(reached)
        metric = descent.metric
        if point.value == np.inf:
            return Minimum(reached, metric, converged=False, smooth=False)
        lowest = min(lowest, point, key=lambda each: each.value)
        stalled = descent.promise > VERIFIED
        if stalled:
            metric = first_metric(problem, point)
            stalls += 1
        if stalls > _MOST_STALLS:
            break
        # After the last stall the differences below decide, as they do not rest on a noisy gradient.
        if (stalled and stalls < _MOST_STALLS) or abs(point.value - reached.value) > VERIFIED:
            continue

        other = _lower_valley(problem, point, metric)
        if other:
            point = lowest = other
            continue
        quadratic = quadratic_model(problem, point, metric)
        if quadratic is None:
            break
        curvature, gradient = quadratic
        on_bound = problem.coordinates.on_bound(point.x)
        # The next metric is the Hessian, made positive definite.
        sizes, axes = np.linalg.eigh(curvature + np.diag(on_bound * np.diag(metric)))
        metric = (axes * np.maximum(np.abs(sizes), _LEAST_CURVATURE)) @ axes.T
        doubtful = np.vstack([np.eye(len(sizes))[on_bound], axes.T[sizes < _FLAT]])
        better = _better_along(problem, point, doubtful)
        step = newton_step(problem.coordinates, point.x, gradient, metric)
        if better is None and -0.5 * float(gradient @ step) < VERIFIED:
            last = _after_last_step(problem, point, np.where(on_bound, 0.0, step))
            return Minimum(last, curvature, converged=True, smooth=True)
        point = better or replace(point, gradient=np.where(on_bound, point.gradient, gradient))
    return rough_minimum(problem, lowest)


def _after_last_step(problem: Problem, point: Point, step: Floats) -> Point:
    """Take a Newton step if it goes down. It is too short to be worth new scores."""
    x = problem.coordinates.clip(point.x + step)
    value = float(problem.values(x[None], point.likelihood)[0])
    return replace(point, x=x, value=value) if value < point.value else point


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


def _lower_valley(problem: Problem, point: Point, metric: Floats) -> Point | None:
    """A lower minimum within about a standard error, if a subject's objective shows a sign of one.

    As a variance changes, one subject's mode may slide to another place, and FOCEI can have a minimum on each side.
    """
    coordinates = problem.coordinates
    variances = [k for k, each in enumerate(coordinates.free) if each.is_variance]
    if not variances:
        return None
    covariance = 2 * np.linalg.inv(metric)
    # Each line changes one variance by its standard error, and the other values as they would follow it.
    lines = covariance[variances] / np.sqrt(covariance[variances, variances])[:, None]
    lines /= np.maximum(np.abs(lines).max(axis=1, keepdims=True), 1.0)
    places = coordinates.clip(point.x + np.vstack([lines, -lines]))
    expected = point.contributions + (places - point.x) @ point.scores.T
    falls = (expected - problem.contributions(places, point.likelihood)).max(axis=1)
    if not falls.max() > _SLIDE:
        return None
    start = problem.at(places[falls.argmax()], point.likelihood)
    if start.value == np.inf:
        return None
    other = problem.renewed(descend(problem, start, metric, VERIFIED).point)
    return other if other.value < point.value - VERIFIED else None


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
