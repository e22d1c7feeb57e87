"""The equation language: Python's syntax for arithmetic, read into a graph and never executed."""

import ast
import math
import re
import textwrap
import warnings
from collections.abc import Iterable
from typing import NamedTuple

from nlmeval.base.errors import InputError, near_miss

MAX_CHARACTERS = 100_000
MAX_NESTING = 200
MAX_OPERATIONS = 5_000

UNARY_FUNCTIONS = (
    "exp", "log", "log10", "log2", "log1p", "expm1", "sqrt", "abs", "floor", "ceil", "sin", "cos", "tan", "tanh",
    "atan", "erf", "gamma", "lgamma",
)  # fmt: skip
_DEFINED_FUNCTIONS = {
    "expit": "1 / (1 + exp(-x))",
    "logit": "log(x / (1 - x))",
    "phi": "(1 + erf(x / sqrt(2))) / 2",
}
FUNCTIONS = (*UNARY_FUNCTIONS, *_DEFINED_FUNCTIONS, "min", "max")
_OPERATORS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^", ast.Mod: "%",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_LANGUAGE = "equations hold assignments, if/elif/else, arithmetic, comparisons, and/or/not and named functions."


class Node(NamedTuple):
    """One operation on earlier nodes. Truth is 1 or 0, and NaN when an operand is NaN.

    Leaves are `number`, `input` (a name) and `is` (whether the input `name` holds `text`).
    """

    operation: str
    operands: tuple[int, ...] = ()
    number: float = 0.0
    name: str = ""
    text: str = ""


class Origin(NamedTuple):
    """Where a text starts, for messages. Line 0 stands for an option on the command line."""

    source: str
    line: int = 0
    key: str = ""

    def error(self, offset: int, fault: str, hint: str = "") -> InputError:
        place = f"{self.source}:{self.line + offset - 1}" if self.line else self.source
        return InputError(": ".join(filter(None, [place, self.key, fault])), hint)


Scope = dict[str, int]


def parse(text: str, origin: Origin) -> list[ast.stmt]:
    if len(text) > MAX_CHARACTERS:
        raise origin.error(1, f"is longer than {MAX_CHARACTERS:,} characters.")
    text = text.replace("\xa0", " ")  # as pasted from a paper or a web page
    # Python's ^ binds more loosely than a power must.
    source = re.sub(r"""("[^"\n]*"|'[^'\n]*'|#.*)|\^""", lambda found: found[1] or "**", textwrap.dedent(text))
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source).body
    except SyntaxError as error:
        line = text.split("\n")[min((error.lineno or 1) - 1, text.count("\n"))].strip()
        raise origin.error(error.lineno or 1, f"cannot read `{line:.80}`: {error.msg}.", _LANGUAGE) from None
    except (RecursionError, MemoryError):
        raise origin.error(1, f"nests more than {MAX_NESTING} operations.") from None
    except ValueError:
        raise origin.error(1, "holds a character that is not text.") from None


class Graph:
    """Nodes in an order in which they can be computed; equal sub-expressions are one node."""

    def __init__(self, any_name_is_input: bool = False) -> None:
        self.nodes: list[Node] = []
        self._known: dict[Node, int] = {}
        self._any_name_is_input = any_name_is_input
        self._origin = Origin("")
        self._fixed: frozenset[str] = frozenset()

    def add(self, node: Node) -> int:
        if node not in self._known:
            if len(self.nodes) >= MAX_OPERATIONS:
                raise self._origin.error(1, f"holds more than {MAX_OPERATIONS:,} operations.")
            self._known[node] = len(self.nodes)
            self.nodes.append(node)
        return self._known[node]

    def number(self, value: float) -> int:
        return self.add(Node("number", number=value))

    def input(self, name: str) -> int:
        return self.add(Node("input", name=name))

    def apply(self, operation: str, *operands: int) -> int:
        return self.add(Node(operation, operands))

    def needed(self, roots: Iterable[int]) -> list[int]:
        """The nodes that the roots are computed from, in order."""
        wanted = set(roots)
        for index in range(max(wanted, default=0), -1, -1):
            if index in wanted:
                wanted.update(self.nodes[index].operands)
        return sorted(wanted)

    def inputs(self, roots: Iterable[int]) -> set[str]:
        return {name for index in self.needed(roots) if (name := self.nodes[index].name)}

    def expression(self, text: str, scope: Scope, origin: Origin) -> int:
        self._origin = origin
        match parse(" ".join(text.strip().splitlines()), origin):
            case [ast.Expr(value=value)]:
                return self._value(value, scope, 0)
        raise origin.error(1, f"`{text:.80}` must be one expression.", "write == to compare.")

    def statements(self, text: str, scope: Scope, origin: Origin) -> Scope:
        """The scope after the assignments. Names already in it cannot be assigned."""
        self._origin, self._fixed = origin, frozenset(scope)
        return self._block(parse(text, origin), scope, 0)

    def _refuse(self, tree: ast.stmt | ast.expr, fault: str = "", hint: str = _LANGUAGE) -> InputError:
        if not fault:
            shown = ast.unparse(tree).split("\n")[0] if sum(1 for _ in ast.walk(tree)) < 100 else "this"
            fault = f"`{shown:.60}` is not allowed."
        return self._origin.error(tree.lineno, fault, hint)

    def _block(self, statements: list[ast.stmt], outer: Scope, depth: int) -> Scope:
        scope = dict(outer)
        for statement in statements:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)]) | ast.AugAssign(target=ast.Name(id=name)) if (
                    name in self._fixed
                ):
                    raise self._refuse(statement, f"{name} is already declared.", "assign to a new name.")
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    scope[name] = self._value(value, scope, depth)
                case ast.AugAssign(target=ast.Name(id=name) as target, op=op, value=value) if type(op) in _OPERATORS:
                    operands = (self._value(side, scope, depth) for side in (target, value))
                    scope[name] = self.apply(_OPERATORS[type(op)], *operands)
                case ast.If(test=test, body=body, orelse=orelse):
                    condition = self._value(test, scope, depth)
                    branches = [self._block(branch, scope, depth + 1) for branch in (body, orelse)]
                    for name in branches[0] | branches[1]:
                        yes, no = (branch[name] if name in branch else self.number(math.nan) for branch in branches)
                        scope[name] = yes if yes == no else self.apply("if", condition, yes, no)
                case _:
                    raise self._refuse(statement)
        return scope

    def _value(self, tree: ast.expr, scope: Scope, depth: int) -> int:
        if depth > MAX_NESTING:
            raise self._refuse(tree, f"nests more than {MAX_NESTING} operations.", "split it into assignments.")

        def value(part: ast.expr) -> int:
            return self._value(part, scope, depth + 1)

        match tree:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e308:
                return self.number(float(number))
            case ast.Name(id=name) if name in scope:
                return scope[name]
            case ast.Name(id="pi"):
                return self.number(math.pi)
            case ast.Name(id=name) if self._any_name_is_input:
                return self.input(name)
            case ast.Name(id=name):
                hint = f"{near_miss(name, scope)} Declare it under parameters or covariates, or assign it first."
                raise self._refuse(tree, f"{name} is not defined.", hint)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return self.apply(_OPERATORS[type(op)], value(left), value(right))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return value(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self.apply("-", self.number(0.0), value(operand))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self.apply("==", value(operand), self.number(0.0))
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return self.apply("if", value(test), value(body), value(orelse))
            case ast.BoolOp(op=op, values=parts):
                truths = [self.apply("!=", value(part), self.number(0.0)) for part in parts]
                return self._join(truths, either=isinstance(op, ast.Or))
            case ast.Compare(left=left, ops=ops, comparators=rights):
                links = zip([left, *rights], ops, rights, strict=False)
                return self._join([self._compare(*link, scope, depth + 1) for link in links], either=False)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._call(tree, name, [value(argument) for argument in arguments])
        raise self._refuse(tree)

    def _join(self, truths: list[int], either: bool) -> int:
        result, settled = truths[0], self.number(float(either))
        for truth in truths[1:]:
            result = self.apply("if", result, *((settled, truth) if either else (truth, settled)))
        return result

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr, scope: Scope, depth: int) -> int:
        negated = isinstance(op, ast.NotEq | ast.NotIn)
        match op, right:
            case ast.In() | ast.NotIn(), ast.Tuple(elts=[_, *_] as options) | ast.List(elts=[_, *_] as options):
                truth = self._join([self._compare(left, ast.Eq(), each, scope, depth) for each in options], True)
            case ast.Eq() | ast.NotEq(), ast.Constant(value=str() as text):
                column = self.nodes[self._value(left, scope, depth)]
                if column.operation != "input":
                    raise self._refuse(left, "only a column can be compared with text.", 'write SEX == "F".')
                truth = self.add(Node("is", name=column.name, text=text))
            case _ if type(op) in _OPERATORS:
                return self.apply(_OPERATORS[type(op)], *(self._value(side, scope, depth) for side in (left, right)))
            case _:
                raise self._refuse(right, "this comparison is not allowed.", "use ==, !=, <, <=, >, >= or in (a, b).")
        return self.apply("==", truth, self.number(0.0)) if negated else truth

    def _call(self, tree: ast.expr, name: str, arguments: list[int]) -> int:
        if name not in FUNCTIONS:
            hint = "log is the natural logarithm." if name.lower() == "ln" else near_miss(name, FUNCTIONS)
            raise self._refuse(tree, f"{name} is not a known function.", hint)
        if name in ("min", "max"):
            if len(arguments) < 2:
                raise self._refuse(tree, f"{name} takes two or more arguments.", "")
            result = arguments[0]
            for other in arguments[1:]:
                result = self.apply("if", self.apply("<" if name == "min" else ">", result, other), result, other)
            return result
        if len(arguments) != 1:
            raise self._refuse(tree, f"{name} takes one argument.", "")
        if name in _DEFINED_FUNCTIONS:
            return self.expression(_DEFINED_FUNCTIONS[name], {"x": arguments[0]}, self._origin)
        return self.apply(name, *arguments)
