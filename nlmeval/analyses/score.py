"""The frozen score: how the untouched model fares, and what to do about it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import polars as pl

from nlmeval.analyses import diagnostics, scores
from nlmeval.analyses.beside_forecasts import BesideForecasts
from nlmeval.analyses.clinical import ClinicalAnswers
from nlmeval.analyses.covariate_cost import covariate_cost
from nlmeval.analyses.curves import curve_files
from nlmeval.analyses.inputs import data_warnings, describe_inputs
from nlmeval.analyses.model_scores import ModelScores, expected_of_people, with_all_forecasts
from nlmeval.analyses.objectives import objective_table
from nlmeval.analyses.point_score import score_points
from nlmeval.analyses.remarks import (
    count_retrospective,
    count_statuses,
    dosing_notes,
    retrospective_notes,
    status_warnings,
)
from nlmeval.base.executor import side_by_side
from nlmeval.base.immutable import immutable
from nlmeval.base.memory import give_back_freed_memory
from nlmeval.data.cohort import describe_cohort, outside_range
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.estimation.objectives import ExactObjective, posteriors
from nlmeval.model.choices import Target
from nlmeval.model.definition import Model
from nlmeval.prediction.inference import lacks_residual_error
from nlmeval.results.frozen import CheckRow, CovariateCost, FrozenScore
from nlmeval.results.scores import headline
from nlmeval.scoring.assessment import Assessment, levels_to_score, with_replicates
from nlmeval.scoring.criteria import exit_code, judge
from nlmeval.scoring.diagnosis import residual_columns
from nlmeval.scoring.npde import Replicates
from nlmeval.scoring.outputs import Scored, drained_in_file_order, frames_of
from nlmeval.scoring.parts import Condensed, assess_in_parts
from nlmeval.scoring.population import plain_population, simulate_population, with_steps_of, without_cohorts
from nlmeval.scoring.random_effects import check_random_effects
from nlmeval.scoring.residuals import IndividualFits, fit_individuals
from nlmeval.scoring.stepwise import with_stepwise
from nlmeval.scoring.tables import Scorer
from nlmeval.specs.advice import target_to_update
from nlmeval.specs.commands import ScoreSpec
from nlmeval.specs.evidence import Evidence
from nlmeval.updating.candidate import Candidate
from nlmeval.verdict import judgement as verdicts

_MOST_LEVELS_SIDE_BY_SIDE = 100_000

R = TypeVar("R")
S = TypeVar("S")


@immutable
class _Fitted:
    """What takes no forecast, and so is found while those are made."""

    replicates: Replicates | None  # of the population targets
    population: Assessment  # of the typical target
    vpc: pl.DataFrame
    fits: IndividualFits
    exact: ExactObjective
    judgement: verdicts.Judgement


@immutable
class _Assessed:
    condensed: Condensed
    beside: BesideForecasts
    fitted: _Fitted
    residuals: pl.DataFrame
    vpc_one_step: pl.DataFrame | None


class _Tables(NamedTuple):
    scores: pl.DataFrame
    predictions: pl.DataFrame
    baselines: pl.DataFrame | None
    covariate_cost: pl.DataFrame | None
    curves: dict[str, pl.DataFrame]


def score_frozen(model: Model, data: Dataset, spec: ScoreSpec, evidence: Evidence) -> FrozenScore:
    """`evidence` is the label that the model has earned on these subjects, which only a study can know."""
    spec = spec.for_model(model)
    engine = Engine(model, data)
    if lacks_residual_error(engine):
        return score_points(engine, spec, evidence)
    levels_to_score(engine)
    assessed = _assess(engine, spec)
    fitted = assessed.fitted
    (table, predictions, baseline_table, costs, curves), answers = _score(assessed, spec, evidence)
    score_fields, left_out = scores.describe_scores(table, data, spec)
    criteria = judge(spec.require, table.filter(target=spec.primary))
    n_retrospective = count_retrospective(predictions, spec)
    judgement = fitted.judgement

    remarks = data_warnings(data) + left_out + status_warnings(predictions) + dosing_notes(engine)
    remarks += retrospective_notes(n_retrospective)
    result = FrozenScore(
        **describe_inputs(model, data),
        **score_fields,
        options=spec,
        criteria=criteria,
        exit_code=exit_code(criteria),
        statuses=count_statuses(predictions),
        n_retrospective=n_retrospective,
        cohort=describe_cohort(model, data),
        outside_range=outside_range(model, data),
        npde=diagnostics.npde_summary(model, data, assessed.residuals),
        ofv=fitted.fits.ofv,
        ofv_method=fitted.fits.method,
        ofv_importance_sampling=fitted.exact.total,
        ofv_importance_sampling_se=fitted.exact.total_error,
        random_effects=check_random_effects(fitted.population.engine, fitted.fits, spec.confidence),
        evidence=evidence,
        verdict=judgement.verdict,
        advice=judgement.advice,
        advice_target=target_to_update(spec),
        advice_free=judgement.free,
        advice_gain=judgement.gain,
        advice_runs_check=judgement.run_check,
        remarks=remarks + judgement.reasons,
    )
    if baseline_table is not None:
        baseline_table = scores.labelled(baseline_table, "frozen", evidence, spec)
        result = result.updated(overall_baselines=scores.overall(baseline_table))
    if costs is not None:
        result = result.updated(covariate_costs=CovariateCost.rows(headline(costs)))
    return answers.added_to(result).with_files(
        scores=table,
        predictions=predictions,
        etas=drained_in_file_order(assessed.beside.effects) if assessed.beside.effects else None,
        baselines=baseline_table,
        residuals=diagnostics.residual_table(model, data, assessed.residuals),
        effects=diagnostics.effect_table(fitted.population.engine, fitted.fits),
        objectives=objective_table(data, fitted.fits.contributions, fitted.exact),
        vpc=fitted.vpc,
        vpc_one_step=assessed.vpc_one_step,
        covariate_cost=costs,
        checks=CheckRow.frame(judgement.checks) if judgement.checks else None,
        frozen=model.without_provenance(),
        **curves,
    )


def _assess(engine: Engine, spec: ScoreSpec) -> _Assessed:
    """Do all that takes simulated cohorts. Those are a large cohort's largest arrays, and end with this function."""
    beside = BesideForecasts()
    condensed, fitted = _both(
        engine, partial(assess_in_parts, engine, spec, beside.gather), partial(_fit, engine, spec)
    )
    population = with_stepwise(with_steps_of(fitted.population, condensed.assessment))
    assessment = with_replicates(
        replace(condensed.assessment, replicates=fitted.replicates, steps=None), expected=False
    )
    return _Assessed(
        condensed=replace(condensed, assessment=assessment),
        beside=beside,
        fitted=fitted,
        residuals=residual_columns(population, fitted.fits),
        vpc_one_step=diagnostics.one_step_vpc_table(population),
    )


def _fit(engine: Engine, spec: ScoreSpec) -> _Fitted:
    replicates, population, vpc = _simulate(engine, spec)
    found = posteriors(population.engine, spec.seed)
    fits = fit_individuals(population.engine, found.inference)
    judgement = verdicts.judge(engine, spec.by, spec.margin, spec.seed, found.placement)
    return _Fitted(replicates, population, vpc, fits, found.objective, judgement)


def _simulate(engine: Engine, spec: ScoreSpec) -> tuple[Replicates | None, Assessment, pl.DataFrame]:
    """Give the NPDE of the population targets, and the typical target's with its predictive check."""
    own = simulate_population(engine, spec)
    typical = own if own and "typical" in spec.targets else plain_population(engine, spec)
    replicates = without_cohorts(own).replicates if own else None
    return replicates, without_cohorts(typical), diagnostics.vpc_table(typical)


def _score(assessed: _Assessed, spec: ScoreSpec, evidence: Evidence) -> tuple[_Tables, ClinicalAnswers]:
    assessment = assessed.condensed.assessment
    engine = assessment.engine
    scorer = scores.scorer_for(engine.data, spec)
    # The rows' terms are a large part of the memory, and only a range's checks read them again.
    rows = ModelScores(Scored(pl.DataFrame(), frames_of(assessment, spec.by) if spec.range else {}), {})
    further, tables = _both(
        engine,
        partial(with_all_forecasts, rows, assessment, spec),
        partial(_tabulate, assessed, spec, scorer, evidence),
    )
    return tables, ClinicalAnswers.of(
        {"frozen": (further, evidence)}, Candidate(engine.model, engine.data), scorer, spec
    )


def _tabulate(assessed: _Assessed, spec: ScoreSpec, scorer: Scorer, evidence: Evidence) -> _Tables:
    condensed = assessed.condensed
    model, data = condensed.assessment.engine.model, condensed.assessment.engine.data

    def table_of(target: Target) -> pl.DataFrame:
        frame = condensed.assessment.rows[target].frame(spec.by)
        expected = expected_of_people(condensed, target, frame, scorer)
        return scorer.table(scorer.score(frame), model.endpoints, target, expected)

    table = pl.concat(map(table_of, condensed.assessment.rows))
    baselines = assessed.beside.baseline_table(scorer, model.endpoints)
    costs = covariate_cost(condensed.assessment, assessed.beside.recorded_covariates, scorer)
    assessed.beside.baselines.clear()
    if _is_large(data):
        give_back_freed_memory()
    predictions = scores.labelled(drained_in_file_order(condensed.predictions), "frozen", evidence, spec)
    curves = curve_files(predictions, spec, {"frozen": (model, data)})
    return _Tables(scores.labelled(table, "frozen", evidence, spec), predictions, baselines, costs, curves)


def _is_large(data: Dataset) -> bool:
    """Say whether memory counts for more than time."""
    return len(data.level_records) > _MOST_LEVELS_SIDE_BY_SIDE


def _both(engine: Engine, first: Callable[[], R], second: Callable[[], S]) -> tuple[R, S]:
    """Make two calls side by side or, for a large cohort, the second and then the first."""
    if not _is_large(engine.data):
        return side_by_side(first, second)
    give_back_freed_memory()
    of_second = second()
    give_back_freed_memory()
    return first(), of_second
