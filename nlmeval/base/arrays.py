"""Array types, and helpers for ragged lists stored as one array with start offsets."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Bools = NDArray[np.bool_]
Sides = NDArray[np.int8]  # of levels: 1 below a limit, −1 above one, 0 measured


def starts_of(sizes: Ints) -> Ints:
    """Return the offset at which each list starts, followed by the total size.

    >>> starts_of(np.array([2, 0, 1])).tolist()
    [0, 2, 2, 3]
    """
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=starts[1:])
    return starts


def owners(starts: Ints) -> Ints:
    """Return, for each element, the number of the list that it belongs to.

    >>> owners(np.array([0, 2, 2, 3])).tolist()
    [0, 0, 2]
    """
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int64), np.diff(starts))


def run_starts(owner: Ints) -> Ints:
    """Return the position at which each run of equal, non-negative numbers begins.

    >>> run_starts(np.array([0, 0, 3])).tolist()
    [0, 2]
    """
    return np.flatnonzero(np.diff(owner, prepend=-1))


def first_alike(owner: Ints, codes: Ints) -> Ints:
    """Return, for each element, the position of the first one with the same owner and code.

    >>> first_alike(np.array([0, 0, 0, 1]), np.array([5, 2, 5, 5])).tolist()
    [0, 1, 0, 3]
    """
    codes = codes - codes.min(initial=0)
    pairs = owner * (codes.max(initial=0) + 1) + codes  # one number for each pair of owner and code
    _, first, inverse = np.unique(pairs, return_index=True, return_inverse=True)
    return first[inverse]


def ranges(first: Ints, stop: Ints) -> Ints:
    """Join the ranges that run from first[i] up to, but not including, stop[i].

    >>> ranges(np.array([5, 0]), np.array([7, 1])).tolist()
    [5, 6, 0]
    """
    starts = starts_of(stop - first)
    return np.arange(starts[-1], dtype=np.int64) + np.repeat(first - starts[:-1], stop - first)


def select_lists(starts: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """Return the start offsets of the chosen lists once joined, and the positions of their elements."""
    first = starts[chosen]
    stop = starts[chosen + 1]
    return starts_of(stop - first), ranges(first, stop)


def batches(costs: Ints, budget: float) -> list[Ints]:
    """Divide consecutive positions into groups that each cost about `budget`.

    >>> [batch.tolist() for batch in batches(np.array([1, 1, 5, 1]), 2)]
    [[0, 1], [2], [3]]
    """
    if not len(costs):
        return []
    group = starts_of(costs)[:-1] // max(int(budget), 1)
    edges = [0, *(np.flatnonzero(group[1:] != group[:-1]) + 1).tolist(), len(costs)]
    return [np.arange(first, stop, dtype=np.int64) for first, stop in pairwise(edges)]


def log_shares(logs: ArrayLike, axis: int) -> Floats:
    """Return the logarithm of each number's share of their sum, from their logarithms.

    >>> np.exp(log_shares(np.log([1.0, 3.0]) - 1000, axis=0)).round(9).tolist()
    [0.25, 0.75]
    """
    shifted = np.subtract(logs, np.max(logs, axis=axis, keepdims=True))
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True)))
