"""Going downhill from one start."""

import math

from nlmeval.base.arrays import Floats
from nlmeval.engine.native.frames import WIDTH
from nlmeval.engine.native.lanes import after, compiled
from nlmeval.prediction.kernels.expansion import (
    assign,
    cholesky,
    dot,
    evaluate_lanes,
    expand,
    information,
    place_lanes,
    solve_with,
)
from nlmeval.prediction.layout import KEPT_MODES, Search

SETTLED = 1e-13
_LONGEST_STEP = 2.0  # in prior SDs
_SAME_MODE = 0.25  # squared distance, in posterior SDs


@compiled
def near_known_mode(w: Search, point: Floats, n_known: int) -> bool:
    n = w.n
    for known in range(w.job * KEPT_MODES, w.job * KEPT_MODES + n_known):
        for d in range(n):
            w.work[d] = point[d] - w.modes[known * n + d]
        distance = 0.0
        for d in range(n):
            distance += w.work[d] * dot(after(w.curvatures, (known * n + d) * n), w.work, n)
        if max(distance, dot(w.work, w.work, n)) < _SAME_MODE:
            return True
    return False


@compiled
def _update_metric(w: Search, length: float) -> None:
    """BFGS with Powell's damping, which keeps the metric positive definite where F curves downwards."""
    n, change, bent = w.n, w.trial, w.work
    for d in range(n):
        bent[d] = -w.gradient[d]  # the metric times the step
        change[d] = (w.trial_gradient[d] - w.gradient[d]) / length
    expected, seen = w.decrement, -dot(w.step, change, n)
    if seen < 0.2 * expected:
        share = 0.8 * expected / (expected - seen)
        for d in range(n):
            change[d] = share * change[d] + (1.0 - share) * bent[d]
        seen = 0.2 * expected
    for i in range(n):
        for j in range(n):
            w.metric[i * n + j] += change[i] * change[j] / seen - bent[i] * bent[j] / expected


@compiled
def descend(w: Search, goal: float, n_known: int) -> float:
    """Move `w.point` downhill and give F there: infinity if it is impossible, or heads for a known mode.

    Fisher scoring covers the distance and BFGS finishes.
    """
    n, noise = w.n, 10.0 * w.solver.tolerance
    value = expand(w, w.point, w.gradient)
    if value == math.inf:
        return value
    information(w, w.metric)
    for _ in range(100 + 5 * n):
        if math.isnan(cholesky(w.metric, w.factor, n)):  # only by overflow; take the steepest way
            for i in range(n * n):
                w.metric[i] = w.factor[i] = 1.0 if i % (n + 1) == 0 else 0.0
        solve_with(w.factor, w.gradient, w.step, n)
        w.decrement = dot(w.gradient, w.step, n)
        if not w.decrement > goal:
            break
        size = math.sqrt(dot(w.step, w.step, n))
        length = min(1.0, _LONGEST_STEP / size)
        while True:
            for d in range(n):
                w.trial[d] = w.point[d] - length * w.step[d]
            if near_known_mode(w, w.trial, n_known):
                return math.inf
            rise = expand(w, w.trial, w.trial_gradient) - value
            if rise <= (noise if w.decrement < 10 * noise else -1e-4 * length * w.decrement):
                break
            length *= min(max(0.5 / (1.0 + rise / (length * w.decrement)), 0.1), 0.5)
            if not length * size > 1e-8:
                return value
        value += rise
        assign(w.point, w.trial, n)
        if w.decrement > 2.0:
            information(w, w.metric)
        else:
            _update_metric(w, length)
        assign(w.gradient, w.trial_gradient, n)
    return value


@compiled
def grope(w: Search, value: float) -> float:
    """Search without derivatives, to leave a saddle or settle into a kink; infinity if it never settles."""
    n, radius, count = w.n, 0.05, 0.0
    for _ in range(1000 + 200 * n):
        coordinates = place_lanes(w, w.point)
        for d in range(n):
            for pair in range(WIDTH // 2):
                count += 1.0
                nudge = radius * math.sin(count * count)  # erratic, and the same on every run
                coordinates[d * WIDTH + 2 * pair] += nudge
                coordinates[d * WIDTH + 2 * pair + 1] -= nudge
        values, best = evaluate_lanes(w), 0
        for lane in range(WIDTH):
            if values[lane] < values[best]:
                best = lane
        if values[best] < value - w.solver.tolerance:
            value, radius = values[best], min(2.0 * radius, 1.0)
            for d in range(n):
                w.point[d] = coordinates[d * WIDTH + best]
        else:
            radius *= 0.8
            if radius < 1e-6:
                return value
    return math.inf
