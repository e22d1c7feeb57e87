"""Differential equations that are linear in the amounts, with rates that stay constant between records."""

from collections.abc import Iterable

from nlmeval.base.immutable import immutable
from nlmeval.model.arithmetic import Arithmetic
from nlmeval.model.dose_history import LAST_DOSE, DoseInput, dose_input
from nlmeval.model.program import Program
from nlmeval.model.transit import GammaShape, gamma_shape

# A sum, as the coefficient of each of its terms. A term is the node of an amount, of a function of time, or of 1.
_Terms = dict[int, int]


@immutable
class LinearSystem:
    """dx/dt = A x + sources + inputs of gamma shape, for the compartments that are solved. The values are nodes."""

    states: tuple[str, ...]
    rates: dict[tuple[str, str], int]  # the entries of A that are not zero, by (receiver, giver)
    sources: dict[str, int]
    transits: list[tuple[GammaShape, dict[str, int]]]  # each with the share that each compartment receives


def find_linear_system(program: Program, arithmetic: Arithmetic) -> LinearSystem | None:
    """Return the program's ODEs as a linear system, or None if they are not one. `arithmetic` adds to its graph."""
    graph = program.graph
    states = tuple(name for name in program.compartments if name in program.flows.solved)
    if not states:
        return None
    sums = _sums(program, program.kinetics, arithmetic)
    rates: dict[tuple[str, str], int] = {}
    sources: dict[str, int] = {}
    shares: dict[int, dict[str, int]] = {}
    for receiver, derivative in zip(states, program.kinetics, strict=True):
        for term, coefficient in sums.get(derivative, {arithmetic.one: derivative}).items():
            if coefficient == arithmetic.zero:
                continue
            if term == arithmetic.one:
                sources[receiver] = coefficient
            elif graph.nodes[term].name in states:
                rates[receiver, graph.nodes[term].name] = coefficient
            else:
                shares.setdefault(term, {})[receiver] = coefficient
    if any(map(dose_input, graph.inputs([*rates.values(), *sources.values()]))):
        return None
    transits = []
    for term, received in shares.items():
        shape = gamma_shape(program, term, arithmetic)
        if shape is None:
            return None
        transits.append((shape, received))
    return LinearSystem(states, rates, sources, transits)


def first_order_depots(program: Program, arithmetic: Arithmetic) -> dict[str, tuple[int, ...]]:
    """Find the unobserved compartments that only doses fill, and whose flows are all in proportion to their amount.

    Each comes with its coefficient in every compartment's derivative.
    """
    graph = program.graph
    sums = _sums(program, program.kinetics, arithmetic)
    terms = [term for derivative in program.kinetics for term in sums.get(derivative, ())]
    candidates = program.flows.solved - program.flows.read
    candidates -= graph.inputs([term for term in terms if graph.nodes[term].operands])
    depots = {}
    for name, own in zip(program.compartments, program.derivatives, strict=True):
        amount = graph.input(name)
        if name in candidates and set(sums.get(own, ())) == {amount} and not any(map(dose_input, graph.inputs([own]))):
            depots[name] = tuple(sums.get(each, {}).get(amount, arithmetic.zero) for each in program.derivatives)
    return depots


def is_affine(program: Program, node: int) -> bool:
    """Say whether a node is a constant plus multiples of the amounts, with factors that hold between two doses."""
    arithmetic = Arithmetic(program.graph.copy())
    terms = set(_sums(program, [node], arithmetic).get(node, ())) - {arithmetic.one}
    reads_doses = any(map(dose_input, program.graph.inputs([node])))
    return not reads_doses and all(arithmetic.graph.nodes[term].name in program.compartments for term in terms)


def _sums(program: Program, nodes: Iterable[int], arithmetic: Arithmetic) -> dict[int, _Terms]:
    """Write these nodes, and those they read, as sums if they vary. One that cannot be taken apart is its own term."""
    sums: dict[int, _Terms] = {}
    for index in program.graph.needed(nodes):
        node = program.graph.nodes[index]
        if program.varies(node.name) or any(operand in sums for operand in node.operands):
            sums[index] = _taken_apart(index, sums, arithmetic) or {index: arithmetic.one}
    return sums


def _taken_apart(index: int, sums: dict[int, _Terms], arithmetic: Arithmetic) -> _Terms | None:
    node = arithmetic.graph.nodes[index]

    def pairs(left: int, right: int) -> dict[int, tuple[int, int]]:
        first, second = (sums.get(side, {arithmetic.one: side}) for side in (left, right))
        return {term: (first.get(term, arithmetic.zero), second.get(term, arithmetic.zero)) for term in first | second}

    match node.operation, node.operands:
        case "+", (left, right):
            return {term: arithmetic.plus(*pair) for term, pair in pairs(left, right).items()}
        case "-", (left, right):
            return {term: arithmetic.minus(*pair) for term, pair in pairs(left, right).items()}
        case "*", (left, right) if left not in sums:
            return {term: arithmetic.times(left, each) for term, each in sums[right].items()}
        case "*", (left, right) if right not in sums:
            return {term: arithmetic.times(each, right) for term, each in sums[left].items()}
        case "/", (left, right) if right not in sums:
            return {term: arithmetic.over(each, right) for term, each in sums[left].items()}
        case "if", (condition, yes, no):
            steady = _after_a_dose(condition, arithmetic) if condition in sums else condition
            if steady is not None:
                return {term: arithmetic.choose(steady, *pair) for term, pair in pairs(yes, no).items()}
    return None


def _after_a_dose(condition: int, arithmetic: Arithmetic) -> int | None:
    """For `time_since_dose(c) > 0`, return `last_dose(c)`, which is the same condition at all but single instants."""
    graph = arithmetic.graph
    node = graph.nodes[condition]
    if node.operation != ">" or node.operands[1] != arithmetic.zero:
        return None
    call = dose_input(graph.nodes[node.operands[0]].name)
    return graph.input(DoseInput(LAST_DOSE, call.compartment).name) if call else None
