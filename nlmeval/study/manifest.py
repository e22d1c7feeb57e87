"""The study's record: one JSON line for each step, chained by hash."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from nlmeval.base.errors import InputError, RuleError
from nlmeval.base.files import digest as digest
from nlmeval.base.files import file_hash

FORMAT_VERSION = 1
MANIFEST, HEAD = "manifest.jsonl", "manifest.head"
PENDING = ".pending-"
Entry = dict[str, Any]


def chained(entry: Entry, earlier: list[Entry]) -> Entry:
    entry = {"format": FORMAT_VERSION, **entry, "previous": earlier[-1]["hash"] if earlier else None}
    return entry | {"hash": digest(entry)}


def head_text(entries: list[Entry]) -> str:
    return f"{len(entries)} {entries[-1]['hash']}\n" if entries else ""


def step_folder(root: Path, entry: Entry) -> Path:
    """A step that was interrupted just after it was recorded is whole, under its pending name."""
    final, pending = root / entry["directory"], root / (PENDING + entry["directory"])
    return Path(pending if pending.exists() and not final.exists() else final)


def read_manifest(root: Path) -> tuple[list[Entry], list[str]]:
    """The entries, and whatever shows that they were edited, removed or reordered."""
    # A writer may be at work. Read in the reverse of its order, so that its changes never look like removals.
    head = (root / HEAD).read_bytes() if (root / HEAD).exists() else b""
    folders = sorted(path.name for path in root.iterdir() if re.fullmatch(r"\d{3,}-[a-z-]+", path.name))
    lines = (root / MANIFEST).read_bytes().splitlines() if (root / MANIFEST).exists() else []
    entries: list[Entry] = []
    for number, line in enumerate(lines, 1):
        try:
            entry = json.loads(line)
            intact = entry["hash"] == digest({key: value for key, value in entry.items() if key != "hash"})
        except (ValueError, TypeError, KeyError):
            intact = False
        if not intact:
            return entries, [f"{MANIFEST}:{number}: this entry was edited."]
        if entry["format"] > FORMAT_VERSION:
            raise InputError(f"{root} was written by a later release.", "upgrade nlmeval.")
        if entry["previous"] != (entries[-1]["hash"] if entries else None):
            return entries, [f"{MANIFEST}:{number}: an entry before this one was removed, moved or rewritten."]
        entries.append(entry)
    listed = {entry["directory"] for entry in entries}
    faults = [f"{name}: is not in the manifest; its entry was removed." for name in folders if name not in listed]
    if head.decode(errors="replace").strip() not in (head_text(entries).strip(), head_text(entries[:-1]).strip()):
        faults.append(f"{HEAD}: does not match the manifest; the last steps were removed or rewritten.")
    return entries, faults


def changed_files(root: Path, entry: Entry) -> list[str]:
    folder, name = step_folder(root, entry), entry["directory"]
    if not folder.is_dir():
        return [f"{name}: was removed."]
    # Hidden files are the droppings of file browsers and editors.
    present = {path.name: path for path in folder.iterdir() if not path.name.startswith(".")}
    faults = [f"{name}/{file}: was added." for file in sorted(present.keys() - entry["outputs"].keys())]
    for file, recorded in entry["outputs"].items():
        if file not in present or not present[file].is_file():
            faults.append(f"{name}/{file}: was removed.")
        elif file_hash(present[file]) != recorded:
            faults.append(f"{name}/{file}: was changed.")
    return faults


def require_intact(root: Path, faults: list[str]) -> None:
    if faults:
        listed = "".join(f"\n  {fault}" for fault in faults)
        raise RuleError(f"{root} is not as it was written:{listed}", "restore it from a copy, or start a new --study.")


def existing_study(root: Path, verify_files: bool = False) -> list[Entry]:
    if not root.is_dir():
        raise InputError(f"{root}: there is no study here.", "name it with --study, or start one with score-frozen.")
    entries, faults = read_manifest(root)
    require_intact(root, faults + [fault for entry in entries if verify_files for fault in changed_files(root, entry)])
    if not entries and not (root / ".lock").exists():
        raise InputError(f"{root}: has no {MANIFEST}.", "name the study with --study.")
    return entries


def pack_people(people: Iterable[int]) -> str:
    """
    >>> pack_people([7, 1, 2, 3]), sorted(unpack_people("1-3 7"))
    ('1-3 7', [1, 2, 3, 7])
    """
    numbers = np.array(sorted(set(people)), np.int64)
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1) if len(numbers) else []
    return " ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def unpack_people(text: str) -> set[int]:
    runs = (run.split("-") for run in text.split())
    return {person for run in runs for person in range(int(run[0]), int(run[-1]) + 1)}
