"""Each subject's share of NONMEM's objective and of the exact one, at a model's own values."""

from dataclasses import dataclass

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.engine.core import Engine
from nlmeval.estimation.exact import ExactLikelihood
from nlmeval.estimation.focei import Objective
from nlmeval.estimation.integration import Precision, integrate

# Errors of 0.005 come to 0.05 for 100 subjects, and most subjects end far below what is accepted. Later rounds accept
# more, since the subjects that reach them gain least from each further draw.
_REPORTED = Precision(8, ((128, 0.004), (256, 0.008), (1024, 0.02), (4096, 0.05), (16384, np.inf)))


@dataclass(frozen=True)
class ExactObjective:
    """−2 log marginal likelihood, with the same constant as NONMEM's objective.

    The subjects' errors are independent, so that of a total is the root of the sum of their squares.
    """

    exact: Floats  # [subject]: 0 without levels, and infinite where the model makes them impossible
    exact_error: Floats  # [subject]: the standard error of the integration
    modes: Floats  # each subject's best mode in standard normal coordinates, end to end
    likelihood: ExactLikelihood  # on an eighth of the same draws, for scores and for changes to nearby parameters

    @property
    def total(self) -> float:
        """The sum over subjects."""
        return float(self.exact.sum())

    @property
    def total_error(self) -> float:
        """The standard error of that sum."""
        return float(np.linalg.norm(self.exact_error))


@dataclass(frozen=True)
class Objectives(ExactObjective):
    """The exact objective, and NONMEM's beside it."""

    approximate: Floats  # [subject]; not finite where no mode was found
    method: str  # of the approximation


def exact_objective(engine: Engine, seed: int) -> ExactObjective:
    """Integrate each subject's likelihood. The result depends on its ID and the seed, but on no other subject."""
    integrals = integrate(engine, engine.parameters, seed, _REPORTED)
    likelihood = ExactLikelihood(engine, seed, engine.parameters, integrals.rules)
    return ExactObjective(integrals.objective, integrals.error, integrals.modes, likelihood)


def objectives(engine: Engine, seed: int) -> Objectives:
    """Compute both objectives from one search for modes."""
    found = exact_objective(engine, seed)
    objective = Objective(engine)
    evaluation = objective.evaluate(engine.parameters, found.modes)
    return Objectives(
        found.exact, found.exact_error, evaluation.modes, found.likelihood, evaluation.contributions, objective.method
    )
