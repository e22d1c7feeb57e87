"""What every analysis with scores does alike."""

from dataclasses import replace
from functools import partial
from typing import TypedDict, TypeVar

import numpy as np
import polars as pl

from nlmeval.base.errors import NumericalError, counted
from nlmeval.base.executor import side_by_side
from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import Dataset
from nlmeval.data.grouping import with_cuts
from nlmeval.data.inputs import Inputs
from nlmeval.engine.core import Engine
from nlmeval.model.choices import Target
from nlmeval.results.records import Remark, note
from nlmeval.results.scores import PARTS, WHOLE, ScoreRow
from nlmeval.scoring.assessment import Assessment, levels_to_score, with_replicates
from nlmeval.scoring.earlier_levels import by_earlier_levels
from nlmeval.scoring.goals import require_clear_goals
from nlmeval.scoring.outputs import Scored, drained_in_file_order, frames_of
from nlmeval.scoring.parts import Condensed, assess_in_parts
from nlmeval.scoring.population import simulate_population
from nlmeval.scoring.sparse_auc import against_all_levels
from nlmeval.scoring.tables import Ranges, Scorer, Scores
from nlmeval.specs.evidence import Evidence
from nlmeval.specs.groups import Accruing, Criteria, Exposure, Judging, Scoring
from nlmeval.specs.metrics import METRICS, ROW_RULES
from nlmeval.specs.request import Conditions, Targeting

S = TypeVar("S", bound=Scoring)


def settled(spec: S, inputs: Inputs) -> S:
    """Find the faults in a spec before anything is scored, and choose any cuts that it leaves open.

    They are chosen on the whole file, so that a hold-out and every fold have the same groups.
    """
    require_scored_metrics(spec)
    spec.require_a_use_for_the_weight()
    spec.part(Accruing).with_defaults(spec).require_forecasts_to_count()
    require_clear_goals(spec, inputs.model.endpoints, inputs.data)
    return spec.replace(by=[with_cuts(text, inputs.data) for text in spec.by])


def require_scored_metrics(spec: Scoring) -> None:
    """Refuse a criterion or a primary metric that lacks its range or tolerance."""
    spec.require_options_for(name for each in spec.part(Criteria).require for name in each.formula.names)
    spec.require_options_for([spec.part(Judging).metric])


def scorer_for(data: Dataset, spec: Scoring) -> Scorer:
    """Make a scorer that resamples the people who have levels."""
    ids = tuple(dict.fromkeys(data.ids[subject] for subject in np.flatnonzero(data.has_levels).tolist()))
    return Scorer.of(ids, spec.weight, spec.confidence, spec.seed)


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


def score_table(
    scorer: Scorer, scores: dict[Target, Scores], endpoints: tuple[str, ...], expected: dict[Target, Ranges]
) -> pl.DataFrame:
    return pl.concat(scorer.table(each, endpoints, target, expected.get(target, {})) for target, each in scores.items())


def labelled(table: pl.DataFrame, model: str, earned: Evidence, targeting: Targeting) -> pl.DataFrame:
    """The table, with the model's name and each row's evidence in front."""
    labels = {target: targeting.evidence(target, earned) for target in targeting.targets}
    evidence = pl.lit(earned)
    if "target" in table:
        evidence = pl.col("target").replace_strict(labels, default=evidence, return_dtype=pl.String)
    return table.select(pl.lit(model).alias("model"), evidence.alias("evidence"), pl.all())


def overall(table: pl.DataFrame) -> list[ScoreRow]:
    """The scores of the whole set, which a summary repeats."""
    return ScoreRow.rows(table.filter(stratum=WHOLE).drop("stratum"))


class ScoreFields(TypedDict):
    """The fields that every `Scored` result has."""

    targets: list[Conditions]
    overall_scores: list[ScoreRow]
    stratum_scores: list[ScoreRow]
    levels_left_out: dict[str, int]


def describe_scores(table: pl.DataFrame, data: Dataset, targeting: Targeting) -> tuple[ScoreFields, list[Remark]]:
    """Also counts the levels that each kind of metric cannot use, and says so if log-scale errors miss any."""
    rows = overall(table)
    first = [row for row in rows if (row.model, row.target) == (rows[0].model, rows[0].target)]
    # Metrics with one rule use the same levels, so any of them gives an endpoint's count.
    used = {(METRICS[row.metric].rows, row.endpoint): row.n_observations for row in first}
    n_levels = int(data.is_level.sum())
    left_out = {
        rule: n_levels - sum(count for (own, _), count in used.items() if own == rule)
        for rule in ROW_RULES
        if any(own == rule for own, _ in used)
    }
    remarks = []
    if n_left_out := left_out["logarithmic"]:
        n_censored = int((data.is_level & data.censored).sum())
        text = (
            f"{counted(n_left_out, 'level')} cannot enter log-scale errors: {n_censored} censored, "
            f"{n_left_out - n_censored} with a level or prediction of zero or less. Likelihood-based scores use them."
        )
        remarks.append(note(text, shareable=True))
    apart = ScoreRow.rows(table.filter(pl.col("stratum").is_in(PARTS)))
    fields = ScoreFields(
        targets=targeting.all_conditions, overall_scores=rows, stratum_scores=apart, levels_left_out=left_out
    )
    return fields, remarks
