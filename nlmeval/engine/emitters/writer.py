"""A function of three arrays, as it is being written."""

from collections.abc import Callable
from typing import TypeVar

from llvmlite import ir

from nlmeval.engine.native.intervals import Interval
from nlmeval.engine.native.vectors import ALIGNMENT, DOUBLES, Vector, constant
from nlmeval.engine.routines import ARRAYS, Place

K = TypeVar("K")
_WORD = ir.IntType(64)


class Writer:
    """Adds a routine to a module. Its instructions go through `builder`."""

    def __init__(self, module: ir.Module, name: str, calls_functions: bool = False) -> None:
        signature = ir.FunctionType(ir.VoidType(), [DOUBLES.as_pointer()] * len(ARRAYS))
        function = ir.Function(module, signature, name)
        if calls_functions:  # LLVM then calls exp and log, where it would copy them in
            function.attributes.add("optsize")
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._arrays = dict(zip(ARRAYS, function.args, strict=True))

    def load(self, place: Place) -> Vector:
        """Read an element of one of the arrays."""
        return Vector(self.builder, self.builder.load(self._address(place), align=ALIGNMENT))

    def store(self, vector: Vector, place: Place) -> None:
        """Write an element of one of the arrays."""
        self.builder.store(vector.value, self._address(place), align=ALIGNMENT)

    def load_bounds(self, position: int) -> Interval:
        """Read a lower and an upper bound, which stand in place of the amounts."""
        return Interval(self.load(("amounts", position)), self.load(("amounts", position + 1)))

    def call(self, name: str, *starts: Place) -> None:
        """Call an earlier routine of the module, with arrays that start at these places."""
        self.builder.call(self.builder.module.get_global(name), [self._address(place) for place in starts])

    def number(self, value: float) -> Vector:
        """Return a constant."""
        return constant(self.builder, value)

    def repeat(
        self, count: int, start: dict[K, Vector], step: Callable[[Vector, dict[K, Vector]], dict[K, Vector]]
    ) -> dict[K, Vector]:
        """Emit a loop that replaces the vectors by `step(turn, vectors)`, for each turn from 1 to `count`."""
        builder = self.builder
        before = builder.block
        loop = builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        counter = builder.phi(_WORD)
        turn = builder.phi(DOUBLES)
        current = {key: builder.phi(DOUBLES) for key in start}
        result = step(Vector(builder, turn), {key: Vector(builder, value) for key, value in current.items()})
        carried = [
            (counter, _WORD(1), builder.add(counter, _WORD(1))),
            (turn, self.number(1.0).value, (Vector(builder, turn) + 1.0).value),
            *((current[key], start[key].value, result[key].value) for key in start),
        ]
        for variable, at_first, afterwards in carried:
            variable.add_incoming(at_first, before)
            variable.add_incoming(afterwards, builder.block)
        done = builder.append_basic_block()
        builder.cbranch(builder.icmp_signed("<", counter, _WORD(count)), loop, done)
        builder.position_at_end(done)
        return result

    def if_any(self, lanes: Vector, compute: Callable[[], list[Vector]], otherwise: list[Vector]) -> list[Vector]:
        """Emit a branch that computes the vectors anew if any lane is marked."""
        builder = self.builder
        before = builder.block
        with builder.if_then(lanes.any_lane().value):
            computed = compute()
            branch = builder.block
        joined = [builder.phi(DOUBLES) for _ in otherwise]
        for variable, old, new in zip(joined, otherwise, computed, strict=True):
            variable.add_incoming(old.value, before)
            variable.add_incoming(new.value, branch)
        return [Vector(builder, variable) for variable in joined]

    def _address(self, place: Place) -> ir.Value:
        array, position = place
        return self.builder.gep(self._arrays[array], [_WORD(position)])


def finished(module: ir.Module) -> str:
    """End each of the module's routines, and return its assembly."""
    for function in module.functions:
        if function.blocks and not function.blocks[-1].is_terminated:
            ir.IRBuilder(function.blocks[-1]).ret_void()
    return str(module)
