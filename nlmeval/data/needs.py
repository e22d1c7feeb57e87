"""What a model still needs of a data description."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from nlmeval.base.errors import InputError, listing
from nlmeval.base.immutable import immutable
from nlmeval.data.cells import to_numbers
from nlmeval.data.description import name_key
from nlmeval.data.directions import USUAL_ENDPOINT
from nlmeval.data.model_keys import UNFILLED
from nlmeval.data.own_columns import OwnColumns
from nlmeval.data.readings import STANDARD_UNITS, Reading, readings_of
from nlmeval.data.table import Table
from nlmeval.data.units import conversion_hint
from nlmeval.model.definition import Model
from nlmeval.model.units import is_known, unit_factor


@immutable
class Need:
    """One thing for the description to state. `unit` and `definition` are the model's own.

    A `column` is one for this model, and a `unit` that of a column which is there. A `route` is that of the doses,
    for all models. `unfilled` has been drafted already. The other kinds are the keys of the same name under `models:`.
    """

    kind: Literal["column", "unit", "model_units", "route", "dose_compartment", "endpoint", "unfilled"]
    name: str
    reason: str = ""  # a sentence; none for a column that is simply absent
    unit: str | None = None
    definition: str = ""
    pattern: str = ""  # under `models:` that makes the column whose unit is needed
    suggestion: str | None = None  # where the data and the model leave no doubt

    def __str__(self) -> str:
        prefix = {"unit": "unit of ", "model_units": "its unit of "}
        return prefix.get(self.kind, "") + self.name


def unmet(needs: Sequence[Need]) -> InputError:
    """Make the error for a model that cannot be scored until these needs are met."""
    absent = [need.name for need in needs if not need.reason]
    sentences = [f"the data have no {listing(absent, 20)}."] if absent else []
    sentences += dict.fromkeys(need.reason for need in needs if need.reason)
    return InputError("\n".join(sentences))


def needs_of(model: Model, own: OwnColumns, table: Table) -> Iterator[Need]:
    """Find what can be told of one model from the names and units of the shared table's columns."""
    unfilled = {name_key(name): name for name in (str(key[-1]) for key in own.unfilled)}
    reason = f"the description still has {UNFILLED} for {listing(list(unfilled.values()), 20)}."
    yield from (Need("unfilled", name, reason) for name in unfilled.values())
    for reading in readings_of(model, own, table):
        _, source = own.source_of(reading.name)
        if not unfilled.keys() & {name_key(reading.name), name_key(source)}:
            yield from _column_needs(reading, own, table) or _unit_needs(reading, own, table)
    is_named = own.directions.endpoint or USUAL_ENDPOINT in model.endpoints or "DVID" in table
    goes_by_cmt = "CMT" in table and any(each.cmt for each in model.spec.observations.values())
    if len(model.endpoints) > 1 and not is_named and not goes_by_cmt:
        yield Need("endpoint", "endpoint", f"nothing says which of {listing(model.endpoints, 20)} the levels are.")


def column_need(reading: Reading, reason: str = "") -> Need:
    """Ask for a column of the model's own."""
    return Need("column", reading.name, reason, reading.unit, reading.definition)


def _column_needs(reading: Reading, own: OwnColumns, table: Table) -> list[Need]:
    pattern, source = own.source_of(reading.name)
    if pattern or reading.name in STANDARD_UNITS:
        return []
    if source not in table:
        return [column_need(reading)]
    is_number = not reading.is_text and not own.pattern_for(reading.name)
    if is_number and table.given(source).any() and np.isnan(to_numbers(table.text(source))).all():
        return [column_need(reading, f"{source} holds words, and the model takes a number.")]
    return []


def _unit_needs(reading: Reading, own: OwnColumns, table: Table) -> list[Need]:
    """Ask for what is missing where the stated unit cannot be converted to the model's."""
    name = reading.name
    stated = own.unit_of(name)
    if stated is None or (reading.unit is None and stated.is_inferred):
        return []
    if reading.unit is None:
        return [Need("model_units", name, f"the model states no unit of {name}.", definition=reading.definition)]
    if unit_factor(stated.unit, reading.unit, of=name) is not None:
        return []
    reason = f"{name} is in {stated.unit}, which cannot be converted to the model's {reading.unit}"
    if name not in STANDARD_UNITS:
        return [column_need(reading, f"{reason}; {conversion_hint(stated.unit, reading.unit)}")]
    if not is_known(reading.unit):
        return [Need("model_units", name, f"{reason}.", reading.unit)]
    if name != "dose":
        return []  # nothing in a description can mend it, and reading the data says so
    columns = ["AMT", "RATE"] if (to_numbers(table.text("RATE")) > 0).any() else ["AMT"]
    return [
        *(Need("column", each, f"{reason}.", reading.unit, "Convert it, as in AMT / WT.") for each in columns),
        Need("unit", name, f"{reason}.", pattern=reading.model, suggestion=reading.unit),
    ]
