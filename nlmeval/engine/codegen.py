"""A model's graph as machine code. Only operations and positions reach it, never a name or a user's text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from nlmeval.engine.native.frames import Routine
from nlmeval.engine.native.loader import routines
from nlmeval.model.definition import CovariateInput, Model
from nlmeval.model.equations import COMPARISONS, Node

if TYPE_CHECKING:
    from nlmeval.engine.native.vectors import Vector


_ARRAYS = ("values", "amounts", "results")  # the arguments of every routine

Place = tuple[str, int]  # one of those arrays, and a position in it


class _Body(NamedTuple):
    """The nodes that a routine loads from its arrays, and those that it computes and stores in them."""

    loads: dict[int, Place]
    stores: list[tuple[int, Place]]


@dataclass(frozen=True)
class CompiledModel:
    """The routines of `layout.Equations`, and the lengths of the arrays that they need."""

    routines: dict[str, Routine]
    n_values: int
    n_results: int


def compile_model(model: Model) -> CompiledModel:
    """Compile a model's equations, or load them from the cache. Parameter values are not compiled in."""
    program = model.program
    nodes = program.graph.nodes
    outputs = {
        "initial": program.initial,
        "kinetics": program.kinetics,
        "switches": program.switches,
        "dosing": program.dosing,
        "observe": tuple(node for pair in zip(program.predictions, program.sds, strict=True) for node in pair),
    }
    inputs = [
        *map(CovariateInput, ("t", *model.spec.parameters)),
        *model.covariate_inputs,
        *map(CovariateInput, model.spec.random_effects),
    ]
    roots = (*program.outputs, *program.switches)
    needed = program.graph.needed(roots)

    given: dict[int, Place] = {}
    varying: set[int] = set()  # the nodes that depend on time or amounts
    for index in needed:
        node = nodes[index]
        if node.name in model.compartments:
            given[index] = ("amounts", model.compartments.index(node.name))
        elif node.name:
            category = node.text if node.operation == "is" else None
            given[index] = ("values", inputs.index(CovariateInput(node.name, category)))
        if node.name in ("t", *model.compartments) or varying.intersection(node.operands):
            varying.add(index)

    # The rest is computed once per stretch of records, by `setup`, and stored after the inputs.
    read_later = {*roots, *(operand for index in varying for operand in nodes[index].operands)}
    derived = [index for index in sorted(read_later - varying) if nodes[index].operands]
    stored = {index: ("values", len(inputs) + position) for position, index in enumerate(derived)}
    bodies = {"setup": _Body(given, list(stored.items()))}
    for name, results in outputs.items():
        bodies[name] = _Body(given | stored, [(root, ("results", position)) for position, root in enumerate(results)])

    operations = [(index, nodes[index].operation, nodes[index].operands, nodes[index].number) for index in needed]
    identity = repr((operations, bodies))
    addresses = routines(identity, lambda: _assembly(nodes, bodies), tuple(bodies))
    return CompiledModel(
        routines=dict(zip(bodies, addresses, strict=True)),
        n_values=len(inputs) + len(derived),
        n_results=max(map(len, outputs.values())) + 1,  # a closed form reads the place of KA even without a depot
    )


def _assembly(nodes: Sequence[Node], bodies: dict[str, _Body]) -> str:
    from llvmlite import ir  # here and below: a warm run need not import it

    module = ir.Module()
    for name, body in bodies.items():
        _add_routine(module, name, body, nodes)
    return str(module)


def _add_routine(module: Any, name: str, body: _Body, nodes: Sequence[Node]) -> None:
    from llvmlite import ir

    from nlmeval.engine.native.vectors import ALIGNMENT, DOUBLES, Vector, constant

    signature = ir.FunctionType(ir.VoidType(), [DOUBLES.as_pointer()] * len(_ARRAYS))
    function = ir.Function(module, signature, name)
    builder = ir.IRBuilder(function.append_basic_block())
    arrays = dict(zip(_ARRAYS, function.args, strict=True))

    def address(place: Place) -> Any:
        array, position = place
        return builder.gep(arrays[array], [ir.IntType(64)(position)])

    # Operands come before the nodes that use them, so one pass backwards finds all that is needed.
    wanted = {root for root, _ in body.stores}
    for index in reversed(range(len(nodes))):
        if index in wanted and index not in body.loads:
            wanted.update(nodes[index].operands)
    vectors: dict[int, Vector] = {}
    for index in sorted(wanted):
        node = nodes[index]
        if index in body.loads:
            vectors[index] = Vector(builder, builder.load(address(body.loads[index]), align=ALIGNMENT))
        elif node.operands:
            vectors[index] = _emit(node, [vectors[operand] for operand in node.operands], nodes)
        else:
            vectors[index] = constant(builder, node.number)
    for root, place in body.stores:
        builder.store(vectors[root].value, address(place), align=ALIGNMENT)
    builder.ret_void()


def _emit(node: Node, operands: "list[Vector]", nodes: Sequence[Node]) -> "Vector":
    """Emit one operation. Truth is 1 or 0, and a condition on NaN gives NaN, so that no branch hides a failure."""
    operation = node.operation
    first, last = operands[0], operands[-1]
    if operation == "if":
        undefined = first.either_is_nan(0.0)
        chosen = first.compare("!=", 0.0).choose(operands[1], last)
        return undefined.choose(math.nan, chosen)
    if operation in COMPARISONS:
        undefined = first.either_is_nan(last)
        truth = first.compare(operation, last).choose(1.0, 0.0)
        return undefined.choose(math.nan, truth)
    if operation == "^":
        is_square = nodes[node.operands[1]] == Node("number", number=2.0)
        return first * first if is_square else first.power(last)
    if operation == "%":
        return first - last * (first / last).function("floor")
    return first.arithmetic(operation, last) if len(operands) == 2 else first.function(operation)
