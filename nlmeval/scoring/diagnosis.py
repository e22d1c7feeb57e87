"""One model's residuals and simulated levels, as plain arrays that can be joined across folds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.errors import NumericalError
from nlmeval.base.immutable import immutable
from nlmeval.prediction.simulation import stream
from nlmeval.scoring.assessment import Assessment
from nlmeval.scoring.population import of_population
from nlmeval.scoring.residuals import IndividualFits, fit_individuals
from nlmeval.scoring.rows import Rows
from nlmeval.scoring.stepwise import simulate_steps, with_stepwise


class Simulated(NamedTuple):
    """What a predictive check needs of a model, with a row for each level."""

    centre: Floats  # the prediction by which the level is corrected
    values: NDArray[np.floating[Any]]  # [level, cohort]


@immutable
class Diagnosis:
    """A row for each level, in the data's order."""

    residuals: pl.DataFrame
    afresh: Simulated
    one_step: Simulated | None


def _one_step_rows(population: Assessment) -> Rows | None:
    """Give the one-step-ahead forecasts, if there are any. A model that is bound to the typical target has none."""
    stepwise = population.stepwise
    return stepwise.primary_rows if stepwise and not stepwise.engine.model.is_bound else None


def residual_columns(population: Assessment, fits: IndividualFits | None) -> pl.DataFrame:
    """Give each level's predictions and residuals, from an assessment of the typical target."""
    replicates = population.replicates
    assert replicates is not None
    columns: dict[str, Any] = {"pred": population.rows["typical"].prediction}
    if fits:
        columns |= {"ipred": fits.ipred, "iwres": fits.iwres, "cwres": fits.cwres}
    columns |= {"npd": replicates.npd, "npde": replicates.npde, "npde_symmetric": replicates.npde_symmetric}
    if ahead := _one_step_rows(population):
        columns |= {"n_preceding": ahead.n_used, "one_step_pred": ahead.pivot, "one_step_score": ahead.normal_scores}
    return pl.DataFrame(columns)


def simulated_afresh(population: Assessment) -> Simulated:
    """Give cohorts that were simulated on the recorded doses."""
    rows = population.rows["typical"]
    assert rows.simulated is not None
    return Simulated(rows.prediction, rows.simulated)


def simulated_one_step(population: Assessment) -> Simulated | None:
    """Simulate each level given the real earlier ones, about its forecast's median."""
    ahead = _one_step_rows(population)
    return Simulated(ahead.pivot, simulate_steps(population).values) if ahead else None


def diagnose(assessment: Assessment) -> Diagnosis | None:
    """Diagnose the model of an assessment that kept its simulations, or give None if that cannot be done.

    A least-squares calibration is for one target, so the model has only such residuals as come from that target.
    """
    engine = assessment.engine
    if engine.model.is_bound and "typical" not in assessment.request.targets:
        return None
    try:
        population = with_stepwise(of_population(assessment))
        fits = None if engine.model.is_bound else fit_individuals(engine)
    except NumericalError:  # the scores that were asked for stand
        return None
    return Diagnosis(residual_columns(population, fits), simulated_afresh(population), simulated_one_step(population))


def joined_diagnoses(parts: Sequence[Diagnosis | None], levels: Sequence[Ints], seed: int) -> Diagnosis | None:
    """Join the diagnoses of disjoint sets of subjects. `levels` places each one's rows among all the levels."""
    found = [part for part in parts if part]
    if len(found) < len(parts):
        return None
    order = np.argsort(np.concatenate(levels))
    shared = [name for name in found[0].residuals.columns if all(name in part.residuals for part in found)]
    residuals = pl.concat(part.residuals.select(shared) for part in found)[order]
    steps = [part.one_step for part in found if part.one_step]
    one_step = _joined(steps, order, seed) if len(steps) == len(found) else None
    return Diagnosis(residuals, _joined([part.afresh for part in found], order, seed), one_step)


def _joined(parts: list[Simulated], order: Ints, seed: int) -> Simulated:
    """Every part drew the same random numbers, so each one's cohorts are shuffled to make them independent."""
    n_cohorts = min(part.values.shape[1] for part in parts)
    shuffled = [
        part.values[:, stream(seed, "cohorts", position).permutation(n_cohorts)] for position, part in enumerate(parts)
    ]
    return Simulated(np.concatenate([part.centre for part in parts])[order], np.concatenate(shuffled)[order])
