"""Expressions that can be specialised and differentiated without losing their author's names and order."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache

COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_COMPUTED: dict[str, Callable[..., float]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": math.pow, "neg": operator.neg,
    "and": lambda a, b: a and b, "or": lambda a, b: a or b, "not": operator.not_, "abs": abs, "min": min, "max": max,
    "phi": lambda z: math.erfc(-z / math.sqrt(2)) / 2, **COMPARISONS,
}  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """An operation on `parts`, or a leaf. Equal terms are one object: build them with the functions below.

    Leaves are a `number`; a `THETA`, `ETA`, `EPS`, `OMEGA`, `SIGMA` or `A` with its subscripts; a data `item`;
    the continuous `time`; and a variable that is `unset` in a branch, `retained` from an earlier record or `unknown`.
    A `named` term is a variable's value, and its `number` is the place of the assignment.
    """

    kind: str
    parts: tuple["Term", ...]
    text: str
    number: float

    def __add__(self, other: "Term") -> "Term":
        return apply("+", self, other)

    def __sub__(self, other: "Term") -> "Term":
        return apply("-", self, other)

    def __mul__(self, other: "Term") -> "Term":
        return apply("*", self, other)

    def __truediv__(self, other: "Term") -> "Term":
        return apply("/", self, other)

    def __pow__(self, other: "Term") -> "Term":
        return apply("^", self, other)

    def __neg__(self) -> "Term":
        return apply("neg", self)


_term = cache(Term)


def number(value: float) -> Term:
    return _term("number", (), "", float(value))


def leaf(kind: str, text: object = "") -> Term:
    return _term(kind, (), str(text), 0.0)


def item(name: str) -> Term:
    return leaf("item", name)


def named(name: str, value: Term, place: float) -> Term:
    return value if (value.kind, value.text) == ("named", name) else _term("named", (value,), name, place)


ZERO, ONE, TWO = number(0), number(1), number(2)


def bare(term: Term) -> Term:
    return bare(term.parts[0]) if term.kind == "named" else term


@cache
def constant(term: Term) -> float | None:
    """The value of a term that depends on nothing; NaN if it has none."""
    term = bare(term)
    if not term.parts:
        return term.number if term.kind == "number" else None
    values = [constant(part) for part in term.parts]
    if None in values:
        return None
    try:
        return float((_COMPUTED.get(term.kind) or getattr(math, term.kind))(*values))
    except (ArithmeticError, ValueError):
        return math.nan


def apply(kind: str, *parts: Term) -> Term:
    """The operation, without whatever a zero, a one or a settled condition makes idle."""
    first, last = parts[0], parts[-1]
    match kind, *map(constant, parts):
        case "if", float() as truth, _, _:
            return parts[1] if truth else last
        case "if", _, yes, no if parts[1] is last or (yes is not None and yes == no):
            return last
        case _, None, float() as value if kind in COMPARISONS and (switch := _switch(first)):
            when, otherwise = (COMPARISONS[kind](each, value) for each in switch[1:])
            return number(when) if when == otherwise else switch[0] if when else apply("not", switch[0])
        case "if", *_ if (other := bare(last)).kind == "if" and other.parts[0] is _opposite(first):
            return apply("if", first, parts[1], other.parts[1])
        case ("*", 0, _) | ("*", _, 0) | ("/", 0, _) | ("and", 0, _) | ("and", _, 0) | ("neg", 0) | ("sqrt", 0):
            return ZERO
        case ("or", 1, _) | ("or", _, 1) | ("exp", 0) | ("^", 1, _) | ("sqrt", 1):
            return ONE
        case ("+", 0, _) | ("*", 1, _) | ("and", 1, _) | ("or", 0, _):
            return last
        case ("+" | "-" | "or", _, 0) | ("*" | "/" | "^" | "and", _, 1):
            return first
        case "-", 0, _:
            return -last
    return _term(kind, parts, "", 0.0)


def _switch(term: Term) -> tuple[Term, float, float] | None:
    """The condition and both values of a choice between two constants."""
    if bare(term).kind != "if":
        return None
    condition, yes, no = bare(term).parts
    when, otherwise = constant(yes), constant(no)
    return None if when is None or otherwise is None else (condition, when, otherwise)


def _opposite(condition: Term) -> Term | None:
    return apply(_OPPOSITES[condition.kind], *condition.parts) if condition.kind in _OPPOSITES else None


def total(terms: Iterable[Term]) -> Term:
    return sum(terms, ZERO)


def within(*roots: Term) -> list[Term]:
    """Every term that the roots are made of, parts first."""
    seen: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in seen:
            for part in term.parts:
                visit(part)
            seen[term] = None

    for root in roots:
        visit(root)
    return list(seen)


def leaves(kind: str, *roots: Term) -> list[Term]:
    return [term for term in within(*roots) if term.kind == kind]


def substitute(root: Term, replacements: Mapping[Term, Term]) -> Term:
    new: dict[Term, Term] = {}
    for term in within(root):
        parts = [new[part] for part in term.parts]
        if term in replacements or not parts:
            new[term] = replacements.get(term, term)
        else:
            new[term] = named(term.text, parts[0], term.number) if term.kind == "named" else apply(term.kind, *parts)
    return new[root]


def comparisons(subject: Term, *roots: Term) -> dict[Term, Term]:
    """Each comparison of `subject`, and what it compares it with."""
    return {
        term: term.parts[1 - side]
        for term in within(*roots)
        if term.kind in COMPARISONS
        for side in (0, 1)
        if bare(term.parts[side]) is subject
    }


def compared_values(subject: Term, *roots: Term) -> list[float]:
    return sorted({value for other in comparisons(subject, *roots).values() if (value := constant(other)) is not None})


def outcome(comparison: Term, subject: Term, sign: int) -> Term:
    """Its truth when `subject` is below (−1), at (0) or above (1) what it is compared with."""
    return number(COMPARISONS[comparison.kind](*(sign * (bare(part) is subject) for part in comparison.parts)))


def derivative(term: Term, by: Term) -> Term | None:
    """None if `by` passes through anything but arithmetic, exp, log, sqrt and the branches of a condition."""
    if term is by or by not in within(term):
        return number(term is by)
    if term.kind == "if" and by in within(term.parts[0]):
        return None
    slopes = [slope for part in term.parts if (slope := derivative(part, by))]
    match term.kind, term.parts, slopes:
        case "named", _, [slope]:
            return slope
        case "if", (condition, _, _), [_, yes, no]:
            return apply("if", condition, yes, no)
        case ("+" | "-", _, [_, _]) | ("neg", _, [_]):
            return apply(term.kind, *slopes)
        case "*", (a, b), [da, db]:
            return da * b + a * db
        case "/", (a, b), [da, db]:
            return da / b - a * db / b**TWO
        case "^", (a, b), [da, db]:
            return b * a ** (b - ONE) * da + term * apply("log", a) * db
        case "exp", _, [slope]:
            return term * slope
        case "log", (a,), [slope]:
            return slope / a
        case "sqrt", _, [slope]:
            return slope / (TWO * term)
    return None
