"""The study's record as a chain: one JSON line for each step, which holds the hash of the line before."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nlmeval.base import spelling
from nlmeval.base.errors import InputError, RuleError, counted
from nlmeval.base.files import digest, file_hash

FORMAT_VERSION = 4  # of the manifest's entries, and of the summaries and tables that go with them
MANIFEST = "manifest.jsonl"
HEAD = "manifest.head"  # the number of steps and the last hash, which shows if the end was cut off
LOCK = ".lock"
PENDING = ".pending-"  # the prefix of what is still being written


class Link(NamedTuple):
    """One line of the manifest, with what it takes to verify the step. `entry.Entry` reads the rest."""

    line: bytes
    hash: str
    directory: str
    outputs: Mapping[str, str]  # each file's hash

    @classmethod
    def following(cls, earlier: list["Link"], content: Mapping[str, object]) -> "Link":
        """The link that adds this entry to the chain."""
        entry = {"format": FORMAT_VERSION, **content, "previous": earlier[-1].hash if earlier else None}
        return cls.parse(json.dumps(entry | {"hash": digest(entry)}).encode())

    @classmethod
    def parse(cls, line: bytes) -> "Link":
        entry = json.loads(line)
        return cls(line, entry["hash"], entry["directory"], entry["outputs"])


@dataclass(frozen=True, repr=False)
class Verification:
    """A study whose steps and files are all as they were written."""

    steps: int
    files: int
    hash: str | None  # the last; kept somewhere else, it shows if the whole study is ever rebuilt

    def summary(self) -> dict[str, str | int | None]:
        """What the command prints with `--json`."""
        return {"command": "verify", "intact": True, "steps": self.steps, "hash": self.hash}

    def __repr__(self) -> str:
        checked = f"{counted(self.steps, 'step')} and {counted(self.files, 'file')}"
        return f"{checked} are as they were written.\nLast hash: {self.hash}"


def head_text(links: list[Link]) -> str:
    return f"{len(links)} {links[-1].hash}\n" if links else ""


def step_folder(root: Path, directory: str) -> Path:
    """A step that was interrupted just after it was recorded is whole, under its pending name."""
    final = root / directory
    pending = root / (PENDING + directory)
    return pending if pending.exists() and not final.exists() else final


def read_manifest(root: Path) -> list[Link]:
    """The chain. Raises if any entry was edited, removed or reordered."""
    # A writer may be at work. Read in the reverse of its order, so that its changes never look like removals.
    head = (root / HEAD).read_bytes() if (root / HEAD).exists() else b""
    folders = sorted(path.name for path in root.iterdir() if re.fullmatch(r"\d{3,}-[a-z-]+", path.name))
    lines = (root / MANIFEST).read_bytes().splitlines() if (root / MANIFEST).exists() else []
    links: list[Link] = []
    for number, line in enumerate(lines, 1):
        if fault := _fault_in(line, links, root):
            require_intact(root, [f"{MANIFEST}:{number}: {fault}"])
        links.append(Link.parse(line))
    listed = {link.directory for link in links}
    faults = [f"{name}: is not in the manifest; its entry was removed." for name in folders if name not in listed]
    if head.decode(errors="replace").strip() not in (head_text(links).strip(), head_text(links[:-1]).strip()):
        faults.append(f"{HEAD}: does not match the manifest; the last steps were removed or rewritten.")
    require_intact(root, faults)
    return links


def _fault_in(line: bytes, earlier: list[Link], root: Path) -> str:
    try:
        entry = json.loads(line)
        intact = entry["hash"] == digest({key: value for key, value in entry.items() if key != "hash"})
    except (ValueError, TypeError, KeyError):
        intact = False
    if not intact:
        return "this entry was edited."
    if entry["format"] > FORMAT_VERSION:
        raise InputError(f"{root} was written by a later release.", "upgrade nlmeval.")
    if entry["previous"] != (earlier[-1].hash if earlier else None):
        return "an entry before this one was removed, moved or rewritten."
    return ""


def changed_files(root: Path, link: Link) -> list[str]:
    """How a step's folder differs from its record."""
    folder = step_folder(root, link.directory)
    if not folder.is_dir():
        return [f"{link.directory}: was removed."]
    # File browsers and editors leave hidden files behind.
    present = {path.name: path for path in folder.iterdir() if not path.name.startswith(".")}
    faults = [f"{link.directory}/{name}: was added." for name in sorted(present.keys() - link.outputs.keys())]
    for name, recorded in link.outputs.items():
        if name not in present or not present[name].is_file():
            faults.append(f"{link.directory}/{name}: was removed.")
        elif file_hash(present[name]) != recorded:
            faults.append(f"{link.directory}/{name}: was changed.")
    return faults


def require_intact(root: Path, faults: list[str]) -> None:
    if faults:
        listed = "".join(f"\n  {fault}" for fault in faults)
        raise RuleError(f"{root} is not as it was written:{listed}", "restore it from a copy, or start a new study.")


def existing_study(root: Path, verify_files: bool = False) -> list[Link]:
    """The chain of a study that must already be there."""
    if not root.is_dir():
        hint = f"name it with {spelling.option('study')}, or start one with score-frozen."
        raise InputError(f"{root}: there is no study here.", hint)
    links = read_manifest(root)
    if verify_files:
        require_intact(root, [fault for link in links for fault in changed_files(root, link)])
    if not links and not (root / LOCK).exists():
        raise InputError(f"{root}: has no {MANIFEST}.", f"name the study with {spelling.option('study')}.")
    return links


def verify(root: Path) -> Verification:
    """Check every entry and file against its hash."""
    links = existing_study(root, verify_files=True)
    return Verification(len(links), sum(len(link.outputs) for link in links), links[-1].hash if links else None)
