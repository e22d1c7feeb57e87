"""Going downhill within bounds, by a projected BFGS method (Nocedal and Wright, Numerical Optimization, 2006).

It can start from the full curvature that the subjects' scores give, where SciPy's L-BFGS-B takes only a scaling. On
eleven FOCEI fits with 7 to 13 free values, L-BFGS-B needed 255 evaluations for this method's 200, and SLSQP more.
Importing scipy.optimize also took 0.12 s, which is as long as a whole small fit.
"""

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.immutable import immutable
from nlmeval.base.progress import tracked
from nlmeval.estimation.coordinates import Coordinates
from nlmeval.estimation.problem import Point, Problem

SETTLED = 1e-4  # the promise of a step that is a hundredth of a standard error long
_LONGEST_STEP = 1.0  # in any one coordinate: a factor of e, beyond which no quadratic model is to be trusted
_MOST_ITERATIONS = 300  # several times what fits with 30 free values take
_MOST_TRIALS = 10  # of one step, each at least twice as short as the last
_SUFFICIENT_FALL = 1e-4  # Armijo's usual share of the fall that the gradient promises
# A step that must be shortened this often has met a jump or noise. After so many such steps, the descent ends.
_HARD_STEP = 3
_MOST_HARD_STEPS = 3
_FAR = 20.0  # while a step promises more, the curvature changes faster than BFGS can learn it
_LEAST_CURVATURE = 0.2  # Powell's usual share of the expected curvature


@immutable
class Descent:
    """Where a descent ended."""

    point: Point
    metric: Floats  # the estimate of the Hessian
    promise: float  # the fall that one more step should bring


def first_metric(problem: Problem, point: Point) -> Floats:
    """Estimate the Hessian from the scores, with enough added that it can be inverted."""
    return problem.score_curvature(point.x, point.scores) + np.eye(len(point.x))


def newton_step(coordinates: Coordinates, x: Floats, gradient: Floats, metric: Floats) -> Floats:
    """Return the step to the minimum of a quadratic model, holding each coordinate that would leave its bounds."""
    at_lower, at_upper = x <= coordinates.lower, x >= coordinates.upper
    held = (at_lower & (gradient >= 0)) | (at_upper & (gradient <= 0))
    while True:
        free = np.flatnonzero(~held)
        step = np.zeros(len(x))
        step[free] = -np.linalg.solve(metric[np.ix_(free, free)], gradient[free])
        blocked = (at_lower & (step < 0)) | (at_upper & (step > 0))
        if not blocked.any():
            return step
        held |= blocked


def descend(problem: Problem, point: Point, metric: Floats, tolerance: float, label: str = "") -> Descent:
    """Take steps until the next promises less than `tolerance`, or none can be found that goes down."""
    hard_steps = 0
    learnt = None  # the BFGS metric, while that of the scores is used in its place
    for iteration in tracked(range(_MOST_ITERATIONS + 1), label):
        step = newton_step(problem.coordinates, point.x, point.gradient, metric)
        promise = -0.5 * float(point.gradient @ step)
        if promise < tolerance or iteration == _MOST_ITERATIONS or hard_steps == _MOST_HARD_STEPS:
            break
        trial, shortenings = _line_search(problem, point, step, tolerance)
        if not trial.value < point.value:
            if learnt is None:
                break
            # Subjects that agree closely have scores that understate the curvature.
            metric = learnt
            learnt = None
            continue
        if shortenings > _HARD_STEP:
            hard_steps += 1
        metric = _updated(metric, trial.x - point.x, trial.gradient - point.gradient)
        learnt = None
        if promise > _FAR:
            learnt = metric
            metric = first_metric(problem, trial)
        point = trial
    return Descent(point, metric, promise)


def _line_search(problem: Problem, point: Point, step: Floats, tolerance: float) -> tuple[Point, int]:
    """Shorten the step to the minimum of a parabola until the objective falls enough, and count how often."""
    slope = float(point.gradient @ step)
    length = min(1.0, _LONGEST_STEP / np.abs(step).max())
    for shortenings in range(_MOST_TRIALS):
        trial = problem.at(problem.coordinates.clip(point.x + length * step), point.likelihood)
        rise = trial.value - point.value
        if rise < _SUFFICIENT_FALL * min(float(point.gradient @ (trial.x - point.x)), 0.0):
            return trial, shortenings
        length *= min(max(0.5 / (1 - rise / (length * slope)), 0.1), 0.5)
        if -0.5 * length * slope < tolerance:
            break
    return trial, _MOST_TRIALS


def _updated(metric: Floats, moved: Floats, change: Floats) -> Floats:
    """The BFGS update for a step and its change in gradient. Powell's damping keeps it positive definite."""
    expected_change = metric @ moved
    expected = float(moved @ expected_change)
    seen = float(moved @ change)
    if seen < _LEAST_CURVATURE * expected:
        share = (1 - _LEAST_CURVATURE) * expected / (expected - seen)
        change = share * change + (1 - share) * expected_change
    gained = np.outer(change, change) / (moved @ change)
    return np.asarray(metric + gained - np.outer(expected_change, expected_change) / expected)
