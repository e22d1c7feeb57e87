"""Taking IDs and single-patient values out of a step's results."""

import re
from typing import Any

import polars as pl

from nlmeval.base.errors import counted
from nlmeval.report.wording import Summary

SMALLEST_GROUP = 5  # subjects
_LEFT_OUT = "(left out: it may identify subjects)"

# Warnings and notes quote the data in many ways, so only those known to be about the whole cohort are kept.
_IMPERSONAL = re.compile(
    r"[\d,]+ (held-out subjects?|subjects? new to the study|levels? (cannot enter|left out)|bootstrap fits) "
    r"|With only \d+ subjects|The update (rests on only|failed in) |The \w+, \S+, is implausibly large"
    r"|On a bound, |These data cannot identify |Poorly determined, |The estimates are ill-conditioned"
    r"|The objective jumps "
)
_PERSONAL = re.compile(r"\blines? \d|:\d+:|\b(for|of) subject \S|\bIDs? ")
# Any test for a value but a 0/1 flag may pick out one person.
_PERSONAL_RULE = re.compile(r"`[^`]*(\bID\b|[=!]=(?!\s*[01](?![\d.]))|\bin\b)[^`]*`", re.IGNORECASE)
_RARE_CATEGORY = re.compile(rf"(^|, | and ).*?: [1-{SMALLEST_GROUP - 1}] \(\d+%\)")


def without_personal_warnings(summary: Summary, key: str = "warnings") -> Summary:
    kept = [text for text in summary.get(key, ()) if _IMPERSONAL.match(text)]
    if n_dropped := len(summary.get(key, ())) - len(kept):
        kept.append(
            f"{counted(n_dropped, key.removesuffix('s'))} not shown here, in case subjects are named: "
            f"see {summary['directory']}/summary.json."
        )
    return summary | {key: kept}


def _message(text: str) -> str:
    return _LEFT_OUT if _PERSONAL.search(text) else text


def _characteristic(value: str) -> str:
    """
    >>> _characteristic("median 70, range 41 to 188"), _characteristic("F: 39 (98%), X: 1 (2%)")
    ('median 70', 'not shown: a category has fewer than 5 subjects')
    """
    if _RARE_CATEGORY.search(value):
        return f"not shown: a category has fewer than {SMALLEST_GROUP} subjects"
    return re.sub(r",? \(?range .*", "", value)


def _without_split_rule(options: Any) -> Any:
    return options | {"holdout_where": _LEFT_OUT} if options.get("holdout_where") else options


def without_individuals(summary: Summary) -> Summary:
    summary = without_personal_warnings(without_personal_warnings(summary), "notes")
    counts: dict[str, int] = {}
    for what, count in summary.get("counts", {}).items():
        label = _PERSONAL_RULE.sub("a rule that may identify them", what)
        counts[label] = counts.get(label, 0) + count
    changes: Summary = {
        "counts": counts,
        "cohort": [row | {"value": _characteristic(row["value"])} for row in summary.get("cohort", ())],
        "advice_reasons": [_message(text) for text in summary.get("advice_reasons", ())],
        "advice_command": None,  # it holds paths
        "error": _message(summary.get("error", "")),
        "failures": dict.fromkeys(summary.get("failures", ()), _LEFT_OUT),
        "options": _without_split_rule(summary.get("options", {})),
        "plan": _without_split_rule(summary.get("plan", {})),
    }
    return summary | {key: value for key, value in changes.items() if key in summary}


def without_small_groups(table: pl.DataFrame) -> pl.DataFrame:
    if "stratum" not in table.columns:
        return table
    return table.filter(
        (pl.col("n_subjects") >= SMALLEST_GROUP) | (pl.col("n_subjects") == 0) & (pl.col("stratum") == "all")
    )
