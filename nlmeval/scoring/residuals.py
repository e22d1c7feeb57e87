"""Each subject fitted to all of its levels: the objective, IPRED, IWRES and CWRES.

Let η be a subject's posterior mode, f the prediction there, G its derivative by the random effects, and σ the residual
SD there. For a lognormal endpoint, the level y and f are logarithms. Then

    IWRES = (y − f) / σ
    CWRES = (G Ω Gᵀ + diag σ²)^(−1/2) (y − f + G η)

See Hooker, Staatz and Karlsson (2007), Pharm Res 24:2187. The root is the symmetric one, as in NONMEM. The engine's
random effects are standardised, so that Ω is the identity here. Censored levels have neither residual.
"""

import numpy as np

from nlmeval.base.arrays import Floats, Ints, owners
from nlmeval.base.errors import NumericalError, listing
from nlmeval.base.executor import in_threads
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.estimation.focei import Objective
from nlmeval.prediction.inference import Inference, infer
from nlmeval.scoring.decorrelation import inverse_root, runs_by_length

_STEP = 1e-4  # in SDs of a random effect; a central difference then errs by about its square
_BLOCKS = 4  # of solutions for each subject, roughly; this sizes the batches


@immutable
class IndividualFits:
    """The objective function value, each subject's posterior, and each level's residuals."""

    ofv: float
    method: str
    contributions: Floats  # [subject]
    inference: Inference
    ipred: Floats  # [level]
    iwres: Floats
    cwres: Floats


def fit_individuals(engine: Engine, known: Inference | None = None) -> IndividualFits:
    """Compute the residuals at each subject's posterior mode given all of its levels, which may be `known`."""
    data = engine.data
    objective = Objective(engine)
    inference = known or infer(engine, objective.jobs)
    evaluation = objective.evaluate(engine.parameters, np.nan_to_num(inference.modes))
    failed = ~inference.found | ~np.isfinite(evaluation.contributions)
    if failed.any():
        names = listing([data.ids[subject] for subject in np.flatnonzero(failed)])
        raise NumericalError(f"no posterior mode was found for subject {names}.", "look at their records with `check`.")

    jobs = engine.subject_jobs(wanted=data.is_level)
    ipred, iwres, cwres = np.full((3, len(jobs.wanted)), np.nan)

    def fill_in(batch: Ints) -> None:
        rows = jobs.rows(batch)
        modes = evaluation.modes[jobs.coordinates(batch)]
        ipred[rows], iwres[rows], cwres[rows] = _residuals(engine, jobs.take(batch), modes)

    in_threads(fill_in, jobs.batches(_BLOCKS))
    return IndividualFits(evaluation.total, objective.method, evaluation.contributions, inference, ipred, iwres, cwres)


@np.errstate(all="ignore")
def _residuals(engine: Engine, jobs: Jobs, modes: Floats) -> tuple[Floats, Floats, Floats]:
    """Give IPRED, IWRES and CWRES for the jobs' levels, from their [subject, effect] modes."""
    level = engine.data.level[jobs.wanted]
    quantified = ~engine.data.censored[jobs.wanted]
    lognormal = engine.lognormal[jobs.wanted]

    # The model is solved a step up and a step down in each effect, and last at the mode itself.
    n_effects = modes.shape[1]
    steps = np.column_stack([np.kron(np.eye(n_effects), [_STEP, -_STEP]), np.zeros(n_effects)])
    solution = engine.run(jobs, modes[:, :, None] + steps)
    predicted = np.where(lognormal[:, None], np.log(solution.mean), solution.mean)
    derivatives = (predicted[:, 0:-1:2] - predicted[:, 1::2]) / (2 * _STEP)
    ipred = solution.mean[:, -1]
    sd = solution.sd[:, -1]

    residual = np.where(lognormal, np.log(level), level) - predicted[:, -1]
    iwres = np.where(quantified, residual / sd, np.nan)

    population_residual = residual + (derivatives * modes[owners(jobs.wanted_starts)]).sum(axis=1)
    kept = np.flatnonzero(quantified & np.isfinite(population_residual))
    cwres = np.full(len(level), np.nan)
    for runs in runs_by_length(np.searchsorted(kept, jobs.wanted_starts)):
        rows = kept[runs]
        between_subjects = derivatives[rows] @ derivatives[rows].transpose(0, 2, 1)
        within_subject = sd[rows, None] ** 2 * np.eye(rows.shape[1])
        whitening = inverse_root(between_subjects + within_subject, "symmetric")
        cwres[rows] = (whitening @ population_residual[rows, None])[:, :, 0]
    return ipred, iwres, cwres
