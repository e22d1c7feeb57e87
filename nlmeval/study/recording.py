"""Adding an analysis to a study: what every step records alike."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from nlmeval.analyses.inputs import with_lines_of_files
from nlmeval.base.arrays import Bools
from nlmeval.base.files import digest
from nlmeval.data.inputs import Inputs
from nlmeval.identity.roster import Roster
from nlmeval.model.definition import Model
from nlmeval.results.base import Analysis
from nlmeval.results.records import note
from nlmeval.specs.request import Seeded
from nlmeval.specs.values import Json
from nlmeval.study.earlier_releases import RECOMPUTED_COMMANDS, predicts_as_formerly
from nlmeval.study.enrolment import Enrolment
from nlmeval.study.entry import DataUsed, ModelUsed, Usage
from nlmeval.study.same_data import content_hash
from nlmeval.study.store import NewStep, Store

A = TypeVar("A", bound=Analysis)
_READING = "courses, timed from their first dose"  # stored steps' keys cover this text, so it may not change


class Destination(NamedTuple):
    """Where a step goes: into which study, and as part of which plan."""

    root: Path
    plan: int | None = None  # the step that registered it
    with_large_main_file: Callable[[Path], None] | None = None  # is called while a new step's is hashed


def model_used(model: Model) -> ModelUsed:
    return ModelUsed(name=model.name, file=model.argument, hash=model.content_hash)


def data_used(inputs: Inputs) -> DataUsed:
    return DataUsed(file=inputs.data_argument, hash=inputs.data.hash, content=content_hash(inputs))


def inputs_identity(inputs: Inputs) -> list[Json]:
    """Unlike the model's content hash, this covers bounds, standard errors and labels, which reach the outputs."""
    settings = inputs.model.spec.model_dump(exclude={"equations"})
    data = inputs.data
    identity: list[Json] = [inputs.model.content_hash, digest(settings), data.hash]
    # Releases up to 0.3.0 read such a file otherwise, so their steps on it may answer another question.
    is_read_anew = data.former_time is not None or data.n_people < data.n_subjects
    return [*identity, _READING] if is_read_anew else identity


def _as_formerly_read(identity: Json) -> Json:
    """Return the identity that releases up to 0.3.0 gave the same step."""
    if isinstance(identity, dict):
        return {key: _as_formerly_read(value) for key, value in identity.items()}
    if isinstance(identity, list):
        return [_as_formerly_read(each) for each in identity if each != _READING]
    return identity


class Recorder(NamedTuple):
    """A locked study, with the subjects of the step that is about to be added."""

    store: Store
    enrolment: Enrolment
    plan: int | None

    @classmethod
    @contextmanager
    def open(
        cls,
        destination: Destination,
        inputs: Inputs,
        uses_outcomes: bool = True,
        revises: str | None = None,
        is_growing: bool = False,
    ) -> Iterator["Recorder"]:
        with Store.open(destination.root, destination.with_large_main_file) as store:
            yield cls(store, Enrolment(store.history, inputs, uses_outcomes, revises, is_growing), destination.plan)

    def record(
        self,
        spec: Seeded,
        subjects: Bools,
        analyse: Callable[[], tuple[A, Usage]],
        also: Json = None,
        others: Sequence[Inputs] = (),
    ) -> A:
        """The step that asks this of these subjects: the one that exists, or else what `analyse` finds.

        `also` is anything else that its outputs depend on, such as the identities of the `others` that it reads.
        """
        identity: Json = {
            "inputs": inputs_identity(self.enrolment.inputs),
            "options": spec.identity(),
            "subjects": np.packbits(subjects).tobytes().hex(),
            "also": also,
        }
        former = _as_formerly_read(identity)
        if former != identity and (earlier := self.store.with_identity(spec.command, former)):
            has_window = bool(spec.identity().get("auc"))  # which has moved with time zero
            if not has_window and all(map(predicts_as_formerly, [self.enrolment.inputs, *others])):
                identity = former
            else:
                text = (
                    f"This step replaces {earlier[-1].directory}, which an earlier release made: it read the times of "
                    "these data otherwise, such as from each subject's first record rather than from the first dose."
                )
                self.enrolment.notes.append(note(text, shareable=True))
        recompute = spec.command in RECOMPUTED_COMMANDS
        return self.store.step(spec.command, identity, lambda: self._new_step(spec, subjects, *analyse()), recompute)

    def _new_step(self, spec: Seeded, subjects: Bools, result: A, usage: Usage) -> NewStep[A]:
        enrolment = self.enrolment
        inputs = enrolment.inputs
        held_out = enrolment.among(enrolment.history.sealed | usage.subjects.sealed) & ~subjects
        result = with_lines_of_files(result, inputs.data)
        roster: dict[str, Json] = {}
        if enrolment.uses_outcomes:
            people = enrolment.people[inputs.data.first_courses]
            roster = {**Roster.of(enrolment.traits).to_json(), "people": people.tolist()}
        return NewStep(
            result=result.updated(n_held_out=enrolment.count(held_out), remarks=enrolment.notes + result.remarks),
            usage=usage if usage.model else usage.model_copy(update={"model": model_used(inputs.model)}),
            options=spec.stored(),
            seed=spec.seed,
            data=data_used(inputs),
            plan=self.plan,
            roster=roster,
        )
