"""What a row's weighted draws say of its predictive distribution: a table, and its values at the row's level.

The distribution is the mixture Σ w N(f, s²) over the draws, on the scale of the error.
"""

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.immutable import immutable
from nlmeval.base.special import ndtr
from nlmeval.engine.native.frames import lane_array
from nlmeval.engine.native.loader import kernel
from nlmeval.prediction.layout import CELL_SLOTS, KNOTS, Components, Mixtures, Summaries
from nlmeval.prediction.points import EIGHTHS, standard_error
from nlmeval.prediction.predictive import Predictive, normal_scores
from nlmeval.prediction.unbounded import among_all, log_bounded

_KERNELS = "nlmeval.prediction.kernels.mixture"
_NEGATIVE_SDS = 1.5  # most negative levels lie within so many residual SDs of zero
_POINT_SCORES = np.linspace(-6, 6, KNOTS)  # a row without spread has all its quantiles at one value
_POINT_TAILS = np.copysign(ndtr(-np.abs(_POINT_SCORES)), -_POINT_SCORES)


@immutable
class AtLevels:
    """Each row's distribution at its level, if it has one, from the forecast's own draws, with standard errors."""

    scores: Floats
    tail_errors: Floats  # relative to the smaller tail
    log_densities: Floats  # on the scale of the error
    density_errors: Floats  # relative
    density_draws: Floats  # the effective number of draws behind the density; infinite if it needs none
    leverages: Floats  # see `sensitivity`

    @classmethod
    def blank(cls, n_rows: int) -> "AtLevels":
        """Allocate rows of NaN."""
        return cls(*np.full((6, n_rows), np.nan))


def sensitivity(leverages: Floats, scores: Floats | float) -> Floats:
    """Give the share of an error in the draws' weights that can reach a row's distribution at these normal scores.

    Late in a long series every draw predicts nearly the same, and then it hardly matters how they are weighted.
    """
    return np.asarray(np.fmin(leverages * (1 + np.abs(scores)), 1.0))


def _mixtures(summaries: Summaries, chosen: Bools, **fields: Floats | Ints) -> Mixtures:
    arrays = [name for name in Components.__annotations__ if name not in ("n_blocks", "in_slot")]
    space = np.split(lane_array(len(arrays) * summaries.draws.n_blocks), len(arrays))
    components = Components(**dict(zip(arrays, space, strict=True)), in_slot=np.empty(CELL_SLOTS, np.int64))
    shared = {name: getattr(summaries, name) for name in ("draws", "centre", "spread")}
    return Mixtures(**shared, components=components, chosen=chosen, **fields)


def tabulate(summaries: Summaries, chosen: Bools, rows: Ints, out: Predictive) -> None:
    """Tabulate the chosen mixtures, which are these `rows` of `out`."""
    n = summaries.draws.n_rows
    negative_values = np.where(summaries.draws.lognormal, np.nan, -_NEGATIVE_SDS * summaries.mean_sd)
    mixtures = _mixtures(
        summaries,
        chosen,
        knots=np.repeat(summaries.centre[:, None], KNOTS, axis=1),
        tails=np.tile(_POINT_TAILS, (n, 1)),
        densities=np.zeros((n, KNOTS)),
        edges=np.tile([0, KNOTS - 1], (n, 1)),
        negative_values=negative_values,
        negative_tails=np.full((n, 2), np.nan),
    )
    mixtures.run(kernel(_KERNELS, "tabulate"))
    out.unbounded[rows] = summaries.unbounded[chosen]
    out.edges[rows] = mixtures.edges[chosen]
    out.least_sd[rows] = summaries.least_sd[chosen]
    at_zero, further = normal_scores(mixtures.negative_tails[chosen]).T
    out.zero_score[rows] = at_zero
    out.negative_width[rows] = negative_values[chosen] / np.minimum(further - at_zero, -1e-3)
    out.fill(rows, mixtures.knots[chosen], mixtures.tails[chosen], mixtures.densities[chosen])


@np.errstate(all="ignore")
def locate(summaries: Summaries, chosen: Bools, rows: Ints, outcomes: Floats, dimensions: int, out: AtLevels) -> None:
    """Evaluate the chosen mixtures, which are these `rows` of `out`, at their outcomes.

    Each result is a ratio Σ w g / Σ w, whose error is that of Σ w (g − ratio), by the delta method.
    """
    everywhere = np.full(summaries.draws.n_rows, np.nan)
    everywhere[chosen] = outcomes
    by_lane = np.full((3, summaries.draws.n_rows, EIGHTHS), np.nan)
    mixtures = _mixtures(
        summaries,
        chosen,
        outcomes=everywhere,
        below=by_lane[0],
        above=by_lane[1],
        density=by_lane[2],
        density_draws=np.ones(summaries.draws.n_rows),
    )
    mixtures.run(kernel(_KERNELS, "locate"))
    below, above, density = by_lane[:, chosen]
    weights = below + above
    is_low: Bools = below.sum(axis=1) < above.sum(axis=1)
    tail = above.copy()
    tail[is_low] = below[is_low]

    def relative_error(parts: Floats) -> Floats:
        return standard_error(parts / parts.sum(axis=1, keepdims=True) - weights, dimensions)

    unbounded = summaries.unbounded[chosen]
    out.scores[rows] = among_all(normal_scores(np.where(is_low, 1, -1) * tail.sum(axis=1)), unbounded)
    out.tail_errors[rows] = relative_error(tail)
    out.log_densities[rows] = np.log(density.sum(axis=1)) + log_bounded(unbounded)
    out.leverages[rows] = summaries.leverage[chosen]
    out.density_errors[rows] = relative_error(density)
    out.density_draws[rows] = mixtures.density_draws[chosen] if dimensions else np.inf
