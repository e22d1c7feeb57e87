"""Local minimisation of F, the negative log posterior, from one starting point."""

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
    set_identity,
    solve_with,
)
from nlmeval.prediction.layout import KEPT_MODES, Search

SETTLED = 1e-13  # a Newton decrement so small that the fall it promises is lost in the rounding of F
_LONGEST_STEP = 2.0  # in prior SDs: a longer step can overshoot into parameters that have no solution
_SHORTEST_STEP = 1e-8  # in prior SDs: a line search that gets this short has stalled
_SAME_MODE = 0.25  # a squared distance: within half an SD, both the prior's and the posterior's, is the same mode
_SUFFICIENT_FALL = 1e-4  # the customary share of the promised fall that Armijo's condition asks for
_SCORING_DECREMENT = 2.0  # above this the mode is far off, and the expected curvature steers better than BFGS
_FIRST_RADIUS = 0.05  # of a pattern search, in prior SDs: it starts where a descent has already come close
_LAST_RADIUS = 1e-6  # predictions do not change in their printed digits over a shorter distance


@compiled
def near_known_mode(w: Search, point: Floats, n_known: int) -> bool:
    """Tell whether the point lies close to one of the modes that the job has so far."""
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
    """Apply the BFGS update B + yy'/(s'y) − Bs(Bs)'/(s'Bs), for a step s that changed the gradient by y.

    Powell's damping moves y towards Bs until s'y ≥ 0.2 s'Bs, which keeps B positive definite where F curves
    downwards (Nocedal and Wright 2006, Numerical Optimization, section 18.3).
    """
    n = w.n
    change = w.trial  # y, for a step of full length
    expected_change = w.work  # Bs
    for d in range(n):
        expected_change[d] = -w.gradient[d]
        change[d] = (w.trial_gradient[d] - w.gradient[d]) / length
    expected = w.decrement
    seen = -dot(w.step, change, n)
    if seen < 0.2 * expected:
        share = 0.8 * expected / (expected - seen)
        for d in range(n):
            change[d] = share * change[d] + (1.0 - share) * expected_change[d]
        seen = 0.2 * expected
    for i in range(n):
        for j in range(n):
            w.metric[i * n + j] += change[i] * change[j] / seen - expected_change[i] * expected_change[j] / expected


@compiled
def descend(w: Search, goal: float, n_known: int) -> float:
    """Move `w.point` downhill until the Newton decrement g'B⁻¹g is below `goal`, and give F there.

    Fisher scoring covers the distance and BFGS finishes, each with a backtracking line search. The result is
    infinite if the start is impossible, or if the path heads for one of the `n_known` modes.
    """
    n = w.n
    noise = 10.0 * w.solver.tolerance  # what the ODE solver's error can do to F
    value = expand(w, w.point, w.gradient)
    if value == math.inf:
        return value
    information(w, w.metric)
    for _ in range(100 + 5 * n):
        if not cholesky(w.metric, w.factor, n):  # only by overflow; fall back on steepest descent
            set_identity(w.metric, n)
            set_identity(w.factor, n)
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
            allowed_rise = noise if w.decrement < 10 * noise else -_SUFFICIENT_FALL * length * w.decrement
            if rise <= allowed_rise:
                break
            to_parabola_minimum = 0.5 / (1.0 + rise / (length * w.decrement))
            length *= min(max(to_parabola_minimum, 0.1), 0.5)
            if not length * size > _SHORTEST_STEP:
                return value
        value += rise
        assign(w.point, w.trial, n)
        if w.decrement > _SCORING_DECREMENT:
            information(w, w.metric)
        else:
            _update_metric(w, length)
        assign(w.gradient, w.trial_gradient, n)
    return value


@compiled
def pattern_search(w: Search, value: float) -> float:
    """Minimise F without derivatives, to leave a saddle or to settle into a kink, and give its value.

    Each round tries pairs of opposite directions about `w.point`. The radius grows after a success and shrinks
    after a failure. The result is infinite if the search never settles.
    """
    n = w.n
    radius = _FIRST_RADIUS
    count = 0.0
    for _ in range(1000 + 200 * n):
        coordinates = place_lanes(w, w.point)
        for d in range(n):
            for pair in range(WIDTH // 2):
                count += 1.0
                nudge = radius * math.sin(count * count)  # as good as random, and the same on every run
                coordinates[d * WIDTH + 2 * pair] += nudge
                coordinates[d * WIDTH + 2 * pair + 1] -= nudge
        values = evaluate_lanes(w)
        best = 0
        for lane in range(WIDTH):
            if values[lane] < values[best]:
                best = lane
        if values[best] < value - w.solver.tolerance:
            value = values[best]
            radius = min(2.0 * radius, 1.0)
            for d in range(n):
                w.point[d] = coordinates[d * WIDTH + best]
        else:
            radius *= 0.8
            if radius < _LAST_RADIUS:
                return value
    return math.inf
