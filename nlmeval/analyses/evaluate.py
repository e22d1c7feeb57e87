"""An updated model against its frozen one: on subjects that the update never saw, or in folds."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nlmeval.analyses import scores
from nlmeval.analyses.remarks import count_retrospective, count_statuses, retrospective_notes, status_warnings
from nlmeval.analyses.scores import ModelScores
from nlmeval.base.arrays import Ints
from nlmeval.base.errors import counted
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.choices import Target
from nlmeval.model.definition import Model
from nlmeval.prediction.exposure import band_disagreement, exposures
from nlmeval.results.base import data_warnings, describe_inputs
from nlmeval.results.evaluation import Conclusion, EndpointConclusion, Evaluation, FoldRow
from nlmeval.results.records import warning
from nlmeval.results.scores import WHOLE
from nlmeval.scoring.assessment import assess
from nlmeval.scoring.bootstrap import interval
from nlmeval.scoring.criteria import exit_code, judge
from nlmeval.scoring.outputs import Scored, joined, scored
from nlmeval.scoring.tables import Score, Scorer, Scores, difference, on_common_rows, shortfall
from nlmeval.specs.commands import EvaluateSpec
from nlmeval.specs.evidence import Evidence
from nlmeval.specs.groups import Judging
from nlmeval.specs.recipe import Recipe
from nlmeval.updating.folds import Edit, Fold, cross_validate
from nlmeval.updating.selection import Candidate, undefined_metric

_ROUNDING = 1e-9  # relative; an update that cannot move a metric still changes its last digits


@dataclass(frozen=True)
class Side:
    """The frozen or the updated model, with its data and the label that it has earned on them."""

    model: Model
    data: Dataset
    evidence: Evidence


@dataclass(frozen=True)
class Pool:
    """The update's own subjects, on which the frozen model is scored too, together with the tested ones."""

    others: Dataset
    together: Dataset
    evidence: Evidence


def with_recipe_defaults(spec: EvaluateSpec, updated: Model, recipe: Recipe) -> EvaluateSpec:
    """Unless the user says otherwise, an update is judged on what it was made for."""
    judging = Judging(primary_metric=recipe.default_metric)
    return spec.with_defaults(recipe.request).with_defaults(judging).for_model(updated)


def evaluate(frozen: Side, updated: Side, spec: EvaluateSpec, pool: Pool | None = None) -> Evaluation:
    """Score two fixed models on the same rows."""
    spec = with_recipe_defaults(spec, updated.model, Recipe.of(updated.model))
    scorer = scores.scorer_for(updated.data, spec)
    before = scores.score_model(Engine(frozen.model, frozen.data), spec, scorer)[1]
    after = scores.score_model(Engine(updated.model, updated.data), spec, scorer)[1]
    pooled = [_pooled_scores(frozen.model, before.scored, pool, spec)] if pool else []
    result = _compare(frozen, updated, before, after, scorer, spec, pooled)
    if not spec.auc:
        return result
    sides = {"frozen": frozen, "updated": updated}
    areas = {name: exposures(side.model, side.data, spec, spec.auc, spec.bands) for name, side in sides.items()}
    exposure = pl.concat(scores.labelled(areas[name], name, side.evidence, spec) for name, side in sides.items())
    bands = band_disagreement(areas["frozen"], areas["updated"]) if spec.bands else []
    return result.updated(bands=bands).with_files(exposure=exposure)


def _pooled_scores(model: Model, on_tested: Scored, pool: Pool, spec: EvaluateSpec) -> pl.DataFrame:
    on_others = scored(assess(Engine(model, pool.others), spec, expected=False), spec.by)
    frames = joined([on_tested, on_others]).frames
    scorer = scores.scorer_for(pool.together, spec)
    found = {target: scorer.score(frame.select(pl.exclude("^stratum .*$"))) for target, frame in frames.items()}
    table = scores.score_table(scorer, found, model.endpoints, {}).with_columns(stratum=pl.lit("pooled"))
    return scores.labelled(table, "frozen", pool.evidence, spec)


def evaluate_in_folds(
    frozen: Side, updated: Model, candidates: list[Candidate], spec: EvaluateSpec, people: Ints, edit: Edit | None
) -> Evaluation:
    """Repeat the update inside folds. `candidates` holds the frozen model, or all those that it was chosen among."""
    recipe = Recipe.of(updated)
    spec = with_recipe_defaults(spec, updated, recipe)
    folds = cross_validate(candidates, recipe, spec, people, edit)
    before = ModelScores(joined([_tagged(each.frozen, each.fold) for each in folds]), {})
    after = ModelScores(joined([_tagged(each.updated, each.fold) for each in folds]), {})
    if recipe.selection:  # each fold chose its own frozen model
        frozen = replace(frozen, evidence="cross_validated")
    scorer = scores.scorer_for(frozen.data, spec)
    result = _compare(frozen, Side(updated, frozen.data, "cross_validated"), before, after, scorer, spec, [])
    rows = [
        FoldRow(
            repeat=each.fold.repeat,
            fold=each.fold.number,
            n_subjects=int(each.fold.tested.sum()),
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
    return result.updated(fold_outcomes=dict(outcomes), remarks=remarks).with_files(folds=FoldRow.frame(rows))


def _tagged(rows: Scored, fold: Fold) -> Scored:
    return replace(rows, predictions=rows.predictions.with_columns(repeat=fold.repeat, fold=fold.number))


def _compare(
    frozen: Side,
    updated: Side,
    before: ModelScores,
    after: ModelScores,
    scorer: Scorer,
    spec: EvaluateSpec,
    more_scores: list[pl.DataFrame],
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
    changes = {target: _differences(new[target], old[target]) for target in spec.targets}
    differences = scores.score_table(scorer, changes, endpoints, {}).drop("expected_lower", "expected_upper")
    predictions = pl.concat(
        [
            scores.labelled(before.scored.predictions, "frozen", frozen.evidence, spec),
            scores.labelled(after.scored.predictions, "updated", updated.evidence, spec),
        ]
    )
    conclusions = _conclusions(old[spec.primary], new[spec.primary], endpoints, spec)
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
        evidence=spec.evidence(spec.primary, updated.evidence),
        conclusions=conclusions,
        conclusion=_overall(conclusions),
        remarks=data_warnings(updated.data)
        + left_out
        + status_warnings(predictions)
        + retrospective_notes(n_retrospective),
    )
    in_file_order = predictions.sort("line", maintain_order=True)
    return result.with_files(scores=table, predictions=in_file_order, differences=differences)


def _differences(new: Scores, old: Scores) -> Scores:
    return {
        stratum: {name: difference(score, old[stratum][name]) for name, score in metrics.items()}
        for stratum, metrics in new.items()
    }


def _conclusions(old: Scores, new: Scores, endpoints: tuple[str, ...], spec: EvaluateSpec) -> list[EndpointConclusion]:
    metric = spec.primary_metric
    assert metric is not None
    conclusions = [
        _conclude(endpoints[endpoint], metric, old[endpoint, label][metric], new[endpoint, label][metric], spec)
        for endpoint, label in new
        if label == WHOLE
    ]
    if all(each.change is None for each in conclusions):
        raise undefined_metric(metric)
    return conclusions


def _conclude(endpoint: str, metric: str, old: Score, new: Score, spec: EvaluateSpec) -> EndpointConclusion:
    """Better, or worse, only if the interval of the change in the distance from the ideal leaves out zero."""
    change = difference(shortfall(metric, new), shortfall(metric, old))
    lower, upper = interval(change.resampled, spec.confidence, change.n_subjects)
    rounding = _ROUNDING * np.nan_to_num(abs(old.estimate))
    conclusion: Conclusion = "no demonstrable difference"
    if upper < -rounding:
        conclusion = "better"
    elif lower > rounding:
        conclusion = "worse"
    return EndpointConclusion(
        endpoint=endpoint,
        target=spec.primary,
        metric=metric,
        frozen=old.estimate,
        updated=new.estimate,
        change=change.estimate,
        lower=lower,
        upper=upper,
        conclusion=conclusion,
    )


def _overall(conclusions: list[EndpointConclusion]) -> Conclusion:
    """Harm to any endpoint outranks a gain in another."""
    found = {each.conclusion for each in conclusions}
    if "worse" in found:
        return "worse"
    return "better" if "better" in found else "no demonstrable difference"
