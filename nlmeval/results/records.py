"""The parts that results are made of."""

import math
from collections.abc import Sequence
from types import NoneType
from typing import Annotated, Any, Literal, Self, get_args, get_origin

import polars as pl
from pydantic import BaseModel, BeforeValidator, ConfigDict

Columns = dict[str, type[pl.DataType]]
_COLUMN_TYPES: dict[type, type[pl.DataType]] = {str: pl.String, float: pl.Float64, int: pl.Int64, bool: pl.Boolean}


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


Real = Annotated[float | None, BeforeValidator(_finite)]  # None where it is undefined: JSON has no NaN


class Record(BaseModel):
    """Immutable and validated. A field that was never set is left out of the stored form."""

    model_config = ConfigDict(frozen=True, defer_build=True, populate_by_name=True, protected_namespaces=())


class Row(Record):
    """A record that is also one row of a table."""

    @classmethod
    def columns(cls) -> Columns:
        return {name: _column_type(field.annotation) for name, field in cls.model_fields.items()}

    @classmethod
    def frame(cls, rows: Sequence[Self]) -> pl.DataFrame:
        """The rows as a table, with the columns that any of them sets."""
        used = set().union(*(row.model_fields_set for row in rows))
        schema = {name: kind for name, kind in cls.columns().items() if name in used or not rows}
        return pl.DataFrame({name: [getattr(row, name) for row in rows] for name in schema}, schema)

    @classmethod
    def rows(cls, table: pl.DataFrame) -> list[Self]:
        return [cls.model_validate(row) for row in table.iter_rows(named=True)]


def _column_type(annotation: Any) -> type[pl.DataType]:
    if get_origin(annotation) is Literal:
        return pl.String
    parts = [part for part in get_args(annotation) if part is not NoneType]
    return _column_type(parts[0]) if parts else _COLUMN_TYPES[annotation]


class Remark(Record):
    """A sentence about a result. Only a `shareable` one, which points to no subject, goes into a shared report."""

    kind: Literal["warning", "note", "reason"]  # a reason is one for the advice
    text: str
    shareable: bool


def warning(text: str, *, shareable: bool) -> Remark:
    return Remark(kind="warning", text=text, shareable=shareable)


def note(text: str, *, shareable: bool) -> Remark:
    return Remark(kind="note", text=text, shareable=shareable)


def reason(text: str, *, shareable: bool) -> Remark:
    return Remark(kind="reason", text=text, shareable=shareable)
