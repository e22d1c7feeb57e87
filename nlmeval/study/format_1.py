"""Reading the summaries of format 1.

They do not say which of their sentences may be shared. Their wording can no longer change, so it tells.
"""

import re
from typing import Any

from nlmeval.data.cohort import SMALLEST_GROUP

Summary = dict[str, Any]

_ABOUT_THE_WHOLE_COHORT = re.compile(
    r"[\d,]+ (held-out subjects?|subjects? new to the study|levels? (cannot enter|left out)|bootstrap fits) "
    r"|With only \d+ subjects|The update (rests on only|failed in) |The \w+, \S+, is implausibly large"
    r"|On a bound, |These data cannot identify |Poorly determined, |The estimates are ill-conditioned"
    r"|The objective jumps "
)
_RARE_CATEGORY = re.compile(rf": [1-{SMALLEST_GROUP - 1}] \(\d+%\)")


def upgraded_summary(summary: Summary) -> Summary:
    """The same summary in format 2."""
    remarks = [
        {"kind": kind, "text": text, "shareable": bool(_ABOUT_THE_WHOLE_COHORT.match(text))}
        for kind in ("warning", "note")
        for text in summary.get(f"{kind}s", ())
    ]
    remarks += [
        {"kind": "reason", "text": text, "shareable": "start on line" not in text}
        for text in summary.get("advice_reasons", ())
    ]
    adjustments = [
        {"what": what, "number": number, "shareable": re.sub("`.*`", "a rule that may identify them", what)}
        for what, number in summary.get("counts", {}).items()
    ]
    cohort = [row | {"shareable": _shareable(row["value"])} for row in summary.get("cohort", ())]
    return summary | {"format": 1, "remarks": remarks, "adjustments": adjustments, "cohort": cohort}


def _shareable(value: str) -> str:
    if _RARE_CATEGORY.search(value):
        return f"not shown: a category has fewer than {SMALLEST_GROUP} subjects"
    return value.partition(", range ")[0]
