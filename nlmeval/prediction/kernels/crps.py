"""The continuous ranked probability score, ∫ (F(x) − [x ≥ y])² dx, of many values y under each distribution F.

Its slope in y is 2 F(y) − 1, so one running sum over the quantiles serves every value.
"""

import math

from nlmeval.engine.kernels.common import scaled_tail
from nlmeval.engine.native.frames import WIDTH
from nlmeval.engine.native.lanes import after, compiled, exp, floor, greater, lesser, where
from nlmeval.prediction.kernels.interpolation import in_lanes
from nlmeval.prediction.layout import RankedScores


@compiled
def _score_quantiles(r: RankedScores, row: int) -> float:
    """Score each quantile relative to the lowest, by the midpoint rule, and give the score of the lowest."""
    quantiles = after(r.quantiles, row * r.n_quantiles)
    at_lowest, rise = 0.0, 0.0
    r.at_quantiles[0] = rise
    for k in range(r.n_quantiles - 1):
        width = quantiles[k + 1] - quantiles[k]
        at_lowest += width * (1.0 - r.below_middles[k]) ** 2
        rise += width * (2.0 * r.below_middles[k] - 1.0)
        r.at_quantiles[k + 1] = rise
    return at_lowest


def crps(r: RankedScores) -> None:
    """Score each value, by going on from the nearest quantile with the mean of the slopes there and at the value."""
    last = r.n_quantiles - 1
    per_score = 1.0 / (r.grid[1] - r.grid[0])
    for row in range(r.n_rows):
        quantiles = after(r.quantiles, row * r.n_quantiles)
        at_lowest = _score_quantiles(r, row)
        stop = (row + 1) * r.n_columns
        for first in range(row * r.n_columns, stop, WIDTH):
            z = in_lanes(r.scores, first, stop, r.room)
            tail = scaled_tail(abs(z)) * exp(-0.5 * z * z)
            below = where(z < 0.0, tail, 1.0 - tail)
            nearest = lesser(greater(floor((z - r.grid[0]) * per_score + 0.5), 0.0), last)
            for lane in range(min(WIDTH, stop - first)):
                k = int(nearest[lane])
                onward = (r.values[first + lane] - quantiles[k]) * (r.below[k] + below[lane] - 1.0)
                score = at_lowest + r.at_quantiles[k] + onward
                r.crps[first + lane] = math.inf if quantiles[last] == math.inf else score
