"""The columns that a description's `models:` gives to one model, on top of the table that all models share."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import polars as pl

from nlmeval.base.documents import Document, Key
from nlmeval.base.errors import near_miss
from nlmeval.data.cells import choose, to_numbers, with_nulls
from nlmeval.data.columns import note_searches
from nlmeval.data.deriving import derive, derived_columns, parse_formula
from nlmeval.data.description import STANDARD_COLUMNS, Description, date_order, name_key
from nlmeval.data.directions import NO_CMT, Directions, dose_rows
from nlmeval.data.model_keys import ModelKeys, matching_patterns, unfilled, unfilled_error
from nlmeval.data.naming import recoded, standard_name
from nlmeval.data.table import Table
from nlmeval.data.units import OWN_DOSE, Factors, StatedUnit, conversion_factors, stated_units, unit_key
from nlmeval.model.definition import Model
from nlmeval.model.formula import Formula

Kind = Literal["columns", "constants", "recode", "derive"]
_KINDS: tuple[Kind, ...] = ("columns", "constants", "recode", "derive")  # in the order in which they act
# These say how a model takes its doses and names its endpoints. The other standard columns decide what is scored.
_OWN_STANDARD_COLUMNS = ("AMT", "RATE", "DUR", "CMT", "DVID")


class _Change(NamedTuple):
    """One entry under one pattern, which makes or replaces the column `name`."""

    pattern: str
    kind: Kind
    name: str
    inputs: tuple[str, ...]
    formula: Formula | None = None

    @property
    def key(self) -> Key:
        return ("models", self.pattern, self.kind, self.name)


class OwnColumns:
    """All that the matching patterns say of one model. A more particular pattern acts after a more general one.

    `units` holds the unit of each finished column, and `shared_columns` those that the model needs of the shared table.
    Both are by `name_key`.
    """

    def __init__(self, description: Description, document: Document, model: Model) -> None:
        self._description = description
        self._document = document
        self._model = model
        self._keys = {pattern: description.models[pattern] for pattern in matching_patterns(description.models, model)}
        self._shared_formulas, derived_units = derived_columns(description, document)
        self.units = stated_units(description, document, model) | derived_units
        changes = [change for pattern, keys in self._keys.items() for change in self._parse(pattern, keys)]

        read = set(map(name_key, model.needed_columns))
        standard = set(map(name_key, STANDARD_COLUMNS))
        needed = read | standard
        self._changes: list[_Change] = []
        for change in reversed(changes):
            if name_key(change.name) in needed:
                needed = (needed - {name_key(change.name)}) | set(map(name_key, change.inputs))
                self._changes.insert(0, change)
        self.shared_columns = (needed - standard) | (needed & read)
        self.directions = Directions(model, document, self._stated("dose_compartment"), self._stated("endpoint"))
        own = {*(name_key(change.name) for change in self._changes), *needed, "time", "dose", "concentration"}
        places = (key for pattern, keys in self._keys.items() for key in unfilled(pattern, keys))
        self.unfilled = [key for key in places if self._is_in_force(key, own)]

    def _is_in_force(self, key: Key, columns: set[str]) -> bool:
        """Say whether an entry bears on a model that reads these columns, and is not replaced by a later one."""
        if key[-2] in ("units", "model_units"):
            return name_key(str(key[-1])) in columns
        choices = filter(None, (self.directions.compartment, self.directions.endpoint))
        return key in (*(change.key for change in self._changes), *(place for _, place in choices))

    def factors(self) -> Factors:
        """Return the factors to the model's units. A draft that has not been completed for this model is refused."""
        if self.unfilled:
            raise unfilled_error(self.unfilled, self._document)
        return conversion_factors(self.units, self._document, self._model)

    def source_of(self, name: str) -> tuple[str, str]:
        """Return the pattern that makes a column, or no text for the shared table, and the column's name there."""
        for change in reversed(self._changes):
            if name_key(change.name) == name_key(name):
                if change.kind == "constants" or (change.formula and not change.formula.column):
                    return change.pattern, change.name
                name = change.formula.column if change.formula else change.inputs[0]
        return "", name

    def header_of(self, name: str) -> str | None:
        """Follow a column of the shared table back through its copies to the file. A computed one has no header."""
        for derived, formula in reversed(self._shared_formulas.items()):
            if name_key(derived) == name_key(name):
                if not formula.column:
                    return None
                name = formula.column
        headers = {name_key(new): own for new, own in self._description.columns.items()}
        return headers.get(name_key(name), name)

    def pattern_for(self, name: str) -> str:
        """Return the last pattern that says anything of a column, or no text if none does."""
        patterns = [change.pattern for change in self._changes if name_key(change.name) == name_key(name)]
        return patterns[-1] if patterns else ""

    def unit_of(self, name: str) -> StatedUnit | None:
        """Return what is stated of the unit of a finished covariate, an endpoint, or the times, doses or levels."""
        stated = self.units.get(name_key(name if name == "dose" else unit_key(name, self.units)))
        return stated if stated and stated.unit else None

    @property
    def directs_doses(self) -> bool:
        """Whether the description says, for this model, where the doses go."""
        return bool(self.directions.compartment or self.pattern_for("CMT"))

    def compartment_for(self, code: str) -> str | None:
        """Say where the doses with this CMT go, or give None if a formula or another column decides that."""
        for change in self._changes:
            if name_key(change.name) == "cmt":
                if change.kind != "recode":
                    return None
                code = recoded(pl.Series([code]), self._keys[change.pattern].recode[change.name])[0] or NO_CMT
        return self.directions.compartment_for(code)

    def _stated(self, key: Literal["dose_compartment", "endpoint"]) -> tuple[str, Key] | None:
        """Return the most particular value of one of the two keys, and its place."""
        for pattern, keys in reversed(self._keys.items()):
            if getattr(keys, key) is not None:
                return getattr(keys, key), ("models", pattern, key)
        of_all = self._description.dose_compartment
        return (of_all, (key,)) if key == "dose_compartment" and of_all else None

    def apply(self, table: Table) -> None:
        """Change the shared table into this model's. No row comes or goes."""
        for change in self._changes:
            if change.formula:
                inputs = {name_key(name) for name in change.inputs if standard_name(name) not in STANDARD_COLUMNS}
                note_searches(table, change.formula, date_order(self._description.date_format))
                derive(table, change.name, change.formula, date_order(self._description.date_format), inputs)
            else:
                table.columns[table.find(change.name) or standard_name(change.name)] = self._cells(table, change)
                table.carried_back[name_key(change.name)] = table.is_carried_back(change.inputs)
        self._refuse_stale_rates(table)
        self.directions.apply(table)

    def _refuse_stale_rates(self, table: Table) -> None:
        """An infusion lasts AMT / RATE, so converting the one without the other would change its length."""
        amounts = [change for change in self._changes if name_key(change.name) == "amt"]
        if amounts and not self.pattern_for("RATE") and (to_numbers(table.text("RATE")) > 0).any():
            hint = "convert RATE likewise, or write `RATE: RATE` if it is to stay."
            raise self._document.error(amounts[-1].key, "would change how long the infusions last.", hint)

    def _parse(self, pattern: str, keys: ModelKeys) -> Iterator[_Change]:
        """Parse one pattern's entries, and follow each column's unit through them."""
        stated = {}
        for name, unit in keys.units.items():
            key = ("models", pattern, "units", name)
            if name_key(name) in ("time", "concentration", *map(name_key, self._model.endpoints)):
                raise self._document.error(key, "is the same for every model.", "state it under the top `units`.")
            stated[name_key(name)] = StatedUnit(unit, key)
        made = {name_key(name) for kind in ("columns", "constants", "derive") for name in getattr(keys, kind)}
        self.units |= {name: unit for name, unit in stated.items() if name not in made}
        for kind in _KINDS:
            for name in getattr(keys, kind):
                change = self._change(pattern, kind, name)
                if kind != "recode":
                    self._set_unit(change, stated.get(name_key(name)))
                yield change

    def _change(self, pattern: str, kind: Kind, name: str) -> _Change:
        key = ("models", pattern, kind, name)
        if standard_name(name) in set(STANDARD_COLUMNS).difference(_OWN_STANDARD_COLUMNS):
            hint = "state it outside `models`, so that every model is scored on the same levels."
            raise self._document.error(key, "cannot differ from one model to another.", hint)
        entry = getattr(self._keys[pattern], kind)[name]
        if kind == "derive":
            formula = parse_formula(entry, key, self._document, self.units)
            change = _Change(pattern, kind, name, tuple(formula.names), formula)
        elif kind == "columns":
            change = _Change(pattern, kind, name, (self._name_in_table(entry),))
        else:
            change = _Change(pattern, kind, name, (name,) if kind == "recode" else ())
        if {"dv", "cens"} & set(map(name_key, change.inputs)):
            raise self._document.error(key, "is taken from the outcome, which would then predict itself.")
        return change

    def _name_in_table(self, column: str) -> str:
        """A column of the file may be given by its header, although the top `columns` has renamed it."""
        renamed = self._description.columns
        if name_key(column) in map(name_key, renamed):
            return column
        return next((new for new, own in renamed.items() if name_key(own) == name_key(column)), column)

    def _set_unit(self, change: _Change, stated: StatedUnit | None) -> None:
        """A constant, and a formula whose unit is not known, are in the model's unit."""
        key = name_key(change.name)
        unit = stated
        if unit is None and change.formula and change.formula.unit:
            unit = StatedUnit(change.formula.unit, change.key)
        elif unit is None and change.kind == "columns":
            unit = self.units.get(name_key(change.inputs[0]))
        if key == "dose":  # this is the key for the unit of AMT, which must stay
            self.units[OWN_DOSE] = unit or StatedUnit("", change.key)
        elif unit:
            self.units[key] = unit
        else:
            self.units.pop(key, None)

    def _cells(self, table: Table, change: _Change) -> pl.Series:
        keys = self._keys[change.pattern]
        if change.kind == "constants":
            cells = with_nulls(pl.repeat(keys.constants[change.name], len(table), dtype=pl.String, eager=True))
            is_dosing = standard_name(change.name) in ("AMT", "RATE", "DUR")
            return choose(dose_rows(table), cells, None) if is_dosing else cells
        (source,) = change.inputs
        if source not in table:
            fault = f"{table.source} has no column {source}."
            raise self._document.error(change.key, fault, near_miss(source, table.columns))
        cells = table.text(source)
        return cells if change.kind == "columns" else recoded(cells, keys.recode[change.name])
