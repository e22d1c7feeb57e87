"""Each subject's share of the FOCEI or Laplace objective, 2F + log det H at its mode, and of the gradient.

When a parameter moves, so does the mode, which changes log det H at first order. One adjoint solve accounts for
that in all directions at once, so no mode is searched for at a perturbed parameter.
"""

import math

from nlmeval.base.arrays import Floats
from nlmeval.engine.kernels.batch import level_deviance, location
from nlmeval.engine.native.frames import WIDTH
from nlmeval.engine.native.lanes import after, compiled
from nlmeval.estimation.layout import Approximation
from nlmeval.prediction.kernels.descent import SETTLED, descend
from nlmeval.prediction.kernels.expansion import (
    assign,
    begin_job,
    cholesky,
    count_levels,
    dot,
    exact_hessian,
    expand,
    information,
    solve_with,
)

_SHIFT = 1e-4  # in prior SDs: wide enough for the rounding in log det H, which itself comes from differences
# Laplace's approximation rewards a flat mode without limit, and a search would seek one out. Below this ratio of
# the exact to the expected determinant, the reward levels off smoothly.
_FLATTEST = 0.2
_SAME_CURVATURE = 0.1  # while log det H changes by less, the derivatives at one mode serve for the next
_NEAR_THE_MODE = 0.01  # a Newton decrement from which steps with those derivatives converge
_AT_THE_MODE = 3e-8  # and one at which a first-order correction leaves no trace in a standard error
_MOST_CORRECTIONS = 3


@compiled
def _use_set(a: Approximation, parameter_set: int) -> None:
    a.search.solver.parameters = after(a.search.jobs.parameters, parameter_set * a.set_size)


@compiled
def _log_determinant(a: Approximation, matrix: Floats) -> float:
    """NaN unless the matrix is positive definite."""
    w = a.search
    if not cholesky(matrix, w.factor, w.n):
        return math.nan
    total = 0.0
    for i in range(w.n):
        total += math.log(w.factor[i * w.n + i])
    return 2.0 * total


@compiled
def _exact_ratio(a: Approximation, expected_log_determinant: float) -> float:
    """The determinant of the exact curvature over that of the expected one; 0 if it is not positive."""
    ratio = math.exp(_log_determinant(a, a.search.exact) - expected_log_determinant)
    return 0.0 if math.isnan(ratio) else ratio


@compiled
def _terms(a: Approximation, point: Floats, gradient: Floats) -> tuple[float, float]:
    """2F and log det H."""
    w = a.search
    value = expand(w, point, gradient)
    information(w, w.metric)
    log_determinant = _log_determinant(a, w.metric)
    if a.laplace:
        exact_hessian(w, point, w.exact)
        ratio = _exact_ratio(a, log_determinant)
        if ratio < _FLATTEST:
            ratio = (ratio * ratio + _FLATTEST**2) / (2 * _FLATTEST)
        log_determinant += math.log(ratio)
    return 2.0 * value, log_determinant


@compiled
def _terms_at_mode(a: Approximation) -> tuple[float, float]:
    """Move `w.point` down to a mode, or to that of the typical subject if it is impossible, and give the terms."""
    w = a.search
    if descend(w, SETTLED, 0) == math.inf:
        for d in range(w.n):
            w.point[d] = 0.0
        descend(w, SETTLED, 0)
    return _terms(a, w.point, w.gradient)


@compiled
def _find_adjoint(a: Approximation, log_determinant: float) -> None:
    """Find F'' at the mode, and the adjoint F''⁻¹ ∇ log det H."""
    w = a.search
    n = w.n
    for d in range(n):
        assign(w.trial, w.point, n)
        w.trial[d] += _SHIFT
        w.work[d] = (_terms(a, w.trial, w.trial_gradient)[1] - log_determinant) / _SHIFT
        for j in range(n):
            w.hessian[d * n + j] = (w.trial_gradient[j] - w.gradient[j]) / _SHIFT
    if not cholesky(w.hessian, a.mode_factor, n):
        cholesky(w.metric, a.mode_factor, n)
    solve_with(a.mode_factor, w.work, a.adjoint, n)


@compiled
def _subtract_inverse(a: Approximation, scores: Floats, matrix: Floats, weight: float) -> None:
    """Subtract a multiple of the own effects' block of the matrix's inverse."""
    w = a.search
    cholesky(matrix, w.factor, w.n)
    for i in range(a.n_own):
        for d in range(w.n):
            w.work[d] = weight if d == i else 0.0
        solve_with(w.factor, w.work, w.step, w.n)
        for j in range(a.n_own):
            scores[i * a.n_own + j] -= w.step[j]


@compiled
def _start_stretch_scores(a: Approximation, scores: Floats) -> None:
    """Write the part of `stretch_scores` that holds the curvature at the mode, −2 H⁻¹."""
    w = a.search
    exact_share = 0.0
    if a.laplace:
        ratio = _exact_ratio(a, _log_determinant(a, w.metric))
        exact_share = min(2.0 * ratio * ratio / (ratio * ratio + _FLATTEST**2), 1.0)
    if exact_share > 0.0:
        _subtract_inverse(a, scores, w.exact, 2.0 * exact_share)
    if exact_share < 1.0:
        _subtract_inverse(a, scores, w.metric, 2.0 * (1.0 - exact_share))


@compiled
def _finish_stretch_scores(a: Approximation, scores: Floats) -> None:
    """Make them 2 (I − H⁻¹ − u uᵀ) + z uᵀ + u zᵀ, at the mode u with the adjoint z.

    They need no solve: if the random effects L u are held still, a change in L alters nothing but their prior.
    """
    u, z = a.search.point, a.adjoint
    for i in range(a.n_own):
        scores[i * a.n_own + i] += 2.0
        for j in range(a.n_own):
            scores[i * a.n_own + j] += z[i] * u[j] + u[i] * z[j] - 2.0 * u[i] * u[j]


@compiled
def _keep_predictions(a: Approximation) -> None:
    """Keep each level's prediction and SD from the last solve."""
    w = a.search
    used = after(w.jobs.used, w.jobs.used_starts[w.job])
    for level in range(count_levels(w)):
        a.mode_locations[level] = location(w.solver, used[level])[WIDTH - 1]
        a.mode_sds[level] = w.solver.sd[used[level] - w.solver.first][WIDTH - 1]


@compiled
def _bend(a: Approximation) -> float:
    """Give the second-order part of the deviance's change, from the kept predictions to those of the last solve.

    Rich data bend the deviance hundreds of times more than they do the objective, which would bias a one-sided
    difference. The mirror image of the new predictions stands in for a solve on the other side.
    """
    w = a.search
    s = w.solver
    used = after(w.jobs.used, w.jobs.used_starts[w.job])
    total = 0.0
    for level in range(count_levels(w)):
        record = used[level]
        kept, kept_sd = a.mode_locations[level], a.mode_sds[level]
        locations = kept + a.sides[0] * (location(s, record)[WIDTH - 1] - kept)
        sds = kept_sd + a.sides[0] * (s.sd[record - s.first][WIDTH - 1] - kept_sd)
        terms = level_deviance(s.records.outcome[record], locations, sds, s.records.censoring[record])
        second_difference = terms[0] - 2.0 * terms[1] + terms[2]
        total += 0.5 * second_difference if math.isfinite(second_difference) else 0.0
    return total


@compiled
def _find_changes(a: Approximation, log_determinant: float) -> None:
    """Write the stretch scores, and the change to each later set with the mode's move taken to first order."""
    w = a.search
    values = after(a.values, w.job * a.n_sets)
    scores = after(a.stretch_scores, w.job * a.n_own * a.n_own)
    _keep_predictions(a)
    _start_stretch_scores(a, scores)
    _find_adjoint(a, log_determinant)
    _finish_stretch_scores(a, scores)
    first = values[0] - dot(a.adjoint, w.gradient, w.n)
    for later in range(1, a.n_sets):
        _use_set(a, later)
        value, log_determinant = _terms(a, w.point, w.gradient)
        values[later] = value + log_determinant - dot(a.adjoint, w.gradient, w.n) - _bend(a) - first


@compiled
def _from_prediction(a: Approximation, first_log_determinant: float) -> float:
    """Give the objective from a predicted mode. Close by, the first set's derivatives stand in for a search."""
    w = a.search
    for _ in range(_MOST_CORRECTIONS):
        value, log_determinant = _terms(a, w.point, w.gradient)
        solve_with(a.mode_factor, w.gradient, w.step, w.n)
        decrement = dot(w.gradient, w.step, w.n)
        if not (decrement < _NEAR_THE_MODE and abs(log_determinant - first_log_determinant) < _SAME_CURVATURE):
            break
        if decrement < _AT_THE_MODE:
            return value + log_determinant - decrement - dot(a.adjoint, w.gradient, w.n)
        for d in range(w.n):
            w.point[d] -= w.step[d]
    value, log_determinant = _terms_at_mode(a)
    return value + log_determinant


@compiled
def _follow(a: Approximation, first_log_determinant: float) -> None:
    """Write the objective at each later set."""
    w = a.search
    n = w.n
    values = after(a.values, w.job * a.n_sets)
    first_mode = after(a.modes, a.coordinate_starts[w.job])
    _find_adjoint(a, first_log_determinant)
    n_guides = 0
    for later in range(1, a.n_sets):
        _use_set(a, later)
        if n_guides < a.n_guides and a.guides[n_guides] == later:
            assign(w.point, after(a.starts, a.coordinate_starts[w.job]), n)
            value, log_determinant = _terms_at_mode(a)
            values[later] = value + log_determinant
            for d in range(n):
                a.guide_moves[d * a.n_guides + n_guides] = w.point[d] - first_mode[d]
            n_guides += 1
        else:
            mix = after(a.mixes, later * a.n_guides)
            for d in range(n):
                w.point[d] = first_mode[d] + dot(mix, after(a.guide_moves, d * a.n_guides), n_guides)
            values[later] = _from_prediction(a, first_log_determinant)


def contribute(a: Approximation) -> None:
    """Follow each job's mode from its start, and write its objective there and what the later sets ask for."""
    w = a.search
    for job in range(w.jobs.n_jobs):
        begin_job(w, job)
        assign(w.point, after(a.starts, a.coordinate_starts[job]), w.n)
        value, log_determinant = _terms_at_mode(a)
        assign(after(a.modes, a.coordinate_starts[job]), w.point, w.n)
        a.values[job * a.n_sets] = value + log_determinant
        if a.bracketing:
            if value + log_determinant < math.inf:
                _find_changes(a, log_determinant)
        elif a.n_sets > 1:
            _follow(a, log_determinant)
