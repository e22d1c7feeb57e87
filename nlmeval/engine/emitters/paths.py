"""A linear system's exponential as a formula: each entry is a sum over the paths from its column to its row.

A path gives the product of its flows, times the convolution of the rates of decay that it meets. Compartments that the
model gives the same rate share one mode, so a transit chain takes one `exp`, however long it is. What depends on the
rates alone is computed once, by `path_constants`. Rates that meet only by chance can make the formula cancel, so the
product with the amounts is checked, and a lane that has lost too many digits is left to `kernels.powers`.
"""

import operator
from collections import defaultdict
from functools import cache, partial, reduce

from llvmlite import ir

from nlmeval.engine import layout
from nlmeval.engine.emitters.convolutions import Convolutions, Modes
from nlmeval.engine.emitters.groups import LARGEST_GROUP, Matrix, newton_form
from nlmeval.engine.emitters.rounding import Rounded
from nlmeval.engine.emitters.writer import Writer
from nlmeval.engine.native.vectors import Vector
from nlmeval.engine.pattern import NO_DECAY, Entry, Pattern

_LARGEST_PRODUCT = 1e100  # of a path's flows; the convolution is as small, and must not underflow

Terms = dict[Modes, Vector]  # the coefficient of each convolution


def add_paths(module: ir.Module, constants: Writer, rates: Matrix, pattern: Pattern) -> None:
    """Finish the routine of the constants, and add those that use them. They stay empty if there is no formula."""
    formula = _Formula(constants, rates, pattern)
    constants.store(formula.serves.choose(1.0, 0.0), ("amounts", layout.SERVES))
    for prefix, inputs in (("", ()), ("fed_", pattern.inputs)):
        exponential, product = Writer(module, f"{prefix}exponential"), Writer(module, f"{prefix}product")
        if formula.terms and (inputs or not prefix):
            entries = {entry: terms for entry, terms in formula.terms.items() if inputs or entry[1] < pattern.n_states}
            _add_exponential(exponential, formula, entries)
            _add_product(product, entries, pattern.n_states, len(inputs))


class _Formula:
    """The terms of each entry, whose coefficients are computed in the routine of the constants."""

    def __init__(self, writer: Writer, rates: Matrix, pattern: Pattern) -> None:
        self._writer = writer
        self._rates = rates
        self._pattern = pattern
        self._decays = {NO_DECAY: writer.number(0.0)}
        self._per_gaps: dict[tuple[int, int], Vector] = {}
        self._places: dict[Vector, int] = {}
        fastest = _LARGEST_PRODUCT ** (1 / max(pattern.longest_path, 1))
        self.serves = writer.load(("values", layout.SPEED)).compare("<", fastest)
        self.terms = self._all_terms() if max(map(len, pattern.groups)) <= LARGEST_GROUP else {}
        if not self.terms:
            self.serves &= ~self.serves

    def passed(self, reader: Writer, constant: Vector) -> Vector:
        """Make a constant known to another routine."""
        if constant not in self._places:
            self._places[constant] = layout.FIRST_CONSTANT + len(self._places)
            self._writer.store(constant, ("amounts", self._places[constant]))
        return reader.load(("values", self._places[constant]))

    def decay(self, reader: Writer, mode: int) -> Vector:
        """Return a mode's rate, in another routine."""
        return self.passed(reader, self._decays[mode])

    def per_gap(self, reader: Writer, first: int, last: int) -> Vector:
        """Return the reciprocal of the last mode's rate less the first's, in another routine."""
        if (last, first) in self._per_gaps:
            return -self.per_gap(reader, last, first)
        if (first, last) not in self._per_gaps:
            self._per_gaps[first, last] = self._writer.number(1.0) / (self._decays[last] - self._decays[first])
        return self.passed(reader, self._per_gaps[first, last])

    def _group_steps(self) -> list[list[tuple[Modes, Matrix]]]:
        """Return the terms of each group's own exponential. Groups come in the order of the flows, as do modes."""
        pattern = self._pattern
        shared = {NO_DECAY: NO_DECAY}
        steps = []
        for group in pattern.ordered_groups:
            form = newton_form(self._writer, self._rates, group)
            self.serves = reduce(operator.and_, form.conditions, self.serves)
            modes = list(range(len(self._decays), len(self._decays) + len(group)))
            if len(group) == 1:
                modes = [shared.setdefault(pattern.twins[group[0]], modes[0])]
            self._decays = dict(zip(modes, form.decays, strict=True)) | self._decays
            steps.append([(tuple(modes[: count + 1]), factor) for count, factor in enumerate(form.factors)])
        return steps

    def _all_terms(self) -> dict[Entry, Terms]:
        """Follow a unit amount in each compartment, and each unit inflow. Give up if there are too many paths."""
        pattern = self._pattern
        steps = self._group_steps()
        terms: dict[Entry, Terms] = {}
        n_terms = 0
        for column, start in enumerate((*range(pattern.n_states), *pattern.inputs)):
            arriving: dict[int, Terms] = defaultdict(dict)
            arriving[start] = {() if column < pattern.n_states else (NO_DECAY,): self._writer.number(1.0)}
            for group, step in zip(pattern.ordered_groups, steps, strict=True):
                for row, held in self._through(group, step, arriving).items():
                    terms[row, column] = held
                    n_terms += len(held)
                if n_terms > layout.MOST_TERMS:
                    return {}
        return terms

    def _through(
        self, group: list[int], step: list[tuple[Modes, Matrix]], arriving: dict[int, Terms]
    ) -> dict[int, Terms]:
        """Return what a group holds of all that arrives in it, and add what it passes on to `arriving`."""
        held: dict[int, Terms] = defaultdict(dict)
        for modes, factor in step:
            for (row, column), coefficient in factor.items():
                if arriving[column]:
                    _add_terms(held[row], arriving[column], coefficient, modes)
        for receiver, giver in self._pattern.couplings:
            if giver in held and receiver not in group:
                _add_terms(arriving[receiver], held[giver], self._rates[receiver, giver], ())
        return held


def _add_terms(total: Terms, terms: Terms, factor: Vector, further: Modes) -> None:
    for modes, coefficient in terms.items():
        key = tuple(sorted(modes + further))
        total[key] = total[key] + coefficient * factor if key in total else coefficient * factor


def _may_cancel(terms: Terms) -> bool:
    return len(terms) > 1 or any(len(set(modes)) > 1 for modes in terms)


def _add_exponential(writer: Writer, formula: _Formula, entries: dict[Entry, Terms]) -> None:
    """Write each entry for the span in `CONTROL`, and after it the size that tells its rounding error."""
    span = writer.load(("results", layout.CONTROL))
    wanted = {modes for terms in entries.values() for modes in terms}
    decay, per_gap = cache(partial(formula.decay, writer)), partial(formula.per_gap, writer)
    convolutions = Convolutions(writer, span, wanted, decay, per_gap)
    for place, terms in enumerate(entries.values()):
        parts = [convolutions.of(modes) * Rounded.of(formula.passed(writer, each)) for modes, each in terms.items()]
        entry = reduce(operator.add, parts)
        writer.store(entry.value, ("amounts", 2 * place))
        if _may_cancel(terms):
            writer.store(entry.size, ("amounts", 2 * place + 1))


def _add_product(writer: Writer, entries: dict[Entry, Terms], n_states: int, n_inputs: int) -> None:
    """Multiply the amounts and inflows by that exponential. Where that is precise, set the span in `CONTROL` to 0."""
    span = writer.load(("results", layout.CONTROL))
    vector = [writer.load(("amounts", state)) for state in range(n_states)]
    vector += [writer.load(("results", layout.FIRST_INFLOW + k)) for k in range(n_inputs)]
    is_done = span.compare(">", 0.0)
    amounts = []
    for state in range(n_states):
        values, sizes = [], []
        for place, ((row, column), terms) in enumerate(entries.items()):
            if row == state:
                values.append(writer.load(("values", 2 * place)) * vector[column])
            if row == state and _may_cancel(terms):
                sizes.append(writer.load(("values", 2 * place + 1)) * vector[column].function("abs"))
        amounts.append(reduce(operator.add, values))
        if sizes:
            is_done &= Rounded(amounts[state], reduce(operator.add, sizes)).is_precise()
    for state in range(n_states):
        writer.store(is_done.choose(amounts[state], vector[state]), ("amounts", state))
    writer.store(is_done.choose(0.0, span), ("results", layout.CONTROL))
