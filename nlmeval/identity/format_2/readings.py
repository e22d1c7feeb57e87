"""The data as an old roster may have seen them.

Formats 1 and 2 hash levels and times after `derive`, and in one model's units. The same table can reach a later step
through another description or for another model.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.data.cells import to_numbers
from nlmeval.data.dataset import Dataset
from nlmeval.identity.format_2.fingerprints import Fingerprints
from nlmeval.identity.format_2.roster import Roster

_TIME_FACTORS = (1, 24, 1 / 24, 60, 1 / 60)  # between hours, and days or minutes
_LEVEL_FACTORS = (1, 1000, 1 / 1000)  # as between mg/L and ng/mL


def closest_reading(data: Dataset, roster: Roster) -> Dataset:
    """Give the data in the units, and with or without the arithmetic, under which most levels are on the roster."""
    n_shared = _n_shared(data, roster)
    if n_shared >= min(data.is_level.sum(), roster.n_levels.sum()) / 2:
        return data
    readings = (
        replace(data, level=levels * level_factor, time=data.time * time_factor)
        for levels, level_factor, time_factor in product(_versions_of_levels(data), _LEVEL_FACTORS, _TIME_FACTORS)
    )
    return max(readings, key=lambda reading: _n_shared(reading, roster))  # the first, unchanged one wins a tie


def _versions_of_levels(data: Dataset) -> list[Floats]:
    """List the levels as they were read and, if they differ, as the file has them."""
    if "DV" not in data.as_written:
        return [data.level]
    written = to_numbers(data.as_written["DV"])
    if data.log_levels:
        written = np.exp(written)
    written = np.where(data.is_level & ~data.censored & np.isfinite(written), written, data.level)
    return [data.level] if np.array_equal(written, data.level, equal_nan=True) else [data.level, written]


def _n_shared(data: Dataset, roster: Roster) -> int:
    tokens = Fingerprints.of(data, roster.salt).tokens
    return int(np.isin(tokens, roster.tokens).any(axis=1).sum())
