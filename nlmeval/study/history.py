"""What the manifest says has happened, and to whom."""

import json
from collections.abc import Iterable, Set
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nlmeval.base.files import file_hash
from nlmeval.results.base import StepResult
from nlmeval.specs.evidence import Evidence
from nlmeval.study.deviations import deviations
from nlmeval.study.entry import Entry
from nlmeval.study.manifest import Link, existing_study, require_intact, step_folder
from nlmeval.study.summaries import read_result

if TYPE_CHECKING:
    from nlmeval.base.arrays import Ints
    from nlmeval.identity.roster import AnyRoster

ROSTER_FILE = "subjects.json"
FROZEN_FILE = "frozen.yaml"  # the model that a frozen score keeps, or else an evaluation


class KnownRoster(NamedTuple):
    """One version of one dataset, as a step registered it."""

    entry: Entry
    roster: "AnyRoster"
    people: "Ints"  # each subject's number in the study


def union(sets: Iterable[Set[int]]) -> set[int]:
    return set().union(*sets)


class History:
    """A study's finished steps, for reading."""

    def __init__(self, root: Path, links: list[Link]) -> None:
        self.root = root
        self.entries = [Entry.model_validate_json(link.line) for link in links]

    @classmethod
    def read(cls, root: Path, verify_files: bool = False) -> "History":
        """Of a study that must already be there."""
        return cls(root, existing_study(root, verify_files))

    def result(self, entry: Entry) -> StepResult:
        """What the step found."""
        return read_result(self.root, entry)

    def path(self, entry: Entry, name: str) -> Path:
        """One of the step's files."""
        return step_folder(self.root, entry.directory) / name

    def of(self, *commands: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.command in commands]

    def used(self, before: int | None = None) -> set[int]:
        """The people whose outcomes any step has seen, or any before this one."""
        return union(entry.subjects.used for entry in self.entries if before is None or entry.step < before)

    @cached_property
    def sealed(self) -> set[int]:
        return union(entry.subjects.sealed for entry in self.entries)

    def looks_at(self, people: Set[int]) -> int:
        """How many evaluations, other than in folds, have scored any of these people."""
        return sum(bool(entry.subjects.scored & people) for entry in self.of("evaluate") if not entry.options["folds"])

    @cached_property
    def rosters(self) -> list[KnownRoster]:
        """Each version of each dataset, newest first."""
        import numpy as np  # `status` is spared these

        from nlmeval.identity.roster import read_roster

        found = []
        for entry in reversed(self.entries):
            if ROSTER_FILE in entry.outputs:
                path = self.path(entry, ROSTER_FILE)
                if not path.is_file() or file_hash(path) != entry.outputs[ROSTER_FILE]:
                    require_intact(self.root, [f"{entry.directory}/{ROSTER_FILE}: was changed."])
                content = json.loads(path.read_bytes())
                roster = read_roster(content, str(path))
                found.append(KnownRoster(entry, roster, np.array(content["people"], np.int64)))
        return found

    @property
    def n_people(self) -> int:
        return max((int(known.people.max(initial=0)) for known in self.rosters), default=0)

    def frozen_scores(self, model_hash: str) -> list[Entry]:
        return [entry for entry in self.entries if model_hash in entry.scored_frozen]

    def origin(self, model_hash: str) -> Entry | None:
        """The step that first made this model. An update that changed nothing did not make its frozen model."""
        updates = (entry for entry in self.entries if entry.model and entry.made != entry.model.hash)
        return next((entry for entry in updates if entry.made == model_hash), None)

    def first_named(self, model_hash: str) -> int:
        """The first step that was given this model, or made it; or else the step to come."""
        return next((entry.step for entry in self.entries if model_hash in entry.named), len(self.entries) + 1)

    def selections(self, model_hash: str, among: Set[int]) -> list[Entry]:
        """The comparisons that this model won with the help of any of these people."""
        return [entry for entry in self.entries if entry.winner == model_hash and entry.subjects.scored & among]

    def frozen_evidence(self, model_hash: str, people: Set[int], before: int) -> Evidence:
        """The label of a frozen score's diagnostics, for a step from before that was stored."""
        won = any(entry.step < before for entry in self.selections(model_hash, people))
        return "selected" if won else "frozen_external"

    def deviations(self) -> list[str]:
        """Where the study has left its first plan."""
        return deviations(self)
