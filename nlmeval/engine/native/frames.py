"""How Python hands arrays to a kernel: one pointer to a frame of addresses and numbers."""

import ctypes
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nlmeval.base.arrays import Bytes, Floats

WIDTH = 8  # draws that are computed side by side: eight doubles fill a cache line, and the widest vector registers


class Mask(Protocol):
    """A truth value for each lane."""

    def __and__(self, other: "Mask") -> "Mask": ...
    def __or__(self, other: "Mask") -> "Mask": ...
    def __invert__(self) -> "Mask": ...


class Lanes(Protocol):
    """WIDTH numbers that kernels compute with as if they were one."""

    def __getitem__(self, lane: int) -> float: ...
    def __neg__(self) -> "Lanes": ...
    def __abs__(self) -> "Lanes": ...
    def __add__(self, other: "Lanes | float") -> "Lanes": ...
    def __radd__(self, other: float) -> "Lanes": ...
    def __sub__(self, other: "Lanes | float") -> "Lanes": ...
    def __rsub__(self, other: float) -> "Lanes": ...
    def __mul__(self, other: "Lanes | float") -> "Lanes": ...
    def __rmul__(self, other: float) -> "Lanes": ...
    def __truediv__(self, other: "Lanes | float") -> "Lanes": ...
    def __rtruediv__(self, other: float) -> "Lanes": ...
    def __lt__(self, other: "Lanes | float") -> Mask: ...
    def __le__(self, other: "Lanes | float") -> Mask: ...
    def __gt__(self, other: "Lanes | float") -> Mask: ...
    def __ge__(self, other: "Lanes | float") -> Mask: ...


class LaneArray(Protocol):
    """A float array that a kernel reads WIDTH at a time."""

    def __getitem__(self, index: int) -> Lanes: ...
    def __setitem__(self, index: int, value: Lanes | float) -> None: ...


if TYPE_CHECKING:
    Routine: TypeAlias = int
else:

    class Routine(int):
        """The address of compiled code."""


_DTYPES: dict[object, type] = {Floats: np.float64, LaneArray: np.float64, Bytes: np.uint8, float: float}


class Frame:
    """A kernel's argument. Subclasses annotate their fields, which kernels read and write as attributes.

    Omitted fields are 0. Python sees what a kernel writes into an array, but not what it writes into a number.
    """

    _fields: ClassVar[dict[str, tuple[int, type]]]  # each one's position, and the type of its numbers

    def __init_subclass__(cls) -> None:
        kinds = enumerate(cls.__annotations__.items())
        cls._fields = {name: (position, _DTYPES.get(kind, np.int64)) for position, (name, kind) in kinds}

    def __init__(self, **values: Any) -> None:
        fields = self._fields
        self._words = np.zeros(len(fields), np.int64)  # one word for each field, in the order of the annotations
        self.address = _address(self._words)
        vars(self).update(dict.fromkeys(fields, 0))
        if unknown := values.keys() - fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)}")
        for name, value in values.items():
            position, dtype = fields[name]
            if isinstance(value, np.ndarray):
                value = np.ascontiguousarray(value, dtype)
                self._words[position] = _address(value)
            elif dtype is float:
                self._words.view(np.float64)[position] = value
            else:
                self._words[position] = value.address if isinstance(value, Frame) else value
            setattr(self, name, value)  # also keeps the memory alive

    def run(self, kernel: Routine) -> None:
        """Call a kernel on this frame; other threads run meanwhile."""
        _KERNEL(kernel)(self.address)


_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_NO_BYTES = ctypes.c_char * 0


def _address(array: NDArray[Any]) -> int:
    """`array.ctypes` takes five times as long as the buffer, which only an array that may be written to offers."""
    return ctypes.addressof(_NO_BYTES.from_buffer(array.data)) if array.flags.writeable else array.ctypes.data


def lane_array(length: int) -> Floats:
    """Return zeroed space for `length` vectors, aligned so that none straddles two cache lines."""
    memory = np.zeros((length + 1) * WIDTH)
    skip = -_address(memory) // memory.itemsize % WIDTH  # the elements before the first aligned address
    return memory[skip : skip + length * WIDTH]


def whole_blocks(draws: int) -> int:
    """Return how many blocks of WIDTH hold so many draws."""
    return (draws + WIDTH - 1) // WIDTH
