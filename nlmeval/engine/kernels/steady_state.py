"""What a train of doses would have built up, had it run for ever."""

import math

from nlmeval.engine.kernels.common import copy, note_reason
from nlmeval.engine.kernels.schedule import note_step
from nlmeval.engine.kernels.steady_interval import (
    BASELINE,
    GUESS,
    PRESENT,
    PRESENT_PEAK,
    one_interval,
    rewind,
    steady_vector,
)
from nlmeval.engine.kernels.trains import train
from nlmeval.engine.layout import (
    ADDED_STEADY_STATE,
    COUNT,
    FIRST_HISTORY,
    HISTORY_SIZE,
    INTERVAL,
    SET_ASIDE,
    SPAN,
    SUM_INTERVALS,
    TIME,
    UNBOUNDED,
    Solver,
)
from nlmeval.engine.native.frames import LaneArray
from nlmeval.engine.native.lanes import anywhere, call, compiled, greater, where

_HUGE = 1e100  # a closed form gives more than this where nothing is eliminated


@compiled
def starting_point(solver: Solver) -> LaneArray:
    """Return where the amounts are kept from which SS 3 starts its search."""
    return steady_vector(solver, GUESS)


@compiled
def set_aside(solver: Solver) -> None:
    """Keep the present amounts and the model's initial ones. An exact method then solves an interval from nothing."""
    n = solver.model.n_compartments
    baseline = steady_vector(solver, BASELINE)
    copy(solver.amounts, steady_vector(solver, PRESENT), n)
    copy(solver.peak, steady_vector(solver, PRESENT_PEAK), n)
    call(solver.model.initial, (solver.values, solver.amounts, baseline))
    for i in range(n):
        baseline[i] *= solver.on[i]
        if not solver.is_ode:
            solver.amounts[i] = 0.0


@compiled
def sum_intervals(solver: Solver, interval: float) -> None:
    """Have the exact method sum what is left of all earlier intervals, if each gave the present amounts."""
    solver.clock[SPAN] = interval
    solver.summing = 1
    call(solver.model.advance, (solver,))
    solver.summing = 0
    if solver.needs_search:
        return
    for i in range(solver.model.n_compartments):
        steady_vector(solver, GUESS)[i] = solver.amounts[i]
        solver.growth[i] = where(solver.amounts[i] > _HUGE, 1.0, solver.growth[i])


@compiled
def take_back(solver: Solver, record: int) -> None:
    """Add the amounts that were set aside to the record's steady state."""
    present = steady_vector(solver, PRESENT)
    baseline = steady_vector(solver, BASELINE)
    # What the body makes by itself is in both terms of SS 2. NONMEM counts it twice.
    counts_twice = solver.model.nonmem_rules and solver.records.steady_state[record] == ADDED_STEADY_STATE
    for i in range(solver.model.n_compartments):
        kept = present[i] if counts_twice and solver.model.settling[i] else present[i] - baseline[i]
        solver.amounts[i] = kept + steady_vector(solver, GUESS)[i]
        solver.peak[i] = greater(abs(solver.amounts[i]), steady_vector(solver, PRESENT_PEAK)[i])
        solver.any_growth |= anywhere(~(solver.growth[i] <= 0.0))
        if anywhere(solver.growth[i] > 0.0):
            note_reason(solver, UNBOUNDED)


@compiled
def add_steady_state(solver: Solver, record: int) -> None:
    """Add the steady state of the newest train, which is the record's. Other trains wait meanwhile."""
    time = solver.records.time[record]
    doses = train(solver, solver.n_trains - 1)

    # The search disturbs these, so they are put back afterwards.
    count = doses[COUNT]
    record_time = solver.values[TIME]
    history_size = FIRST_HISTORY + solver.model.n_histories * HISTORY_SIZE
    if solver.model.forget_doses:
        copy(solver.history, solver.kept_history, history_size)
        call(solver.model.forget_doses, (solver,))
    note_step(solver, SET_ASIDE, record, 0.0, 0.0)
    set_aside(solver)

    doses[COUNT] = math.inf
    solver.first_train = solver.n_trains - 1
    solver.seeking = 1
    solver.needs_search = solver.is_ode
    if not solver.needs_search:
        one_interval(solver, doses, time)
        note_step(solver, SUM_INTERVALS, record, doses[INTERVAL][0], 0.0)
        sum_intervals(solver, doses[INTERVAL][0])
    if solver.needs_search:
        solver.schedule.is_open = 0
        call(solver.model.settle, (solver,))
        solver.needs_search = 0

    take_back(solver, record)
    if solver.model.forget_doses:
        copy(solver.kept_history, solver.history, history_size)
        call(solver.model.setup, (solver.values, solver.amounts, solver.results))
        solver.stale = 1
    rewind(solver, doses, time)
    doses[COUNT] = count
    solver.values[TIME] = record_time
    solver.first_train = 0
    solver.seeking = 0
