"""The frozen score of a model without residual error: its point errors, and why there is no more."""

import polars as pl

from nlmeval.analyses import scores
from nlmeval.analyses.clinical import ClinicalAnswers
from nlmeval.analyses.inputs import data_warnings, describe_inputs
from nlmeval.analyses.model_scores import ModelScores
from nlmeval.analyses.remarks import count_statuses, dosing_notes, status_warnings
from nlmeval.base.errors import InputError
from nlmeval.data.cohort import describe_cohort, outside_range
from nlmeval.engine.core import Engine
from nlmeval.prediction.inference import NO_RESIDUAL_ERROR, STATE_AN_ERROR, WHAT_IS_MISSING
from nlmeval.results.frozen import FrozenScore
from nlmeval.scoring.criteria import exit_code, judge
from nlmeval.scoring.outputs import scored
from nlmeval.scoring.points import assess_points, for_population, is_point_metric
from nlmeval.specs.commands import ScoreSpec
from nlmeval.specs.evidence import Evidence
from nlmeval.updating.candidate import Candidate


def score_points(engine: Engine, asked: ScoreSpec, evidence: Evidence) -> FrozenScore:
    """Score the population targets. A criterion that could not be judged as it was meant is refused."""
    model = engine.model
    data = engine.data
    spec = for_population(asked, model.name)
    needed = [metric for each in spec.require for metric in each.formula.names if not is_point_metric(metric)]
    if needed or (spec.require and spec.primary != asked.primary):
        missing = needed[0] if needed else f"{asked.primary} prediction"
        raise InputError(f"{model.name} {NO_RESIDUAL_ERROR}, and no {missing} to judge.", STATE_AN_ERROR)

    scorer = scores.scorer_for(data, spec)
    rows = scored(assess_points(engine, spec), spec.by)
    found = {target: scorer.score(frame) for target, frame in rows.frames.items()}
    table = scores.labelled(scores.score_table(scorer, found, model.endpoints, {}), "frozen", evidence, spec)
    predictions = scores.labelled(rows.predictions, "frozen", evidence, spec)
    score_fields, left_out = scores.describe_scores(table, data, spec)
    criteria = judge(spec.require, table.filter(pl.col("target") == spec.primary))
    result = FrozenScore(
        **describe_inputs(model, data),
        **score_fields,
        options=asked,
        criteria=criteria,
        exit_code=exit_code(criteria),
        statuses=count_statuses(predictions),
        cohort=describe_cohort(model, data),
        outside_range=outside_range(model, data),
        without_likelihood=f"The model {NO_RESIDUAL_ERROR}: only point errors, and no {WHAT_IS_MISSING}.",
        npde=None,
        ofv=None,
        ofv_method="none",
        ofv_importance_sampling=None,
        random_effects=[],
        evidence=evidence,
        verdict="inconclusive",
        advice="inconclusive",
        advice_target=spec.primary,
        advice_free=[],
        remarks=data_warnings(data) + left_out + status_warnings(predictions) + dosing_notes(engine),
    )
    rows_alone = {"frozen": (ModelScores(rows, {}), evidence)}
    result = ClinicalAnswers.of(rows_alone, Candidate(model, data), scorer, spec).added_to(result)
    return result.with_files(scores=table, predictions=predictions, frozen=model.without_provenance())
