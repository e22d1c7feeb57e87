"""Tabulates a mixture's distribution function, marching out from its centre in even steps of normal score."""

import math

from nlmeval.engine.kernels.common import scaled_tail, total
from nlmeval.engine.native.lanes import after, compiled, exp, lesser, splat, where
from nlmeval.prediction.layout import KNOTS, Curves, Mixtures

_FEWEST_DRAWS = 25  # a density that rests on fewer is noise, and is taken from the neighbouring knots instead
_AIM, _LEAST, _MOST = 0.45, 0.3, 0.65


@compiled
def _place_knot(m: Mixtures, row: int, knot: int, x: float) -> float:
    """Gives Pólya's approximation of the normal score there, which is enough to space the knots."""
    weights = after(m.weights, row * m.n_blocks)
    locations, precisions = after(m.locations, row * m.n_blocks), after(m.precisions, row * m.n_blocks)
    below = above = density = squares = splat(0.0)
    for block in range(m.n_blocks):
        z = (x - locations[block]) * precisions[block]
        distance = lesser(abs(z), 22.0)  # further out, products turn subnormal, and slow
        height = weights[block] * exp(-0.5 * distance * distance)
        tail = height * scaled_tail(distance)
        below += where(z < 0.0, tail, weights[block] - tail)
        above += where(z < 0.0, weights[block] - tail, tail)
        density += height * precisions[block]
        squares += (height * precisions[block]) * (height * precisions[block] + 1e-100)
    lower, upper = total(below), total(above)
    place = row * KNOTS + knot
    m.knots[place], m.densities[place] = x, total(density) / math.sqrt(2 * math.pi)
    if m.n_blocks > 1 and total(density) ** 2 < _FEWEST_DRAWS * total(squares):
        m.densities[place] = math.nan
    m.tails[place] = lower if lower < upper else -upper
    return math.copysign(math.sqrt(max(-0.5 * math.pi * math.log(4.0 * lower * upper), 0.0)), lower - upper)


@compiled
def _march(m: Mixtures, row: int, direction: int, score: float) -> None:
    x, step = m.centre[row], _AIM * m.spread[row]
    for count in range(1, KNOTS // 2 + 1):
        knot, last_step = KNOTS // 2 + direction * count, step
        short, short_gain, long, gain = 0.0, 0.0, math.inf, 0.0
        for attempt in range(25):
            if attempt == 24 and long < math.inf:  # a jump, which takes a knot on each side
                step = short if short_gain > 0.05 else long
            gain = direction * (_place_knot(m, row, knot, x + direction * step) - score)
            if attempt == 24 or _LEAST <= gain <= _MOST:
                break
            if gain < _LEAST:
                short, short_gain = step, gain
            else:
                long = step
            if short and long < math.inf:
                step = 0.5 * (short + long)
            else:
                step *= min(max(_AIM / max(gain, 1e-9), 0.1), 4.0)
        x, score = x + direction * step, score + direction * gain
        step = step * _AIM / gain if _LEAST <= gain <= _MOST else last_step


def tabulate(m: Mixtures) -> None:
    for row in range(m.n_rows):
        if m.chosen[row] and m.spread[row] > 0.0:
            score = _place_knot(m, row, KNOTS // 2, m.centre[row])
            for side in range(2):
                _march(m, row, 2 * side - 1, score)


@compiled
def _bow(slope: float, secant: float) -> float:
    """How far a slope departs from the secant, within what keeps the piece monotone."""
    return (min(slope, 3.0 * secant) if slope > 0.02 * secant else 0.02 * secant) - secant


@compiled
def _cubic(x: float, x0: float, x1: float, y0: float, y1: float, left: float, right: float) -> tuple[float, float]:
    secant, t, a, b = (y1 - y0) / (x1 - x0), (x - x0) / (x1 - x0), 0.0, 0.0
    if 0.0 <= t <= 1.0:
        a, b = _bow(left, secant), _bow(right, secant)
    bow = a - (a + b) * t
    return y0 + (x - x0) * (secant + (1.0 - t) * bow), secant + (1.0 - 2.0 * t) * bow - (a + b) * t * (1.0 - t)


def interpolate(c: Curves) -> None:
    """Cubic pieces, continued by straight lines. A piece that is straighter in the logarithm is read there."""
    along = c.scores if c.inverse else c.knots
    for row in range(c.n_rows):
        for cell in range(row * c.n_columns, (row + 1) * c.n_columns):
            x, k = c.x[cell], row * KNOTS
            for knot in range(row * KNOTS + 1, (row + 1) * KNOTS - 1):
                k += x > along[knot]
            low, high, left, right, stretch = c.knots[k], c.knots[k + 1], c.slopes[k], c.slopes[k + 1], 1.0
            logged = 0.0 < 1.5 * low < high and left * left * low > right * right * high and (c.inverse or x > 0.0)
            if logged:
                low, high, left, right = math.log(low), math.log(high), left * low, right * high
            if c.inverse:
                y, slope = _cubic(x, c.scores[k], c.scores[k + 1], low, high, 1.0 / left, 1.0 / right)
                y = math.exp(y) if logged else y
            else:
                x, stretch = (math.log(x), 1.0 / x) if logged else (x, 1.0)
                y, slope = _cubic(x, low, high, c.scores[k], c.scores[k + 1], left, right)
            c.y[cell], c.derivative[cell] = y, slope * stretch
