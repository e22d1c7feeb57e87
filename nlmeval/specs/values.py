"""The kinds of value that an option takes. Each reads what a user gives, be it text from a shell, YAML or Python."""

import os
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Generic, Protocol, TypeAlias, TypeVar

from nlmeval.base.errors import near_miss
from nlmeval.base.immutable import immutable

V = TypeVar("V")
Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"

LARGEST = 1e15  # of any number in an option: far beyond any time or amount, and whole numbers up to it are exact
_NEAREST = 1e-12  # to a limit that is itself excluded; nearer than this, quantiles and squares are lost to rounding


class BadValue(ValueError):
    """What is wrong with a value. The option adds its own name."""

    def __init__(self, fault: str, hint: str = "") -> None:
        super().__init__(fault)
        self.fault = fault
        self.hint = hint


class Kind(Generic[V]):
    """How a value is read, stored, and told from another."""

    def read(self, given: object) -> V:
        """Raises BadValue. A value that has been read can be read again."""
        raise NotImplementedError

    def store(self, value: V) -> Json:
        """The value as a study's files hold it."""
        return value if isinstance(value, bool | int | float) else str(value)

    def identify(self, value: V) -> Json:
        """Equal for values that mean the same, however they were typed."""
        return self.store(value)


def number_text(value: float) -> str:
    """
    >>> number_text(4.0), number_text(0.25)
    ('4', '0.25')
    """
    return repr(value + 0.0).removesuffix(".0")


def _as_number(given: object) -> float:
    try:
        if isinstance(given, str | Real) and not isinstance(given, bool):
            return float(given)
    except OverflowError:
        raise BadValue("is too large.") from None
    except ValueError:
        pass
    raise BadValue("must be a number.")


@immutable
class Number(Kind[float]):
    """A number between two limits."""

    low: float = -LARGEST
    high: float = LARGEST
    inclusive: bool = False

    def read(self, given: object) -> float:
        value = _as_number(given)
        if self.inclusive and not self.low <= value <= self.high:
            raise BadValue(f"must be from {self.low:g} to {self.high:g}.")
        if not self.inclusive and not self.low < value < self.high:
            raise BadValue(f"must be above {self.low:g} and below {self.high:g}.")
        if not self.inclusive and min(value - self.low, self.high - value) < _NEAREST:
            raise BadValue(f"is too near {self.low if value - self.low < _NEAREST else self.high:g} to compute with.")
        return value


def _as_text(given: object) -> str:
    try:
        return str(given)
    except ValueError:  # an integer of thousands of digits
        raise BadValue("is too large.") from None


class Percent(Kind[float]):
    def read(self, given: object) -> float:
        value = _as_number(given.removesuffix("%") if isinstance(given, str) else given)
        if not 1 <= value <= 1000:
            raise BadValue("must be a percentage, from 1 to 1000.", "write 20 for a fifth.")
        return value


@immutable
class Whole(Kind[int]):
    low: int
    high: int

    def read(self, given: object) -> int:
        try:
            if isinstance(given, bool) or not isinstance(given, str | Integral):
                raise ValueError
            value = int(given)
        except ValueError:
            raise BadValue("must be a whole number.") from None
        if not self.low <= value <= self.high:
            raise BadValue(f"must be from {self.low:,} to {self.high:,}.")
        return value


class Switch(Kind[bool]):
    def read(self, given: object) -> bool:
        if not isinstance(given, bool):
            raise BadValue("must be true or false.")
        return given


class Text(Kind[str]):
    def read(self, given: object) -> str:
        if isinstance(given, bool) or not isinstance(given, str | Real | os.PathLike):
            raise BadValue("must be text.")
        return _as_text(given)


class File(Kind[Path]):
    def read(self, given: object) -> Path:
        if not isinstance(given, str | os.PathLike) or "\0" in str(given):
            raise BadValue("must be a path.")
        return Path(given)


class Unread(Kind[object]):
    """Something that is read where it is used, such as a model in any of its forms."""

    def read(self, given: object) -> object:
        return given


class Choice(Kind[V]):
    def __init__(self, choices: Iterable[V], noun: str) -> None:
        self.choices = {str(choice): choice for choice in choices}
        self.noun = noun

    def read(self, given: object) -> V:
        text = _as_text(given)
        if text not in self.choices:
            raise BadValue(f"not {self.noun}.", near_miss(text, self.choices))
        return self.choices[text]


class Phrase(Protocol):
    """A value with a syntax of its own. `str` gives text that parses back to it."""

    @property
    def canonical(self) -> str:
        """The same text for every way of writing the same thing."""


P = TypeVar("P", bound=Phrase)


class Parsed(Kind[P]):
    def __init__(self, parse: Callable[[str], P]) -> None:
        self.parse = parse

    def read(self, given: object) -> P:
        if isinstance(given, tuple | list):  # such as START and END
            given = ":".join(map(_as_text, given))
        return self.parse(_as_text(given))

    def identify(self, value: P) -> Json:
        return value.canonical


@immutable
class Several(Kind[tuple[V, ...]]):
    """One value or a list of them, without repeats."""

    each: Kind[V]
    commas: bool = False  # whether one text may hold several, as in `CL,V`

    def read(self, given: object) -> tuple[V, ...]:
        many = isinstance(given, Iterable) and not isinstance(given, str | dict)
        items: list[object] = [*given] if many and isinstance(given, Iterable) else [given]
        if self.commas:
            items = [part.strip() for item in items for part in Text().read(item).split(",") if part.strip()]
        values = [self.each.read(item) for item in items]
        return tuple({repr(self.each.identify(value)): value for value in values}.values())

    def store(self, value: tuple[V, ...]) -> Json:
        return [self.each.store(item) for item in value]

    def identify(self, value: tuple[V, ...]) -> Json:
        return [self.each.identify(item) for item in value]


class Limits(Kind[tuple[float, ...]]):
    """Ascending numbers, written `400,600`."""

    def read(self, given: object) -> tuple[float, ...]:
        limits = Several(Number(), commas=True).read(given)
        if list(limits) != sorted(limits):
            raise BadValue("the limits must ascend.", "write them as 400,600.")
        return limits

    def store(self, value: tuple[float, ...]) -> Json:
        return ",".join(map(number_text, value)) or None
