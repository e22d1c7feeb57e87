"""Cross-validation of a whole update, with any selection and advice that led to it, over folds of subjects."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base import spelling
from nlmeval.base.arrays import Bools, Ints
from nlmeval.base.errors import InputError, NlmevalError, NumericalError, counted
from nlmeval.base.executor import repetitions
from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.estimation.free import with_values
from nlmeval.estimation.refit import refit
from nlmeval.model.definition import Model
from nlmeval.prediction.inference import lacks_residual_error
from nlmeval.prediction.simulation import stream
from nlmeval.results.evaluation import FoldOutcome
from nlmeval.scoring.assessment import Assessment, assess, one_step_ahead
from nlmeval.scoring.basis import Judged, judged_rows
from nlmeval.scoring.bootstrap import Resamples
from nlmeval.scoring.diagnosis import Diagnosis, diagnose
from nlmeval.scoring.outputs import scored
from nlmeval.scoring.points import assess_points
from nlmeval.scoring.shared_rows import has_metric, on_shared_rows
from nlmeval.scoring.stepwise import with_stepwise
from nlmeval.scoring.tables import Scorer
from nlmeval.specs.advice import UpdateSpec, advised_update
from nlmeval.specs.commands import EvaluateSpec, RecalibrateSpec, RefitSpec
from nlmeval.specs.groups import Aiming, Scoring, Weighting
from nlmeval.specs.recipe import Recipe, Selection
from nlmeval.specs.request import INDIVIDUAL_TARGETS, Request
from nlmeval.updating.candidate import Candidate
from nlmeval.updating.conclusion import Folds, Trial
from nlmeval.updating.recalibration import recalibrate
from nlmeval.updating.refitting import prepared
from nlmeval.updating.selection import Contest
from nlmeval.verdict.judgement import judge


class Fold(NamedTuple):
    repeat: int
    number: int
    tested: Bools  # [subject]
    candidate: int = 0  # the frozen model that it starts from


@immutable
class FoldResult:
    fold: Fold
    frozen: Judged
    updated: Judged
    outcome: FoldOutcome
    # In the first repeat, which tests each subject once.
    frozen_diagnosis: Diagnosis | None = None
    updated_diagnosis: Diagnosis | None = None


@immutable
class Edit:
    """The user's edit of one of the candidates, from which a refit starts."""

    of: str  # that candidate's content hash
    edited: Candidate


def cross_validate(
    candidates: list[Candidate], recipe: Recipe, spec: EvaluateSpec, people: Ints, edit: Edit | None = None
) -> list[FoldResult]:
    """Every subject must have a level. Subjects with the same number in `people` are one person, and share a fold."""
    folds = _draw_folds(spec, people)
    if recipe.selection:
        folds = _with_winners(folds, candidates, recipe.selection, spec)
    results = repetitions(_FoldTask(candidates, recipe, spec, edit), folds, "folds")
    if all(result.outcome == "update failed" for result in results):
        raise NumericalError("the update failed in every fold.", "use more folds, or a smaller update.")
    return results


def trial_in_folds(results: list[FoldResult], of_whole: Judged, spec: EvaluateSpec) -> Trial:
    """Gather the rows that decide. `of_whole` holds those of the update itself, on all the folds' subjects."""
    assert spec.folds is not None
    one_round = pl.concat(each.updated.deciding for each in results if each.fold.repeat == 1)
    return Trial(
        frozen=pl.concat(each.frozen.deciding for each in results),
        updated=pl.concat(each.updated.deciding for each in results),
        metric=spec.metric,
        folds=Folds(spec.folds, one_round, of_whole.deciding),
    )


def _draw_folds(spec: EvaluateSpec, people: Ints) -> list[Fold]:
    assert spec.folds is not None
    _, first_subject, person = np.unique(people, return_index=True, return_inverse=True)
    n_people = len(first_subject)
    # People are counted in the data's order, so that folds do not depend on when the study met them.
    person = np.argsort(np.argsort(first_subject))[person]
    if spec.folds > n_people:
        fault = f"{spelling.option('folds', spec.folds)}: is more than the {counted(n_people, 'subject')} here."
        raise InputError(fault, "each fold needs one.")
    folds = []
    for repeat in range(spec.repeats):
        fold_of = stream(spec.seed, "folds", repeat).permutation(n_people)[person] % spec.folds
        folds += [Fold(repeat + 1, number + 1, fold_of == number) for number in range(spec.folds)]
    return folds


def _with_winners(folds: list[Fold], candidates: list[Candidate], selection: Selection, like: Request) -> list[Fold]:
    """Frozen predictions do not depend on the fold, so they are made once and ranked on each training set."""
    request = like.retargeted(selection.request).part(Scoring).with_defaults(selection.goals or Aiming())
    frames = {}
    for position, candidate in enumerate(candidates):
        engine = Engine(*candidate)
        if lacks_residual_error(engine):
            if request.primary in INDIVIDUAL_TARGETS:
                continue
            frame = assess_points(engine, request).primary_rows.frame()
        elif selection.one_step_ahead:
            frame = one_step_ahead(engine, request).primary_rows.frame()
        else:
            frame = assess(engine, request, expected=False, levels_only=True).primary_rows.frame()
        deciding = frame if selection.all_endpoints else frame.filter(pl.col("endpoint") == pl.col("endpoint").min())
        frames[str(position)] = deciding
    data = candidates[0].data
    ids = data.by_person().ids
    scorer = Scorer(ids, Resamples.draw(len(ids), like.seed, 1), selection.weight, like.confidence)
    training = np.column_stack([~fold.tested[data.first_courses] for fold in folds])
    ranked = {name: frame for name, frame in on_shared_rows(frames).items() if has_metric(frame, selection.metric)}
    winners = Contest(ranked, selection.metric).winners(scorer, training)
    return [fold._replace(candidate=int(winner)) for fold, winner in zip(folds, winners, strict=True)]


def score_rows(candidate: Candidate, spec: EvaluateSpec) -> Judged:
    """Score a model without expected ranges, which no set of folds has."""
    return _judged(assess(Engine(*candidate), spec, expected=False), spec)


def _judged(assessment: Assessment, spec: EvaluateSpec) -> Judged:
    tables = scored(assessment, spec.by)
    return Judged(tables.predictions, tables.frames, judged_rows(assessment, tables, spec))


@immutable
class _FoldTask:
    candidates: list[Candidate]
    recipe: Recipe
    spec: EvaluateSpec
    edit: Edit | None

    def __call__(self, fold: Fold) -> FoldResult:
        frozen = self.candidates[fold.candidate]
        before, frozen_diagnosis = self._score(frozen, fold)
        updated, outcome = self._update(frozen, fold)
        after, updated_diagnosis = self._score(updated, fold) if updated else (before, frozen_diagnosis)
        return FoldResult(fold, before, after, outcome, frozen_diagnosis, updated_diagnosis)

    def _update(self, frozen: Candidate, fold: Fold) -> tuple[Candidate | None, FoldOutcome]:
        if self.edit and self.edit.of != frozen.model.content_hash:
            return None, "another model chosen"
        model, data = self.edit.edited if self.edit else frozen
        training = data.take(np.flatnonzero(~fold.tested))
        try:
            # Every fold uses the approximation that the whole cohort needs, even one without a censored level.
            updated = repeat_update(self.recipe, model, training, self.spec, laplace=bool(data.censored.any()))
        except NlmevalError:  # an analyst would be left with the frozen model, so that is what is scored
            return None, "update failed"
        return (Candidate(updated, data), "updated") if updated else (None, "no update advised")

    def _score(self, candidate: Candidate, fold: Fold) -> tuple[Judged, Diagnosis | None]:
        tested = Candidate(candidate.model, candidate.data.take(np.flatnonzero(fold.tested)))
        if fold.repeat > 1:
            return score_rows(tested, self.spec), None
        assessment = with_stepwise(assess(Engine(*tested), self.spec))
        return _judged(assessment, self.spec), diagnose(assessment)


def repeat_update(recipe: Recipe, model: Model, data: Dataset, like: Request, laplace: bool) -> Model | None:
    """The model that the recipe makes of these data, without provenance; None if the advice is not to update."""
    request = like.retargeted(recipe.request).replace(targets=recipe.request.primary)
    update: UpdateSpec | None
    if recipe.advised:
        judgement = judge(Engine(model, data), tuple(recipe.advised.by), recipe.advised.margin, request.seed)
        update = advised_update(judgement.advice, judgement.free, request)
    elif recipe.kind == "refit":
        update = recipe.procedure.part(RefitSpec)
    else:
        update = recipe.procedure.part(RecalibrateSpec)
    if update is None:
        return None
    update = update.with_defaults(request).with_defaults(Weighting(weight=recipe.weight))
    if recipe.format == 1:
        update = update.as_formerly()
    if isinstance(update, RecalibrateSpec):
        return recalibrate(model, data, update).model
    model, data = prepared(model, data, update.free)
    fit = refit(model, data, update.free, update.prior, update.prior_width, update.estimator, update.seed, laplace)
    return Model.from_content(with_values(model, fit.free, fit.values), model.document.source)
