"""`recalibrate` and `refit`: each makes a model that remembers where it came from."""

from collections.abc import Sequence
from typing import TypeVar

import polars as pl

from nlmeval import __version__
from nlmeval.analyses.bound_models import require_unbound
from nlmeval.base.arrays import Bools
from nlmeval.base.errors import InputError, RuleError
from nlmeval.data.dataset import Dataset
from nlmeval.data.inputs import Inputs
from nlmeval.identity.groups import group_of
from nlmeval.model.definition import Model
from nlmeval.model.loading import load_model
from nlmeval.model.schema import FORMAT_VERSION, SubjectGroup
from nlmeval.results.updates import FailedRefit, Recalibration, Refit, Update
from nlmeval.specs.commands import RecalibrateSpec, RefitSpec, ScoreSpec
from nlmeval.specs.groups import Recalibrating, Refitting, Scoring, Weighting
from nlmeval.specs.recipe import AdviceTaken, ModelContent, Recipe, Selection
from nlmeval.specs.request import Targeting
from nlmeval.specs.values import Json
from nlmeval.study import rules
from nlmeval.study.entry import Entry, Subjects, Usage
from nlmeval.study.history import History
from nlmeval.study.labels import Labels
from nlmeval.study.looks import REVISED, SEEN, USED, predicted_groups
from nlmeval.study.provenance import known_groups
from nlmeval.study.recording import Destination, Recorder, inputs_identity
from nlmeval.updating.candidate import Candidate

U = TypeVar("U", bound=Update)


def recalibrate(destination: Destination, inputs: Inputs, spec: RecalibrateSpec) -> Recalibration:
    from nlmeval.analyses.recalibrate import recalibrate

    model = inputs.model
    spec = spec.for_model(model)
    with Recorder.open(destination, inputs) as study:
        labels = Labels(study.enrolment)
        subjects = labels.external(study.enrolment.unsealed() & study.enrolment.has_levels, inputs)
        if spec.estimator == "likelihood":
            scores = rules.require_frozen_score(study.enrolment, model, subjects)
            request = _as_scored(scores).overridden_by(spec)
            # Targets that are scored later join the request, but do not make this a new step.
            spec = spec.with_defaults(request.replace(targets=request.primary))
            spec = spec.with_defaults(Weighting.from_stored(scores[0].options))
            also: Json = {"names_targets": spec.was_given("targets")}
        else:
            scores = rules.require_frozen_score(study.enrolment, model, subjects, spec.conditions(spec.primary))
            request = spec.part(Targeting)
            also = None

        def analyse() -> tuple[Recalibration, Usage]:
            result = recalibrate(model, inputs.data_of(subjects), spec)
            procedure = spec.part(Recalibrating)
            recipe = Recipe(kind="recalibration", request=request, procedure=procedure, weight=spec.weight)
            recipe = _with_choices(recipe, study, labels, subjects, scores, spec.advised)
            result = _with_provenance(result, study, labels, subjects, recipe)
            return labels.explained(result), _usage(labels, subjects, scores, result)

        return _as_stored(study.record(spec, subjects, analyse, also))


def refit(
    destination: Destination, inputs: Inputs, spec: RefitSpec, edited: Inputs | None = None
) -> Refit | FailedRefit:
    """`inputs` has the frozen model. With `edited`, the fit starts from the user's edit of it."""
    from nlmeval.analyses.refit import refit
    from nlmeval.updating.refitting import free_in

    frozen = inputs.model
    start = (edited or inputs).model
    for model in (frozen, start):
        require_unbound(model, spec.command)
    if edited:
        require_an_edit(inputs, edited)
    free_in(start, spec.free)  # finds a misspelt name before the study is opened
    with Recorder.open(destination, inputs) as study:
        labels = Labels(study.enrolment)
        subjects = labels.external(study.enrolment.unsealed() & study.enrolment.has_levels, inputs)
        scores = rules.require_frozen_score(study.enrolment, frozen, subjects)
        edit_hashes = [start.content_hash] if edited else []
        if edited:
            rules.require_no_earlier_update(study.enrolment, start, subjects)

        def analyse() -> tuple[Refit | FailedRefit, Usage]:
            targeting = _as_scored(scores)
            weighting = Weighting.from_stored(scores[0].options)
            scoring = spec.part(Scoring).overridden_by(weighting).with_defaults(targeting)
            edit = Candidate(start, edited.data_of(subjects)) if edited else None
            data = inputs.data_of(subjects)
            result = refit(frozen, data, spec, scoring, edit, _known_objectives(study, scores[-1], data, spec.seed))
            if isinstance(result, FailedRefit):
                return labels.explained(result), _usage(labels, subjects, scores, None, edit_hashes)
            recipe = Recipe(
                kind="refit",
                request=targeting,
                procedure=spec.part(Refitting),
                weight=weighting.weight,
                edited=start.without_provenance().document.content if edited else None,
            )
            recipe = _with_choices(recipe, study, labels, subjects, scores, spec.advised)
            result = _with_provenance(result, study, labels, subjects, recipe)
            return labels.explained(result), _usage(labels, subjects, scores, result, edit_hashes)

        recorded = study.record(spec, subjects, analyse, also=inputs_identity(edited) if edited else None)
        return _as_stored(recorded) if isinstance(recorded, Refit) else recorded


def _known_objectives(study: Recorder, score: Entry, data: Dataset, seed: int) -> pl.DataFrame | None:
    """The frozen score's, if computing them again would give the same."""
    if (score.data.hash, score.seed, score.versions["nlmeval"]) != (data.hash, seed, __version__):
        return None
    if "objectives.csv" not in score.outputs:  # a comparison has none
        return None
    table = Refit.objectives.read(study.enrolment.history.path(score, "objectives.csv"))
    return table if tuple(table["id"]) == data.ids else None


def require_an_edit(frozen: Inputs, edited: Inputs) -> None:
    """Refuse an edit that cannot be compared with the frozen model, or that is itself an update."""
    from nlmeval.analyses.agreement import require_same_levels

    source = edited.model.document.source
    if edited.model.spec.provenance not in (None, frozen.model.spec.provenance):
        raise RuleError(
            f"{source} is an update with a history of its own, not an edit of {frozen.model.document.source}.",
            "make the change in a copy of the frozen model, and free whatever the earlier update estimated.",
        )
    if edited.model.endpoints != frozen.model.endpoints:
        fault = f"{source} has other observations than {frozen.model.document.source}."
        raise InputError(fault, "an edit keeps their names and their order, so that the two can be compared.")
    require_same_levels(frozen, edited)


def _as_scored(scores: list[Entry]) -> Targeting:
    """What the first frozen score was for, which later exploration does not displace, with any targets added since."""
    first, *later = (Targeting.from_stored(entry.options) for entry in scores)
    alike = [each for each in later if each.replace(targets=None) == first.replace(targets=None)]
    return first.replace(targets=[target for each in (first, *alike) for target in each.targets])


def _with_choices(
    recipe: Recipe, study: Recorder, labels: Labels, subjects: Bools, scores: list[Entry], advised: bool
) -> Recipe:
    """Add any choice that the outcomes made on the way to this update, so that folds can make it again."""
    if advised:
        advising = next((entry for entry in reversed(scores) if entry.plan == study.plan), scores[-1])
        asked = ScoreSpec.from_stored(advising.options)
        recipe = recipe.model_copy(update={"advised": AdviceTaken(by=list(asked.by), margin=asked.margin)})
    if won := labels.selections(study.enrolment.inputs, subjects):
        selection = _among_all_rivals(study.enrolment.history, won, study.enrolment.numbers(subjects))
        recipe = recipe.model_copy(update={"selection": selection})
    return recipe


def _among_all_rivals(history: History, won: list[Entry], people: frozenset[int]) -> Selection:
    """Give the last comparison, with every model that the winner beat in any, or that one of those had beaten."""
    from nlmeval.results.comparison import Comparison

    comparisons = list(reversed(won))
    selections = []
    rivals: dict[str, ModelContent] = {}  # by hash
    for entry in comparisons:  # which grows
        result = history.result(entry)
        assert isinstance(result, Comparison)
        selections.append(result.candidates)
        for model_hash, content in zip(entry.scored_frozen, result.candidates.models, strict=True):
            rivals.setdefault(model_hash, content)
            earlier = (each for each in history.selections(model_hash, people) if each.step < entry.step)
            comparisons += [each for each in earlier if each not in comparisons]
    return selections[0].model_copy(update={"models": list(rivals.values())})


def _with_provenance(result: U, study: Recorder, labels: Labels, subjects: Bools, recipe: Recipe) -> U:
    provenance = {
        "format": FORMAT_VERSION,
        "update": recipe.stored(),
        "frozen": study.enrolment.inputs.model.document.content,
        "subjects": [group.model_dump(exclude_none=True) for group in _subject_groups(labels, subjects)],
    }
    name = f"{result.model.name}-{'refitted' if recipe.kind == 'refit' else 'recalibrated'}-{study.store.next_step}"
    content = result.model.document.content | {"name": name, "provenance": provenance}
    return result.with_files(model=Model.from_content(content, "model.yaml"))


def _subject_groups(labels: Labels, subjects: Bools) -> list[SubjectGroup]:
    """List the update's own subjects, then others that the study had seen, then those of earlier updates."""
    enrolment = labels.enrolment
    history = enrolment.history
    inputs = enrolment.inputs
    groups = [group_of(inputs.data, subjects, USED, enrolment.traits)]
    groups += known_groups(history, history.used() - enrolment.numbers(subjects), SEEN)
    groups += {group.fingerprints: group for group in predicted_groups(history).values()}.values()
    if labels.frozen(inputs, subjects) == "revised_after_look":
        groups.append(group_of(inputs.data, subjects, REVISED, enrolment.traits))
    provenance = inputs.model.spec.provenance
    return groups + (provenance.subjects if provenance else [])


def _usage(
    labels: Labels, subjects: Bools, scores: list[Entry], result: Update | None, edit_hashes: Sequence[str] = ()
) -> Usage:
    return Usage(
        subjects=Subjects(updated_on=labels.enrolment.numbers(subjects)),
        parents=[entry.step for entry in scores],
        made=result.updated_hash if result else None,
        also_named=list(edit_hashes),
    )


def _as_stored(result: U) -> U:
    """The result's model becomes the step's file, so that messages and later steps can name it."""
    return result.with_files(model=load_model(result.files["model"]))
