"""Finished steps as the page reads them, without those that it may not show."""

import json
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from nlmeval.base.documents import Document, read_document
from nlmeval.model.schema import ModelFile
from nlmeval.report import sharing
from nlmeval.report.evidence import LOOKS, Look
from nlmeval.report.wording import Summary
from nlmeval.study.history import History, people
from nlmeval.study.manifest import Entry
from nlmeval.study.store import Step

_TEXT_COLUMNS = {
    "model", "evidence", "id", "endpoint", "target", "stratum", "metric", "effect", "axis", "statistic", "kind", "name",
    "flagged", "parameter", "outcome",
}  # fmt: skip
_COUNT_COLUMNS = {"n", "n_subjects", "n_observations", "n_used", "repeat", "fold", "line"}
_DEFUSED = r"^'(\s*[=+\-@]|[\t\r])"  # the apostrophe that keeps a spreadsheet from running a cell


class Record:
    def __init__(self, study: "Study", entry: Entry) -> None:
        self.study, self.entry, self.individuals = study, entry, study.individuals
        self.number: int = entry["step"]
        self.command: str = entry["command"]
        self._step = Step(study.history.root, entry)
        self._tables: dict[str, pl.DataFrame] = {}

    @cached_property
    def summary(self) -> Summary:
        summary = self._step.summary
        if not self.individuals:
            return sharing.without_individuals(summary)
        # Warnings about the data cover the whole file, sealed subjects included.
        return sharing.without_personal_warnings(summary) if self.study.still_sealed else summary

    @property
    def options(self) -> Summary:
        return dict(self.summary.get("options", {}))

    @property
    def anchor(self) -> str:
        return f"step-{self.number}"

    @property
    def targets(self) -> list[str]:
        return [each["target"] for each in self.summary.get("targets", ())]

    @property
    def endpoints(self) -> list[str]:
        return list(dict.fromkeys(row["endpoint"] for row in self.summary.get("scores", ())))

    @property
    def cohort(self) -> Hashable:
        """Equal for steps on the same subjects of the same data."""
        return self.entry["data"]["hash"], frozenset(people(self.entry, "scored", "updated_on"))

    def table(self, stem: str) -> pl.DataFrame:
        """Empty if the step did not write it."""
        if stem not in self._tables:
            exists = f"{stem}.csv" in self.entry["outputs"]
            table = _read(self._step.folder / f"{stem}.csv") if exists else pl.DataFrame()
            self._tables[stem] = table if self.individuals else sharing.without_small_groups(table)
        return self._tables[stem]

    def rows(self, stem: str, **where: object) -> list[Summary]:
        table = self.table(stem)
        return table.filter(**where).to_dicts() if len(table) and where else table.to_dicts()

    def scores(self, stem: str = "scores", stratum: str = "all", **where: object) -> dict[str, Summary]:
        """By metric."""
        return {row["metric"]: row for row in self.rows(stem, stratum=stratum, **where)}

    def look(self, **where: object) -> Look:
        """The evidence of the first score that matches."""
        matching = (row for row in self.summary["scores"] if all(row[key] == where[key] for key in where))
        return LOOKS[next(matching)["evidence"]]

    @property
    def population_look(self) -> Look:
        """The evidence of a frozen score's diagnostics, which use no subject's own levels whatever its targets do."""
        won = self.study.history.selections(self.summary["model_hash"], people(self.entry, "scored"))
        return LOOKS["selected" if any(entry["step"] < self.number for entry in won) else "frozen_external"]

    @cached_property
    def models(self) -> list[ModelFile]:
        """The frozen models that this step scored."""
        if self.command == "score-frozen":
            return [read_document(self._step.folder / "frozen.yaml").validate(ModelFile)]
        if self.command == "compare":
            contents = json.loads((self._step.folder / "candidates.json").read_bytes())["models"]
            return [Document(content["name"], content, {}).validate(ModelFile) for content in contents]
        return []

    def unit(self, endpoint: str) -> str | None:
        names = (self.summary["model_name"], self.summary.get("frozen_name"))
        observations = (
            model.observations.get(endpoint)
            for record in (self, *reversed(self.study.records))
            for model in record.models
            if model.name in names
        )
        observation = next(filter(None, observations), None)
        unit: str | None = (observation and observation.unit) or self.summary["units"]["concentration"]
        return unit


def _read(path: Path) -> pl.DataFrame:
    table = pl.read_csv(path, infer_schema=False, glob=False)
    return table.select(
        pl.nth(position).str.replace(_DEFUSED, "${1}")
        if name in _TEXT_COLUMNS
        else pl.nth(position).cast(pl.Int64 if name in _COUNT_COLUMNS else pl.Float64, strict=False)
        for position, name in enumerate(table.columns)
    )


@dataclass(frozen=True)
class Update:
    """An updated model: the step that made it, unless another study did, and the steps that tested it."""

    made: Record | None
    evaluations: list[Record]

    @property
    def records(self) -> list[Record]:
        return [self.made, *self.evaluations] if self.made else self.evaluations

    @property
    def title(self) -> str:
        summary = self.records[0].summary
        if not self.made:
            return str(summary["model_name"])
        if summary["update"] == "refit":
            return f"Refit of {', '.join(summary['options']['free'])} (step {self.made.number})"
        return f"Recalibration by {summary['method']} (step {self.made.number})"


class Study:
    def __init__(self, root: Path, entries: list[Entry], individuals: bool) -> None:
        self.history, self.individuals = History(root, entries), individuals
        self.still_sealed: set[int] = set()
        for entry in entries:
            self.still_sealed -= people(entry, "scored") if entry["command"] == "evaluate" else set()
            self.still_sealed |= people(entry, "sealed")
        self.everything = [Record(self, entry) for entry in entries]
        self.withheld = {each.number: reason for each in self.everything if (reason := self._why_withheld(each))}
        self.records = [each for each in self.everything if each.number not in self.withheld]

    def _why_withheld(self, record: Record) -> str:
        used = people(record.entry, "scored", "updated_on")
        if used & self.still_sealed:
            return "it used subjects that were held out later, and are not yet evaluated"
        if not self.individuals and 0 < len(used) < sharing.SMALLEST_GROUP:
            return f"it describes fewer than {sharing.SMALLEST_GROUP} subjects"
        return ""

    def of(self, *commands: str) -> list[Record]:
        return [record for record in self.records if record.command in commands]

    @cached_property
    def updates(self) -> list[Update]:
        updates: dict[int | str, Update] = {each.number: Update(each, []) for each in self.of("recalibrate", "refit")}
        for record in self.of("evaluate"):
            key = next(iter(record.entry["parents"]), record.summary["model_hash"])
            updates.setdefault(key, Update(None, [])).evaluations.append(record)
        return list(updates.values())
