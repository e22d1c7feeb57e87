"""Reads a table of values and normal scores in either direction, by monotone cubic interpolation."""

import math

from nlmeval.engine.native.lanes import compiled
from nlmeval.prediction.layout import KNOTS, Curves

_STEEPEST = 3.0  # times the secant: a cubic stays monotone up to here (Fritsch and Carlson 1980, SINUM 17:238)
_FLATTEST = 0.02  # times the secant: a slope of zero would be a density of zero
_WIDE_PIECE = 1.5  # where the ends of a piece differ by a smaller factor, the logarithm changes little


@compiled
def _excess_slope(slope: float, secant: float) -> float:
    """Give how far a slope exceeds the secant, within the limits that keep the piece monotone."""
    limited = min(slope, _STEEPEST * secant) if slope > _FLATTEST * secant else _FLATTEST * secant
    return limited - secant


@compiled
def _cubic(x: float, x0: float, x1: float, y0: float, y1: float, left: float, right: float) -> tuple[float, float]:
    """Give the value and slope of the Hermite cubic with these end slopes or, beyond its ends, of the secant."""
    secant = (y1 - y0) / (x1 - x0)
    t = (x - x0) / (x1 - x0)
    a, b = 0.0, 0.0
    if 0.0 <= t <= 1.0:
        a, b = _excess_slope(left, secant), _excess_slope(right, secant)
    excess = a - (a + b) * t
    value = y0 + (x - x0) * (secant + (1.0 - t) * excess)
    slope = secant + (1.0 - 2.0 * t) * excess - (a + b) * t * (1.0 - t)
    return value, slope


def interpolate(c: Curves) -> None:
    """Read each row's curve at each x. A piece that is straighter in the logarithm of the value is read there."""
    along = c.scores if c.inverse else c.knots
    for row in range(c.n_rows):
        for cell in range(row * c.n_columns, (row + 1) * c.n_columns):
            x = c.x[cell]
            k = row * KNOTS
            for knot in range(row * KNOTS + 1, (row + 1) * KNOTS - 1):
                k += 1 if x > along[knot] else 0
            low, high = c.knots[k], c.knots[k + 1]
            left, right = c.slopes[k], c.slopes[k + 1]
            straighter_in_logs = 0.0 < _WIDE_PIECE * low < high and left * left * low > right * right * high
            logged = straighter_in_logs and (c.inverse or x > 0.0)
            if logged:
                left, right = left * low, right * high
                low, high = math.log(low), math.log(high)
            stretch = 1.0
            if c.inverse:
                y, slope = _cubic(x, c.scores[k], c.scores[k + 1], low, high, 1.0 / left, 1.0 / right)
                if logged:
                    y = math.exp(y)
            else:
                if logged:
                    stretch = 1.0 / x
                    x = math.log(x)
                y, slope = _cubic(x, low, high, c.scores[k], c.scores[k + 1], left, right)
            c.y[cell] = y
            c.derivative[cell] = slope * stretch
