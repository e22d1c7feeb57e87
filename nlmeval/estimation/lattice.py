"""Rank-1 lattice rules: points that fill the unit cube evenly.

A randomly shifted lattice gives an unbiased integral. Its error falls much faster than Monte Carlo's if the integrand
is smooth and periodic (Dick, Kuo and Sloan, Acta Numerica 2013, sections 2 and 5).
"""

from functools import cache

import numpy as np

from nlmeval.base.arrays import Floats

_CANDIDATES = 128  # multipliers tried for each coordinate; more hardly improve a rule, and take longer
_WEIGHT = 0.3  # of the first coordinate. Later ones count for less, so callers put the hardest first.


@cache
def lattice(points: int, dimensions: int) -> Floats:
    """Return the points k z / n modulo 1, as [dimension, point]. Their number n must be a power of two.

    The multipliers z are chosen one at a time, each to minimise the worst-case error in a weighted Korobov space:
    the mean over the points of ∏ (1 + γ 2π² B₂(x)), where B₂(x) = x² − x + 1/6 and γ is the coordinate's weight.

    >>> (8 * lattice(8, 2)).tolist()
    [[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0], [0.0, 3.0, 6.0, 1.0, 4.0, 7.0, 2.0, 5.0]]
    """
    odd = np.arange(1, max(points // 2, 2), 2)
    multipliers = odd[:: 1 + 2 * (len(odd) // (2 * _CANDIDATES))]
    candidates = np.outer(multipliers, np.arange(points)) % points / points
    bernoulli = 2 * np.pi**2 * (candidates**2 - candidates + 1 / 6)
    product = np.ones(points)
    chosen = []
    for dimension in range(dimensions):
        errors = bernoulli @ product / product.sum()
        best = int(errors.round(12).argmin())  # rounding settles ties in the same way on every processor
        product = product * (1 + _WEIGHT / (1 + dimension) ** 0.5 * bernoulli[best])
        chosen.append(best)
    return np.asarray(candidates[chosen])
