"""The tables of residuals, random effects and the predictive checks.

A `population` is an assessment of the typical target. Its `stepwise` forecast gives the diagnostics that hold when
levels decide doses and sampling; without one there are only the classical ones.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.prediction.tables import effect_columns
from nlmeval.results.evaluation import Evaluation
from nlmeval.results.frozen import Npde, NpdeTests, VpcRow
from nlmeval.results.records import note
from nlmeval.scoring import vpc
from nlmeval.scoring.assessment import Assessment
from nlmeval.scoring.diagnosis import Diagnosis, Simulated, simulated_afresh, simulated_one_step
from nlmeval.scoring.dose_times import time_after_dose
from nlmeval.scoring.npde import SIMULATIONS, npde_tests
from nlmeval.scoring.random_effects import informed_effects, subject_places
from nlmeval.scoring.residuals import IndividualFits
from nlmeval.scoring.rows import Rows

_NO_DIAGNOSIS = (
    "There are no residuals or predictive checks: a least-squares recalibration has them only for the typical target, "
    "and any model only if it can be fitted to every subject."
)


def _time_axes(data: Dataset) -> dict[str, Floats]:
    return {"time": data.time[data.is_level], "time_after_dose": time_after_dose(data)[data.is_level]}


def residual_table(model: Model, data: Dataset, residuals: pl.DataFrame) -> pl.DataFrame:
    """Set each level's `residual_columns` beside what might explain them."""
    levels = data.level_records
    covariates = {
        f"covariate:{name}" if text is None else f"covariate:{name}={text}": data.covariates[levels, position]
        for position, (name, text) in enumerate(model.covariate_inputs)
        if not model.computed.is_bookkeeping(name)
    }
    table = data.labels(data.subject[levels]).with_columns(
        line=data.line[levels],
        **_time_axes(data),
        endpoint=pl.Series(model.endpoints).gather(data.endpoint[levels]),
        observed=data.level[levels],
        censored=data.censoring[levels],
        **residuals.to_dict(),
        **covariates,
    )
    return table.sort("line")


def npde_summary(model: Model, data: Dataset, residuals: pl.DataFrame) -> Npde:
    """Test the one-step-ahead normal scores, and beside them the population's NPDE.

    The tests need independent scores, so they take only each person's first course that has levels.
    """
    predicted = residuals["pred"].to_numpy()
    is_tested = Rows(data, data.level_records, predicted, predicted).is_in_first_course
    endpoint = data.endpoint[data.is_level]

    def tests(column: str) -> dict[str, NpdeTests]:
        scores = residuals[column].to_numpy()
        return {name: npde_tests(scores[is_tested & (endpoint == each)]) for each, name in enumerate(model.endpoints)}

    if "one_step_score" not in residuals:
        return Npde(simulations=SIMULATIONS, decorrelation="cholesky", of="population", tests=tests("npde"))
    return Npde(
        simulations=SIMULATIONS,
        decorrelation="cholesky",
        of="one-step-ahead",
        tests=tests("one_step_score"),
        population_tests=tests("npde"),
    )


def vpc_table(population: Assessment) -> pl.DataFrame:
    """Check the levels against cohorts simulated afresh on the recorded doses."""
    engine = population.engine
    return _predictive_check(engine.model, engine.data, simulated_afresh(population), population.request.confidence)


def one_step_vpc_table(population: Assessment) -> pl.DataFrame | None:
    """Check the levels against those simulated one step ahead, each corrected by its forecast's median."""
    engine = population.engine
    simulated = simulated_one_step(population)
    return _predictive_check(engine.model, engine.data, simulated, population.request.confidence) if simulated else None


def _predictive_check(model: Model, data: Dataset, simulated: Simulated, confidence: float) -> pl.DataFrame:
    """Tabulate a check for each endpoint, against time and against time after dose."""
    rows = Rows(data, data.level_records, simulated.centre, simulated.centre, simulated=simulated.values)
    endpoint = data.endpoint[rows.records]
    axes = _time_axes(data)
    table: list[VpcRow] = []
    for position, name in enumerate(model.endpoints):
        for axis, x in axes.items():
            members = np.flatnonzero((endpoint == position) & np.isfinite(x))
            if len(members):
                table += vpc.vpc_table(rows, members, x[members], confidence, endpoint=name, axis=axis)
    return VpcRow.frame(table)


def with_diagnostics(
    result: Evaluation, model: Model, data: Dataset, diagnoses: Mapping[str, Diagnosis | None]
) -> Evaluation:
    """Add the frozen and the updated model's tables. Both get the covariates of `model`, which may have new ones."""
    found = {name: each for name, each in diagnoses.items() if each}
    if len(found) < len(diagnoses):
        return result.updated(remarks=[*result.remarks, note(_NO_DIAGNOSIS, shareable=True)])

    def stacked(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
        named = [table.select(pl.lit(name).alias("model"), pl.all()) for name, table in tables.items()]
        return pl.concat(named, how="diagonal")

    def checks(simulated: Mapping[str, Simulated]) -> pl.DataFrame:
        confidence = result.options.confidence
        return stacked({name: _predictive_check(model, data, each, confidence) for name, each in simulated.items()})

    steps = {name: each.one_step for name, each in found.items() if each.one_step}
    residuals = stacked({name: residual_table(model, data, each.residuals) for name, each in found.items()})
    result = result.updated(npde={name: npde_summary(model, data, each.residuals) for name, each in found.items()})
    return result.with_files(
        residuals=residuals.sort("line", maintain_order=True),
        vpc=checks({name: each.afresh for name, each in found.items()}),
        vpc_one_step=checks(steps) if len(steps) == len(found) else None,
    )


def effect_table(engine: Engine, fits: IndividualFits) -> pl.DataFrame:
    """Each subject's random effects, given all of its levels."""
    subject, place = subject_places(engine)
    effects = effect_columns(engine, fits.inference, subject, place, np.arange(len(subject)))
    effects = effects.with_columns(informed=informed_effects(engine, fits))
    return engine.data.labels(subject).hstack(effects)
