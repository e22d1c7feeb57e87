"""Divided doses as the kernels read them: each further share is a row after the dataset's records."""

import numpy as np

from nlmeval.base.arrays import Ints
from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import Dataset


@immutable
class DoseRows:
    """The dataset's records, and then the further shares."""

    data: Dataset  # its subjects are those of the records alone
    next_share: Ints  # see `layout.Records`
    most_shares: int

    @classmethod
    def of(cls, data: Dataset) -> "DoseRows":
        """Give each further share a copy of its record, with its own compartment and RATE."""
        n = len(data.time)
        if data.share_rates is None:
            return cls(data, np.zeros(n, np.int64), 1)
        records, compartments = np.nonzero(~np.isnan(data.share_rates))
        rows = data.with_records(np.append(np.arange(n), records), data.starts, data.ids)
        rows.compartment[n:] = compartments
        rows.rate[n:] = data.share_rates[records, compartments]
        rows.steady_state[n:] = rows.steady_state[n:] > 0  # the record alone says what becomes of earlier doses
        shares = n + np.arange(len(records))
        is_second = np.diff(records, prepend=-1) > 0
        next_share = np.zeros(len(rows.time), np.int64)
        next_share[np.where(is_second, records, shares - 1)] = shares
        return cls(rows, next_share, 1 + int(np.bincount(records).max(initial=0)))
