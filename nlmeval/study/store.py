"""Writing steps: one writer at a time, and each step whole or not at all."""

import json
import math
import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from nlmeval import __version__
from nlmeval.base.errors import Exit, InputError
from nlmeval.base.files import file_hash, flush_to_disk
from nlmeval.base.progress import note
from nlmeval.study import manifest
from nlmeval.study.manifest import HEAD, MANIFEST, PENDING, Entry

# So that git neither stores the lock nor changes line endings under the hashes.
_GIT_FILES = {".gitignore": f".lock\n{PENDING}*\n", ".gitattributes": "* -text\n"}


@dataclass(frozen=True)
class Step:
    """A finished step, as commands and the report read it."""

    root: Path
    entry: Entry
    repeated: bool = False

    @property
    def folder(self) -> Path:
        return manifest.step_folder(self.root, self.entry)

    @property
    def summary(self) -> dict[str, Any]:
        content: dict[str, Any] = json.loads((self.folder / "summary.json").read_bytes())
        return content

    @property
    def exit_code(self) -> Exit:
        return Exit(self.entry["exit_code"])


@dataclass
class Draft:
    """A step being written. `record` goes into the manifest, and `summary` into summary.json."""

    folder: Path
    summary: dict[str, Any] = field(default_factory=dict)
    record: Entry = field(default_factory=dict)
    exit_code: Exit = Exit.DONE


def plain(value: Any) -> Any:
    """For JSON, which has no NumPy types and no NaN."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "polars", "numba", "llvmlite")}
    return {"nlmeval": __version__, "python": platform.python_version(), **libraries}


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.entries, faults = manifest.read_manifest(root)
        manifest.require_intact(root, faults)

    @classmethod
    @contextmanager
    def open(cls, root: Path) -> Iterator["Store"]:
        """The rules are checked and the step is written under one lock, so parallel commands take turns."""
        from filelock import FileLock, Timeout

        try:
            root.mkdir(parents=True, exist_ok=True)
            lock = FileLock(root / ".lock")
            try:
                lock.acquire(timeout=2)
            except Timeout:
                note(f"waiting for another command that is writing to {root}")
                lock.acquire()
            try:
                store = cls(root)
                store._recover()
                yield store
            finally:
                lock.release()
        except OSError as error:
            hint = "see to its space or permissions, or choose another --study; finished steps are intact."
            raise InputError(f"{root}: cannot be written: {error.strerror or error}.", hint) from None

    def _recover(self) -> None:
        """Finish a step that was recorded but not yet in place, and clear away drafts."""
        if self.entries:
            last = self.entries[-1]
            if (folder := manifest.step_folder(self.root, last)).name != last["directory"]:
                folder.rename(self.root / last["directory"])
            if not (self.root / HEAD).exists() or (self.root / HEAD).read_text() != manifest.head_text(self.entries):
                self._staged(HEAD, manifest.head_text(self.entries).encode()).replace(self.root / HEAD)
        self._discard_drafts()

    def _discard_drafts(self) -> None:
        for path in self.root.glob(f"{PENDING}*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _staged(self, name: str, content: bytes) -> Path:
        path = self.root / (PENDING + name)
        path.write_bytes(content)
        flush_to_disk(path)
        return path

    def step(self, command: str, identity: Entry, write: Callable[[Draft], None]) -> Step:
        """The step with this identity: the one that exists, or else a new one that `write` fills."""
        key = manifest.digest(plain([command, identity, __version__]))
        for entry in self.entries:
            if entry["key"] == key:
                manifest.require_intact(self.root, manifest.changed_files(self.root, entry))
                return Step(self.root, entry, repeated=True)
        number = len(self.entries) + 1
        directory = f"{number:03}-{command}"
        draft = Draft(self.root / (PENDING + directory))
        try:
            draft.folder.mkdir()
            write(draft)
            names = sorted([*(path.name for path in draft.folder.iterdir()), "summary.json"])
            heading = {"command": command, "step": number, "directory": directory, "exit_code": int(draft.exit_code)}
            files = {Path(name).stem: f"{directory}/{name}" for name in names}
            summary = json.dumps(plain(heading | {"files": files} | draft.summary), indent=2, ensure_ascii=False)
            (draft.folder / "summary.json").write_bytes(summary.encode() + b"\n")
            for path in (*draft.folder.iterdir(), draft.folder):
                flush_to_disk(path)
            details = {"key": key, "time": datetime.now(UTC).isoformat(timespec="seconds"), "versions": _versions()}
            outputs = {name: file_hash(draft.folder / name) for name in names}
            entry = manifest.chained(plain(heading | details | draft.record | {"outputs": outputs}), self.entries)
            for name, text in _GIT_FILES.items():
                if not (self.root / name).exists():
                    self._staged(name, text.encode()).replace(self.root / name)
            lines = b"".join(json.dumps(each).encode() + b"\n" for each in (*self.entries, entry))
            record, head = (
                self._staged(MANIFEST, lines),
                self._staged(HEAD, manifest.head_text([*self.entries, entry]).encode()),
            )
        except BaseException:
            self._discard_drafts()
            raise
        record.replace(self.root / MANIFEST)  # from here on, the step exists
        draft.folder.rename(self.root / directory)
        head.replace(self.root / HEAD)
        flush_to_disk(self.root)
        self.entries.append(entry)
        return Step(self.root, entry)
