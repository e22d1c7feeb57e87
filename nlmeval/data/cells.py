"""Between the text of cells and numbers."""

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats

MISSING = ["", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
NOT_TEXT = "(not text)"  # stands for a cell that holds a list, bytes or the like
# A stored number of this shape gets a trailing 0 as text, which tells it from a typed 1.250 that may mean 1250.
THREE_DECIMALS = r"^-?[1-9]\d{0,2}\.\d{3}$"


def trimmed(cells: pl.Series) -> pl.Series:
    cell = pl.lit(cells).str.strip_chars()
    return pl.select(pl.when(~cell.is_in(MISSING)).then(cell).alias("cell")).to_series()


def flags(condition: pl.Series) -> Bools:
    return condition.fill_null(False).to_numpy(writable=True)


def choose(rows: Bools, yes: pl.Series | None, no: pl.Series | None) -> pl.Series:
    return pl.select(pl.when(pl.Series(rows)).then(yes).otherwise(no).alias("cell")).to_series()


def to_numbers(cells: pl.Series) -> Floats:
    """NaN for what is missing, or is not a finite number.

    >>> to_numbers(pl.Series(["1e3", "−2", "1 000", "TRUE", "1 2", "inf"])).tolist()
    [1000.0, -2.0, 1000.0, 1.0, nan, nan]
    """
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        text = cells.str.normalize("NFKC").str.to_lowercase().str.replace_all("−", "-")
        grouped = flags(text.str.contains(r"^[-+]?\d{1,3}([ '’]\d{3})+(\.\d*)?$"))
        text = choose(grouped, text.str.replace_all("[ '’]", ""), text).replace({"true": "1", "false": "0"})
        numbers = text.cast(pl.Float64, strict=False)
    values = numbers.to_numpy(writable=True)
    values[np.isinf(values)] = np.nan
    return values


def to_text(values: Floats) -> pl.Series:
    return pl.Series("cell", values + 0.0, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")


def canonical(cells: pl.Series) -> pl.Series:
    """One spelling for each value: 1, 1.0 and 01 are the same, and so are F and f."""
    spellings = cells.drop_nulls().unique()
    numbers = to_numbers(spellings)
    meanings = choose(np.abs(numbers) < 1e15, to_text(numbers), spellings.str.to_lowercase())
    return cells.replace_strict(spellings, meanings, default=None, return_dtype=pl.String)


def holds_text(cells: pl.Series, text: str) -> Floats:
    """1 where the cell means this text, 0 where it does not, and NaN where it is missing."""
    meaning: str = canonical(pl.Series([text]))[0]
    return (canonical(cells) == meaning).cast(pl.Float64).to_numpy(writable=True)


def without_limit_sign(cells: pl.Series) -> tuple[pl.Series, Bools]:
    """`<0.5` as 0.5, and which cells were so written."""
    below = flags(cells.str.contains("^[<≤＜]"))
    return cells.str.replace(r"^[<≤＜]=?\s*", "") if below.any() else cells, below
