"""From solved draws to their weights, and the moments that those give."""

import math

from nlmeval.engine.kernels.batch import level_deviance
from nlmeval.engine.kernels.common import finite, total
from nlmeval.engine.native.frames import WIDTH
from nlmeval.engine.native.lanes import after, compiled, exp, greater, log, splat, where
from nlmeval.prediction.layout import SMALLEST_SD, Moments, Weighing

_NEGLIGIBLE = -69.0  # a log weight so far below the highest becomes zero, since subnormal numbers slow every pass


@compiled
def _add_level(w: Weighing, level: int) -> None:
    """Add a further level's log likelihood to each draw's log weight."""
    means = after(w.means, w.rows[level] * w.n_blocks)
    sds = after(w.sds, w.rows[level] * w.n_blocks)
    for block in range(w.n_blocks):
        location = log(means[block]) if w.lognormal[w.rows[level]] else means[block]
        deviance = level_deviance(w.outcomes[level], location, greater(SMALLEST_SD, sds[block]), w.sides[level])
        w.logs[block] -= 0.5 * where(finite(deviance), deviance, math.inf)


@compiled
def _normalise(w: Weighing, job: int) -> None:
    """Store the job's weights, and their mean before they were made to add up to 1."""
    weights = after(w.weights, job * w.n_blocks)
    by_lane = splat(-1e300)
    for block in range(w.n_blocks):
        by_lane = greater(w.logs[block], by_lane)
    highest = by_lane[0]
    for lane in range(1, WIDTH):
        highest = max(highest, by_lane[lane])
    by_lane = splat(0.0)
    for block in range(w.n_blocks):
        below = w.logs[block] - highest
        weights[block] = where(below > _NEGLIGIBLE, exp(below), 0.0)
        by_lane += weights[block]
    scale = 1.0 / max(total(by_lane), 1.0)
    for block in range(w.n_blocks):
        weights[block] *= scale
    w.log_totals[job] = highest + math.log(total(by_lane))
    w.by_lane[job] = by_lane * scale
    w.heaviest[job] = scale


def weigh(w: Weighing) -> None:
    """Weight each job's draws. Jobs that share a solve follow each other, and each adds its own levels."""
    for job in range(w.n_jobs):
        solve = w.solve[job]
        if job == 0 or solve != w.solve[job - 1]:
            for block in range(w.n_blocks):
                at = solve * w.n_blocks + block
                w.logs[block] = w.log_ratios[at] - 0.5 * w.deviances[at]
        for level in range(w.starts[job], w.starts[job + 1]):
            _add_level(w, level)
        _normalise(w, job)


def moments(m: Moments) -> None:
    """Find each job's weighted mean and covariance."""
    n = m.n
    blocks = m.n_blocks
    for job in range(m.n_jobs):
        weights = after(m.weights, job * blocks)
        draws = after(m.draws, m.solve[job] * n * blocks)
        mean = after(m.means, job * n)
        for i in range(n):
            sums = splat(0.0)
            for block in range(blocks):
                sums += weights[block] * draws[i * blocks + block]
            mean[i] = total(sums)
            for j in range(i + 1):
                sums = splat(0.0)
                for block in range(blocks):
                    sums += (
                        weights[block] * (draws[i * blocks + block] - mean[i]) * (draws[j * blocks + block] - mean[j])
                    )
                m.covariances[(job * n + i) * n + j] = m.covariances[(job * n + j) * n + i] = total(sums)
