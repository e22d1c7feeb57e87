"""A model's graph as machine code. Only operations and positions reach it, never a name or a user's text."""

from collections.abc import Sequence
from typing import NamedTuple

from nlmeval.engine.hazards import Hazards, find_hazards
from nlmeval.engine.lowering import history_inputs, lower, moving_inputs
from nlmeval.engine.method import Method
from nlmeval.engine.native.frames import Routine
from nlmeval.engine.native.loader import routines
from nlmeval.engine.pattern import Pattern
from nlmeval.engine.routines import Body, Depots, Place
from nlmeval.model.definition import CovariateInput, Model
from nlmeval.model.equations import Node
from nlmeval.model.program import Program

# How often a node changes: with the random effects, also with the covariates, or at every moment.
_OCCASION, _STRETCH, _MOMENT = range(3)


class CompiledModel(NamedTuple):
    """The routines of `layout.Equations`, and the lengths of the arrays that they need."""

    routines: dict[str, Routine]
    n_values: int
    n_results: int
    history: range  # the places of `Solver.history` among the values
    hazards: Hazards


def compile_model(model: Model, method: Method) -> CompiledModel:
    """Compile a model's equations, or load them from the cache. Parameter values are not compiled in."""
    lowered = lower(method)
    program = lowered.program
    nodes = program.graph.nodes
    outputs = _outputs(program) | lowered.routines
    inputs = [
        *map(CovariateInput, ("t", *model.spec.parameters)),
        *model.covariate_inputs,
        *map(CovariateInput, model.spec.random_effects),
    ]
    first_history = len(inputs)
    inputs += map(CovariateInput, history_inputs(model.program))
    roots = {root for results in outputs.values() for root in results if root is not None}
    needed = program.graph.needed(roots)

    given: dict[int, Place] = {}
    for index in needed:
        node = nodes[index]
        if node.name in model.compartments:
            given[index] = ("amounts", program.compartments.index(node.name))
        elif node.name:
            category = node.text if node.operation == "is" else None
            given[index] = ("values", inputs.index(CovariateInput(node.name, category)))

    # What the two slower routines compute for the others is stored after the inputs.
    derived = _derived(model, nodes, needed, roots)
    stored = {index: ("values", len(inputs) + position) for position, index in enumerate(derived)}
    of_occasion = {index: place for index, place in stored.items() if derived[index] == _OCCASION}
    of_stretch = {index: place for index, place in stored.items() if derived[index] == _STRETCH}
    bodies = {
        "take_effects": Body(given, list(of_occasion.items())),
        "setup": Body(given | of_occasion, list(of_stretch.items())),
    }
    for name, results in outputs.items():
        bodies[name] = Body(given | stored, [(root, ("results", position)) for position, root in enumerate(results)])
    depots = Depots(method.depots, bodies.pop("depots", Body({}, [])))
    stepping = depots if method.integrates else None
    hazards = find_hazards(program, program.kinetics if method.integrates else ())

    def write_assembly() -> str:
        from nlmeval.engine.emitters.routines import assembly  # a warm run need not import llvmlite's IR builder

        return assembly(nodes, bodies, hazards, stepping)

    operations = [(index, nodes[index].operation, nodes[index].operands, nodes[index].number) for index in needed]
    names = (*bodies, "stages", "slope_scales", "switches", "slope_bounds")
    addresses = routines(repr((operations, bodies, hazards, stepping)), write_assembly, names)
    return CompiledModel(
        routines=dict(zip(names, addresses, strict=True)),
        n_values=len(inputs) + len(derived),
        n_results=max(map(len, outputs.values())) + 1,  # a closed form reads the place of KA even without a depot
        history=range(first_history, len(inputs)),
        hazards=hazards,
    )


def _derived(model: Model, nodes: Sequence[Node], needed: Sequence[int], roots: set[int]) -> dict[int, int]:
    """Find the nodes that change less often than what reads them, and how often that is."""
    of_inputs = dict.fromkeys((*model.spec.parameters, *model.spec.random_effects), _OCCASION)
    of_inputs |= dict.fromkeys(("t", *model.compartments, *moving_inputs(model.program)), _MOMENT)
    pace: dict[int, int] = {}
    for index in needed:
        node = nodes[index]
        if node.name:
            pace[index] = of_inputs.get(node.name, _STRETCH)
        else:
            pace[index] = max((pace[operand] for operand in node.operands), default=_OCCASION)
    read_later = roots | {each for index in needed for each in nodes[index].operands if pace[each] < pace[index]}
    return {index: pace[index] for index in sorted(read_later) if pace[index] < _MOMENT and nodes[index].operands}


def compile_pattern(pattern: Pattern) -> dict[str, Routine]:
    """Compile the routines of `layout.Linear`, which all linear systems with this pattern share."""

    def write_assembly() -> str:
        from nlmeval.engine.emitters.exponential import assembly  # as in `compile_model`

        return assembly(pattern)

    of_paths = ("path_constants", "exponential", "product", "fed_exponential", "fed_product")
    names = ("series", "first_power", "square", "apply", "transit_terms", *of_paths)
    return dict(zip(names, routines(repr(pattern), write_assembly, names), strict=True))


def _outputs(program: Program) -> dict[str, tuple[int | None, ...]]:
    """Return the nodes that each routine gives. A compartment that nothing depends on is left empty."""

    def if_solved(roots: tuple[int, ...]) -> tuple[int | None, ...]:
        by_compartment = zip(program.compartments, roots, strict=True)
        return tuple(root if name in program.flows.solved else None for name, root in by_compartment)

    return {
        "initial": if_solved(program.initial),
        "kinetics": if_solved(program.derivatives) if program.derivatives else program.kinetics,
        "dosing": program.dosing,
        "observe": tuple(node for pair in zip(program.predictions, program.sds, strict=True) for node in pair),
    }
