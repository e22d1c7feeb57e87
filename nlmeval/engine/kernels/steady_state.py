"""Steady state: the amounts that one more dosing interval leaves unchanged.

Newton's method finds them for closed forms and ODEs alike. For a linear system its first step is exact.
"""

import math

from nlmeval.engine.kernels.common import copy, factorise, fail, finite, substitute
from nlmeval.engine.kernels.trains import rounding, run_until, train
from nlmeval.engine.layout import (
    COUNT,
    DURATION,
    ENDED,
    INTERVAL,
    NO_STEADY_STATE,
    NOT_PERIODIC,
    SLACK,
    START,
    STARTED,
    Solver,
)
from nlmeval.engine.native.frames import LaneArray, Lanes
from nlmeval.engine.native.lanes import after, anywhere, call, compiled, floor, greater, lesser, splat, where

_MAX_ITERATIONS = 60
_MAX_ACCUMULATION = 1e7  # times the amounts after the first interval


@compiled
def _rewind(doses: LaneArray, time: float) -> None:
    """Count the doses of an endless past that have started, and ended, by the record."""
    since = time - doses[START]
    doses[STARTED] = where(doses[SLACK] > 0.0, floor((since + rounding(time)) / doses[INTERVAL]) + 1.0, 0.0)
    ended = floor((since - doses[DURATION] + rounding(time)) / doses[INTERVAL]) + 1.0
    doses[ENDED] = where(doses[DURATION] > 0.0, lesser(ended, doses[STARTED]), doses[STARTED])


@compiled
def _one_interval(s: Solver, doses: LaneArray, time: float) -> None:
    _rewind(doses, time)
    s.clock[0] = time
    run_until(s, time + doses[INTERVAL][0])


@compiled
def _resolution(s: Solver, compartment: int, scale: Lanes) -> Lanes:
    """An amount may be nearly gone by the interval's end, and an ODE solver knows it only relative to its peak."""
    return 1e-6 * scale + 0.1 * s.peak[compartment]


@compiled
def _newton_matrix(s: Solver, doses: LaneArray, time: float, scale: Lanes) -> None:
    n = s.model.n_compartments
    guess, image, matrix = s.steady_scratch, after(s.steady_scratch, n), after(s.steady_scratch, 5 * n)
    for j in range(n):
        nudge = 1e-3 * (abs(guess[j]) + abs(image[j]) + _resolution(s, j, scale))
        copy(guess, s.amounts, n)
        s.amounts[j] += nudge
        _one_interval(s, doses, time)
        for i in range(n):
            matrix[i * n + j] = (1.0 if i == j else 0.0) - (s.amounts[i] - image[i]) / nudge
    factorise(matrix, n)


@compiled
def add_steady_state(s: Solver, time: float) -> None:
    """Add what the newest train would have built up, had it run for ever. Other trains wait meanwhile."""
    n, doses = s.model.n_compartments, train(s, s.n_trains - 1)
    guess, image, step = s.steady_scratch, after(s.steady_scratch, n), after(s.steady_scratch, 2 * n)
    present, baseline, matrix = after(guess, 3 * n), after(guess, 4 * n), after(guess, 5 * n)
    count, area, record_time = doses[COUNT], s.area[0], s.values[0]
    doses[COUNT] = math.inf
    s.first_train = s.n_trains - 1
    copy(s.amounts, present, n)
    call(s.model.initial, (s.values, s.amounts, baseline))
    copy(baseline, guess, n)
    scale, change, previous_change = splat(1e-100), splat(1.0), splat(1.0)
    searching = finite(s.broken[0])
    for iteration in range(_MAX_ITERATIONS):
        copy(guess, s.amounts, n)
        _one_interval(s, doses, time)
        copy(s.amounts, image, n)
        for i in range(n):
            step[i] = image[i] - guess[i]
            if iteration == 0:
                scale = greater(greater(abs(image[i]), abs(guess[i])), scale)
        if iteration == 0 or (iteration > 1 and anywhere(searching & (change > 0.1 * previous_change))):
            _newton_matrix(s, doses, time, scale)
        substitute(matrix, step, n)
        previous_change, change = change, splat(0.0)
        for i in range(n):
            better = guess[i] + step[i]
            overshot = (better < 0.0) & (image[i] >= 0.0) & (guess[i] >= 0.0)
            guess[i] = where(overshot, 0.5 * image[i], better)
            change += abs(step[i]) / (abs(guess[i]) + _resolution(s, i, scale))
            fail(s, searching & ~(abs(guess[i]) < _MAX_ACCUMULATION * scale), NO_STEADY_STATE)
        searching = finite(s.broken[0]) & (change > 30.0 * s.tolerance)
        if not anywhere(searching):
            break
    fail(s, searching, NO_STEADY_STATE)
    if s.is_ode and s.model.kinetics_use_time:  # then the interval after must leave them unchanged too
        copy(guess, s.amounts, n)
        _one_interval(s, doses, time)
        run_until(s, time + 2 * doses[INTERVAL][0])
        for i in range(n):
            fail(s, abs(s.amounts[i] - guess[i]) > 0.01 * abs(guess[i]) + 1e-6 * scale, NOT_PERIODIC)
    for i in range(n):
        s.amounts[i] = (present[i] - baseline[i]) + guess[i]
    _rewind(doses, time)
    doses[COUNT], s.area[0], s.values[0], s.clock[0] = count, area, record_time, time
    s.first_train = 0
