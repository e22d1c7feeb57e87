"""Where a command's results go: stdout, stderr, and the copies that the user asked for."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nlmeval.base.errors import Exit, InputError
from nlmeval.base.files import replacing
from nlmeval.base.progress import note

if TYPE_CHECKING:
    from nlmeval.study.store import Step

_MAIN_FILES = {"predict": "predictions", "simulate": "simulations", "recalibrate": "model", "refit": "model"}


@dataclass
class Output:
    study: Path | None
    out: Path | None
    junit: Path | None
    as_json: bool

    def __post_init__(self) -> None:
        self._said: set[str] = set()

    def protect(self, inputs: Iterable[Path], parquet: bool = False) -> None:
        """Refuse, before any work, a copy that would overwrite an input or a study's record."""
        inputs = [path for path in inputs if path.exists()]
        for option, path in (("--out", self.out), ("--junit", self.junit)):
            if path is None:
                continue
            target = path.resolve()
            in_a_step = target.parent.name[:3].isdigit() and (target.parent.parent / "manifest.jsonl").exists()
            in_a_step |= (
                self.study is not None
                and target.parent.name[:3].isdigit()
                and target.parent.parent == self.study.resolve()
            )
            if path.suffix.lower() in (".xlsx", ".xls", *([] if parquet else [".parquet"])):
                raise InputError(
                    f"{option} {path}: this command does not write {path.suffix} files.", "its files are text."
                )
            if option == "--junit" and self.out and target == self.out.resolve():
                raise InputError("--out and --junit name the same file.")
            if path.is_dir():
                raise InputError(f"{option} {path}: is a folder.", "name a file.")
            if in_a_step or target.name in ("manifest.jsonl", "manifest.head"):
                raise InputError(f"{option} {path}: would change a study's record.", "choose another place.")
            if path.exists() and any(map(path.samefile, inputs)):
                raise InputError(
                    f"{option} {path}: is an input of this command, and would be lost.", "choose another name."
                )

    def say(self, summary: dict[str, Any], text: str) -> None:
        print(json.dumps(summary, indent=2, default=str) if self.as_json else text, flush=True)

    def summary(self, step: "Step") -> dict[str, Any]:
        """With paths that work from the working folder."""
        summary = step.summary
        files = {stem: str(step.root / path) for stem, path in summary["files"].items()}
        return summary | {"directory": str(step.root / summary["directory"]), "files": files}

    def show(self, step: "Step", then: str = "") -> None:
        from nlmeval.report.terminal import describe

        summary = self.summary(step)
        messages = [(f"{what}: {count:,}", "note") for what, count in summary.get("counts", {}).items()]
        messages += [(text, kind) for kind in ("note", "warning") for text in summary.get(f"{kind}s", ())]
        if "error" in summary:
            messages.append((f"{summary['error']}\nhint: {summary['hint']}", "error"))
        for text, kind in messages:
            if text not in self._said:
                note(text, kind)
                self._said.add(text)
        if not self.as_json:
            print(
                f"{describe(summary)}\n\n{'Already done' if step.repeated else 'Wrote'}: {summary['directory']}{then}",
                flush=True,
            )

    def write_junit(self, steps: list["Step"]) -> None:
        if self.junit:
            from nlmeval.report.junit import junit_xml

            with replacing(self.junit) as draft:
                draft.write_bytes(junit_xml([step.summary for step in steps]))

    def finish(self, step: "Step") -> Exit:
        summary = self.summary(step)
        main_file = summary["files"].get(_MAIN_FILES.get(summary["command"], "scores"))
        if self.out and main_file:
            with replacing(self.out) as draft:
                shutil.copyfile(main_file, draft)
        self.write_junit([step])
        self.show(step)
        if self.as_json:
            self.say(summary, "")
        elif summary["command"] not in ("predict", "simulate") and not step.repeated and "error" not in summary:
            from nlmeval.study.status import study_status

            print(f"Next: {study_status(step.root)['next']}", flush=True)
        return step.exit_code
