"""Minimising the objective within bounds, and verifying that the result is a minimum."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from nlmeval.base.arrays import Bools, Floats
from nlmeval.base.progress import tracked
from nlmeval.prediction.modes import Objective
from nlmeval.updating.free import Coordinates

_BRACKET = 1e-4
_SETTLED = 1e-6  # the fall in the objective that a step still promises
_VERIFIED = 5e-3  # no step that is tried afterwards may gain more
_LONGEST_STEP = 1.0
_MAX_ITERATIONS = 300
_MAX_RESTARTS = 8


@dataclass(frozen=True)
class Point:
    x: Floats
    value: float  # with any prior's penalty
    gradient: Floats
    scores: Floats  # [subject, coordinate]
    modes: Floats


@dataclass(frozen=True)
class Minimum:
    point: Point
    hessian: Floats  # zero in the rows of coordinates on a bound
    on_bound: Bools
    converged: bool
    smooth: bool  # False where only probing, not the gradient, could verify it


class Problem:
    def __init__(
        self,
        objective: Objective,
        coordinates: Coordinates,
        deviations: Callable[[Floats], Floats] | None = None,
        weights: Floats | None = None,
    ) -> None:
        """A prior's penalty is the sum of squares of `deviations(values)`."""
        self.objective, self.coordinates, self.deviations = objective, coordinates, deviations
        self.weights = np.ones(len(objective.jobs)) if weights is None else weights
        self.evaluations = 0

    def clip(self, x: Floats) -> Floats:
        return np.clip(x, self.coordinates.lower, self.coordinates.upper)

    def _brackets(self, x: Floats) -> tuple[list[Floats], Floats]:
        ends = [self.clip(x + side * step) for step in _BRACKET * np.eye(len(x)) for side in (-1, 1)]
        return ends, np.maximum(np.sum(ends[1::2], axis=1) - np.sum(ends[0::2], axis=1), 1e-300)

    def prior_slopes(self, x: Floats) -> Floats:
        """[deviation, coordinate]"""
        if self.deviations is None:
            return np.zeros((0, len(x)))
        ends, widths = self._brackets(x)
        at_ends = np.array([self.deviations(self.coordinates.values(end)) for end in ends])
        return np.asarray((at_ends[1::2] - at_ends[0::2]).T / widths)

    def at(self, x: Floats, modes: Floats, gradient: bool = True) -> Point:
        self.evaluations += 1
        ends, widths = self._brackets(x) if gradient else ([], np.ones(0))
        sets = np.array([self.coordinates.vector(each) for each in (x, *ends)])
        if not np.isfinite(sets).all():
            return Point(x, np.inf, x * np.nan, np.zeros((0, len(x))), modes)
        evaluation = self.objective.evaluate(sets, modes)
        with np.errstate(all="ignore"):
            scores = evaluation.differences / widths
            value, slope = float(self.weights @ evaluation.contributions), self.weights @ scores
            if self.deviations is not None:
                deviations = self.deviations(self.coordinates.values(x))
                value += float(deviations @ deviations)
                slope = slope + 2 * deviations @ self.prior_slopes(x) if gradient else slope
        return Point(x, value if np.isfinite(value + slope.sum()) else np.inf, slope, scores, evaluation.modes)

    def with_best_modes(self, x: Floats) -> Point:
        return self.at(x, self.objective.best_modes(self.coordinates.vector(x)))

    def first_metric(self, point: Point) -> Floats:
        """Half the subjects' score cross-product estimates the Hessian."""
        centred, slopes = point.scores - np.average(point.scores, 0, self.weights), self.prior_slopes(point.x)
        return np.asarray(0.5 * (centred.T * self.weights) @ centred + 2 * slopes.T @ slopes + np.eye(len(point.x)))

    def pinned(self, point: Point) -> Bools:
        lower, upper = self.coordinates.lower, self.coordinates.upper
        return ((point.x <= lower) & (point.gradient >= 0)) | ((point.x >= upper) & (point.gradient <= 0))

    def newton_step(self, point: Point, metric: Floats) -> Floats:
        held = self.pinned(point)
        for _ in point.x:
            step, free = np.zeros(len(held)), np.flatnonzero(~held)
            step[free] = -np.linalg.solve(metric[np.ix_(free, free)], point.gradient[free])
            blocked = (step != 0) & (self.clip(point.x + 1e-6 * np.sign(step)) == point.x)
            if not blocked.any():
                break
            held |= blocked
        return step


def descend(problem: Problem, point: Point, metric: Floats, label: str = "") -> tuple[Point, Floats, bool]:
    """Projected BFGS. The flag says whether the gradient vanished."""
    for iteration in tracked(count(), label):
        step = problem.newton_step(point, metric)
        promise = -0.5 * float(point.gradient @ step)
        if promise < _SETTLED or iteration == _MAX_ITERATIONS:
            break
        length = min(1.0, _LONGEST_STEP / np.abs(step).max())
        for _ in range(10):
            trial = problem.at(problem.clip(point.x + length * step), point.modes)
            if trial.value < point.value + 1e-4 * min(float(point.gradient @ (trial.x - point.x)), 0.0):
                break
            length *= min(max(0.5 / (1 + (trial.value - point.value) / (2 * length * promise)), 0.1), 0.5)
            if length * promise < _SETTLED:
                break
        if not trial.value < point.value:
            break
        moved, change = trial.x - point.x, trial.gradient - point.gradient
        point, bent = trial, metric @ moved
        expected, seen = float(moved @ bent), float(moved @ change)
        if promise > 20:  # far from the minimum, the curvature changes faster than BFGS can learn it
            metric = problem.first_metric(point)
            continue
        if seen < 0.2 * expected:
            change = bent + 0.8 * expected / (expected - seen) * (change - bent)
        metric = metric + np.outer(change, change) / (moved @ change) - np.outer(bent, bent) / expected
    return point, metric, promise < _VERIFIED


def _hessian(problem: Problem, point: Point, metric: Floats, on_bound: Bools) -> Floats:
    hessian, free = np.zeros_like(metric), np.flatnonzero(~on_bound)
    for k in tracked(free.tolist(), "standard errors", len(free)):
        step = min(0.1 / metric[k, k] ** 0.5, 0.02) * np.eye(len(metric))[k]
        sides = [problem.at(problem.clip(point.x + side * step), point.modes) for side in (-1, 1)]
        low, high = (side if side.value < np.inf else point for side in sides)
        if high is not low:
            hessian[k, free] = ((high.gradient - low.gradient) / (high.x[k] - low.x[k]))[free]
    return (hessian + hessian.T) / 2


def _better_nearby(problem: Problem, point: Point, steps: list[Floats]) -> Point | None:
    trials = (problem.at(problem.clip(point.x + step), point.modes, gradient=False) for step in steps)
    best = min(trials, key=lambda trial: trial.value, default=point)
    better = problem.at(best.x, best.modes) if best.value < point.value - _VERIFIED else point
    return better if better.value < point.value - _VERIFIED else None


def _snap_to_bounds(problem: Problem, point: Point) -> Point:
    """An SD approaches zero ever more slowly, so try the bound itself."""
    for bound in (problem.coordinates.lower, problem.coordinates.upper):
        for k in np.flatnonzero((np.abs(point.x - bound) < 0.05) & (point.x != bound)):
            trial = problem.at(np.where(np.arange(len(bound)) == k, bound, point.x), point.modes)
            point = trial if trial.value < point.value + 1e-5 else point
    return point


def minimise(problem: Problem, start: Point) -> Minimum:
    """Descend, then try to do better: other modes, a Newton step, any downward curve, and leaving each bound."""
    point, metric, axes = start, problem.first_metric(start), np.eye(len(start.x))
    for restart in range(_MAX_RESTARTS):
        point, metric, settled = descend(problem, point, metric, "fitting")
        point = _snap_to_bounds(problem, point)
        # The objective is defined at the best modes, even where that makes it higher.
        checked = problem.with_best_modes(point.x)
        if abs(checked.value - point.value) > _VERIFIED and restart < _MAX_RESTARTS // 2:
            point = checked
            continue
        point = point if checked.value == np.inf else checked
        on_bound = (point.x <= problem.coordinates.lower) | (point.x >= problem.coordinates.upper)
        hessian = _hessian(problem, point, metric, on_bound)
        sizes, directions = np.linalg.eigh(hessian + np.diag(on_bound * np.diag(metric)))
        metric = (directions * np.maximum(np.abs(sizes), 1e-2)) @ directions.T
        newton = problem.newton_step(replace(point, gradient=point.gradient * ~on_bound), metric)
        smooth = settled and -0.5 * float(point.gradient @ newton) < _VERIFIED
        lines = [*axes[on_bound], *directions.T[sizes < 0.5]]
        steps = [line * length for line in lines for length in (-1.5, -0.5, -0.1, 0.1, 0.5, 1.5)]
        if not smooth:
            scaled = [axis * min(metric[k, k] ** -0.5, 1.0) for k, axis in enumerate(axes)]
            steps += [line * length for line in (*scaled, newton) for length in (-1, -0.3, 0.3, 1)]
        better = _better_nearby(problem, point, steps)
        if better is None:
            return Minimum(point, hessian, on_bound, True, smooth)
        point, metric = better, metric if smooth else problem.first_metric(better)
    return Minimum(point, np.zeros_like(metric), np.zeros(len(metric), np.bool_), False, False)
