"""The range within which each record's level can be measured."""

from typing import NamedTuple

import numpy as np

from nlmeval.base.arrays import Floats, Ints, Sides
from nlmeval.data.dataset import ABOVE_LIMIT, BELOW_LIMIT, Dataset


class Limits(NamedTuple):
    """The range within which an assay measures each of some records. An end that it does not have is infinite."""

    lower: Floats
    upper: Floats

    def take(self, rows: Ints) -> "Limits":
        """Keep these rows."""
        return Limits(self.lower[rows], self.upper[rows])

    def including(self, levels: Floats) -> "Limits":
        """Widen each range to hold its level, which may have been reported beyond the limit of other records."""
        return Limits(np.minimum(self.lower, levels), np.maximum(self.upper, levels))

    def sides(self, values: Floats) -> Sides:
        """Say on which side of its row's range each of [row, anything] values lies.

        >>> Limits(np.array([1.0]), np.array([5.0])).sides(np.array([[0.5, 1.0, 5.0, 7.0]])).tolist()
        [[1, 0, 0, -1]]
        """
        below = values < self.lower[:, None]
        above = values > self.upper[:, None]
        return np.subtract(below, above, dtype=np.int8)

    def clip(self, values: Floats) -> Floats:
        """Give [row, anything] values as the laboratory would report them: at the limit, if they are beyond it."""
        return np.clip(values, self.lower[:, None], self.upper[:, None])


def assay_limits(data: Dataset) -> Limits:
    """Give the limits beyond which each record would have been censored."""
    return Limits(_limits_on(BELOW_LIMIT, data, data.lloq), _limits_on(ABOVE_LIMIT, data, data.uloq))


def _limits_on(side: int, data: Dataset, stated: Floats) -> Floats:
    """Give each record's limit on one side: its own, or else the furthest at which its endpoint has been censored."""
    censored = data.censoring == side
    if not censored.any() and np.isnan(stated).all():
        return np.broadcast_to(-side * np.inf, stated.shape)
    limits = np.where(censored, data.level, stated)
    for endpoint in set(data.endpoint[censored].tolist()):
        own = data.endpoint == endpoint
        limits[own & np.isnan(limits)] = side * (side * data.level[own & censored]).min()
    # A laboratory that reports values beyond its stated limit, and censors none, has no limit in effect.
    reports_all = (side * data.level < side * limits).any() and not censored.any()
    return np.where(np.isnan(limits) | reports_all, -side * np.inf, limits)
