"""Records without a dose or a level, which are added so that time runs from or to a moment."""

from dataclasses import replace

import numpy as np

from nlmeval.base.arrays import Floats, Ints
from nlmeval.data.dataset import OTHER, Dataset


def with_opening_records(data: Dataset, start: float) -> Dataset:
    """Begin each subject no later than `start`: an explicit function has an area before the first record too."""
    first = data.starts[:-1]
    return _with_empty_copies(data, first, first, np.minimum(data.time[first], start), OTHER)


def with_closing_records(data: Dataset, end: Floats | float, evid: int) -> Dataset:
    """Add to each subject a copy of its last record, without any dose or level, that runs time on to `end`."""
    last = data.starts[1:] - 1
    return _with_empty_copies(data, last, last + 1, np.maximum(data.time[last], end), evid)


def _with_empty_copies(data: Dataset, copied: Ints, before: Ints, times: Floats, evid: int) -> Dataset:
    """Insert a copy of one record of each subject, at a new time and without any dose or level."""
    starts = data.starts + np.arange(len(data.starts))
    extended = data.with_records(np.insert(np.arange(len(data.time)), before, copied), starts, data.ids)
    added = before + np.arange(len(before))
    extended.time[added] = times
    empty_records(extended, added, evid)
    return replace(extended)  # a fresh object, without the cached flags of the records as they were


def empty_records(data: Dataset, records: Ints, evid: int) -> None:
    """In place, take any dose or level off these records, and give them this EVID."""
    data.evid[records] = evid
    data.level[records] = np.nan
    data.censored[records] = False
    for column in (data.switch, data.amount, data.rate, data.duration, data.additional, data.steady_state):
        column[records] = 0
