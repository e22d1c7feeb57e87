"""A job's best posterior modes: one descent from the typical subject, then restarts on either side of its end."""

import math

from nlmeval.engine.native.lanes import after, compiled
from nlmeval.prediction.kernels.descent import SETTLED, descend, near_known_mode, pattern_search
from nlmeval.prediction.kernels.expansion import (
    assign,
    begin_job,
    cholesky,
    count_levels,
    dot,
    exact_hessian,
    expand,
    information,
    set_identity,
    solve_with,
)
from nlmeval.prediction.layout import ABOVE, KEPT_MODES, Search

_RESTARTED_DIMENSIONS = 12  # the subject's own effects come first; restarts along every occasion's would be slow
_RESTART_TOLERANCE = 1e-4  # of the ODE solver: a restart only has to tell which basin it is in
_RESTART_DECREMENT = 1e-3  # where a restart stops, for the same reason
_NEAR = 2.0  # how far off a restart begins, in prior SDs: beyond the basin of most modes
_FAR = 4.5  # and for a suspicious fit: about as far as the prior reaches
_SUSPICIOUS = 3.0  # a residual, or a distance from the typical subject, that few well-fitted subjects show
_STAGE = 3.0  # a level this many times below its prediction still pulls on it
_STATIONARY = 1e-9  # a Newton decrement above this, after a full descent, means that the point lies in a kink
_ROUNDS_OF_RESTARTS = 3  # each is about the best mode so far, and only follows a round that found a better one


@compiled
def _is_smooth_minimum(w: Search) -> bool:
    """Tell whether F is stationary at `w.point` with a positive definite Hessian, which is left in `w.hessian`."""
    exact_hessian(w, w.point, w.hessian)
    if not cholesky(w.hessian, w.factor, w.n):
        return False
    solve_with(w.factor, w.gradient, w.step, w.n)
    return dot(w.gradient, w.step, w.n) < _STATIONARY


@compiled
def _add_mode(w: Search, n_known: int) -> int:
    """Descend from `w.point`, keep the end if it is a new mode, and give the number of modes known."""
    n = w.n
    value = descend(w, SETTLED, n_known)
    if value == math.inf:
        return n_known
    smooth = _is_smooth_minimum(w)
    if not smooth:
        value = pattern_search(w, value)
        if value == math.inf:
            return n_known
        value = min(value, descend(w, SETTLED, 0))
        smooth = _is_smooth_minimum(w)
        if not smooth:  # a kink has no Hessian, so the expected curvature stands in
            expand(w, w.point, w.gradient)
            information(w, w.hessian)
            if not cholesky(w.hessian, w.factor, n):
                set_identity(w.hessian, n)
    if near_known_mode(w, w.point, n_known):
        return n_known
    first = w.job * KEPT_MODES
    worst = first
    for slot in range(first, first + KEPT_MODES):
        if w.values[slot] > w.values[worst]:
            worst = slot
    if value < w.values[worst]:
        w.values[worst] = value
        w.smooth[worst] = smooth
        assign(after(w.modes, worst * n), w.point, n)
        assign(after(w.curvatures, worst * n * n), w.hessian, n * n)
    return min(n_known + 1, KEPT_MODES)


@compiled
def _restart(w: Search, distance: float, n_known: int) -> int:
    """Descend from either side of `w.centre` along each axis, and give the number of modes known."""
    precise = w.solver.tolerance
    for start in range(2 * min(w.n, _RESTARTED_DIMENSIONS)):
        assign(w.point, w.centre, w.n)
        w.point[start // 2] += distance if start % 2 else -distance
        w.solver.tolerance = _RESTART_TOLERANCE
        value = descend(w, _RESTART_DECREMENT, n_known)
        w.solver.tolerance = precise
        if value < math.inf:
            n_known = _add_mode(w, n_known)
    return n_known


@compiled
def _approach_tiny_level(w: Search, n_known: int) -> None:
    """Look for a mode that fits an extra level far below its typical prediction, by lowering that level in stages.

    Under a proportional error, a tiny level has the same standardised residual under every larger prediction, so no
    descent is led towards it. Following the mode as the problem changes is continuation, or homotopy.
    """
    s = w.solver
    record = w.jobs.wanted[w.job]
    level = w.extra_outcomes[w.job]
    if s.model.lognormal[s.records.endpoint[record]] or w.extra_sides[w.job] == ABOVE or not level > 0.0:
        return
    for d in range(w.n):
        w.point[d] = 0.0
    expand(w, w.point, w.gradient)
    stage = s.mean[record - s.first][0] / _STAGE
    if not level < stage < math.inf:
        return
    while stage > level:
        w.extra_outcomes[w.job] = stage
        descend(w, _RESTART_DECREMENT, 0)
        stage /= _STAGE
    w.extra_outcomes[w.job] = level
    _add_mode(w, n_known)


@compiled
def _search(w: Search) -> None:
    n = w.n
    first = w.job * KEPT_MODES
    for d in range(n):
        w.point[d] = 0.0
    n_known = _add_mode(w, 0)
    suspicious = n_known == 0
    last_best = math.inf
    for _ in range(_ROUNDS_OF_RESTARTS):
        best = first
        for slot in range(first, first + n_known):
            if w.values[slot] < w.values[best]:
                best = slot
        if not w.values[best] < last_best:
            break
        last_best = w.values[best]
        assign(w.centre, after(w.modes, best * n), n)
        expand(w, w.centre, w.gradient)
        information(w, w.metric)
        suspicious |= w.misfit > _SUSPICIOUS or dot(w.centre, w.centre, n) > n + _SUSPICIOUS**2
        n_known = _restart(w, _NEAR, n_known)
    if suspicious:
        for d in range(n):
            w.centre[d] = 0.0
        n_known = _restart(w, _NEAR, n_known)
        n_known = _restart(w, _FAR, n_known)
        if w.has_extra:
            _approach_tiny_level(w, n_known)


@compiled
def _follow_starts(w: Search) -> bool:
    """Descend from each of the job's given starts, and tell whether any led to a mode."""
    n_known = 0
    for start in range(w.n_starts[w.job]):
        assign(w.point, after(w.starts, (w.job * KEPT_MODES + start) * w.n), w.n)
        n_known = _add_mode(w, n_known)
    return n_known > 0


def find_modes(w: Search) -> None:
    """Find up to KEPT_MODES modes for each job. A job without levels has the prior's mode and curvature."""
    for job in range(w.jobs.n_jobs):
        begin_job(w, job)
        if not count_levels(w):
            first = job * KEPT_MODES
            w.values[first] = 0.0
            w.smooth[first] = 1
            set_identity(after(w.curvatures, first * w.n * w.n), w.n)
        elif not _follow_starts(w):
            _search(w)
