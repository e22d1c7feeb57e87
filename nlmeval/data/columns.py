"""Columns by name, and formulas over them."""

import datetime as dt
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.errors import InputError, near_miss
from nlmeval.data.cells import holds_text, without_limit_sign
from nlmeval.data.dataset import Dataset
from nlmeval.data.dates import holds_dates, read_moments
from nlmeval.data.description import DOSING_COLUMNS
from nlmeval.data.findings import Findings
from nlmeval.data.table import Table, carried_rows
from nlmeval.data.unmatched import note_search, unmatched
from nlmeval.data.zones import SECONDS_PER_DAY
from nlmeval.model.equations import Origin
from nlmeval.model.formula import Formula

# The equation language cannot order text, so `TIME >= "2024-06-01"` is read as `TIME >= date_20240601`.
_QUOTED_DATE = re.compile(r"""([<>]=?\s*)["'](\d{4})-(\d\d)-(\d\d)["']""")
_DATE_NAME = re.compile(r"date_(\d{8})")
_FIRST_RECORD = "FIRST_RECORD"  # a formula may read it like a column
_ZERO_IF_MISSING = (*DOSING_COLUMNS, "MDV", "CENS")  # as in NONMEM

# Given a column's name: for each row, the row to read that column from; or None to read each from its own.
RowsOf = Callable[[str], Ints | None]


def text_column(data: Dataset, name: str, carried: bool = False) -> pl.Series:
    """Return a column as text. With `carried`, gaps are filled from the subject's other records."""
    table = _as_table(data)
    own = table.find(name)
    if own is None:
        raise InputError(f"{data.source}: has no column {name}.", near_miss(name, table.columns))
    cells = table.text(own).alias(own)
    return cells.gather(carried_rows(table.given(own), data.starts, data.person_starts)) if carried else cells


def evaluate_formula(data: Dataset, formula: Formula) -> Floats:
    """Evaluate a formula on every record. The value is NaN where a column that it needs is missing."""
    table = _as_table(data)
    values = evaluate_on(table, formula, data.date_order)
    table.findings.raise_errors()
    return values


def unmatched_in(data: Dataset, formula: Formula) -> list[str]:
    """Describe each text that a formula looks for in vain. With a guessed encoding that is an error."""
    table = _as_table(data)
    note_searches(table, formula, data.date_order)
    return unmatched(table.findings)


def note_searches(table: Table, formula: Formula, order: str) -> None:
    """Note, for each text that a formula compares a column with, whether any row holds it."""
    inputs = _FormulaInputs(replace(table, findings=Findings(), _refused={}), formula, order, None)
    for name, text in formula.inputs:
        # A named function knows a sex by many words, and refuses all others.
        if text is not None and name not in formula.graph.clinical.sex_columns and (column := table.find(name)):
            note_search(table, f"`{formula.text:.80}`", column, text, bool((inputs.holds_text(name, text) == 1).any()))


def dates_or_numbers(data: Dataset, name: str) -> tuple[Floats, bool]:
    """Return a column as days since 1970 or as numbers, and whether it held dates. Gaps are carried over."""
    cells = text_column(data, name, carried=True)
    table = _as_table(data)
    is_dated = holds_dates(cells)
    if is_dated:
        moments = read_moments(table, cells.name, data.date_order, cells)
        values = moments.day + np.nan_to_num(moments.clock) / SECONDS_PER_DAY
    else:
        values = table.numbers(cells.name, cells=cells)
    table.findings.raise_errors()
    return values, is_dated


def column_formula(text: str, origin: Origin) -> Formula:
    """Parse a formula over columns, which may also order dates, as in `TIME >= "2024-06-01"`."""
    formula = Formula(_QUOTED_DATE.sub(r"\1date_\2\3\4", text), origin)
    formula.text = text
    return formula


def evaluate_on(table: Table, formula: Formula, order: str, rows_of: RowsOf | None = None) -> Floats:
    """Evaluate a formula on every row of a table. Dates count as days, and are read in the given `order`."""
    inputs = _FormulaInputs(table, formula, order, rows_of)
    values = formula.evaluate(inputs.numbers, inputs.holds_text)
    if len(inputs.dates) == 1:
        hint = 'compare a column of dates with a quoted date, as in TIME >= "2024-06-01", or with another such column.'
        raise formula.origin.error(1, f"`{formula.text:.80}` mixes a date with plain numbers.", hint)
    return np.broadcast_to(values, len(table)).copy()


@dataclass
class _FormulaInputs:
    """Supplies a formula with a table's columns, and notes which of its inputs were dates."""

    table: Table
    formula: Formula
    order: str
    rows_of: RowsOf | None
    dates: set[str] = field(default_factory=set)

    def numbers(self, name: str) -> Floats:
        table = self.table
        quoted_date = _DATE_NAME.fullmatch(name)
        if quoted_date and name not in table:
            self.dates.add(name)
            return np.full(len(table), _day_number(quoted_date[1], self.formula))
        if name == _FIRST_RECORD and name not in table:
            return np.isin(np.arange(len(table)), table.starts).astype(np.float64)
        name = self._own_name(name)
        cells = table.text(name)
        if holds_dates(cells):
            self.dates.add(name)
            return self._rearranged(name, self._days(name))
        if name == "DV":
            cells, _ = without_limit_sign(cells)
        values = table.numbers(name, cells=cells)
        if name in _ZERO_IF_MISSING:
            return np.nan_to_num(values)
        return self._rearranged(name, values)

    def holds_text(self, name: str, text: str) -> Floats:
        name = self._own_name(name)
        cells = self.table.text(name)
        if name == "ID":  # compared exactly, since 7 and 07 are different subjects
            return (cells == text).cast(pl.Float64).to_numpy()
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text) and holds_dates(cells):
            day = read_moments(self.table, name, self.order).day
            return self._rearranged(name, np.where(np.isnan(day), np.nan, day == _day_number(text, self.formula)))
        return self._rearranged(name, holds_text(cells, text))

    def _days(self, name: str) -> Floats:
        moments = read_moments(self.table, name, self.order)
        if any(map(_DATE_NAME.fullmatch, self.formula.names)):  # against a quoted date, the whole day is one value
            return moments.day
        return moments.day + np.nan_to_num(moments.clock) / SECONDS_PER_DAY

    def _own_name(self, name: str) -> str:
        own = self.table.find(name)
        if own is None:
            hint = near_miss(name, self.table.columns)
            raise self.formula.origin.error(1, f"{self.table.source} has no column {name}.", hint)
        return own

    def _rearranged(self, name: str, values: Floats) -> Floats:
        rows = self.rows_of(name) if self.rows_of else None
        return values if rows is None else values[rows]


def _day_number(text: str, formula: Formula) -> float:
    try:
        return (dt.date.fromisoformat(text) - dt.date(1970, 1, 1)).days
    except ValueError:
        raise formula.origin.error(1, f"{text} is not a date.", "write it as YYYY-MM-DD.") from None


def _as_table(data: Dataset) -> Table:
    columns = cast("dict[str, pl.Series]", data.table)  # it is only read, and unpacks a column when that is
    return Table(data.source, columns, data.line, Findings(guess=data.encoding_guess))
