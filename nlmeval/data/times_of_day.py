"""Times of day that are written as plain numbers, such as 0830 or 8.30, and telling them from elapsed time."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats
from nlmeval.data.cells import choose, flags, to_numbers
from nlmeval.data.dates import BIRTH_IN_A_NAME, date_column, days_if_readable, holds_dates
from nlmeval.data.description import name_key
from nlmeval.data.table import Table
from nlmeval.data.time_keys import TimeFormat
from nlmeval.data.zones import SECONDS_PER_DAY

_SECONDS_IN = {"hours": 3600, "minutes": 60, "seconds": 1, "days": SECONDS_PER_DAY}
_SERIAL_DATES = (29_221, 58_441)  # a spreadsheet's day numbers for 1980 to 2060
_CODED_DATE = r"^([0-3]?\d[0-3]\d(19|20)\d\d|[12]\d{9}|\d{11,14})(\.0*)?$"  # 30032024, or seconds since 1970
_ONE_O_CLOCK = 100  # in HHMM
_EARLY_MORNING = 500  # likewise; most times of day are later
_WELL_INTO_THE_DAY = 0.2  # of the largest number, which is near the day's end in any format
_QUARTERS = (0, 25, 50)  # after the point, these are as likely in decimal hours as in minutes
_FIRST_TIMES = 100  # nearly always show that elapsed times are no times of day, which spares a look at the rest
_ROUNDING = 1e-6  # a workbook may store 8.3 as 8.300000000000001
_EXAMPLES = {
    "HHMM": "830 is 8:30",
    "HHMMSS": "83000 is 8:30",
    "HH.MM": "8.3 is 8:30",
    "hours": "8.5 is 8:30",
    "minutes": "510 is 8:30",
    "seconds": "30600 is 8:30",
    "days": "0.5 is 12:00",
}


def seconds_of(numbers: Floats, written_as: TimeFormat) -> Floats:
    """Return the seconds since midnight, or NaN for a number that is no time in this format.

    >>> seconds_of(np.array([830, 2400, 875.0]), "HHMM").tolist(), seconds_of(np.array([8.3]), "HH.MM").tolist()
    ([30600.0, 86400.0, nan], [30600.0])
    """
    if written_as in _SECONDS_IN:
        return np.where(numbers >= 0, np.round(numbers * _SECONDS_IN[written_as]), np.nan)
    hhmm = numbers * 100 if written_as == "HH.MM" else numbers
    is_whole = np.abs(hhmm - np.round(hhmm)) < _ROUNDING
    hhmmss = np.round(hhmm) * (1 if written_as == "HHMMSS" else 100)
    hour = hhmmss // 10_000
    minute = hhmmss // 100 % 100
    second = hhmmss % 100
    is_time = is_whole & (hour >= 0) & (minute < 60) & (second < 60)
    return np.where(is_time, 3600 * hour + 60 * minute + second, np.nan)


def with_colons(table: Table, name: str, written_as: TimeFormat) -> pl.Series:
    """Return a column with each plain number written as a clock time, or with its date if it is a day's number."""
    cells = table.text(name)
    numbers = _numbers(cells)
    seconds = seconds_of(numbers, written_as)
    fault = f"not a time of day in the format {written_as}, where {_EXAMPLES[written_as]}"
    table.refuse(np.isnan(seconds) & ~np.isnan(numbers), name, fault, "correct it, or state another `time_format`.")
    whole = pl.lit(pl.Series(seconds, nan_to_null=True)).cast(pl.Int64, strict=False)
    minute, second = (part.cast(pl.String).str.zfill(2) for part in (whole // 60 % 60, whole % 60))
    text = pl.select(pl.concat_str(whole // 3600, minute, second, separator=":")).to_series()
    if written_as == "days":
        is_date = (numbers > _SERIAL_DATES[0]) & (numbers < _SERIAL_DATES[1])
        moments = np.datetime64("1899-12-30", "ms") + np.where(is_date, seconds, 0).astype("timedelta64[s]")
        text = choose(is_date, pl.Series(moments).dt.to_string("%Y-%m-%d %H:%M:%S"), text)
    return choose(np.isnan(seconds), cells, text)


def _numbers(cells: pl.Series) -> Floats:
    numbers = to_numbers(cells)
    return to_numbers(cells.str.replace(",", ".", literal=True)) if np.isnan(numbers).any() else numbers


def detect_format(table: Table, order: str, hours_per_unit: float) -> TimeFormat:
    """Say how a TIME of plain numbers is meant. Where two readings would do, that is an error.

    The rows may be in any order. `hours_per_unit` is the size of TIME's unit, should it be elapsed time.
    """
    time = _numbers(table.text("TIME"))
    if np.isnan(time).any() or time.min() < 0 or _refuse_coded_dates(table, time, hours_per_unit):
        return "elapsed"
    dates = date_column(table)
    spelt = _plain_from_spelling(table.text("TIME"), time)
    telling = np.append(time[:_FIRST_TIMES], time.max())
    if dates is None and spelt is None and time.max() > 24 and not _could_be(telling, "HHMM"):
        return "elapsed"
    days = days_if_readable(table, dates, order) if dates else np.zeros(len(table))
    column = _Column.of(table, time, np.nan_to_num(days), hours_per_unit)
    if column.usual_start == 0:  # as elapsed time does, and a time of day seldom
        if spelt and time.max() > 0 and (dates or spelt != "HH.MM"):
            _refuse_as_unclear(table, [spelt])
        elif dates and column.is_mostly_daytime and not column.fits_the_dates:
            _refuse_as_unclear(table, ["HHMM"])
        return "elapsed"
    if spelt:
        return spelt
    if dates is None:
        _doubt_without_dates(table, column)
        return "elapsed"
    if column.is_like_hhmm and column.is_mostly_daytime and not column.fits_the_dates:
        return "HHMM"
    if rivals := column.rival_formats():
        _refuse_as_unclear(table, rivals)
    elif time.max() <= 24:
        remedy = "state `time_format: hours` to count from the first dose, or `time_format: elapsed`."
        table.warn_overall(f"TIME is read as elapsed time, but could be hours of the day in {dates}; {remedy}")
    return "elapsed"


class _Column(NamedTuple):
    """What is known of a TIME of plain numbers, none of which is negative."""

    time: Floats
    usual_start: float  # the median, over subjects, of the first time; of the first dose's, if that is much later
    changes_day: bool  # some subject has more than one date
    fits_the_dates: bool  # as elapsed time, it keeps within a day of every subject's dates

    @classmethod
    def of(cls, table: Table, time: Floats, days: Floats, hours_per_unit: float) -> "_Column":
        frame = pl.DataFrame({"id": table.text("ID"), "episode": table.text("EPISODE"), "time": time, "day": days})
        frame = frame.with_columns(is_dose=pl.Series(to_numbers(table.text("AMT")) > 0))
        day = pl.col("day")
        is_dose = pl.col("is_dose")
        lead = pl.col("time") * hours_per_unit / 24 - day
        subjects = frame.group_by("id", "episode").agg(
            start=pl.col("time").filter(day == day.min()).min(),
            first_dose=pl.col("time").filter(is_dose & (day == day.filter(is_dose).min())).min(),
            n_days=day.max() - day.min(),
            drift=lead.max() - lead.min(),
        )
        # Of two middle values the lower, so that half of the subjects starting at 0 are enough.
        usual_start, first_dose = subjects.select(pl.col("start", "first_dose").quantile(0.5, "lower")).row(0)
        # A weight that has only a date is often put at midnight, which is no sign of elapsed time.
        if usual_start == 0 and (first_dose or 0) > _WELL_INTO_THE_DAY * time.max():
            usual_start = first_dose
        one_day = 1 + 1 / 24  # with a change to or from summer time
        return cls(time, usual_start, (subjects["n_days"] > 0).any(), (subjects["drift"] <= one_day).all())

    def could_be(self, written_as: TimeFormat) -> bool:
        """Tell whether every number is a time of day in this format."""
        return _could_be(self.time, written_as)

    @property
    def is_like_hhmm(self) -> bool:
        """Whether the numbers are times such as 830, rather than all in the hour after midnight."""
        return self.usual_start >= _ONE_O_CLOCK and self.could_be("HHMM")

    @property
    def is_mostly_daytime(self) -> bool:
        """Whether the numbers are times such as 830, and at least half of those but 0 are after the early morning."""
        later = self.time[self.time > 0]
        return self.could_be("HHMM") and 2 * (later >= _EARLY_MORNING).sum() >= len(later) > 0

    def rival_formats(self) -> list[TimeFormat]:
        """List the formats that the dates beside them make at least as likely as elapsed time."""
        if self.is_like_hhmm:
            return ["HHMM"]
        if self.time.max() > 24:
            is_doubtful = self.usual_start > 24 and not self.fits_the_dates
            large: list[TimeFormat] = ["HHMM", "HHMMSS", "minutes", "seconds"]
            possible = [each for each in large if self.could_be(each)]
            return (possible or ["HHMM"]) if is_doubtful and (possible or self.time.max() <= 2400) else []
        has_fractions = bool((self.time % 1).any())
        rivals: list[TimeFormat] = []
        if has_fractions and self.could_be("days"):
            rivals.append("days")
        if has_fractions and self.could_be("HH.MM"):
            rivals.append("HH.MM")
        # Within one day, decimal hours are as far apart whether they are times of day or elapsed time.
        return [*rivals, "hours"] if rivals or self.changes_day else []


def _could_be(time: Floats, written_as: TimeFormat) -> bool:
    return bool((seconds_of(time, written_as) <= SECONDS_PER_DAY).all())


def _plain_from_spelling(cells: pl.Series, time: Floats) -> TimeFormat | None:
    """Return the format that leading zeros show, as in 0830 or 08.30. Nobody writes elapsed time so."""
    if not cells.str.contains(r"^0\d").any():
        return None
    if cells.str.contains(r"^(\d{3}|[0-2]\d{3})$").all() and (cells.str.len_bytes() == 4).any():
        return "HHMM"
    if cells.str.contains(r"^[0-2]\d{5}$").all():
        return "HHMMSS"
    return "HH.MM" if _has_minutes(cells, time) else None


def _has_minutes(cells: pl.Series, time: Floats) -> bool:
    """Tell whether every number has two decimals, which are likelier minutes than hundredths."""
    minutes = np.round(time % 1 * 100)
    are_minutes = minutes.max() < 60 and (not minutes.any() or not np.isin(minutes, _QUARTERS).all())
    return bool(are_minutes and cells.str.contains(r"^[0-2]?\d[.,]\d\d$").all())


def _doubt_without_dates(table: Table, column: _Column) -> None:
    """Report numbers that look like times of day, although no column is known to hold their dates."""
    cells = table.text("TIME")
    is_like_hours = column.time.max() <= 24 and (column.time % 1).any() and column.could_be("HH.MM")
    # Nobody pads elapsed hours, and their first dose is seldom at 8.30.
    starts_late = column.usual_start >= 1 and table.filled("AMT").any()
    if is_like_hours and (cells.str.contains(r"^0\d").any() or (starts_late and _has_minutes(cells, column.time))):
        _refuse_as_unclear(table, ["HH.MM", "hours"])
    elif column.is_like_hhmm or (is_like_hours and starts_late):
        written_as: TimeFormat = "HHMM" if column.is_like_hhmm else "HH.MM"
        others = [name for name in table.columns if not re.search(BIRTH_IN_A_NAME, name_key(name))]
        if dates := next((name for name in others if holds_dates(table.columns[name])), None):
            _refuse_as_unclear(table, [written_as], f" If {dates} is its date, map that: `columns: {{DATE: ...}}`.")
        else:
            remedy = f"state `time_format: {written_as}` or `time_format: elapsed` in a data description."
            example = _EXAMPLES[written_as].split()[0]
            table.warn_overall(f"TIME is read as elapsed time, but could be times of day such as {example}; {remedy}")


def _refuse_coded_dates(table: Table, time: Floats, hours_per_unit: float) -> bool:
    """Refuse numbers that are too large to be a subject's elapsed time, and say whether they were."""
    earliest, latest = _SERIAL_DATES
    if earliest < time.min() and time.max() < latest and 1 <= hours_per_unit < 24:
        fault = "this looks like a spreadsheet's number for a date and time"
        hint = "format the column as dates, or state `time_format: days` in a data description"
    elif time.min() > latest and hours_per_unit >= 1 and table.text("TIME").str.contains(_CODED_DATE).all():
        fault = "this looks like a date in a code that is not read"
        hint = "write dates and times like 2024-03-30 20:00, or state TIME's unit under `units:`"
    else:
        return False
    table.refuse(np.arange(len(table)) == 0, "TIME", fault, f"{hint}; `time_format: elapsed` keeps the numbers.")
    return True


def _refuse_as_unclear(table: Table, formats: list[TimeFormat], advice: str = "") -> None:
    cells = table.text("TIME")
    telling = flags(cells.str.contains(r"[.,]\d*[1-9]"))
    example = np.argmax(telling) if telling.any() else np.argmax(_numbers(cells) > 0)
    choices = ", ".join(f"`time_format: {each}` ({_EXAMPLES[each]})" for each in formats)
    hint = f"state which in a data description: {choices} or `time_format: elapsed`.{advice}"
    table.refuse(np.arange(len(table)) == example, "TIME", "it may be a time of day or elapsed time", hint)
