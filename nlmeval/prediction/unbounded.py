"""Distributions of which a share is unboundedly high, as where a dose may exceed the capacity of the elimination.

With that share p, F(y) = (1 − p) G(y), where G is the distribution of the bounded part. F has densities and scores
at every y, and quantiles below 1 − p. Its higher quantiles, and its mean, are infinite.
"""

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.special import log_ndtr, ndtri_exp


@np.errstate(all="ignore")
def among_bounded(scores: Floats, shares: Floats) -> Floats:
    """Turn normal scores under F into those under G. One that only the unbounded share reaches becomes infinite.

    >>> among_bounded(np.array([-0.6745, 0.5]), np.array([0.5, 0.5])).round(2).tolist()
    [-0.0, inf]
    """
    if not shares.any():
        return scores
    log_below = np.minimum(log_ndtr(scores) - np.log1p(-shares), 0.0)
    return np.where(shares > 0, ndtri_exp(log_below), scores)


@np.errstate(all="ignore")
def among_all(scores: Floats, shares: Floats) -> Floats:
    """Turn normal scores under G into those under F."""
    if not shares.any():
        return scores
    return np.where(shares > 0, ndtri_exp(log_ndtr(scores) + np.log1p(-shares)), scores)


@np.errstate(divide="ignore")
def log_bounded(shares: Floats) -> Floats:
    """Give log(1 − p), by which F's log density exceeds G's."""
    return np.log1p(-shares)
