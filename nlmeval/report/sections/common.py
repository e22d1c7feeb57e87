"""Tables and remarks that several kinds of step share."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from nlmeval.base.errors import counted
from nlmeval.report import wording
from nlmeval.report.blocks import Block, Bullets, Phrase, Table
from nlmeval.report.evidence import LOOKS
from nlmeval.report.figures.canvas import Topic
from nlmeval.report.records import Record
from nlmeval.report.wording import Summary, number, span, with_span

_MAIN_METRICS = ("mdpe", "mdape", "f30", "rmse", "rms_log_residual", "coverage_90", "log_score")
_MOST_STRATA = 120


def topics(record: Record) -> list[Topic]:
    return [Topic(record, endpoint) for endpoint in record.endpoints]


def main_metrics(record: Record) -> list[str]:
    return list(dict.fromkeys([*_MAIN_METRICS, record.options.get("primary_metric") or "mdape"]))


def by_target(record: Record) -> Iterator[tuple[str, Summary]]:
    """A heading for each endpoint and target, and the filter for its rows."""
    for endpoint in record.endpoints:
        for each in record.summary["targets"]:
            title = f"Target {wording.conditions(each)}"
            prefix = f"{endpoint} · " * (len(record.endpoints) > 1)
            yield prefix + title, {"endpoint": endpoint, "target": each["target"]}


def cell(scores: Mapping[str, Summary], metric: str) -> str:
    return with_span(scores[metric]) if metric in scores else "n/a"


def interval_note(record: Record) -> str:
    unit = "subject" if record.options.get("weight", "subject") == "subject" else "level"
    return f"In brackets, {wording.level(record.summary)} intervals from resampling subjects. Each {unit} counts once."


def main_and_other(record: Record, table: Table, metrics: list[str | None]) -> Iterator[Table]:
    """The main metrics in view, and the others folded. `metrics` names each row's, or None for a heading."""
    main, rows = main_metrics(record), list(zip(table.rows, metrics, strict=True))
    yield replace(table, rows=[row for row, metric in rows if metric is None or metric in main])
    others = [row for row, metric in rows if metric not in main]
    yield replace(table, caption=f"{table.caption}: other metrics", rows=others, folded=True)


def score_tables(record: Record, caption: str) -> Iterator[Table]:
    """Of a step that scores one model."""
    rows: list[list[Phrase]] = []
    metrics: list[str | None] = []
    expected = any(row["expected_lower"] is not None for row in record.summary["scores"])
    for title, where in by_target(record):
        scores, unit = record.scores(**where), record.unit(where["endpoint"])
        if scores:
            rows.append([[record.look(**where), " ", title]])
            metrics += [None, *scores]
        for name, score in scores.items():
            counts = f"{score['n_subjects']:,} / {score['n_observations']:,}"
            rows.append([wording.metric_title(name, unit), with_span(score), *[_expected(score)] * expected, counts])
    header = ["Metric", "Estimate", *["Expected if the model were true"] * expected, "Subjects / levels"]
    note = interval_note(record) + " † The estimate is outside the range that the model itself predicts." * expected
    yield from main_and_other(record, Table(caption, header, rows, note=note), metrics)


def _expected(score: Summary) -> str:
    lower, estimate, upper = score["expected_lower"], score["estimate"], score["expected_upper"]
    outside = None not in (lower, estimate, upper) and not lower <= estimate <= upper
    return "† " * outside + span(score, "expected_")


def strata_table(record: Record) -> Iterator[Table]:
    table, metrics = record.table("scores"), ("mdpe", "mdape", "coverage_90")
    rows: list[list[Phrase]] = []
    for title, where in by_target(record):
        part = table.filter(table["stratum"] != "all", table["metric"].is_in(metrics), **where)
        strata = part["stratum"].unique(maintain_order=True)
        if len(strata):
            rows.append([title + f": the first {_MOST_STRATA} strata; see scores.csv" * (len(strata) > _MOST_STRATA)])
        for stratum in strata[:_MOST_STRATA]:
            for (model,), own in part.filter(stratum=stratum).group_by("model", maintain_order=True):
                scores, first = {row["metric"]: row for row in own.to_dicts()}, own.row(0, named=True)
                labels: list[Phrase] = [stratum, model, LOOKS[first["evidence"]]]
                rows.append([*labels, f"{first['n_subjects']:,}", *(cell(scores, name) for name in metrics)])
    if rows:
        header = ["Stratum", "Model", "Evidence", "Subjects", *map(wording.metric_title, metrics)]
        note = interval_note(record)
        note += (
            " n_used counts the levels that informed a prediction." * table["stratum"].str.starts_with("n_used").any()
        )
        note += " Pooled is the update's subjects and these together." * ("pooled" in table["stratum"])
        yield Table(f"Scores by stratum (step {record.number})", header, rows, 3, note, folded=True)


def criteria_table(record: Record, model: str) -> Iterator[Table]:
    if results := record.summary.get("criteria"):
        look = record.look(model=model, target=record.targets[0])
        rows: list[list[Phrase]] = [
            [each["criterion"], each["endpoint"], look, each["outcome"].capitalize(), wording.criterion_values(each)]
            for each in results
        ]
        note = "A criterion passes or fails only if it does so throughout the interval."
        caption = f"Criteria for the {model} model's {record.targets[0]} target"
        yield Table(caption, ["Criterion", "Endpoint", "Evidence", "Outcome", "Judged on"], rows, 4, note)


def estimates_table(record: Record) -> Table:
    summary, rows = record.summary, []
    bootstrapped, several = "bootstrap" in summary, len(record.endpoints) > 1
    for row in summary["estimates"]:
        kind = row["endpoint"] if several and "endpoint" in row else row["kind"]
        values = [number(row["frozen"], 4), number(row["estimate"], 4), number(row["se"]), span(row) or "n/a"]
        rows.append([row["parameter"], kind, *values, *[span(row, "bootstrap_")] * bootstrapped])
    header = ["Parameter", "Kind", "Frozen", "Updated", "SE", f"{wording.level(summary)} interval"]
    if summary["update"] == "refit":
        note = f"Standard errors: {summary['standard_errors']}."
        note += " A random effect's row holds its variance." * ("random" in summary["n_changed"])
    else:
        note = "On the log scale, log P′ = offset + slope × log P. Intervals resample subjects."
    if bootstrapped:
        fits = summary["bootstrap"]
        note += f" Of {counted(fits['resamples'], 'bootstrap fit')}, {fits['converged']} converged."
    caption = f"Estimates from {wording.cohort(summary)}"
    return Table(caption, [*header, *["Bootstrap interval"] * bootstrapped], rows, 2, note)


def remarks(record: Record) -> Iterator[Block]:
    """Each is given once, at the first step that made it."""
    earlier = [each for each in record.study.records if each.number < record.number and "scores" in each.summary]
    for key in ("warnings", "notes"):
        said = {text for each in earlier for text in each.summary.get(key, ())}
        if texts := [text for text in record.summary.get(key, ()) if text not in said]:
            yield Bullets(texts, key.capitalize())
