"""The scores of each model in a comparison.

Every model is screened, which gives all that a ranking needs. Only those that are shown in full are then simulated, for
their expected ranges, NPDE and predictive checks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace

import polars as pl
from numpy.linalg import LinAlgError

from nlmeval.analyses import diagnostics, model_scores
from nlmeval.analyses.model_scores import ModelScores
from nlmeval.base import spelling
from nlmeval.base.arrays import Floats
from nlmeval.base.errors import InputError, NlmevalError, NumericalError
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.model.choices import Target
from nlmeval.prediction.accuracy import FULL, SCREENING, Accuracy, at_accuracy
from nlmeval.prediction.averaging import average, evidence_by_row
from nlmeval.prediction.inference import lacks_residual_error
from nlmeval.prediction.targets import Forecast
from nlmeval.scoring.assessment import Assessment, assess_without_replicates, with_replicates
from nlmeval.scoring.basis import averaged_rows, judged_rows
from nlmeval.scoring.level_rows import level_rows
from nlmeval.scoring.outputs import Scored, expected_ranges, scored
from nlmeval.scoring.points import assess_points, for_population
from nlmeval.scoring.population import of_population
from nlmeval.scoring.shared_rows import on_shared_rows
from nlmeval.scoring.stepwise import with_stepwise
from nlmeval.scoring.tables import Scorer
from nlmeval.specs.commands import CompareSpec
from nlmeval.specs.metrics import METRICS
from nlmeval.specs.request import INDIVIDUAL_TARGETS
from nlmeval.updating.candidate import Candidate


@immutable
class ScoredModel:
    """One model's rows for each target that it has."""

    rows: ModelScores
    deciding: pl.DataFrame | None  # see `judged_rows`; None if the model lacks the predictions that decide
    forecasts: dict[Target, tuple[Forecast, Floats]] = field(default_factory=dict)  # with their weights in an average
    has_likelihood: bool = True
    is_rough: bool = False  # whether its integrals had the fewer draws of `SCREENING`
    assessment: Assessment | None = None  # kept so that `in_full` need not predict again
    vpc: pl.DataFrame | None = None
    vpc_one_step: pl.DataFrame | None = None


@immutable
class ScoreTask:
    """Screens a model, in any process. A failure is returned, so that the other models go on."""

    spec: CompareSpec
    accuracy: Accuracy = FULL
    keeps_assessment: bool = False

    def __call__(self, candidate: Candidate) -> ScoredModel | NlmevalError:
        try:
            return self._score(candidate)
        except NlmevalError as error:
            return error
        except (ArithmeticError, LinAlgError) as error:  # absurd values in one model must not end the comparison
            return NumericalError(f"its arithmetic failed: {error}.", "check its covariates and their units.")

    def _score(self, candidate: Candidate) -> ScoredModel:
        spec = self.spec.for_model(candidate.model)
        if spec.all_conditions != self.spec.all_conditions:
            own = spec.conditions(spec.primary).stored()
            options = " ".join(spelling.option(name, value) for name, value in own.items())
            raise InputError("it is recalibrated for other predictions than these.", f"compare with {options}.")
        engine = Engine(*candidate)
        if lacks_residual_error(engine):
            return _score_points(engine, spec)
        with at_accuracy(self.accuracy):
            assessment = _screened(engine, spec)
        rows = _tables(assessment, spec)
        forecasts = {
            target: (replace(forecast, inference=None), evidence_by_row(engine, forecast))
            for target, forecast in assessment.forecasts.items()
            if spec.average
        }
        deciding = judged_rows(assessment, rows, spec)
        kept = assessment if self.keeps_assessment else None
        scored = model_scores.with_further_forecasts(ModelScores(rows, {}), assessment, spec)
        return ScoredModel(scored, deciding, forecasts, is_rough=self.accuracy == SCREENING, assessment=kept)


def _screened(engine: Engine, spec: CompareSpec) -> Assessment:
    assessment = assess_without_replicates(engine, spec)
    judged = [spec.metric, *(name for criterion in spec.require for name in criterion.formula.names)]
    if any(METRICS[name].rows == "normalised" for name in judged):
        assessment = with_replicates(assessment)
    return with_stepwise(assessment) if spec.basis == "one-step-ahead" else assessment


def _tables(assessment: Assessment, spec: CompareSpec) -> Scored:
    """Tabulate an assessment. A population target has NPDE only if the population was simulated."""
    tables = scored(assessment, spec.by)
    frames = {
        target: frame if assessment.replicates or target in INDIVIDUAL_TARGETS else frame.drop("npde", "npde^2")
        for target, frame in tables.frames.items()
    }
    return replace(tables, frames=frames)


def in_full(candidate: Candidate, screened: ScoredModel, spec: CompareSpec, scorer: Scorer) -> ScoredModel:
    """Add what takes simulations: the model's expected ranges, its population's NPDE and its predictive checks."""
    spec = spec.for_model(candidate.model)
    assessment = with_stepwise(with_replicates(screened.assessment or _screened(Engine(*candidate), spec)))
    rows = _tables(assessment, spec)
    population = with_stepwise(of_population(assessment))
    own = replace(screened.rows, scored=rows, expected=expected_ranges(scorer, assessment, rows))
    return replace(
        screened,
        rows=model_scores.with_usual_earlier_levels(own, assessment, spec),
        vpc=diagnostics.vpc_table(population),
        vpc_one_step=diagnostics.one_step_vpc_table(population),
    )


def on_same_rows(models: Mapping[str, ScoredModel], spec: CompareSpec) -> dict[str, dict[Target, pl.DataFrame]]:
    """Give each model's frame for each target that it has, with the same rows and strata for all."""
    found: dict[str, dict[Target, pl.DataFrame]] = {name: {} for name in models}
    for target in spec.targets:
        frames = {name: each.rows.scored.frames.get(target) for name, each in models.items()}
        shared = on_shared_rows({name: frame for name, frame in frames.items() if frame is not None})
        for name, frame in shared.items():
            # A description may recode a column for one model alone, and that must not move a level to another stratum.
            strata = next(iter(shared.values())).select(pl.col("^stratum .*$"))
            found[name][target] = frame.with_columns(strata)
    return found


def _score_points(engine: Engine, spec: CompareSpec) -> ScoredModel:
    assessment = assess_points(engine, for_population(spec, engine.model.name))
    rows = scored(assessment, spec.by)
    deciding = judged_rows(assessment, rows, spec) if spec.judged_target in rows.frames else None
    return ScoredModel(ModelScores(rows, {}), deciding, has_likelihood=False)


def averaged(engine: Engine, models: Sequence[ScoredModel], spec: CompareSpec) -> ScoredModel:
    """Score the average of models that have a likelihood. The engine is any one's."""
    forecasts = {target: average([each.forecasts[target] for each in models], spec) for target in spec.targets}
    rows = {}
    for target, forecast in forecasts.items():
        own = level_rows(engine, forecast, spec)
        rows[target] = own if spec.is_forecast(target) else replace(own, n_used=None)
    tables = _tables(Assessment(engine, spec, forecasts, rows, None), spec)
    if spec.basis == "one-step-ahead":
        deciding = averaged_rows([each.deciding for each in models if each.deciding is not None])
    else:
        deciding = tables.frames[spec.judged_target]
    return ScoredModel(ModelScores(tables, {}), deciding)
