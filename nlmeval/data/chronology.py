"""The order in which a cohort's levels became known: by the calendar, or by a column that the user names."""

import numpy as np
import polars as pl

from nlmeval.base import spelling
from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.data.columns import dates_or_numbers
from nlmeval.data.dataset import Dataset
from nlmeval.data.zones import SECONDS_PER_DAY
from nlmeval.model.units import unit_factor

FILE_ORDER = "file"
_USUAL_DATE_COLUMN = "DATE"


@immutable
class Chronology:
    """When each record's level was known. A level counts as known no sooner than those above it in its course."""

    moments: Floats  # [record]: days since 1970, or else the values of the column that gives the order
    is_dated: bool

    @classmethod
    def of(cls, data: Dataset, time_unit: str | None, order: str | None) -> "Chronology":
        """Read it from the data's own dates, unless `order` names a column or the file's order."""
        days_per_unit = float(unit_factor(time_unit or "h", "h") or 1) / 24
        if order == FILE_ORDER:
            moments, is_dated = data.subject + 1.0, False
        elif order is None and data.time_zero is not None:
            moments = data.time_zero.astype(np.int64) / SECONDS_PER_DAY + data.available * days_per_unit
            is_dated = True
        else:
            moments, is_dated = _from_column(data, order, days_per_unit)
        levels = pl.DataFrame({"course": data.subject, "moment": np.where(data.is_level, moments, -np.inf)})
        return cls(levels.select(pl.col("moment").cum_max().over("course")).to_series().to_numpy(), is_dated)

    def in_order(self, data: Dataset) -> Ints:
        """List the records of the levels, earliest first. Ties go by ID, so that the file's order decides nothing."""
        levels = data.level_records
        ids = np.array(data.ids)[data.subject[levels]]
        return levels[np.lexsort((levels, ids, self.moments[levels]))]

    def dates(self, records: Ints) -> pl.Series:
        """Give the day of each of these records, in data that have dates."""
        seconds = np.rint(self.moments[records] * SECONDS_PER_DAY)  # or midnight could fall on the day before
        return pl.Series("date", seconds // SECONDS_PER_DAY).cast(pl.Int32).cast(pl.Date)


def _from_column(data: Dataset, order: str | None, days_per_unit: float) -> tuple[Floats, bool]:
    has_usual = _USUAL_DATE_COLUMN in map(str.upper, data.table)
    if order is None and not has_usual:
        raise _without_dates(data)
    column = order or _USUAL_DATE_COLUMN
    values, is_dated = dates_or_numbers(data, column)
    if order is None and not is_dated:  # such as each patient's own day number
        raise _without_dates(data)
    missing = np.flatnonzero(np.isnan(values) & data.is_level)
    if len(missing):
        fault = f"{data.place(missing[0])}: has no {column}, so the level has no place in the order."
        raise InputError(fault, "fill in the column; one value for each subject is enough.")
    if is_dated:  # a date is that of the first record which has it, and later ones follow by their elapsed time
        is_new = np.diff(values, prepend=np.nan) != 0
        is_new[data.starts[:-1]] = True
        dated_record = np.maximum.accumulate(np.where(is_new, np.arange(len(values)), 0))
        values = values + np.maximum(data.available - data.time[dated_record], 0) * days_per_unit
    return values, is_dated


def _without_dates(data: Dataset) -> InputError:
    return InputError(
        f"{data.source}: has no dates, so its patients cannot be put in calendar order.",
        f"give TIME as dates and times; or name a column of dates or of rising numbers, as in "
        f"`{spelling.option('order', 'ADMITTED')}`; or, if the file has its patients in order, say "
        f"`{spelling.option('order', FILE_ORDER)}`.",
    )
