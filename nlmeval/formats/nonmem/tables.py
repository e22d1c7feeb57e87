"""The tables that a run wrote, and which records their rows stand for."""

import re
from decimal import Decimal
from pathlib import Path

import numpy as np

from nlmeval.base.arrays import Ints
from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.formats.nonmem.control import ControlStream, Record
from nlmeval.formats.nonmem.estimation import resamples
from nlmeval.formats.nonmem.options import Option, options_in
from nlmeval.formats.nonmem.outputs import printed_number, read_sections
from nlmeval.formats.nonmem.records import full_name

_APPENDED_PRED = -3  # NONMEM appends DV, PRED, RES and WRES to a table
# The options that keep only some of each subject's records: whether the first is kept, and whether the last.
_SELECTIONS = {
    "FIRSTONLY": (True, False),
    "FIRSTRECORDONLY": (True, False),
    "FIRSTRECONLY": (True, False),
    "LASTONLY": (False, True),
    "LASTRECORDONLY": (False, True),
    "LASTRECONLY": (False, True),
    "FIRSTLASTONLY": (True, True),
}
_SUBPROBLEMS = ("SUBPROBLEMS", "SUBPROBS", "NSUBPROBLEMS", "NSUBPROBS")


@immutable
class Contents:
    """What a table holds."""

    rows: int
    predictions: list[Decimal] | None  # PRED, with the digits that were printed, if it has that column


@immutable
class Table:
    """A table's file, and the $TABLE record that wrote it if the control stream has one."""

    stream: ControlStream
    path: Path
    record: Record | None = None
    place: int = 0  # among the tables of its file

    @property
    def _options(self) -> list[Option]:
        return list(options_in(self.record)) if self.record else []

    def _has(self, *names: str) -> str | None:
        """Return the first of these options that the record has. Items to be listed may look like short forms."""
        words = (option.name for option in self._options if option.name not in self._variables)
        return next(filter(None, (full_name(word, names) for word in words)), None)

    @property
    def _variables(self) -> set[str]:
        labels = re.findall(r"\w+", " ".join(record.code.upper() for record in self.stream.all("INPUT")))
        return {*labels, *self.stream.lines}

    @property
    def subproblems(self) -> int:
        """How often the problem was repeated, each time writing the table again."""
        options = [option for record in self.stream.all("SIMULATION") for option in options_in(record)]
        stated = [each.value for each in options if full_name(each.name, _SUBPROBLEMS) and each.value.isdecimal()]
        return max([1, *map(int, stated)])

    @property
    def why_uncountable(self) -> str | None:
        """Why the data does not say how many rows the table has, or None if it does."""
        if resamples(self.stream):
            return "it lists resampled subjects (BOOTSTRAP)"
        if any(_file_of(record) == self.path for record in self.stream.later_records if record.name == "TABLE"):
            return "a later problem writes it too"
        if self._has("EXCLUDE_BY"):
            return "it leaves records out (EXCLUDE_BY)"
        if any(option.name.endswith("FORMAT") and re.search("[/:]", option.value) for option in self._options):
            return "its format breaks rows into several lines"
        return None

    @property
    def why_incomparable(self) -> str | None:
        """Why the table's PRED is not the typical prediction of each record in turn, or None if it is."""
        if self._has("BY"):
            return "it is sorted (BY)"
        if self._has("FIXEDETAS"):
            return "its PRED includes random effects (FIXEDETAS)"
        return None

    @property
    def selection(self) -> str | None:
        """The option that keeps only some of each subject's records, if there is one."""
        return self._has(*_SELECTIONS)

    def records(self, starts: Ints) -> Ints:
        """Return the records that have a row, given where each subject's records start and the last one's end."""
        if not self.selection:
            return np.arange(starts[-1])
        keeps_first, keeps_last = _SELECTIONS[self.selection]
        firsts = starts[:-1] if keeps_first else starts[:0]
        lasts = starts[1:] - 1 if keeps_last else starts[:0]
        return np.union1d(firsts, lasts)

    def read(self) -> Contents:
        """Read the table, without the titles and labels that a long one repeats."""
        sections = read_sections(self.path)
        title = list(dict.fromkeys(section.title for section in sections))[self.place : self.place + 1]
        rows = [row for section in sections if section.title in title for row in section.rows]
        code = self.record.code.upper() if self.record else ""
        synonyms = {"PRED", *re.findall(r"\bPRED\s*=\s*(\w+)", code), *re.findall(r"(\w+)\s*=\s*PRED\b", code)}
        width = len(rows[0]) if rows else 0
        has_labels = bool(rows) and rows[0][0][0].isalpha()
        if has_labels:
            labels = rows[0]
            column = next((position for position, label in enumerate(labels) if label in synonyms), None)
            rows = [row for row in rows if row != labels]
        else:
            column = _APPENDED_PRED if self.record and not self._has("NOAPPEND") else None
        if column is None:
            return Contents(len(rows), None)
        if any(len(row) != width or width <= abs(column) for row in rows):
            raise InputError(f"{self.path}: its rows are incomplete.", "give the file as NONMEM wrote it.")
        return Contents(len(rows), [printed_number(row[column], self.path) for row in rows])


def _file_of(record: Record) -> Path | None:
    names = [option.value for option in options_in(record) if option.name in ("FIL", "FILE") and option.value]
    return record.source.parent / names[-1].replace("\\", "/") if names else None


def _tables_in(stream: ControlStream, path: Path, records: list[Record]) -> list[Table]:
    """Pair a file's tables with the records that write to it. A later one either follows an earlier, or replaces it."""
    if len(records) > 1:
        titles = {section.title for section in read_sections(path)}
        records = records[-max(len(titles), 1) :]
    return [Table(stream, path, record, place) for place, record in enumerate(records)]


def found_tables(stream: ControlStream) -> list[Table]:
    """List the first problem's tables whose files exist."""
    by_file: dict[Path, list[Record]] = {}
    for record in stream.all("TABLE"):
        path = _file_of(record)
        if path and path.is_file():
            by_file.setdefault(path, []).append(record)
    return [table for path, records in by_file.items() for table in _tables_in(stream, path, records)]


def given_tables(stream: ControlStream, path: Path) -> list[Table]:
    """List the tables in a file that the user names, each with its $TABLE record if one writes a file of that name."""
    if not path.is_file():
        raise InputError(f"{path}: cannot be read: there is no such file.", "check the path.")
    records = [record for record in stream.all("TABLE") if (stated := _file_of(record)) and stated.name == path.name]
    return _tables_in(stream, path, records) or [Table(stream, path)]
