"""The arithmetic of a linear system's exponential, written out for its pattern. `kernels.powers` gives the method.

Each routine takes a matrix, a vector that it changes, and the numbers that control it; `square` and `first_power`
write a matrix in place of the vector.
"""

import operator
from collections.abc import Iterable
from functools import reduce

from llvmlite import ir

from nlmeval.engine import layout
from nlmeval.engine.emitters.groups import Matrix
from nlmeval.engine.emitters.paths import add_paths
from nlmeval.engine.emitters.writer import Writer, finished
from nlmeval.engine.native.vectors import Vector
from nlmeval.engine.pattern import LOST, Entry, Pattern

_SPARE_TERMS = 10  # beyond the longest path: the next term is then under 1e-14 of an entry, for a `SHORT_STEP`
_MOSTLY_KEPT = 0.5  # of a column: until this much is lost, the loss is known better than what is left


def assembly(pattern: Pattern) -> str:
    """Write the routines of `layout.Linear` that depend on the pattern alone."""
    module = ir.Module()
    _add_series(Writer(module, "series"), pattern)
    _add_first_power(Writer(module, "first_power"), pattern)
    _add_square(Writer(module, "square"), pattern)
    _add_apply(Writer(module, "apply"), pattern)
    _add_transit_terms(Writer(module, "transit_terms"), pattern)
    constants = Writer(module, "path_constants")
    add_paths(module, constants, _load_rates(constants, pattern), pattern)
    return finished(module)


def _load(writer: Writer, entries: list[Entry], first: int = 0) -> Matrix:
    return {entry: writer.load(("values", first + position)) for position, entry in enumerate(entries)}


def _load_rates(writer: Writer, pattern: Pattern) -> Matrix:
    return _load(writer, pattern.rates, layout.FIRST_SOURCE + len(pattern.inputs))


def _store(writer: Writer, vectors: Iterable[Vector]) -> None:
    for position, vector in enumerate(vectors):
        writer.store(vector, ("amounts", position))


def _sum(writer: Writer, terms: list[Vector]) -> Vector:
    return reduce(operator.add, terms) if terms else writer.number(0.0)


def _row_times(matrix: Matrix, row: int, vector: dict[int, Vector]) -> list[Vector]:
    return [matrix[row, column] * value for column, value in vector.items() if (row, column) in matrix]


def _product_terms(left: Matrix, right: Matrix, entry: Entry, pattern: Pattern) -> list[Vector]:
    row, column = entry
    between = pattern.groups[column] if row == LOST else range(pattern.n_states)
    return _row_times(left, row, {state: right[state, column] for state in between if (state, column) in right})


def _add_series(writer: Writer, pattern: Pattern) -> None:
    """Advance the amounts by a short span, with Taylor's series in Horner's form."""
    rates = _load_rates(writer, pattern)
    span = writer.load(("results", layout.CONTROL))
    inflows = {state: writer.load(("results", layout.FIRST_INFLOW + k)) for k, state in enumerate(pattern.inputs)}
    start = {state: writer.load(("amounts", state)) for state in range(pattern.n_states)}
    n_terms = pattern.longest_path + _SPARE_TERMS

    def step(turn: Vector, amounts: dict[int, Vector]) -> dict[int, Vector]:
        share = span / (writer.number(n_terms + 1) - turn)
        result = {}
        for state in amounts:
            inflow = [inflows[state]] if state in inflows else []
            result[state] = start[state] + share * _sum(writer, inflow + _row_times(rates, state, amounts))
        return result

    _store(writer, writer.repeat(n_terms, start, step).values())


def _add_first_power(writer: Writer, pattern: Pattern) -> None:
    """Compute the exponential for a short span, by the same series."""
    rates = _load_rates(writer, pattern)
    span = writer.load(("results", layout.CONTROL))
    fed = {(state, pattern.n_states + k) for k, state in enumerate(pattern.inputs)}
    identity = {(row, column): writer.number(float(row == column)) for row, column in pattern.entries}
    n_terms = pattern.longest_path + _SPARE_TERMS

    def step(turn: Vector, power: Matrix) -> Matrix:
        share = span / (writer.number(n_terms + 1) - turn)
        result = {}
        for row, column in power:
            inflow = [writer.number(1.0)] if (row, column) in fed else []
            change = share * _sum(writer, inflow + _product_terms(rates, power, (row, column), pattern))
            result[row, column] = change + 1.0 if row == column else change
        return result

    _store(writer, writer.repeat(n_terms, identity, step).values())


def _add_square(writer: Writer, pattern: Pattern) -> None:
    """Square an exponential, and restore the balance between what each column keeps in its group and what it loses."""
    power = _load(writer, pattern.entries)
    square = {}
    for row, column in power:
        earlier = [power[row, column]] if row == LOST or column >= pattern.n_states else []
        square[row, column] = _sum(writer, earlier + _product_terms(power, power, (row, column), pattern))
    for column, group in enumerate(pattern.groups):
        lost = square[LOST, column]
        missing = writer.number(1.0) - lost - _sum(writer, [square[row, column] for row in group])
        correction = lost.function("abs").compare("<", _MOSTLY_KEPT).choose(missing, 0.0)
        for row in group:
            square[row, column] += square[row, column] * correction
    _store(writer, square.values())


def _add_apply(writer: Writer, pattern: Pattern) -> None:
    """Multiply the amounts and inflows by an exponential, in the lanes whose control is positive."""
    power = _load(writer, pattern.entries)
    is_chosen = writer.load(("results", layout.CONTROL)).compare(">", 0.0)
    states = range(pattern.n_states)
    vector = {state: writer.load(("amounts", state)) for state in states}
    for k in range(len(pattern.inputs)):
        vector[pattern.n_states + k] = writer.load(("results", layout.FIRST_INFLOW + k))
    _store(writer, [is_chosen.choose(_sum(writer, _row_times(power, row, vector)), vector[row]) for row in states])


def _add_transit_terms(writer: Writer, pattern: Pattern) -> None:
    """Write the next terms of `kernels.transit_series` after the last one, and add them to the sums."""
    if not pattern.has_transits:
        return
    n = pattern.n_states
    states = range(n)
    time, shift, excess, shape, taken, weight = (writer.load(("results", place)) for place in range(layout.FIRST_FEED))
    feed = [writer.load(("results", layout.FIRST_FEED + state)) for state in states]
    sums = [writer.load(("results", layout.FIRST_FEED + n + state)) for state in states]
    shifted = {entry: rate * time for entry, rate in _load_rates(writer, pattern).items()}
    for state in states:
        shifted[state, state] = shifted.get((state, state), writer.number(0.0)) + shift
    term = {state: writer.load(("amounts", state)) for state in states}
    for turn in range(1, layout.TRANSIT_TERMS + 1):
        order = taken + turn
        weight *= excess / order
        share = writer.number(1.0) / (shape + order)
        term = {row: share * _sum(writer, [feed[row] * weight, *_row_times(shifted, row, term)]) for row in states}
        for state in states:
            writer.store(term[state], ("amounts", turn * n + state))
            sums[state] += term[state]
    writer.store(weight, ("results", layout.WEIGHT))
    for state in states:
        writer.store(sums[state], ("results", layout.FIRST_FEED + n + state))
