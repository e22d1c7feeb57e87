"""Small pieces that several kernels use."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from nlmeval.base.arrays import Floats
from nlmeval.engine.layout import FIRST_PARTIAL_REASON, Solver
from nlmeval.engine.native.frames import WIDTH, LaneArray, Lanes, Mask
from nlmeval.engine.native.lanes import anywhere, compiled, exp, greater, inlined, log, splat, where

_TAIL_MIDPOINT = 4.0  # the distance that falls in the middle of the fitted interval
_TAIL_DEGREE = 19  # odd, and leaves an error close to that of rounding
_SAME = 1e-13  # spans that differ by this share are one, but for the rounding of the clock
_SMALLEST_PIVOT = 1e-14  # a singular matrix then gives a huge step, which its caller rejects, and not NaN


def _tail_to_fit(x: Floats) -> Floats:
    """Return scaled_tail(d) / t, where x = 2t − 1 maps all distances d into [−1, 1]."""
    distance = _TAIL_MIDPOINT * (1 - x) / (1 + x)
    return erfcx(distance / math.sqrt(2)) / (1 + x)


_TAIL_FIT = Chebyshev.interpolate(_tail_to_fit, _TAIL_DEGREE)
_TAIL_COEFFICIENTS = np.ascontiguousarray(_TAIL_FIT.convert(kind=Polynomial).coef[::-1])  # highest power first


@compiled
def scaled_tail(distance: Lanes) -> Lanes:
    """Return Φ(−d) exp(d²/2) for d ≥ 0, which does not underflow however far out d is.

    It is smooth in t = 4 / (4 + d), so a Chebyshev interpolant in t serves for all d. The idea is that of
    Shepherd and Laframboise (1981), Mathematics of Computation 36:249.
    """
    t = _TAIL_MIDPOINT / (_TAIL_MIDPOINT + distance)
    x = 2.0 * t - 1.0
    odd = even = splat(0.0)  # the processor works on the two at once
    for index in range(0, len(_TAIL_COEFFICIENTS), 2):
        odd = odd * (x * x) + _TAIL_COEFFICIENTS[index]
        even = even * (x * x) + _TAIL_COEFFICIENTS[index + 1]
    return t * (odd * x + even)


@compiled
def log_normal_cdf(z: Lanes) -> Lanes:
    """Return log Φ(z), which stays finite far into the lower tail."""
    log_tail = log(scaled_tail(abs(z))) - 0.5 * z * z
    return where(z < 0.0, log_tail, log(1.0 - exp(log_tail)))


@compiled
def finite(x: Lanes) -> Mask:
    """Mark the lanes that are neither infinite nor NaN."""
    return abs(x) < math.inf


@compiled
def largest(x: Lanes) -> float:
    """Return the largest lane that is not NaN, or 0 if none is positive."""
    result = 0.0
    for lane in range(WIDTH):
        if x[lane] > result:
            result = x[lane]
    return result


@compiled
def total(x: Lanes) -> float:
    """Return the sum of the lanes."""
    result = 0.0
    for lane in range(WIDTH):
        result += x[lane]
    return result


@inlined
def is_other_span(span: Lanes, kept: Lanes) -> bool:
    """Say whether what was computed for one span will not serve for another."""
    return anywhere(abs(span - kept) > _SAME * span)


@inlined
def copy(source: LaneArray, target: LaneArray, n: int) -> None:
    """Copy the first n elements."""
    for i in range(n):
        target[i] = source[i]


@compiled
def note_peaks(solver: Solver) -> None:
    """Raise each compartment's peak to its present amount."""
    for i in range(solver.model.n_compartments):
        solver.peak[i] = greater(abs(solver.amounts[i]), solver.peak[i])


@compiled
def note_reason(solver: Solver, reason: int) -> None:
    """Keep the first reason for the message, but let one that ends the solve replace one that does not."""
    is_graver = solver.failure >= FIRST_PARTIAL_REASON > reason
    if solver.failure == 0 or is_graver:
        solver.failure = reason
        solver.failed_record = solver.record


@compiled
def fail(solver: Solver, lanes: Mask, reason: int) -> None:
    """Make these lanes predict NaN from here on."""
    if anywhere(lanes):
        solver.broken[0] = where(lanes, math.nan, solver.broken[0])
        note_reason(solver, reason)


@inlined
def factorise(matrix: LaneArray, n: int) -> None:
    """Replace a matrix by its LU factors, with the pivots inverted (Golub and Van Loan, Matrix Computations, §3.2).

    Lanes could not agree on row exchanges, and mass balance keeps these matrices safe without them.
    """
    for k in range(n):
        pivot = matrix[k * n + k]
        inverse = 1.0 / where(abs(pivot) < _SMALLEST_PIVOT, _SMALLEST_PIVOT, pivot)
        matrix[k * n + k] = inverse
        for i in range(k + 1, n):
            factor = matrix[i * n + k] * inverse
            matrix[i * n + k] = factor
            for j in range(k + 1, n):
                matrix[i * n + j] -= factor * matrix[k * n + j]


@inlined
def substitute(factors: LaneArray, x: LaneArray, n: int) -> None:
    """Replace a right-hand side by the solution, through forward and back substitution in `factorise`'s result."""
    for i in range(n):
        rest = x[i]
        for j in range(i):
            rest -= factors[i * n + j] * x[j]
        x[i] = rest
    for from_end in range(n):
        i = n - 1 - from_end
        rest = x[i]
        for j in range(i + 1, n):
            rest -= factors[i * n + j] * x[j]
        x[i] = rest * factors[i * n + i]
