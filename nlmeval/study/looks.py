"""What a study had seen by each step: whose outcomes, and with which models."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Final, NamedTuple, cast

import numpy as np

from nlmeval.base.arrays import Bools
from nlmeval.base.documents import parse_document
from nlmeval.identity.groups import find
from nlmeval.model.definition import Model
from nlmeval.model.loading import load_model
from nlmeval.model.schema import SubjectGroup
from nlmeval.study.enrolment import Enrolment
from nlmeval.study.entry import Entry
from nlmeval.study.history import FROZEN_FILE, History, union
from nlmeval.study.provenance import in_group
from nlmeval.study.resemblance import Traits

if TYPE_CHECKING:
    from nlmeval.results.comparison import Comparison
    from nlmeval.results.predictions import Prediction

# The roles of the subjects in an updated model's provenance.
USED: Final = "used"  # the update was estimated from their outcomes
SEEN: Final = "seen"  # their outcomes were known by then
REVISED: Final = "revised"  # their outcomes were known when its frozen model was edited


class KnownModel(NamedTuple):
    """A model that a step set against outcomes, or made from them."""

    entry: Entry
    traits: Traits

    @property
    def model(self) -> Model:
        """The model, as the step kept it."""
        return self.traits.model


class Looks:
    """The looks that a study has taken, as they bear on one command's subjects."""

    def __init__(self, enrolment: Enrolment) -> None:
        self.enrolment = enrolment
        self.history = enrolment.history

    def seen(self, before: int | None = None) -> Bools:
        """Flag the subjects whose outcomes any step had used, or any step before this one."""
        found = self.enrolment.among(self.history.used(before))
        for step, subjects in self._predicted.items():
            if before is None or step < before:
                found |= subjects
        return found & self.enrolment.has_levels

    def at(self, subjects: Bools) -> list[Entry]:
        """List the steps that scored any of these subjects, or predicted from their levels."""
        people = self.enrolment.numbers(subjects)
        predicted = {step for step, seen in self._predicted.items() if (seen & subjects).any()}
        return [entry for entry in self.history.entries if entry.subjects.scored & people or entry.step in predicted]

    @cached_property
    def _predicted(self) -> dict[int, Bools]:
        """By step, those whose levels a prediction used. It numbers no people, so that IDs stay free for reuse."""
        enrolment = self.enrolment
        data = enrolment.inputs.data
        found = {}
        for step, group in predicted_groups(self.history).items():
            matched, doubtful = find(data, group, f"step {step}")
            found[step] = matched | doubtful
        for entry in self.history.of("predict"):
            if entry.n_predicted_from is None and entry.is_look and entry.data.hash == data.hash:
                sealed = union(each.subjects.sealed for each in self.history.entries[: entry.step])
                found[entry.step] = ~enrolment.among(sealed)
        return found

    def in_provenance(self, model: Model, role: str) -> Bools:
        """Flag the subjects whose fingerprints an updated model carries in this role."""
        found = nobody(self.enrolment)
        for group in model.spec.provenance.subjects if model.spec.provenance else []:
            if group.role == role:
                found |= in_group(self.enrolment, model, group)
        return found

    @cached_property
    def models(self) -> list[KnownModel]:
        """Every model that the study has looked with or made, in the order of the steps."""
        known = []
        for entry in self.history.entries:
            files = {each.hash: each.file for each in (entry.model, *entry.models) if each}
            for model in _models_of(self.history, entry):
                known.append(KnownModel(entry, Traits(model, files.get(model.content_hash))))
        return known


def predicted_groups(history: History) -> dict[int, SubjectGroup]:
    """Give, by step, the fingerprints of the subjects whose levels `predict` used."""
    results = {entry.step: history.result(entry) for entry in history.entries if entry.n_predicted_from}
    return {step: cast("Prediction", result).subjects_seen for step, result in results.items()}


def texts_to_keep(history: History, models: Iterable[Model]) -> dict[str, str]:
    """Give, by hash, the text of each model that the study does not hold yet, for a step that keeps no whole file."""
    held = {each for entry in history.entries for each in (*entry.scored_frozen, entry.made, *entry.model_texts)}
    return {model.content_hash: model.to_yaml() for model in models if model.content_hash not in held}


def _models_of(history: History, entry: Entry) -> Iterator[Model]:
    for text in entry.model_texts.values():
        yield Model.from_document(parse_document(text, entry.directory))
    if entry.command == "compare":
        yield from cast("Comparison", history.result(entry)).candidates.load_models()
    elif entry.command == "score-frozen":
        yield load_model(history.path(entry, FROZEN_FILE))
    elif entry.made:
        yield load_model(history.path(entry, "model.yaml"))


def nobody(enrolment: Enrolment) -> Bools:
    """Flag none of the subjects."""
    return np.zeros(len(enrolment.people), np.bool_)
