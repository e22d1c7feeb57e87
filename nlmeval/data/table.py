"""The table while it is being read: columns of text, with methods that report faults in its rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints, owners, run_starts
from nlmeval.base.errors import listing, near_miss
from nlmeval.data.cells import are_given, to_numbers
from nlmeval.data.description import name_key
from nlmeval.data.findings import Findings, counted_lines
from nlmeval.data.places import JoinedSource, one_for_each_place, place_of_line, place_of_lines

SHOWN_PER_KIND = 5  # rows quoted for one kind of fault: enough to show a pattern; the rest are counted
NOT_A_NUMBER = "correct it, or list it under `missing:` or `recode:` in a data description."


@dataclass(eq=False)
class Table:
    """Columns of trimmed text, null where missing. A fault is noted in `findings`, and the reading goes on."""

    source: str  # what messages call the table
    columns: dict[str, pl.Series]
    line: Ints  # of each row, in the file; places.py says what it is in joined tables
    findings: Findings
    as_nm_tran: bool = False  # the table has NM-TRAN's rules: -99 is a number, and an ID may come back
    # By each carried column's `name_key`, the rows whose value comes from a later row.
    carried_back: dict[str, Bools] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # those that the file gives, for the columns as first read
    # TIME as a join wrote it, and its seconds since 1970, so that millions of times need not be parsed again.
    written_times: tuple[pl.Series, Floats] | None = None
    _refused: dict[str, Bools] = field(default_factory=dict)  # by column, the cells that have had an error

    def __len__(self) -> int:
        return len(self.line)

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    def find(self, name: str) -> str | None:
        """Return a column's own name, given it in any letter case, or None if there is no such column."""
        if name in self.columns:
            return name
        key = name_key(name)
        return next((own for own in self.columns if name_key(own) == key), None)

    def require(self, name: str, why: str) -> bool:
        """Tell whether the column is there, and note an error if it is not."""
        if name in self:
            return True
        # Such as "Time (h)" for TIME, which is too unlike it to count as a misspelling.
        longer_names = [own for own in self.columns if name_key(name) in name_key(own).replace("(", " ").split()]
        guess = f"did you mean {longer_names[0]}?" if longer_names else near_miss(name, self.columns)
        hint = f"{guess} A data description can map it: `columns: {{{name}: ...}}`."
        if name == "ID":
            hint += " `check` drafts one for a file, or a folder of them."
        self.findings.error(f"{self.source}: has no column {name}, {why}.", hint.strip())
        return False

    def text(self, name: str) -> pl.Series:
        """Return a column's cells. Those of an absent column are all missing."""
        own_name = self.find(name)
        if own_name is None:
            return pl.repeat(None, len(self), dtype=pl.String, eager=True)
        return self.columns[own_name]

    def given(self, name: str) -> Bools:
        """Flag the rows on which a column has a value."""
        return are_given(self.text(name)) if name in self else np.zeros(len(self), np.bool_)

    def filled(self, name: str) -> Bools:
        """Flag the rows on which a column has a value other than 0, which is the usual filler."""
        if name not in self:
            return np.zeros(len(self), np.bool_)
        return np.asarray(self.given(name) & (to_numbers(self.text(name)) != 0))

    def numbers(self, name: str, rows: Bools | bool = True, cells: pl.Series | None = None) -> Floats:
        """Read a column as numbers on `rows`, with NaN elsewhere and where it is missing. Other text is an error.

        `cells` is read in place of the column, if it is given; messages still quote the column.
        """
        if name not in self:
            return np.full(len(self), np.nan)
        cells = self.text(name) if cells is None else cells
        values = to_numbers(cells)
        self.refuse(np.isnan(values) & are_given(cells) & rows, name, "not a finite number", NOT_A_NUMBER)
        return np.where(rows, values, np.nan)

    def codes(self, name: str, codes: tuple[int, ...], rows: Bools | bool = True) -> Ints:
        """Read a column that may hold only these codes. The result is 0 where it is missing, and outside `rows`."""
        if name not in self:
            return np.zeros(len(self), np.int64)
        values = np.nan_to_num(self.numbers(name, rows))
        known = np.isin(values, codes)
        self.refuse(~known, name, f"it must be one of {listing(codes)}", "correct it.")
        return np.where(known, values, 0).astype(np.int64)

    def keep(self, rows: Bools) -> "Table":
        """Return a table of the flagged rows, which shares these findings."""
        mask = pl.Series(rows)
        columns = {name: cells.filter(mask) for name, cells in self.columns.items()}
        return Table(self.source, columns, self.line[rows], self.findings, self.as_nm_tran)

    @cached_property
    def starts(self) -> Ints:
        """The first row of each subject, followed by the number of rows. A subject is one course of a person."""
        if not self.has_episodes:
            return self.person_starts
        return np.union1d(self.person_starts, self._runs_of("EPISODE"))

    @cached_property
    def person_starts(self) -> Ints:
        """The first row of each run of rows with one ID, followed by the number of rows."""
        return np.append(self._runs_of("ID"), len(self))

    @property
    def has_episodes(self) -> bool:
        """Whether EPISODE divides people's rows into courses. To NM-TRAN it is a column like any other."""
        return not self.as_nm_tran and "EPISODE" in self and self.text("EPISODE").null_count() < len(self)

    def _runs_of(self, name: str) -> Ints:
        return run_starts(self.text(name).fill_null(strategy="forward").rle_id().to_numpy().astype(np.int64))

    @cached_property
    def subject(self) -> Ints:
        """The number of each row's subject, from 0."""
        return owners(self.starts)

    def place(self, row: int, column: str = "") -> str:
        """Say where a row is, or its value in a column, as in `cohort.csv:41: subject 7`."""
        place = place_of_line(self.source, self.line[row], column)
        subject = self.text("ID")[int(row)]
        return f"{place}: subject {subject:.40}" if subject else place

    def refuse(self, rows: Bools, name: str, fault: str, hint: str) -> None:
        """Note an error about the flagged cells of a column. Only a cell's first fault is reported."""
        if not rows.any():
            return
        earlier = self._refused.get(name, np.zeros(len(self), np.bool_))
        self._refused[name] = earlier | rows
        new = np.flatnonzero(rows & ~earlier)
        new = new[one_for_each_place(self.source, self.line[new], name)]
        cells = self.text(name)
        faults = [f"{name} is {quoted(cells[row])}: {fault}." for row in new[:SHOWN_PER_KIND].tolist()]
        self.refuse_each(new, faults, hint, name)

    def refuse_each(self, rows: Ints, faults: list[str], hint: str, column: str = "") -> None:
        """Note an error about these rows. `faults` describes the first few, and the rest are counted."""
        messages = [f"{self.place(row, column)}: {fault}" for row, fault in zip(rows, faults, strict=False)]
        others = self.line[rows[len(faults) :]]
        if len(others) and isinstance(self.source, JoinedSource):
            messages.append(f"{place_of_lines(self.source, others, column)}: the same.")
        elif len(others):
            messages.append(f"{self.source}: the same on {counted_lines(others)}.")
        if messages:
            self.findings.error("\n".join(messages), hint)

    def warn(self, rows: Bools, oddity: str, column: str = "") -> None:
        """Note a warning that names the flagged rows but not their values, which may be held-out outcomes.

        A warning about a covariate names its `column`, since the value may come from another file than the record.
        """
        if rows.any():
            self.findings.warnings.append(f"{place_of_lines(self.source, self.line[rows], column)}: {oddity}")

    def warn_overall(self, oddity: str) -> None:
        """Note a warning about the table as a whole."""
        self.findings.warnings.append(f"{self.source}: {oddity}")

    def is_carried_back(self, names: Iterable[str]) -> Bools:
        """Flag the rows on which any of these columns has its value, or an input to it, from a later row."""
        flagged = np.zeros(len(self), np.bool_)
        for name in names:
            flagged |= self.carried_back.get(name_key(name), False)
        return flagged

    def carry(self, name: str, recorded: Bools) -> Ints:
        """Return, for each row, the row that supplies this column's value. A subject without any is an error."""
        rows = carried_rows(recorded, self.starts, self.person_starts)
        here = np.arange(len(self))
        borrowed = self.subject[rows] != self.subject
        n_courses = len(np.unique(self.subject[borrowed]))
        self.findings.count(f"courses without {name}, given its value in another of the subject's", n_courses)
        self.carried_back[name_key(name)] = (rows > here) | self.is_carried_back([name])
        self.findings.count(f"records given the last recorded {name}", int((rows < here).sum()))
        self.findings.count(f"records given the first recorded {name}, from a later record", int((rows > here).sum()))
        firsts = self.person_starts[:-1]
        without_value = firsts[~np.logical_or.reduceat(self.given(name), firsts)]
        faults = [f"has no value of {name} on any record." for _ in without_value[:SHOWN_PER_KIND]]
        hint = f"supply it, or leave such subjects out in a data description: `exclude_without: [{name}]`."
        self.refuse_each(without_value, faults, hint)
        return rows


def quoted(cell: str | None) -> str:
    """Write a cell as messages quote it."""
    return "missing" if not cell else f"`{' '.join(cell.split()):.40}`"


def carried_rows(recorded: Bools, starts: Ints, person_starts: Ints | None = None) -> Ints:
    """Return, for each row, the subject's latest recorded row or, if there is none yet, the first one.

    A subject without a recorded row looks to the person's other courses in the same way, or else keeps its own rows.

    >>> carried_rows(np.array([0, 1, 0, 1, 0, 0], bool), np.array([0, 4, 6])).tolist()
    [1, 1, 1, 3, 4, 5]
    """
    here = np.arange(len(recorded))
    if recorded.all():
        return here
    subject = owners(starts)
    latest = np.maximum.accumulate(np.where(recorded, here, -1))
    coming = np.minimum.accumulate(np.where(recorded, here, len(here))[::-1])[::-1]
    has_earlier = latest >= starts[subject]
    has_later = coming < starts[subject + 1]
    otherwise = here
    if person_starts is not None and len(person_starts) < len(starts):
        otherwise = carried_rows(recorded, person_starts)
    return np.where(has_earlier, latest, np.where(has_later, coming, otherwise))
