"""Dividing records by a column: by each of its values or, for a number, at cuts."""

from itertools import pairwise

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.data.cells import to_numbers
from nlmeval.data.columns import text_column
from nlmeval.data.dataset import Dataset
from nlmeval.specs.values import BadValue, Limits, number_text

_EACH = "each"  # after the colon, it asks for a group for every value
_FEW_VALUES = 8  # so many always get a group each
_MOST_CODES = 20  # and so many whole numbers do, as for sites, if subjects share them
_MOST_GROUPS = 4
_PEOPLE_IN_A_GROUP = 15  # with fewer, a group's intervals say little


@immutable
class Grouping:
    """A column, and the cuts between its groups. A value on a cut belongs to the group above it."""

    column: str
    cuts: tuple[float, ...] = ()

    @classmethod
    def parse(cls, text: str, data: Dataset) -> "Grouping":
        """Read `WT`, `WT:50,80` or `SITE:each`. A column's own name may hold a colon."""
        column, colon, cuts = text.rpartition(":")
        if not colon or text.upper() in map(str.upper, data.table):
            return cls(text)
        try:
            limits = () if cuts == _EACH else Limits().read(cuts)
        except BadValue as bad:
            raise InputError(f"{text}: {bad.fault}", f"cut a number as in {column}:50,80.") from None
        return cls(column, limits)

    def labels(self, data: Dataset, records: Ints) -> pl.Series:
        """Name each record's group, so that the names sort as the groups do. Text among numbers has its own."""
        cells = self.cells(data, records)
        by_value = f"{self.column}=" + cells.fill_null("missing")
        if not self.cuts:
            return by_value
        values = to_numbers(cells)
        cuts = [number_text(cut) for cut in self.cuts]
        names = [f"<{cuts[0]}", *(f"={low} to <{high}" for low, high in pairwise(cuts)), f">={cuts[-1]}"]
        groups = self.column + pl.Series(names).gather(np.searchsorted(self.cuts, values, side="right"))
        return by_value.zip_with(pl.Series(np.isnan(values)), groups)

    def cells(self, data: Dataset, records: Ints) -> pl.Series:
        """Give the column's text at these records, with gaps filled from the subject's others."""
        return text_column(data, self.column, carried=True).gather(records)


def with_cuts(text: str, data: Dataset) -> str:
    """Check a grouping, and add cuts to a bare number with many values: round ones, for groups of about one size."""
    grouping = Grouping.parse(text, data)
    cells = grouping.cells(data, data.level_records).drop_nulls()
    numbers = to_numbers(cells)
    values = numbers[~np.isnan(numbers)]
    is_text = 2 * len(values) < len(cells)
    if is_text and grouping.cuts:
        example = cells.filter(np.isnan(numbers))[0]
        raise InputError(
            f"{text}: {grouping.column} holds text, such as {example}.", "leave out the cuts, or recode it."
        )
    if is_text or text != grouping.column or text.upper() == "ID":
        return text
    n_values = len(np.unique(values))
    n_people = data.count_people(data.has_levels)
    are_codes = n_values <= min(_MOST_CODES, n_people / 2) and (values == np.round(values)).all()
    if n_values <= _FEW_VALUES or are_codes:
        return text
    if text.upper() == "DV":  # the cuts are chosen on the whole file, sealed subjects included
        raise InputError(f"{text}: cuts are not chosen from the outcomes.", f"state them, as in {text}:10,20.")
    n_groups = int(np.clip(n_people // _PEOPLE_IN_A_GROUP, 2, _MOST_GROUPS))
    return f"{text}:{','.join(map(number_text, _round_cuts(values, n_groups)))}"


def _round_cuts(values: Floats, n_groups: int) -> list[float]:
    """Round the quantiles to a place that is small beside their spread. No group is left empty.

    >>> _round_cuts(np.linspace(41.3, 118.9, 70), 3), _round_cuts(np.append(np.zeros(90), np.arange(1.0, 11)), 4)
    ([67.0, 93.0], [1.0])
    """
    lower, upper = np.quantile(values, [0.25, 0.75])
    decimals = -int(np.floor(np.log10((upper - lower or np.ptp(values)) / 4)))
    quantiles = np.quantile(values, np.arange(1, n_groups) / n_groups)
    cuts = np.unique(quantiles.round(decimals))
    n_below = np.searchsorted(np.sort(values), cuts)
    kept = cuts[(np.diff(n_below, prepend=0) > 0) & (n_below < len(values))]
    return [float(cut) for cut in kept] or [float(np.unique(values)[1])]
