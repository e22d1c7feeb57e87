"""Failures that the user can act on, each with its exit code."""

from collections.abc import Iterable, Sequence
from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    INVALID_INPUT = 2
    REFUSED = 3
    CRITERION_FAILED = 4
    CRITERION_INCONCLUSIVE = 5
    NUMERICAL_FAILURE = 6


class NlmevalError(Exception):
    """A place and a fault in `message`, a remedy in `hint`."""

    exit_code = Exit.INVALID_INPUT

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class InputError(NlmevalError):
    """A file or an option cannot be interpreted."""


class RuleError(NlmevalError):
    """The study's rules forbid the step."""

    exit_code = Exit.REFUSED


class NumericalError(NlmevalError):
    """A solve, a search or an integral failed."""

    exit_code = Exit.NUMERICAL_FAILURE


def near_miss(word: str, choices: Iterable[str]) -> str:
    """A hint that names the closest choice, or lists them.

    >>> near_miss("varaince", ["variance", "sd"])
    'did you mean variance?'
    """
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[close[0]]}?"
    return f"choose from {listing(list(by_lower_case.values()), most=20)}." if by_lower_case else ""


def listing(items: Sequence[object], most: int = 5) -> str:
    """
    >>> listing([1, 2, 3], most=2)
    '1, 2 and 1 more'
    """
    shown = ", ".join(str(item) for item in items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "level"), counted(1200, "level")
    ('1 level', '1,200 levels')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
