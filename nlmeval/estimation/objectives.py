"""Each subject's share of NONMEM's objective and of the exact one, at a model's own values."""

from dataclasses import replace
from functools import partial

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.estimation.focei import Objective
from nlmeval.estimation.integration import Precision, integrate
from nlmeval.estimation.placement import Placement, place
from nlmeval.prediction.effects import EffectMoments
from nlmeval.prediction.inference import Inference

# Errors of 0.005 come to 0.05 for 100 subjects, and most subjects end far below what is accepted. Later rounds accept
# more, since the subjects that reach them gain least from each further draw.
_REPORTED = Precision(4, ((160, 0.0055), (320, 0.008), (2048, 0.02), (8192, 0.05), (32768, np.inf)))


@immutable
class ExactObjective:
    """−2 log marginal likelihood, with the same constant as NONMEM's objective.

    The subjects' errors are independent, so that of a total is the root of the sum of their squares.
    """

    exact: Floats  # [subject]: 0 without levels, and infinite where the model makes them impossible
    exact_error: Floats  # [subject]: the standard error of the integration, from four replicates

    @property
    def total(self) -> float:
        """The sum over subjects."""
        return float(self.exact.sum())

    @property
    def total_error(self) -> float:
        """The standard error of that sum."""
        return float(np.linalg.norm(self.exact_error))


@immutable
class Objectives(ExactObjective):
    """The exact objective, and NONMEM's beside it."""

    approximate: Floats  # [subject]; not finite where no mode was found
    method: str  # of the approximation


@immutable
class Posteriors:
    """All that one search and one integration tell of each subject, given all of its levels."""

    placement: Placement
    objective: ExactObjective
    inference: Inference  # with the moments of the random effects


def exact_objective(engine: Engine, seed: int) -> ExactObjective:
    """Integrate each subject's likelihood. The result depends on its ID and the seed, but on no other subject."""
    integrals = integrate(place(engine, engine.parameters, seed), _REPORTED)
    return ExactObjective(integrals.objective, integrals.error)


def objectives(engine: Engine, seed: int) -> Objectives:
    """Compute both objectives from one search for modes."""
    placement = place(engine, engine.parameters, seed)
    integrals = integrate(placement, _REPORTED)
    objective = Objective(engine)
    evaluation = objective.evaluate(engine.parameters, placement.modes)
    return Objectives(integrals.objective, integrals.error, evaluation.contributions, objective.method)


def posteriors(engine: Engine, seed: int) -> Posteriors:
    """Compute the `exact_objective`, and keep what its modes and draws show of the random effects."""
    jobs = engine.subject_jobs(used=engine.data.is_level)
    moments = EffectMoments.blank(jobs)
    inference = replace(Inference.blank(jobs), moments=moments)
    placement = place(engine, engine.parameters, seed, partial(inference.store_modes, engine, jobs))
    # Without levels, a posterior is the prior, which its mode and curvature describe in full.
    moments.means[:] = inference.at_modes.means
    moments.sds[:] = inference.at_modes.sds
    integrals = integrate(placement, _REPORTED, partial(moments.store, engine, jobs))
    return Posteriors(placement, ExactObjective(integrals.objective, integrals.error), inference)
