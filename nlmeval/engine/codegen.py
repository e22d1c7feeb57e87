"""A model's graph as machine code. Only operations and positions reach it, never a name or a user's text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nlmeval.engine.native.frames import Routine
from nlmeval.engine.native.loader import routines
from nlmeval.model.definition import CovariateInput, Model
from nlmeval.model.equations import COMPARISONS, Node

if TYPE_CHECKING:
    from nlmeval.engine.native.vectors import Vector


@dataclass(frozen=True)
class CompiledModel:
    routines: dict[str, Routine]
    n_values: int
    n_results: int


def compile_model(model: Model) -> CompiledModel:
    program, nodes = model.program, model.program.graph.nodes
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
    places: dict[int, tuple[str, int]] = {}
    moving: set[int] = set()
    roots = (*program.outputs, *program.switches)
    needed = program.graph.needed(roots)
    for index in needed:
        node = nodes[index]
        if node.name in model.compartments:
            places[index] = ("amounts", model.compartments.index(node.name))
        elif node.name:
            key = CovariateInput(node.name, node.text if node.operation == "is" else None)
            places[index] = ("values", inputs.index(key))
        if node.name in ("t", *model.compartments) or moving.intersection(node.operands):
            moving.add(index)
    # What depends on neither time nor amounts is computed once per stretch of records, by `setup`.
    read_later = {*roots, *(operand for index in moving for operand in nodes[index].operands)}
    derived = [index for index in sorted(read_later - moving) if nodes[index].operands]
    stored = {index: ("values", len(inputs) + position) for position, index in enumerate(derived)}
    bodies = {"setup": (places, list(stored.items()))} | {
        name: (places | stored, [(root, ("results", position)) for position, root in enumerate(own)])
        for name, own in outputs.items()
    }
    identity = repr(([(index, nodes[index][:3]) for index in needed], bodies))
    addresses = routines(identity, lambda: _assembly(nodes, bodies), tuple(bodies))
    n_results = max(map(len, outputs.values())) + 1
    return CompiledModel(dict(zip(bodies, addresses, strict=True)), len(inputs) + len(derived), n_results)


Place = tuple[str, int]


def _assembly(nodes: Sequence[Node], bodies: dict[str, tuple[dict[int, Place], list[tuple[int, Place]]]]) -> str:
    from llvmlite import ir

    from nlmeval.engine.native.vectors import DOUBLES, Vector, constant

    module = ir.Module()
    for name, (sources, targets) in bodies.items():
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [DOUBLES.as_pointer()] * 3), name)
        builder = ir.IRBuilder(function.append_basic_block())
        arrays = dict(zip(("values", "amounts", "results"), function.args, strict=True))

        def address(place: Place, builder: Any = builder, arrays: Any = arrays) -> Any:
            return builder.gep(arrays[place[0]], [ir.IntType(64)(place[1])])

        wanted = {root for root, _ in targets}
        for index in reversed(range(len(nodes))):
            if index in wanted and index not in sources:
                wanted.update(nodes[index].operands)
        vectors: dict[int, Vector] = {}
        for index in sorted(wanted):
            node = nodes[index]
            if index in sources:
                vectors[index] = Vector(builder, builder.load(address(sources[index]), align=8))
            elif node.operands:
                vectors[index] = _emit(node, [vectors[operand] for operand in node.operands], nodes)
            else:
                vectors[index] = constant(builder, node.number)
        for root, place in targets:
            builder.store(vectors[root].value, address(place), align=8)
        builder.ret_void()
    return str(module)


def _emit(node: Node, operands: "list[Vector]", nodes: Sequence[Node]) -> "Vector":
    first, last, operation = operands[0], operands[-1], node.operation
    if operation == "if":
        return first.either_is_nan(0.0).choose(math.nan, first.compare("!=", 0.0).choose(operands[1], last))
    if operation in COMPARISONS:
        return first.either_is_nan(last).choose(math.nan, first.compare(operation, last).choose(1.0, 0.0))
    if operation == "^":
        exponent = nodes[node.operands[1]]
        return first * first if exponent == Node("number", number=2.0) else first.power(last)
    if operation == "%":
        return first - last * (first / last).function("floor")
    return first.arithmetic(operation, last) if len(operands) == 2 else first.function(operation)
