"""How each level and each subject pulls on the model: derivatives of the log likelihood, as posterior means.

That is Fisher's identity. Under a true model every one has a mean of zero, however doses and samples were decided.
"""

import numpy as np

from nlmeval.base.arrays import Floats, Ints, log_shares, owners
from nlmeval.base.immutable import immutable
from nlmeval.base.special import log_ndtr
from nlmeval.data.dataset import Dataset
from nlmeval.estimation.exact import ExactLikelihood
from nlmeval.estimation.mixture import Draws

_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


@immutable
class Surprises:
    """Only the entries of levels mean anything."""

    pulls: Floats  # [record]: the derivative by the logarithm of that level's prediction
    informations: Floats  # [record]: the share of a measured level's information that it holds; 1 unless censored
    excesses: Floats  # [subject]: by the logarithm of all SDs; in a linear model, a χ² less its degrees of freedom

    def take(self, data: Dataset, subjects: Ints) -> "Surprises":
        """Keep these subjects of the data, which must be distinct and in ascending order."""
        records = np.isin(data.subject, subjects)
        return Surprises(self.pulls[records], self.informations[records], self.excesses[subjects])


def surprises(likelihood: ExactLikelihood) -> Surprises:
    """Average over the draws, at the parameters of the likelihood's own engine. An impossible subject gets infinity."""
    engine = likelihood.engine
    data = engine.data
    every_job = engine.subject_jobs(used=data.is_level, wanted=data.is_level)
    found = Surprises(np.zeros(len(data.time)), np.ones(len(data.time)), np.zeros(data.n_subjects))

    @np.errstate(all="ignore")
    def work(subjects: Ints, draws: Draws) -> None:
        jobs = every_job.take(subjects)
        solution = engine.run(jobs, draws.points, many=True)
        squares = (draws.points**2).sum(axis=1)
        weights = np.exp(log_shares(draws.log_multipliers - 0.5 * (solution.deviance + squares), axis=1))
        possible = np.isfinite(weights[:, 0])
        weights[~possible] = 0.0
        owner = owners(jobs.wanted_starts)

        logged = engine.lognormal[jobs.wanted, None]
        levels = data.level[jobs.wanted, None]
        z = np.where(logged, np.log(levels / solution.mean), levels - solution.mean) / solution.sd
        by_location = z.copy()
        censored = data.censored[jobs.wanted]
        sides = data.censoring[jobs.wanted[censored], None]
        log_heights = -0.5 * z[censored] ** 2 - _LOG_ROOT_TWO_PI
        by_location[censored] = -sides * np.exp(log_heights - log_ndtr(sides * z[censored]))

        def posterior_mean(values: Floats) -> Floats:
            return np.asarray((weights[owner] * np.where(np.isfinite(values), values, 0.0)).sum(axis=1))

        found.pulls[jobs.wanted] = posterior_mean(by_location * np.where(logged, 1.0, solution.mean) / solution.sd)
        if censored.any():  # minus the second derivative of log Φ(side · z)
            curvatures = posterior_mean(by_location * (by_location - z))
            found.informations[jobs.wanted[censored]] = curvatures[censored]
        of_errors = posterior_mean(by_location * z) - ~censored
        of_effects = (weights * squares).sum(axis=1) - draws.points.shape[1]
        found.excesses[subjects] = np.where(possible, np.bincount(owner, of_errors) + of_effects, np.inf)

    likelihood.with_draws(work)
    return found
