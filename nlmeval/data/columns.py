"""Columns by name, and formulas over them."""

import datetime as dt
import re
from collections.abc import Callable

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.errors import InputError, near_miss
from nlmeval.data.cells import holds_text, without_limit_sign
from nlmeval.data.dataset import Dataset
from nlmeval.data.dates import DAY, holds_dates, read_moments
from nlmeval.data.description import DOSING_COLUMNS
from nlmeval.data.findings import Findings
from nlmeval.data.table import Table, carried_rows
from nlmeval.model.equations import Origin
from nlmeval.model.formula import Formula

_QUOTED_DATE = re.compile(r"""([<>]=?\s*)["'](\d{4})-(\d\d)-(\d\d)["']""")
_DATE_NAME = re.compile(r"date_(\d{8})")


def text_column(data: Dataset, name: str, carried: bool = False) -> pl.Series:
    """With `carried`, gaps are filled from the subject's other records, as a covariate's are."""
    table = _as_table(data)
    if (own := table.find(name)) is None:
        raise InputError(f"{data.source}: has no column {name}.", near_miss(name, table.columns))
    cells = table.text(own).alias(own)
    return cells.gather(carried_rows(table.given(own), data.starts)) if carried else cells


def evaluate_formula(data: Dataset, formula: Formula) -> Floats:
    """One value for each record, NaN where a column that it needs is missing."""
    table = _as_table(data)
    values = evaluate_on(table, formula, data.date_order)
    table.findings.raise_errors()
    return values


def column_formula(text: str, origin: Origin) -> Formula:
    """A formula that may also order dates, as in `TIME >= "2024-06-01"`."""
    formula = Formula(_QUOTED_DATE.sub(r"\1date_\2\3\4", text), origin)
    formula.text = text
    return formula


def evaluate_on(
    table: Table, formula: Formula, order: str, rows_of: Callable[[str], Ints | None] | None = None
) -> Floats:
    """Dates count days. `rows_of(name)` may give, for each row, another row to read that column from."""
    dates: set[str] = set()

    def own_name(name: str) -> str:
        if (own := table.find(name)) is None:
            raise formula.origin.error(1, f"{table.source} has no column {name}.", near_miss(name, table.columns))
        return own

    def placed(name: str, values: Floats) -> Floats:
        rows = rows_of(name) if rows_of else None
        return values if rows is None else values[rows]

    def numbers(name: str) -> Floats:
        if (literal := _DATE_NAME.fullmatch(name)) and name not in table:
            dates.add(name)
            return np.full(len(table), _day_number(literal[1], formula))
        name = own_name(name)
        if holds_dates(table.text(name)):
            dates.add(name)
            day, clock, _ = read_moments(table, name, order)
            # Against a quoted date, the whole day is one value.
            whole_days = any(map(_DATE_NAME.fullmatch, formula.names))
            return placed(name, day if whole_days else day + np.nan_to_num(clock) / DAY)
        values = table.numbers(name, cells=without_limit_sign(table.text(name))[0] if name == "DV" else None)
        return np.nan_to_num(values) if name in (*DOSING_COLUMNS, "MDV", "CENS") else placed(name, values)

    def holds(name: str, text: str) -> Floats:
        name = own_name(name)
        if name == "ID":
            return (table.text(name) == text).cast(pl.Float64).to_numpy()
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text) and holds_dates(table.text(name)):
            day = read_moments(table, name, order).day
            return placed(name, np.where(np.isnan(day), np.nan, day == _day_number(text, formula)))
        return placed(name, holds_text(table.text(name), text))

    values = formula.evaluate(numbers, holds)
    if len(dates) == 1:
        hint = 'compare a column of dates with a quoted date, as in TIME >= "2024-06-01", or with another such column.'
        raise formula.origin.error(1, f"`{formula.text:.80}` mixes a date with plain numbers.", hint)
    return np.broadcast_to(values, len(table)).copy()


def _day_number(text: str, formula: Formula) -> float:
    try:
        return (dt.date.fromisoformat(text) - dt.date(1970, 1, 1)).days
    except ValueError:
        raise formula.origin.error(1, f"{text} is not a date.", "write it as YYYY-MM-DD.") from None


def _as_table(data: Dataset) -> Table:
    columns = {cells.name: cells.alias("cell") for cells in data.table.get_columns()}
    return Table(data.source, columns, data.line, Findings())
