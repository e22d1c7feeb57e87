"""Which compartments bear on which, as the differential equations show."""

from collections.abc import Iterable
from typing import TypeVar

from nlmeval.base.immutable import immutable
from nlmeval.model.equations import Graph

T = TypeVar("T")


@immutable
class Flows:
    """The compartments of a model, by the part that they play."""

    read: frozenset[str]  # by an observation or a dosing expression
    solved: frozenset[str]  # those, and all that they depend on; the others need no solving
    feeding: frozenset[str]  # they only lead to what is observed, as a depot does
    accumulating: frozenset[str]  # solved, but their amount has no bearing on their own change, as with an AUC
    driving: frozenset[str]  # read by a dosing expression, or by the equation of a compartment that is solved
    clocks: frozenset[str]  # their change depends on no amount, so that they are as good as functions of time


def trace_flows(
    graph: Graph,
    derivatives: dict[str, int],
    predictions: tuple[int, ...],
    sds: tuple[int, ...],
    dosing: tuple[int, ...],
) -> Flows:
    """Sort the compartments of a system of ODEs. All but `graph` are given as nodes of it."""
    names = set(derivatives)
    reads = {name: graph.inputs([node]) & names for name, node in derivatives.items()}
    read_by = {name: {other for other in names if name in reads[other]} for name in names}
    observed = graph.inputs(predictions) & names
    read_by_dosing = graph.inputs(dosing) & names
    read = frozenset(observed | read_by_dosing | (graph.inputs(sds) & names))
    solved = reachable(read, reads)
    return Flows(
        read=read,
        solved=solved,
        feeding=frozenset(names - reachable(observed, read_by)),
        accumulating=frozenset(name for name in solved if name not in reachable(reads[name], reads)),
        driving=frozenset(read_by_dosing.union(*(reads[name] for name in solved))),
        clocks=frozenset(name for name in names if not reads[name]),
    )


def reachable(start: Iterable[T], neighbours: dict[T, set[T]]) -> frozenset[T]:
    """Return these compartments, their neighbours, the neighbours of those, and so on."""
    found = set(start)
    waiting = list(found)
    while waiting:
        new = neighbours[waiting.pop()] - found
        found |= new
        waiting += new
    return frozenset(found)
