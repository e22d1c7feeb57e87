"""`evaluate`: the only step that may use held-out subjects."""

from nlmeval.analyses import evaluate as analysis
from nlmeval.analyses.evaluate import Pool, Side
from nlmeval.analyses.scores import require_strata
from nlmeval.base import spelling
from nlmeval.base.arrays import Bools
from nlmeval.base.errors import InputError, RuleError, counted
from nlmeval.data.inputs import Inputs
from nlmeval.model.definition import Model
from nlmeval.results.evaluation import Evaluation
from nlmeval.results.records import note
from nlmeval.specs.commands import EvaluateSpec
from nlmeval.specs.groups import Refitting
from nlmeval.specs.recipe import Recipe
from nlmeval.study import rules
from nlmeval.study.enrolment import Enrolment
from nlmeval.study.entry import Subjects, Usage
from nlmeval.study.history import union
from nlmeval.study.recording import Destination, Recorder
from nlmeval.updating.edits import retyped
from nlmeval.updating.folds import Edit
from nlmeval.updating.refitting import free_in
from nlmeval.updating.selection import Candidate


def evaluate(destination: Destination, inputs: Inputs, spec: EvaluateSpec) -> Evaluation:
    updated = inputs.model
    frozen = updated.frozen
    if frozen is None:
        score = spelling.command("score-frozen", updated.argument, inputs.data_argument, {}, destination.root)
        raise RuleError(
            f"{updated.document.source} is not an updated model: it has no provenance, so there is nothing to compare.",
            f"score it with `{score}`, or give `evaluate` the model that `recalibrate` or `refit` made.",
        )
    recipe = Recipe.of(updated)
    spec = analysis.with_recipe_defaults(spec, updated, recipe)
    require_strata(inputs.data, spec)
    with Recorder.open(destination, inputs) as study:
        enrolment = study.enrolment
        if spec.folds:
            subjects = enrolment.unsealed() & enrolment.has_levels
            rules.require_unseen(enrolment, frozen, subjects, in_folds=True)
        else:
            subjects = _unseen_subjects(enrolment, updated)

        def analyse() -> tuple[Evaluation, Usage]:
            how = _in_folds if spec.folds else _on_unseen
            origin = enrolment.history.origin(updated.content_hash)
            usage = Usage(
                subjects=Subjects(scored=enrolment.numbers(subjects)), parents=[origin.step] if origin else []
            )
            return how(enrolment, frozen, recipe, subjects, spec), usage

        return study.record(spec, subjects, analyse)


def _unseen_subjects(enrolment: Enrolment, updated: Model) -> Bools:
    """The held-out subjects if the data has any, and otherwise everyone."""
    history = enrolment.history
    sealed = enrolment.among(history.sealed) & enrolment.has_levels
    subjects = sealed if sealed.any() else enrolment.has_levels
    if not subjects.any():
        raise InputError(f"{enrolment.inputs.data.source}: has no levels to score.")
    rules.require_unseen(enrolment, updated, subjects)
    present = enrolment.numbers(sealed)
    sealed_together = union(entry.subjects.sealed for entry in history.entries if entry.subjects.sealed & present)
    if n_absent := len(sealed_together - present):
        text = f"{counted(n_absent, 'held-out subject')} of the same split are not in this data."
        enrolment.notes.append(note(text, shareable=True))
    if n_new := int((enrolment.has_levels & ~subjects & (enrolment.people > history.n_people)).sum()):
        text = f"{counted(n_new, 'subject')} new to the study left out: this look is at its held-out set."
        enrolment.notes.append(note(text, shareable=True))
    return subjects


def _on_unseen(enrolment: Enrolment, frozen: Model, recipe: Recipe, subjects: Bools, spec: EvaluateSpec) -> Evaluation:
    inputs = enrolment.inputs
    updated = inputs.model
    for_frozen = inputs.for_model(frozen)
    before = Side(frozen, for_frozen.data_of(subjects), rules.frozen_evidence(enrolment, frozen, subjects))
    after = Side(updated, inputs.data_of(subjects), rules.held_out_evidence(enrolment, updated, subjects))
    pool = None
    updated_on = rules.informed(enrolment, updated) & ~rules.informed(enrolment, frozen) & ~subjects
    if updated_on.any():
        evidence = "selected" if recipe.selection else rules.frozen_evidence(enrolment, frozen, updated_on)
        pool = Pool(for_frozen.data_of(updated_on), for_frozen.data_of(updated_on | subjects), evidence)
    looks = 1 + enrolment.history.looks_at(enrolment.numbers(subjects))
    return analysis.evaluate(before, after, spec, pool).updated(looks=looks)


def _in_folds(enrolment: Enrolment, frozen: Model, recipe: Recipe, subjects: Bools, spec: EvaluateSpec) -> Evaluation:
    inputs = enrolment.inputs
    models = recipe.selection.load_models() if recipe.selection else [frozen]
    for model in models:
        rules.require_unseen(enrolment, model, subjects, in_folds=True)
    candidates = [Candidate(model, inputs.for_model(model).data_of(subjects)) for model in models]
    before = Side(frozen, inputs.data_of(subjects), rules.frozen_evidence(enrolment, frozen, subjects))
    edit = None
    if edited := recipe.edited_model():
        _require_repeatable(frozen, edited, recipe)
        edit = Edit(frozen.content_hash, Candidate(edited, inputs.for_model(edited).data_of(subjects)))
    return analysis.evaluate_in_folds(before, inputs.model, candidates, spec, enrolment.people[subjects], edit)


def _require_repeatable(frozen: Model, edited: Model, recipe: Recipe) -> None:
    free = free_in(edited, recipe.procedure.part(Refitting).free)
    if typed := retyped(frozen, edited, free):
        raise RuleError(
            f"the edit gave {', '.join(typed)} a new value that was not estimated. It may have come from these "
            "subjects, and every fold would keep it, so the folds would be a fit.",
            "free it in the refit, mark it `fixed: true` if it comes from elsewhere, or evaluate on a hold-out.",
        )
