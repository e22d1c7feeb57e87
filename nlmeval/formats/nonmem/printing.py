"""Terms as text in the equation language."""

import ast
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import count

from nlmeval.formats.nonmem.terms import Term, bare, named, number, within

_ARITHMETIC = {"+": ast.Add(), "-": ast.Sub(), "*": ast.Mult(), "/": ast.Div(), "^": ast.Pow()}
_RELATIONS = {"==": ast.Eq(), "!=": ast.NotEq(), "<": ast.Lt(), "<=": ast.LtE(), ">": ast.Gt(), ">=": ast.GtE()}


def free_name(wanted: str, taken: Iterable[str]) -> str:
    """
    >>> free_name("V", ["v", "V_1"])
    'V_2'
    """
    used = {name.upper() for name in taken}
    return next(name for i in count() if (name := f"{wanted}_{i}" if i else wanted).upper() not in used)


def expression(root: Term, names: Mapping[Term, str]) -> str:
    """A variable without an entry in `names` is written out; a data item stands for itself."""
    return ast.unparse(_tree(root, names)).replace(" ** ", "^")


def _tree(term: Term, names: Mapping[Term, str]) -> ast.expr:
    if term in names or term.kind == "item":
        return ast.Name(names.get(term, term.text))
    parts = [_tree(part, names) for part in term.parts]
    match term.kind:
        case "number" if term.number < 0:
            return ast.UnaryOp(ast.USub(), _tree(number(-term.number), names))
        case "number":
            return ast.Constant(int(term.number) if term.number.is_integer() and term.number < 1e9 else term.number)
        case "unset":
            return ast.BinOp(ast.Constant(0), ast.Div(), ast.Constant(0))
        case "named":
            return parts[0]
        case "if":
            return ast.IfExp(*parts)
        case "neg" | "not":
            return ast.UnaryOp(ast.USub() if term.kind == "neg" else ast.Not(), parts[0])
        case "and" | "or":
            return ast.BoolOp(ast.And() if term.kind == "and" else ast.Or(), parts)
        case kind if kind in _ARITHMETIC:
            return ast.BinOp(parts[0], _ARITHMETIC[kind], parts[1])
        case kind if kind in _RELATIONS:
            return ast.Compare(parts[0], [_RELATIONS[kind]], parts[1:])
    return ast.Call(ast.Name(term.kind), parts, [])


class Equations:
    """The assignments that `roots` need, in their author's order. `required` terms get the names given there."""

    def __init__(self, roots: Iterable[Term], required: Mapping[str, Term], leaf_names: Mapping[Term, str]) -> None:
        self.names = dict(leaf_names)
        for name, term in required.items():
            if self.names.get(bare(term)) != name:
                renamable = term.kind == "named" and term not in self.names
                self.names[term if renamable else named(name, term, math.inf)] = name
        roots = [*roots, *self.names]
        terms = within(*roots)
        uses = Counter([*roots, *(part for term in terms for part in term.parts)])
        variables = sorted((term for term in terms if term.kind == "named"), key=lambda term: term.number)
        spoken_for = {term.text for term in variables}
        for term in reversed(variables):  # a variable's last value keeps its name
            if term in self.names or leaf_names.get(term.parts[0]) == term.text:
                continue
            if term.text not in self.names.values():
                self.names[term] = term.text
            elif term.parts[0].parts and term.parts[0].kind != "named" and uses[term] > 1:
                self.names[term] = free_name(term.text, [*self.names.values(), *spoken_for])
        self._assigned = [term for term in variables if term in self.names]

    def expression(self, term: Term) -> str:
        return expression(term, self.names)

    def text(self) -> str:
        return "".join(f"{line}\n" for term in self._assigned for line in self._lines(self.names[term], term.parts[0]))

    def _written_out(self, term: Term) -> Term:
        return self._written_out(term.parts[0]) if term.kind == "named" and term not in self.names else term

    def _lines(self, name: str, value: Term, keyword: str = "if") -> Iterator[str]:
        value = self._written_out(value)
        line = f"{name} = {self.expression(value)}"
        is_simple = keyword == "if" and line.count(" if ") == 1 and len(line) <= 80 and "0 / 0" not in line
        if value.kind != "if" or is_simple:
            yield line
            return
        condition, yes, no = value.parts
        yield f"{keyword} {self.expression(condition)}:"
        yield from (f"    {line}" for line in self._lines(name, yes))
        if (no := self._written_out(no)).kind == "if":
            yield from self._lines(name, no, "elif")
        elif no.kind != "unset":
            yield "else:"
            yield from (f"    {line}" for line in self._lines(name, no))
