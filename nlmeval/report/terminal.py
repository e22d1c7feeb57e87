"""A step's summary as short tables and sentences."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from nlmeval.base.errors import counted
from nlmeval.report import wording
from nlmeval.report.wording import Summary, number, span, with_span

_HEADLINE_METRICS = ("mdpe", "mdape", "f30", "mean_log_residual", "rms_log_residual", "coverage_90", "log_score")


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """
    >>> print(table(["a", "b"], [["long", 1]]))
      a     b
      long  1
    """
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def paragraph(*sentences: str) -> str:
    width = min(shutil.get_terminal_size((110, 0)).columns, 110)
    return textwrap.fill(" ".join(sentences), max(width, 40), break_on_hyphens=False, break_long_words=False)


def describe(summary: Summary) -> str:
    parts = {
        "predict": _predict, "simulate": _simulate, "score-frozen": _frozen, "recalibrate": _update, "refit": _update,
        "evaluate": _evaluate, "compare": _compare, "plan": _plan,
    }[summary["command"]](summary)  # fmt: skip
    return "\n\n".join([*parts, *_criteria(summary)])


def _grouped(rows: list[Summary], summary: Summary) -> Iterator[tuple[str, list[Summary]]]:
    several = len({row["endpoint"] for row in rows}) > 1
    for endpoint in dict.fromkeys(row["endpoint"] for row in rows):
        for target in summary["targets"]:
            if own := [row for row in rows if (row["endpoint"], row["target"]) == (endpoint, target["target"])]:
                yield (f"{endpoint}, " if several else "") + wording.conditions(target), own


def _labels(summary: Summary) -> str:
    labels = dict.fromkeys(row["evidence"] for row in summary["scores"])
    return "\n".join(paragraph(f"Evidence {wording.evidence(label)}.") for label in labels)


def _plan(summary: Summary) -> Iterator[str]:
    yield "The plan is registered in the manifest."


def _predict(summary: Summary) -> Iterator[str]:
    targets = "; ".join(map(wording.conditions, summary["targets"]))
    subjects = counted(summary["n_subjects"], "subject")
    yield paragraph(f"{counted(summary['n_predictions'], 'prediction')} for {subjects}: {targets}.")


def _simulate(summary: Summary) -> Iterator[str]:
    replicates, subjects = (
        counted(summary["options"]["replicates"], "replicate"),
        counted(summary["n_subjects"], "subject"),
    )
    yield f"{counted(summary['n_simulated'], 'simulated level')}: {replicates} of {subjects}."


def _frozen(summary: Summary) -> Iterator[str]:
    held_out = f"; {summary['n_held_out']:,} more held out" if summary["n_held_out"] else ""
    yield f"{summary['model_name']}, frozen, on {wording.cohort(summary)}{held_out}\n{_labels(summary)}"
    header = ("", "estimate", f"{wording.level(summary)} interval", "expected if the model were true")
    for title, rows in _grouped(summary["scores"], summary):
        shown = [row for row in rows if row["metric"] in _HEADLINE_METRICS]
        cells = [
            (wording.metric_title(r["metric"]), number(r["estimate"]), span(r), span(r, "expected_")) for r in shown
        ]
        yield f"{title}\n{table(header, cells)}"
    if rows := [row for row in summary.get("baselines", ()) if row["metric"] == "mdape"]:
        several = len({row["endpoint"] for row in rows}) > 1
        each = (f"{row['endpoint'] + ' ' if several else ''}{row['target']} {number(row['estimate'])}%" for row in rows)
        yield paragraph(f"MDAPE of levels that follow an earlier one: {', '.join(each)}.")
    yield f"Objective function value ({summary['ofv_method']}): {summary['ofv']:.3f}"
    yield paragraph(f"Advice: {summary['advice']}.", wording.ADVICE[summary["advice"]], *summary["advice_reasons"])


def _update(summary: Summary) -> Iterator[str]:
    yield f"{summary['model_name']} on {wording.cohort(summary)}\n{paragraph(wording.what_changed(summary))}"
    if "estimates" not in summary:
        return
    prefix = "bootstrap_" if "bootstrap" in summary else ""
    header = (
        "parameter",
        "kind",
        "frozen",
        "estimate",
        "SE",
        f"{wording.level(summary)} {prefix.replace('_', ' ')}interval",
    )
    cells = [
        (
            row["parameter"],
            row.get("endpoint", row["kind"]),
            *(number(row[key], 4) for key in ("frozen", "estimate", "se")),
            span(row, prefix),
        )
        for row in summary["estimates"]
    ]
    yield table(header, cells)
    if summary["update"] == "refit":
        structure = summary["random_effects_structure"]
        correlated = f"correlated {', '.join(structure['correlated'])}" if structure["correlated"] else "independent"
        effects = f"{', '.join(structure['effects'])} (variances; {correlated})" if structure["effects"] else "none"
        yield paragraph(
            f"Random effects: {effects}. Residual error: {'; '.join(summary['residual_model'].values())}.",
            f"Standard errors: {summary['standard_errors']}.",
            f"Objective by importance sampling: {number(summary['ofv_importance_sampling'], 6)}.",
        )
    scores = {row["metric"]: row for row in reversed(summary["scores"])}
    yield (
        paragraph(
            f"On these same subjects, MDAPE is now {number(scores['mdape']['estimate'])}% and the RMS log residual "
            f"{number(scores['rms_log_residual']['estimate'])}."
        )
        + f"\n{_labels(summary)}"
    )


def _evaluate(summary: Summary) -> Iterator[str]:
    yield f"{summary['model_name']} against {summary['frozen_name']} on {wording.cohort(summary)}\n{_labels(summary)}"
    for title, rows in _grouped(summary["scores"], summary):
        sides = {side: {row["metric"]: row for row in rows if row["model"] == side} for side in ("frozen", "updated")}
        header = ["", *(f"{side} ({scores['mdpe']['evidence']})" for side, scores in sides.items())]
        metrics = dict.fromkeys([*_HEADLINE_METRICS, summary["options"]["primary_metric"]])
        cells = [
            (wording.metric_title(name), *(with_span(scores[name]) for scores in sides.values())) for name in metrics
        ]
        yield f"{title}\n{table(header, cells)}"
    yield paragraph(*wording.conclusions(summary), wording.looks(summary), *wording.bands(summary))


def _compare(summary: Summary) -> Iterator[str]:
    yield f"Frozen models on the same {wording.cohort(summary)}\n{_labels(summary)}"
    for title, rows in _grouped(summary["ranking"], summary):
        header = ("", "model", wording.metric_title(rows[0]["metric"]), "behind the best", "wins", "outside its range")
        cells = [
            (
                *(
                    row["rank"],
                    row["model"],
                    with_span(row),
                    with_span(row, "behind_best", "behind_") if row["rank"] > 1 else "",
                ),
                f"{row['win_share']:.0%}",
                ", ".join(
                    f"{each['covariate']} {each['share']:.0%}"
                    for each in summary["applicability"].get(row["model"], ())
                    if each["share"]
                ),
            )
            for row in rows
        ]
        yield f"{title}\n{table(header, cells)}"
    best = [
        row
        for row in summary.get("bands", ())
        if summary["best_model"] in row["models"] and row["target"] == summary["targets"][0]["target"]
    ]
    yield "\n".join(paragraph(sentence) for sentence in (wording.selection(summary), *wording.bands({"bands": best})))


def _criteria(summary: Summary) -> Iterator[str]:
    if results := summary.get("criteria"):
        cells = [
            (each["criterion"], each["endpoint"], each["outcome"], wording.criterion_values(each)) for each in results
        ]
        yield table(("criterion", "endpoint", "outcome", "judged on"), cells)


def describe_status(status: dict[str, Any]) -> str:
    cells = [
        (
            step["directory"],
            step["model"],
            step["n_subjects"] or "",
            ", ".join(step["evidence"]),
            step["result"],
            step["exit_code"],
        )
        for step in status["steps"]
    ]
    lines = [table(("step", "model", "subjects", "evidence", "result", "exit"), cells), ""]
    lines += [
        f"Step {each['step']} held out {counted(each['n_subjects'], 'subject')}. Looks so far: {each['looks']}."
        for each in status["held_out"]
    ]
    return "\n".join([*lines, *(f"Deviation: {text}" for text in status["deviations"]), f"Next: {status['next']}"])


def describe_check(summary: Summary) -> str:
    rows = [(row["characteristic"], row["value"]) for row in summary["cohort"]]
    rows += [(what, f"{count:,}") for what, count in dict(summary["counts"]).items()]
    verdict = f"{counted(len(summary['errors']), 'error')}, {counted(len(summary['warnings']), 'warning')}."
    return f"{table(('cohort', ''), rows)}\n\n{verdict}" if rows else verdict
