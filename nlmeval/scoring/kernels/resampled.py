"""The medians of resampled cohorts. Each lies near the cohort's own, so the search goes outwards from there."""

import math

from nlmeval.engine.native.lanes import compiled
from nlmeval.scoring.layout import MEDIAN_SIDES, ResampledMedians


@compiled
def _weight(m: ResampledMedians, row: int, resample: int) -> float:
    return float(m.counts[m.subject[row] * m.n_resamples + resample] * m.weights[row])


@compiled
def _value_at(m: ResampledMedians, resample: int, amount: float) -> float:
    """Give the first value at which a resample's cumulative weight reaches this amount."""
    row = m.middle
    lacking = amount - m.before[resample]
    while lacking <= 0.0 and row > 0:
        row -= 1
        lacking += _weight(m, row, resample)
    while lacking > _weight(m, row, resample) and row < m.n_rows - 1:
        lacking -= _weight(m, row, resample)
        row += 1
    return float(m.values[row])


def medians(m: ResampledMedians) -> None:
    """Find each resample's median, or NaN if it has none of the rows."""
    for resample in range(m.n_resamples):
        half = (m.before[resample] + m.rest[resample]) / 2
        m.medians[resample] = math.nan
        if half > 0.0:
            lower = _value_at(m, resample, half * MEDIAN_SIDES[0])
            m.medians[resample] = (lower + _value_at(m, resample, half * MEDIAN_SIDES[1])) / 2
