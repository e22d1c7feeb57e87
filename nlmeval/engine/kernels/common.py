"""Small pieces that several kernels use."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from nlmeval.engine.layout import Solver
from nlmeval.engine.native.frames import WIDTH, LaneArray, Lanes, Mask
from nlmeval.engine.native.lanes import anywhere, compiled, exp, log, splat, where

_KNEE = 4.0
_TAIL_FIT = Chebyshev.interpolate(lambda s: erfcx(_KNEE * (1 - s) / (1 + s) / math.sqrt(2)) / (1 + s), 19)
_TAIL_COEFFICIENTS = np.ascontiguousarray(_TAIL_FIT.convert(kind=Polynomial).coef[::-1])


@compiled
def scaled_tail(distance: Lanes) -> Lanes:
    """Φ(−d) exp(d²/2) for d ≥ 0, which is smooth in 1 / (1 + d/4)."""
    t = _KNEE / (_KNEE + distance)
    total = splat(0.0)
    for index in range(len(_TAIL_COEFFICIENTS)):
        total = total * (2.0 * t - 1.0) + _TAIL_COEFFICIENTS[index]
    return t * total


@compiled
def log_normal_cdf(z: Lanes) -> Lanes:
    log_tail = log(scaled_tail(abs(z))) - 0.5 * z * z
    return where(z < 0.0, log_tail, log(1.0 - exp(log_tail)))


@compiled
def finite(x: Lanes) -> Mask:
    return abs(x) < math.inf


@compiled
def largest(x: Lanes) -> float:
    """Of the lanes that are not NaN, and at least 0."""
    result = 0.0
    for lane in range(WIDTH):
        if x[lane] > result:
            result = x[lane]
    return result


@compiled
def total(x: Lanes) -> float:
    result = 0.0
    for lane in range(WIDTH):
        result += x[lane]
    return result


@compiled
def copy(source: LaneArray, target: LaneArray, n: int) -> None:
    for i in range(n):
        target[i] = source[i]


@compiled
def fail(s: Solver, lanes: Mask, reason: int) -> None:
    """From here on these lanes predict NaN. The first reason is kept for the message."""
    if anywhere(lanes):
        s.broken[0] = where(lanes, math.nan, s.broken[0])
        if s.failure == 0:
            s.failure = reason
            s.failed_record = s.record


@compiled
def factorise(matrix: LaneArray, n: int) -> None:
    """LU in place, with the pivots inverted. Mass balance keeps these matrices safe without row exchanges."""
    for k in range(n):
        pivot = matrix[k * n + k]
        inverse = 1.0 / where(abs(pivot) < 1e-14, 1e-14, pivot)
        matrix[k * n + k] = inverse
        for i in range(k + 1, n):
            factor = matrix[i * n + k] * inverse
            matrix[i * n + k] = factor
            for j in range(k + 1, n):
                matrix[i * n + j] -= factor * matrix[k * n + j]


@compiled
def substitute(factors: LaneArray, x: LaneArray, n: int) -> None:
    for i in range(n):
        for j in range(i):
            x[i] -= factors[i * n + j] * x[j]
    for back in range(n):
        i = n - 1 - back
        for j in range(i + 1, n):
            x[i] -= factors[i * n + j] * x[j]
        x[i] *= factors[i * n + i]
