"""The copies that a user asks for, outside the study."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nlmeval.base import spelling
from nlmeval.base.errors import InputError
from nlmeval.base.files import replacing
from nlmeval.specs.commands import SimulateSpec
from nlmeval.specs.groups import Junit, Running
from nlmeval.study.manifest import HEAD, MANIFEST

if TYPE_CHECKING:
    from nlmeval.results.base import StepResult


@dataclass(frozen=True)
class Copies:
    out: Path | None
    junit: Path | None

    @classmethod
    def checked(cls, spec: Running, inputs: Iterable[Path], study: Path | None = None) -> Copies:
        """Refuse, before any work, a copy that would overwrite an input or a study's record."""
        copies = cls(spec.out, spec.junit if isinstance(spec, Junit) else None)
        existing = [path for path in inputs if path.exists()]
        unwritten = (".xlsx", ".xls") if isinstance(spec, SimulateSpec) else (".xlsx", ".xls", ".parquet")
        for name, path in (("out", copies.out), ("junit", copies.junit)):
            if path is None:
                continue
            asked = spelling.option(name, str(path))
            if path.suffix.lower() in unwritten:
                raise InputError(f"{asked}: this command does not write {path.suffix} files.", "its files are text.")
            if path.is_dir():
                raise InputError(f"{asked}: is a folder.", "name a file.")
            if _is_in_a_record(path.resolve(), study):
                raise InputError(f"{asked}: would change a study's record.", "choose another place.")
            if path.exists() and any(map(path.samefile, existing)):
                raise InputError(f"{asked}: is an input of this command, and would be lost.", "choose another name.")
        if copies.out and copies.junit and copies.out.resolve() == copies.junit.resolve():
            raise InputError(f"{spelling.option('out')} and {spelling.option('junit')} name the same file.")
        return copies

    def write_main_file(self, result: StepResult) -> None:
        if self.out is None or not result.has(result.main_file):  # a failed refit has no model
            return
        with replacing(self.out) as draft:
            if result.main_file in result.files:
                shutil.copyfile(result.files[result.main_file], draft)
            else:
                result.write_file(result.main_file, draft)

    def write_junit(self, results: Sequence[StepResult]) -> None:
        if self.junit:
            from nlmeval.report.junit import junit_xml

            with replacing(self.junit) as draft:
                draft.write_bytes(junit_xml(results))


def _is_in_a_record(path: Path, study: Path | None) -> bool:
    if path.name in (MANIFEST, HEAD):
        return True
    root = path.parent.parent
    is_a_study = (root / MANIFEST).exists() or (study is not None and root == study.resolve())
    return is_a_study and path.parent.name[:3].isdigit()
