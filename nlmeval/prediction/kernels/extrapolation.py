"""Continues a table of values y and normal scores z beyond the knots that were computed.

The distribution's local width, dt/dz with t = log y where y is positive, keeps its trend. One that grows does so
exponentially, as the logarithm of a trough does in its lower tail. One that shrinks does so as 1 / z, as the
logarithm of a normal variable does in its upper tail. The width in y cannot fall below the smallest residual SD.
"""

import math

from nlmeval.base.arrays import Floats
from nlmeval.engine.native.lanes import after, compiled
from nlmeval.prediction.layout import KNOTS, Tails

_STEP = 1.5  # in normal score: the three outermost knots then reach beyond eight SDs
_SPAN = 0.8  # in normal score: a shorter secant would mostly measure the noise in its ends
_STEEPEST_TREND = 0.7  # that of a clearance with an SD of 0.7; a steeper one more likely comes from a second mode
_WIDEST = 20.0  # in log y for each unit of score, so that no knot overflows


@compiled
def _inward(scores: Floats, knot: int, limit: int, direction: int) -> int:
    """Give the nearest knot that lies at least _SPAN inward of this one, or else `limit`."""
    inner = knot
    while inner != limit and abs(scores[knot] - scores[inner]) < _SPAN:
        inner -= direction
    return inner


@compiled
def _secant(knots: Floats, scores: Floats, a: int, b: int, in_logs: bool) -> float:
    rise = math.log(knots[a] / knots[b]) if in_logs else knots[a] - knots[b]
    return float(rise / (scores[a] - scores[b]))


@compiled
def _width_and_trend(t: Tails, row: int, end: int, in_logs: bool) -> tuple[float, float]:
    """Estimate the width at an edge, and the outward slope of its logarithm, from the last two secants."""
    knots = after(t.knots, row * KNOTS)
    scores = after(t.scores, row * KNOTS)
    edge = t.edges[2 * row + end]
    other_edge = t.edges[2 * row + 1 - end]
    middle = _inward(scores, edge, other_edge, 2 * end - 1)
    inner = _inward(scores, middle, other_edge, 2 * end - 1)
    outer_width = _secant(knots, scores, edge, middle, in_logs)
    inner_width = _secant(knots, scores, middle, inner, in_logs)
    trend = math.log(outer_width / inner_width) / (0.5 * abs(scores[edge] - scores[inner]))
    if math.isnan(trend):
        return outer_width, 0.0
    trend = min(max(trend, -_STEEPEST_TREND), _STEEPEST_TREND)
    return outer_width * math.exp(0.5 * trend * abs(scores[edge] - scores[middle])), trend


@compiled
def _continue_end(t: Tails, row: int, end: int) -> None:
    direction = 2 * end - 1
    place = row * KNOTS + t.edges[2 * row + end]
    width, trend = _width_and_trend(t, row, end, False)
    least_width = min(t.least_sd[row], width)
    in_logs = False
    if not t.lognormal[row] and t.knots[place] > 0.0:
        log_width, log_trend = _width_and_trend(t, row, end, True)
        if log_width > 0.0:
            in_logs = True
            width, trend = log_width, log_trend
    while place != row * KNOTS + end * (KNOTS - 1):
        y = t.knots[place]
        score = t.scores[place] + direction * _STEP
        change = math.exp(trend * _STEP) if trend > 0.0 else 1.0 / (1.0 - trend * _STEP)
        trend *= min(change, 1.0)
        mean_width = width * math.sqrt(change)
        width *= change
        if in_logs:
            knot = max(y, 0.0) * math.exp(direction * _STEP * min(mean_width, _WIDEST))
            width_in_y = knot * min(width, _WIDEST)
        else:
            knot = y + direction * _STEP * mean_width
            width_in_y = width
        if direction * (knot - y) < _STEP * least_width:
            knot = y + direction * _STEP * least_width
            width_in_y = least_width
        # A large residual can carry a large prediction below zero, and the draws have measured that.
        by_residual = (score - t.zero_score[row]) * t.negative_width[row]
        if end == 0 and by_residual < min(knot, 0.0):
            knot = by_residual
            width_in_y = t.negative_width[row]
        place += direction
        t.knots[place] = knot
        t.scores[place] = score
        t.slopes[place] = 1.0 / max(width_in_y, least_width)


def extrapolate(t: Tails) -> None:
    """Fill in each row's knots beyond its edges."""
    for row in range(t.n_rows):
        for end in range(2):
            _continue_end(t, row, end)
