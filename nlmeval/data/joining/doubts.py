"""What the join could not settle. It is reported after the exclusions, for the records that are left."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Ints
from nlmeval.base.immutable import immutable
from nlmeval.data.joining.kinds import IS_DOSE, IS_RESET, IS_RESET_AND_DOSE, IS_SAMPLE
from nlmeval.data.joining.ordering import Order
from nlmeval.data.joining.sharing import Conflict
from nlmeval.data.places import JoinedSource, one_for_each_place
from nlmeval.data.source import FIRST_ROW_LINE
from nlmeval.data.table import SHOWN_PER_KIND, Table, quoted

_BY_THE_RULE = "state `conflicts: mean` to average them or `conflicts: omit` to use neither"


@immutable
class Contradiction:
    """A conflict in a column that is read, with the values that a message quotes."""

    column: str
    conflict: Conflict
    values: pl.Series
    other_values: pl.Series


@dataclass
class Doubts:
    """The joined records' moments and kinds, and the values that contradict each other."""

    order: Order  # of the records alone
    same_time: str | None
    contradictions: list[Contradiction] = field(default_factory=list)

    def report(self, table: Table) -> None:
        """Refuse, count or warn of what concerns the records of this table."""
        records = table.line - FIRST_ROW_LINE
        kinds = self.order.kinds[records]
        is_there = np.zeros(len(self.order.rows), np.bool_)
        is_there[records] = True

        def at_its_time(*wanted: int) -> Ints:
            return self.order.moments_with(is_there & np.isin(self.order.kinds, wanted))[records]

        n_doses = at_its_time(IS_DOSE, IS_RESET_AND_DOSE)
        self._report_ties(table, (kinds == IS_SAMPLE) & (n_doses > 0))
        is_reset = np.isin(kinds, (IS_RESET, IS_RESET_AND_DOSE))
        if is_reset.any():
            restarts = is_reset & ((n_doses > 1) | (at_its_time(IS_RESET, IS_RESET_AND_DOSE) > 1))
            fault = "the clock seems to start again at this reset, and sorting would mix the periods"
            table.refuse(restarts, "EVID", fault, "let TIME run on, or number the periods on every row in EPISODE.")
        hint = "state `repeats: once` if such rows were exported twice, or `repeats: each` if each is a dose."
        table.refuse(self.order.is_repeat[records], "AMT", "another row is the same in every column", hint)
        for each in self.contradictions:
            _refuse_contradiction(table, each, records)

    def _report_ties(self, table: Table, tied: Bools) -> None:
        side = "after" if self.same_time == "dose-first" else "before"
        table.findings.count(f"samples at the time of a dose, taken as drawn {side} it", int(tied.sum()))
        if self.same_time is None:
            remedy = "state `same_time: level-first` to confirm that, or `same_time: dose-first`."
            table.warn(tied, f"a level has the same time as a dose, and is taken as drawn before it; {remedy}")


def _refuse_contradiction(table: Table, contradiction: Contradiction, records: Ints) -> None:
    assert isinstance(table.source, JoinedSource)
    conflict = contradiction.conflict
    name = contradiction.column
    rows = np.flatnonzero(np.isin(records, conflict.records))
    rows = rows[one_for_each_place(table.source, table.line[rows], name)]
    when = "at the same time" if conflict.scope == "time" else "for the same subject"
    faults = []
    for position in np.searchsorted(conflict.records, records[rows[:SHOWN_PER_KIND]]).tolist():
        other = table.source.places.place_of_row(conflict.other_rows[position])
        values = quoted(contradiction.values[position]), quoted(contradiction.other_values[position])
        faults.append(f"{name} is {values[0]}, but {values[1]} in {other}, {when}.")
    hint = f"remove one, or {_BY_THE_RULE}."
    if conflict.scope == "subject":
        hint = f"map the table's TIME if the value changes, or its EPISODE. Otherwise {hint}"
    table.refuse_each(rows, faults, hint, name)
