"""Option values with a syntax of their own."""

import ast
import datetime
import math
from typing import TYPE_CHECKING, Literal

from nlmeval.base.errors import InputError, near_miss
from nlmeval.base.immutable import immutable
from nlmeval.specs.metrics import METRICS
from nlmeval.specs.values import LARGEST, BadValue, number_text

if TYPE_CHECKING:
    from nlmeval.model.formula import Formula

_RULES = ("previous", "first:N", "last:N", "before:TIME", "earlier:COLUMN", "preceding", "all")
_MOST_METRICS = 6  # a criterion is judged on a grid with an axis for each metric


@immutable
class Using:
    """Which of a subject's levels an individual prediction may use.

    >>> Using.parse("before:4.0") == Using.parse("before:4"), str(Using.parse("last:02"))
    (True, 'last:2')
    """

    kind: Literal["previous", "preceding", "first", "last", "before", "earlier", "all"]
    number: float = 0.0
    column: str = ""

    @classmethod
    def parse(cls, text: str) -> "Using":
        match text.partition(":"):
            case ("previous" | "preceding" | "all") as kind, "", "":
                return cls(kind)
            case "earlier", ":", column if column:
                return cls("earlier", column=column)
            case ("first" | "last") as kind, ":", count if count.isdecimal():
                if _number(count) > LARGEST:
                    raise BadValue("N is too large.", "`previous` uses every earlier level.")
                return cls(kind, int(_number(count)))
            case "before", ":", time if math.isfinite(_number(time)):
                return cls("before", _number(time))
        raise BadValue("not a rule.", f"{near_miss(text, _RULES)} N is a whole number.")

    @property
    def argument(self) -> str:
        """What follows the colon, if anything does."""
        return "" if self.kind in ("previous", "preceding", "all") else self.column or number_text(self.number)

    @property
    def canonical(self) -> str:
        return f"{self.kind}:{self.argument}" if self.argument else self.kind

    def __str__(self) -> str:
        return self.canonical


@immutable
class Window:
    """The span of time that an AUC covers."""

    start: float
    end: float

    @classmethod
    def parse(cls, text: str) -> "Window":
        start, _, end = text.partition(":")
        window = cls(_number(start), _number(end))
        if not -math.inf < window.start < window.end < math.inf:
            raise BadValue("cannot be read.", "write START:END, such as 48:72.")
        if max(-window.start, window.end) > LARGEST:
            raise BadValue(f"its times must be from -{LARGEST:g} to {LARGEST:g}.")
        return window

    @property
    def canonical(self) -> str:
        return f"{number_text(self.start)}:{number_text(self.end)}"

    def __str__(self) -> str:
        return self.canonical


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


@immutable
class Condition:
    """A formula that is true or false. It is shown as it was typed.

    >>> Condition.parse("abs( mdpe )<=20.0").canonical
    'abs(mdpe) <= 20'
    """

    text: str
    canonical: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        return cls(text, _canonical_formula(text))

    def __str__(self) -> str:
        return self.text


@immutable
class Criterion(Condition):
    """A condition on metrics, such as `abs(mdpe) <= 20`."""

    formula: "Formula"

    @classmethod
    def parse(cls, text: str) -> "Criterion":
        import numpy as np

        from nlmeval.model.equations import Origin
        from nlmeval.model.formula import Formula

        try:
            formula = Formula(text, Origin(""))
            for name in formula.names:
                if name not in METRICS:
                    raise BadValue(f"{name} is not a metric.", near_miss(name, METRICS))
            # Any values but 0 and 1 show whether the formula compares them, or only computes with them.
            probe = formula.evaluate(lambda name: np.array([-7.3, 0.37, 41.9]))
        except InputError as error:
            raise BadValue(error.message, error.hint) from None
        if not 0 < len(formula.names) <= _MOST_METRICS or not np.isin(probe[np.isfinite(probe)], (0, 1)).all():
            raise BadValue("is not a comparison of one to six metrics.", "try `abs(mdpe) <= 20`.")
        return cls(text, _canonical_formula(text), formula)


def _canonical_formula(text: str) -> str:
    from nlmeval.model.equations import Origin, parse

    try:
        statements = parse(" ".join(text.strip().splitlines()), Origin(""))
    except InputError as error:
        raise BadValue(error.message, error.hint) from None
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Constant) and isinstance(node.value, float) and node.value.is_integer():
            node.value = int(node.value)
    try:
        return "; ".join(map(ast.unparse, statements))
    except RecursionError:
        raise BadValue("nests too deeply.", "write it with `in (a, b)`, or in fewer parts.") from None


@immutable
class Day:
    """A day of the calendar."""

    date: datetime.date

    @classmethod
    def parse(cls, text: str) -> "Day":
        """Read a date in the one form that no country reads otherwise."""
        try:
            return cls(datetime.date.fromisoformat(text.strip()))
        except ValueError:
            raise BadValue("is not a date.", "write it as YYYY-MM-DD.") from None

    def __str__(self) -> str:
        return self.date.isoformat()

    @property
    def canonical(self) -> str:
        return str(self)
