"""Compare a translated model's predictions with those that they must reproduce."""

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.immutable import immutable

_NEGLIGIBLE = 1e-6  # of the largest prediction: below this, a solver's absolute error dominates


@immutable
class Agreement:
    """How closely two programs' predictions agree."""

    largest_relative_difference: float
    failed: int  # how many are beyond the tolerance, or are not numbers
    worst: int  # the position of the one that is furthest beyond it


def agreement(ours: Floats, theirs: Floats, tolerance: float, rounding: Floats | float = 0.0) -> Agreement:
    """Compare |ours − theirs| / |theirs| with the tolerance, allowing for the absolute `rounding` of theirs."""
    smallest_scale = max(_NEGLIGIBLE * np.abs(theirs).max(), np.finfo(float).tiny)
    scale = np.maximum(np.abs(theirs), smallest_scale)
    difference = np.abs(ours - theirs) / scale
    excess = difference - rounding / scale - tolerance
    agrees = excess <= 0  # never where it is NaN
    return Agreement(float(difference.max()), int(np.count_nonzero(~agrees)), int(excess.argmax()))
