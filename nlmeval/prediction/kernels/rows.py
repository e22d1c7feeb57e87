"""One row's weighted draws at a time, in working memory that stays in the processor's cache."""

import math

from nlmeval.engine.kernels.common import finite, total
from nlmeval.engine.native.frames import Lanes
from nlmeval.engine.native.lanes import after, compiled, greater, log, splat, where
from nlmeval.prediction.layout import RowDraws


@compiled
def load_row(d: RowDraws, row: int) -> tuple[Lanes, Lanes]:
    """Fetch a row's draws, with no weight on those that lack a finite solution.

    Give each lane's weight on the others, before they were made to add up to 1, and on the unboundedly high ones.
    """
    weights = after(d.job_weights, d.job[row] * d.n_blocks)
    means = after(d.solved_means, d.source[row] * d.n_blocks)
    sds = after(d.solved_sds, d.source[row] * d.n_blocks)
    kept = unbounded = splat(0.0)
    for block in range(d.n_blocks):
        weight, mean, sd = weights[block], means[block], sds[block]
        solved = finite(mean + sd) & (weight > 0.0)
        d.weights[block] = where(solved, weight, 0.0)
        d.means[block] = where(solved, mean, 0.0)
        d.sds[block] = where(solved, sd, 0.0)
        kept += where(solved, weight, 0.0)
        unbounded += where(mean >= math.inf, weight, 0.0)
    scale = 1.0 / total(kept)
    for block in range(d.n_blocks):
        d.weights[block] *= scale
    return kept, unbounded


@compiled
def to_scale_of_error(d: RowDraws, row: int) -> None:
    """Replace the means of the loaded row by their logarithms, if its error is lognormal."""
    if d.lognormal[row]:
        for block in range(d.n_blocks):
            d.means[block] = log(greater(d.means[block], 1e-300))
