"""One command's view of the study: its inputs, who their subjects are, and the step that it adds."""

import json
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Ints
from nlmeval.base.errors import InputError, RuleError, counted, listing
from nlmeval.base.files import file_hash
from nlmeval.data.dataset import Dataset
from nlmeval.data.reader import read_dataset
from nlmeval.data.writing import write_csv
from nlmeval.engine.carry import occasion_note
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.model.loading import load_model, model_path
from nlmeval.study.history import ROSTER_FILE, History
from nlmeval.study.manifest import MANIFEST, Entry, digest, existing_study, pack_people
from nlmeval.study.options import Options
from nlmeval.study.recognition import first_twins, recognise
from nlmeval.study.roster import Roster
from nlmeval.study.store import Draft, Step, Store, plain


@dataclass(frozen=True)
class Inputs:
    """Subjects are put in the order of their IDs, so that no result depends on their order in the file."""

    model_argument: str
    data_argument: Path
    model: Model
    data: Dataset

    @classmethod
    def read(cls, model_argument: str, data_argument: Path, model: Model | None = None) -> "Inputs":
        model = model or load_model(model_argument)
        data = read_dataset(data_argument, model)
        order = np.array(sorted(range(data.n_subjects), key=lambda i: (len(data.ids[i]), data.ids[i])), np.int64)
        return cls(model_argument, data_argument, model, data.take(order) if (np.diff(order) < 0).any() else data)

    @property
    def files(self) -> tuple[Path, ...]:
        return (model_path(self.model_argument), *self.data.files)

    @cached_property
    def record(self) -> Entry:
        data_hash = digest([file_hash(path) for path in self.data.files])
        return {
            "model": {"name": self.model.name, "file": self.model_argument, "hash": self.model.content_hash},
            "data": {"file": str(self.data_argument), "hash": data_hash},
        }

    @property
    def identity(self) -> list[str]:
        """Unlike the content hash, this covers bounds, standard errors and labels, which reach the outputs."""
        settings = self.model.spec.model_dump(exclude={"equations"})
        return [self.model.content_hash, digest(plain(settings)), self.record["data"]["hash"]]

    def command(self, name: str, *options: str) -> str:
        return shlex.join(["nlmeval", name, self.model_argument, str(self.data_argument), *options])


class Visit:
    def __init__(self, store: Store, inputs: Inputs, options: Options, uses_outcomes: bool) -> None:
        self.store, self.inputs, self.options = store, inputs, options
        self.model, self.data = inputs.model, inputs.data
        self.history = History(store.root, list(store.entries))
        self.has_levels: Bools = np.bincount(self.data.subject[self.data.is_level], minlength=self.data.n_subjects) > 0
        self.notes: list[str] = []
        self._uses_outcomes = uses_outcomes
        self.people: Ints = np.zeros(self.data.n_subjects, np.int64)  # 0: nobody that the study knows
        if uses_outcomes or self.history.sealed:
            self._identify()

    @classmethod
    @contextmanager
    def open(cls, root: Path, inputs: Inputs, options: Options, uses_outcomes: bool = True) -> Iterator["Visit"]:
        with Store.open(root) as store:
            yield cls(store, inputs, options, uses_outcomes)

    def _identify(self) -> None:
        self.people, namesakes = identify(self.history, self.data, self.options.revises)
        ambiguous = (self.people == 0) & (namesakes > 0) & self.has_levels
        if not self._uses_outcomes:  # then only the seal is at stake
            ambiguous &= np.isin(namesakes, list(self.history.sealed))
        if ambiguous.any():
            met = set(namesakes[ambiguous].tolist())
            step = next(entry["step"] for entry, _, numbers in self.history.rosters if met & set(numbers.tolist()))
            raise RuleError(
                f"the study knows subject {self.names(ambiguous)} with other outcomes, so these IDs are ambiguous.",
                f"if they are the same people, corrected: `{self.command('score-frozen', '--revises', str(step))}`. "
                "If they are other people: name their `cohort` in a data description. Or start a new --study.",
            )
        if self._uses_outcomes:
            new, twins = np.flatnonzero(self.people == 0), first_twins(self.data)
            self.people[new] = self.history.n_people + 1 + np.arange(len(new))
            self.people[new] = self.people[twins[new]]
            if (copies := twins != np.arange(len(twins))).any():
                self.notes.append(
                    f"subject {self.names(copies)} repeats another's levels; splits and folds keep them together."
                )

    def command(self, name: str, *options: str) -> str:
        return self.inputs.command(name, *options, "--study", str(self.store.root))

    def names(self, subjects: Bools) -> str:
        return listing([self.data.ids[i] for i in np.flatnonzero(subjects)])

    def among(self, people: Iterable[int]) -> Bools:
        return np.isin(self.people, list(people))

    def numbers(self, subjects: Bools) -> set[int]:
        """Of those among them who have levels."""
        return set(self.people[subjects & self.has_levels].tolist()) - {0}

    def unsealed(self, sealed_now: Bools | None = None) -> Bools:
        """The subjects that any command but `evaluate` may touch."""
        sealed = self.among(self.history.sealed) | (False if sealed_now is None else sealed_now)
        if sealed.all():
            raise RuleError("every subject here is held out.", "only `nlmeval evaluate` may use held-out subjects.")
        if sealed.any():
            self.notes.append(f"{counted(int(sealed.sum()), 'held-out subject')} left out; only `evaluate` uses them.")
        return ~sealed

    def engine(self, subjects: Bools, inputs: Inputs | None = None) -> Engine:
        inputs = inputs or self.inputs
        return Engine(inputs.model, inputs.data if subjects.all() else inputs.data.take(np.flatnonzero(subjects)))

    def step(
        self,
        command: str,
        options: dict[str, Any],
        subjects: Bools,
        write: Callable[[Draft], None],
        also: object = None,
    ) -> Step:
        """`also` is anything else that the step's outputs depend on."""
        levels = subjects[self.data.subject] & self.data.is_level

        def write_all(draft: Draft) -> None:
            draft.record = {"options": options, "seed": self.options.seed, **self.inputs.record, "parents": []}
            draft.record |= {"plan": self.options.plan, "subjects": {}}
            draft.summary = {
                "model_name": self.model.name,
                "model_hash": self.model.content_hash,
                "units": self.model.spec.units.model_dump(),
                "options": options,
                "n_subjects": int(subjects.sum()),
                "n_observations": int(levels.sum()),
                "n_censored": int((levels & self.data.censored).sum()),
                "n_held_out": int((self.among(self.history.sealed) & ~subjects).sum()),
                "counts": {count.what: count.number for count in self.data.counts},
                "warnings": [*self.data.warnings],
                "notes": self.notes,
            }
            write(draft)
            draft.record["subjects"] = {role: pack_people(people) for role, people in draft.record["subjects"].items()}
            if self._uses_outcomes:
                self._register(draft)

        identity = {
            "inputs": self.inputs.identity,
            "options": options,
            "subjects": np.packbits(subjects).tobytes().hex(),
        }
        return self.store.step(command, identity | {"also": also}, write_all)

    def _register(self, draft: Draft) -> None:
        content = Roster.of(self.data).to_json() | {"people": self.people.tolist()}
        draft.record["roster"] = digest(content)
        if all(entry.get("roster") != draft.record["roster"] for entry in self.history.entries):
            (draft.folder / ROSTER_FILE).write_text(json.dumps(content))


def identify(history: History, data: Dataset, revises: str | None = None) -> tuple[Ints, Ints]:
    """Each subject's number in the study, and that of whoever else has its ID; 0 for nobody."""
    people, namesakes = np.zeros((2, data.n_subjects), np.int64)
    revised = revises and _roster_of(history, revises)
    for entry, roster, numbers in history.rosters:
        if people.all():
            break
        found, numbers = recognise(data, roster), np.append(numbers, 0)
        match = np.where((found.match < 0) & (entry["roster"] == revised), found.namesake, found.match)
        people, namesakes = (
            np.where(old > 0, old, numbers[new]) for old, new in ((people, match), (namesakes, found.namesake))
        )
    for entry, _, numbers in history.rosters:
        if entry["roster"] == revised and 2 * (found_again := np.isin(people, numbers).sum()) < min(
            len(people), len(numbers)
        ):
            raise RuleError(
                f"--revises {revises}: only {found_again} of that step's {len(numbers)} subjects are in this data.",
                "a revision keeps their IDs, and any `cohort`. For other people, leave out --revises.",
            )
    return people, namesakes


def _roster_of(history: History, step: str) -> str:
    steps = {entry["directory"]: entry for entry in history.entries if "roster" in entry}
    for name, entry in steps.items():
        if Path(step).name in (name, name.split("-")[0], str(entry["step"])):
            return str(entry["roster"])
    raise InputError(
        f"--revises {step}: no such step scored data.", f"choose from {listing(list(steps), 20)}." if steps else ""
    )


def save(draft: Draft, name: str, table: pl.DataFrame | list[dict[str, Any]]) -> None:
    if isinstance(table, pl.DataFrame):
        write_csv(table, draft.folder / f"{name}.csv")
    elif table:
        write_csv(pl.DataFrame(plain(table), infer_schema_length=None), draft.folder / f"{name}.csv")


def dosing_notes(engine: Engine) -> list[str]:
    notes, tied = occasion_note(engine.model, engine.data), engine.typical().tied
    if engine.model.program.derivatives and (engine.data.steady_state == 2).any():
        notes.append("SS 2 adds one steady state to another, as in NONMEM; that is right only if the ODEs are linear.")
    if tied.any():
        notes.append(
            f"{counted(int(tied.sum()), 'record')} at the very time of a lagged or additional bolus (line "
            f"{listing(sorted(engine.data.line[tied].tolist()))}): a lagged dose counts as given, "
            "an additional one not yet."
        )
    return notes


def held_out(root: Path, data: Dataset) -> Bools:
    """Who may be sealed in the study, if there is one: by their outcomes, or by their ID alone."""
    history = History(root, existing_study(root) if (root / MANIFEST).exists() else [])
    if not history.sealed:
        return np.zeros(data.n_subjects, np.bool_)
    people, namesakes = identify(history, data)
    return np.isin(np.where(people > 0, people, namesakes), list(history.sealed))
