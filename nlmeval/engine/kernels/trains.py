"""Time passing between two records, as doses start and end.

A train is one dose record with the doses that it implies; `layout` lists its fields. Each lane keeps its own clock,
so lags may differ between draws.
"""

import math

from nlmeval.engine.kernels.common import fail, finite
from nlmeval.engine.kernels.schedule import note_move, note_start, note_step
from nlmeval.engine.layout import (
    BEGAN,
    BOLUS,
    COMPARTMENT,
    COUNT,
    DURATION,
    ENDED,
    FIRST_HISTORY,
    HISTORY_SIZE,
    INTERRUPTED,
    INTERVAL,
    MOVE,
    NOW,
    RATE,
    RELATIVE_TIME_RESOLUTION,
    RESTART,
    SLACK,
    SPAN,
    START,
    STARTED,
    TIME_RESOLUTION,
    TRAIN_SIZE,
    WAITING,
    Solver,
)
from nlmeval.engine.native.frames import LaneArray, Lanes, Mask
from nlmeval.engine.native.lanes import after, anywhere, call, compiled, greater, inlined, lesser, splat, where


@compiled
def rounding(time: float) -> float:
    """Return how close two times must be to count as one, so that 0.1 + 0.2 is 0.3."""
    return TIME_RESOLUTION + RELATIVE_TIME_RESOLUTION * abs(time)


@compiled
def train(solver: Solver, index: int) -> LaneArray:
    """Return the fields of one of the solver's trains."""
    return after(solver.trains, index * TRAIN_SIZE)


@compiled
def history_of(solver: Solver, position: int) -> LaneArray:
    """Return the fields of a compartment's latest dose or, one past the last compartment, of the latest of all."""
    return after(solver.history, FIRST_HISTORY + position * HISTORY_SIZE)


@compiled
def restart(solver: Solver, record: int) -> None:
    """Return to the initial amounts, and cancel every pending dose."""
    note_step(solver, RESTART, record, 0.0, 0.0)
    if solver.model.forget_doses:
        call(solver.model.forget_doses, (solver,))
    call(solver.model.initial, (solver.values, solver.amounts, solver.amounts))
    for i in range(solver.model.n_compartments):
        solver.amounts[i] *= solver.on[i]
        solver.peak[i] = solver.growth[i] = 0.0
    solver.any_growth = 0
    solver.n_trains = 0
    solver.clock[NOW] = solver.records.time[record]


@inlined
def next_start(doses: LaneArray, end: float) -> Lanes:
    """Return when the train's next dose starts, or infinity unless that comes before the record at `end`."""
    start = doses[START] + doses[STARTED] * doses[INTERVAL]
    remains = doses[STARTED] < doses[COUNT]
    precedes_record = start <= end + doses[SLACK] * rounding(end)
    return where(remains & precedes_record, start, math.inf)


@inlined
def _next_end(doses: LaneArray) -> Lanes:
    """Return when the train's oldest running infusion ends, or infinity if none is running."""
    running = doses[ENDED] < doses[STARTED]
    end = doses[START] + doses[ENDED] * doses[INTERVAL] + doses[DURATION]
    return where(running, end, math.inf)


@inlined
def switch_on(solver: Solver, compartment: int, lanes: Lanes) -> None:
    """Switch a compartment on in the lanes where `lanes` is 1."""
    if solver.any_off and anywhere(lanes > solver.on[compartment]):
        solver.on[compartment] = greater(lanes, solver.on[compartment])
        solver.stale = 1


@inlined
def start_doses(solver: Solver, doses: LaneArray, starting: Lanes) -> None:
    """Start the train's next dose in the lanes where `starting` is 1, and not where it is 0."""
    compartment = int(doses[COMPARTMENT][0])
    if solver.schedule.is_open and starting[0] > 0.0:
        note_start(solver, doses)
    switch_on(solver, compartment, starting)
    solver.amounts[compartment] += starting * doses[BOLUS]
    doses[BEGAN] = where(starting > 0.0, solver.clock[NOW], doses[BEGAN])
    doses[STARTED] += starting
    doses[ENDED] = where(doses[DURATION] > 0.0, doses[ENDED], doses[STARTED])  # a bolus ends as it starts


@compiled
def _make_up_shortfall(solver: Solver, doses: LaneArray, ending: Mask) -> None:
    """Give what the rounding of time took from an infusion that ends, or take back what it added."""
    ran_alone = ending & (doses[ENDED] + 1.0 >= doses[STARTED])
    shortfall = doses[RATE] * (doses[DURATION] - (solver.clock[NOW] - doses[BEGAN]))
    solver.amounts[int(doses[COMPARTMENT][0])] += where(ran_alone, shortfall, 0.0)


@inlined
def move(solver: Solver, span: Lanes) -> None:
    """Advance the amounts and the clock over a span in which no dose starts or ends."""
    if solver.model.n_compartments and anywhere(span > 0.0):
        if solver.schedule.is_open:
            note_move(solver, MOVE, span[0])
        solver.clock[SPAN] = span
        call(solver.model.advance, (solver,))
    solver.clock[NOW] += span


@compiled
def run_until(solver: Solver, end: float) -> None:
    """Advance to a time, stopping wherever a dose starts or ends on the way."""
    if solver.model.hold_times:
        solver.clock[SPAN] = end - solver.clock[NOW]
        call(solver.model.hold_times, (solver,))
    while True:
        next_event = splat(math.inf)
        for i in range(solver.model.n_compartments):
            solver.inflow[i] = 0.0
        for index in range(solver.first_train, solver.n_trains):
            doses = train(solver, index)
            compartment = int(doses[COMPARTMENT][0])
            solver.inflow[compartment] += doses[RATE] * (doses[STARTED] - doses[ENDED])
            next_event = lesser(lesser(next_start(doses, end), _next_end(doses)), next_event)

        stop = lesser(next_event, end)
        span = greater(stop - solver.clock[NOW], 0.0)
        if solver.model.move_through_window and not solver.seeking:
            solver.clock[SPAN] = span
            call(solver.model.move_through_window, (solver,))
        else:
            move(solver, span)
        solver.clock[NOW] = stop
        if solver.abandoned[0]:
            fail(solver, finite(solver.broken[0]), INTERRUPTED)
            return

        due = lesser(next_event, end + rounding(end))
        if not anywhere(next_event <= due):
            return
        for index in range(solver.first_train, solver.n_trains):
            doses = train(solver, index)
            ending = _next_end(doses) <= due
            if solver.any_brief:
                _make_up_shortfall(solver, doses, ending)
            doses[ENDED] += where(ending, 1.0, 0.0)
            start_doses(solver, doses, where(next_start(doses, end) <= due, 1.0, 0.0))
        if solver.model.note_doses:
            call(solver.model.note_doses, (solver,))


@compiled
def drop_finished(solver: Solver) -> None:
    """Forget the trains whose doses have all ended, in every lane."""
    kept = 0
    for index in range(solver.n_trains):
        doses = train(solver, index)
        if anywhere(doses[ENDED] < doses[COUNT] + doses[WAITING]):
            if kept < index:
                for field in range(TRAIN_SIZE):
                    train(solver, kept)[field] = doses[field]
            kept += 1
    solver.n_trains = kept


@compiled
def bolus_falls_on(solver: Solver, time: float) -> bool:
    """Say whether an additional or lagged bolus is given at this very time, in any lane."""
    for index in range(solver.n_trains):
        doses = train(solver, index)
        # A lagged dose would just have been given; any other would be the next one.
        which = doses[STARTED] - where(doses[SLACK] > 0.0, 1.0, 0.0)
        tied = abs(doses[START] + which * doses[INTERVAL] - time) <= rounding(time)
        exists = (which >= 0.0) & (which < doses[COUNT])
        if anywhere(tied & exists & (doses[BOLUS] > 0.0)):
            return True
    return False
