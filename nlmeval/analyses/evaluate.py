"""An updated model against its frozen one: on subjects that the update never saw, or in folds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from nlmeval.analyses import scores
from nlmeval.analyses.bands import band_disagreement
from nlmeval.analyses.clinical import ClinicalAnswers
from nlmeval.analyses.conclusions import feedback_warnings, pivotal_warnings
from nlmeval.analyses.curves import curve_files
from nlmeval.analyses.diagnostics import with_diagnostics
from nlmeval.analyses.inputs import data_warnings, describe_inputs
from nlmeval.analyses.model_scores import ModelScores, score_model
from nlmeval.analyses.remarks import count_retrospective, count_statuses, retrospective_notes, status_warnings
from nlmeval.base.arrays import Ints
from nlmeval.base.errors import counted
from nlmeval.base.executor import side_by_side
from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.choices import Target
from nlmeval.model.definition import Model
from nlmeval.results.evaluation import EndpointConclusion, Evaluation, FoldRow
from nlmeval.results.records import warning
from nlmeval.results.scores import PARTS, POOLED, WHOLE
from nlmeval.scoring.assessment import assess
from nlmeval.scoring.basis import Judged, judged_rows, undefined_metric
from nlmeval.scoring.criteria import exit_code, judge
from nlmeval.scoring.diagnosis import Diagnosis, diagnose, joined_diagnoses
from nlmeval.scoring.intervals import difference
from nlmeval.scoring.outputs import Scored, joined, scored
from nlmeval.scoring.tables import Scorer, Scores, on_common_rows
from nlmeval.specs.commands import EvaluateSpec
from nlmeval.specs.evidence import Evidence
from nlmeval.specs.recipe import Recipe
from nlmeval.updating.candidate import Candidate
from nlmeval.updating.common_units import in_units_of, with_same_endpoints
from nlmeval.updating.conclusion import Change, Trial, allowing_for_folds, overall
from nlmeval.updating.folds import Edit, Fold, FoldResult, cross_validate, score_rows, trial_in_folds


@immutable
class Side:
    """The frozen or the updated model, with its data and the label that it has earned on them."""

    model: Model
    data: Dataset
    evidence: Evidence


@immutable
class Pool:
    """The update's own subjects, on which the frozen model is scored too, together with the tested ones."""

    others: Dataset
    together: Dataset
    evidence: Evidence


@immutable
class _Variation:
    """What shows how much the update varies between folds."""

    n_folds: int
    one_round: Scored  # the folds' updates, in the first repeat
    of_whole: Judged  # the update itself, on the same subjects


def with_recipe_defaults(spec: EvaluateSpec, updated: Model, recipe: Recipe) -> EvaluateSpec:
    """Score what the frozen model was scored for, unless the user says otherwise, and settle what decides."""
    return spec.with_defaults(recipe.request).for_model(updated).with_basis(updated.is_bound)


def evaluate(frozen: Side, updated: Side, spec: EvaluateSpec, pool: Pool | None = None) -> Evaluation:
    """Score two fixed models on the same rows."""
    spec = with_recipe_defaults(spec, updated.model, Recipe.of(updated.model))
    scorer = scores.scorer_for(updated.data, spec)
    (before, frozen_rows, frozen_diagnosis), (after, updated_rows, updated_diagnosis) = side_by_side(
        partial(_score, frozen, spec, scorer), partial(_score, updated, spec, scorer)
    )
    trial = Trial(frozen_rows, updated_rows, spec.metric)

    def compare() -> Evaluation:
        pooled = [_pooled_scores(frozen.model, before.scored, pool, spec)] if pool else []
        result = _compare(frozen, updated, before, after, trial, scorer, spec, more_scores=pooled)
        diagnoses = {"frozen": frozen_diagnosis, "updated": updated_diagnosis}
        return with_diagnostics(result, updated.model, updated.data, diagnoses)

    models = {"frozen": (frozen.model, frozen.data), "updated": (updated.model, updated.data)}
    result, curves = side_by_side(compare, partial(curve_files, after.scored.predictions, spec, models))
    result = result.with_files(**curves)
    if before.exposure is None or after.exposure is None:
        return result
    return result.updated(bands=band_disagreement(before.exposure, after.exposure) if spec.bands else [])


def _pooled_scores(model: Model, on_tested: Scored, pool: Pool, spec: EvaluateSpec) -> pl.DataFrame:
    """Score the frozen model on both sets of subjects together, with first levels and real forecasts apart."""
    on_others = scored(assess(Engine(model, pool.others), spec, expected=False), spec.by)
    frames = joined([on_tested, on_others]).frames
    scorer = scores.scorer_for(pool.together, spec)
    found = {target: scorer.score(frame) for target, frame in frames.items()}
    table = scores.score_table(scorer, found, model.endpoints, {})
    stratum = pl.col("stratum")
    table = table.filter(stratum.is_in([WHOLE, *PARTS]))
    table = table.with_columns(stratum=(f"{POOLED}, " + stratum).replace(f"{POOLED}, {WHOLE}", POOLED))
    return scores.labelled(table, "frozen", pool.evidence, spec)


def evaluate_in_folds(
    frozen: Side,
    updated: Model,
    candidates: list[Candidate],
    spec: EvaluateSpec,
    people: Ints,
    edit: Edit | None,
    evidence: Evidence = "cross_validated",
) -> Evaluation:
    """Repeat the update inside folds. `candidates` holds the frozen model, or all those that it was chosen among.

    `evidence` is the label of the folds, which is weaker if these subjects shaped what every fold starts from.
    """
    recipe = Recipe.of(updated)
    spec = with_recipe_defaults(spec, updated, recipe)
    like, *rivals = with_same_endpoints([Candidate(frozen.model, frozen.data), *candidates])
    candidates = [in_units_of(like, each) for each in rivals]
    folds = cross_validate(candidates, recipe, spec, people, edit)
    before = _joined([(each.frozen, each.fold) for each in folds])
    after = _joined([(each.updated, each.fold) for each in folds])
    assert spec.folds is not None
    one_round = _joined([(each.updated, each.fold) for each in folds if each.fold.repeat == 1])
    variation = _Variation(spec.folds, one_round, score_rows(Candidate(updated, frozen.data), spec))
    trial = trial_in_folds(folds, variation.of_whole, spec)
    if recipe.selection:  # each fold chose its own frozen model
        frozen = replace(frozen, evidence=evidence)
    scorer = scores.scorer_for(frozen.data, spec)
    tested = Side(updated, frozen.data, evidence)
    result = _compare(frozen, tested, ModelScores(before, {}), ModelScores(after, {}), trial, scorer, spec, variation)
    rows = [
        FoldRow(
            repeat=each.fold.repeat,
            fold=each.fold.number,
            n_subjects=frozen.data.count_people(each.fold.tested),
            model=candidates[each.fold.candidate].model.name,
            outcome=each.outcome,
        )
        for each in folds
    ]
    outcomes = Counter(each.outcome for each in folds)
    remarks = list(result.remarks)
    if n_failed := outcomes["update failed"]:
        text = f"The update failed in {counted(n_failed, 'fold')}, where the frozen model stands in for it."
        remarks.append(warning(text, shareable=True))
    result = result.updated(fold_outcomes=dict(outcomes), allows_for_folds=True, remarks=remarks)
    result = with_diagnostics(result, updated, frozen.data, _diagnoses_in_folds(folds, frozen.data, spec.seed))
    return result.with_files(folds=FoldRow.frame(rows))


def _diagnoses_in_folds(folds: list[FoldResult], data: Dataset, seed: int) -> dict[str, Diagnosis | None]:
    """Join those of the first repeat, so that each level comes once, from the update that never saw its subject."""
    first = [each for each in folds if each.fold.repeat == 1]
    levels = [np.flatnonzero(each.fold.tested[data.subject[data.is_level]]) for each in first]
    return {
        "frozen": joined_diagnoses([each.frozen_diagnosis for each in first], levels, seed),
        "updated": joined_diagnoses([each.updated_diagnosis for each in first], levels, seed),
    }


def _score(side: Side, spec: EvaluateSpec, scorer: Scorer) -> tuple[ModelScores, pl.DataFrame, Diagnosis | None]:
    assessment, rows = score_model(Engine(side.model, side.data), spec, scorer)
    return rows, judged_rows(assessment, rows.scored, spec), diagnose(assessment)


def _joined(parts: Iterable[tuple[Scored, Fold]]) -> Scored:
    """Join the folds' tables, and mark each prediction with its fold."""
    marked = [
        replace(rows, predictions=rows.predictions.with_columns(repeat=fold.repeat, fold=fold.number))
        for rows, fold in parts
    ]
    return joined(marked)


def _compare(
    frozen: Side,
    updated: Side,
    before: ModelScores,
    after: ModelScores,
    trial: Trial,
    scorer: Scorer,
    spec: EvaluateSpec,
    variation: _Variation | None = None,
    more_scores: Sequence[pl.DataFrame] = (),
) -> Evaluation:
    """Both models' scores on the rows that both have, their paired differences, and the conclusion."""
    endpoints = frozen.model.endpoints
    old: dict[Target, Scores] = {}
    new: dict[Target, Scores] = {}
    for target in spec.targets:
        old_rows, new_rows = on_common_rows([before.scored.frames[target], after.scored.frames[target]])
        old[target] = scorer.score(old_rows)
        new[target] = scorer.score(new_rows)
    of_frozen = scores.labelled(
        scores.score_table(scorer, old, endpoints, before.expected), "frozen", frozen.evidence, spec
    )
    of_updated = scores.labelled(
        scores.score_table(scorer, new, endpoints, after.expected), "updated", updated.evidence, spec
    )
    table = pl.concat([of_frozen, of_updated, *more_scores])
    paired = {target: _differences(scorer, new[target], old[target], target, variation) for target in spec.targets}
    differences = pl.concat(
        scorer.table(each, endpoints, target, {}, differences=True) for target, each in paired.items()
    ).drop("expected_lower", "expected_upper")
    predictions = pl.concat(
        [
            scores.labelled(before.scored.predictions, "frozen", frozen.evidence, spec),
            scores.labelled(after.scored.predictions, "updated", updated.evidence, spec),
        ]
    )
    changes = trial.changes(scorer)
    conclusions = _conclusions(changes, endpoints, spec)
    pivotal = trial.pivotal_subjects(scorer, changes, spec.seed)
    remarks = (
        data_warnings(updated.data) + feedback_warnings(updated.data, spec) + pivotal_warnings(pivotal, "conclusion")
    )
    criteria = judge(spec.require, of_updated.filter(target=spec.primary))
    score_fields, left_out = scores.describe_scores(table, updated.data, spec)
    n_retrospective = count_retrospective(predictions, spec)
    result = Evaluation(
        **describe_inputs(updated.model, updated.data),
        **score_fields,
        options=spec,
        criteria=criteria,
        exit_code=exit_code(criteria),
        statuses=count_statuses(predictions),
        n_retrospective=n_retrospective,
        frozen_name=frozen.model.name,
        update=Recipe.of(updated.model).kind,
        evidence=spec.judged_evidence(updated.evidence),
        earned={"frozen": frozen.evidence, "updated": updated.evidence},
        conclusions=conclusions,
        conclusion=overall(changes.values()),
        hangs_on=pivotal,
        remarks=remarks + left_out + status_warnings(predictions) + retrospective_notes(n_retrospective),
    )
    both = {"frozen": (before, frozen.evidence), "updated": (after, updated.evidence)}
    result = ClinicalAnswers.of(both, Candidate(frozen.model, frozen.data), scorer, spec).added_to(result)
    in_file_order = predictions.sort("line", maintain_order=True)
    return result.with_files(scores=table, predictions=in_file_order, differences=differences)


def _differences(scorer: Scorer, new: Scores, old: Scores, target: Target, variation: _Variation | None) -> Scores:
    """Give updated less frozen, for every stratum and metric."""
    changes = {
        stratum: {name: difference(score, old[stratum][name]) for name, score in metrics.items()}
        for stratum, metrics in new.items()
    }
    if variation is None:
        return changes
    one_round = scorer.score(variation.one_round.frames[target])
    of_whole = scorer.score(variation.of_whole.frames[target])
    for stratum, metrics in changes.items():
        for name, change in metrics.items():
            instability = difference(one_round[stratum][name], of_whole[stratum][name])
            metrics[name] = allowing_for_folds(change, instability, variation.n_folds)
    return changes


def _conclusions(
    changes: dict[int, Change], endpoints: tuple[str, ...], spec: EvaluateSpec
) -> list[EndpointConclusion]:
    conclusions = [
        EndpointConclusion(
            endpoint=endpoints[endpoint],
            target=spec.judged_target,
            metric=spec.metric,
            frozen=change.frozen,
            updated=change.updated,
            change=change.distance.estimate,
            lower=change.lower,
            upper=change.upper,
            conclusion=change.conclusion,
        )
        for endpoint, change in changes.items()
    ]
    if all(each.change is None for each in conclusions):
        raise undefined_metric(spec.metric)
    return conclusions
