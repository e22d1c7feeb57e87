"""Reads a table of values and normal scores in either direction, by monotone cubic interpolation."""

from nlmeval.base.arrays import Floats
from nlmeval.engine.native.frames import WIDTH, LaneArray, Lanes
from nlmeval.engine.native.lanes import anywhere, compiled, exp, flat, greater, inlined, lesser, log, splat, where
from nlmeval.prediction.layout import KNOTS, Curves

_STEEPEST = 3.0  # times the secant: a cubic stays monotone up to here (Fritsch and Carlson 1980, SINUM 17:238)
_FLATTEST = 0.02  # times the secant: a slope of zero would be a density of zero
_WIDE_PIECE = 1.5  # where the ends of a piece differ by a smaller factor, the logarithm changes little


@inlined
def in_lanes(values: Floats, first: int, stop: int, room: LaneArray) -> Lanes:
    """Give the values from `first` on. The last one before `stop` fills any lanes that are left."""
    for lane in range(WIDTH):
        flat(room)[lane] = values[min(first + lane, stop - 1)]
    return room[0]


@compiled
def _excess_slope(slope: Lanes, secant: Lanes) -> Lanes:
    """Give how far a slope exceeds the secant, within the limits that keep the piece monotone."""
    return lesser(greater(slope, _FLATTEST * secant), _STEEPEST * secant) - secant


@inlined
def _cubic(x: Lanes, x0: Lanes, x1: Lanes, y0: Lanes, y1: Lanes, left: Lanes, right: Lanes) -> tuple[Lanes, Lanes]:
    """Give the value and slope of the Hermite cubic with these end slopes or, beyond its ends, of the secant."""
    secant = (y1 - y0) / (x1 - x0)
    t = (x - x0) / (x1 - x0)
    inside = (t >= 0.0) & (t <= 1.0)
    a = where(inside, _excess_slope(left, secant), 0.0)
    b = where(inside, _excess_slope(right, secant), 0.0)
    excess = a - (a + b) * t
    value = y0 + (x - x0) * (secant + (1.0 - t) * excess)
    slope = secant + (1.0 - 2.0 * t) * excess - (a + b) * t * (1.0 - t)
    return value, slope


@inlined
def _piece_ends(column: Floats, along: Floats, row: int, x: Lanes) -> tuple[Lanes, Lanes]:
    """Give a column of the row's table at both ends of the piece in which each x lies `along` it."""
    first = row * KNOTS
    start, end = splat(column[first]), splat(column[first + 1])
    for knot in range(first + 1, first + KNOTS - 1):
        is_past = x > along[knot]
        start = where(is_past, column[knot], start)
        end = where(is_past, column[knot + 1], end)
    return start, end


@inlined
def _read(c: Curves, row: int, x: Lanes) -> tuple[Lanes, Lanes]:
    """Give the row's curve and its slope. A piece that is straighter in the logarithm of the value is read there."""
    along = c.scores if c.inverse else c.knots
    low, high = _piece_ends(c.knots, along, row, x)
    low_score, high_score = _piece_ends(c.scores, along, row, x)
    left, right = _piece_ends(c.slopes, along, row, x)

    logged = (low > 0.0) & (_WIDE_PIECE * low < high) & (left * left * low > right * right * high)
    if not c.inverse:
        logged &= x > 0.0
    if anywhere(logged):
        left, right = where(logged, left * low, left), where(logged, right * high, right)
        low, high = where(logged, log(low), low), where(logged, log(high), high)

    if c.inverse:
        y, slope = _cubic(x, low_score, high_score, low, high, 1.0 / left, 1.0 / right)
        return where(logged, exp(y), y) if anywhere(logged) else y, slope
    place = where(logged, log(x), x) if anywhere(logged) else x
    y, slope = _cubic(place, low, high, low_score, high_score, left, right)
    return y, where(logged, slope / x, slope)


def interpolate(c: Curves) -> None:
    """Read each row's curve at each of its x."""
    for row in range(c.n_rows):
        stop = (row + 1) * c.n_columns
        for first in range(row * c.n_columns, stop, WIDTH):
            y, derivative = _read(c, row, in_lanes(c.x, first, stop, c.room))
            for lane in range(min(WIDTH, stop - first)):
                c.y[first + lane] = y[lane]
                c.derivative[first + lane] = derivative[lane]
