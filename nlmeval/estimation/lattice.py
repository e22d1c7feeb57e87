"""Rank-1 lattice rules: points that fill the unit cube evenly.

A randomly shifted lattice gives an unbiased integral. Its error falls much faster than Monte Carlo's if the integrand
is smooth and periodic (Dick, Kuo and Sloan, Acta Numerica 2013, sections 2 and 5).
"""

from functools import cache

import numpy as np

from nlmeval.base.arrays import Floats

_CANDIDATES = 128  # multipliers tried for each coordinate; more hardly improve a rule, and take longer
_DECAY = 0.35  # ρ for the first coordinate. Later ones are taken to be smoother, so callers put the hardest first.


@cache
def lattice(points: int, dimensions: int) -> Floats:
    """Return the points k z / n modulo 1, as [dimension, point].

    The multipliers z are chosen one at a time, each to minimise the error for an integrand whose Fourier coefficients
    fall geometrically, as an analytic one's do: ∏ ρ^|h|, which is the product of Poisson kernels.

    >>> (8 * lattice(8, 2)).tolist()
    [[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0], [0.0, 3.0, 6.0, 1.0, 4.0, 7.0, 2.0, 5.0]]
    """
    coprime = np.flatnonzero(np.gcd(np.arange(points // 2 + 1), points) == 1)
    multipliers = coprime[:: 1 + 2 * (len(coprime) // (2 * _CANDIDATES))]
    candidates = np.outer(multipliers, np.arange(points)) % points
    cosines = np.cos(2 * np.pi * np.arange(points) / points)
    product = np.ones(points)
    chosen = []
    for dimension in range(dimensions):
        decay = _DECAY / (1 + dimension) ** 0.25
        kernels = ((1 - decay**2) / (1 - 2 * decay * cosines + decay**2))[candidates]
        errors = kernels @ product / product.sum()
        best = int(errors.round(12).argmin())  # rounding settles ties in the same way on every processor
        product = product * kernels[best]
        chosen.append(best)
    return np.asarray(candidates[chosen] / points)
