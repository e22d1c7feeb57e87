"""Which of the people that a study knows a dataset's subjects are."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from nlmeval.base import spelling
from nlmeval.base.arrays import Bools, Ints
from nlmeval.base.errors import RuleError, counted, listing
from nlmeval.data.dataset import Dataset
from nlmeval.data.inputs import Inputs
from nlmeval.identity.recognition import first_twins
from nlmeval.identity.traits import SubjectTraits
from nlmeval.results.records import Remark, note
from nlmeval.study.history import FROZEN_FILE, History
from nlmeval.study.manifest import MANIFEST
from nlmeval.study.people import NOBODY, Doubt, corrected_step, identify

_IF_READMITTED = (
    "If they were readmitted: give the new courses an EPISODE of their own or, with dates, state a gap such as "
    "`episode_gap: 14 days` in a data description. "
)


class Enrolment:
    """One command's subjects, each with its number in the study. Sets of subjects are flags, in the data's order.

    A person's courses have one number. A step that uses outcomes gives numbers to the people who are new. Any other
    must only respect the seal.
    """

    def __init__(
        self,
        history: History,
        inputs: Inputs,
        uses_outcomes: bool,
        revises: str | None = None,
        is_growing: bool = False,
    ) -> None:
        """An export that `is_growing` may correct a few of its earlier values without a word."""
        data = inputs.data
        self.history = history
        self.inputs = inputs
        self.uses_outcomes = uses_outcomes
        self.is_identified = uses_outcomes or bool(history.sealed)
        self.has_levels: Bools = data.has_levels.copy()
        self.people: Ints = np.full(data.n_subjects, NOBODY, np.int64)
        self.notes: list[Remark] = []  # for the step's result
        if self.is_identified:
            identified = identify(history, self.traits, revises)
            if is_growing and revises is None and (step := corrected_step(history, identified)):
                identified = identify(history, self.traits, str(step))
                text = f"Some subjects of step {step} have other values here, which are taken as corrections."
                self.notes.append(note(text, shareable=True))
            self.people = identified.people[data.person]
            for doubt in identified.doubts:
                self._refuse(doubt.take(data.person))
            if n_readmitted := int(identified.readmitted.sum()):
                text = (
                    f"{counted(n_readmitted, 'subject')} with a known ID and only new courses: taken as readmitted, "
                    "each keeps their side of the split and their history. Other people with the same IDs need a "
                    "`cohort` name in a data description."
                )
                self.notes.append(note(text, shareable=True))
        if uses_outcomes:
            self._number_new_people()

    @cached_property
    def traits(self) -> SubjectTraits:
        """All that tells the subjects apart."""
        return SubjectTraits.of(self.inputs.data)

    def _refuse(self, doubt: Doubt) -> None:
        """Refuse the data if the doubt is about any subject that matters to this step."""
        matters = self.has_levels & (doubt.maybe_sealed | self.uses_outcomes)
        step = doubt.known.entry.directory
        new_study = f"Or start a new {spelling.option('study')}."
        other_people = "If they are other people: name their `cohort` in a data description, unlike any used so far."
        old_ids = "if they are the same people: give them the IDs that they had"
        if (unplaced := doubt.unplaced & matters).any():
            raise RuleError(
                f"these data hold people of {step}, but subject {self.names(unplaced)} cannot be told from others "
                "of them, so who is who is ambiguous.",
                f"{old_ids}. If they are other people: give them a file of their own, and name its `cohort` in a "
                f"data description. Or leave them out, with `exclude_subjects`. {new_study}",
            )
        data = self.inputs.data
        readmitted = _IF_READMITTED if data.has_episodes or data.time_zero is not None else ""
        if (corrected := doubt.corrected & matters).any():
            raise RuleError(
                f"the study knows subject {self.names(corrected)} with other outcomes.",
                f"record the correction: {self._revision(doubt)}. They are the same people, so a `cohort` would not "
                f"make them new. {readmitted}{new_study}",
            )
        if (namesakes := doubt.namesakes & matters).any():
            raise RuleError(
                f"the study knows subject {self.names(namesakes)} with other outcomes, so these IDs are ambiguous.",
                f"if they are the same people, corrected: {self._revision(doubt)}. {readmitted}{other_people} "
                f"{new_study}",
            )
        if (lookalikes := doubt.lookalikes & matters).any():
            raise RuleError(
                f"subject {self.names(lookalikes)} could be people of {step} under other IDs, so who is who is "
                "ambiguous.",
                f"{old_ids}. {other_people} {new_study}",
            )

    def _revision(self, doubt: Doubt) -> str:
        """For a hint: the command that records corrected data. It scores a model that they have not informed."""
        known = doubt.known
        model = self.inputs.model
        file = model.argument
        if model.frozen:  # an update cannot be scored on its own subjects, but the model that first scored them can
            same_data = [entry for entry in self.history.entries if entry.roster == known.entry.roster]
            kept = [entry for entry in [*same_data, *self.history.entries] if FROZEN_FILE in entry.outputs]
            if kept:
                file = str(self.history.path(kept[0], FROZEN_FILE))
            elif known.entry.scored_frozen and known.entry.model:
                file = known.entry.model.file
            else:
                revises = spelling.option("revises", known.entry.step)
                return f"give the model that this one was updated from a frozen score, with {revises}"
        command = f"`{self.command('score-frozen', {'revises': known.entry.step}, file)}`"
        if (doubt.maybe_sealed | self.among(self.history.sealed)).all():
            return f"add the subjects that are not held out to the file, and run {command}"
        return command

    def _number_new_people(self) -> None:
        data = self.inputs.data
        people = self.people[data.first_courses]
        new = np.flatnonzero(people == NOBODY)
        twins = first_twins(self.traits)
        people[new] = self.history.n_people + 1 + np.arange(len(new))
        people[new] = people[twins[new]]
        self.people = people[data.person]
        copies = (twins != np.arange(len(twins)))[data.person]
        if copies.any():
            text = f"subject {self.names(copies)} repeats another's levels; splits and folds keep them together."
            self.notes.append(note(text, shareable=False))

    def command(self, name: str, options: Mapping[str, object] | None = None, model: str | None = None) -> str:
        """For a hint: another command on the same study and inputs, or on another model file."""
        model = model or self.inputs.model.argument
        return spelling.command(name, model, self.inputs.data_argument, options or {}, self.history.root)

    def names(self, subjects: Bools) -> str:
        """The first few IDs, for a message."""
        return listing(list(dict.fromkeys(self.inputs.data.ids[i] for i in np.flatnonzero(subjects))))

    def count(self, subjects: Bools) -> int:
        """Count subjects as users are told of them: a person's courses count once."""
        return self.inputs.data.count_people(subjects)

    def among(self, people: Iterable[int]) -> Bools:
        """The subjects who are any of these people."""
        return np.isin(self.people, list(people))

    def numbers(self, subjects: Bools) -> frozenset[int]:
        """The people that these subjects are, leaving out those without levels."""
        return frozenset(self.people[subjects & self.has_levels].tolist()) - {NOBODY}

    def unsealed(self, sealed_now: Bools | None = None) -> Bools:
        """The subjects that any command but `evaluate` may touch."""
        sealed = self.among(self.history.sealed)
        if sealed_now is not None:
            sealed |= sealed_now
        if sealed.all():
            raise RuleError("every subject here is held out.", "only `evaluate` may use held-out subjects.")
        if sealed.any():
            text = f"{counted(self.count(sealed), 'held-out subject')} left out; only `evaluate` uses them."
            self.notes.append(note(text, shareable=True))
        return ~sealed


def maybe_sealed(root: Path, data: Dataset) -> Bools:
    """Flag those who may be sealed in the study, if there is one: by their data, or by their ID alone."""
    history = History.read(root) if (root / MANIFEST).exists() else History(root, [])
    if not history.sealed:
        return np.zeros(data.n_subjects, np.bool_)
    identified = identify(history, SubjectTraits.of(data))
    flagged = np.isin(identified.people, list(history.sealed))
    for doubt in identified.doubts:
        flagged |= doubt.maybe_sealed
    return flagged[data.person]
