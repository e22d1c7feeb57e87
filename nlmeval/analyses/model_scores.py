"""One model's rows, with their expected ranges and the tables that take predictions of their own."""

from dataclasses import replace
from functools import partial

import polars as pl

from nlmeval.analyses.scores import (
    scorer_for,
)
from nlmeval.base.errors import NumericalError
from nlmeval.base.executor import side_by_side
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.model.choices import Target
from nlmeval.scoring.assessment import Assessment, levels_to_score, with_replicates
from nlmeval.scoring.earlier_levels import by_earlier_levels
from nlmeval.scoring.outputs import Scored, drained_in_file_order, frames_of
from nlmeval.scoring.parts import Condensed, assess_in_parts
from nlmeval.scoring.population import simulate_population
from nlmeval.scoring.sparse_auc import against_all_levels
from nlmeval.scoring.tables import Ranges, Scorer
from nlmeval.specs.groups import Accruing, Exposure, Scoring


@immutable
class ModelScores:
    """One model's rows, ready to be scored alone or beside another's."""

    scored: Scored
    expected: dict[Target, Ranges]  # empty where they cannot be simulated
    # These three take predictions of their own.
    exposure: pl.DataFrame | None = None
    auc_agreement: pl.DataFrame | None = None
    earlier_levels: pl.DataFrame | None = None
    why_no_earlier_levels: str | None = None  # if a forecast for the usual table failed


def score_model(engine: Engine, spec: Scoring, scorer: Scorer) -> tuple[Assessment, ModelScores]:
    """Assess a model, and give its rows' terms and expected ranges. The assessment is condensed, with replicates."""
    levels_to_score(engine)
    condensed, population = side_by_side(
        partial(assess_in_parts, engine, spec), partial(simulate_population, engine, spec)
    )
    assessment = with_replicates(
        replace(condensed.assessment, replicates=population.replicates if population else None)
    )
    condensed = replace(condensed, assessment=assessment)
    frames = frames_of(assessment, spec.by)
    expected = {target: expected_of_people(condensed, target, frames[target], scorer) for target in condensed.expected}
    own = ModelScores(Scored(drained_in_file_order(condensed.predictions), frames), expected)
    return assessment, with_all_forecasts(own, assessment, spec)


def expected_of_people(condensed: Condensed, target: Target, frame: pl.DataFrame, scorer: Scorer) -> Ranges:
    """Give a target's expected ranges, widened for people with several courses. `frame` has its terms."""
    if target not in condensed.expected:
        return {}
    return scorer.allowing_for_courses(condensed.expected[target], frame, condensed.assessment.rows[target])


def with_all_forecasts(own: ModelScores, assessment: Assessment, spec: Scoring) -> ModelScores:
    """Add the tables that take predictions of their own: those that were asked for, and the usual one."""
    return with_usual_earlier_levels(with_further_forecasts(own, assessment, spec), assessment, spec)


def with_further_forecasts(own: ModelScores, assessment: Assessment, spec: Scoring) -> ModelScores:
    """Add the tables that take predictions of their own, if the spec asks for any."""
    engine = assessment.engine
    areas = spec.part(Exposure)
    if areas.auc:
        exposure, agreement = against_all_levels(engine, spec, areas, scorer_for(engine.data, spec))
        own = replace(own, exposure=exposure, auc_agreement=agreement)
    if most := spec.part(Accruing).earlier_levels:
        own = replace(own, earlier_levels=by_earlier_levels(assessment, most, scorer_for(engine.data, spec)))
    return own


def with_usual_earlier_levels(own: ModelScores, assessment: Assessment, spec: Scoring) -> ModelScores:
    """Add the table of earlier levels that a model gets unless the spec states their number."""
    if spec.part(Accruing).earlier_levels is not None:
        return own
    try:
        return replace(
            own, earlier_levels=by_earlier_levels(assessment, None, scorer_for(assessment.engine.data, spec))
        )
    except NumericalError as error:  # a table that nobody asked for must not end the score
        return replace(own, why_no_earlier_levels=error.message)
