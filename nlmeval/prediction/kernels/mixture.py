"""Tabulates a mixture's distribution function, marching out from its centre in even steps of normal score."""

import math

from nlmeval.engine.kernels.common import scaled_tail, total
from nlmeval.engine.native.lanes import after, compiled, exp, lesser, splat, where
from nlmeval.prediction.layout import KNOTS, Mixtures

_FEWEST_DRAWS = 25  # a density that rests on fewer is noise, and is taken from the neighbouring knots instead
_AIM = 0.45  # the step in normal score between knots, so that the table reaches about six SDs
_LEAST, _MOST = 0.3, 0.65  # a step in this range is accepted, since each further attempt is a pass over the draws
_LAST_ATTEMPT = 24  # by then bisection has narrowed a step ten million times, so the distribution jumps there


@compiled
def _place_knot(m: Mixtures, row: int, knot: int, x: float) -> float:
    """Store the mixture's smaller tail and its density at x, and give roughly the normal score z there.

    Pólya's approximation, z² = −(π/2) log(4 F (1 − F)), is close enough to space the knots.
    """
    weights = after(m.weights, row * m.n_blocks)
    locations = after(m.locations, row * m.n_blocks)
    precisions = after(m.precisions, row * m.n_blocks)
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
    m.knots[place] = x
    m.densities[place] = total(density) / math.sqrt(2 * math.pi)
    if m.n_blocks > 1 and total(density) ** 2 < _FEWEST_DRAWS * total(squares):
        m.densities[place] = math.nan
    m.tails[place] = lower if lower < upper else -upper
    return math.copysign(math.sqrt(max(-0.5 * math.pi * math.log(4.0 * lower * upper), 0.0)), lower - upper)


@compiled
def _march(m: Mixtures, row: int, direction: int, score: float) -> None:
    """Place the knots on one side of the centre, whose normal score is `score`."""
    x = m.centre[row]
    step = _AIM * m.spread[row]
    for count in range(1, KNOTS // 2 + 1):
        knot = KNOTS // 2 + direction * count
        last_step = step
        short, long = 0.0, math.inf  # steps that are known to gain too little and too much
        short_gain = gain = 0.0
        for attempt in range(_LAST_ATTEMPT + 1):
            if attempt == _LAST_ATTEMPT and long < math.inf:  # a jump, which takes a knot on each side
                step = short if short_gain > 0.05 else long
            gain = direction * (_place_knot(m, row, knot, x + direction * step) - score)
            if attempt == _LAST_ATTEMPT or _LEAST <= gain <= _MOST:
                break
            if gain < _LEAST:
                short, short_gain = step, gain
            else:
                long = step
            if short and long < math.inf:
                step = 0.5 * (short + long)
            else:
                step *= min(max(_AIM / max(gain, 1e-9), 0.1), 4.0)
        x += direction * step
        score += direction * gain
        step = step * _AIM / gain if _LEAST <= gain <= _MOST else last_step


def tabulate(m: Mixtures) -> None:
    """Tabulate each chosen row that has any spread."""
    for row in range(m.n_rows):
        if m.chosen[row] and m.spread[row] > 0.0:
            score = _place_knot(m, row, KNOTS // 2, m.centre[row])
            for side in range(2):
                _march(m, row, 2 * side - 1, score)
