"""A rough minimum of an objective that jumps, where descents end early and gradients mislead.

FOCEI jumps wherever a subject's best mode changes, or a lag passes a sample. The exact likelihood on fixed draws does
so only if the predictions themselves jump with a random effect.
"""

from dataclasses import replace

import numpy as np

from nlmeval.base.progress import tracked
from nlmeval.estimation.descent import first_metric, newton_step
from nlmeval.estimation.problem import Minimum, Point, Problem

_WIDE = (-0.03, 0.03)  # a bracket of about a standard error to either side
# A subject jumps if its changes on the two sides differ by so much, beyond so many times what is usual for curvature.
_JUMP = 0.3
_TIMES_USUAL = 5.0
_USUAL_SCORES = (5, 95)  # percentiles
_MOST_STEPS = 40  # fits with a random lag take 15 to 35
_DAMPING = 0.1  # so the last step has a fifth of its full length
_ONE_ERROR = 1.0  # the promise of a step that is one standard error long
_ENOUGH_NEARBY = 3  # points that near a minimum, of which the lowest is kept


def rough_minimum(problem: Problem, point: Point) -> Minimum:
    """Take ever shorter scoring steps, whether or not they go down, and keep the lowest point that is near enough."""
    visited = []
    for iteration in tracked(range(_MOST_STEPS), "fitting across jumps"):
        point = _with_wide_scores(problem, point)
        # A few wild scores would make the metric too steep, and every step too short.
        tamed = replace(point, scores=np.clip(point.scores, *np.percentile(point.scores, _USUAL_SCORES, axis=0)))
        step = newton_step(problem.coordinates, point.x, point.gradient, first_metric(problem, tamed))
        promise = -0.5 * float(point.gradient @ step)
        curvature = problem.score_curvature(point.x, point.scores)
        visited.append(Minimum(point, curvature, converged=promise < _ONE_ERROR, smooth=False))
        if sum(each.converged for each in visited) == _ENOUGH_NEARBY:
            break
        x = problem.coordinates.clip(point.x + step / max(1 + _DAMPING * iteration, np.abs(step).max()))
        point = problem.at(x, point.likelihood.renewed(problem.coordinates.vector(x)))
        if point.value == np.inf:
            break
    return min(visited, key=lambda each: (not each.converged, each.point.value))


@np.errstate(invalid="ignore")
def _with_wide_scores(problem: Problem, point: Point) -> Point:
    """The point with scores from wide differences. A subject that jumps on one side counts by its other side."""
    lows, highs = problem.brackets(point.x, _WIDE)
    before = (point.contributions - problem.contributions(lows, point.likelihood)).T
    after = (problem.contributions(highs, point.likelihood) - point.contributions).T
    even = np.isclose(np.diag(lows + highs), 2 * point.x)
    differences = np.abs(after - before)
    jumps = even & (differences > _JUMP + _TIMES_USUAL * np.median(differences, axis=0))
    gentler = np.where(np.abs(before) < np.abs(after), before, after)
    changes = np.where(jumps, 2 * gentler, before + after)
    scores = np.where(np.isfinite(changes), changes, 0.0) / np.maximum(np.diag(highs - lows), 1e-300)
    return replace(point, scores=scores, gradient=problem.gradient(point.x, scores))
