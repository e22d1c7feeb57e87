"""The routines of a model, each a function of three arrays, as one LLVM module."""

from collections.abc import Sequence

from llvmlite import ir

from nlmeval.engine.emitters.bounds import emit_switching
from nlmeval.engine.emitters.doubt import emit_doubt
from nlmeval.engine.emitters.scales import emit_scales
from nlmeval.engine.emitters.stages import add_stages
from nlmeval.engine.emitters.values import emit_values, needed
from nlmeval.engine.emitters.writer import Writer, finished
from nlmeval.engine.hazards import Hazards
from nlmeval.engine.layout import DOUBT, FIRST_AMOUNT_BOUND, SLOPE_BOUNDS_SIZE, TIME_BOUND, VARIATION
from nlmeval.engine.native.intervals import Interval, point
from nlmeval.engine.native.vectors import Vector, constant
from nlmeval.engine.routines import TIME_PLACE, Body, Depots
from nlmeval.model.equations import Node

_NEARLY_HALF = 2**0.5 - 1  # irrational, so that two different functions do not meet there by symmetry


def assembly(nodes: Sequence[Node], bodies: dict[str, Body], hazards: Hazards, depots: Depots | None) -> str:
    """Write a routine for each body, and the four for the body named `kinetics`. Only the ODE solver has `depots`."""
    module = ir.Module()
    for name, body in bodies.items():
        routine = Writer(module, name, calls_functions=name in ("take_effects", "setup"))
        _store_results(routine, body, _values(routine, nodes, body))
    stages = Writer(module, "stages", calls_functions=True)
    if depots:
        add_stages(stages, nodes, bodies["kinetics"], depots)
    _add_switches(Writer(module, "switches"), nodes, bodies["kinetics"], hazards)
    _add_slope_bounds(Writer(module, "slope_bounds"), nodes, bodies["kinetics"], hazards)
    _add_slope_scales(Writer(module, "slope_scales"), nodes, bodies["kinetics"], hazards)
    return finished(module)


def _values(routine: Writer, nodes: Sequence[Node], body: Body) -> dict[int, Vector]:
    order = needed(nodes, body.roots, body.loads.__contains__)
    given = {index: routine.load(body.loads[index]) for index in order if index in body.loads}
    return emit_values(routine.builder, nodes, body.roots, given)


def _store_results(routine: Writer, body: Body, vectors: dict[int, Vector]) -> None:
    for root, place in body.stores:
        routine.store(constant(routine.builder, 0.0) if root is None else vectors[root], place)


def _add_slope_scales(routine: Writer, nodes: Sequence[Node], body: Body, hazards: Hazards) -> None:
    if not hazards.needs_bounds:
        return
    values = _values(routine, nodes, body)
    computed = [index for index in sorted(values) if index not in body.loads and nodes[index].operands]
    scales = emit_scales(nodes, computed, values)
    _store_results(routine, body, {root: scales[root].greatest(values[root].function("abs")) for root in body.roots})


def _leaves(routine: Writer, nodes: Sequence[Node], body: Body, order: list[int]) -> dict[int, Interval]:
    """Load the bounds of time and of the amounts, which stand in place of the amounts, and all that does not vary."""
    leaves = {}
    for index in order:
        place = body.loads.get(index)
        if place == TIME_PLACE:
            leaves[index] = routine.load_bounds(TIME_BOUND)
        elif place and place[0] == "amounts":
            leaves[index] = routine.load_bounds(FIRST_AMOUNT_BOUND + 2 * place[1])
        elif place:
            leaves[index] = point(routine.load(place))
        elif not nodes[index].operands:
            leaves[index] = point(constant(routine.builder, nodes[index].number))
    return leaves


def _midway(
    routine: Writer, nodes: Sequence[Node], leaves: dict[int, Interval], roots: frozenset[int]
) -> dict[int, Vector]:
    """Compute the roots, and what they read, at a time within the interval."""
    within = {index: at.low if at.is_point else at.low + at.width * _NEARLY_HALF for index, at in leaves.items()}
    return emit_values(routine.builder, nodes, roots, within)


def _add_switches(routine: Writer, nodes: Sequence[Node], body: Body, hazards: Hazards) -> None:
    if not hazards.time_switches:
        return
    order = needed(nodes, body.roots, body.loads.__contains__)
    given = _leaves(routine, nodes, body, [index for index in order if index not in hazards.of_amounts])
    midway = _midway(routine, nodes, given, hazards.ties)
    turning = emit_switching(routine.builder, nodes, order, given, hazards, midway, body.roots)
    routine.store(turning, ("results", 0))


def _add_slope_bounds(routine: Writer, nodes: Sequence[Node], body: Body, hazards: Hazards) -> None:
    if not hazards.needs_bounds:
        return
    order = needed(nodes, body.roots, body.loads.__contains__)
    given = _leaves(routine, nodes, body, order)
    midway = _midway(routine, nodes, given, hazards.time_switches | hazards.ties)
    terms = emit_doubt(routine.builder, nodes, order, given, hazards, midway)
    zero = constant(routine.builder, 0.0)
    for root, (_, compartment) in body.stores:
        first = SLOPE_BOUNDS_SIZE * compartment
        routine.store(zero if root is None else terms[root].bounds.width, ("results", first + VARIATION))
        routine.store(zero if root is None else terms[root].doubt, ("results", first + DOUBT))
