"""What reading a table turned up, gathered so that the user sees all of it at once."""

from dataclasses import dataclass, field

from nlmeval.base.arrays import Ints
from nlmeval.base.errors import InputError, listing


@dataclass
class Findings:
    errors: list[InputError] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)

    def error(self, message: str, hint: str = "") -> None:
        self.errors.append(InputError(message, hint))

    def count(self, what: str, number: int) -> None:
        if number:
            self.counts[what] = int(number)

    def raise_errors(self) -> None:
        if self.errors:
            *earlier, last = self.errors
            raise InputError("\n".join([*map(str, earlier), last.message]), last.hint)


def counted_lines(lines: Ints) -> str:
    """Such as `line 4` or `7 lines (4, 5, 9, 12, 30 and 2 more)`."""
    return f"line {lines[0]}" if len(lines) == 1 else f"{len(lines):,} lines ({listing(lines.tolist())})"
