"""Minimising the objective within bounds, and verifying that the result is a minimum."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from nlmeval.base.arrays import Bools, Floats
from nlmeval.base.progress import tracked
from nlmeval.estimation.focei import Objective
from nlmeval.estimation.free import Coordinates

_BRACKET = 1e-4
_SETTLED = 1e-6  # the fall in the objective that a step still promises
_VERIFIED = 5e-3  # no step that is tried afterwards may gain more
_LONGEST_STEP = 1.0
_MAX_ITERATIONS = 300
_MAX_RESTARTS = 5
_ROUGHLY_SETTLED = 0.25  # where the objective jumps: within half a standard error


@dataclass(frozen=True)
class Point:
    x: Floats
    value: float  # with any prior's penalty
    gradient: Floats
    scores: Floats  # [subject, coordinate]
    modes: Floats
    contributions: Floats  # [subject]


@dataclass(frozen=True)
class Minimum:
    point: Point
    hessian: Floats  # meaningless in the rows of coordinates on a bound
    on_bound: Bools
    converged: bool
    smooth: bool  # False where the objective jumps, and only wide differences could verify the minimum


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

    def prior_gradient(self, x: Floats) -> Floats:
        deviations = self.deviations(self.coordinates.values(x)) if self.deviations else np.zeros(0)
        return 2 * deviations @ self.prior_slopes(x)

    def at(self, x: Floats, modes: Floats, gradient: bool = True) -> Point:
        self.evaluations += 1
        ends, widths = self._brackets(x) if gradient else ([], np.ones(0))
        sets = np.array([self.coordinates.vector(each) for each in (x, *ends)])
        if not np.isfinite(sets).all():
            return Point(x, np.inf, x * np.nan, np.zeros((0, len(x))), modes, self.weights * np.nan)
        evaluation = self.objective.evaluate(sets, modes)
        with np.errstate(all="ignore"):
            scores = evaluation.differences / widths
            value, slope = float(self.weights @ evaluation.contributions), self.weights @ scores
            if self.deviations is not None:
                deviations = self.deviations(self.coordinates.values(x))
                value += float(deviations @ deviations)
                slope = slope + self.prior_gradient(x) if gradient else slope
        value = value if np.isfinite(value + slope.sum()) else np.inf
        return Point(x, value, slope, scores, evaluation.modes, evaluation.contributions)

    def with_best_modes(self, x: Floats) -> Point:
        return self.at(x, self.objective.best_modes(self.coordinates.vector(x)))

    def first_metric(self, point: Point) -> Floats:
        """Half the subjects' score cross-product estimates the Hessian."""
        centred, slopes = point.scores - np.average(point.scores, 0, self.weights), self.prior_slopes(point.x)
        return np.asarray(0.5 * (centred.T * self.weights) @ centred + 2 * slopes.T @ slopes + np.eye(len(point.x)))

    def on_bound(self, point: Point) -> Bools:
        return np.asarray((point.x <= self.coordinates.lower) | (point.x >= self.coordinates.upper))

    def pinned(self, point: Point) -> Bools:
        lower, upper = self.coordinates.lower, self.coordinates.upper
        return np.asarray(((point.x <= lower) & (point.gradient >= 0)) | ((point.x >= upper) & (point.gradient <= 0)))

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
    stumbles = 0
    for iteration in tracked(count(), label):
        step = problem.newton_step(point, metric)
        promise = -0.5 * float(point.gradient @ step)
        if promise < _SETTLED or iteration == _MAX_ITERATIONS or stumbles == 3:
            break
        length = min(1.0, _LONGEST_STEP / np.abs(step).max())
        for attempt in range(10):
            trial = problem.at(problem.clip(point.x + length * step), point.modes)
            if trial.value < point.value + 1e-4 * min(float(point.gradient @ (trial.x - point.x)), 0.0):
                break
            stumbles += attempt == 3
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
    noisy = problem.objective.laplace  # its gradient comes from third differences, and needs wide steps here
    central = noisy or not problem.objective.engine.model.program.derivatives  # with ODEs, 0.5% is not worth the time

    def beside(step: Floats) -> Point:
        moved = problem.at(problem.clip(point.x + step), point.modes)
        return moved if moved.value < np.inf else point

    for k in tracked(free.tolist(), "standard errors", len(free)):
        step = min(0.02 / metric[k, k] ** 0.5, 0.003) * (6 if noisy else 1) * np.eye(len(metric))[k]
        high = beside(step)
        low = beside(-step) if central or high is point else point
        if high is not low:
            hessian[k, free] = ((high.gradient - low.gradient) / (high.x[k] - low.x[k]))[free]
    return hessian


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
    point, metric, axes, setbacks = start, problem.first_metric(start), np.eye(len(start.x)), 0
    for _ in range(_MAX_RESTARTS):
        followed, metric, settled = descend(problem, point, metric, "fitting")
        followed = _snap_to_bounds(problem, followed)
        # The objective is defined at the best modes, even where that makes it higher.
        point = problem.with_best_modes(followed.x)
        if point.value == np.inf:
            return Minimum(followed, metric, problem.on_bound(followed), False, False)
        if not settled or abs(point.value - followed.value) > _VERIFIED:
            metric, setbacks = problem.first_metric(point), setbacks + 1
            if setbacks == 3:
                break
            continue
        on_bound = problem.on_bound(point)
        hessian = _hessian(problem, point, metric, on_bound)
        scale = np.sqrt(np.abs(np.diag(hessian)) + 1)
        if np.abs((hessian - hessian.T) / np.outer(scale, scale)).max() > 0.1:  # a jump lies within the differences
            break
        hessian = (hessian + hessian.T) / 2
        sizes, directions = np.linalg.eigh(hessian + np.diag(on_bound * np.diag(metric)))
        metric = (directions * np.maximum(np.abs(sizes), 1e-2)) @ directions.T
        newton = problem.newton_step(replace(point, gradient=point.gradient * ~on_bound), metric)
        lines = [*axes[on_bound], *directions.T[sizes < 0.5]]
        better = _better_nearby(
            problem, point, [line * size for line in lines for size in (-1.5, -0.5, -0.1, 0.1, 0.5, 1.5)]
        )
        if better is None and -0.5 * float(point.gradient @ newton) < _VERIFIED:
            return Minimum(point, hessian, on_bound, True, True)
        point = better or point
    return _minimise_across_jumps(problem, point)


def _minimise_across_jumps(problem: Problem, point: Point) -> Minimum:
    """The objective jumps where a subject's best mode changes, or a lag passes a sample, and gradients mislead there.

    This follows the slope between the jumps, from differences a standard error wide.
    """
    typical = np.clip(point.scores, *np.percentile(point.scores, [10, 90], axis=0))
    metric, near = problem.first_metric(replace(point, scores=typical)), []
    for iteration in tracked(range(30), "fitting across jumps"):
        smoothed, curvature = _between_jumps(problem, point, metric)
        metric, step = problem.first_metric(smoothed), problem.newton_step(smoothed, curvature)
        promise = -0.5 * float(smoothed.gradient @ step)
        near += [smoothed] * (promise < _ROUGHLY_SETTLED)
        if len(near) == 3:
            break
        step *= min(1 / (1 + 0.1 * iteration), _LONGEST_STEP / max(np.abs(step).max(), 1e-300))
        trials = (problem.with_best_modes(problem.clip(point.x + step / 3**attempt)) for attempt in range(4))
        point = next((trial for trial in trials if trial.value < np.inf), point)
    best = min(near, key=lambda each: each.value, default=point)
    return Minimum(best, metric - np.eye(len(metric)) * (1 - 1e-6), problem.on_bound(best), bool(near), False)


def _between_jumps(problem: Problem, point: Point, metric: Floats) -> tuple[Point, Floats]:
    """The point with wide scores, and the curvature. A subject that jumps on one side counts by its other side."""
    sizes, directions = np.linalg.eigh(metric)
    lines, spans, changes, bends = directions * np.minimum(np.sqrt(2 / sizes), 0.5), [], [], []
    for line, size in zip(lines.T, sizes, strict=True):
        sides = (problem.at(problem.clip(point.x + side * line), point.modes, gradient=False) for side in (-1, 1))
        low, high = (side if side.value < np.inf else point for side in sides)
        before, after = point.contributions - low.contributions, high.contributions - point.contributions
        if even := np.allclose(high.x - low.x, 2 * line):
            jumps = np.abs(after - before) > 0.3 + 10 * np.median(np.abs(after - before))
            gentler = np.where(np.abs(before) < np.abs(after), before, after)
            before, after = np.where(jumps, gentler, before), np.where(jumps, gentler, after)
        spans.append(high.x - low.x)
        changes.append(before + after)
        bends.append(max(even * float(problem.weights @ (after - before)) / float(line @ line), size))
    scores = np.linalg.lstsq(np.array(spans), np.array(changes))[0].T
    gradient = problem.weights @ scores + problem.prior_gradient(point.x)
    return replace(point, scores=scores, gradient=gradient), (directions * bends) @ directions.T
