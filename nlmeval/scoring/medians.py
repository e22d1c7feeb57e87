"""Weighted medians and quantiles."""

import numpy as np

from nlmeval.base.arrays import Floats, Ints
from nlmeval.engine.native.frames import lane_array, whole_blocks
from nlmeval.engine.native.loader import kernel
from nlmeval.scoring.layout import MEDIAN_SIDES, Medians


def weighted_medians(values: Floats, weights: Floats, members: Ints) -> Floats:
    """Give, for each of [cohort, row] values, the m that minimises Σ w |value − m| over the members that are not NaN.

    That is the first value at which the cumulative weight reaches half the total. With exactly half the weight on
    either side of a gap, it is the gap's midpoint, as for an ordinary median. For MDPE and MDAPE, see Varvel, Donoho
    and Shafer (1992), J Pharmacokinet Biopharm 20:63.

    >>> weighted_medians(np.array([[1.0, 2.0, 10.0]]), np.array([0.5, 0.5, 1.0]), np.arange(3)).tolist()
    [6.0]
    """
    medians = np.empty(len(values))
    n_blocks = whole_blocks(len(members)) + 1
    Medians(
        n_cohorts=len(values),
        n_rows=len(weights),
        n_members=len(members),
        values=values,
        weights=weights,
        members=members,
        medians=medians,
        candidates=lane_array(n_blocks),
        candidate_weights=lane_array(n_blocks),
    ).run(kernel("nlmeval.scoring.kernels.medians", "medians"))
    return medians


def weighted_quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """Give the values that have these shares of the weight below them, by the rule of `weighted_medians`.

    With equal weights they are type 2 of Hyndman and Fan (1996).

    >>> weighted_quantiles(np.arange(1.0, 9), np.ones(8), np.array([0.05, 0.25, 0.5])).tolist()
    [1.0, 2.5, 4.5]
    """
    order = np.flatnonzero(weights > 0)
    if not len(order):
        return np.full(len(shares), np.nan)
    order = order[np.argsort(values[order])]
    cumulative = np.cumsum(weights[order])
    lower, upper = (order[np.searchsorted(cumulative, shares * cumulative[-1] * side)] for side in MEDIAN_SIDES)
    return np.asarray((values[lower] + values[upper]) / 2)
