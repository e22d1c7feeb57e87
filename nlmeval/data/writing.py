"""CSV that keeps every digit, and is safe to open in a spreadsheet."""

from pathlib import Path
from typing import BinaryIO

import polars as pl

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^\s*[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)?$"  # a number, or a lone sign


def write_csv(table: pl.DataFrame, file: Path | BinaryIO, header: bool = True) -> None:
    """NaN is written as an empty cell, and text that a spreadsheet would run gets a leading apostrophe."""
    safe = table.with_columns(
        pl.selectors.float().fill_nan(None),
        _defused((pl.selectors.string(include_categorical=True) | pl.selectors.enum()).cast(pl.String)).name.keep(),
    )
    safe.columns = pl.select(_defused(pl.lit(pl.Series(table.columns, dtype=pl.String)))).to_series().to_list()
    safe.write_csv(file, include_header=header)


def _defused(text: pl.Expr) -> pl.Expr:
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    return pl.when(risky).then(text.str.replace("^", "'")).otherwise(text)
