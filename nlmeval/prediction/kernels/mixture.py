"""Tabulates a mixture's distribution function, marching out from its centre in even steps of normal score."""

import math

from nlmeval.engine.kernels.common import scaled_tail, total
from nlmeval.engine.native.frames import Lanes
from nlmeval.engine.native.lanes import compiled, exp, lesser, splat, where
from nlmeval.prediction.kernels.merging import merge, take_each
from nlmeval.prediction.kernels.rows import load_row, to_scale_of_error
from nlmeval.prediction.layout import KNOTS, Components, Mixtures

_FEWEST_DRAWS = 25  # a tail or a density that rests on fewer effective draws errs by a tenth or more
_ALWAYS_TABULATED = 2.0  # in normal score: even a narrow error leaves enough draws for the limits of a 95% interval
_FURTHEST = 4.0  # in normal score: beyond this, what matters may lie where no draw has been
_NEGLIGIBLE_TAIL = 1e-19  # nine SDs out
_MOST_KNOTS = 10  # on each side, which leaves three for the tail
_AIM = 0.45  # the step in normal score between knots, over which a cubic errs by less than the draws
_LEAST, _MOST = 0.3, 0.65  # a step in this range is accepted, since each further attempt is a pass over the draws
_LAST_ATTEMPT = 24  # by then bisection has narrowed a step ten million times, so the distribution jumps there


@compiled
def _sums_at(c: Components, x: float, direction: int) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Sum each lane's probability beyond x in a direction, the rest of it, and its density times √(2π).

    The last two results sum the squares of the draws' terms in the first and in the density.
    """
    beyond = within = density = beyond_squares = density_squares = splat(0.0)
    for block in range(c.n_blocks):
        z = direction * (x - c.locations[block]) * c.precisions[block]
        distance = lesser(abs(z), 22.0)  # further out, products turn subnormal, and slow
        height = exp(-0.5 * distance * distance)
        tail = height * scaled_tail(distance)
        own_beyond = where(z > 0.0, tail, 1.0 - tail)
        own_density = height * c.precisions[block]
        beyond += c.weights[block] * own_beyond
        within += c.weights[block] * where(z > 0.0, 1.0 - tail, tail)
        density += c.weights[block] * own_density
        beyond_squares += c.squared_weights[block] * own_beyond * own_beyond
        density_squares += c.squared_weights[block] * own_density * own_density
    return beyond, within, density, beyond_squares, density_squares


@compiled
def _rests_on_enough(m: Mixtures, terms: Lanes, squares: Lanes) -> bool:
    """Judge a sum by its effective number of draws, (Σ t)² / Σ t². One block is a model without random effects."""
    return m.draws.n_blocks == 1 or total(terms) ** 2 >= _FEWEST_DRAWS * total(squares)


@compiled
def _place_knot(m: Mixtures, row: int, knot: int, x: float, direction: int) -> tuple[float, bool]:
    """Store the smaller tail and the density at x. Give roughly its normal score z, and whether to trust the tail.

    Pólya's approximation, z² = −(π/2) log(4 F (1 − F)), is close enough to space the knots.
    """
    beyond, within, density, beyond_squares, density_squares = _sums_at(m.components, x, direction)
    lower, upper = (total(within), total(beyond)) if direction > 0 else (total(beyond), total(within))
    place = row * KNOTS + knot
    m.knots[place] = x
    m.tails[place] = lower if lower < upper else -upper
    m.densities[place] = math.nan
    if _rests_on_enough(m, density, density_squares):
        m.densities[place] = total(density) / math.sqrt(2 * math.pi)
    size = math.sqrt(max(-0.5 * math.pi * math.log(4.0 * lower * upper), 0.0))
    return math.copysign(size, lower - upper), _rests_on_enough(m, beyond, beyond_squares)


@compiled
def _march(m: Mixtures, row: int, direction: int, score: float) -> int:
    """Place knots on one side of the centre, whose normal score is `score`, while the draws last. Give the last."""
    x = m.centre[row]
    step = _AIM * m.spread[row]
    knot = KNOTS // 2
    for _ in range(_MOST_KNOTS):
        last_step = step
        short, long = 0.0, math.inf  # steps that are known to gain too little and too much
        short_gain = gain = 0.0
        for attempt in range(_LAST_ATTEMPT + 1):
            if attempt == _LAST_ATTEMPT and long < math.inf:  # a jump, which takes a knot on each side
                step = short if short_gain > 0.05 else long
            reached, trusted = _place_knot(m, row, knot + direction, x + direction * step, direction)
            gain = direction * (reached - score)
            if not trusted and gain <= _MOST and direction * score > _ALWAYS_TABULATED:
                return knot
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
        knot += direction
        x += direction * step
        score += direction * gain
        if direction * score > _FURTHEST:
            break
        step = step * _AIM / gain if _LEAST <= gain <= _MOST else last_step
    return knot


def tabulate(m: Mixtures) -> None:
    """Tabulate each chosen row that has any spread."""
    for row in range(m.draws.n_rows):
        if m.chosen[row] and m.spread[row] > 0.0:
            load_row(m.draws, row)
            to_scale_of_error(m.draws, row)
            merge(m.draws, m.components)
            score, _ = _place_knot(m, row, KNOTS // 2, m.centre[row], 1)
            for side in range(2):
                m.edges[2 * row + side] = _march(m, row, 2 * side - 1, score)
            if m.negative_values[row] < 0.0 < m.knots[row * KNOTS + m.edges[2 * row]]:
                m.negative_tails[2 * row] = total(_sums_at(m.components, 0.0, -1)[0])
                if m.negative_tails[2 * row] > _NEGLIGIBLE_TAIL:
                    m.negative_tails[2 * row + 1] = total(_sums_at(m.components, m.negative_values[row], -1)[0])


def locate(m: Mixtures) -> None:
    """Store each lane's part of the tails and the density at each chosen row's outcome."""
    for row in range(m.draws.n_rows):
        if m.chosen[row] and not math.isnan(m.outcomes[row]):
            load_row(m.draws, row)
            to_scale_of_error(m.draws, row)
            take_each(m.draws, m.components)  # the lanes must stay apart, to measure the error
            above, below, density, _, density_squares = _sums_at(m.components, m.outcomes[row], 1)
            m.above[row] = above
            m.below[row] = below
            m.density[row] = density / math.sqrt(2 * math.pi)
            m.density_draws[row] = total(density) ** 2 / total(density_squares)
