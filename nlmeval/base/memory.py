"""Keeping a large cohort's memory near what it really holds."""

import ctypes
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


def give_back_freed_memory() -> None:
    """Return the gaps in glibc's heap to the system. After much work on large arrays they are a third of it."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    if trim:
        trim(0)


def giving_back_memory(parts: Iterable[T]) -> Iterator[T]:
    """Yield the parts of some large work, and give back what each has freed."""
    for part in parts:
        yield part
        give_back_freed_memory()


def compact(column: NDArray[Any]) -> NDArray[Any]:
    """Give a column that holds nothing in a form that takes no memory: untouched zeros, or one NaN for all its rows."""
    if not column.any():
        return np.zeros(column.shape, column.dtype)
    return np.broadcast_to(np.nan, column.shape) if np.isnan(column).all() else column
