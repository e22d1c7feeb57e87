"""From dates and clock times, as people write them, to seconds."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats, Ints
from nlmeval.data.cells import choose, flags
from nlmeval.data.table import Table

DAY = 86_400
_DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\.?|\d{1,2}[-. ]*[a-z]{3,9}[-., ]*\d{2,4}|[a-z]{3,9}\.? \d{1,2},? \d{4}"
_CLOCK = r"(?<hour>\d{1,5}):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))? ?(?:(?<half>[ap])\.?m\.?)?"
_ZONE = r"(?<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)"
_MOMENT = rf"(?i)^(?<date>{_DATE}|\d{{8}})?(?:(?:^|[t ,:]+){_CLOCK} ?{_ZONE}?)?$"
_SERIAL_OF_1970 = 25_569  # spreadsheets count days from the end of 1899
_FORMAT_HINT = "state the order in a data description: `date_format: DD/MM/YYYY`."


class Moments(NamedTuple):
    """NaN stands for a part that is not written."""

    day: Floats  # since 1970
    clock: Floats  # seconds since midnight
    offset: Floats  # seconds ahead of UTC


def holds_dates(cells: pl.Series) -> bool:
    return bool(cells.drop_nulls().head(20).str.contains(rf"(?i)^({_DATE})([t ,:]|$)").any())


def holds_clock_times(cells: pl.Series) -> bool:
    return holds_dates(cells) or bool(cells.drop_nulls().head(20).str.contains(r"\d:\d\d").any())


def read_moments(table: Table, name: str, order: str) -> Moments:
    """TIME takes its day from DATE unless it has its own. `order` is such as "dmy", or empty if not stated."""
    parts, row_of = _parts(table.text(name))
    hour, minute, second = (parts[part].cast(pl.Float64, strict=False).to_numpy() for part in parts.columns[1:4])
    half = parts["half"].str.to_lowercase()
    twelve_hour = flags(half.is_not_null()) & (hour <= 12)
    hour = np.where(twelve_hour, np.fmod(hour, 12) + 12 * flags(half == "p"), hour)
    clock = (3600 * hour + 60 * minute + np.nan_to_num(second))[row_of]
    zone = parts["zone"].str.replace("(?i)z|utc|gmt", "+00").str.replace(":", "").str.pad_end(5, "0")
    hours_and_minutes = zone.cast(pl.Float64, strict=False).to_numpy()
    offset = (3600 * np.trunc(hours_and_minutes / 100) + 60 * np.fmod(hours_and_minutes, 100))[row_of]
    dated = flags(parts["date"].is_not_null())[row_of]
    hint = "write dates and times like 2024-03-30 20:00, and the same way on every record."
    table.refuse(table.given(name) & ~dated & np.isnan(clock), name, "not a date or clock time, as others are", hint)
    day = _days(table, name, parts["date"].gather(row_of), order)
    if name == "TIME" and "DATE" in table and not dated.any():
        serial = table.text("DATE").str.extract(r"^(\d{1,5})(\.0*)?$").cast(pl.Float64, strict=False).to_numpy()
        parts, row_of = _parts(table.text("DATE"))
        day = np.fmin(_days(table, "DATE", parts["date"].gather(row_of), order), serial - _SERIAL_OF_1970)
        table.refuse(np.isnan(day), "DATE", "not a date", hint)
    table.refuse(~np.isnan(day) & (clock > DAY), name, "no such time of day", "correct it.")
    return Moments(day, clock, offset)


def _parts(cells: pl.Series) -> tuple[pl.DataFrame, Ints]:
    """The parts of each distinct spelling, and which of them each cell has."""
    cells = cells.fill_null("")
    spellings = cells.unique()
    row_of = cells.replace_strict(spellings, pl.int_range(len(spellings), eager=True)).to_numpy()
    return spellings.str.replace_all(r"\s+", " ").str.extract_groups(_MOMENT).struct.unnest(), row_of


def _days(table: Table, name: str, dates: pl.Series, order: str) -> Floats:
    written = dates.drop_nulls().unique()
    if written.is_empty():
        return np.full(len(table), np.nan)
    tidy = written.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3").str.replace("([A-Za-z]{3})[A-Za-z]*", "-$1-")
    tidy = tidy.str.replace_all("[-/., ]+", "-").str.strip_chars("-")
    short_year = flags(~tidy.str.contains(r"\d{4}"))

    def parse(fields: str) -> Floats:
        short, full = (
            tidy.str.to_date("-".join(f"%{field}" for field in fields).replace("y", year), strict=False)
            for year in "yY"
        )
        return choose(short_year, short, full).cast(pl.Int32).cast(pl.Float64).to_numpy()

    def per_row(values: Floats) -> Floats:
        return dates.replace_strict(written, values, default=np.nan, return_dtype=pl.Float64).to_numpy()

    year_first = flags(tidy.str.contains(r"^\d{4}"))
    days = np.where(year_first, parse("ydm" if order == "ydm" else "ymd"), np.fmax(parse("dby"), parse("bdy")))
    open_order = ~year_first & flags(~tidy.str.contains("[A-Za-z]"))
    if open_order.any():
        orders = [order] if order else ["dmy", "mdy", *["ymd"] * bool(short_year[open_order].all())]
        readings = sorted((np.where(open_order, parse(each), days) for each in orders), key=lambda x: np.isnan(x).sum())
        days = readings[0]
        for rival in (other for other in readings[1:] if np.isnan(other).sum() == np.isnan(days).sum()):
            differs = per_row(np.abs(rival - days)) > 0
            table.refuse(differs, name, "the order of day, month and year is ambiguous", _FORMAT_HINT)
    days = per_row(days)
    table.refuse(flags(dates.is_not_null()) & np.isnan(days), name, "no such date", f"correct it, or {_FORMAT_HINT}")
    return days
