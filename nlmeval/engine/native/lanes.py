"""The decorators, operators and functions with which a kernel reads like scalar code and runs WIDTH draws at once.

Importing this changes numba and LLVM for the whole process, so only the compiler's process may do so. `numba_types`
explains typers and lowering.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast, get_type_hints

import numba
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from nlmeval.base.arrays import Floats
from nlmeval.engine.native.frames import Frame, LaneArray, Lanes, Mask, Routine
from nlmeval.engine.native.linking import linked, postpone_linking
from nlmeval.engine.native.machine import ENTRY
from nlmeval.engine.native.numba_types import FLOAT_ARRAY, LANES, MASK, WORD, convert, element_address, type_of
from nlmeval.engine.native.vectors import DOUBLES, Vector

F = TypeVar("F", bound=Callable[..., Any])
A = TypeVar("A")
Emitter = Callable[..., Vector]

# Without numba's runtime or exceptions, the machine code stands alone and can be loaded without numba.
_STANDALONE = {"error_model": "numpy", "_nrt": False}
_NO_ARRAY_EXPRESSIONS = {"no_rewrites": True}  # looking for them only takes time
_NOT_CALLED_FROM_PYTHON = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_MOST_ON_THE_STACK = 32  # vectors: as many as the widest processors have registers

# Most loops run over a few compartments or doses. Unless their length is a constant, unrolling only adds tests.
binding.set_option("", "-unroll-runtime=false")
postpone_linking()


def _compiled_once(function: F, **options: bool) -> F:
    """Numba would compile a function again for each constant that it is given, although LLVM folds those anyway."""
    dispatcher = numba.njit(**options, **_NO_ARRAY_EXPRESSIONS, **_NOT_CALLED_FROM_PYTHON, **_STANDALONE)(function)
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda given, named: template_for(tuple(map(types.unliteral, given)), named)
    return cast(F, dispatcher)


def compiled(function: F) -> F:
    """Mark a function that only kernels call."""
    return _compiled_once(function)


def inlined(function: F) -> F:
    """Mark a function that is copied into each kernel that calls it, whose constants then unroll its loops."""
    return _compiled_once(function, forceinline=True)


def entry_point(function: Callable[[Any], None]) -> Any:
    """Compile a function of one frame to an LLVM module, in which it is named ENTRY."""
    frame_class = next(iter(get_type_hints(function).values()))
    callback = numba.cfunc(types.void(type_of(frame_class)), **_STANDALONE)(function)
    module = linked(callback._library)
    module.get_function(callback.native_name).name = ENTRY
    return module


def _lowering(emit: Emitter) -> Any:
    """Wrap a function of Vectors as a lowering function, which first turns plain numbers into Lanes."""

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        vectors = [
            Vector(builder, value if kind == MASK else convert(context, builder, value, kind, LANES))
            for value, kind in zip(operands, signature.args, strict=True)
        ]
        return emit(*vectors).value

    return lower


def _define_unary(function: Any, operand_type: Any, emit: Emitter) -> None:
    def typer(operand: Any) -> Any:
        return operand_type if operand == operand_type else None

    type_callable(function)(lambda context: typer)
    lower_builtin(function, type(operand_type))(_lowering(emit))


def _define_binary(function: Any, operand_type: Any, result_type: Any, emit: Emitter) -> None:
    """Define an operator for two operands of our type, or for one of ours and a number."""

    def typer(left: Any, right: Any) -> Any:
        usable = all(side == operand_type or isinstance(side, types.Number) for side in (left, right))
        return result_type if usable and operand_type in (left, right) else None

    type_callable(function)(lambda context: typer)
    ours = type(operand_type)
    for pair in ((ours, ours), (ours, types.Number), (types.Number, ours)):
        lower_builtin(function, *pair)(_lowering(emit))


def _arithmetic(symbol: str, left: Vector, right: Vector) -> Vector:
    return left.arithmetic(symbol, right)


def _comparison(symbol: str, left: Vector, right: Vector) -> Vector:
    return left.compare(symbol, right)


def _define_operators() -> None:
    for name, symbol in (("add", "+"), ("sub", "-"), ("mul", "*"), ("truediv", "/")):
        for function in (getattr(operator, name), getattr(operator, f"i{name}")):  # as in + and +=
            _define_binary(function, LANES, LANES, partial(_arithmetic, symbol))
    for name, symbol in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">=")):
        _define_binary(getattr(operator, name), LANES, MASK, partial(_comparison, symbol))
    for function in (operator.and_, operator.iand, operator.or_, operator.ior):
        _define_binary(function, MASK, MASK, function)
    _define_unary(operator.neg, LANES, operator.neg)
    _define_unary(abs, LANES, lambda x: x.function("abs"))
    _define_unary(operator.invert, MASK, operator.invert)


_define_operators()


def _function(emit: Emitter, result_type: Any = LANES) -> Any:
    """Make a function of Vectors callable in kernels. Numba needs a typer with exactly as many parameters."""
    lower = _lowering(emit)
    typers = {
        1: lambda typing, a: (result_type(a), lower),
        2: lambda typing, a, b: (result_type(a, b), lower),
        3: lambda typing, a, b, c: (result_type(a, b, c), lower),
    }
    return intrinsic(typers[emit.__code__.co_argcount])


Operand = Lanes | float
splat: Callable[[float], Lanes] = _function(lambda x: x)  # the same number in every lane
exp: Callable[[Operand], Lanes] = _function(Vector.exp)
expm1: Callable[[Operand], Lanes] = _function(Vector.expm1)
log: Callable[[Operand], Lanes] = _function(Vector.log)
sqrt: Callable[[Operand], Lanes] = _function(lambda x: x.function("sqrt"))
floor: Callable[[Operand], Lanes] = _function(lambda x: x.function("floor"))
where: Callable[[Mask, Operand, Operand], Lanes] = _function(Vector.choose)
# Both give their second operand where either is NaN.
lesser: Callable[[Operand, Operand], Lanes] = _function(lambda a, b: a.compare("<", b).choose(a, b))
greater: Callable[[Operand, Operand], Lanes] = _function(lambda a, b: a.compare(">", b).choose(a, b))
anywhere: Callable[[Mask], bool] = _function(Vector.any_lane, types.boolean)


def _after(typing: Any, array: Any, skip: Any) -> Any:
    """`after(array, skip)` is the array from that index on, like array[skip:]."""

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.ptrtoint(element_address(context, builder, signature, operands), WORD)

    return array(array, skip), lower


def _flat(typing: Any, array: Any) -> Any:
    """`flat(array)` is a lane array seen as plain floats, WIDTH to each of its elements."""

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return operands[0]

    return FLOAT_ARRAY(array), lower


def _temporary(typing: Any, array: Any, size: Any) -> Any:
    """`temporary(array, size)` is room for so many vectors: the array, or the stack if they are few.

    Nothing else can point into the stack, so with a constant size LLVM keeps them in registers.
    """

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        with builder.goto_entry_block():
            stack = builder.alloca(ir.ArrayType(DOUBLES, _MOST_ON_THE_STACK))
        fits = builder.icmp_signed("<=", operands[1], WORD(_MOST_ON_THE_STACK))
        return builder.select(fits, builder.ptrtoint(stack, WORD), operands[0])

    return array(array, types.int64), lower


def _call(typing: Any, routine: Any, arguments: Any) -> Any:
    """`call(routine, arguments)` runs compiled code at an address, on a tuple of frames or arrays."""

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        address, packed = operands
        pointer = ir.IntType(8).as_pointer()
        pointers = [builder.inttoptr(builder.extract_value(packed, i), pointer) for i in range(len(arguments))]
        function_type = ir.FunctionType(ir.VoidType(), [pointer] * len(pointers))
        builder.call(builder.inttoptr(address, function_type.as_pointer()), pointers)
        return context.get_dummy_value()

    return types.none(routine, arguments), lower


after: Callable[[A, int], A] = intrinsic(_after)
temporary: Callable[[LaneArray, int], LaneArray] = intrinsic(_temporary)
flat: Callable[[LaneArray], Floats] = intrinsic(_flat)
call: Callable[[Routine, tuple[Frame | LaneArray, ...]], None] = intrinsic(_call)
