"""How a model's amounts are advanced: by a closed form, as a linear system, or by the ODE solver."""

from collections.abc import Collection
from dataclasses import field, replace

from nlmeval.base.immutable import immutable
from nlmeval.engine.pattern import LOST, NO_DECAY, Pattern
from nlmeval.model.arithmetic import Arithmetic
from nlmeval.model.linear import LinearSystem, find_linear_system, first_order_depots
from nlmeval.model.program import DOSING_DEFAULTS, Program
from nlmeval.model.standard_form import StandardForm, find_standard_form

# The code for a linear system is written out in full, and beyond this it would take many seconds to compile. It is
# enough for a chain of 38 compartments, or for 21 that all exchange with each other.
_MOST_PRODUCTS = 10_000
_SLOWEST_RATE = 1e-150  # stands for zero, by which a depot's formula would divide
_LARGEST_SHARE = 1e4  # of a depot's outflow; a larger one would magnify its rounding errors


@immutable
class Method:
    """The program that the engine runs, and what an exact solution of its ODEs needs, if they have one."""

    program: Program  # with its compartments in the engine's order: a linear system's come first
    pattern: Pattern | None = None
    standard: StandardForm | None = None  # the closed form that serves while its parameters are valid
    routines: dict[str, tuple[int, ...]] = field(default_factory=dict)  # the nodes that each of them gives
    transit_doses: tuple[str, ...] = ()  # for each gamma-shaped input, the compartment whose doses start it
    depots: tuple[int, ...] = ()  # the compartments whose exact amounts the ODE solver is given

    @property
    def kernel(self) -> str:
        """The module of the kernel that advances the amounts."""
        if self.pattern:
            return "transit" if self.transit_doses else "linear"
        return "ode" if self.program.derivatives else "closed_form"

    @property
    def integrates(self) -> bool:
        """Whether the ODE solver may be used, so that the results are only as smooth as its tolerance."""
        return self.kernel in ("ode", "transit")


def choose_method(program: Program, infused: Collection[str]) -> Method:
    """Find the quickest exact method for a program, whose `infused` compartments receive infusions."""
    if not program.derivatives:
        return Method(program)
    extended = replace(program, graph=program.graph.copy())
    arithmetic = Arithmetic(extended.graph)
    system = find_linear_system(extended, arithmetic)
    if system is None:
        return _by_ode_solver(extended, arithmetic)
    standard = find_standard_form(system, arithmetic)
    states = standard.compartments if standard else system.states
    pattern = Pattern(
        n_states=len(states),
        couplings=tuple(sorted((states.index(receiver), states.index(giver)) for receiver, giver in system.rates)),
        inputs=tuple(position for position, name in enumerate(states) if name in infused or name in system.sources),
        twins=_twins(system, states, arithmetic),
        has_transits=bool(system.transits),
    )
    if pattern.products > _MOST_PRODUCTS:
        return Method(program)
    routines = {
        "linear_rates": _rates(system, states, pattern, arithmetic),
        "scales": standard.scales if standard else (),
        "transits": _transits(system, states, arithmetic),
    }
    if not system.transits:
        routines["kinetics"] = standard.parameters if standard else ()
    transit_doses = tuple(shape.compartment for shape, _ in system.transits)
    return Method(_starting_with(extended, states), pattern, standard, routines, transit_doses)


def _twins(system: LinearSystem, states: tuple[str, ...], arithmetic: Arithmetic) -> tuple[int, ...]:
    losses = [arithmetic.simplified(system.rates.get((name, name), arithmetic.zero)) for name in states]
    return tuple(NO_DECAY if loss == arithmetic.zero else losses.index(loss) for loss in losses)


def _by_ode_solver(program: Program, arithmetic: Arithmetic) -> Method:
    """Leave all but the first-order depots to the ODE solver.

    The routine `depots` gives, for each in turn, its rate and then each derivative's share of its own.
    """
    graph = program.graph
    depots = first_order_depots(program, arithmetic)
    positions = tuple(map(program.compartments.index, depots))
    nodes = []
    for position, coefficients in zip(positions, depots.values(), strict=True):
        rate, slowest = coefficients[position], graph.number(_SLOWEST_RATE)
        nodes.append(arithmetic.choose(graph.apply("<", graph.apply("abs", rate), slowest), slowest, rate))
        largest = arithmetic.times(graph.number(_LARGEST_SHARE), graph.apply("abs", rate))
        for coefficient in coefficients:
            is_moderate = graph.apply("<", graph.apply("abs", coefficient), largest)
            nodes.append(arithmetic.choose(is_moderate, arithmetic.over(coefficient, rate), arithmetic.zero))
    return Method(program, routines={"depots": tuple(nodes)}, depots=positions)


def _starting_with(program: Program, states: tuple[str, ...]) -> Program:
    """Put these compartments first."""
    names = (*states, *(name for name in program.compartments if name not in states))
    order = [program.compartments.index(name) for name in names]
    size = len(DOSING_DEFAULTS)
    return replace(
        program,
        compartments=names,
        derivatives=tuple(program.derivatives[position] for position in order),
        initial=tuple(program.initial[position] for position in order),
        dosing=tuple(node for position in order for node in program.dosing[position * size : (position + 1) * size]),
    )


def _while_on(node: int, compartments: Collection[str], arithmetic: Arithmetic) -> int:
    """Make a node zero if any of these is switched off. The routine is given `Solver.on` in place of the amounts."""
    for name in sorted(compartments):
        node = arithmetic.choose(arithmetic.graph.input(name), node, arithmetic.zero)
    return node


def _rates(system: LinearSystem, states: tuple[str, ...], pattern: Pattern, arithmetic: Arithmetic) -> tuple[int, ...]:
    """Return the nodes of `Linear.rates`."""
    graph = arithmetic.graph
    stated = {(row, column): system.rates[states[row], states[column]] for row, column in pattern.couplings}
    rates = {entry: _while_on(node, {states[each] for each in entry}, arithmetic) for entry, node in stated.items()}
    speeds = []
    losses = [arithmetic.zero]
    for column, name in enumerate(states):
        within = [(row, column) for row in pattern.groups[column] if (row, column) in stated]
        exchanges = [entry for entry in within if entry != (column, column)]
        lost = arithmetic.simplified(arithmetic.negative(arithmetic.plus(*(stated[entry] for entry in within))))
        spilled = [arithmetic.minus(stated[entry], rates[entry]) for entry in exchanges]  # into one that is off
        rates[LOST, column] = _while_on(arithmetic.plus(lost, arithmetic.plus(*spilled)), [name], arithmetic)
        speeds.append(arithmetic.plus(*(graph.apply("abs", rates[entry]) for entry in within)))
        if system.transits:
            losses.append(arithmetic.negative(rates.get((column, column), arithmetic.zero)))
            undefined = graph.number(float("nan"))
            negative = [graph.apply("<", rates[entry], arithmetic.zero) for entry in exchanges]
            losses += [arithmetic.choose(each, undefined, arithmetic.zero) for each in negative]
    inputs = [states[position] for position in pattern.inputs]
    sources = [_while_on(system.sources.get(name, arithmetic.zero), [name], arithmetic) for name in inputs]
    return (
        arithmetic.greatest(*speeds),
        arithmetic.greatest(*losses),
        *sources,
        *(rates[entry] for entry in pattern.rates),
    )


def _transits(system: LinearSystem, states: tuple[str, ...], arithmetic: Arithmetic) -> tuple[int, ...]:
    """Return the nodes of `Linear.transits`."""
    nodes = []
    for shape, shares in system.transits:
        nodes += [shape.offset, shape.power, shape.decay]
        for name in states:
            nodes.append(
                _while_on(arithmetic.times(shape.factor, shares.get(name, arithmetic.zero)), [name], arithmetic)
            )
    return tuple(nodes)
