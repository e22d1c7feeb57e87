"""From an xlsx workbook to the lines of the sheet that holds the records."""

import datetime as dt
import io
import re
import warnings
import zipfile
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import openpyxl
import polars as pl

from nlmeval.base.errors import InputError, listing, near_miss
from nlmeval.base.progress import tracked
from nlmeval.data.cells import THREE_DECIMALS
from nlmeval.data.description import Description
from nlmeval.data.header import CELL_BREAK, HEAD_LINES, find_header

_EXCEL_ROWS = 2**20  # the most that a sheet can have; a damaged one may claim more


def sheet_lines(path: Path, content: bytes, description: Description, max_bytes: int) -> pl.Series:
    """Return one line for each of the sheet's rows, from the first, with CELL_BREAK between the cells."""
    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > max_bytes:
            raise InputError(f"{path}: unpacks to more than {max_bytes // 2**20:,} MiB.", "export the records as CSV.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that do not bear on values
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            heads = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some writers state them wrongly
                heads[sheet.title] = _lines(islice(sheet.values, HEAD_LINES))
            rows = islice(book[_choose_sheet(path, heads, description)].values, _EXCEL_ROWS)
            return _lines(tracked(rows, f"reading {path.name}"))
    except InputError:
        raise
    except Exception as error:  # a damaged workbook surfaces as almost any exception
        raise InputError(f"{path}: cannot be read as xlsx: {error}", "save it again, as .xlsx or CSV.") from None


def _choose_sheet(path: Path, heads: dict[str, pl.Series], description: Description) -> str:
    """Take the sheet that the description names, or else the only one with a header. `heads` holds their first rows."""
    if description.sheet is not None:
        if description.sheet not in heads:
            raise InputError(f"{path}: has no sheet {description.sheet}.", near_miss(description.sheet, heads))
        return description.sheet
    tables = [name for name, head in heads.items() if _has_header(head, description)]
    if len(tables) > 1:
        hint = f"choose one in a data description: `sheet: {tables[0]}`."
        raise InputError(f"{path}: several sheets could hold the records: {listing(tables)}.", hint)
    return (tables or list(heads))[0]


def _has_header(head: pl.Series, description: Description) -> bool:
    return any(head) and find_header(head, description, (CELL_BREAK,)).recognised


def _lines(rows: Iterable[Iterable[object]]) -> pl.Series:
    return pl.Series([CELL_BREAK.join(map(_as_text, row)) for row in rows], dtype=pl.String)


def _as_text(value: object) -> str:
    # Times are stored as fractions of a day, so equal ones are equal only to the nearest second.
    if isinstance(value, dt.datetime):
        return (value + dt.timedelta(seconds=0.5)).isoformat(" ", "seconds")
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value) - dt.datetime.min
    if isinstance(value, dt.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, float) and re.match(THREE_DECIMALS, str(value)):
        return f"{value}0"
    return "" if value is None else str(value)
