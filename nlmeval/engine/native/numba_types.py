"""Teach numba the types of `frames`, and how to index arrays and reach the fields of frames.

Numba extends in two steps. A *typer* says what type an operation gives, or None if it does not apply. A *lowering*
function then emits its LLVM instructions; it gets numba's context, an instruction builder, the operation's signature
and the operands. Arrays and frames are bare addresses, so nothing checks an index.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from nlmeval.base.arrays import Bytes, Floats, Ints
from nlmeval.engine.native.frames import WIDTH, LaneArray, Routine
from nlmeval.engine.native.vectors import ALIGNMENT, DOUBLES, TRUTHS

WORD = ir.IntType(64)


def _type_class(name: str, llvm_type: Any) -> Any:
    """Make a class of numba types whose values are held as one LLVM value."""
    type_class = type(name, (types.Type,), {})
    register_model(type_class)(lambda manager, instance: models.PrimitiveModel(manager, instance, llvm_type))
    return type_class


_LanesType = _type_class("Lanes", DOUBLES)
_MaskType = _type_class("Mask", TRUTHS)
_ArrayType = _type_class("Array", WORD)
_FrameType = _type_class("Frame", WORD)

LANES = _LanesType("Lanes")
MASK = _MaskType("Mask")
FLOAT_ARRAY = _ArrayType("float64[]")
_INT_ARRAY = _ArrayType("int64[]")
_BYTE_ARRAY = _ArrayType("uint8[]")  # only for reading
_LANE_ARRAY = _ArrayType("Lanes[]")

_ELEMENT_TYPES = {FLOAT_ARRAY: types.float64, _INT_ARRAY: types.int64, _BYTE_ARRAY: types.uint8, _LANE_ARRAY: LANES}
_ANNOTATIONS = {
    int: types.int64,
    Routine: types.int64,
    float: types.float64,
    Floats: FLOAT_ARRAY,
    Ints: _INT_ARRAY,
    Bytes: _BYTE_ARRAY,
    LaneArray: _LANE_ARRAY,
}
_frame_classes: dict[Any, type] = {}  # by numba type, as they are met


def type_of(annotation: Any) -> Any:
    """Return the numba type for the annotation of a field, or for a subclass of Frame."""
    if annotation in _ANNOTATIONS:
        return _ANNOTATIONS[annotation]
    frame = _FrameType(f"{annotation.__module__}.{annotation.__name__}")
    _frame_classes[frame] = annotation
    return frame


def convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Cast a value between numba types. A number becomes Lanes by being copied into each lane."""
    if target != LANES or source == LANES:
        return context.cast(builder, value, source, target)
    number = context.cast(builder, value, source, types.float64)
    in_first_lane = builder.insert_element(DOUBLES(None), number, WORD(0))
    all_from_first = ir.VectorType(ir.IntType(32), WIDTH)(None)
    return builder.shuffle_vector(in_first_lane, in_first_lane, all_from_first)


def element_address(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    """Emit the address of an element, for an operation whose first operands are an array and an index."""
    array_type, index_type = signature.args[:2]
    index = context.cast(builder, operands[1], index_type, types.int64)
    return _address(builder, operands[0], index, context.get_value_type(_ELEMENT_TYPES[array_type]))


def _address(builder: Any, base: Any, index: Any, element: Any) -> Any:
    return builder.gep(builder.inttoptr(base, element.as_pointer()), [index], inbounds=True)


def _mark_access(builder: Any, access: Any, kind: str) -> Any:
    """Tell LLVM that a load or a store shares no memory with those of another kind.

    It would otherwise fetch a frame's fields again after every store to an array.
    """
    describe = builder.module.add_metadata
    node = describe([kind, describe(["kernel memory"]), WORD(0)])
    access.set_metadata("tbaa", describe([node, node, WORD(0)]))
    return access


def _element_kind(array_type: Any) -> str:
    return "integers" if array_type == _INT_ARRAY else "floats"  # lanes may also be read as plain floats


def _type_getitem(container: Any, index: Any) -> Any:
    return types.float64 if container == LANES else _ELEMENT_TYPES.get(container)


def _type_setitem(container: Any, index: Any, value: Any) -> Any:
    return types.none if container in _ELEMENT_TYPES else None


def _load_lane(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    return builder.extract_element(*operands)


def _load_element(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    alignment = 1 if signature.args[0] == _BYTE_ARRAY else ALIGNMENT
    load = builder.load(element_address(context, builder, signature, operands), align=alignment)
    return _mark_access(builder, load, _element_kind(signature.args[0]))


def _store_element(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    array_type, _, value_type = signature.args
    value = convert(context, builder, operands[2], value_type, _ELEMENT_TYPES[array_type])
    store = builder.store(value, element_address(context, builder, signature, operands), align=ALIGNMENT)
    _mark_access(builder, store, _element_kind(array_type))
    return context.get_dummy_value()


type_callable(operator.getitem)(lambda context: _type_getitem)
type_callable(operator.setitem)(lambda context: _type_setitem)
lower_builtin(operator.getitem, _LanesType, types.Integer)(_load_lane)
lower_builtin(operator.getitem, _ArrayType, types.Integer)(_load_element)
lower_builtin(operator.setitem, _ArrayType, types.Integer, types.Any)(_store_element)


def _field_type(frame: Any, name: str) -> Any:
    annotation = _frame_classes[frame].__annotations__.get(name)
    return None if annotation is None else type_of(annotation)


def _field_address(context: Any, builder: Any, frame: Any, base: Any, name: str) -> Any:
    position = list(_frame_classes[frame].__annotations__).index(name)
    return _address(builder, base, WORD(position), context.get_value_type(_field_type(frame, name)))


def _load_field(context: Any, builder: Any, frame: Any, base: Any, name: str) -> Any:
    load = builder.load(_field_address(context, builder, frame, base, name))
    return _mark_access(builder, load, f"{frame}.{name}")


def _store_field(context: Any, builder: Any, signature: Any, operands: Any, name: str) -> None:
    frame, value_type = signature.args
    base, value = operands
    converted = context.cast(builder, value, value_type, _field_type(frame, name))
    store = builder.store(converted, _field_address(context, builder, frame, base, name))
    _mark_access(builder, store, f"{frame}.{name}")


class _FrameFields(AttributeTemplate):  # type: ignore[misc]
    """The typer of a frame's attributes."""

    key = _FrameType

    def generic_resolve(self, frame: Any, name: str) -> Any:
        return _field_type(frame, name)


infer_getattr(_FrameFields)
lower_getattr_generic(_FrameType)(_load_field)
lower_setattr_generic(_FrameType)(_store_field)
