"""The label that a model has earned on some of a command's subjects, and what the user must be told of it."""

import math
from copy import copy
from typing import TypeVar

from nlmeval.base import spelling
from nlmeval.base.arrays import Bools
from nlmeval.base.errors import counted
from nlmeval.data.characteristics import Count
from nlmeval.data.inputs import Inputs
from nlmeval.results.base import Analysis
from nlmeval.results.records import Remark, warning
from nlmeval.specs.evidence import LEFT_OUT_AS_DEVELOPMENT, Evidence, weakest
from nlmeval.specs.values import Json
from nlmeval.study.data_changes import data_change
from nlmeval.study.development import development_subjects, lineage
from nlmeval.study.enrolment import Enrolment
from nlmeval.study.entry import Entry
from nlmeval.study.looks import SEEN, Looks, nobody
from nlmeval.study.revisions import first_form, revision_of

A = TypeVar("A", bound=Analysis)


class Labels:
    """Labels one command's scores, and gathers the counts and warnings that `explained` adds to its result."""

    def __init__(self, enrolment: Enrolment, corrected: bool = False) -> None:
        """`corrected` says that the command declares its data a correction of an earlier step's."""
        self.enrolment = enrolment
        self.corrected = corrected
        self.history = enrolment.history
        self.looks = Looks(enrolment)
        self._development: dict[str, Bools] = {}  # by the model's hash
        self._declaring: set[str] = set()  # the hashes of the models that say whom they were built on
        self._counts: list[Count] = []
        self._remarks: list[Remark] = []

    def development(self, *inputs: Inputs) -> Bools:
        """Flag the subjects that any of these models was built on."""
        found = nobody(self.enrolment)
        for each in inputs:
            model_hash = each.model.content_hash
            if model_hash not in self._development:
                self._development[model_hash] = development_subjects(self.looks, each)
            is_from_elsewhere = each.model.frozen and not self.history.origin(model_hash)
            if is_from_elsewhere or any(model.spec.development for model in lineage(each.model)):
                self._declaring.add(model_hash)
            found |= self._development[model_hash]
        return found

    def built_on(self) -> dict[str, frozenset[int]]:
        """Give, for the manifest, the people that each model was built on."""
        return {
            model_hash: self.enrolment.numbers(subjects)
            for model_hash, subjects in self._development.items()
            if subjects.any() or model_hash in self._declaring
        }

    def development_identity(self, subjects: Bools) -> Json:
        """Give what development subjects add to a step's identity: the models that were built on these subjects."""
        hashes: list[Json] = [each for each, built_on in self._development.items() if (built_on & subjects).any()]
        return hashes or None

    def silent(self) -> "Labels":
        """Give labels whose warnings are dropped, for scores that are only a side note."""
        other = copy(self)
        other._remarks = []
        return other

    def external(self, subjects: Bools, *inputs: Inputs) -> Bools:
        """Leave out, and count, the subjects that any of these models was built on, unless nobody would be left."""
        built_on = self.development(*inputs) & subjects
        others = subjects & ~built_on
        if not (others & self.enrolment.has_levels).any():
            return subjects
        self.count(LEFT_OUT_AS_DEVELOPMENT, built_on)
        return others

    def frozen(self, inputs: Inputs, subjects: Bools, by_step: int | None = None) -> Evidence:
        """Label the scores of a model as it stands. `by_step` is one by which it is known to have existed."""
        model = inputs.model
        if (self.development(inputs) & subjects).any():
            *_, first = lineage(model)
            self.warn(f"{first.name} was built on subjects that are scored here, so this is a fit, not a validation.")
            return "development_fit"
        if revision := revision_of(self.looks, inputs, subjects, by_step):
            seen = counted(self.enrolment.count(revision.subjects), "subject")
            self.warn(
                f"{revision.reason}. The outcomes of {seen} here had been seen by then, so only other subjects can "
                "validate it."
            )
            return "revised_after_look"
        if self._data_were_tuned(inputs, subjects):
            return "revised_after_look"
        if self.selections(inputs, subjects):
            return "selected"
        known = self.looks.in_provenance(model, SEEN)
        origin = self.history.origin(model.content_hash)
        if origin and model.frozen:
            known |= self.looks.seen(before=origin.step)
        return "held_out_reused" if (known & subjects).any() else "frozen_external"

    def _data_were_tuned(self, inputs: Inputs, subjects: Bools) -> bool:
        change = data_change(self.enrolment, inputs, subjects)
        if change is None:
            return False
        if change.n_levels_dropped:
            self.warn(
                f"Step {change.step} also scored {counted(change.n_levels_dropped, 'level')} that these subjects lack "
                "here. If they were excluded for their errors, these scores are optimistic."
            )
        if not change.is_tuning:
            return False
        text = (
            f"The data were changed after step {change.step} had scored them, which multiplied most ratios of level to "
            f"prediction by {math.exp(change.shift):.2f}, as a recalibration would."
        )
        if self.corrected:
            self.warn(f"{text} The label holds only if the correction does not rest on those scores.")
            return False
        revises = spelling.option("revises", change.step)
        self.warn(f"{text} If that corrects an error, say so: give the frozen score `{revises}`.")
        return True

    def held_out(self, inputs: Inputs, subjects: Bools) -> Evidence:
        """Label an updated model's scores on subjects that it was not estimated from."""
        is_reused = (self.seen_before(inputs) & subjects).any()
        return weakest("held_out_reused" if is_reused else "held_out", self.frozen(inputs, subjects))

    def seen_before(self, inputs: Inputs) -> Bools:
        """Flag those whose outcomes may have guided an update. One from elsewhere may be as new as its first step."""
        named = self.history.first_named(inputs.model.content_hash)
        return self.looks.seen(before=named) | self.looks.in_provenance(inputs.model, SEEN)

    def selections(self, inputs: Inputs, subjects: Bools) -> list[Entry]:
        """List the comparisons that the model won, as it is or in other words, with the help of these subjects."""
        people = self.enrolment.numbers(subjects)
        won = self.history.selections(inputs.model.content_hash, people)
        if won or not any(entry.winner for entry in self.history.entries):
            return won
        return self.history.selections(first_form(self.looks, inputs, subjects).content_hash, people)

    def count(self, what: str, subjects: Bools) -> None:
        """Count subjects that the step leaves out, if there are any."""
        if subjects.any():
            self._counts.append(Count(what, self.enrolment.count(subjects), what))

    def warn(self, text: str) -> None:
        """Add a warning that names no subject, once."""
        remark = warning(text, shareable=True)
        if remark not in self._remarks:
            self._remarks.append(remark)

    def explained(self, result: A) -> A:
        """Give the result with the counts and remarks."""
        return result.updated(adjustments=result.adjustments + self._counts, remarks=self._remarks + result.remarks)
