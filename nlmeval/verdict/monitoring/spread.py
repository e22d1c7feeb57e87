"""The spread of one-step-ahead normal scores, which is 1 under a true model, without regard to gross outliers."""

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Sides
from nlmeval.base.special import ndtr

GROSS_SCORE = 3.5  # a true model has one such level in 2,000


def is_gross(scores: Floats, sides: Sides) -> Bools:
    """Flag the levels that are known to lie that far out, or that have no forecast at all.

    >>> is_gross(np.array([4.0, 4.0, -4.0, 1.0]), np.array([0, 1, 1, 0])).tolist()
    [True, False, True, False]
    """
    return np.asarray(~(np.where(sides == 0, np.abs(scores), -sides * scores) <= GROSS_SCORE))


@np.errstate(all="ignore")
def log_likelihood(scores: Floats, sides: Sides, size: float) -> Floats:
    """Give each level's, if the scores that are not gross had an SD of exp(size). Gross ones stay as likely.

    A censored level counts by its probability, so nothing is imputed.
    """
    sd = np.exp(size)
    tail = ndtr(-GROSS_SCORE)
    own_tail = ndtr(-GROSS_SCORE / sd)
    scale = (1 - 2 * tail) / (1 - 2 * own_tail)
    measured = np.log(scale) - size - 0.5 * (scores / sd) ** 2
    censored = np.log(tail + scale * (ndtr(sides * scores / sd) - own_tail))
    return np.where(np.abs(scores) <= GROSS_SCORE, np.where(sides == 0, measured, censored), 0.0)
