"""The files that a user asks for, outside the study's record. `base/destinations.py` says where they may go."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import permutations
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nlmeval.base import destinations, spelling
from nlmeval.base.errors import InputError
from nlmeval.base.files import flush_to_disk, replacing
from nlmeval.specs.commands import RecalibrateSpec, RefitSpec, ReportSpec, SimulateSpec
from nlmeval.specs.groups import Junit, Running
from nlmeval.study.manifest import MANIFEST

if TYPE_CHECKING:
    from nlmeval.results.base import StepResult

# The main files that later commands read in their turn. Make must be able to write such a file again.
_READ_LATER: dict[type[Running], str] = {RecalibrateSpec: "model", RefitSpec: "model", SimulateSpec: "simulations"}
_NOT_TEXT = (".xlsx", ".xls", ".parquet", ".docx", ".doc", ".pdf")


class Copies(NamedTuple):
    """Where a command's `out`, `junit` and `figures` go."""

    out: Path | None
    junit: Path | None
    figures: Path | None

    @classmethod
    def checked(cls, spec: Running, inputs: Iterable[Path], study: Path | None = None) -> Copies:
        """Refuse, before any work, a file that would replace an input or change a study's record."""
        copies = cls(
            out=spec.out,
            junit=spec.junit if isinstance(spec, Junit) else None,
            figures=spec.figures if isinstance(spec, ReportSpec) else None,
        )
        inputs = list(inputs)
        if study is not None:
            destinations.require_safe_folder(study, spelling.option("study", str(study)))
        if copies.figures:
            destinations.require_safe_folder(copies.figures, spelling.option("figures", str(copies.figures)), study)
        for name, path in (("out", copies.out), ("junit", copies.junit)):
            if path is not None:
                _require_safe_file(spec, name, path, inputs, study)
        copies._require_apart()
        return copies

    def _require_apart(self) -> None:
        places = {"out": self.out, "junit": self.junit, "figures": self.figures}
        given = {name: destinations.real(path) for name, path in places.items() if path}
        for file, other in permutations(given, 2):
            if file != "figures" and given[other].is_relative_to(given[file]):
                fault = f"{spelling.option(file)} and {spelling.option(other)} name the same file."
                raise InputError(fault, "give each its own name.")

    def write_main_file(self, result: StepResult) -> None:
        """Copy the result's main file to `out`, if that was asked for."""
        if self.out is None or not result.has(result.main_file):  # a failed refit has no model
            return
        with replacing(self.out) as draft:
            if result.main_file in result.files:
                shutil.copyfile(result.files[result.main_file], draft)
            else:
                result.write_file(result.main_file, draft)

    def write_junit(self, results: Sequence[StepResult]) -> None:
        """Write the results' criteria to `junit`, if that was asked for."""
        if self.junit:
            from nlmeval.report.junit import junit_xml

            with replacing(self.junit) as draft:
                draft.write_bytes(junit_xml(results))


class EarlyCopy(ExitStack):
    """A large main file's copy, made while the study hashes the file. It reaches `out` only if the block succeeds."""

    def __init__(self, out: Path | None) -> None:
        super().__init__()
        self._out = out
        self.is_made = False

    def make(self, main_file: Path) -> None:
        """A failure must not cost the step. `Copies.write_main_file` will meet it again, and report it."""
        if self._out:
            with suppress(OSError), ExitStack() as attempt:
                draft = attempt.enter_context(replacing(self._out))
                shutil.copyfile(main_file, draft)
                flush_to_disk(draft)
                self.push(attempt.pop_all())
                self.is_made = True


def require_new_description(path: Path) -> None:
    """Refuse to draft a description in the place of any file, which may be a draft that the user has completed."""
    asked = spelling.option("out", str(path))
    destinations.require_safe(path, asked)
    if path.exists():
        raise InputError(f"{asked}: exists, and what was filled in there would be lost.", "choose another name.")
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{asked}: would not be read as a data description.", "end its name in .yaml.")


def _require_safe_file(spec: Running, name: str, path: Path, inputs: list[Path], study: Path | None) -> None:
    asked = spelling.option(name, str(path))
    is_the_report = isinstance(spec, ReportSpec) and name == "out"
    own_format = ".docx" if is_the_report else ".parquet" if isinstance(spec, SimulateSpec) else ""
    if path.suffix.lower() in _NOT_TEXT and path.suffix.lower() != own_format:
        hint = f"its files are text, or {own_format}." if own_format else "its files are text."
        raise InputError(f"{asked}: this command does not write {path.suffix} files.", hint)
    destinations.require_safe(path, asked, [*inputs, *_earlier_inputs(spec, path, study)], study)
    is_in_own_study = study is not None and destinations.same_place(path.parent, study)
    if destinations.is_a_study_report(path, study) and not (is_the_report and is_in_own_study):
        raise InputError(f"{asked}: is a study's own report.", "choose another name.")


def _earlier_inputs(spec: Running, path: Path, study: Path | None) -> list[Path]:
    """List the files that the study has read, unless `path` is just a copy of what this command makes."""
    if study is None or not path.exists() or not (study / MANIFEST).exists():
        return []
    from nlmeval.study.history import History
    from nlmeval.study.inputs_read import has_a_copy, inputs_of

    history = History.read(study)
    if type(spec) in _READ_LATER and has_a_copy(history, path, _READ_LATER[type(spec)]):
        return []
    return inputs_of(history)
