"""What reading a table turned up, gathered so that the user sees all of it at once."""

from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from nlmeval.base.arrays import Ints
from nlmeval.base.errors import InputError, listing
from nlmeval.data.characteristics import Count


class Search(NamedTuple):
    """What came of comparing a column with a text."""

    is_found: bool
    values: frozenset[str]  # what the column holds instead
    guess: str  # as in `Findings`, for a table that lacks the text


class Amount(NamedTuple):
    """How much a file held, or a reason took away. A subject counts as lost only if none of its rows is left."""

    what: str
    n_rows: int
    n_subjects: int
    n_levels: int = 0


class Intake(NamedTuple):
    """The dataset and its `losses` add up to all that the `exports` held."""

    exports: tuple[Amount, ...] = ()
    losses: tuple[Amount, ...] = ()


class Removal(NamedTuple):
    """Rows that were left out for one reason: the `id` of each, and whether it `is_level`."""

    reason: str
    rows: pl.DataFrame
    of_subjects: bool  # the reason names subjects, who lose all their rows


@dataclass
class Findings:
    """The errors, warnings and counts of one reading, each in the order found."""

    errors: list[InputError] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    counts: list[Count] = field(default_factory=list)
    exports: list[tuple[str, pl.DataFrame]] = field(default_factory=list)  # each table's label, and its rows by ID
    removals: list[Removal] = field(default_factory=list)
    searches: dict[tuple[str, str, str], Search] = field(default_factory=dict)  # by who asks, the column and the text
    guess: str = ""  # a clause that names a file whose encoding was guessed

    def note_search(self, key: tuple[str, str, str], new: Search) -> None:
        """Add to what the same search gave in other tables."""
        old = self.searches.get(key, new)
        self.searches[key] = Search(old.is_found or new.is_found, old.values | new.values, old.guess or new.guess)

    def error(self, message: str, hint: str = "") -> None:
        """Note an error, and carry on reading."""
        self.errors.append(InputError(message, hint))

    def count(self, what: str, number: int, shareable: str | None = None) -> None:
        """Note a count unless it is zero. Counting the same thing again replaces the earlier number."""
        if number:
            self._set(Count(what, int(number), shareable or what))

    def add_to_count(self, what: str, number: int, shareable: str) -> None:
        """Add to a count, which is listed even if it is zero."""
        earlier = sum(count.number for count in self.counts if count.what == what)
        self._set(Count(what, earlier + number, shareable))

    def _set(self, new: Count) -> None:
        for position, count in enumerate(self.counts):
            if count.what == new.what:
                self.counts[position] = new
                return
        self.counts.append(new)

    def include(self, other: "Findings", label: str) -> None:
        """Add the findings about one of several tables. Its counts start with its `label`, if it has one."""
        self.errors += other.errors
        self.exports += other.exports
        self.removals += other.removals
        self.warnings += [warning for warning in other.warnings if warning not in self.warnings]
        for key, search in other.searches.items():
            self.note_search(key, search)
        for count in other.counts:
            self.add_to_count(f"{label}: {count.what}" if label else count.what, count.number, count.shareable)

    def note_raised(self, error: InputError) -> None:
        """Note an error that stopped the reading, unless it only lists those that were noted before."""
        if not self.errors or not error.message.endswith(self.errors[-1].message):
            self.errors.append(error)

    def raise_errors(self) -> None:
        """Raise one error that lists all those noted so far, if there are any."""
        if self.errors:
            *earlier, last = self.errors
            raise InputError("\n".join([*map(str, earlier), last.message]), last.hint)


def counted_lines(lines: Ints) -> str:
    """Name some lines, as in `line 4` or `7 lines (4, 5, 9, 12, 30 and 2 more)`."""
    return f"line {lines[0]}" if len(lines) == 1 else f"{len(lines):,} lines ({listing(lines.tolist())})"
