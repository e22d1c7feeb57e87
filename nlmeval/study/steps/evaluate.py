"""`evaluate`: the only step that may use held-out subjects."""

from itertools import takewhile

from nlmeval.analyses import evaluate as analysis
from nlmeval.analyses.best_set import with_best_set
from nlmeval.analyses.evaluate import Pool, Side
from nlmeval.analyses.scores import settled
from nlmeval.base import spelling
from nlmeval.base.arrays import Bools
from nlmeval.base.errors import InputError, RuleError, counted
from nlmeval.data.inputs import Inputs
from nlmeval.model.definition import Model
from nlmeval.results.evaluation import Evaluation
from nlmeval.results.records import note
from nlmeval.specs.commands import EvaluateSpec
from nlmeval.specs.evidence import SHAPED_BY_OUTCOMES, Evidence, weakest
from nlmeval.specs.groups import Refitting
from nlmeval.specs.recipe import Recipe
from nlmeval.study import rules
from nlmeval.study.best_set import comparison_behind, rivals_of
from nlmeval.study.development import ancestors
from nlmeval.study.enrolment import Enrolment
from nlmeval.study.entry import Subjects, Usage
from nlmeval.study.history import union
from nlmeval.study.labels import Labels
from nlmeval.study.looks import REVISED, texts_to_keep
from nlmeval.study.prior_weights import WeightTrial
from nlmeval.study.recording import Destination, Recorder
from nlmeval.study.steps import participants
from nlmeval.study.typed_numbers import typed_numbers
from nlmeval.updating.candidate import Candidate
from nlmeval.updating.folds import Edit
from nlmeval.updating.refitting import free_in


def evaluate(destination: Destination, inputs: Inputs, spec: EvaluateSpec) -> Evaluation:
    """Set an updated model against its frozen one, on subjects that it never saw or in folds."""
    updated = inputs.model
    if updated.frozen is None:
        score = spelling.command("score-frozen", updated.argument, inputs.data_argument, {}, destination.root)
        raise RuleError(
            f"{updated.document.source} is not an updated model: it has no provenance, so there is nothing to compare.",
            f"score it with `{score}`, or give `evaluate` the model that `recalibrate` or `refit` made.",
        )
    recipe = Recipe.of(updated)
    spec = analysis.with_recipe_defaults(spec, updated, recipe)
    scoring = settled(spec, inputs)
    frozen = inputs.for_model(updated.frozen)
    participants.require_columns([inputs], spec)
    with Recorder.open(destination, inputs) as study:
        enrolment = study.enrolment
        history = enrolment.history
        labels = Labels(enrolment)
        comparison = comparison_behind(history, frozen.model, spec) if spec.best_set else None
        if spec.folds:
            chosen_among = recipe.selection.load_models() if recipe.selection else [frozen.model]
            starts = [inputs.for_model(model) for model in chosen_among]
            subjects = _subjects_for_folds(labels, frozen, starts)
        else:
            starts = []
            subjects = _unseen_subjects(labels)
        trial = WeightTrial.of(labels, spec, subjects, [updated])

        def analyse() -> tuple[Evaluation, Usage]:
            labelled = trial.labelling(scoring, labels)
            columns = spec.describe or participants.inherited_columns(labels)
            if spec.folds:
                result = _in_folds(labels, frozen, starts, subjects, labelled)
                result = participants.with_open_subjects(result, labels, [inputs], subjects, columns)
            else:
                result = _on_unseen(labels, frozen, subjects, labelled)
                result = participants.with_tested_subjects(result, labels, subjects, columns)
            if comparison and (rivals := rivals_of(labels, frozen, comparison, subjects)):
                result = with_best_set(result, Candidate(updated, inputs.data_of(subjects)), rivals, labelled)
            if not history.of("score-frozen", "compare"):
                result = result.with_files(frozen=frozen.model)
            origin = history.origin(updated.content_hash)
            usage = Usage(
                subjects=Subjects(scored=enrolment.numbers(subjects)),
                parents=[origin.step] if origin else [],
                also_named=ancestors([updated]),
                model_texts=texts_to_keep(history, [frozen.model, updated]),
                built_on=labels.built_on(),
            )
            return labels.explained(result), usage

        development = labels.development_identity(subjects)
        also = trial.identity([development, comparison.step] if comparison else development)
        return trial.noted(study.record(spec, subjects, analyse, also=also))


def _unseen_subjects(labels: Labels) -> Bools:
    """Choose among the subjects that the update was not estimated from, and count the rest."""
    enrolment = labels.enrolment
    inputs = enrolment.inputs
    if not enrolment.has_levels.any():
        raise InputError(f"{inputs.data.source}: has no levels to score.")
    own = rules.informed(enrolment, inputs.model) & enrolment.has_levels
    outside = enrolment.has_levels & ~own
    built_on = labels.development(inputs)
    if not outside.any() or (not (outside & ~built_on).any() and (own & ~built_on).any()):
        rules.require_unseen(enrolment, inputs.model, own)
    subjects = labels.external(outside, inputs)
    sealed = enrolment.among(enrolment.history.sealed) & subjects
    if own.any() or sealed.any():
        best = _best_test(labels, subjects, sealed)
        labels.count("subjects left out because the study had already seen their outcomes", subjects & ~best)
        subjects = best
    if (subjects & ~sealed).any():  # with a hold-out alone, the other side of the split needs no mention
        labels.count("subjects left out because the update was estimated from them", own)
    _note_absent(enrolment, sealed & subjects)
    return subjects


def _best_test(labels: Labels, outside: Bools, sealed: Bools) -> Bools:
    """In a file that has grown, prefer those whom nothing has scored, and then those that the update cannot know."""
    enrolment = labels.enrolment
    unknown = outside & ~labels.seen_before(enrolment.inputs)
    if not (unknown & ~sealed).any():
        return sealed if sealed.any() else outside
    # Looks at this very file do not count, so that every update is judged on the same subjects of it.
    evaluations = [entry for entry in enrolment.history.of("evaluate") if not entry.options["folds"]]
    earlier = takewhile(lambda entry: entry.data.hash != enrolment.inputs.data.hash, evaluations)
    unspent = unknown & ~enrolment.among(union(entry.subjects.scored for entry in earlier))
    return unspent if (unspent & ~sealed).any() else unknown


def _note_absent(enrolment: Enrolment, sealed: Bools) -> None:
    present = enrolment.numbers(sealed)
    splits = (entry.subjects.sealed for entry in enrolment.history.entries if entry.subjects.sealed & present)
    if n_absent := len(union(splits) - enrolment.numbers(enrolment.has_levels)):
        text = f"{counted(n_absent, 'held-out subject')} of the same split are not in this data."
        enrolment.notes.append(note(text, shareable=True))


def _frozen_evidence(labels: Labels, frozen: Inputs, subjects: Bools) -> Evidence:
    """The frozen model is at least as old as its update, which also remembers whether it was a revision."""
    updated = labels.enrolment.inputs.model
    evidence = labels.frozen(frozen, subjects, by_step=labels.history.first_named(updated.content_hash))
    was_revised = (labels.looks.in_provenance(updated, REVISED) & subjects).any()
    return weakest(evidence, "revised_after_look") if was_revised else evidence


def _on_unseen(labels: Labels, frozen: Inputs, subjects: Bools, spec: EvaluateSpec) -> Evaluation:
    enrolment = labels.enrolment
    inputs = enrolment.inputs
    before = Side(frozen.model, frozen.data_of(subjects), _frozen_evidence(labels, frozen, subjects))
    after = Side(inputs.model, inputs.data_of(subjects), labels.held_out(inputs, subjects))
    pool = None
    shaped_frozen = rules.informed(enrolment, frozen.model) | labels.development(frozen)
    updated_on = rules.informed(enrolment, inputs.model) & ~shaped_frozen & ~subjects
    if updated_on.any():
        together = updated_on | subjects
        evidence = _frozen_evidence(labels.silent(), frozen, together)
        if Recipe.of(inputs.model).selection:
            evidence = weakest(evidence, "selected")
        pool = Pool(frozen.data_of(updated_on), frozen.data_of(together), evidence)
    looks = 1 + enrolment.history.looks_at(enrolment.numbers(subjects))
    return analysis.evaluate(before, after, spec, pool).updated(looks=looks)


def _subjects_for_folds(labels: Labels, frozen: Inputs, starts: list[Inputs]) -> Bools:
    enrolment = labels.enrolment
    rivals = [each for each in starts if each.model.content_hash != frozen.model.content_hash]
    subjects = labels.external(enrolment.unsealed() & enrolment.has_levels, enrolment.inputs, *rivals)
    for each in (frozen, *rivals):
        rules.require_unseen(enrolment, each.model, subjects, in_folds=True)
    recipe = Recipe.of(enrolment.inputs.model)
    if edited := recipe.edited_model():
        rules.require_repeatable(frozen.model, edited, recipe.procedure.part(Refitting))
    return subjects


def _in_folds(labels: Labels, frozen: Inputs, starts: list[Inputs], subjects: Bools, spec: EvaluateSpec) -> Evaluation:
    inputs = labels.enrolment.inputs
    recipe = Recipe.of(inputs.model)
    before = Side(frozen.model, inputs.data_of(subjects), _frozen_evidence(labels, frozen, subjects))
    # Folds repeat the fit and any recorded choice. Whatever else these subjects shaped is the same in every fold.
    named = labels.history.first_named(inputs.model.content_hash)
    earned = [
        before.evidence,
        labels.frozen(inputs, subjects),
        *(labels.frozen(each, subjects, named) for each in starts),
    ]
    weaknesses = [
        each for each in earned if each in SHAPED_BY_OUTCOMES or (each == "selected" and not recipe.selection)
    ]
    edit = None
    if edited := recipe.edited_model():
        edit = Edit(frozen.model.content_hash, Candidate(edited, inputs.for_model(edited).data_of(subjects)))
        if _keeps_typed_numbers(labels, frozen.model, edited, subjects):
            weaknesses.append("revised_after_look")
    candidates = [Candidate(each.model, each.data_of(subjects)) for each in starts]
    people = labels.enrolment.people[subjects]
    evidence = weakest("cross_validated", *weaknesses)
    return analysis.evaluate_in_folds(before, inputs.model, candidates, spec, people, edit, evidence)


def _keeps_typed_numbers(labels: Labels, frozen: Model, edited: Model, subjects: Bools) -> bool:
    named = labels.history.first_named(edited.content_hash)
    if not (labels.looks.seen(before=named) & subjects).any():
        return False
    refitting = Recipe.of(labels.enrolment.inputs.model).procedure.part(Refitting)
    free = {each.name for each in free_in(edited, refitting.free)}
    has_prior = refitting.prior or refitting.prior_width is not None
    typed = typed_numbers(labels.history, named, frozen, edited, free, has_prior)
    if typed:
        labels.warn(
            f"The edit set {', '.join(typed)} after a look at these subjects, and no fold can undo that. Free it "
            "without a prior, or evaluate on other subjects."
        )
    return bool(typed)
