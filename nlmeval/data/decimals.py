"""Decimal commas and thousands separators. Only the rest of the file can say what 1,250 or 1.250 means."""

from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools
from nlmeval.data.cells import LIMIT_SIGN, choose, columns_with, flags, to_numbers
from nlmeval.data.description import DATE_ORDERS, name_key
from nlmeval.data.header import CELL_BREAK
from nlmeval.data.table import Table

_LEAD = rf"^({LIMIT_SIGN}|=)?\s*[-+−]?"  # before the digits: the sign of a limit, and that of the number
_MARKS = {"point": r"\.", "comma": ","}
_HINT = "state `decimal: point` or `decimal: comma` in a data description."
_UNCLEAR = "its mark could be a decimal mark or a thousands separator"
_FIRST_CELLS = 1_000  # nearly always show a column's decimal mark, which spares a look at the rest


class Writing(NamedTuple):
    """What a kind of file suggests about the marks in its numbers. The fields are those of `Grid`."""

    stores_numbers: bool
    separator: str


def use_decimal_points(table: Table, declared: str | None, writing: Writing, used: set[str]) -> None:
    """Rewrite the table's numbers with decimal points and without thousands separators.

    `declared` is the description's `decimal`, and `used` holds the `name_key` of every column that will be read.
    """
    columns = {name: cells for name, cells in table.columns.items() if name not in ("ID", *DATE_ORDERS)}
    if declared != "comma" and not columns_with(columns, ","):
        if declared is None:
            _refuse_likely_thousands(table, columns, "point", writing, used)
        return
    certain = {name: {mark: _certainly_decimal(cells, mark) for mark in _MARKS} for name, cells in columns.items()}
    marks = {declared} if declared else _decimal_marks_in_use(certain, writing.stores_numbers, used)
    if declared is None and len(marks) < 2:
        _refuse_likely_thousands(table, columns, "comma" if "comma" in marks else "point", writing, used)
    for name, cells in columns.items():
        unclear_comma = _could_be_thousands(cells, "comma")
        unclear_point = _could_be_thousands(cells, "point")
        comma_style = certain[name]["comma"]
        point_style = certain[name]["point"]
        if marks == {"comma"}:
            read_as_thousands = unclear_point
            comma_style = comma_style | unclear_comma | unclear_point
        else:
            read_as_thousands = unclear_comma & (marks == {"point"})
            point_style = point_style | read_as_thousands
        if name_key(name) in used:
            # With no evidence a point is a decimal point, but a comma stays unclear. With both marks in use, both do.
            unsettled = (unclear_comma & (len(marks) != 1)) | (unclear_point & (len(marks) == 2))
            table.refuse(unsettled, name, _UNCLEAR, _HINT)
            if not declared:
                oddity = f"the mark in {name} is read as a thousands separator; to be sure, {_HINT}"
                table.warn(read_as_thousands, oddity)
        from_comma_style = cells.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        from_point_style = cells.str.replace_all(",", "")
        table.columns[name] = choose(comma_style, from_comma_style, choose(point_style, from_point_style, cells))


def _refuse_likely_thousands(
    table: Table, columns: dict[str, pl.Series], mark: str, writing: Writing, used: set[str]
) -> None:
    """Refuse cells such as 1.000 beside 750, whose mark would be read as the decimal one against appearances.

    Other columns settle little, since a time of 08.00 has a point too, and one sheet may mix two sources.
    """

    @cache
    def is_mark_in_use() -> bool:
        typed = (cells for name, cells in columns.items() if name != "TIME" or "DATE" not in table)
        return not writing.stores_numbers and any(_certainly_decimal(cells, mark).any() for cells in typed)

    read = {name: cells for name, cells in columns.items() if name_key(name) in used}
    for name, cells in columns_with(read, rf"{_MARKS[mark]}\d\d\d$").items():
        if _certainly_decimal(cells.head(_FIRST_CELLS), mark).any():
            continue
        unclear = _could_be_thousands(cells, mark)
        if not unclear.any() or _certainly_decimal(cells, mark).any():
            continue
        # Whoever writes 750 without decimals has no reason to pad 1.25 to 1.250.
        is_padded = cells.filter(unclear).str.ends_with("0")
        if _fit_better_as_thousands(cells, unclear):
            is_doubtful = is_padded.any() or (writing.separator != CELL_BREAK and not is_mark_in_use())
        else:
            are_round_doses = name in ("AMT", "RATE") and is_padded.all()
            is_doubtful = mark == "point" and (writing.separator == ";" or are_round_doses) and not is_mark_in_use()
        table.refuse(unclear & is_doubtful, name, _UNCLEAR, _HINT)


def _fit_better_as_thousands(cells: pl.Series, unclear: Bools) -> bool:
    """Tell whether the unclear cells come closer to the column's whole numbers if their mark separates thousands."""
    whole = to_numbers(cells.filter(flags(cells.str.contains(r"^[1-9]\d*$"))))
    if not len(whole):
        return False
    as_thousands = to_numbers(cells.filter(unclear).str.replace_all(r"\D", ""))
    return bool(np.median(as_thousands) < np.median(whole) * np.sqrt(1000))


def _decimal_marks_in_use(certain: dict[str, dict[str, Bools]], stores_numbers: bool, used: set[str]) -> set[str]:
    """Return the decimal marks that some cell certainly uses: none, one or both."""
    used_columns = [name for name in certain if name_key(name) in used]
    # Columns that are not read may hold free text, so they settle the matter only when the others cannot.
    for names in (used_columns, list(certain)):
        marks = {mark for mark in _MARKS if any(certain[name][mark].any() for name in names)}
        if stores_numbers:
            marks.discard("point")
        if marks:
            return marks
    return set()


def _could_be_thousands(cells: pl.Series, mark: str) -> Bools:
    """Flag cells such as 1,250, whose only mark has one to three digits before it and three after."""
    return flags(cells.str.contains(rf"{_LEAD}[1-9]\d{{0,2}}{_MARKS[mark]}\d{{3}}$"))


def _certainly_decimal(cells: pl.Series, mark: str) -> Bools:
    """Flag cells that make sense only if this is the decimal mark: for a comma, 1,25 or 1.250,5 or 1.250.000."""
    decimal = _MARKS[mark]
    thousands = _MARKS["comma" if mark == "point" else "point"]
    plain = rf"(\d*|\d{{1,3}}([\s'’]\d{{3}})+){decimal}\d+([eE][-+]?\d+)?"
    grouped = rf"[1-9]\d{{0,2}}(({thousands}\d{{3}})+{decimal}\d+|({thousands}\d{{3}}){{2,}})"
    return flags(cells.str.contains(f"{_LEAD}({plain}|{grouped})$")) & ~_could_be_thousands(cells, mark)
