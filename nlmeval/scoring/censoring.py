"""Levels that are only known to lie below or above a limit, and what they add to the scores of a distribution F.

Leaving such levels out would keep the forecasts that erred to one side and drop those that erred to the other.
A level's side is 1 below its limit, −1 above it, and 0 if it was measured. With z = Φ⁻¹(F(limit)), the probability
of a censored level is then Φ(side · z), so each formula is written once.
"""

import numpy as np

from nlmeval.base.arrays import Floats, Sides
from nlmeval.base.special import log_ndtr, ndtr, ndtri_exp

_TINY = 1e-300  # keeps a logarithm finite


@np.errstate(all="ignore")
def censored_coverage(limit_scores: Floats, sides: Sides, nominal: float) -> Floats:
    """Give the probability that a censored level lies in the central interval, from its limit's normal score.

    Its quantile is uniform on its own side of F(limit): the non-randomised probability integral transform of Czado,
    Gneiting and Held (2009), Biometrics 65:1254.

    >>> censored_coverage(np.array([-3.0, 0.0, 3.0]), np.array([1, 1, -1]), 0.5).tolist()
    [0.0, 0.5, 0.0]
    """
    beyond = ndtr(sides * limit_scores)
    tail = (1 - nominal) / 2
    return np.asarray(np.clip(beyond - tail, 0, nominal) / np.maximum(beyond, tail))


def imputed_scores(limit_scores: Floats, sides: Sides, positions: Floats) -> Floats:
    """Give censored levels normal scores beyond their limits', at positions from 0 (furthest) to 1 (the limit).

    >>> imputed_scores(np.zeros(2), np.array([1, -1]), np.full(2, 0.05)).round(2).tolist()
    [-1.96, 1.96]
    """
    log_beyond = np.log(np.maximum(positions, _TINY)) + log_ndtr(sides * limit_scores)
    return np.asarray(sides * ndtri_exp(log_beyond))
