"""Which models were edited after the study had seen outcomes, and whose outcomes those were."""

from functools import cache
from typing import NamedTuple

from nlmeval.base.arrays import Bools
from nlmeval.data.inputs import Inputs
from nlmeval.model.definition import Model
from nlmeval.model.loading import built_in_models, load_model
from nlmeval.study.looks import REVISED, KnownModel, Looks
from nlmeval.study.resemblance import Traits, restates, sign_of_an_edit


class Revision(NamedTuple):
    """A model's edit after a look: whose outcomes may have guided it, and a sentence on what shows it."""

    subjects: Bools
    reason: str


class Original(NamedTuple):
    """A model that the study knew first, and what shows that a later one came from it."""

    known: KnownModel
    sign: str


def originals(looks: Looks, model: Model, before: int) -> list[Original]:
    """List the other models that the study knew before this step, and of which this one looks like an edit."""
    traits = Traits(model, model.argument)
    # A new name or file cannot clear a model, but a source of its own can.
    versions = [traits] + [
        known.traits
        for known in looks.models
        if known.model.content_hash == model.content_hash and not traits.cites_another_source_than(known.traits)
    ]
    found = []
    for known in looks.models:
        if known.model.content_hash != model.content_hash and known.entry.step < before:
            sign = next(filter(None, (sign_of_an_edit(version, known.traits) for version in versions)), None)
            if sign:
                found.append(Original(known, sign))
    return [] if found and model.content_hash in _built_in_hashes() else found


@cache
def _built_in_hashes() -> set[str]:
    return {load_model(path).content_hash for path in built_in_models().values()}


def first_form(looks: Looks, inputs: Inputs, subjects: Bools) -> Model:
    """Give the model as the study first knew it, if this is only a restatement of it, and otherwise this model."""
    model = inputs.model
    named = looks.history.first_named(model.content_hash)
    if model.frozen or not (looks.seen(before=named) & subjects).any():
        return model
    candidates = {each.known.model.content_hash: each.known.model for each in originals(looks, model, named)}
    restated = next((each for each in candidates.values() if restates(inputs, each, subjects)), None)
    return restated.without_provenance() if restated else model


def revision_of(looks: Looks, inputs: Inputs, subjects: Bools, by_step: int | None = None) -> Revision | None:
    """Find whether the model, or one that it is an update of, was edited after a look at any of these subjects.

    `by_step` is one by which the model is known to have existed.
    """
    history = looks.history
    model = first_form(looks, inputs, subjects)
    named = history.first_named(model.content_hash)
    if by_step is not None:
        named = min(named, by_step)
    seen = looks.seen(before=named) & subjects
    if seen.any() and (reason := _why_an_edit(looks, model, named)):
        return Revision(seen, f"{inputs.model.name} {reason}")
    if model.frozen is None:
        return None
    recorded = looks.in_provenance(model, REVISED) & subjects
    inherited = revision_of(looks, inputs.for_model(model.frozen), subjects, named)
    if inherited is None and recorded.any():
        return Revision(recorded, f"{model.name} comes from a model that was revised after a look")
    return inherited


def _why_an_edit(looks: Looks, model: Model, named: int) -> str | None:
    origin = looks.history.origin(model.content_hash)
    if model.spec.provenance is None:
        if origin and origin.step <= named:
            return f"is the update that step {origin.step} made, without its `provenance`"
        found = originals(looks, model, named)
    elif origin is None:
        found = _updates_that_it_claims_to_be(looks, model, named)
    else:
        return None
    if not found:
        return None
    known = found[0].known
    return f"is taken for an edit of {known.model.name} (step {known.entry.step}), since it {found[0].sign}"


def _updates_that_it_claims_to_be(looks: Looks, model: Model, named: int) -> list[Original]:
    """An update from another study resembles its frozen model too, so only its provenance can tell."""
    return [
        Original(known, "has its `provenance`, but computes something else")
        for known in looks.models
        if known.entry.step < named and known.model.spec.provenance == model.spec.provenance
    ]
