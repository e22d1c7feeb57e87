"""What each update changed, and how it fared."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from nlmeval.report import wording
from nlmeval.report.blocks import Block, Heading, Paragraph, Phrase, Table
from nlmeval.report.evidence import LOOKS
from nlmeval.report.figures import fit, forests
from nlmeval.report.records import Record, Study
from nlmeval.report.sections import common
from nlmeval.report.wording import Summary, number

_MOST_INFLUENTIAL = 3


def _influence(record: Record) -> Iterator[Table]:
    table = record.table("influence")
    if record.individuals and len(table):
        largest = table.drop_nulls("change").sort(pl.col("change").abs(), descending=True, maintain_order=True)
        largest = largest.group_by("endpoint", "parameter", maintain_order=True).head(_MOST_INFLUENTIAL)
        rows = [
            [row["endpoint"], row["parameter"], row["id"], number(row["without"]), number(row["change"])]
            for row in largest.to_dicts()
        ]
        header = ["Endpoint", "Parameter", "Subject", "Estimate without them", "Change"]
        if rows:
            yield Table("The subjects who move the update most", header, rows, 3, folded=True)


def changes(study: Study) -> Iterator[Block]:
    for update in study.updates:
        if record := update.made:
            summary = record.summary
            yield Heading(update.title, record.anchor)
            hint = f" Remedy: {summary['hint']}" if summary.get("hint") else ""
            yield Paragraph(f"Starting from {summary['model_name']}. {wording.what_changed(summary)}{hint}")
            yield from common.remarks(record)
            if "estimates" in summary:
                yield common.estimates_table(record)
                yield from _influence(record)
                tables = common.score_tables(record, "The fit to the update's own subjects (not a validation)")
                yield from (replace(table, folded=True) for table in tables)


def _differences(record: Record, frozen: dict[str, Summary], where: Summary) -> dict[str, Summary]:
    """Without the rounding error that is left where an update cannot move a metric."""
    found = record.scores("differences", **where)
    for name, row in found.items():
        noise = 1e-9 * abs(frozen[name]["estimate"] or 0)
        row |= {key: 0 for key in ("estimate", "lower", "upper") if row[key] is not None and abs(row[key]) < noise}
    return found


def _paired_tables(record: Record) -> Iterator[Table]:
    rows: list[list[Phrase]] = []
    metrics: list[str | None] = []
    for title, where in common.by_target(record):
        frozen, updated = (record.scores(model=side, **where) for side in ("frozen", "updated"))
        sides, unit = (frozen, updated, _differences(record, frozen, where)), record.unit(where["endpoint"])
        if frozen:
            rows += [[title], ["Evidence", *(record.look(model=side, **where) for side in ("frozen", "updated")), ""]]
            rows += [
                [wording.metric_title(name, unit), *(common.cell(side, name) for side in sides)] for name in frozen
            ]
            metrics += [None, None, *frozen]
    header = ["Metric", "Frozen model", "Updated model", "Updated minus frozen"]
    caption = f"Frozen and updated scores on {wording.whom(record.summary)} (step {record.number})"
    yield from common.main_and_other(record, Table(caption, header, rows, note=common.interval_note(record)), metrics)


def _evaluation(record: Record) -> Iterator[Block]:
    summary = record.summary
    text = " ".join([*wording.conclusions(summary), wording.looks(summary), *wording.bands(summary)])
    lead = f"Step {record.number}, {wording.whom(summary)}."
    yield Paragraph([LOOKS[summary["evidence"]], f" {text}"], lead, record.anchor)
    yield from common.remarks(record)
    yield from common.criteria_table(record, "updated")
    yield from _paired_tables(record)
    yield from common.strata_table(record)
    if folds := record.rows("folds"):
        rows = [
            [f"{row['repeat']}.{row['fold']}", row["model"], row["outcome"], f"{row['n_subjects']:,}"] for row in folds
        ]
        header = ["Repeat and fold", "Starting model", "Outcome", "Subjects tested"]
        yield Table(f"The folds of step {record.number}", header, rows, 3, folded=True)
    else:
        for topic in common.topics(record):
            yield from fit.before_and_after(topic)


def evaluations(study: Study) -> Iterator[Block]:
    for update in study.updates:
        if update.evaluations:
            yield Heading(update.title)
            for endpoint in dict.fromkeys(name for record in update.evaluations for name in record.endpoints):
                yield from forests.frozen_against_updated(update, endpoint)
            for record in update.evaluations:
                yield from _evaluation(record)
