"""Giving each record the values of other rows: those measured at its time, and those that describe its subject."""

from typing import Literal

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Ints, run_starts
from nlmeval.base.immutable import immutable
from nlmeval.data.cells import canonical, to_numbers, to_text
from nlmeval.data.joining.kinds import GIVES_COVARIATES
from nlmeval.data.joining.ordering import Order

NONE = -1  # in place of a row


@immutable
class Grouping:
    """Rows of the stack and records that belong together, as one subject's do."""

    rows: Ints  # in the order of their groups
    row_groups: Ints
    record_groups: Ints
    n_groups: int


@immutable
class Conflict:
    """Records for which two rows give different values of a column."""

    records: Ints
    other_rows: Ints  # for each record, a row that contradicts the one that it was given
    means: pl.Series  # for each record, the mean of all the values; missing if any is not a number
    scope: Literal["time", "subject"]
    number: int  # of times or subjects


class SharedColumn:
    """One column of the joined table, as the row of the stack that each record takes its value from."""

    def __init__(self, cells: pl.Series, given: Bools, record_rows: Ints) -> None:
        self._cells = cells
        self._given = given
        self.rows = record_rows
        self.conflicts: list[Conflict] = []
        self.n_repeats = 0  # values that only say again what another row says

    def share_within_moments(self, order: Order, is_covariate: bool) -> None:
        """Give a value to every record of its time that has none of its own.

        A value on a dose or a level is shared too if it `is_covariate`, and if the records that have one agree.
        """
        given = self._given[order.rows]
        is_measurement = given & (order.kinds == GIVES_COVARIATES)
        suppliers = np.flatnonzero(given if is_covariate else is_measurement)
        if not len(suppliers) or (order.is_record.all() and not is_covariate):
            return
        record_moments = order.moments[order.is_record]
        moments = Grouping(order.rows[suppliers], order.moments[suppliers], record_moments, order.moments[-1] + 1)
        agreement = _Agreement(self._cells, moments)
        is_measured = np.zeros(moments.n_groups, np.bool_)
        is_measured[order.moments[is_measurement]] = True
        agreement.chosen[(agreement.other != NONE) & ~is_measured] = NONE  # then each record speaks for itself
        agreement.other[~is_measured] = NONE
        takes = ~self._given[self.rows] | is_measurement[order.is_record]
        if is_covariate:
            takes |= agreement.other[record_moments] != NONE
        self._take(agreement, record_moments, takes, "time")
        if is_measurement.any():
            self.n_repeats += int(agreement.n_repeats[is_measured].sum())

    def share_with_subjects(self, subjects: Grouping, until_measured: bool) -> None:
        """Give records the value of their subject's row: all that have none, or those before the first that has."""
        has_value = self._given[subjects.rows]
        if not has_value.any():
            return
        suppliers = Grouping(
            subjects.rows[has_value], subjects.row_groups[has_value], subjects.record_groups, subjects.n_groups
        )
        takes = ~self._given[self.rows]
        if until_measured and not takes.all():
            measured = np.flatnonzero(~takes)
            first = np.full(subjects.n_groups, len(takes))
            np.minimum.at(first, subjects.record_groups[measured], measured)
            takes = np.arange(len(takes)) < first[subjects.record_groups]
        self._take(_Agreement(self._cells, suppliers), subjects.record_groups, takes, "subject")

    def _take(self, agreement: "_Agreement", groups: Ints, takes: Bools, scope: Literal["time", "subject"]) -> None:
        chosen = agreement.chosen[groups]
        takes = takes & (chosen != NONE)
        self.rows = np.where(takes, chosen, self.rows)
        if (agreement.other != NONE).any():
            records = np.flatnonzero(takes & (agreement.other[groups] != NONE))
            own = groups[records]
            means = to_text(agreement.means[own])
            self.conflicts.append(Conflict(records, agreement.other[own], means, scope, len(np.unique(own))))

    def values(self, rule: str | None) -> pl.Series:
        """Return each record's value. Where rows conflict, the `rule` of a description's `conflicts` decides."""
        values = self._cells.gather(self.rows)
        for conflict in self.conflicts if rule else ():
            settled = conflict.means.clear(len(conflict.records))
            if rule == "mean":
                settled = conflict.means.fill_null(values.gather(conflict.records))
            values = values.scatter(conflict.records, settled)
        return values


class _Agreement:
    """For each group of rows: one row that has its value, and another that contradicts it, if any does."""

    def __init__(self, cells: pl.Series, grouping: Grouping) -> None:
        rows = grouping.rows
        groups = grouping.row_groups
        self.chosen = np.full(grouping.n_groups, NONE)
        self.chosen[groups] = rows
        self.other = np.full(grouping.n_groups, NONE)
        self.n_repeats = np.zeros(grouping.n_groups, np.int32)
        self.means = np.zeros(0)
        several = np.flatnonzero(np.bincount(groups)[groups] > 1)
        if not len(several):
            return
        texts = cells.gather(rows[several])
        frame = pl.DataFrame({"group": groups[several], "value": canonical(texts), "text": texts, "row": rows[several]})
        frame = frame.sort("group", "value", "text")
        groups = frame["group"].to_numpy()
        rows = frame["row"].to_numpy()
        firsts = run_starts(groups)
        lasts = np.append(firsts[1:], len(groups)) - 1
        is_new = np.append(True, np.diff(frame.select(pl.struct("group", "value").rle_id()).to_series().to_numpy()) > 0)
        n_values = np.add.reduceat(is_new.astype(np.int64), firsts)
        own = groups[firsts]
        self.chosen[own] = rows[firsts]
        self.other[own] = np.where(n_values > 1, rows[lasts], NONE)
        self.n_repeats[own] = lasts + 1 - firsts - n_values
        # Of the different values, so that a row that was exported twice does not count twice.
        self.means = np.full(grouping.n_groups, np.nan)
        self.means[own] = np.add.reduceat(np.where(is_new, to_numbers(frame["text"]), 0), firsts) / n_values
