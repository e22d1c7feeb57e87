"""Teaches numba the types of `frames`, so that a kernel reads like scalar code and runs WIDTH draws at once."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast, get_type_hints

import numba
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from nlmeval.base.arrays import Floats, Ints
from nlmeval.engine.native.frames import WIDTH, Frame, LaneArray, Lanes, Mask, Routine
from nlmeval.engine.native.vectors import DOUBLES, TRUTHS, Vector

F = TypeVar("F", bound=Callable[..., Any])
A = TypeVar("A")

# Without numba's runtime or exceptions, the machine code stands alone and can be loaded without numba.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_WORD = ir.IntType(64)


def _numba_type(name: str, llvm_type: Any) -> Any:
    kind = type(name, (types.Type,), {})
    register_model(kind)(lambda manager, instance: models.PrimitiveModel(manager, instance, llvm_type))
    return kind


_LanesType, _MaskType = _numba_type("Lanes", DOUBLES), _numba_type("Mask", TRUTHS)
_ArrayType, _FrameType = _numba_type("Array", _WORD), _numba_type("Frame", _WORD)
_LANES, _MASK = _LanesType("Lanes"), _MaskType("Mask")
_ELEMENTS = {_ArrayType(f"{element}[]"): element for element in (types.float64, types.int64, _LANES)}
_FIELD_TYPES = {int: types.int64, Routine: types.int64, float: types.float64}
_FIELD_TYPES |= dict(zip((Floats, Ints, LaneArray), _ELEMENTS, strict=True))
_FRAMES: dict[Any, type] = {}


def _type_of(annotation: Any) -> Any:
    if annotation in _FIELD_TYPES:
        return _FIELD_TYPES[annotation]
    frame = _FrameType(f"{annotation.__module__}.{annotation.__name__}")
    _FRAMES[frame] = annotation
    return frame


def compiled(function: F) -> F:
    """A function that only kernels call."""
    return cast(F, numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """The same, but copied into each caller, whose constants then unroll its loops."""
    return cast(F, numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)(function))


def entry_point(function: Callable[[Any], None]) -> str:
    """LLVM assembly in which `entry` runs a function of one frame."""
    frame = next(iter(get_type_hints(function).values()))
    callback = numba.cfunc(types.void(_type_of(frame)), **_OPTIONS)(function)
    return str(callback.inspect_llvm()).replace(callback.native_name, "entry")


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if target != _LANES or source == _LANES:
        return context.cast(builder, value, source, target)
    single = builder.insert_element(DOUBLES(None), context.cast(builder, value, source, types.float64), _WORD(0))
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Vector]:
    return [
        Vector(builder, value if kind == _MASK else _convert(context, builder, value, kind, _LANES))
        for value, kind in zip(values, signature.args, strict=True)
    ]


def _operator(functions: tuple[Any, ...], operands: Any, result: Any, emit: Callable[..., Vector]) -> None:
    def accepts(*kinds: Any) -> Any:
        ours = [kind == operands for kind in kinds]
        numbers = all(kind == operands or isinstance(kind, types.Number) for kind in kinds)
        return result if any(ours) and numbers else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(*_vectors(context, builder, signature, values)).value

    kind = type(operands)
    for function in functions:
        if function in (operator.neg, operator.invert, abs):
            type_callable(function)(lambda context: lambda a: accepts(a))
            lower_builtin(function, kind)(lower)
            continue
        type_callable(function)(lambda context: lambda a, b: accepts(a, b))
        for pair in ((kind, kind), (kind, types.Number), (types.Number, kind)):
            lower_builtin(function, *pair)(lower)


def _binary(names: tuple[str, ...], operands: Any, result: Any, emit: Callable[..., Vector], symbol: str) -> None:
    _operator(tuple(getattr(operator, name) for name in names), operands, result, lambda a, b: emit(a, symbol, b))


def _logical(a: Vector, instruction: str, b: Vector) -> Vector:
    return Vector(a.builder, getattr(a.builder, instruction)(a.value, b.value))


for _name, _symbol in (("add", "+"), ("sub", "-"), ("mul", "*"), ("truediv", "/")):
    _binary((_name, f"i{_name}"), _LANES, _LANES, Vector.arithmetic, _symbol)
for _name, _symbol in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">=")):
    _binary((_name,), _LANES, _MASK, Vector.compare, _symbol)
_binary(("and_", "iand"), _MASK, _MASK, _logical, "and_")
_binary(("or_", "ior"), _MASK, _MASK, _logical, "or_")
_operator((operator.neg,), _LANES, _LANES, lambda a: a * -1.0)
_operator((abs,), _LANES, _LANES, lambda a: a.function("abs"))
_operator((operator.invert,), _MASK, _MASK, lambda a: Vector(a.builder, a.builder.not_(a.value)))


def _function(emit: Callable[..., Vector], result: Any = _LANES) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(*_vectors(context, builder, signature, values)).value

    typers = (
        lambda typing, a: (result(a), lower),
        lambda typing, a, b: (result(a, b), lower),
        lambda typing, a, b, c: (result(a, b, c), lower),
    )
    return intrinsic(typers[emit.__code__.co_argcount - 1])


def _any_lane(mask: Vector) -> Vector:
    bits = mask.builder.bitcast(mask.value, ir.IntType(WIDTH))
    return Vector(mask.builder, mask.builder.icmp_unsigned("!=", bits, bits.type(0)))


Operand = Lanes | float
splat: Callable[[float], Lanes] = _function(lambda x: x)
exp: Callable[[Operand], Lanes] = _function(Vector.exp)
expm1: Callable[[Operand], Lanes] = _function(Vector.expm1)
log: Callable[[Operand], Lanes] = _function(Vector.log)
sqrt: Callable[[Operand], Lanes] = _function(lambda x: x.function("sqrt"))
floor: Callable[[Operand], Lanes] = _function(lambda x: x.function("floor"))
where: Callable[[Mask, Operand, Operand], Lanes] = _function(Vector.choose)
# Both give their second operand where either is NaN.
lesser: Callable[[Operand, Operand], Lanes] = _function(lambda a, b: a.compare("<", b).choose(a, b))
greater: Callable[[Operand, Operand], Lanes] = _function(lambda a, b: a.compare(">", b).choose(a, b))
anywhere: Callable[[Mask], bool] = _function(_any_lane, types.boolean)


def _address(builder: Any, base: Any, index: Any, element: Any) -> Any:
    return builder.gep(builder.inttoptr(base, element.as_pointer()), [index], inbounds=True)


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    index = context.cast(builder, values[1], signature.args[1], types.int64)
    return _address(builder, values[0], index, context.get_value_type(_ELEMENTS[signature.args[0]]))


type_callable(operator.getitem)(lambda context: lambda a, i: types.float64 if a == _LANES else _ELEMENTS.get(a))
type_callable(operator.setitem)(lambda context: lambda a, i, value: types.none if a in _ELEMENTS else None)
lower_builtin(operator.getitem, _LanesType, types.Integer)(lambda _, builder, __, args: builder.extract_element(*args))
lower_builtin(operator.getitem, _ArrayType, types.Integer)(
    lambda context, builder, *call: builder.load(_element(context, builder, *call), align=8)
)


def _store_element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = _convert(context, builder, values[2], signature.args[2], _ELEMENTS[signature.args[0]])
    builder.store(value, _element(context, builder, signature, values), align=8)
    return context.get_dummy_value()


lower_builtin(operator.setitem, _ArrayType, types.Integer, types.Any)(_store_element)


def _after(typing: Any, array: Any, skip: Any) -> Any:
    return array(array, skip), lambda context, builder, *call: builder.ptrtoint(
        _element(context, builder, *call), _WORD
    )


def _flat(typing: Any, array: Any) -> Any:
    return _FIELD_TYPES[Floats](array), lambda context, builder, signature, values: values[0]


def _call(typing: Any, routine: Any, arguments: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = ir.IntType(8).as_pointer()
        pointers = [builder.inttoptr(builder.extract_value(values[1], i), pointer) for i in range(len(arguments))]
        function = ir.FunctionType(ir.VoidType(), [pointer] * len(pointers))
        builder.call(builder.inttoptr(values[0], function.as_pointer()), pointers)
        return context.get_dummy_value()

    return types.none(routine, arguments), lower


# The array from an index on; a lane array as plain floats; a routine called with frames or arrays.
after: Callable[[A, int], A] = intrinsic(_after)
flat: Callable[[LaneArray], Floats] = intrinsic(_flat)
call: Callable[[Routine, tuple[Frame | LaneArray, ...]], None] = intrinsic(_call)


def _field_type(frame: Any, name: str) -> Any:
    annotation = _FRAMES[frame].__annotations__.get(name)
    return None if annotation is None else _type_of(annotation)


def _field(context: Any, builder: Any, frame: Any, base: Any, name: str) -> Any:
    position = _WORD(list(_FRAMES[frame].__annotations__).index(name))
    return _address(builder, base, position, context.get_value_type(_field_type(frame, name)))


def _store_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    frame, kind = signature.args
    value = context.cast(builder, values[1], kind, _field_type(frame, name))
    builder.store(value, _field(context, builder, frame, values[0], name))


_resolver = {"key": _FrameType, "generic_resolve": lambda self, frame, name: _field_type(frame, name)}
infer_getattr(type("FrameFields", (AttributeTemplate,), _resolver))
lower_getattr_generic(_FrameType)(lambda context, builder, *field: builder.load(_field(context, builder, *field)))
lower_setattr_generic(_FrameType)(_store_field)
