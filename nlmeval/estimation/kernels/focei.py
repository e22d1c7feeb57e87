"""Each subject's share of the FOCEI or Laplace objective, 2F + log det H at its mode, and of the gradient.

When a parameter moves, so does the mode, which changes log det H at first order. One adjoint solve accounts for
that in all directions at once, so no mode is searched for at a perturbed parameter.
"""

import math

from nlmeval.base.arrays import Floats
from nlmeval.engine.native.lanes import after, compiled
from nlmeval.prediction.kernels.descent import SETTLED, descend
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
from nlmeval.prediction.layout import Search

_SHIFT = 1e-4  # in prior SDs: wide enough for the rounding in log det H, which itself comes from differences
# Laplace's approximation rewards a flat mode without limit, and a search would seek one out. Below this ratio of
# the exact to the expected determinant, the reward levels off smoothly.
_FLATTEST = 0.2


@compiled
def _terms(w: Search, point: Floats, gradient: Floats) -> tuple[float, float]:
    """2F and log det H."""
    value = expand(w, point, gradient)
    information(w, w.metric)
    log_determinant = cholesky(w.metric, w.factor, w.n)
    if w.laplace:
        exact_hessian(w, point, w.exact)
        ratio = math.exp(cholesky(w.exact, w.factor, w.n) - log_determinant)
        if math.isnan(ratio):  # the exact curvature is not positive
            ratio = 0.0
        if ratio < _FLATTEST:
            ratio = (ratio * ratio + _FLATTEST**2) / (2 * _FLATTEST)
        log_determinant += math.log(ratio)
    return 2.0 * value, log_determinant


@compiled
def _find_adjoint(w: Search, log_determinant: float) -> None:
    """`w.step` becomes F''⁻¹ ∇ log det H."""
    n = w.n
    for d in range(n):
        assign(w.trial, w.point, n)
        w.trial[d] += _SHIFT
        w.work[d] = (_terms(w, w.trial, w.trial_gradient)[1] - log_determinant) / _SHIFT
        for j in range(n):
            w.hessian[d * n + j] = (w.trial_gradient[j] - w.gradient[j]) / _SHIFT
    if math.isnan(cholesky(w.hessian, w.factor, n)):
        cholesky(w.metric, w.factor, n)
    solve_with(w.factor, w.work, w.step, n)


@compiled
def _first_order(w: Search, parameter_set: int) -> float:
    """The objective at a set of parameters nearby, with the mode's move taken to first order."""
    w.solver.parameters = after(w.jobs.parameters, parameter_set * w.set_size)
    value, log_determinant = _terms(w, w.point, w.trial_gradient)
    return value + log_determinant - dot(w.step, w.trial_gradient, w.n)


def contribute(w: Search) -> None:
    """Follow each job's mode from its stored start, and write its objective and the change in each direction."""
    for job in range(w.jobs.n_jobs):
        begin_job(w, job)
        n = w.n
        stored = after(w.points, w.coordinate_starts[job])
        assign(w.point, stored, n)
        if descend(w, SETTLED, 0) == math.inf:
            for d in range(n):
                w.point[d] = 0.0
            descend(w, SETTLED, 0)
        assign(stored, w.point, n)
        value, log_determinant = _terms(w, w.point, w.gradient)
        w.contributions[job] = value + log_determinant
        if w.n_directions == 0 or not w.contributions[job] < math.inf:
            continue
        _find_adjoint(w, log_determinant)
        for direction in range(w.n_directions):
            low = _first_order(w, 2 * direction + 1)
            high = _first_order(w, 2 * direction + 2)
            w.differences[job * w.n_directions + direction] = high - low
