"""The syntax tree that R and C++ are both read into. As in R, every operator and statement is a call."""

from collections.abc import Iterator
from typing import TypeAlias

from nlmeval.base.immutable import immutable


@immutable
class Name:
    """A variable."""

    text: str
    line: int


@immutable
class Number:
    """A number. In C++ it matters whether it is written as an integer."""

    value: float
    line: int
    is_integer: bool = False


@immutable
class Text:
    """A quoted string, without its quotes and escapes."""

    text: str
    line: int


@immutable
class Call:
    """A function or an operator with its arguments. `{` is a block, `if` a branch, and `=` any assignment."""

    function: str
    arguments: tuple["Node", ...]
    line: int
    keywords: tuple[str, ...] = ()  # each argument's name or "", if any is named

    @property
    def named_arguments(self) -> list[tuple[str, "Node"]]:
        """Each argument with its name, which is "" for one given by position."""
        return list(zip(self.keywords or [""] * len(self.arguments), self.arguments, strict=True))


Node: TypeAlias = Name | Number | Text | Call


def walk(root: Node) -> Iterator[Node]:
    """Yield a node and all that it holds, in the order of the text."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Call):
            pending.extend(reversed(node.arguments))


def calls(root: Node, *functions: str) -> list[Call]:
    """List the calls of these functions within a node."""
    return [node for node in walk(root) if isinstance(node, Call) and node.function in functions]


def summands(node: Node) -> list[Node]:
    """Split `a + b + c` into its parts."""
    match node:
        case Call("+", (left, right)):
            return [*summands(left), right]
    return [node]
