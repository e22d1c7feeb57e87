"""Between the text of cells and numbers."""

from collections.abc import Mapping
from itertools import compress

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.data.dataset import ABOVE_LIMIT, BELOW_LIMIT

# How NONMEM, R, spreadsheets, pandas and databases write a missing value.
MISSING = ["", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
_MISSING_CELLS = pl.Series([MISSING])
NOT_TEXT = "(not text)"  # stands for a cell that holds a list, bytes or the like
SPREADSHEET_ERROR = r"#(REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!)"
# These stand for a workbook's cells that have no value of their own.
UNCOMPUTED = "(formula without a stored value)"
FAILED_LOOKUP = "(formula that gives #N/A)"
MERGED_ACROSS = "(merged with the cell to its left)"
# A stored number of this shape gets a trailing 0 as text, which tells it from a typed 1.250 that may mean 1250.
THREE_DECIMALS = r"^-?[1-9]\d{0,2}\.\d{3}$"
LIMIT_SIGN = "[<≤＜>≥＞]=?"  # before a level that is beyond a limit
_EXACT_INTEGERS = 1e15  # a float keeps every digit only below this, so longer codes are compared as text


def with_nulls(cells: pl.Series) -> pl.Series:
    """Turn every spelling of a missing value into null."""
    missing = cells.is_in(_MISSING_CELLS)
    return (cells.set(missing, None) if missing.any() else cells).alias("cell")


def flags(condition: pl.Series) -> Bools:
    """Turn a polars condition into a NumPy mask, in which null is False."""
    return (condition.fill_null(False) if condition.has_nulls() else condition).to_numpy(writable=True)


def are_given(cells: pl.Series) -> Bools:
    """Flag the cells that are not missing."""
    if 0 < cells.null_count() < len(cells):
        return flags(cells.is_not_null())
    return np.full(len(cells), not cells.has_nulls())


def are_numbers(cells: pl.Series) -> bool:
    """Tell whether every cell that is given is a number as programs write it. That is quicker than any pattern."""
    return cells.cast(pl.Float64, strict=False).null_count() == cells.null_count()


def columns_with(columns: Mapping[str, pl.Series], pattern: str) -> dict[str, pl.Series]:
    """Pick the columns in which any cell matches the pattern."""
    if not columns:
        return {}
    found = pl.DataFrame(columns).select(pl.all().str.contains(pattern).any()).row(0)
    return dict(compress(columns.items(), found))


def choose(rows: Bools, yes: pl.Series | None, no: pl.Series | None) -> pl.Series:
    """Take `yes` on the flagged rows and `no` on the others. None gives a missing value."""
    if no is not None and len(no) == len(rows) and not rows.any():
        return no.alias("cell")
    return pl.select(pl.when(pl.Series(rows)).then(yes).otherwise(no).alias("cell")).to_series()


def to_numbers(cells: pl.Series) -> Floats:
    """Read cells as numbers, with NaN for what is missing or is not a finite number.

    >>> to_numbers(pl.Series(["1e3", "−2", "1 000", "TRUE", "1 2", "inf"])).tolist()
    [1000.0, -2.0, 1000.0, 1.0, nan, nan]
    """
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():  # the slower path, for what people type
        text = cells.str.normalize("NFKC").str.to_lowercase().str.replace_all("−", "-")
        grouped = flags(text.str.contains(r"^[-+]?\d{1,3}([ '’]\d{3})+(\.\d*)?$"))
        text = choose(grouped, text.str.replace_all("[ '’]", ""), text).replace({"true": "1", "false": "0"})
        numbers = text.cast(pl.Float64, strict=False)
    values = numbers.to_numpy(writable=True)
    values[np.isinf(values)] = np.nan
    return values


def to_text(values: Floats) -> pl.Series:
    """Write numbers as cells, keeping every digit. NaN becomes a missing cell."""
    numbers = pl.Series("cell", values + 0.0, nan_to_null=True)  # adding 0 turns -0 into 0
    return numbers.cast(pl.String).str.strip_suffix(".0")


def stored_as_text(column: pl.Series) -> pl.Series:
    """Write a column of a file that stores typed values as cells."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return pl.repeat(NOT_TEXT, len(column), eager=True)
    if column.dtype == pl.Duration:
        total = pl.lit(column).dt.total_seconds()
        minutes = (total // 60 % 60).cast(pl.String).str.zfill(2)
        seconds = (total % 60).cast(pl.String).str.zfill(2)
        return pl.select(pl.concat_str(total // 3600, minutes, seconds, separator=":")).to_series()
    text = column.cast(pl.String).str.strip_chars()
    return text.str.replace(THREE_DECIMALS, "${0}0") if column.dtype.is_numeric() else text


def distinct(cells: pl.Series) -> tuple[pl.Series, Ints]:
    """Return each spelling once, a missing cell included, and for each cell the position of its own."""
    spellings = cells.unique()
    return spellings, cells.replace_strict(spellings, pl.int_range(len(spellings), eager=True)).to_numpy()


def canonical(cells: pl.Series) -> pl.Series:
    """Give each value one spelling, so that 1, 1.0 and 01 are the same, and so are F, f and a full-width Ｆ."""
    if cells.null_count() == len(cells) or _are_plain_integers(cells):
        return cells
    spellings = cells.drop_nulls().unique()
    numbers = to_numbers(spellings)
    meanings = choose(
        np.abs(numbers) < _EXACT_INTEGERS, to_text(numbers), spellings.str.normalize("NFKC").str.to_lowercase()
    )
    return cells.replace_strict(spellings, meanings, default=None, return_dtype=pl.String)


def _are_plain_integers(cells: pl.Series) -> bool:
    """Tell whether each cell is missing, or a whole number without a plus sign, a leading zero or a point."""
    return cells.cast(pl.Int64, strict=False).cast(pl.String).equals(cells)


def holds_text(cells: pl.Series, text: str) -> Floats:
    """Return 1 where the cell means this text, 0 where it does not, and NaN where it is missing."""
    meaning: str = canonical(pl.Series([text]))[0]
    return (canonical(cells) == meaning).cast(pl.Float64).to_numpy(writable=True)


def without_limit_sign(cells: pl.Series) -> tuple[pl.Series, Ints]:
    """Return the cells with `<0.5` written as `0.5`, and for each the code of CENS that its sign stands for.

    >>> cells, sign = without_limit_sign(pl.Series(["<0.5", ">= 40", "3"]))
    >>> cells.to_list(), sign.tolist()
    (['0.5', '40', '3'], [1, -1, 0])
    """
    sign = np.zeros(len(cells), np.int64)
    if cells.str.contains(f"^{LIMIT_SIGN}").any():
        sign[flags(cells.str.contains("^[<≤＜]"))] = BELOW_LIMIT
        sign[flags(cells.str.contains("^[>≥＞]"))] = ABOVE_LIMIT
        cells = cells.str.replace(rf"^{LIMIT_SIGN}\s*", "")
    return cells, sign


def with_limit_sign(cells: pl.Series, sign: Ints) -> pl.Series:
    """Put back the signs that `without_limit_sign` took off."""
    return choose(sign == BELOW_LIMIT, "<" + cells, choose(sign == ABOVE_LIMIT, ">" + cells, cells))
