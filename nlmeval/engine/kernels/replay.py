"""A block of draws, taken through the steps that `schedule` has listed for its job."""

from nlmeval.engine.kernels.doses import size_of_bolus
from nlmeval.engine.kernels.inputs import set_up
from nlmeval.engine.kernels.observation import observe, read_area
from nlmeval.engine.kernels.schedule import begin_move, end_move
from nlmeval.engine.kernels.steady_state import set_aside, sum_intervals, take_back
from nlmeval.engine.kernels.trains import restart
from nlmeval.engine.layout import (
    GIVE,
    MEASURE,
    MOVE,
    NOW,
    OBSERVE,
    READ_AREA,
    RESTART,
    SET_ASIDE,
    TAKE_INPUTS,
    Solver,
)
from nlmeval.engine.native.lanes import anywhere, call, inlined, splat


@inlined
def _give(solver: Solver, record: int, size: float) -> bool:
    """Add a bolus, and say whether its size makes sense in every lane."""
    amount = splat(size)
    if solver.schedule.has_random_sizes:
        amount, valid = size_of_bolus(solver, record)
        if anywhere(~valid):
            return False
    solver.amounts[solver.records.compartment[record]] += amount
    return True


@inlined
def replay(solver: Solver) -> bool:
    """Follow the steps, and say whether all went well. If not, only the records can tell what went wrong, and where."""
    schedule = solver.schedule
    for i in range(solver.model.n_compartments):
        solver.inflow[i] = 0.0
    schedule.step = 0
    while schedule.step < schedule.n_steps:
        step = schedule.step
        kind = schedule.kind[step]
        target = schedule.target[step]
        if kind == MOVE:
            begin_move(solver)
            schedule.may_run_on = 1
            call(solver.model.advance, (solver,))
            schedule.may_run_on = 0
            end_move(solver)
        elif kind == GIVE:
            if not _give(solver, target, schedule.size[step]):
                return False
        elif kind == OBSERVE:
            observe(solver, target)
        elif kind == TAKE_INPUTS:
            set_up(solver, target)
        elif kind == RESTART:
            restart(solver, target)
        elif kind == MEASURE:
            solver.clock[NOW] = schedule.start[step]
            begin_move(solver)
            call(solver.model.move_through_window, (solver,))
            end_move(solver)
        elif kind == READ_AREA:
            read_area(solver, target)
        elif kind == SET_ASIDE:
            set_aside(solver)
        else:
            sum_intervals(solver, schedule.size[step])
            if solver.needs_search:
                return False
            take_back(solver, target)
        schedule.step += 1
    return not solver.failure
