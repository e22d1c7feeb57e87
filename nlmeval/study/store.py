"""Writing steps: one writer at a time, and each step whole or not at all."""

import json
import platform
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field
from datetime import UTC, datetime
from functools import cache, partial
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Generic, TypeVar, cast

from nlmeval import __version__
from nlmeval.base.errors import InputError
from nlmeval.base.executor import side_by_side
from nlmeval.base.files import digest, file_hash, flush_to_disk
from nlmeval.base.immutable import immutable
from nlmeval.base.progress import note
from nlmeval.results.base import StepResult
from nlmeval.specs.values import Json
from nlmeval.study import manifest
from nlmeval.study.earlier_releases import has_same_numbers
from nlmeval.study.entry import DataUsed, Entry, Usage
from nlmeval.study.history import ROSTER_FILE, History
from nlmeval.study.manifest import HEAD, LOCK, MANIFEST, PENDING, Link
from nlmeval.study.summaries import read_result, write_result

R = TypeVar("R", bound=StepResult)

# So that git neither stores the lock nor changes line endings under the hashes.
_GIT_FILES = {".gitignore": f"{LOCK}\n{PENDING}*\n", ".gitattributes": "* -text\n"}
_LARGE_BYTES = 4 * 2**20
_SILENT_WAIT_SECONDS = 2  # most steps of a small study finish sooner


@immutable
class NewStep(Generic[R]):
    """A result, and what the manifest must say of it."""

    result: R
    usage: Usage
    options: Mapping[str, Json]
    seed: int
    data: DataUsed
    plan: int | None = None
    roster: Mapping[str, Json] = field(default_factory=dict)  # empty if the step used no outcomes


@cache
def _versions() -> dict[str, str]:
    libraries = {name: _release_of(name) for name in ("numpy", "scipy", "polars", "numba", "llvmlite")}
    return {"nlmeval": __version__, "python": platform.python_version(), **libraries}


def _release_of(library: str) -> str:
    """`importlib.metadata.version` would parse the whole file, which has long licences in it."""
    if imported := sys.modules.get(library):
        return str(imported.__version__)
    metadata = distribution(library).read_text("METADATA") or ""
    found = re.search(r"^Version: (\S+)", metadata, re.MULTILINE)
    return found[1] if found else version(library)


def _hash_of_output(path: Path, with_large_file: Callable[[Path], None] | None) -> str:
    """Hashing a large file takes as long as to flush it to the disk and to copy it, so those go on meanwhile."""
    if path.stat().st_size < _LARGE_BYTES:
        return file_hash(path)

    def meanwhile() -> None:
        flush_to_disk(path)
        if with_large_file:
            with_large_file(path)

    return side_by_side(meanwhile, partial(file_hash, path))[1]


class Store:
    """A study that is locked for writing."""

    def __init__(self, root: Path, with_large_main_file: Callable[[Path], None] | None) -> None:
        self.root = root
        self._with_large_main_file = with_large_main_file
        self._links = manifest.read_manifest(root)
        self._recover()
        self.history = History(root, self._links)

    @classmethod
    @contextmanager
    def open(cls, root: Path, with_large_main_file: Callable[[Path], None] | None = None) -> Iterator["Store"]:
        """The rules are checked and the step is written under one lock, so parallel commands take turns."""
        from filelock import FileLock, Timeout

        try:
            root.mkdir(parents=True, exist_ok=True)
            lock = FileLock(root / LOCK)
            try:
                lock.acquire(timeout=_SILENT_WAIT_SECONDS)
            except Timeout:
                note(f"waiting for another command that is writing to {root}")
                lock.acquire()
            try:
                yield cls(root, with_large_main_file)
            finally:
                lock.release()
        except OSError as error:
            hint = "see to its space or permissions, or choose another study folder; finished steps are intact."
            raise InputError(f"{root}: cannot be written: {error.strerror or error}.", hint) from None

    @property
    def next_step(self) -> int:
        return len(self._links) + 1

    def step(self, command: str, identity: Json, compute: Callable[[], NewStep[R]], recompute: bool = False) -> R:
        """The step with this identity: the one that exists, whichever release made it, or else a new one.

        With `recompute`, another release's step is returned only if this release gives the same numbers.
        """
        key = digest([command, identity, __version__])
        same = self.with_identity(command, identity)
        if not same:
            return self._add(command, key, compute)
        entry = next((each for each in same if each.key == key), same[-1])
        if not recompute or entry.key == key:
            return cast(R, self.existing(entry))
        stored = self._stored(entry)
        new = compute()
        if has_same_numbers(stored, new.result):
            return cast(R, stored)
        note(f"{entry.directory} was made by nlmeval {entry.versions['nlmeval']}, and its numbers differ.")
        return self._add(command, key, lambda: new)

    def with_identity(self, command: str, identity: Json) -> list[Entry]:
        """List the steps with this identity, whichever release made them."""
        entries = self.history.entries
        return [each for each in entries if each.key == digest([command, identity, each.versions["nlmeval"]])]

    def existing(self, entry: Entry) -> StepResult:
        """The result of a step that is asked for again."""
        stored = self._stored(entry)
        if entry.versions["nlmeval"] != __version__:
            note(
                f"{entry.directory} was made by nlmeval {entry.versions['nlmeval']}; a new study would compute it anew."
            )
        return stored

    def _stored(self, entry: Entry) -> StepResult:
        manifest.require_intact(self.root, manifest.changed_files(self.root, self._links[entry.step - 1]))
        return read_result(self.root, entry, repeated=True)

    def _add(self, command: str, key: str, compute: Callable[[], NewStep[R]]) -> R:
        directory = f"{self.next_step:03}-{command}"
        draft = self.root / (PENDING + directory)
        try:
            draft.mkdir()  # first, so that a study that cannot be written is found before any work
            result, link = self._write_draft(compute(), draft, directory, key)
            links = [*self._links, link]
            missing = [name for name in _GIT_FILES if not (self.root / name).exists()]
            git_files = {name: self._staged(name, _GIT_FILES[name].encode()) for name in missing}
            new_manifest = self._staged(MANIFEST, b"".join(each.line + b"\n" for each in links))
            new_head = self._staged(HEAD, manifest.head_text(links).encode())
            # Only now, since a file system that flushes one file flushes much of what was written before it.
            for path in (*draft.iterdir(), draft, *git_files.values(), new_manifest, new_head):
                flush_to_disk(path)
            for name, path in git_files.items():
                path.replace(self.root / name)
        except BaseException:
            self._discard_drafts()
            raise
        new_manifest.replace(self.root / MANIFEST)  # from here on, the step exists
        draft.rename(self.root / directory)
        new_head.replace(self.root / HEAD)
        flush_to_disk(self.root)
        return result.located(self.root / directory, list(link.outputs))

    def _write_draft(self, new: NewStep[R], draft: Path, directory: str, key: str) -> tuple[R, Link]:
        roster = digest(new.roster) if new.roster else None
        if roster and all(entry.roster != roster for entry in self.history.entries):
            (draft / ROSTER_FILE).write_text(json.dumps(new.roster))
        result = write_result(new.result, draft, self.next_step, directory)
        entry = {
            "command": result.command,
            "step": self.next_step,
            "directory": directory,
            "exit_code": int(result.exit_code),
            "key": key,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": _versions(),
            "options": new.options,
            "seed": new.seed,
            "data": new.data.model_dump(),
            "plan": new.plan,
            "parents": [],
            **new.usage.model_dump(mode="json", exclude_unset=True),
            "roster": roster,
            "outputs": {
                path.name: _hash_of_output(path, self._with_large_main_file if path.stem == result.main_file else None)
                for path in sorted(draft.iterdir())
            },
        }
        return result, Link.following(self._links, entry)

    def _recover(self) -> None:
        """Finish a step that was recorded but not yet in place, and clear away drafts."""
        if self._links:
            last = self._links[-1].directory
            folder = manifest.step_folder(self.root, last)
            if folder.name != last:
                folder.rename(self.root / last)
            head = manifest.head_text(self._links)
            if not (self.root / HEAD).exists() or (self.root / HEAD).read_text() != head:
                new_head = self._staged(HEAD, head.encode())
                flush_to_disk(new_head)
                new_head.replace(self.root / HEAD)
        self._discard_drafts()

    def _discard_drafts(self) -> None:
        for path in self.root.glob(f"{PENDING}*"):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def _staged(self, name: str, content: bytes) -> Path:
        path = self.root / (PENDING + name)
        path.write_bytes(content)
        return path
