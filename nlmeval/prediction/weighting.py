"""One pass of importance sampling: draws from a proposal, the model's solution at each, and their weights.

With draws u from a proposal q, and weights w = p(levels | u) p(u) / q(u), the posterior mean of g is Σ w g(u) / Σ w
and the marginal likelihood is the mean of w (Owen 2013, Monte Carlo Theory, Methods and Examples, chapter 9).
"""

from collections.abc import Iterator

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, Sides
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine, Solution
from nlmeval.engine.jobs import Jobs
from nlmeval.engine.native.frames import WIDTH, lane_array
from nlmeval.engine.native.loader import kernel
from nlmeval.prediction.layout import Weighing
from nlmeval.prediction.modes import RIVAL_MODE, ExtraLevels, Modes
from nlmeval.prediction.points import EIGHTHS, standard_error
from nlmeval.prediction.proposal import Proposal

NUMBERS_AT_ONCE = 2_000_000  # keeps a thread's arrays to 16 MB


@immutable
class Further:
    """Levels by which jobs weight the draws of a solve, besides the solve's own and those of the jobs before in it."""

    solve: Ints  # [job], ascending
    starts: Ints  # [job]: of its levels
    rows: Ints  # [level]: its place among the solves' wanted records
    outcomes: Floats  # on the scale of the error
    sides: Ints | Sides

    @classmethod
    def none(cls, n_jobs: int) -> "Further":
        """Give each job a solve of its own, and no more levels."""
        nothing = np.zeros(0, np.int64)
        return cls(np.arange(n_jobs), np.zeros(n_jobs + 1, np.int64), nothing, np.zeros(0), nothing)

    @classmethod
    def one_each(cls, extra: ExtraLevels) -> "Further":
        """Give each job a solve of its own, and a level at its one wanted record."""
        each = np.arange(len(extra.sides) + 1)
        return cls(each[:-1], each, each[:-1], extra.outcomes, extra.sides)


@immutable
class Weighted:
    """Each job's weighted draws."""

    solve: Ints  # [job]
    draws: Floats  # [solve, dimension, draw]
    first_mode_shares: Floats  # [solve, draw]
    solution: Solution
    weights: Floats  # [job, draw], adding up to 1
    log_evidence: Floats  # the log marginal likelihood on the scale of the errors, without the 2π constant
    evidence_error: Floats  # its standard error
    cautious_error: Floats  # that, but at least the largest weight: a curved ridge shows in a few heavy draws first

    def adapt(self, proposal: Proposal, jobs: Ints) -> Proposal:
        """Give, for some of the jobs, the proposal that made these draws, moved towards their posteriors."""
        solve = self.solve[jobs]
        return proposal.take(solve).adapted(self.draws[solve], self.weights[jobs], self.first_mode_shares[solve])


def has_rival(modes: Modes) -> Bools:
    """Say which jobs have a second mode that is worth drawing for."""
    return modes.values[:, 1] < modes.values[:, 0] + RIVAL_MODE


def first_proposals(modes: Modes) -> Iterator[tuple[Ints, Proposal]]:
    """Give the jobs that have one mode worth drawing for, and then those with two, with proposals about them."""
    rival = has_rival(modes)
    for n_modes, chosen in ((1, modes.found & ~rival), (2, rival)):
        if chosen.any():
            proposal = Proposal.about(modes.points[chosen, :n_modes], modes.curvatures[chosen, :n_modes])
            yield np.flatnonzero(chosen), proposal


def weigh(
    engine: Engine,
    solves: Jobs,
    proposal: Proposal,
    count: int,
    seed: int,
    further: Further | None = None,
    point_sets: int = 1,
) -> Weighted:
    """Make `count` draws for each solve, solve the model at each, and weight them for each job that shares it."""
    further = further or Further.none(len(solves))
    if solves.dimensions[0] == 0:
        draws = np.zeros((len(solves), 0, WIDTH))
        log_ratios, shares = np.zeros((2, len(solves), WIDTH))
    else:
        drawn = proposal.draw(count, seed, engine.data.subject[solves.first], point_sets)
        draws = np.asarray(drawn.draws)
        log_ratios = np.asarray(drawn.log_ratios)
        shares = np.asarray(drawn.first_mode_shares)
    solution = engine.run(solves, draws, many=True)
    n_jobs = len(further.solve)
    _, dimensions, count = draws.shape
    weights, by_lane = np.empty((n_jobs, count)), np.empty((n_jobs, EIGHTHS))
    weighing = Weighing(
        **vars(further),
        n_jobs=n_jobs,
        n_blocks=count // WIDTH,
        log_ratios=log_ratios,
        deviances=solution.deviance,
        means=solution.mean,
        sds=solution.sd,
        lognormal=engine.lognormal[solves.wanted],
        logs=lane_array(count // WIDTH),
        weights=weights,
        log_totals=np.empty(n_jobs),
        by_lane=by_lane,
        heaviest=np.empty(n_jobs),
    )
    weighing.run(kernel("nlmeval.prediction.kernels.weights", "weigh"))
    error = standard_error(by_lane, dimensions)
    cautious = np.maximum(error, weighing.heaviest) if dimensions else error
    log_evidence = weighing.log_totals - np.log(count)
    return Weighted(further.solve, draws, shares, solution, weights, log_evidence, error, cautious)
