"""Evenly spread standard normal points, for randomised quasi-Monte Carlo integration.

At full accuracy every job uses the same points, so no forecast depends on an ID or on other subjects. Their errors then
add up over a cohort instead of cancelling, which is why each must be small. In one or two dimensions they are a lattice
rule (Sloan and Joe 1994, Lattice Methods for Multiple Integration), with which a cohort's log likelihood errs by about
a fifth as much as with the Sobol sequence that serves for more.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.cache import cached
from nlmeval.base.special import ndtri
from nlmeval.engine.native.frames import WIDTH

# Each lane holds an eighth of the points, even in itself, and their disagreement measures the error.
EIGHTHS = WIDTH
_BITS = 30  # of each coordinate, as in SciPy's Sobol sequences
# In three dimensions a lattice's planes lie so far apart that a narrow error can fall between them in every lane alike:
# densities then erred by up to 0.25 without the lanes showing it.
_LATTICE_DIMENSIONS = 2
_LATTICE_EVENNESS = 1.25  # a lattice's error falls faster with its size than a Sobol sequence's, by about this power
_CANDIDATES = 512  # generators tried for a lattice: all of them, up to 2,048 points


class PointSets:
    """Sets of points, in which each count of blocks has a random shift of its own. A late round needs few of them."""

    def __init__(self, dimensions: int, counts: tuple[int, ...], seed: int, n_sets: int) -> None:
        rng = np.random.default_rng(seed)
        self._shifts = [rng.integers(2**_BITS, size=(n_sets, dimensions, 1, 1), dtype=np.uint32) for _ in counts]
        self._is_lattice = dimensions <= _LATTICE_DIMENSIONS
        self._parts = [
            _lattice_points(dimensions, count) if self._is_lattice else _sobol_points(dimensions, count, stream)
            for stream, count in enumerate(counts)
        ]
        self._normals = np.empty((n_sets, dimensions, EIGHTHS * sum(counts)))
        self._is_made = np.zeros(n_sets, np.bool_)

    def including(self, sets: Ints) -> Floats:
        """Give [set, dimension, draw] points, of which these sets are made. Threads that race write the same values."""
        if len(missing := np.unique(sets[~self._is_made[sets]])):
            shifted = [
                (points + shifts[missing]) % 2**_BITS if self._is_lattice else points ^ shifts[missing]
                for points, shifts in zip(self._parts, self._shifts, strict=True)
            ]
            cells = np.concatenate(shifted, axis=2).reshape(len(missing), *self._normals.shape[1:])
            self._normals[missing] = ndtri((cells + 0.5) / 2**_BITS)
            self._is_made[missing] = True
        return self._normals


point_sets = lru_cache(maxsize=32)(PointSets)


def standard_error(by_lane: Floats, dimensions: int) -> Floats:
    """Estimate the standard error of each row's sum from its eight parts.

    For independent parts it would be their SD times √8. The whole set of points is more even than that, the more so
    in few dimensions; benchmarks/integration_accuracy.py checks the exponent that allows for it in three.
    """
    evenness = _LATTICE_EVENNESS if dimensions <= _LATTICE_DIMENSIONS else 1.0
    return np.asarray(by_lane.std(axis=1, ddof=1) * EIGHTHS ** (0.5 - evenness / (dimensions + 0.25)))


def _lattice_points(dimensions: int, count: int) -> NDArray[np.uint32]:
    """Give the points k · z / n modulo 1 as [dimension, point, eighth], for Korobov's z = (1, a, a², ...).

    Each eighth is a shifted copy of the smaller lattice with the same z, so `a` is chosen to suit both sizes.
    """
    n = EIGHTHS * count

    def generate() -> bytes:
        coprime = [a for a in range(1, n // 2) if np.gcd(a, n) == 1]
        tried = coprime[:: max(1, len(coprime) // _CANDIDATES)]
        vectors = [np.array([pow(a, power, n) for power in range(dimensions)]) for a in tried]
        # The rounding leaves ties to the order of the candidates, and so alike on every machine.
        best = min(vectors, key=lambda z: round(2 * _log_lattice_error(z, n) + _log_lattice_error(z, count), 3))
        return np.array(np.outer(best, np.arange(n)) % n * 2**_BITS // n, "<u4").tobytes()

    points = cached(f"Korobov {dimensions} {count} {_CANDIDATES} {EIGHTHS} {_BITS}", generate)
    return np.frombuffer(points, "<u4").reshape(dimensions, count, EIGHTHS)


def _log_lattice_error(vector: Ints, n: int) -> float:
    """Give the log of the usual criterion P₂ = mean Π (1 + 2π² γ B₂(x)) − 1, with a weight γ = ½ on each dimension."""
    x = np.outer(vector, np.arange(n)) % n / n
    bernoulli = x * x - x + 1 / 6
    return float(np.log(np.prod(1 + np.pi**2 * bernoulli, axis=0).mean() - 1))


def _sobol_points(dimensions: int, count: int, stream: int) -> NDArray[np.uint32]:
    """Give scrambled Sobol points as [dimension, point, eighth], cached because scipy.stats is slow to import."""

    def generate() -> bytes:
        from scipy.stats import qmc

        points = qmc.Sobol(dimensions, bits=_BITS, rng=stream).random(EIGHTHS * count)
        return np.array(points.reshape(EIGHTHS, count, dimensions).T * 2**_BITS, "<u4").tobytes()

    points = cached(f"Sobol {dimensions} {count} {stream} {EIGHTHS} {_BITS}", generate)
    return np.frombuffer(points, "<u4").reshape(dimensions, count, EIGHTHS)
