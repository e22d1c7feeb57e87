"""Abbreviated code, followed statement by statement until each variable is one term."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from nlmeval.formats.nonmem.control import ControlStream, Record, line_breaks
from nlmeval.formats.nonmem.items import DOSING_ITEMS, Items
from nlmeval.formats.nonmem.replacements import Replacements
from nlmeval.formats.nonmem.terms import ONE, ZERO, Term, apply, constant, item, leaf, named, number, within

Variables = dict[str, Term]
PREDICTION = leaf("F")
TIME = leaf("time")

# NONMEM's own variables, as they are while NONMEM computes the likelihood.
_STATE = {"ICALL": number(2), "COMACT": ZERO, "NPDE_MODE": ZERO, "F_FLAG": ZERO, "BAYES_EXTRA": ZERO}
# The rules of pharmpy's grammar, and the operations that they stand for.
_OPERATORS = {
    "add_op": "+",
    "sub_op": "-",
    "mul_op": "*",
    "div_op": "/",
    "pow_op": "^",
    "neg_op": "neg",
    "land": "and",
    "lor": "or",
    "lnot": "not",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}
# The limits of NONMEM's protected functions.
_SMALL = number(2.8e-103)
_LARGEST_EXPONENT = number(100)
# Functions that the equation language lacks, in terms of those that it has. The protected ones start with p.
_DEFINED: dict[str, Callable[..., Term]] = {
    "loggamma": lambda x: apply("lgamma", x),
    "int": lambda x: apply("if", apply("<", x, ZERO), apply("ceil", x), apply("floor", x)),
    "mod": lambda x, y: x - y * _DEFINED["int"](x / y),
    "asin": lambda x: apply("atan", x / apply("sqrt", ONE - x * x)),
    "acos": lambda x: number(math.pi / 2) - _DEFINED["asin"](x),
    "pnp": lambda x: apply("max", x, _SMALL),
    "png": lambda x: apply("max", x, ZERO),
    "phe": lambda x: apply("min", x, _LARGEST_EXPONENT),
    "pzr": lambda x: apply("if", apply("<", apply("abs", x), _SMALL), _SMALL, x),
    "pdz": lambda x: ONE / _DEFINED["pzr"](x),
    "pexp": lambda x: apply("exp", _DEFINED["phe"](x)),
    "plog": lambda x: apply("log", _DEFINED["pnp"](x)),
    "plog10": lambda x: apply("log10", _DEFINED["pnp"](x)),
    "psqrt": lambda x: apply("sqrt", _DEFINED["png"](x)),
}
_OUTPUT = r"(?:WRITE|PRINT|OPEN|CLOSE|REWIND|(?:\d+\s+)?FORMAT)\s*[(*]"
# Output, declarations and the solver's step limit: none of them can change a prediction.
_IDLE_LINE = re.compile(
    rf"""^[ \t]*(?:"?[ \t]*(?:IF\s*\(.*\)[ \t]*)?{_OUTPUT}|INCLUDE\s+\S*NONMEM_RESERVED"""
    r"""|"[ \t]*(?:$|!|(?:FIRST|MAIN|LAST|USE|COMMON|INTEGER|REAL|DOUBLE)\b|(?:MXSTE?P\d*|IMAX)\s*=))"""
    r"(?:.*&[ \t]*\n)*.*",
    re.MULTILINE,
)


def _branches(node: Any) -> list[Any]:
    """Return a node's children without its tokens, such as brackets and blanks."""
    return [child for child in node.children if hasattr(child, "children")]


class Interpreter:
    """Runs abbreviated code on terms instead of numbers."""

    def __init__(self, stream: ControlStream, items: Items, replacements: Replacements) -> None:
        self._stream = stream
        self._replacements = replacements
        self._places = count()  # numbers the assignments
        data = {label: item(column) for label, column in items.by_label.items() if column not in items.dropped}
        self.start: Variables = _STATE | data  # what is known before any code runs

    def run(self, name: str, given: Variables) -> Variables:
        """Run the records of one name, and return the variables as they are afterwards."""
        variables = dict(given)
        for record in self._stream.all(name):
            self._run(_branches(record.tree(self._prepared(record))), variables)
        return variables

    def assignment(self, name: str, value: Term) -> Term:
        """Name a value after its variable, and place it after all earlier assignments. A(1) is named A_1."""
        return named("_".join(re.findall(r"\w+", name)), value, next(self._places))

    def _prepared(self, record: Record) -> str:
        """Return the record's code, line for line, as pharmpy's grammar can read it."""
        code = _IDLE_LINE.sub(line_breaks, record.code.upper())
        if verbatim := re.search(r'^[ \t]*"(.*)', code, re.MULTILINE):
            line = record.line + code.count("\n", 0, verbatim.start())
            raise self._stream.refusal(f"line {line} is verbatim Fortran, `{verbatim[1].strip():.60}`")
        code = self._replacements.applied_to(code)
        code = re.sub(r"\.(EQ|NE)N\.", r".\1.", code)  # in code, .EQN. is .EQ.
        return re.sub(r"\b(ELSE|END)[ \t]+IF\b", r"\1IF", code)

    def _run(self, nodes: Sequence[Any], variables: Variables) -> None:
        for node in nodes:
            parts = _branches(node)
            match node.rule:
                case "statement":
                    self._run(parts, variables)
                case "assignment":
                    name = re.sub(r"\s", "", str(parts[0])).replace("A_INITIAL", "A_0")
                    if name.partition("(")[0] in ("A", "THETA", "ETA", "EPS"):
                        raise self._stream.refusal(f"the code assigns to {name}")
                    variables[name] = self.assignment(name, self._value(parts[1], variables))
                case "logical_if":
                    self._choose([parts], variables)
                case "block_if":
                    self._choose([_branches(part) for part in parts[:-1]], variables)
                case "pseudo" if re.search(r"ONCE|NEW", str(node)):
                    # Such as (ONCE PER IR), which is another way to set CALLFL.
                    variables["CALLFL"] = ONE if "ONCE" in str(node) else ZERO
                case "exit":
                    self._stream.note("EXIT statements, which make NONMEM abandon an evaluation, were left out.")
                case "while" | "call" | "return":
                    raise self._stream.refusal(f"the statement `{str(node).strip().splitlines()[0]:.60}`")

    def _choose(self, cases: list[list[Any]], variables: Variables) -> None:
        """Run an IF. Each case is a condition followed by its statements; an ELSE has no condition."""
        if not cases:
            return
        first, *others = cases
        if not first or first[0].rule != "bool_expr":
            self._run(first, variables)
            return
        condition = self._value(first[0], variables)
        truth = constant(condition)
        if truth == 0:
            self._choose(others, variables)
            return
        if truth is not None:
            self._run(first[1:], variables)
            return

        # Either may happen, so follow both, and make a choice of each variable that ends up different.
        yes = dict(variables)
        self._run(first[1:], yes)
        no = dict(variables)
        self._choose(others, no)
        for name, value in (yes | no).items():
            if yes.get(name) is not no.get(name):
                values = [branch.get(name) or _unassigned(name, value, condition) for branch in (yes, no)]
                variables[name] = self.assignment(name, apply("if", condition, *values))

    def _value(self, node: Any, variables: Variables) -> Term:
        parts = _branches(node)
        text = re.sub(r"[\s&]", "", str(node))
        match node.rule:
            case "number":
                return number(float(text.replace("D", "E")))
            case "symbol":
                return self._symbol(text, variables)
            case "instruction_unary":
                operand = self._value(parts[1], variables)
                return operand if parts[0].rule == "pos_op" else apply(_OPERATORS[parts[0].rule], operand)
            case "instruction_infix":
                left = self._value(parts[0], variables)
                right = self._value(parts[2], variables)
                if parts[1].rule == "pow_op" and parts[0].rule == "number" and left.number < 0:
                    return -(number(-left.number) ** right)  # the grammar takes the sign into the number
                return apply(_OPERATORS[parts[1].rule], left, right)
            case "img":  # the grammar's name for a function call
                function = parts[0].rule
                arguments = [self._value(part, variables) for part in parts[1:]]
                if function == "extreme":
                    function = "min" if "MIN" in str(parts[0]) else "max"
                if self._replacements.protect and f"p{function}" in _DEFINED:
                    function = f"p{function}"
                return _DEFINED[function](*arguments) if function in _DEFINED else apply(function, *arguments)
        return self._value(parts[0], variables)

    def _symbol(self, text: str, variables: Variables) -> Term:
        if text in variables:
            return variables[text]
        array = text.partition("(")[0].replace("ERR", "EPS")
        if selection := self._replacements.selections.get(text):
            column, choices = selection
            chosen = ZERO
            for value, subscript in reversed(list(enumerate(choices, 1))):
                chosen = apply("if", apply("==", item(column), number(value)), leaf(array, subscript), chosen)
            return self.assignment(text, chosen)
        if subscripted := re.fullmatch(r"\w+\(([\d,]+)\)", text):
            subscripts = [int(subscript) for subscript in subscripted[1].split(",")]
            if array in ("OMEGA", "SIGMA"):
                return leaf(array, f"{max(subscripts)},{min(subscripts)}")
            if array in ("THETA", "ETA", "EPS", "A"):
                return leaf(array, max(subscripts))
        return leaf("unknown", text)


def _unassigned(name: str, value: Term, condition: Term) -> Term:
    """Return a variable's value in the branch that does not assign it.

    NM-TRAN zeroes a random variable there, and lets any other keep its last value. Code that tests the kind of record
    relies on that. Code that tests a covariate means to cover every case.
    """
    if any(term.kind in ("ETA", "EPS", "A", "F") for term in within(value)):
        return ZERO
    tested = within(condition)
    at_one_time = item("TIME") in tested and any(term.kind == "==" for term in tested)
    on_events = any(term.kind == "unknown" or (term.kind == "item" and term.text in DOSING_ITEMS) for term in tested)
    return leaf("retained" if at_one_time or on_events else "unset", name)
