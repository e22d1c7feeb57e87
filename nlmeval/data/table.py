"""The table while it is being read: columns of text, and the means to object to its rows."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints, owners
from nlmeval.base.errors import near_miss
from nlmeval.data.cells import flags, to_numbers
from nlmeval.data.description import name_key
from nlmeval.data.findings import Findings, counted_lines
from nlmeval.data.source import place_of_line

SHOWN_PER_KIND = 5
NOT_A_NUMBER = "correct it, or list it under `missing:` or `recode:` in a data description."


@dataclass(eq=False)
class Table:
    source: str
    columns: dict[str, pl.Series]
    line: Ints
    findings: Findings
    _refused: dict[str, Bools] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.line)

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    def find(self, name: str) -> str | None:
        """The column's own name, given it in any letter case."""
        key = name_key(name)
        return name if name in self.columns else next((own for own in self.columns if name_key(own) == key), None)

    def lacks(self, name: str, why: str) -> bool:
        """Whether the column is absent, which is then an error."""
        if name not in self:
            qualified = [own for own in self.columns if name_key(name) in name_key(own).replace("(", " ").split()]
            guess = f"did you mean {qualified[0]}?" if qualified else near_miss(name, self.columns)
            hint = f"{guess} A data description can map it: `columns: {{{name}: ...}}`."
            self.findings.error(f"{self.source}: has no column {name}, {why}.", hint.strip())
        return name not in self

    def text(self, name: str) -> pl.Series:
        """An absent column is all missing."""
        own = self.find(name)
        return pl.repeat(None, len(self), dtype=pl.String, eager=True) if own is None else self.columns[own]

    def given(self, name: str) -> Bools:
        return flags(self.text(name).is_not_null())

    def numbers(self, name: str, rows: Bools | bool = True, cells: pl.Series | None = None) -> Floats:
        """NaN where missing, and outside `rows`. Anything else that is not a number is an error."""
        if name not in self:
            return np.full(len(self), np.nan)
        cells = self.text(name) if cells is None else cells
        values = to_numbers(cells)
        self.refuse(np.isnan(values) & flags(cells.is_not_null()) & rows, name, "not a finite number", NOT_A_NUMBER)
        return np.where(rows, values, np.nan)

    def keep(self, rows: Bools) -> "Table":
        mask = pl.Series(rows)
        columns = {name: cells.filter(mask) for name, cells in self.columns.items()}
        return Table(self.source, columns, self.line[rows], self.findings)

    @cached_property
    def starts(self) -> Ints:
        """A subject is a run of records with one ID."""
        runs = self.text("ID").fill_null(strategy="forward").rle_id().to_numpy().astype(np.int64)
        return np.append(np.flatnonzero(np.diff(runs, prepend=-1)), len(self))

    @cached_property
    def subject(self) -> Ints:
        return owners(self.starts)

    def place(self, row: int) -> str:
        subject = self.text("ID")[int(row)]
        return place_of_line(self.source, self.line[row]) + (f": subject {subject:.40}" if subject else "")

    def refuse(self, rows: Bools, name: str, fault: str, hint: str) -> None:
        """Each cell is refused once, for the first fault found in it."""
        if not rows.any():
            return
        earlier = self._refused.get(name, np.zeros(len(self), np.bool_))
        self._refused[name] = earlier | rows
        found, cells = np.flatnonzero(rows & ~earlier), self.text(name)
        shown = {row: cells[row] for row in found[:SHOWN_PER_KIND].tolist()}
        values = {row: "missing" if cell is None else f"`{' '.join(cell.split()):.40}`" for row, cell in shown.items()}
        self.refuse_each(found, [f"{name} is {values[row]}: {fault}." for row in shown], hint)

    def refuse_each(self, rows: Ints, faults: list[str], hint: str) -> None:
        """`faults` describes the first few rows; the rest are counted."""
        messages = [f"{self.place(row)}: {fault}" for row, fault in zip(rows, faults, strict=False)]
        if len(rows) > len(faults):
            messages.append(f"{self.source}: the same on {counted_lines(self.line[rows[len(faults) :]])}.")
        if messages:
            self.findings.error("\n".join(messages), hint)

    def warn(self, rows: Bools, oddity: str) -> None:
        """Names the rows but not their values, which may be sealed outcomes."""
        if rows.any():
            self.findings.warnings.append(f"{self.source}: {counted_lines(self.line[rows])}: {oddity}")

    def carry(self, name: str, recorded: Bools) -> Ints:
        """For each row, the row that supplies this column's value; counted, and an error for a subject with none."""
        rows = carried_rows(recorded, self.starts)
        here = np.arange(len(self))
        self.findings.count(f"records given the last recorded {name}", int((rows < here).sum()))
        self.findings.count(f"records given the first recorded {name}, from a later record", int((rows > here).sum()))
        firsts = self.starts[:-1][~np.logical_or.reduceat(self.given(name), self.starts[:-1])]
        hint = "supply it, or leave such subjects out in a data description: `exclude: ['ID == \"...\"']`."
        self.refuse_each(firsts, [f"has no value of {name} on any record."] * min(len(firsts), SHOWN_PER_KIND), hint)
        return rows


def carried_rows(recorded: Bools, starts: Ints) -> Ints:
    """The subject's latest recorded row or, before the first, that one. A subject with none keeps its own rows.

    >>> carried_rows(np.array([0, 1, 0, 1, 0, 0], bool), np.array([0, 4, 6])).tolist()
    [1, 1, 1, 3, 4, 5]
    """
    here, subject = np.arange(len(recorded)), owners(starts)
    latest = np.maximum.accumulate(np.where(recorded, here, -1))
    coming = np.minimum.accumulate(np.where(recorded, here, len(here))[::-1])[::-1]
    return np.where(latest >= starts[subject], latest, np.where(coming < starts[subject + 1], coming, here))
