"""What a solve does to the amounts, written down so that the job's other draws need not work it out again.

Unless a lag or a duration is random, every draw has the same doses at the same times. The first solve of a job then
lists its steps, and `events` follows that list for the others. A solve that meets anything unusual leaves no list.
"""

from nlmeval.engine.layout import BOLUS, DURATION, GIVE, MOVE, NOW, RECORD, SPAN, Solver
from nlmeval.engine.native.frames import LaneArray
from nlmeval.engine.native.lanes import compiled, inlined


@inlined
def is_scheduled(solver: Solver) -> bool:
    """Say whether the steps are those of the present job, with its present parameters."""
    schedule = solver.schedule
    is_same = schedule.first == solver.first and schedule.last == solver.last and schedule.cutoff == solver.cutoff
    for i in range(schedule.n_parameters):
        is_same &= schedule.parameters[i] == solver.parameters[schedule.parameter_places[i]]
    return is_same and schedule.is_complete != 0


@inlined
def open_schedule(solver: Solver) -> None:
    """Start the present job's list."""
    schedule = solver.schedule
    schedule.first = solver.first
    schedule.last = solver.last
    schedule.cutoff = solver.cutoff
    for i in range(schedule.n_parameters):
        schedule.parameters[i] = solver.parameters[schedule.parameter_places[i]]
    schedule.n_steps = 0
    schedule.is_open = schedule.most_steps > 0


@inlined
def close_schedule(solver: Solver) -> None:
    """End the list. The clock of a lane that has failed cannot be trusted."""
    schedule = solver.schedule
    schedule.is_complete = schedule.is_open and not solver.failure and not solver.any_brief
    schedule.is_open = 0


@inlined
def note_step(solver: Solver, kind: int, target: int, size: float, rate: float) -> None:
    """Add a step, if a list is being written."""
    schedule = solver.schedule
    if schedule.is_open:
        step = schedule.n_steps
        schedule.kind[step] = kind
        schedule.target[step] = target
        schedule.size[step] = size
        schedule.rate[step] = rate
        schedule.start[step] = solver.clock[NOW][0]
        schedule.n_steps += 1
        schedule.is_open = schedule.n_steps < schedule.most_steps


@compiled
def note_move(solver: Solver, kind: int, span: float) -> None:
    """Add the passing of time, during which at most one compartment may be infused."""
    infused = 0
    for i in range(1, solver.model.n_compartments):
        if solver.inflow[i][0] != 0.0:
            solver.schedule.is_open &= solver.inflow[infused][0] == 0.0
            infused = i
    note_step(solver, kind, infused, span, solver.inflow[infused][0])


@compiled
def note_start(solver: Solver, doses: LaneArray) -> None:
    """Add a train's next dose, if it is a bolus. A random size is computed anew, which needs its record's inputs."""
    if doses[DURATION][0] > 0.0:
        return
    record = int(doses[RECORD][0])
    if solver.schedule.has_random_sizes:
        is_own_row = record <= solver.last  # the further shares of a divided dose have no inputs
        solver.schedule.is_open &= is_own_row and solver.records.stretch[record] == solver.stretch
    note_step(solver, GIVE, record, doses[BOLUS][0], 0.0)


@inlined
def begin_move(solver: Solver) -> None:
    """Set the span and the inflow of the present step."""
    schedule = solver.schedule
    solver.clock[SPAN] = schedule.size[schedule.step]
    solver.inflow[schedule.target[schedule.step]] = schedule.rate[schedule.step]


@inlined
def end_move(solver: Solver) -> None:
    """Stop the inflow of the present step."""
    solver.inflow[solver.schedule.target[solver.schedule.step]] = 0.0


@inlined
def run_on(solver: Solver) -> bool:
    """After a move, begin the next one, unless more than a known bolus comes first. Say whether it has begun.

    This spares a call for each move, which is about a fifth of a solve with many doses.
    """
    schedule = solver.schedule
    if not schedule.may_run_on:
        return False
    step = schedule.step + 1
    has_bolus = step < schedule.n_steps and schedule.kind[step] == GIVE and not schedule.has_random_sizes
    if step + has_bolus == schedule.n_steps or schedule.kind[step + has_bolus] != MOVE:
        return False
    if has_bolus:
        solver.amounts[solver.records.compartment[schedule.target[step]]] += schedule.size[step]
    end_move(solver)
    schedule.step = step + has_bolus
    begin_move(solver)
    return True
