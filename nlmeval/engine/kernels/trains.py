"""Time passing between two records, as doses start and end. Each lane keeps its own clock, so lags may differ."""

import math

import numpy as np

from nlmeval.engine.layout import (
    BOLUS,
    COMPARTMENT,
    COUNT,
    DURATION,
    ENDED,
    INTERVAL,
    RATE,
    SLACK,
    START,
    STARTED,
    TRAIN_SIZE,
    Solver,
)
from nlmeval.engine.native.frames import LaneArray, Lanes
from nlmeval.engine.native.lanes import after, anywhere, call, compiled, greater, inlined, lesser, splat, where

# Gauss-Legendre nodes, cubed to crowd them where a new dose changes things fastest.
_ROOTS, _GAUSS = np.polynomial.legendre.leggauss(32)
_NODES = ((_ROOTS + 1) / 2) ** 3
_WEIGHTS = 1.5 * _GAUSS * ((_ROOTS + 1) / 2) ** 2


@compiled
def rounding(time: float) -> float:
    """Times this close are one time: 0.1 + 0.2 is 0.3."""
    return 1e-9 + 1e-13 * abs(time)


@compiled
def train(s: Solver, index: int) -> LaneArray:
    return after(s.trains, index * TRAIN_SIZE)


@inlined
def _next_start(doses: LaneArray, end: float) -> Lanes:
    """When the train's next dose starts, if that comes before the record at `end`; SLACK decides a tie."""
    start = doses[START] + doses[STARTED] * doses[INTERVAL]
    return where((doses[STARTED] < doses[COUNT]) & (start <= end + doses[SLACK] * rounding(end)), start, math.inf)


@inlined
def _next_end(doses: LaneArray) -> Lanes:
    return where(
        doses[ENDED] < doses[STARTED], doses[START] + doses[ENDED] * doses[INTERVAL] + doses[DURATION], math.inf
    )


@inlined
def start_doses(s: Solver, doses: LaneArray, starting: Lanes) -> None:
    """`starting` is 1 or 0 in each lane."""
    s.amounts[int(doses[COMPARTMENT][0])] += starting * doses[BOLUS]
    doses[STARTED] += starting
    doses[ENDED] = where(doses[DURATION] > 0.0, doses[ENDED], doses[STARTED])


@inlined
def _move(s: Solver, span: Lanes) -> None:
    if s.model.n_compartments and anywhere(span > 0.0):
        s.clock[1] = span
        call(s.model.advance, (s,))
    s.clock[0] += span


@compiled
def _move_through_window(s: Solver, span: Lanes) -> None:
    """Move, adding the part of the span that lies in the exposure window to the area."""
    now, record_time = s.clock[0], s.values[0]
    opens = lesser(greater(s.records.window_start - now, 0.0), span)
    width = lesser(greater(s.records.window_end - now, 0.0), span) - opens
    if anywhere(width > 0.0):
        for node in range(len(_NODES)):
            _move(s, greater(now + opens + _NODES[node] * width - s.clock[0], 0.0))
            s.values[0] = s.clock[0]
            call(s.model.observe, (s.values, s.amounts, s.results))
            s.values[0] = record_time
            s.area[0] += _WEIGHTS[node] * width * s.results[2 * s.records.window_endpoint]
    _move(s, greater(now + span - s.clock[0], 0.0))


@compiled
def run_until(s: Solver, end: float) -> None:
    while True:
        upcoming = splat(math.inf)
        for i in range(s.model.n_compartments):
            s.inflow[i] = 0.0
        for index in range(s.first_train, s.n_trains):
            doses = train(s, index)
            s.inflow[int(doses[COMPARTMENT][0])] += doses[RATE] * (doses[STARTED] - doses[ENDED])
            upcoming = lesser(lesser(_next_start(doses, end), _next_end(doses)), upcoming)
        stop = lesser(upcoming, end)
        span = greater(stop - s.clock[0], 0.0)
        if s.records.window_end > s.records.window_start:
            _move_through_window(s, span)
        else:
            _move(s, span)
        s.clock[0] = stop
        due = lesser(upcoming, end + rounding(end))
        if not anywhere(upcoming <= due):
            return
        for index in range(s.first_train, s.n_trains):
            doses = train(s, index)
            doses[ENDED] += where(_next_end(doses) <= due, 1.0, 0.0)
            start_doses(s, doses, where(_next_start(doses, end) <= due, 1.0, 0.0))


@compiled
def drop_finished(s: Solver) -> None:
    kept = 0
    for index in range(s.n_trains):
        doses = train(s, index)
        if anywhere(doses[ENDED] < doses[COUNT]):
            if kept < index:
                for field in range(TRAIN_SIZE):
                    train(s, kept)[field] = doses[field]
            kept += 1
    s.n_trains = kept


@compiled
def bolus_falls_on(s: Solver, time: float) -> bool:
    for index in range(s.n_trains):
        doses = train(s, index)
        which = doses[STARTED] - where(doses[SLACK] > 0.0, 1.0, 0.0)  # a lagged dose has just been given
        tied = abs(doses[START] + which * doses[INTERVAL] - time) <= rounding(time)
        if anywhere(tied & (which >= 0.0) & (which < doses[COUNT]) & (doses[BOLUS] > 0.0)):
            return True
    return False
