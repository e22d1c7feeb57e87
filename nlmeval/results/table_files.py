"""Tables as files: CSV that keeps every digit and is safe to open in a spreadsheet, and Parquet."""

import csv
import math
import re
from collections.abc import Callable, Iterator
from contextvars import copy_context
from pathlib import Path
from typing import BinaryIO

import polars as pl

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"  # what a spreadsheet would run
_HARMLESS = r"^\s*[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)?$"  # a number, or a lone sign
_DEFUSED = "^'" + _FORMULA.removeprefix("^")


def write_csv(table: pl.DataFrame, file: Path | BinaryIO, header: bool = True) -> None:
    """NaN is written as an empty cell, and text that a spreadsheet would run gets a leading apostrophe."""
    safe = pl.DataFrame([_as_written(column) for column in table])
    safe.columns = _defused(pl.Series(table.columns, dtype=pl.String)).to_list()
    safe.write_csv(file, include_header=header)


def _as_written(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return _defused(column.cast(pl.String))
    return without_nan(column)


def without_nan(column: pl.Series) -> pl.Series:
    """Turn NaN into null, in a column of any type."""
    return column.fill_nan(None) if column.dtype.is_float() and math.isnan(column.sum()) else column


def _defused(text: pl.Series) -> pl.Series:
    like_a_formula = text.str.contains(_FORMULA)
    if not like_a_formula.any():
        return text
    risky = like_a_formula & ~text.str.contains(_HARMLESS)
    return text.str.replace("^", "'").zip_with(risky, text)


def read_written_csv(path: Path, type_of: Callable[[str], type[pl.DataType]]) -> pl.DataFrame:
    """The table that `write_csv` was given, if `type_of` gives each column's type."""
    with path.open(encoding="utf-8", newline="") as file:
        names = next(csv.reader(file))
    table = pl.read_csv(path, schema={name: type_of(name) for name in names}, glob=False)
    table.columns = [re.sub(_DEFUSED, r"\1", name) for name in names]
    return table.with_columns(pl.selectors.string().str.replace(_DEFUSED, "${1}"))


def write_parquet(pieces: Iterator[pl.DataFrame], path: Path) -> None:
    """Write each piece as it comes, so that the whole table is never in memory."""
    from polars.io.plugins import register_io_source

    first = next(pieces)
    failures: list[Exception] = []
    # polars asks for the pieces from a thread of its own, which must see this call's settings.
    context = copy_context()

    def source(*_: object) -> Iterator[pl.DataFrame]:
        yield first
        try:
            while (piece := context.run(next, pieces, None)) is not None:
                yield piece
        except Exception as error:  # polars would wrap it in one of its own
            failures.append(error)

    try:
        register_io_source(source, schema=first.schema).sink_parquet(path, compression="lz4", statistics=False)
    except pl.exceptions.ComputeError as error:  # how polars reports a full disk
        raise OSError(str(error).rpartition(": ")[2]) from None
    if failures:
        raise failures[0]
