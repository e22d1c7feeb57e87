"""Removing the correlation among a subject's levels, which NPDE and CWRES both do."""

from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np

from nlmeval.base.arrays import Floats, Ints, owners

LONGEST_RUN = 200  # a thousand simulations estimate the covariance of more levels than this too poorly
_LEAST_EIGENVALUE = 1e-15  # as a share of the largest; anything smaller is rounding error
_SINGULAR = 1e-13  # an eigenvalue of a correlation matrix that cannot be told from zero
_TINY = 1e-300  # keeps a divisor above zero

Root = Literal["cholesky", "symmetric"]


class SingularCovariance(Exception):
    """A run of levels cannot be decorrelated. The argument is the position of that run."""


def runs_by_length(starts: Ints) -> Iterator[Ints]:
    """Cut each list into runs of at most LONGEST_RUN, and yield the [run, level] positions of the runs of each length.

    >>> [runs.tolist() for runs in runs_by_length(np.array([0, 2, 3, 5]))]
    [[[2]], [[0, 1], [3, 4]]]
    """
    within_list = np.arange(starts[-1]) - starts[owners(starts)]
    first = np.flatnonzero(within_list % LONGEST_RUN == 0)
    lengths = np.diff(first, append=starts[-1])
    for length in sorted(set(lengths.tolist())):
        yield first[lengths == length, None] + np.arange(length)


def inverse_root(covariance: Floats, root: Root) -> Floats:
    """Give V^(−1/2) for each matrix V: L⁻¹ where V = L Lᵀ, or the symmetric U Λ^(−1/2) Uᵀ where V = U Λ Uᵀ."""
    if root == "cholesky":
        return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)), np.float64)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    eigenvalues = np.maximum(eigenvalues, _LEAST_EIGENVALUE * eigenvalues[:, -1:])
    return np.asarray((eigenvectors / np.sqrt(eigenvalues)[:, None, :]) @ eigenvectors.transpose(0, 2, 1))


def decorrelate(observed: Floats, simulated: Floats) -> dict[Root, tuple[Floats, Floats]]:
    """Give V^(−1/2) (y − m) by each root, for observed [run, level] and simulated [run, level, replicate] values y.

    The mean m and the covariance V are those of the simulations.
    """
    mean = simulated.mean(axis=2, keepdims=True)
    centred = simulated - mean
    covariance = centred @ centred.transpose(0, 2, 1) / (simulated.shape[2] - 1)
    sd = np.sqrt(np.einsum("rii->ri", covariance)) + _TINY
    correlation = covariance / sd[:, :, None] / sd[:, None, :]
    smallest = np.linalg.eigvalsh(correlation)[:, 0]
    if (smallest < _SINGULAR).any():
        raise SingularCovariance(int(smallest.argmin()))
    whitenings = {root: inverse_root(covariance, root) for root in get_args(Root)}
    return {
        root: ((each @ (observed[:, :, None] - mean))[:, :, 0], each @ centred) for root, each in whitenings.items()
    }
