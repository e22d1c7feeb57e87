"""Weighted medians by selection, which takes linear time (Hoare 1961, Commun ACM 4:321)."""

import math

from nlmeval.engine.kernels.common import total
from nlmeval.engine.native.frames import WIDTH
from nlmeval.engine.native.lanes import after, compiled, flat, splat, where
from nlmeval.scoring.layout import MEDIAN_SIDES, Medians

_STRIDE = 0.6180339887  # multiples of it spread evenly modulo 1, so that no usual order of the rows gives bad pivots


@compiled
def _gather(m: Medians, cohort: int) -> int:
    """Make a candidate of each member that has a value and a weight, and give their number."""
    values = after(m.values, cohort * m.n_rows)
    candidates, weights = flat(m.candidates), flat(m.candidate_weights)
    n = 0
    for member in range(m.n_members):
        value, weight = values[m.members[member]], m.weights[m.members[member]]
        candidates[n], weights[n] = value, weight
        n += (weight > 0.0) & (not math.isnan(value))
    return n


@compiled
def _keep_side(m: Medians, n: int, pivot: float, side: float) -> int:
    """Keep the candidates below (−1) or above (1) the pivot, and give their number."""
    candidates, weights = flat(m.candidates), flat(m.candidate_weights)
    kept = 0
    for i in range(n):
        value = candidates[i]
        candidates[kept], weights[kept] = value, weights[i]
        kept += side * value > side * pivot  # a branch here would be mispredicted half the time
    return kept


@compiled
def _weigh(m: Medians, n: int, pivot: float) -> tuple[float, float]:
    """Give the weight of the candidates below the pivot, and of those up to it."""
    for spare in range(n, n + WIDTH):
        flat(m.candidate_weights)[spare] = 0.0
    below, up_to = splat(0.0), splat(0.0)
    for block in range((n + WIDTH - 1) // WIDTH):
        below += where(m.candidates[block] < pivot, m.candidate_weights[block], 0.0)
        up_to += where(m.candidates[block] <= pivot, m.candidate_weights[block], 0.0)
    return total(below), total(up_to)


@compiled
def _least_above(m: Medians, n: int, pivot: float, ceiling: float) -> float:
    """Give the least candidate above the pivot, or the ceiling if there is none."""
    for i in range(n):
        if pivot < flat(m.candidates)[i] < ceiling:
            ceiling = flat(m.candidates)[i]
    return ceiling


@compiled
def _median(m: Medians, n: int) -> float:
    """Narrow the candidates down to the median."""
    half = _weigh(m, n, math.inf)[1] / 2
    passed = 0.0  # the weight of the values below every candidate
    ceiling = math.inf  # the least value above every candidate
    pivot, place = math.nan, 0.0
    while n:
        place = (place + _STRIDE) % 1.0
        pivot = flat(m.candidates)[int(place * n)]
        below, up_to = _weigh(m, n, pivot)
        if passed + below >= half * MEDIAN_SIDES[0]:
            ceiling = pivot
            n = _keep_side(m, n, pivot, -1.0)
        elif passed + up_to < half * MEDIAN_SIDES[0]:
            passed += up_to
            n = _keep_side(m, n, pivot, 1.0)
        elif passed + up_to < half * MEDIAN_SIDES[1]:
            return float(pivot + _least_above(m, n, pivot, ceiling)) / 2
        else:
            break
    return pivot


def medians(m: Medians) -> None:
    """Find each cohort's median, or NaN if nothing in it counts."""
    for cohort in range(m.n_cohorts):
        m.medians[cohort] = _median(m, _gather(m, cohort))
