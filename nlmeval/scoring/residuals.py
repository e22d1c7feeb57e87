"""What the levels say once each subject is fitted to all of them: the objective, CWRES and the random effects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from nlmeval.base.arrays import Floats, Ints, owners, ranges
from nlmeval.base.errors import NumericalError, listing
from nlmeval.base.executor import in_threads
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.estimation.focei import Objective
from nlmeval.prediction.inference import Inference, infer
from nlmeval.results.frozen import RandomEffectCheck
from nlmeval.scoring.npde import inverse_root, runs_by_length

_STEP = 1e-4


@dataclass(frozen=True)
class IndividualFits:
    ofv: float
    method: str
    contributions: Floats  # [subject]
    inference: Inference
    ipred: Floats  # [level]
    iwres: Floats
    cwres: Floats


def fit_individuals(engine: Engine, seed: int) -> IndividualFits:
    objective, data = Objective(engine), engine.data
    inference = infer(engine, objective.jobs, True, seed, 0.95)
    evaluation = objective.evaluate(engine.parameters[None], np.nan_to_num(inference.modes))
    if (failed := ~inference.found | ~np.isfinite(evaluation.contributions)).any():
        names = listing([data.ids[subject] for subject in np.flatnonzero(failed)])
        raise NumericalError(f"no posterior mode was found for subject {names}.", "look at their records with `check`.")
    jobs, levels = engine.subject_jobs(wanted=data.is_level), np.flatnonzero(data.is_level)
    ipred, iwres, cwres = np.full((3, len(levels)), np.nan)

    @np.errstate(all="ignore")
    def work(batch: Ints) -> None:
        part, rows, modes = jobs.take(batch), jobs.rows(batch), evaluation.modes[jobs.coordinates(batch)]
        nudges = np.kron(np.eye(modes.shape[1]), [_STEP, -_STEP])
        solution = engine.run(part, modes[:, :, None] + np.column_stack([nudges, np.zeros(len(nudges))]))
        logged, quantified = engine.lognormal[part.wanted], ~data.censored[part.wanted]
        location = np.where(logged[:, None], np.log(solution.mean), solution.mean)
        residual = np.where(logged, np.log(data.level[part.wanted]), data.level[part.wanted]) - location[:, -1]
        slopes, sd = (location[:, 0:-1:2] - location[:, 1::2]) / (2 * _STEP), solution.sd[:, -1]
        ipred[rows], iwres[rows] = solution.mean[:, -1], np.where(quantified, residual / sd, np.nan)
        centred = residual + (slopes * modes[owners(part.wanted_starts)]).sum(axis=1)
        kept = np.flatnonzero(quantified & np.isfinite(centred))
        for runs in runs_by_length(np.searchsorted(kept, part.wanted_starts)):
            own = kept[runs]
            covariance = slopes[own] @ slopes[own].transpose(0, 2, 1) + sd[own, None] ** 2 * np.eye(own.shape[1])
            cwres[rows[own]] = (inverse_root(covariance, "symmetric") @ centred[own, None])[:, :, 0]

    in_threads(work, jobs.batches(4))
    return IndividualFits(evaluation.total, objective.method, evaluation.contributions, inference, ipred, iwres, cwres)


def subject_places(engine: Engine) -> tuple[Ints, Ints]:
    """For each coordinate of `IndividualFits.inference`, its subject and its place among that subject's effects."""
    jobs = engine.subject_jobs(used=engine.data.is_level)
    return owners(jobs.coordinate_starts), ranges(0 * jobs.dimensions, jobs.dimensions)


def check_random_effects(engine: Engine, fits: IndividualFits, confidence: float) -> list[RandomEffectCheck]:
    """Under the model, posterior means average 0 and mean² + SD² averages the variance, however great the shrinkage.

    Shrinkage damps any departure from that, so each is divided by the share that would come through.
    """
    integrals, (subject, place), table = fits.inference.integrals, subject_places(engine), []
    effect = engine.effects.place_effect[engine.effects.place_starts[subject] + place]
    assert integrals is not None
    for index, name in enumerate(engine.model.spec.random_effects):
        own, variance = (effect == index) & np.isfinite(integrals.effect_means), engine.model.omega[index, index]
        if len(set(subject[own].tolist())) < 3:
            continue
        means, sds = integrals.effect_means[own], integrals.effect_sds[own]
        row: dict[str, Any] = {"effect": name, "variance": variance, "n": int(own.sum())}
        row["shrinkage"] = 1 - fits.inference.effect_modes[own].std(ddof=1) / variance**0.5
        consistent, learnt = True, 1 - sds**2 / variance
        moments = (
            ("mean", means, 0, learnt.mean()),
            ("variance_ratio", (means**2 + sds**2) / variance - 1, 1, np.mean(learnt**2)),
        )
        for key, departures, ideal, response in moments if learnt.mean() > 0.02 else ():
            sums = np.bincount(np.unique(subject[own], return_inverse=True)[1], departures - departures.mean())
            reach = (
                stdtrit(len(sums) - 1, (1 + confidence) / 2)
                * sums.std(ddof=1)
                * len(sums) ** 0.5
                / len(means)
                / response
            )
            estimate = ideal + departures.mean() / response
            row |= {key: estimate, f"{key}_lower": estimate - reach, f"{key}_upper": estimate + reach}
            consistent &= bool(abs(estimate - ideal) <= max(reach, 0.25 * (ideal or variance**0.5)))
        table.append(RandomEffectCheck(**row, consistent=consistent))
    return table


def time_after_dose(data: Dataset) -> Floats:
    """For each record, since the latest dose, stated or implied, ignoring lag; NaN before the first."""
    position = np.arange(len(data.time))
    latest = np.maximum.accumulate(np.where(data.is_dose, position, -1))
    since = np.where(latest >= data.starts[data.subject], data.time - data.time[latest], np.nan)
    fresh = np.append(
        np.flatnonzero(data.is_reset | (data.steady_state == 1) | (position == data.starts[data.subject])), len(since)
    )
    trains = np.flatnonzero(data.additional > 0)
    stop = fresh[np.searchsorted(fresh, trains, side="right")]
    # Past its last dose and the next dose record, a train is no longer the latest.
    clock = np.searchsorted(fresh, position, side="right") + 1j * data.time
    doses = np.append(np.flatnonzero(data.is_dose), len(since))
    over = np.searchsorted(clock, clock[trains] + 1j * (data.additional * data.interval)[trains], side="right")
    stop = np.minimum(stop, doses[np.searchsorted(doses, over)])
    train, record = np.repeat(trains, stop - trains), ranges(trains, stop)
    elapsed, interval = data.time[record] - data.time[train], data.interval[train]
    given = np.clip(np.ceil(elapsed / interval - 1e-9) - 1, 0, data.additional[train])
    np.fmin.at(since, record, elapsed - given * interval)
    return np.where(since >= 0, since, np.nan)
