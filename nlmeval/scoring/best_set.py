"""Which of several models the data cannot tell from the best."""

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.immutable import immutable
from nlmeval.base.special import ndtr
from nlmeval.scoring.intervals import Score, difference, difference_interval

# The share of the permitted error that the quantile spends. Skewed losses and the resamples' own noise take the rest.
_SPENT = 0.7


@immutable
class Distance:
    """How far a model's loss is behind the best one's, with an interval that allows for the choice of the best."""

    estimate: float
    lower: float
    upper: float

    @property
    def could_be_none(self) -> bool:
        """Whether the model is in the best set. One without an interval is, unless it has no finite loss either."""
        return bool(np.isfinite(self.estimate)) and not self.lower > 0


def distances_from_best(losses: list[Score], metric: str, confidence: float) -> list[Distance]:
    """Compare paired losses with the first, which is the lowest.

    The best was picked from every pair, so the intervals take their quantile from the largest standardised difference
    among all pairs. Models that are clearly behind are set aside, and the quantile is found again among the rest, as
    in the model confidence set with the range statistic (Hansen, Lunde and Nason 2011, Econometrica 79:453).
    """
    behind = [difference(loss, losses[0]) for loss in losses]
    remaining = [position for position, each in enumerate(behind) if np.isfinite(each.estimate)]
    while True:
        tail = _tail_for_all_pairs(np.array([behind[position].resampled for position in remaining]), confidence)
        n_rivals = max(len(remaining) - 1, 1)
        distances = [
            Distance(each.estimate, *difference_interval(metric, each, confidence, tail, n_rivals)) for each in behind
        ]
        kept = [position for position in remaining if distances[position].could_be_none]
        if kept == remaining:
            return distances
        remaining = kept


def _tail_for_all_pairs(resampled: Floats, confidence: float) -> float:
    """Give the normal tail beyond the quantile of max |difference| / SE over the pairs of [model, resample] losses."""
    for_one_pair = (1 - confidence) / 2
    if len(resampled) <= 2:
        return for_one_pair
    usable = resampled[:, np.isfinite(resampled).all(axis=0)]
    if not usable.size:
        return for_one_pair
    centred = usable - usable.mean(axis=1, keepdims=True)
    largest = np.zeros(centred.shape[1])
    for position in range(1, len(centred)):
        gaps = centred[:position] - centred[position]
        errors = gaps.std(axis=1, keepdims=True)
        largest = np.maximum(largest, (np.abs(gaps) / np.where(errors > 0, errors, np.inf)).max(axis=0))
    return min(float(ndtr(-np.quantile(largest, 1 - _SPENT * (1 - confidence)))), for_one_pair)
