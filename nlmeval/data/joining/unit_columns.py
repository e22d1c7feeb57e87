"""Columns that give each row's unit, as laboratory and pharmacy exports have."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nlmeval.base.arrays import Ints
from nlmeval.base.errors import listing, near_miss
from nlmeval.data.cells import flags
from nlmeval.data.description import STANDARD_COLUMNS, name_key
from nlmeval.data.joining.common_units import is_read_by_the_model, model_unit
from nlmeval.data.joining.part import LEVEL_COLUMNS, Part, quantity_of
from nlmeval.data.table import Table
from nlmeval.data.unit_names import is_unit_column
from nlmeval.model.definition import Model
from nlmeval.model.units import unit_factor

_WITH_A_UNIT = ("AMT", "DV", "DUR", "II")  # of the standard columns


class UnitFault(NamedTuple):
    """Rows whose unit cannot be followed. They are refused unless an exclusion removes them."""

    lines: Ints
    column: str
    fault: str
    hint: str


def unit_columns_of(part: Part, used: set[str]) -> dict[str, str]:
    """Return the column of units for each column that has one: as stated, or else as its name and values show."""
    table = part.table
    description = part.description
    pivot = description.pivot
    likely = [
        name for name, cells in table.columns.items() if name_key(name) not in used and is_unit_column(name, cells)
    ]
    found = {}
    if pivot and (pivot.unit or likely):
        found = dict.fromkeys(part.results, pivot.unit or likely[0])
    elif not pivot:
        found = units_beside(table, used)
    for name, units in description.unit_columns.items():
        if units in table:
            column = table.find(name)
            if column is None or not _has_a_unit(column, {name_key(column)}):
                hint = near_miss(name, [own for own in table.columns if _has_a_unit(own, {name_key(own)})])
                raise part.document.error(("unit_columns", name), "is not a column that has a unit.", hint)
            found = {other: own for other, own in found.items() if pivot or name_key(own) != name_key(units)}
            found[column] = units
    for name in set(likely) - {table.find(units) for units in found.values()}:
        if table.columns[name].drop_nulls().str.to_lowercase().n_unique() > 1:
            remedy = f"state whose they are, as in `unit_columns: {{AMT: {name}}}`, or `ignore` the column."
            table.warn_overall(f"column {name} holds several units, and is not used; {remedy}")
    return found


def units_beside(table: Table, used: set[str]) -> dict[str, str]:
    """Return, for each column that is read, the unread column of units on its right."""
    return {
        left: name
        for left, name in pairwise(table.columns)
        if _has_a_unit(left, used) and name_key(name) not in used and is_unit_column(name, table.columns[name])
    }


def _has_a_unit(name: str, used: set[str]) -> bool:
    return name in _WITH_A_UNIT or (name not in STANDARD_COLUMNS and name_key(name) in used)


def follow_units(
    part: Part, name: str, unit_column: str, model: Model | None, is_read: bool, is_replaced: bool
) -> list[UnitFault]:
    """Bring a column's values to one unit, and note that unit as the table's.

    `is_read` says that a formula reads the column, and so expects the file's unit. `is_replaced` says that a formula
    replaces it, so that `units` gives the unit of the formula's result.
    """
    table = part.table
    quantity = quantity_of(name)
    given = table.given(name)
    units = table.text(unit_column)
    spellings = units.filter(given).drop_nulls().unique().sort().to_list()
    if not spellings:
        return []
    is_uniform = all(unit_factor(unit, spellings[0], of=name) == 1 for unit in spellings)
    stated = None if is_replaced else part.units.get(quantity)
    in_model = None if is_replaced else model_unit(model, quantity) if model else spellings[0]
    by_formula = f"convert it in this table, as in `derive: {{{name}: {name} * 1000 if UNIT == ... else {name}}}`"
    if stated is None and is_uniform:
        factor = unit_factor(spellings[0], in_model or spellings[0], of=name)
        if factor is not None:  # the column says what `units` would
            if in_model or not (is_replaced or is_read_by_the_model(model, quantity)):
                part.units[quantity] = spellings[0]
            n_converted = 0 if factor == 1 else int(given.sum())
            table.findings.count(f"{name} values converted from {spellings[0]} to {in_model}", n_converted)
            return []
    wanted = stated or (None if is_read and not is_uniform else in_model)
    if wanted is None:
        key = name if quantity == name_key(name) else quantity
        hint = by_formula if is_replaced else f"state the one to convert them to: `units: {{{key}: {spellings[0]}}}`"
        rows = given & flags(units != spellings[0])
        return [UnitFault(table.line[rows], unit_column, f"{name} is in {listing(spellings)}", f"{hint}.")]
    part.units[quantity] = wanted

    faults = []
    hint = f"`recode` the unit if it is misspelt, `exclude` these rows, or {by_formula}."
    for unit in spellings:
        rows = given & flags(units == unit)
        factor = unit_factor(unit, wanted, of=name)
        if factor is None:
            faults.append(UnitFault(table.line[rows], unit_column, f"{name} cannot be converted to {wanted}", hint))
        elif factor != 1:
            for column in LEVEL_COLUMNS if name == "DV" else (name,):
                part.scale(column, factor, rows)
            table.findings.count(f"{name} values converted from {unit} to {wanted}", int(rows.sum()))
    is_in_doubt = any(unit_factor(unit, wanted, of=name) != 1 for unit in spellings)
    blank = given & flags(units.is_null()) & is_in_doubt
    fault = f"other values of {name} are in {listing(spellings)}"
    return [*faults, UnitFault(table.line[blank], unit_column, fault, "fill it in, or `exclude` these rows.")]


def refuse_unit_faults(part: Part, faults: list[UnitFault]) -> None:
    """Refuse those of the rows that are still there."""
    for each in faults:
        part.table.refuse(np.isin(part.table.line, each.lines), each.column, each.fault, each.hint)
