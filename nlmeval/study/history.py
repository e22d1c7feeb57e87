"""What the manifest says has happened to whom. People are numbers, given out as the study first meets them."""

import json
from functools import cached_property
from pathlib import Path

import numpy as np

from nlmeval.base.arrays import Ints
from nlmeval.base.files import file_hash
from nlmeval.study.manifest import Entry, require_intact, step_folder, unpack_people
from nlmeval.study.roster import Roster

ROSTER_FILE = "subjects.json"


def people(entry: Entry, *roles: str) -> set[int]:
    """`scored` and `updated_on` had their outcomes used; `sealed` and `open` are the two sides of a split."""
    return set().union(*(unpack_people(entry.get("subjects", {}).get(role, "")) for role in roles))


class History:
    def __init__(self, root: Path, entries: list[Entry]) -> None:
        self.root, self.entries = root, entries

    def everyone(self, *roles: str, before: int | None = None) -> set[int]:
        return set().union(
            *(people(entry, *roles) for entry in self.entries if before is None or entry["step"] < before)
        )

    @cached_property
    def sealed(self) -> set[int]:
        return self.everyone("sealed")

    @cached_property
    def rosters(self) -> list[tuple[Entry, Roster, Ints]]:
        """Each version of each dataset, newest first, with its subjects' numbers."""
        found = []
        for entry in reversed(self.entries):
            if ROSTER_FILE in entry["outputs"]:
                path = step_folder(self.root, entry) / ROSTER_FILE
                intact = path.is_file() and file_hash(path) == entry["outputs"][ROSTER_FILE]
                require_intact(self.root, [] if intact else [f"{entry['directory']}/{ROSTER_FILE}: was changed."])
                content = json.loads(path.read_bytes())
                found.append((entry, Roster.from_json(content, str(path)), np.array(content["people"], np.int64)))
        return found

    @property
    def n_people(self) -> int:
        return max((int(numbers.max(initial=0)) for *_, numbers in self.rosters), default=0)

    def frozen_scores(self, model_hash: str) -> list[Entry]:
        return [entry for entry in self.entries if model_hash in entry.get("scored_frozen", ())]

    def origin(self, model_hash: str) -> Entry | None:
        """The step that first made this model."""
        return next((entry for entry in self.entries if entry.get("made") == model_hash), None)

    def selections(self, model_hash: str, among: set[int]) -> list[Entry]:
        """The comparisons that this model won with the help of any of these people."""
        return [
            entry for entry in self.entries if entry.get("winner") == model_hash and people(entry, "scored") & among
        ]

    def deviations(self) -> list[str]:
        """Where the study has left its first plan."""
        plans = [entry for entry in self.entries if entry["command"] == "plan"]
        found = []
        for entry in self.entries if plans else ():
            name, first = entry["directory"], plans[0]["step"]
            if entry["command"] == "plan" and entry["step"] > first:
                found.append(f"{name} replaced the plan, or ran it on another model or other data.")
            elif entry["step"] < first and people(entry, "scored", "updated_on"):
                found.append(f"{name} used outcomes before the plan was registered.")
            elif entry["step"] > first and entry.get("plan") is None and people(entry, "scored", "updated_on"):
                found.append(f"{name} was not in the plan.")
        return found
