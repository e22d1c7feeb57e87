"""The cluster bootstrap: it resamples whole subjects, because one subject's levels are not independent.

See Davison and Hinkley (1997), Bootstrap Methods and their Application, section 3.8.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from nlmeval.base.arrays import Floats, Ints, batches
from nlmeval.prediction.simulation import stream
from nlmeval.scoring.metrics import MEDIAN_SIDES

_RESAMPLES = 2000  # fifty then lie beyond each end of a 95% interval
_LARGE_COHORT = 500  # subjects; beyond this, intervals are narrow and resamples are costly
_RESAMPLES_IF_LARGE = 1000  # halves the cost
_CELLS_AT_ONCE = 2_000_000  # keeps a temporary array to 16 MB
_MEDIAN_BINS = 32  # more bins cost more to sum; fewer leave more rows to search


@dataclass(frozen=True)
class Resamples:
    """Cohorts drawn with replacement from one cohort's subjects."""

    counts: NDArray[np.uint8]  # [subject, resample]: how often each is drawn

    @classmethod
    def draw(cls, n_subjects: int, seed: int, number: int | None = None) -> "Resamples":
        """Draw `number` resamples, or by default a number that suits the cohort's size."""
        rng = stream(seed, "bootstrap")
        default = _RESAMPLES if n_subjects <= _LARGE_COHORT else _RESAMPLES_IF_LARGE
        counts = np.empty((number or default, n_subjects), np.uint8)
        for resample in counts:
            drawn = rng.integers(n_subjects, size=n_subjects)
            resample[:] = np.bincount(drawn, minlength=n_subjects)
        return cls(np.ascontiguousarray(counts.T))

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

    def medians(self, subject: Ints, values: Floats, weights: Floats) -> Floats:
        """Give each resample's `weighted_median`, where a row counts as often as its subject was drawn.

        The rows are sorted once and cut into bins. The bins' weights show which bin holds a resample's median, so
        only that bin's rows are searched.
        """
        order = np.flatnonzero(weights > 0)
        order = order[np.argsort(values[order], stable=True)]
        subject = subject[order]
        values = values[order]
        weights = weights[order]

        bin_of_row = np.arange(len(order)) * _MEDIAN_BINS // max(len(order), 1)
        up_to_bin = np.cumsum(self._bin_weights(subject, bin_of_row, weights), axis=0)
        total = up_to_bin[-1]
        medians = np.where(total > 0, 0.0, np.nan)
        for side in MEDIAN_SIDES:
            half = total / 2 * side
            median_bin = np.where(total > 0, (up_to_bin >= half).argmax(axis=0), -1)
            for index in set(median_bin.tolist()) - {-1}:
                rows = np.flatnonzero(bin_of_row == index)
                resamples = np.flatnonzero(median_bin == index)
                for batch in batches(np.full(len(resamples), len(rows)), _CELLS_AT_ONCE):
                    part = resamples[batch]
                    before_bin = up_to_bin[index - 1, part] if index else 0
                    row_weights = self.counts[np.ix_(subject[rows], part)] * weights[rows, None]
                    n_below = (np.cumsum(row_weights, axis=0) < half[part] - before_bin).sum(axis=0)
                    medians[part] += values[rows[np.minimum(n_below, len(rows) - 1)]] / 2
        return medians

    def _bin_weights(self, subject: Ints, bin_of_row: Ints, weights: Floats) -> Floats:
        """Give the weight in each [bin, resample]."""
        subjects, position = np.unique(subject, return_inverse=True)
        cells = np.bincount(position * _MEDIAN_BINS + bin_of_row, weights, len(subjects) * _MEDIAN_BINS)
        return self.sums(subjects, cells.reshape(-1, _MEDIAN_BINS).astype(np.float64))


def central_range(values: NDArray[Any], tail: float) -> tuple[float, float]:
    """Give the quantiles at `tail` and 1 − `tail` of the finite values, or NaN if fewer than half are finite.

    Quantiles are interpolated linearly: type 7 of Hyndman and Fan (1996), The American Statistician 50:361.

    >>> central_range(np.arange(101.0), 0.25)
    (25.0, 75.0)
    """
    finite = np.sort(values[np.isfinite(values)])
    if 2 * len(finite) < len(values) or not len(finite):
        return np.nan, np.nan
    positions = np.array([tail, 1 - tail]) * (len(finite) - 1)
    lower, upper = np.interp(positions, np.arange(len(finite)), finite)
    return float(lower), float(upper)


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
