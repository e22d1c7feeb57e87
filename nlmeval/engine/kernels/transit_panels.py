"""R(τ) of `transit_series`, where fast rates or a late and narrow peak would make that series long.

Time is cut into panels, whose lengths are powers of two. On each, the input is interpolated at Gauss's nodes, and the
system's response to that polynomial is exact, however stiff it is. A table holds the response to each node's Lagrange
polynomial. That of a panel follows from that of its two halves, so the work grows only as log μτ.
"""

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.engine.kernels.common import copy, fail, largest
from nlmeval.engine.kernels.powers import choose_step
from nlmeval.engine.kernels.propagation import propagate
from nlmeval.engine.kernels.transit_series import by_series, largest_share, shift_of, transit_of
from nlmeval.engine.layout import DECAY, FIRST_SHARE, LOG_SIZE, MOST_POWERS, PANEL_NODES, POWER, SOLVER_GAVE_UP, Solver
from nlmeval.engine.native.frames import LaneArray, Lanes, Mask
from nlmeval.engine.native.lanes import (
    after,
    anywhere,
    compiled,
    exp,
    floor,
    greater,
    inlined,
    lesser,
    log,
    splat,
    sqrt,
    where,
)

_BY_SERIES = 100.0  # of μτ: the start, where τⁿ is not smooth
_HEAD_SDS = 10.0  # under 1e-20 of the input comes so long before its mean
# A panel is no longer than a share of its own τ, nor than the greater of so many times 1 / k and a share of the SD.
_SHARE_OF_TIME = 1 / 3
_DECAYS = 2.0
_SHARE_OF_SD = 0.7

_ROOTS, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(PANEL_NODES)
_NODES = (_ROOTS + 1) / 2
_WEIGHTS = _GAUSS_WEIGHTS / 2


def _lagrange(points: Floats) -> Floats:
    """Return each node's polynomial at points in [−1, 1], as a flat [point, node]."""
    at_points, at_roots = (np.polynomial.legendre.legvander(x, PANEL_NODES - 1) for x in (points, _ROOTS))
    return np.ravel(at_points @ np.linalg.inv(at_roots))


_ON_FIRST_HALF = _lagrange(_NODES - 1)
_ON_SECOND_HALF = _lagrange(_NODES)


@compiled
def _first_table(solver: Solver, transit: LaneArray, table: LaneArray) -> None:
    """The shortest panel is not stiff, so Gauss's rule gives its responses."""
    n = solver.model.n_moving
    length = solver.linear.shortest_panel
    unit = largest_share(solver, transit)
    for node in range(PANEL_NODES):
        response = after(table, node * n)
        for i in range(n):
            response[i] = transit[FIRST_SHARE + i] / unit * (_WEIGHTS[node] * length)
        propagate(solver, response, splat((1.0 - _NODES[node]) * length), False)


@compiled
def _doubled_table(solver: Solver, half: LaneArray, half_length: float, table: LaneArray) -> None:
    n = solver.model.n_moving
    carried = solver.linear.work
    for i in range(PANEL_NODES * n):
        table[i] = 0.0
    for point in range(PANEL_NODES):
        response = after(half, point * n)
        copy(response, carried, n)
        propagate(solver, carried, splat(half_length), False)
        for i in range(n):
            for node in range(PANEL_NODES):
                at = point * PANEL_NODES + node
                table[node * n + i] += _ON_FIRST_HALF[at] * carried[i] + _ON_SECOND_HALF[at] * response[i]


@inlined
def _table(solver: Solver, transit: LaneArray, doublings: int, length: float) -> LaneArray:
    """Return the table of the shortest panel times 2 to this power. They must be asked for in order."""
    linear = solver.linear
    size = PANEL_NODES * solver.model.n_moving
    table = after(linear.tables, doublings * size)
    if doublings == linear.n_tables:
        linear.n_tables += 1
        if doublings:
            _doubled_table(solver, after(table, -size), 0.5 * length, table)
        else:
            _first_table(solver, transit, table)
    return table


@inlined
def _choose_shortest(solver: Solver, index: int, fastest: float) -> float:
    linear = solver.linear
    choose_step(solver)
    length = float(linear.step)
    while length * fastest > _DECAYS:
        length *= 0.5
    if index != linear.tabled or length != linear.shortest_panel:
        linear.tabled = index
        linear.shortest_panel = length
        linear.n_tables = 0
    return length


@compiled
def _add_panel(
    solver: Solver, transit: LaneArray, table: LaneArray, start: Lanes, length: float, lanes: Mask, response: LaneArray
) -> None:
    n = solver.model.n_moving
    propagate(solver, response, where(lanes, length, 0.0), False)
    log_size = transit[LOG_SIZE] + log(largest_share(solver, transit))
    for node in range(PANEL_NODES):
        time = start + _NODES[node] * length
        rate = exp(log_size + transit[POWER] * log(time) - transit[DECAY] * time)
        for i in range(n):
            response[i] += where(lanes, rate * table[node * n + i], 0.0)


@compiled
def by_panels(solver: Solver, index: int, time: Lanes, response: LaneArray) -> None:
    """Compute R(τ). Panels lengthen as soon as the input is smooth enough, and an even number of them is left."""
    transit = transit_of(solver, index)
    shift = shift_of(solver, transit)
    shape = transit[POWER] + 1.0
    longest = greater(_SHARE_OF_SD * sqrt(shape), _DECAYS) / transit[DECAY]
    length = _choose_shortest(solver, index, largest(where(time > 0.0, shift, 0.0)))
    head = (shape - _HEAD_SDS * sqrt(shape)) / transit[DECAY]
    first = lesser(greater(head, _BY_SERIES / shift), time)
    left = floor((time - first) / length)
    now = first + (time - first - left * length)
    start = where(head * shift > _BY_SERIES, 0.0, now)
    by_series(solver, index, start, where(start > 0.0, first + length, 0.0), response)
    for doublings in range(MOST_POWERS):
        if not anywhere(left > 0.0):
            return
        table = _table(solver, transit, doublings, length)
        while True:
            is_odd = left > 2.0 * floor(0.5 * left)
            lanes = is_odd | ((left > 0.0) & (2.0 * length > lesser(_SHARE_OF_TIME * now, longest)))
            if not anywhere(lanes):
                break
            _add_panel(solver, transit, table, now, length, lanes, response)
            now += where(lanes, length, 0.0)
            left -= where(lanes, 1.0, 0.0)
        left *= 0.5
        length *= 2.0
    fail(solver, left > 0.0, SOLVER_GAVE_UP)
