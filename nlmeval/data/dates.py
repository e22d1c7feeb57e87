"""From dates and clock times, as people write them, to days and seconds."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.errors import listing
from nlmeval.data.cells import choose, distinct, flags
from nlmeval.data.description import DATE_ORDERS
from nlmeval.data.findings import Findings
from nlmeval.data.table import Table
from nlmeval.data.zones import SECONDS_PER_DAY

_SERIAL_OF_1970 = 25_569  # spreadsheets count days from the end of 1899
BIRTH_IN_A_NAME = r"birth|born|dob|brth|geburt|naissance"
_CELLS_SAMPLED = 20  # enough to tell dates from numbers, even below a few stray cells

_DATE = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\.?"  # 2024-03-30, 30.3.24
    r"|\d{1,2}[-. ]*[a-z]{3,9}[-., ]*\d{2,4}"  # 30-Mar-2024, 30MAR2024
    r"|[a-z]{3,9}\.? \d{1,2},? \d{4}"  # March 30, 2024
)
_SMALL_NUMBER = r"-?[0-9]{1,7}(\.[0-9]*)?"  # too short for a date
_COMPACT_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"  # 20240330
_CLOCK = r"(?<hour>\d{1,5}):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:[.,]\d+)?))? ?(?:(?<half>[ap])\.?m\.?)?"
_HOUR_WORD = r" ?(?:h|hs|hrs?|uhr|u)\.?"
_HALF = r" ?[ap]\.?m\.?"
# Other spellings of a time of day, each with the one that _CLOCK reads. A number alone is none: see times_of_day.py.
_RESPELLINGS = (
    (rf"^({_COMPACT_DATE})([0-2]\d[0-5]\d(?:[0-5]\d)?)($|[-+z])", "$1 $2$3"),  # 202403302030
    (r"(^|[t ])(\d{1,2}) ?[hu] ?([0-5]\d)(?: ?m(?:in)?)?$", "$1$2:$3"),  # 20h30
    (rf"(^|[t ])(\d{{1,2}})[.,:]?([0-5]\d)(?:{_HOUR_WORD}|({_HALF}))$", "$1$2:$3$4"),  # 20.30 Uhr, 830 pm
    (rf"(^|[t ])(\d{{1,2}})({_HALF})$", "$1$2:00$3"),  # 8 pm
    (rf"^((?:{_DATE}|\d{{8}})[t ,]+)(\d{{1,2}}){_HOUR_WORD}$", "$1$2:00"),  # a date, and then 20h
    (rf"^((?:{_DATE}|\d{{8}})[t ,]+)(\d{{1,2}})[.,]?([0-5]\d)($|[-+z ])", "$1$2:$3$4"),  # then 2030 or 20.30
    (rf"^((?:{_DATE}|\d{{8}})[t ,]+)(\d\d|\d\b)\.?([0-5]\d)\.?([0-5]\d)($|[-+z ])", "$1$2:$3:$4$5"),  # or 20.30.00
)
_ISO = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d)?"
_YEAR_LAST = r"^[0-9]{2}[-./][0-9]{2}[-./][0-9]{4} ([01][0-9]|2[0-3])(:[0-5][0-9]){1,2}$"
_ZONE = r"(?<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)"
_MOMENT = rf"(?i)^(?<date>{_DATE}|\d{{8}})?(?:(?:^|[t ,:]+){_CLOCK} ?{_ZONE}?)?$"
_FORMAT_HINT = "state the order in a data description: `date_format: DD/MM/YYYY`."
_SPELLING_HINT = "write dates and times like 2024-03-30 20:00, and the same way on every record."


class Moments(NamedTuple):
    """A column of dates or clock times, taken apart. NaN stands for a part that is not written."""

    day: Floats  # since 1970
    clock: Floats  # seconds since midnight
    offset: Floats  # seconds ahead of UTC


def holds_dates(cells: pl.Series) -> bool:
    """Tell whether any of a column's first values starts with a date."""
    return bool(cells.drop_nulls().head(_CELLS_SAMPLED).str.contains(rf"(?i)^({_DATE})([t ,:]|$)").any())


def holds_clock_times(cells: pl.Series) -> bool:
    """Tell whether any of a column's first values is a date or a clock time."""
    first = cells.drop_nulls().head(_CELLS_SAMPLED)
    if all(re.fullmatch(_SMALL_NUMBER, cell) for cell in first):  # the usual case, which is spared all the patterns
        return False
    are_compact_dates = not first.is_empty() and first.str.contains(f"^{_COMPACT_DATE}$").all()
    return holds_dates(first) or are_compact_dates or bool(_respelt(first).str.contains(r"\d:\d\d").any())


def read_moments(table: Table, name: str, order: str, cells: pl.Series | None = None) -> Moments:
    """Read a column of dates or clock times. TIME takes its day from the date column unless it has its own.

    `order` is that of day, month and year, such as "dmy", or is empty if it is not stated. `cells` is read in place of
    the column, if it is given.
    """
    cells = table.text(name) if cells is None else cells
    if table.written_times is not None and cells is table.written_times[0]:
        seconds = table.written_times[1]
        day = np.floor(seconds / SECONDS_PER_DAY)
        return Moments(day, seconds - day * SECONDS_PER_DAY, np.full(len(cells), np.nan))
    if order != "ydm" and (moments := _in_iso_form(cells)):
        return moments
    if len(cells) > cells.null_count() and cells.str.contains(_YEAR_LAST).all():
        # Far fewer days and times of day occur than moments, so each of those is read once.
        times, time = _split_spellings(cells.str.slice(11))
        day = _read_days(table, name, cells.str.slice(0, 10), order or DATE_ORDERS.get(name, ""))
        return Moments(day, _seconds_since_midnight(times)[time], np.full(len(cells), np.nan))
    if name == "TIME" and date_column(table):
        cells = _beside_a_date(cells)
    parts, spelling = _split_spellings(cells)
    clock = _seconds_since_midnight(parts)[spelling]
    offset = _seconds_ahead_of_utc(parts["zone"])[spelling]
    has_date = flags(parts["date"].is_not_null())[spelling]
    unreadable = table.given(name) & ~has_date & np.isnan(clock)
    table.refuse(unreadable, name, "not a date or clock time, as others are", _SPELLING_HINT)
    day = _read_days(table, name, parts["date"].gather(spelling), order or DATE_ORDERS.get(name, ""))
    dates = date_column(table) if name == "TIME" and not has_date.any() else None
    if dates is not None:
        day = _read_date_column(table, dates, order or DATE_ORDERS[dates])
    table.refuse(~np.isnan(day) & (clock > SECONDS_PER_DAY), name, "no such time of day", "correct it.")
    return Moments(day, clock, offset)


def _in_iso_form(cells: pl.Series) -> Moments | None:
    """Read a column in which every value is like 2024-03-30 20:00:00, as programs write them, the quick way."""
    first = cells.drop_nulls().head(1)
    if first.is_empty() or not re.fullmatch(_ISO, first[0]):
        return None
    written: str = first[0]
    pattern = f"%Y-%m-%d{written[10]}%H:%M" + (":%S" if written.count(":") == 2 else "")
    parsed = cells.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False)
    if parsed.null_count() > cells.null_count() or not (cells.str.len_bytes() == len(written)).all():
        return None
    milliseconds = parsed.cast(pl.Int64)
    day = milliseconds // (1000 * SECONDS_PER_DAY)
    clock = milliseconds // 1000 - day * SECONDS_PER_DAY
    return Moments(_as_floats(day), _as_floats(clock), np.full(len(cells), np.nan))


def _split_spellings(cells: pl.Series) -> tuple[pl.DataFrame, Ints]:
    """Return the named groups of _MOMENT for each distinct spelling, and which spelling each cell has."""
    spellings, spelling = distinct(cells.fill_null(""))
    spellings = spellings.str.replace_all(r"\s+", " ")
    parts = spellings.str.extract_groups(_MOMENT).struct.unnest()
    is_unread = parts["date"].is_null() & parts["hour"].is_null() & (spellings != "")
    if is_unread.any():
        parts = _respelt(spellings).str.extract_groups(_MOMENT).struct.unnest()
    return parts, spelling


def _respelt(cells: pl.Series) -> pl.Series:
    """Write times of day with colons.

    >>> _respelt(pl.Series(["08h30", "30.3.2024 8.30", "202403300830", "8 PM", "0830"])).to_list()
    ['08:30', '30.3.2024 8:30', '20240330 08:30', '8:00 PM', '0830']
    """
    for pattern, replacement in _RESPELLINGS:
        cells = cells.str.replace(f"(?i){pattern}", replacement)
    return cells


def _beside_a_date(cells: pl.Series) -> pl.Series:
    """Rewrite the spellings that are times of day only because the date is in another column: 8h, and 08.30.00."""
    with_points = r"^([0-2]?\d)\.([0-5]\d)\.([0-5]\d)$"
    if cells.str.contains(with_points).all() and not cells.str.contains(r"\.(0[1-9]|1[0-2])\.").all():  # no months
        return cells.str.replace(with_points, "$1:$2:$3")
    return cells.str.replace(rf"(?i)^(\d{{1,2}}){_HOUR_WORD}$", "$1:00")


def _as_floats(digits: pl.Series) -> Floats:
    return digits.cast(pl.Float64, strict=False).to_numpy()


def _seconds_since_midnight(parts: pl.DataFrame) -> Floats:
    hour = _as_floats(parts["hour"])
    second = _as_floats(parts["second"].str.replace(",", "."))
    half = parts["half"].str.to_lowercase()  # "a" or "p", on a twelve-hour clock
    on_twelve_hour_clock = flags(half.is_not_null()) & (hour <= 12)
    hour = np.where(on_twelve_hour_clock, np.fmod(hour, 12) + np.where(flags(half == "p"), 12, 0), hour)
    return 3600 * hour + 60 * _as_floats(parts["minute"]) + np.nan_to_num(second)


def _seconds_ahead_of_utc(zones: pl.Series) -> Floats:
    # Z, +01 and +01:00 all become a sign and four digits, as in +0100.
    hhmm = _as_floats(zones.str.replace("(?i)z|utc|gmt", "+00").str.replace(":", "").str.pad_end(5, "0"))
    return np.asarray(3600 * np.trunc(hhmm / 100) + 60 * np.fmod(hhmm, 100))


def date_column(table: Table) -> str | None:
    """Return which of DATE, DAT1, DAT2 and DAT3 the table has. More than one is an error."""
    names = [name for name in DATE_ORDERS if name in table]
    if len(names) > 1:
        hint = "keep the one that goes with TIME, and list the rest under `ignore:` in a data description."
        table.findings.error(f"{table.source}: has several columns for the date: {listing(names)}.", hint)
    return names[0] if names else None


def days_if_readable(table: Table, name: str, order: str) -> Floats:
    """Return the days of a date column that is not otherwise read, or NaN throughout if any is unclear."""
    alone = Table(table.source, {"ID": table.text("ID"), name: table.text(name)}, table.line, Findings())
    days = _read_date_column(alone, name, order or DATE_ORDERS[name])
    return np.full(len(table), np.nan) if alone.findings.errors else days


def _read_date_column(table: Table, name: str, order: str) -> Floats:
    """The column holds dates, or day numbers such as a spreadsheet's."""
    cells = _with_separators(table.text(name))
    serial = _as_floats(cells.str.extract(r"^(-?\d{1,5})(\.0*)?$"))
    parts, spelling = _split_spellings(cells)
    day = np.fmin(_read_days(table, name, parts["date"].gather(spelling), order), serial - _SERIAL_OF_1970)
    table.refuse(np.isnan(day), name, "not a date", _SPELLING_HINT)
    return np.asarray(day)


def _with_separators(cells: pl.Series) -> pl.Series:
    """Divide dates of six digits, and give back the leading zero that a spreadsheet took from 010324 or 01032024."""
    cells = cells.str.replace(r"^(\d{6,8})\.0*$", "$1").str.replace(r"^(\d{7})$", "0$1")
    if cells.str.contains(r"^\d{6}$").any():
        cells = cells.str.replace(r"^(\d{5})$", "0$1").str.replace(r"^(\d\d)(\d\d)(\d\d)$", "$1-$2-$3")
    return cells


def _read_days(table: Table, name: str, dates: pl.Series, order: str) -> Floats:
    """Return the days since 1970. Without an `order`, the one that can read the most dates is taken."""
    spellings = dates.drop_nulls().unique()
    if spellings.is_empty():
        return np.full(len(table), np.nan)

    def for_each_row(values: Floats) -> Floats:
        return dates.replace_strict(spellings, values, default=np.nan, return_dtype=pl.Float64).to_numpy()

    best, *others = sorted(_readings(_with_hyphens(spellings, order), order), key=_n_unread)
    for other in others:
        if _n_unread(other) == _n_unread(best):
            differs = for_each_row(np.abs(other - best)) > 0
            table.refuse(differs, name, "the order of day, month and year is ambiguous", _FORMAT_HINT)
    days = for_each_row(best)
    table.refuse(flags(dates.is_not_null()) & np.isnan(days), name, "no such date", f"correct it, or {_FORMAT_HINT}")
    return days


def _n_unread(days: Floats) -> int:
    return int(np.isnan(days).sum())


def _with_hyphens(dates: pl.Series, order: str = "") -> pl.Series:
    """Write each date as three fields between hyphens, with the name of a month cut to three letters.

    >>> _with_hyphens(pl.Series(["20240330", "30MAR2024", "March 30, 2024"])).to_list()
    ['2024-03-30', '30-MAR-2024', 'Mar-30-2024']
    """
    if order != "ydm":  # no month is 19 or 20, so those begin a year
        dates = dates.str.replace(r"^(\d\d)(\d\d)((?:19|20)\d\d)$", "$1-$2-$3")
    dates = dates.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3").str.replace("([A-Za-z]{3})[A-Za-z]*", "-$1-")
    return dates.str.replace_all("[-/., ]+", "-").str.strip_chars("-")


def _readings(dates: pl.Series, order: str) -> list[Floats]:
    """Read the dates once for each order of day, month and year that they could be in."""
    year_first = flags(dates.str.contains(r"^\d{4}"))
    by_month_name = np.fmax(_parse(dates, "dby"), _parse(dates, "bdy"))
    days = np.where(year_first, _parse(dates, "ydm" if order == "ydm" else "ymd"), by_month_name)
    order_unclear = ~year_first & flags(~dates.str.contains("[A-Za-z]"))
    if not order_unclear.any():
        return [days]
    if order:
        orders = [order]
    elif dates.filter(order_unclear).str.contains(r"\d{4}").any():
        orders = ["dmy", "mdy"]
    else:
        orders = ["dmy", "mdy", "ymd"]
    return [np.where(order_unclear, _parse(dates, each), days) for each in orders]


def _parse(dates: pl.Series, order: str) -> Floats:
    """Return the days since 1970, or NaN. In `order`, b is the name of a month; a year has two digits or four."""
    pattern = "-".join(f"%{field}" for field in order)
    with_short_year = dates.str.to_date(pattern, strict=False)
    with_full_year = dates.str.to_date(pattern.replace("y", "Y"), strict=False)
    parsed = choose(flags(dates.str.contains(r"\d{4}")), with_full_year, with_short_year)
    return _as_floats(parsed.cast(pl.Int32))
