"""The means and quantiles of each row's weighted draws."""

import math

from nlmeval.engine.kernels.common import largest, total
from nlmeval.engine.native.frames import LaneArray
from nlmeval.engine.native.lanes import compiled, exp, greater, lesser, log, splat, where
from nlmeval.prediction.kernels.rows import load_row, to_scale_of_error
from nlmeval.prediction.layout import LEAST_UNBOUNDED, SMALLEST_SD, Summaries

_BAND = 0.06  # a quantile is averaged over this share of its tail's probability on either side, to smooth the steps
_AREA_TOLERANCE = 1e-7  # relative; far below the Monte Carlo error


@compiled
def _area_below(
    values: LaneArray, weights: LaneArray, blocks: int, probability: float, low: float, high: float
) -> float:
    """Integrate the quantile function from 0 to p, as p·q − E max(q − X, 0), where q is the quantile at p.

    Bisection between `low` and `high` finds q, and the result's error is of second order in the error of q.
    """
    least, most = 0.0, 1.0  # the weight below `low` and below `high`
    middle = low
    for _ in range(60):
        middle = 0.5 * (low + high)
        mass = splat(0.0)
        for block in range(blocks):
            mass += where(values[block] <= middle, weights[block], 0.0)
        if total(mass) < probability:
            low, least = middle, total(mass)
        else:
            high, most = middle, total(mass)
        if (most - least) * (high - low) < _AREA_TOLERANCE * min(probability, 1 - probability) * abs(middle):
            break
    short = splat(0.0)
    for block in range(blocks):
        short += weights[block] * greater(middle - values[block], 0.0)
    return probability * middle - total(short)


@compiled
def _find_means(s: Summaries, row: int) -> tuple[float, float]:
    """Load a row's draws and store its means. Give the draws' range."""
    d = s.draws
    kept, unbounded = load_row(d, row)
    s.solved[row] = total(kept + unbounded)
    share = total(unbounded) / s.solved[row]
    s.unbounded[row] = share if share > LEAST_UNBOUNDED else 0.0
    by_lane = sd = measured = splat(0.0)
    lowest, highest = splat(math.inf), splat(-math.inf)
    for block in range(d.n_blocks):
        weights, means, sds = d.weights[block], d.means[block], d.sds[block]
        by_lane += weights * means
        sd += weights * sds
        lowest, highest = lesser(means, lowest), greater(means, highest)
        if d.lognormal[row]:
            measured += weights * means * exp(0.5 * sds * sds)
    mean = total(by_lane)
    s.latent_mean[row] = mean
    s.mean_sd[row] = total(sd)
    s.measured_mean[row] = total(measured) if d.lognormal[row] else mean
    s.lane_errors[row] = by_lane - mean * kept / total(kept)
    return mean - largest(mean - lowest), mean + largest(highest - mean)


@compiled
def _quantile(s: Summaries, row: int, probability: float, low: float, high: float) -> float:
    """Give a quantile of the bounded latent values, as the mean of the quantile function over a narrow band."""
    if not probability < 1.0:
        return math.inf
    if not high > low:
        return float(s.latent_mean[row])
    d = s.draws
    half = _BAND * min(probability, 1 - probability)
    area = _area_below(d.means, d.weights, d.n_blocks, probability + half, low, high)
    area -= _area_below(d.means, d.weights, d.n_blocks, probability - half, low, high)
    return area / (2 * half)


@compiled
def _find_median_errors(s: Summaries, row: int, median: float) -> None:
    """For a row without a mean, store each lane's part in the relative error of a typical value instead.

    The mean of m / (m + |f|) is bounded, and about the median m it changes by a quarter of a relative change in f.
    """
    d = s.draws
    scale = abs(median) + 1e-300
    by_lane = lane_weights = splat(0.0)
    for block in range(d.n_blocks):
        by_lane += d.weights[block] * scale / (scale + abs(d.means[block]))
        lane_weights += d.job_weights[d.job[row] * d.n_blocks + block]
    by_lane *= 1.0 - s.unbounded[row]
    s.lane_errors[row] = 4.0 * (by_lane - total(by_lane) * lane_weights)


@compiled
def _describe_mixture(s: Summaries, row: int, median: float) -> None:
    """Store the centre and rough SD of the row's distribution on the scale of the error, and how its draws differ."""
    d = s.draws
    to_scale_of_error(d, row)
    centre = splat(median)
    if d.lognormal[row]:
        centre = log(greater(centre, 1e-300))
    furthest = abs(centre) + 3.0 * s.mean_sd[row] + 1.0  # so that a few huge draws do not set the scale
    deviation = sd_deviation = splat(0.0)
    least_sd = splat(math.inf)
    for block in range(d.n_blocks):
        deviation += d.weights[block] * lesser(abs(d.means[block] - centre), furthest)
        sd_deviation += d.weights[block] * abs(d.sds[block] - s.mean_sd[row])
        least_sd = lesser(where(d.weights[block] > 0.0, d.sds[block], math.inf), least_sd)
    s.least_sd[row] = 1.0 / largest(1.0 / greater(least_sd, SMALLEST_SD))
    s.centre[row] = centre[0]
    # A normal variance is about 1.5 times the square of the mean absolute deviation.
    s.spread[row] = math.sqrt(1.5 * total(deviation) ** 2 + s.mean_sd[row] ** 2)
    s.leverage[row] = math.sqrt(1.5) * total(deviation + 2.0 * sd_deviation) / max(s.mean_sd[row], SMALLEST_SD)


def summarise(s: Summaries) -> None:
    """Find each chosen row's means and latent quantiles."""
    for row in range(s.draws.n_rows):
        if not s.chosen[row]:
            continue
        low, high = _find_means(s, row)
        for k in range(s.n_quantiles):
            among_bounded = s.probabilities[k] / (1.0 - s.unbounded[row])
            s.quantiles[row * s.n_quantiles + k] = _quantile(s, row, among_bounded, low, high)
        median = s.quantiles[row * s.n_quantiles]
        if s.unbounded[row] > 0.0:
            median = _quantile(s, row, 0.5, low, high)
            _find_median_errors(s, row, median)
        _describe_mixture(s, row, median)
