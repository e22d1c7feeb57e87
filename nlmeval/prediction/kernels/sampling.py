"""The passes over every draw that importance sampling makes before and after the engine's."""

import math

from nlmeval.engine.kernels.common import finite, largest, total
from nlmeval.engine.native.frames import LaneArray
from nlmeval.engine.native.lanes import after, anywhere, compiled, exp, greater, lesser, log, splat, where
from nlmeval.prediction.layout import Draws, Summaries


def draw(d: Draws) -> None:
    """Each block of draws comes from one part of the mixture, and is weighed against all of them."""
    n, blocks = d.n, d.part_starts[d.n_parts]
    for job in range(d.n_jobs):
        draws, source = after(d.draws, job * n * blocks), 0
        for block in range(blocks):
            source += block == d.part_starts[source + 1]
            own, prior = job * d.n_parts + source, splat(0.0)
            for i in range(n):
                value = splat(d.means[own * n + i])
                for j in range(i + 1):
                    value += d.factors[(own * n + i) * n + j] * d.normals[j * blocks + block]
                draws[i * blocks + block] = value
                prior -= 0.5 * value * value
            highest = splat(-math.inf)
            for part in range(d.n_parts):
                at, height = job * d.n_parts + part, splat(d.log_heights[job * d.n_parts + part])
                for i in range(n):
                    rest = draws[i * blocks + block] - d.means[at * n + i]
                    for j in range(i):
                        rest -= d.factors[(at * n + i) * n + j] * d.standard[j]
                    d.standard[i] = rest * (1.0 / d.factors[(at * n + i) * n + i])
                    height -= 0.5 * d.standard[i] * d.standard[i]
                d.logs[part], highest = height, greater(height, highest)
            density = on_modes = on_first = splat(0.0)
            for part in range(d.n_parts):
                share = exp(greater(d.logs[part] - highest, -200.0))
                density += share
                on_modes += share * (1.0 if part > 0 else 0.0)
                on_first += share * (1.0 if 0 < part <= 2 else 0.0)
            d.log_ratios[job * blocks + block] = prior - highest - log(density)
            d.first_mode_shares[job * blocks + block] = on_first / on_modes


@compiled
def _area_below(
    values: LaneArray, weights: LaneArray, blocks: int, probability: float, low: float, high: float
) -> float:
    """The integral of the quantile function up to a probability. Its error is second order in the quantile's."""
    least, most, middle = 0.0, 1.0, low
    for _ in range(60):
        middle, mass = 0.5 * (low + high), splat(0.0)
        for block in range(blocks):
            mass += where(values[block] <= middle, weights[block], 0.0)
        if total(mass) < probability:
            low, least = middle, total(mass)
        else:
            high, most = middle, total(mass)
        if (most - least) * (high - low) < 1e-7 * min(probability, 1 - probability) * abs(middle):
            break
    short = splat(0.0)
    for block in range(blocks):
        short += weights[block] * greater(middle - values[block], 0.0)
    return probability * middle - total(short)


def summarise(s: Summaries) -> None:
    """Also readies the draws for tabulation: unsolved ones lose their weight, and means move to the error's scale."""
    blocks = s.n_blocks
    for row in range(s.n_rows):
        weights, means, sds = after(s.weights, row * blocks), after(s.means, row * blocks), after(s.sds, row * blocks)
        kept, lowest, highest = splat(0.0), splat(math.inf), splat(-math.inf)
        for block in range(blocks):
            weights[block] = s.job_weights[s.job[row] * blocks + block]
            solved = finite(means[block] + sds[block]) & (weights[block] > 0.0)
            if anywhere(~solved):
                weights[block] = where(solved, weights[block], 0.0)
                means[block], sds[block] = where(solved, means[block], 0.0), where(solved, sds[block], 0.0)
            kept += weights[block]
            lowest, highest = lesser(means[block], lowest), greater(means[block], highest)
        s.kept[row] = total(kept)
        by_lane = sd = measured = splat(0.0)
        for block in range(blocks):
            weights[block] *= 1.0 / s.kept[row]
            by_lane += weights[block] * means[block]
            sd += weights[block] * sds[block]
            if s.lognormal[row]:
                measured += weights[block] * means[block] * exp(0.5 * sds[block] * sds[block])
        mean = total(by_lane)
        s.latent_mean[row], s.mean_sd[row] = mean, total(sd)
        s.measured_mean[row] = total(measured) if s.lognormal[row] else mean
        s.lane_errors[row] = by_lane - mean * kept / s.kept[row]
        low, high = mean - largest(mean - lowest), mean + largest(highest - mean)
        for k in range(s.n_quantiles):  # each the mean over a narrow band, which smooths the steps between draws
            half = 0.06 * min(s.probabilities[k], 1 - s.probabilities[k])
            area = _area_below(means, weights, blocks, s.probabilities[k] + half, low, high)
            area -= _area_below(means, weights, blocks, s.probabilities[k] - half, low, high)
            s.quantiles[row * s.n_quantiles + k] = area / (2 * half) if high > low else mean
        centre, scatter = splat(s.quantiles[row * s.n_quantiles]), splat(0.0)
        if s.lognormal[row]:
            centre = log(greater(centre, 1e-300))
        for block in range(blocks):
            if s.lognormal[row]:
                means[block] = log(greater(means[block], 1e-300))
            scatter += weights[block] * lesser(abs(means[block] - centre), abs(centre) + 3.0 * s.mean_sd[row] + 1.0)
            sds[block] = 1.0 / greater(sds[block], 1e-100)
        s.centre[row], s.spread[row] = centre[0], math.sqrt(1.5 * total(scatter) ** 2 + s.mean_sd[row] ** 2)
