"""A job's best modes: one descent from the typical subject, then scouts from either side of what it found."""

import math

from nlmeval.engine.native.lanes import after, compiled
from nlmeval.prediction.kernels.descent import SETTLED, descend, grope, near_known_mode
from nlmeval.prediction.kernels.expansion import (
    assign,
    begin_job,
    cholesky,
    dot,
    exact_hessian,
    expand,
    information,
    solve_with,
)
from nlmeval.prediction.layout import KEPT_MODES, Search

_SCOUTED_DIMENSIONS = 12
_SCOUT_TOLERANCE = 1e-4
_NEAR, _FAR = 2.0, 4.5  # how far scouts start, in prior SDs
_SUSPICIOUS = 3.0  # a residual or a distance from the typical subject that calls for far scouts


@compiled
def _is_smooth_minimum(w: Search) -> bool:
    exact_hessian(w, w.point, w.hessian)
    if math.isnan(cholesky(w.hessian, w.factor, w.n)):
        return False
    solve_with(w.factor, w.gradient, w.step, w.n)
    return dot(w.gradient, w.step, w.n) < 1e-9


@compiled
def _settle(w: Search, n_known: int) -> int:
    """Descend, check the curvature, and keep what is a new mode. Gives the number now known."""
    n, value = w.n, descend(w, SETTLED, n_known)
    if value == math.inf:
        return n_known
    smooth = _is_smooth_minimum(w)
    if not smooth:
        value = grope(w, value)
        if value == math.inf:
            return n_known
        value = min(value, descend(w, SETTLED, 0))
        smooth = _is_smooth_minimum(w)
        if not smooth:
            expand(w, w.point, w.gradient)
            information(w, w.hessian)
            if math.isnan(cholesky(w.hessian, w.factor, n)):
                for i in range(n * n):
                    w.hessian[i] = 1.0 if i % (n + 1) == 0 else 0.0
    if near_known_mode(w, w.point, n_known):
        return n_known
    first = slot = w.job * KEPT_MODES
    for other in range(first, first + KEPT_MODES):
        if w.values[other] > w.values[slot]:
            slot = other
    if value < w.values[slot]:
        w.values[slot], w.smooth[slot] = value, smooth
        assign(after(w.modes, slot * n), w.point, n)
        assign(after(w.curvatures, slot * n * n), w.hessian, n * n)
    return min(n_known + 1, KEPT_MODES)


@compiled
def _scout(w: Search, distance: float, n_known: int) -> int:
    precise = w.solver.tolerance
    for start in range(2 * min(w.n, _SCOUTED_DIMENSIONS)):
        assign(w.point, w.centre, w.n)
        w.point[start // 2] += distance if start % 2 else -distance
        w.solver.tolerance = _SCOUT_TOLERANCE
        value = descend(w, 1e-3, n_known)
        w.solver.tolerance = precise
        if value < math.inf:
            n_known = _settle(w, n_known)
    return n_known


@compiled
def _search(w: Search) -> None:
    n, first = w.n, w.job * KEPT_MODES
    for d in range(n):
        w.point[d] = 0.0
    n_known = _settle(w, 0)
    scouted, suspicious = math.inf, n_known == 0
    for _ in range(3):
        best = first
        for slot in range(first, first + n_known):
            if w.values[slot] < w.values[best]:
                best = slot
        if not w.values[best] < scouted:
            break
        scouted = w.values[best]
        assign(w.centre, after(w.modes, best * n), n)
        expand(w, w.centre, w.gradient)
        information(w, w.metric)
        suspicious |= w.misfit > _SUSPICIOUS or dot(w.centre, w.centre, n) > n + _SUSPICIOUS**2
        n_known = _scout(w, _NEAR, n_known)
    if suspicious:
        for d in range(n):
            w.centre[d] = 0.0
        n_known = _scout(w, _NEAR, n_known)
        _scout(w, _FAR, n_known)


def find_modes(w: Search) -> None:
    for job in range(w.jobs.n_jobs):
        begin_job(w, job)
        if w.jobs.used_starts[job + 1] > w.jobs.used_starts[job]:
            _search(w)
        else:  # the prior
            w.values[job * KEPT_MODES], w.smooth[job * KEPT_MODES] = 0.0, 1
            for d in range(w.n):
                w.curvatures[(job * KEPT_MODES * w.n + d) * w.n + d] = 1.0
