"""`recalibrate` and `refit`: each makes a model that remembers where it came from."""

from typing import TypeVar

import polars as pl

from nlmeval import __version__
from nlmeval.analyses.simulate import require_unbound
from nlmeval.base.arrays import Bools
from nlmeval.base.errors import InputError, RuleError
from nlmeval.data.dataset import Dataset
from nlmeval.data.inputs import Inputs
from nlmeval.model.definition import Model
from nlmeval.model.loading import load_model
from nlmeval.model.schema import FORMAT_VERSION
from nlmeval.results.comparison import Comparison
from nlmeval.results.frozen import FrozenScore
from nlmeval.results.updates import FailedRefit, Recalibration, Refit, Update
from nlmeval.specs.commands import RecalibrateSpec, RefitSpec, ScoreSpec
from nlmeval.specs.groups import Recalibrating, Refitting, Scoring, Weighting
from nlmeval.specs.recipe import AdviceTaken, Recipe
from nlmeval.specs.request import Targeting
from nlmeval.specs.values import Json
from nlmeval.study import rules
from nlmeval.study.candidates import require_same_levels
from nlmeval.study.entry import Entry, Subjects, Usage
from nlmeval.study.recording import Destination, Recorder, inputs_identity

U = TypeVar("U", bound=Update)


def recalibrate(destination: Destination, inputs: Inputs, spec: RecalibrateSpec) -> Recalibration:
    from nlmeval.analyses.recalibrate import recalibrate

    model = inputs.model
    spec = spec.for_model(model)
    with Recorder.open(destination, inputs) as study:
        subjects = study.enrolment.unsealed() & study.enrolment.has_levels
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
            recipe = _with_choices(recipe, study, model, subjects, scores, spec.advised)
            return _with_provenance(result, study, model, subjects, recipe), _usage(study, subjects, scores, result)

        return _as_stored(study.record(spec, subjects, analyse, also))


def refit(
    destination: Destination, inputs: Inputs, spec: RefitSpec, edited: Inputs | None = None
) -> Refit | FailedRefit:
    """`inputs` has the frozen model. With `edited`, the fit starts from the user's edit of it."""
    from nlmeval.analyses.refit import refit
    from nlmeval.updating.refitting import free_in
    from nlmeval.updating.selection import Candidate

    frozen = inputs.model
    start = (edited or inputs).model
    for model in (frozen, start):
        require_unbound(model, spec.command)
    if edited:
        _require_an_edit(inputs, edited)
    free_in(start, spec.free)  # finds a misspelt name before the study is opened
    with Recorder.open(destination, inputs) as study:
        subjects = study.enrolment.unsealed() & study.enrolment.has_levels
        scores = rules.require_frozen_score(study.enrolment, frozen, subjects)
        if edited:  # an earlier update's file is recognised even without its provenance
            rules.require_unseen(study.enrolment, start, subjects, in_folds=True)

        def analyse() -> tuple[Refit | FailedRefit, Usage]:
            targeting = _as_scored(scores)
            weighting = Weighting.from_stored(scores[0].options)
            scoring = spec.part(Scoring).overridden_by(weighting).with_defaults(targeting)
            edit = Candidate(start, edited.data_of(subjects)) if edited else None
            data = inputs.data_of(subjects)
            result = refit(frozen, data, spec, scoring, edit, _known_objectives(study, scores[-1], data, spec.seed))
            if isinstance(result, FailedRefit):
                return result, _usage(study, subjects, scores, None)
            recipe = Recipe(
                kind="refit",
                request=targeting,
                procedure=spec.part(Refitting),
                weight=weighting.weight,
                edited=start.without_provenance().document.content if edited else None,
            )
            recipe = _with_choices(recipe, study, frozen, subjects, scores, spec.advised)
            return _with_provenance(result, study, frozen, subjects, recipe), _usage(study, subjects, scores, result)

        recorded = study.record(spec, subjects, analyse, also=inputs_identity(edited) if edited else None)
        return _as_stored(recorded) if isinstance(recorded, Refit) else recorded


def _known_objectives(study: Recorder, score: Entry, data: Dataset, seed: int) -> pl.DataFrame | None:
    """The frozen score's, if computing them again would give the same."""
    if (score.data.hash, score.seed, score.versions["nlmeval"]) != (data.hash, seed, __version__):
        return None
    result = study.enrolment.history.result(score)
    if isinstance(result, FrozenScore) and tuple(result.objectives["id"]) == data.ids:  # a comparison has none
        return result.objectives
    return None


def _require_an_edit(frozen: Inputs, edited: Inputs) -> None:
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
    recipe: Recipe, study: Recorder, frozen: Model, subjects: Bools, scores: list[Entry], advised: bool
) -> Recipe:
    """Add any choice that the outcomes made on the way to this update, so that folds can make it again."""
    history = study.enrolment.history
    if advised:
        advising = next((entry for entry in reversed(scores) if entry.plan == study.plan), scores[-1])
        asked = ScoreSpec.from_stored(advising.options)
        recipe = recipe.model_copy(update={"advised": AdviceTaken(by=list(asked.by), margin=asked.margin)})
    if won := history.selections(frozen.content_hash, study.enrolment.numbers(subjects)):
        comparison = history.result(won[-1])
        assert isinstance(comparison, Comparison)
        recipe = recipe.model_copy(update={"selection": comparison.candidates})
    return recipe


def _with_provenance(result: U, study: Recorder, frozen: Model, subjects: Bools, recipe: Recipe) -> U:
    groups = rules.provenance_subjects(study.enrolment, frozen, subjects)
    provenance = {
        "format": FORMAT_VERSION,
        "update": recipe.stored(),
        "frozen": frozen.document.content,
        "subjects": [group.model_dump(exclude_none=True) for group in groups],
    }
    name = f"{result.model.name}-{'refitted' if recipe.kind == 'refit' else 'recalibrated'}-{study.store.next_step}"
    content = result.model.document.content | {"name": name, "provenance": provenance}
    return result.with_files(model=Model.from_content(content, "model.yaml"))


def _usage(study: Recorder, subjects: Bools, scores: list[Entry], result: Update | None) -> Usage:
    return Usage(
        subjects=Subjects(updated_on=study.enrolment.numbers(subjects)),
        parents=[entry.step for entry in scores],
        made=result.updated_hash if result else None,
    )


def _as_stored(result: U) -> U:
    """The result's model becomes the step's file, so that messages and later steps can name it."""
    return result.with_files(model=load_model(result.files["model"]))
