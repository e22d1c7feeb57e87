"""The marginal likelihood of each job's levels, integrated about its own modes to a stated error."""

import numpy as np

from nlmeval.base.arrays import Floats, Ints, batches
from nlmeval.base.executor import in_threads
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.prediction.accuracy import Accuracy
from nlmeval.prediction.modes import ExtraLevels, find_modes
from nlmeval.prediction.proposal import Proposal
from nlmeval.prediction.weighting import NUMBERS_AT_ONCE, Further, first_proposals, weigh

_BLOCKS = 200  # about the blocks of draws that one job's search and first rounds solve


@immutable
class Evidence:
    """Log marginal likelihoods on the scale of the errors, without the 2π constant. NaN where there is no mode."""

    values: Floats
    errors: Floats


def integrate_evidence(
    engine: Engine, jobs: Jobs, seed: int, accuracy: Accuracy, extra: ExtraLevels | None = None
) -> Evidence:
    """Integrate each job's likelihood over its random effects, with more draws until a round's goal is met."""
    rounds = accuracy.evidence
    result = Evidence(*np.full((2, len(jobs)), np.nan))

    def refine(batch: Ints, proposal: Proposal, round_: int) -> None:
        count, goal = rounds[round_]
        further = Further.one_each(extra.take(batch)) if extra else None
        drawn = weigh(engine, jobs.take(batch), proposal, count, seed, further, accuracy.point_sets)
        result.values[batch] = drawn.log_evidence
        result.errors[batch] = drawn.cautious_error
        again = np.flatnonzero(result.errors[batch] > goal)
        if not len(again) or round_ + 1 == len(rounds):
            return
        proposal = drawn.adapt(proposal, again)
        numbers_per_draw = 3 * jobs.dimensions[batch[again]] + 14
        for part in batches(numbers_per_draw * rounds[round_ + 1][0], NUMBERS_AT_ONCE):
            refine(batch[again[part]], proposal.take(part), round_ + 1)

    def work(batch: Ints) -> None:
        modes = find_modes(engine, jobs.take(batch), extra=extra and extra.take(batch))
        for chosen, proposal in first_proposals(modes):
            refine(batch[chosen], proposal, 0)

    in_threads(work, jobs.batches(_BLOCKS), "integrating tails")
    return result
