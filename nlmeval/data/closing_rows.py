"""Rows that sum up or sign off a table, and are no records."""

import math
import re

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Ints
from nlmeval.data.cells import MISSING, are_numbers, flags, to_numbers

_WORDS = (
    "(grand |sub-?)?totals?|sum|mean|average|median|count|summe|gesamt(summe|ergebnis)?|ergebnis|mittelwert|"
    "total général|somme|moyenne|total general|totale|totaal|totalt|summa|suma|razem|итого?|всего|"
    "合計|合计|总计|総計|합계"
)
_LABEL = rf"(?i)^({_WORDS})\s*(:.*|\(.*\))?$"
_SUBTOTAL = rf"(?i)^(.+) ({_WORDS})$"  # a spreadsheet writes `7 Total` under subject 7
_SENTENCE = r"[^\W\d]{2}.* \S|\S [^\W\d]{2}"
_MOST_CLOSING_ROWS = 10


def closing_rows(cells: list[pl.Series], ids: pl.Series | None, times: pl.Series | None) -> Bools:
    """Flag the totals and notes under the table, and the subtotals within it.

    `ids` and `times` are those of the columns, if the table has them.
    """
    n_rows = len(cells[0])
    closing = np.zeros(n_rows, np.bool_)
    labels = cells[0] if ids is None else ids
    if times is not None:
        # A sum of the times may stand beside the word `total`, which is nobody's name.
        rows = np.flatnonzero(_is_blank(times) | _has_word(times, _LABEL) | _has_word(labels, "(?i)total$"))
        if len(rows):
            closing[rows] = _are_subtotals(cells[0], labels, times, rows)
    for row in range(n_rows - 1, max(n_rows - 1 - _MOST_CLOSING_ROWS, 0), -1):
        if not (closing[row] or _closes(cells, labels, times, row)):
            break
        closing[row] = True
    return closing


def _has_word(cells: pl.Series, pattern: str) -> Bools:
    return np.zeros(len(cells), np.bool_) if are_numbers(cells) else flags(cells.str.contains(pattern))


def _are_subtotals(first_column: pl.Series, labels: pl.Series, times: pl.Series, rows: Ints) -> Bools:
    found = np.zeros(len(rows), np.bool_)
    of_a_subject = labels.gather(rows).str.extract(_SUBTOTAL)
    if of_a_subject.null_count() < len(rows):
        found = flags(of_a_subject.is_in(labels.unique().implode()))
    for column in (labels, first_column, times):
        found |= flags(column.gather(rows).str.contains(_LABEL))
    return found


def _closes(cells: list[pl.Series], labels: pl.Series, times: pl.Series | None, row: int) -> bool:
    filled = [column for column in cells if (column[row] or "") not in MISSING]
    if not filled:
        return False
    first = filled[0]
    if re.match(_LABEL, first[row]):
        return bool((first == first[row]).sum() == 1)  # on several rows it is a subject's or a test's name
    if len(filled) == 1 and len(cells) > 2 and first is cells[0]:
        # An ID such as `Pat 7` is no note: the other IDs have blanks too.
        return bool(re.search(_SENTENCE, first[row])) and " " not in (first[0] or "")
    # Under IDs with digits, any word may label a total.
    has_no_owner = not labels[row] or (_has_digits(labels[0]) and not _has_digits(labels[row]))
    if not has_no_owner:
        return False
    has_no_time = times is None or not times[row] or _is_sum(times, row)
    return has_no_time and any(_is_sum(column, row) for column in filled if column is not times)


def _has_digits(text: str | None) -> bool:
    return any(map(str.isdigit, text or ""))


def _is_blank(cells: pl.Series) -> Bools:
    return ~flags(cells != "")


def _is_sum(cells: pl.Series, row: int) -> bool:
    values = to_numbers(cells[: row + 1].str.replace(",", "."))
    return int(np.sum(values[:-1] > 0)) > 1 and math.isclose(np.nansum(values[:-1]), values[-1], rel_tol=1e-6)
