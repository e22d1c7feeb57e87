"""Resampling whole subjects, never rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from nlmeval.base.arrays import Floats, Ints, batches
from nlmeval.prediction.simulation import stream

_CELLS_AT_ONCE = 2_000_000
_MEDIAN_BINS = 32


@dataclass(frozen=True)
class Resamples:
    counts: NDArray[np.uint8]  # [subject, resample]: how often each is drawn

    @classmethod
    def draw(cls, n_subjects: int, seed: int, number: int | None = None) -> "Resamples":
        rng = stream(seed, "bootstrap")
        counts = np.empty((number or (2000 if n_subjects <= 500 else 1000), n_subjects), np.uint8)
        for resample in counts:
            resample[:] = np.bincount(rng.integers(n_subjects, size=n_subjects), minlength=n_subjects)
        return cls(np.ascontiguousarray(counts.T))

    def __len__(self) -> int:
        return int(self.counts.shape[1])

    def sums(self, subjects: Ints, values: Floats) -> Floats:
        """[anything, resample] from [subject, anything]."""
        total = np.zeros((values.shape[1], len(self)))
        for part in batches(np.full(len(subjects), len(self)), _CELLS_AT_ONCE):
            total += values[part].T @ self.counts[subjects[part]].astype(np.float64)
        return total

    def medians(self, subject: Ints, values: Floats, weights: Floats) -> Floats:
        """Coarse bins locate each resample's median, so only one bin of rows is summed for it."""
        order = np.flatnonzero(weights > 0)
        order = order[np.argsort(values[order], stable=True)]
        subject, values, weights = subject[order], values[order], weights[order]
        subjects, position = np.unique(subject, return_inverse=True)
        bin_of = np.arange(len(order)) * _MEDIAN_BINS // max(len(order), 1)
        masses = np.bincount(position * _MEDIAN_BINS + bin_of, weights, len(subjects) * _MEDIAN_BINS)
        below = np.cumsum(self.sums(subjects, masses.reshape(-1, _MEDIAN_BINS).astype(np.float64)), axis=0)
        result = np.where(below[-1] > 0, 0.0, np.nan)
        for side in (-1e-9, 1e-9):
            half = below[-1] / 2 * (1 + side)
            chosen = np.where(below[-1] > 0, (below >= half).argmax(axis=0), -1)
            for which in set(chosen.tolist()) - {-1}:
                rows, resamples = np.flatnonzero(bin_of == which), np.flatnonzero(chosen == which)
                for part in batches(np.full(len(resamples), len(rows)), _CELLS_AT_ONCE):
                    part = resamples[part]
                    mass = np.cumsum(self.counts[np.ix_(subject[rows], part)] * weights[rows, None], axis=0)
                    short = (mass < half[part] - (below[which - 1, part] if which else 0)).sum(axis=0)
                    result[part] += values[rows[np.minimum(short, len(rows) - 1)]] / 2
        return result


def central_range(values: NDArray[Any], tail: float) -> tuple[float, float]:
    """Of the finite values; NaN if they are fewer than half."""
    finite = np.sort(values[np.isfinite(values)])
    if 2 * len(finite) < len(values) or not len(finite):
        return np.nan, np.nan
    lower, upper = np.interp(np.array([tail, 1 - tail]) * (len(finite) - 1), np.arange(len(finite)), finite)
    return float(lower), float(upper)


def interval(resampled: Floats, confidence: float, n_subjects: int) -> tuple[float, float]:
    """Percentiles, moved out as a t interval would be: plain ones are too narrow for small cohorts."""
    if n_subjects < 2:
        return np.nan, np.nan
    reach = stdtrit(n_subjects - 1, (1 + confidence) / 2) * (n_subjects / (n_subjects - 1)) ** 0.5
    return central_range(resampled, float(ndtr(-reach)))
