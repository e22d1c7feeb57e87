"""The cluster bootstrap: it resamples whole subjects, because one subject's levels are not independent.

See Davison and Hinkley (1997), Bootstrap Methods and their Application, section 3.8.
"""

from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from nlmeval.base.arrays import Bytes, Floats, Ints, batches
from nlmeval.base.immutable import immutable
from nlmeval.base.special import ndtr, stdtrit
from nlmeval.engine.native.loader import kernel
from nlmeval.prediction.simulation import stream
from nlmeval.scoring.layout import ResampledMedians

_RESAMPLES = 2000  # fifty then lie beyond each end of a 95% interval
_LARGE_COHORT = 500  # subjects; beyond this, intervals are narrow and resamples are costly
_RESAMPLES_IF_LARGE = 1000  # halves the cost
_CELLS_AT_ONCE = 64_000  # keeps a temporary array in the processor's cache
_FEWEST_AT_ONCE = 16  # resamples; single ones would be written to scattered bytes

# By shape and seed. Several tables of one cohort ask for the same resamples, which take 1 kB for each subject.
_in_use: "WeakValueDictionary[tuple[tuple[int, int], int], Resamples]" = WeakValueDictionary()


@immutable
class Resamples:
    """Cohorts drawn with replacement from one cohort's subjects."""

    counts: Bytes  # [subject, resample]: how often each is drawn

    @classmethod
    def draw(cls, n_subjects: int, seed: int, number: int | None = None) -> "Resamples":
        """Draw `number` resamples, or by default a number that suits the cohort's size."""
        rng = stream(seed, "bootstrap")
        default = _RESAMPLES if n_subjects <= _LARGE_COHORT else _RESAMPLES_IF_LARGE
        shape = (n_subjects, number or default)
        if known := _in_use.get((shape, seed)):
            return known
        counts = np.empty(shape, np.uint8)
        at_once = max(_CELLS_AT_ONCE // n_subjects, _FEWEST_AT_ONCE)
        for first in range(0, counts.shape[1], at_once):
            part = counts[:, first : first + at_once]
            drawn = rng.integers(n_subjects, size=part.shape[::-1])
            drawn += n_subjects * np.arange(len(drawn))[:, None]  # so that one count serves all these resamples
            part[:] = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).T
        return _in_use.setdefault((shape, seed), cls(counts))

    def __len__(self) -> int:
        return int(self.counts.shape[1])

    def sums(self, subjects: Ints, values: Floats) -> Floats:
        """Sum [subject, quantity] values over each resample's subjects, giving [quantity, resample]."""
        total = np.zeros((values.shape[1], len(self)))
        for part in batches(np.full(len(subjects), len(self)), _CELLS_AT_ONCE):
            total += values[part].T @ self.counts[subjects[part]].astype(np.float64)
        return total

    def influence(self, resampled: Floats) -> Floats:
        """Estimate how far each subject pulls each of [quantity, resample] up, giving [subject, quantity].

        It is the covariance of the quantity with how often the subject was drawn: the regression estimate of the
        empirical influence values (Davison and Hinkley 1997, section 2.7).
        """
        finite = np.isfinite(resampled)
        values = np.where(finite, resampled, 0.0)
        means = values.sum(axis=1, keepdims=True) / np.maximum(finite.sum(axis=1, keepdims=True), 1)
        centred = np.where(finite, values - means, 0.0).T / len(self)
        parts = batches(np.full(len(self.counts), len(self)), _CELLS_AT_ONCE)
        return np.concatenate([self.counts[part].astype(np.float64) @ centred for part in parts])

    def medians(self, rows: "RankedRows", subjects: Ints, halves: Floats) -> Floats:
        """Give each resample's weighted median, from the `sums` of the rows' `halves` over these subjects."""
        medians = np.empty(len(self))
        ResampledMedians(
            n_resamples=len(self),
            n_rows=len(rows.values),
            middle=rows.middle,
            counts=self.counts,
            subject=subjects[rows.owner],
            values=rows.values,
            weights=rows.weights,
            before=halves[0],
            rest=halves[1],
            medians=medians,
        ).run(kernel("nlmeval.scoring.kernels.resampled", "medians"))
        return medians


@immutable
class RankedRows:
    """The rows that have a weight, in the order of their values."""

    owner: Ints  # a position among some subjects
    values: Floats
    weights: Floats
    middle: int  # the row at which the cumulative weight reaches half the total

    @classmethod
    def of(cls, owner: Ints, values: Floats, weights: Floats) -> "RankedRows":
        """Sort the rows."""
        order = np.flatnonzero(weights > 0)
        order = order[np.argsort(values[order])]
        ordered = weights[order]
        return cls(owner[order], values[order], ordered, int(np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)))

    def halves(self, n_subjects: int) -> Floats:
        """Give the [subject, 2] weights of the rows before the middle one, and of the rest."""
        is_later = np.arange(len(self.owner)) >= self.middle
        return np.bincount(2 * self.owner + is_later, self.weights, 2 * n_subjects).astype(np.float64).reshape(-1, 2)


def central_range(values: NDArray[Any], tail: float) -> tuple[float, float]:
    """Give the quantiles at `tail` and 1 − `tail` of the finite values, or NaN if fewer than half are finite.

    Quantiles are interpolated linearly: type 7 of Hyndman and Fan (1996), The American Statistician 50:361.

    >>> central_range(np.arange(101.0), 0.25)
    (25.0, 75.0)
    """
    finite = np.sort(values[np.isfinite(values)])
    if 2 * len(finite) < len(values) or not len(finite):
        return np.nan, np.nan
    return quantile_of_sorted(finite, tail), quantile_of_sorted(finite, 1 - tail)


def quantile_of_sorted(values: Floats, probability: float) -> float:
    """Interpolate linearly, as `np.quantile` does in twenty times as long."""
    position = probability * (len(values) - 1)
    neighbours = values[int(position) : int(position) + 2]
    return float(neighbours[0] + position % 1 * (neighbours[-1] - neighbours[0]))


def interval(resampled: Floats, confidence: float, n_subjects: int) -> tuple[float, float]:
    """Give the expanded percentile interval, since plain percentiles are too narrow for small cohorts.

    Each tail holds Φ(−t √(n / (n − 1))), where t is Student's quantile at (1 + confidence) / 2 with n − 1 degrees of
    freedom. See Hesterberg (2014), What Teachers Should Know about the Bootstrap, arXiv:1411.5279.

    >>> [round(end, 1) for end in interval(np.arange(101.0), 0.95, n_subjects=10)]
    [0.9, 99.1]
    """
    if n_subjects < 2:
        return np.nan, np.nan
    t = stdtrit(n_subjects - 1, (1 + confidence) / 2)
    z = t * (n_subjects / (n_subjects - 1)) ** 0.5
    return central_range(resampled, float(ndtr(-z)))
