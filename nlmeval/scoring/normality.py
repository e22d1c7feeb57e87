"""The Shapiro-Wilk test, by the approximations of Royston (1995), Applied Statistics 44:547, algorithm AS R94.

scipy.stats has it too, but importing that takes longer than scoring a small cohort.
"""

import math

import numpy as np
from numpy.polynomial.polynomial import polyval

from nlmeval.base.arrays import Floats
from nlmeval.base.special import ndtr, ndtri

FEWEST_VALUES = 3  # the test is undefined for fewer
_MOST_VALUES = 5000  # its p-value is accurate only up to this many, so more are thinned
# Polynomials, from the constant term up. These are in 1 / √n, and correct the two outermost coefficients.
_CORRECTIONS = (
    (0.0, 0.221157, -0.147981, -2.07119, 4.434685, -2.706056),
    (0.0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633),
)
_MOST_WITH_ONE_CORRECTION = 5
# These are in n. In a small sample, −log(bound − log(1 − W)) is normal.
_LARGEST_SMALL_SAMPLE = 11
_SMALL_BOUND = (-2.273, 0.459)
_SMALL_MEAN = (0.544, -0.39978, 0.025054, -6.714e-4)
_SMALL_LOG_SD = (1.3822, -0.77857, 0.062767, -0.0020322)
# These are in log n. In a larger sample, log(1 − W) is normal.
_MEAN = (-1.5861, -0.31082, -0.083751, 0.0038915)
_LOG_SD = (-0.4803, -0.082676, 0.0030302)


def shapiro_wilk(values: Floats) -> float:
    """Give the p-value for the hypothesis that these values, which must vary, come from a normal distribution.

    >>> round(shapiro_wilk(np.array([148.0, 154, 158, 160, 161, 162, 166, 170, 182, 195, 236])), 4)
    0.0067
    """
    ordered = np.sort(values[:: math.ceil(len(values) / _MOST_VALUES)])
    n = len(ordered)
    centred = ordered - ordered.mean()
    w = float((_coefficients(n) @ centred) ** 2 / (centred @ centred))
    if w >= 1:
        return 1.0
    if n == FEWEST_VALUES:  # here the distribution is known exactly
        return max(1 - 6 / math.pi * math.acos(w**0.5), 0.0)
    if n <= _LARGEST_SMALL_SAMPLE:
        normal = -math.log(polyval(n, _SMALL_BOUND) - math.log1p(-w))
        return float(ndtr((polyval(n, _SMALL_MEAN) - normal) / math.exp(polyval(n, _SMALL_LOG_SD))))
    return float(ndtr((polyval(math.log(n), _MEAN) - math.log1p(-w)) / math.exp(polyval(math.log(n), _LOG_SD))))


def _coefficients(n: int) -> Floats:
    """Give the weights of the ordered values: Blom's normal scores with the outermost corrected, of length one."""
    scores = ndtri((np.arange(1, n + 1) - 0.375) / (n + 0.25))
    coefficients: Floats = scores / np.linalg.norm(scores)
    if n == FEWEST_VALUES:
        return coefficients
    n_outer = 1 if n <= _MOST_WITH_ONE_CORRECTION else 2
    for place, correction in enumerate(_CORRECTIONS[:n_outer]):
        coefficients[place] -= polyval(n**-0.5, correction)
        coefficients[-1 - place] = -coefficients[place]
    inner = coefficients[n_outer:-n_outer]
    inner *= math.sqrt(1 - 2 * np.sum(coefficients[:n_outer] ** 2)) / np.linalg.norm(inner)
    return coefficients
