"""The exponential of one to three compartments that all reach each other, in Newton's form.

With rates of decay λ₁ ≥ λ₂ ≥ λ₃, and the convolutions [...] of `convolutions`,

    exp(At) = [λ₁] I + [λ₁, λ₂] (A + λ₁I) + [λ₁, λ₂, λ₃] (A + λ₁I) (A + λ₂I).

This is Putzer's formula (1966, American Mathematical Monthly 73:2). It needs no eigenvectors, so rates may be equal.
"""

import operator
from functools import reduce
from itertools import product
from typing import NamedTuple

from nlmeval.engine.emitters.rounding import Rounded
from nlmeval.engine.emitters.writer import Writer
from nlmeval.engine.native.vectors import Vector
from nlmeval.engine.pattern import LOST, Entry

LARGEST_GROUP = 3
_LAGUERRE_STEPS = 5  # each triples the digits, unless two roots nearly meet
_RESIDUAL = 1e-14  # of the cubic's constant term: a few times the rounding of its value

Matrix = dict[Entry, Vector]


class NewtonForm(NamedTuple):
    """The rates of decay, the matrix that each brings in, and masks of the lanes in which all that holds."""

    decays: list[Vector]
    factors: list[Matrix]
    conditions: list[Vector]


def newton_form(writer: Writer, rates: Matrix, group: list[int]) -> NewtonForm:
    """Take a group's exponential apart. A condition fails if the rates are complex, or cannot be found precisely."""
    identity = {(state, state): writer.number(1.0) for state in group}
    if len(group) == 1:
        return NewtonForm([rates[LOST, group[0]]], [identity], [])
    form = (_of_two if len(group) == 2 else _of_three)(writer, rates, group)
    return form._replace(factors=[identity, *form.factors])


def _of_two(writer: Writer, rates: Matrix, group: list[int]) -> NewtonForm:
    """Solve the quadratic. No difference of large numbers is taken, so a slow rate survives beside a fast one."""
    first, second = group
    there, back = rates[second, first], rates[first, second]
    first_lost, second_lost = rates[LOST, first], rates[LOST, second]
    first_out, second_out = (-rates.get((state, state), writer.number(0.0)) for state in group)
    mean = (first_out + second_out) * 0.5
    excess = (first_out - second_out) * 0.5
    root = (excess * excess + there * back).function("sqrt")
    fast = mean + root
    slow = (first_lost * second_lost + first_lost * back + second_lost * there) / fast
    larger = root + excess.function("abs")
    smaller = there * back / larger
    first_is_faster = excess.compare(">", 0.0)
    shifted = {
        (first, first): first_is_faster.choose(smaller, larger),
        (second, second): first_is_faster.choose(larger, smaller),
        (second, first): there,
        (first, second): back,
    }
    return NewtonForm([fast, slow], [shifted], [mean.compare(">", 0.0), larger.compare(">", 0.0)])


def _cofactors(matrix: dict[Entry, Rounded], group: list[int]) -> dict[Entry, Rounded]:
    """Return the adjugate of a matrix of three rows."""
    others = {state: (group[place - 2], group[place - 1]) for place, state in enumerate(group)}
    adjugate = {}
    for row, column in matrix:
        (top, bottom), (left, right) = others[column], others[row]
        adjugate[row, column] = matrix[top, left] * matrix[bottom, right] - matrix[top, right] * matrix[bottom, left]
    return adjugate


def _shifted(matrix: dict[Entry, Rounded], shift: Vector) -> dict[Entry, Rounded]:
    return {
        (row, column): each + Rounded.of(shift) if row == column else each for (row, column), each in matrix.items()
    }


def _smallest_root(writer: Writer, trace: Vector, minors: Vector, determinant: Vector) -> tuple[Vector, Vector]:
    """Return the smallest root of the characteristic cubic, by Laguerre's method from 0, and where it has converged."""

    def cubic(x: Vector) -> Vector:
        return determinant - x * (minors - x * (trace - x))

    x = writer.number(0.0)
    for _ in range(_LAGUERRE_STEPS):
        fall = minors - x * (trace * 2.0 - x * 3.0)
        curvature = trace * 2.0 - x * 6.0
        x += cubic(x) * 3.0 / (fall + (fall * fall * 4.0 - cubic(x) * curvature * 6.0).function("sqrt"))
    return x, cubic(x).function("abs").compare("<", determinant * _RESIDUAL)


def _of_three(writer: Writer, rates: Matrix, group: list[int]) -> NewtonForm:
    """By Cayley and Hamilton, the last matrix is the adjugate of A + λ₃I, in which far less cancels."""
    matrix = {
        (row, column): Rounded.of(rates.get((row, column), writer.number(0.0))) for row, column in product(group, group)
    }
    adjugate = _cofactors(matrix, group)
    trace = reduce(operator.add, (matrix[state, state] for state in group))
    minors = reduce(operator.add, (adjugate[state, state] for state in group))
    determinant = reduce(operator.add, (matrix[group[0], state] * adjugate[state, group[0]] for state in group))
    slow, has_converged = _smallest_root(writer, -trace.value, minors.value, -determinant.value)
    mean = (-trace.value - slow) * 0.5
    both = -determinant.value / slow
    fast = mean + (mean * mean - both).function("sqrt")
    shifted = {entry: each for entry, each in _shifted(matrix, fast).items() if entry in rates or entry[0] == entry[1]}
    factors = [shifted, _cofactors(_shifted(matrix, slow), group)]
    checked = [trace, minors, determinant, *(each for factor in factors for each in factor.values())]
    return NewtonForm(
        decays=[fast, both / fast, slow],
        factors=[{entry: each.value for entry, each in factor.items()} for factor in factors],
        conditions=[has_converged, mean.compare(">", 0.0), *(each.is_precise() for each in checked)],
    )
