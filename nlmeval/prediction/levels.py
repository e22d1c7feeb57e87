"""Where each measured level lies in its predictive distribution: its log likelihood and its normal score.

The forecast's own draws give both, with their errors. Where those are too large, `tails.py` integrates afresh.
"""

from dataclasses import dataclass, replace

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, Sides
from nlmeval.base.special import erfcx, log_ndtr
from nlmeval.prediction.layout import AT
from nlmeval.prediction.misfit import misses_grossly
from nlmeval.prediction.patches import Patch
from nlmeval.prediction.predictive import Predictive, as_outcomes
from nlmeval.prediction.tabulation import AtLevels, sensitivity
from nlmeval.prediction.tails import SHORTEST_STEP, ExactPredictive
from nlmeval.prediction.unbounded import among_bounded, log_bounded

_LONGEST_GAP = 2.5  # in normal score, from a table's edge to a level: a longer one gets knots in between
_GROSS_SCORE = 12.0  # such a level is a mistake, as of units, and there may be thousands: it gets none in between
_UNSTABLE_ERROR = 0.05  # in log units, after every round
_MANY = 0.25  # of the levels: where fewer need integrals of their own, those are never worth saving
_QUICK_ROUNDS = 3  # for a model that misses grossly; the later ones hold 94% of the draws
_NEARLY_ALL = 0.99  # with a larger share of unbounded draws, too few are left to tabulate


@dataclass(frozen=True, eq=False)
class LevelScores:
    """A row for each of a forecast's records; NaN where that is not a level."""

    scores: Floats  # Φ⁻¹ of the probability below the level, or below its limit if it is censored
    log_likelihood: Floats  # the log density on the concentration scale or, if censored, the log probability
    log_evidence: Floats  # of the levels that the row used, as `Evidence` has it
    unstable: Bools  # whether an integral failed or stayed imprecise
    # The forecast's tables, with a knot at each level that lies beyond them. The forecast itself must not see those.
    predictive: Predictive


@np.errstate(all="ignore")
def score_levels(exact: ExactPredictive, table: Predictive, estimates: AtLevels) -> tuple[LevelScores, Patch]:
    """Score the levels under the distributions in `table`, which carries any calibration.

    The table gains a knot at each level that lies beyond it. The patch has those rows as they were.
    """
    data = exact.engine.data
    records = exact.jobs.wanted
    sides = data.censoring[records]
    outcomes, jacobian = as_outcomes(data.level[records, None], table.rescaling, table.lognormal)
    outcomes = outcomes[:, 0]
    scores = estimates.scores.copy()
    log_densities = estimates.log_densities.copy()
    is_level = np.isfinite(scores)

    # Too few draws come near a level beyond its table's edges for them to measure their own error.
    lowest, highest = np.take_along_axis(table.knots, table.edges, axis=1).T
    outlying = is_level & ((outcomes < lowest) | (outcomes > highest))
    untabulated = data.is_level[records] & (table.unbounded > _NEARLY_ALL)
    rough_density, rough_score = _too_rough(exact, estimates, sides)
    ends = (scores > 0).astype(np.int64)
    unstable = np.zeros(len(records), np.bool_)
    if np.sum(outlying | rough_density) > _MANY * is_level.sum() and misses_grossly(exact.engine):
        quick = replace(exact.accuracy, evidence=exact.accuracy.evidence[:_QUICK_ROUNDS])
        exact = replace(exact, accuracy=quick)

    rows = np.flatnonzero(outlying | untabulated | rough_score)
    found = exact.scores(rows, outcomes[rows], ends[rows])
    scores[rows] = np.where(np.isnan(found.values), scores[rows], found.values)
    unstable[rows] |= np.isnan(found.values) | (found.errors > _UNSTABLE_ERROR)

    rows = np.flatnonzero(outlying | untabulated | rough_density)
    found = exact.log_densities(rows, outcomes[rows])
    log_densities[rows] = np.where(np.isnan(found.values), log_densities[rows], found.values)
    unstable[rows] |= np.isnan(found.values) | (found.errors > _UNSTABLE_ERROR)

    log_likelihood = np.where(sides == AT, log_densities + np.log(jacobian[:, 0]), log_ndtr(sides * scores))
    in_table = among_bounded(scores, table.unbounded)
    rows = np.flatnonzero(outlying & ~untabulated & ~unstable & np.isfinite(in_table))
    before = Patch.of(table, rows)
    _add_knots(exact, table, rows, outcomes, in_table, log_densities - log_bounded(table.unbounded))
    log_evidence = np.where(exact.informed, exact.from_draws.values, 0.0)
    return LevelScores(scores, log_likelihood, log_evidence, unstable, table), before


def _too_rough(exact: ExactPredictive, estimates: AtLevels, sides: Sides) -> tuple[Bools, Bools]:
    """Tell which levels' densities, and which levels' normal scores, the forecast's draws do not give well enough."""
    goals = exact.accuracy
    scores = estimates.scores
    is_level = np.isfinite(scores)
    rough_posterior = exact.from_draws.errors * sensitivity(estimates.leverages, scores) > goals.log_likelihood
    sparse = estimates.density_draws < goals.fewest_draws
    density = rough_posterior | sparse | (estimates.density_errors > goals.log_likelihood)
    mills_ratio = np.sqrt(np.pi / 2) * erfcx(np.abs(scores) / np.sqrt(2))  # Φ(−|z|) / φ(z)
    score = rough_posterior | (estimates.tail_errors * mills_ratio > goals.normal_score)
    # A posterior, unlike the prior, can be a curved ridge, whose ends the draws miss without showing it.
    score |= sparse & exact.informed
    # A censored level on the less likely side of its limit has the smaller tail for its likelihood.
    score |= (sides * scores < 0) & (estimates.tail_errors > goals.log_likelihood)
    return is_level & density & (sides == AT), is_level & score


def _add_knots(
    exact: ExactPredictive, table: Predictive, rows: Ints, outcomes: Floats, scores: Floats, log_densities: Floats
) -> None:
    """Add computed knots out to the outcomes of these rows. The arrays have every row."""
    if not len(rows):
        return
    ends = (scores > 0).astype(np.int64)
    sizes = np.abs(scores)

    def gaps() -> Floats:
        return np.asarray(sizes[rows] - np.abs(table.scores[rows, table.edges[rows, ends[rows]]]))

    distant = rows[(gaps() > _LONGEST_GAP) & (sizes[rows] < _GROSS_SCORE)]
    for end in (0, 1):
        exact.extend_end(table, distant[ends[distant] == end], end, sizes - _LONGEST_GAP)
    rows = rows[gaps() > SHORTEST_STEP]
    table.add_knots(rows, ends[rows], outcomes[rows], scores[rows], log_densities[rows])
