"""A subject's records, taken in file order. Closed forms and ODEs differ only in how the amounts are advanced."""

import math

from nlmeval.engine.kernels.common import copy
from nlmeval.engine.kernels.doses import add_train, revise_trains, start_unless_lagged
from nlmeval.engine.kernels.inputs import take_inputs
from nlmeval.engine.kernels.observation import observe, read_area
from nlmeval.engine.kernels.replay import replay
from nlmeval.engine.kernels.schedule import close_schedule, is_scheduled, note_step, open_schedule
from nlmeval.engine.kernels.steady_state import add_steady_state, starting_point
from nlmeval.engine.kernels.trains import bolus_falls_on, drop_finished, restart, run_until, switch_on, train
from nlmeval.engine.layout import (
    ADDED_STEADY_STATE,
    COMPARTMENT,
    COUNT,
    DOSE,
    ENDED,
    EXPOSURE,
    FIRST_PARAMETER,
    MRGSOLVE_REPEATS,
    OBSERVE,
    READ_AREA,
    RESET,
    RESET_AND_DOSE,
    SLACK,
    STARTED,
    STEADY_STATE_FROM_HERE,
    WAITING,
    Solver,
)
from nlmeval.engine.native.lanes import anywhere, call, compiled, inlined, splat


@compiled
def _reset(solver: Solver, record: int) -> None:
    """Restart, with each compartment switched on or off as it was at first."""
    solver.stale |= solver.any_off
    solver.any_off = 0
    for i in range(solver.model.n_compartments):
        solver.on[i] = 1 - solver.model.initially_off[i]
        solver.any_off |= solver.model.initially_off[i]
    restart(solver, record)


@compiled
def _switch_off(solver: Solver, compartment: int) -> None:
    """Empty a compartment and cancel the doses into it. Whatever flows into it is lost until it is switched on."""
    solver.amounts[compartment] = solver.peak[compartment] = solver.growth[compartment] = 0.0
    solver.on[compartment] = 0.0
    solver.any_off = 1
    solver.stale = 1
    for index in range(solver.n_trains):
        doses = train(solver, index)
        if int(doses[COMPARTMENT][0]) == compartment:
            doses[COUNT] = doses[ENDED] = doses[STARTED]
            doses[WAITING] = 0.0


@inlined
def _give_share(solver: Solver, row: int) -> None:
    """Add the train of a record's doses into one compartment, and start its first unless that is lagged."""
    records = solver.records
    repeats_by = solver.model.repeats_by
    doses = add_train(solver, row, records.time[row])
    are_alike = repeats_by == 0 or (repeats_by == MRGSOLVE_REPEATS and anywhere(doses[SLACK] > 0.0))
    if not are_alike and doses[COUNT][0] > 1.0:
        doses[WAITING] = doses[COUNT] - 1.0
        doses[COUNT] = 1.0
    if records.steady_state[row]:
        switch_on(solver, records.compartment[row], splat(1.0))
        add_steady_state(solver, row)
    start_unless_lagged(solver, doses)


@compiled
def _give_dose(solver: Solver, record: int) -> None:
    """Give the record's dose to each compartment that has a share of it."""
    records = solver.records
    steady_state = records.steady_state[record]
    if steady_state == STEADY_STATE_FROM_HERE:
        copy(solver.amounts, starting_point(solver), solver.model.n_compartments)
    if steady_state and steady_state != ADDED_STEADY_STATE:
        restart(solver, record)
    row = record
    while True:
        _give_share(solver, row)
        row = records.next_share[row]
        if row == 0:
            return


@compiled
def _observe(solver: Solver, record: int) -> None:
    """Store the record's mean and SD, and then switch a compartment on or off if the record says so."""
    records = solver.records
    if records.evid[record] == EXPOSURE:
        note_step(solver, READ_AREA, record, 0.0, 0.0)
        read_area(solver, record)
        return
    note_step(solver, OBSERVE, record, 0.0, 0.0)
    observe(solver, record)
    switch = records.switch[record]
    if switch < 0:
        _switch_off(solver, -switch - 1)
    elif switch > 0:
        switch_on(solver, switch - 1, splat(1.0))


@inlined
def _begin(solver: Solver) -> None:
    """Forget the last solve."""
    solver.stretch = solver.occasion = -1  # matches no record, so the first one's inputs are read
    solver.failure = 0
    solver.needs_search = 0
    solver.stiff = 0
    solver.is_noisy = 0
    solver.any_brief = 0
    solver.step = math.inf
    solver.broken[0] = 0.0
    solver.area[0] = 0.0
    for i in range(solver.model.n_parameters):
        solver.values[FIRST_PARAMETER + i] = solver.parameters[i]


@compiled
def _follow_records(solver: Solver) -> None:
    records = solver.records
    model = solver.model
    has_window = records.window_end > records.window_start
    for record in range(solver.first, solver.last + 1):
        solver.record = record
        time = records.time[record]
        evid = records.evid[record]
        starts_afresh = record == solver.first or evid >= RESET
        if model.carry_next:
            take_inputs(solver, record)
        # What leads up to a reset matters only to the exposure.
        if not starts_afresh or (record > solver.first and has_window):
            if model.revises_doses:
                revise_trains(solver, time)
                take_inputs(solver, record)
            if model.run_through:
                call(model.run_through, (solver,))
            else:
                run_until(solver, time)
        take_inputs(solver, record)
        if starts_afresh:
            _reset(solver, record)
        if evid != DOSE and evid != RESET_AND_DOSE:
            _observe(solver, record)
            solver.tied[record - solver.first] = bolus_falls_on(solver, time)
        elif model.n_compartments:
            _give_dose(solver, record)
        drop_finished(solver)


def solve(solver: Solver) -> None:
    """Follow one block of draws through the records from `first` to `last`."""
    if is_scheduled(solver) and not solver.abandoned[0]:
        _begin(solver)
        if replay(solver):
            return
    _begin(solver)
    open_schedule(solver)
    _follow_records(solver)
    close_schedule(solver)
