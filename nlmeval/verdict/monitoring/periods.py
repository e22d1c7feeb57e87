"""Dividing the levels into periods, and naming each level's place."""

import numpy as np
import polars as pl

from nlmeval.base.arrays import Ints
from nlmeval.base.immutable import immutable
from nlmeval.results.monitoring import Moment
from nlmeval.specs.commands import Period

_MOST_PERIODS = 36  # more make a chart hard to read, unless they are asked for
_SMALLEST_BLOCK = 25  # subjects, in a period of data without dates
_NAMES = {"week": "%G-W%V", "month": "%Y-%m", "quarter": "%Y-Q%q", "year": "%Y"}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_MONDAY = 4  # the first one, in days since 1970


@immutable
class Periods:
    """A row for each level, in order."""

    positions: Ints  # of its period, from 0
    names: pl.Series
    dates: pl.Series | None
    n_people: Ints  # so far

    @classmethod
    def of(cls, person: Ints, dates: pl.Series | None, period: Period | None) -> "Periods":
        """Divide by the calendar or, without dates, into blocks of subjects."""
        n_people = pl.Series(person).is_first_distinct().cum_sum().to_numpy().astype(np.int64)
        if dates is None:
            block = _SMALLEST_BLOCK * 2 ** max(int(np.ceil(np.log2(n_people[-1] / _SMALLEST_BLOCK / _MOST_PERIODS))), 0)
            positions = (n_people - 1) // block
            starts = range(0, n_people[-1], block)
            names = pl.Series([f"subjects {start + 1}-{min(start + block, n_people[-1])}" for start in starts])
            return cls(positions, names.gather(positions), None, n_people)
        usual: tuple[Period, ...] = ("month", "quarter")
        period = period or next((each for each in usual if _positions(dates, each)[-1] < _MOST_PERIODS), "year")
        return cls(_positions(dates, period), dates.dt.strftime(_NAMES[period]), dates, n_people)

    def moment(self, place: int) -> Moment:
        """Name the place of one level."""
        date = None if self.dates is None else self.dates[place].isoformat()
        return Moment(date=date, subject=int(self.n_people[place]), period=self.names[place])


def _positions(dates: pl.Series, period: Period) -> Ints:
    days = dates.to_numpy()
    if period == "week":
        numbers = (days.astype(np.int64) - _MONDAY) // 7
    else:
        numbers = days.astype("datetime64[M]").astype(np.int64) // _MONTHS[period]
    return np.asarray(numbers - numbers[0])
