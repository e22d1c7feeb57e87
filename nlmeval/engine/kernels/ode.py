"""The amounts of an ODE system, advanced over a span in which no dose starts or ends."""

from nlmeval.engine.kernels.common import copy, fail, finite, largest
from nlmeval.engine.kernels.ode_bounds import next_switch
from nlmeval.engine.kernels.ode_errors import lift_floor_limits, limit_floors
from nlmeval.engine.kernels.ode_singular import cross_singular_start, refuse_singular_end
from nlmeval.engine.kernels.ode_space import FORESEEN, LEEWAY, NEGLECTED, SPAN_AMOUNTS, SPAN_PEAK, resolution, vector
from nlmeval.engine.kernels.ode_stepping import integrate
from nlmeval.engine.kernels.trains import history_of
from nlmeval.engine.layout import (
    ARRIVAL,
    AT_ZERO,
    BEGINNING,
    GAIN,
    INFLOW,
    INTERVAL,
    NOW,
    ORIGIN,
    PACE,
    SINCE_DOSE,
    SOLVER_GAVE_UP,
    SPAN,
    START,
    STARTED,
    TIME_PACE,
    TRAIN_SIZE,
    UNDECIDED_SWITCH,
    Solver,
)
from nlmeval.engine.native.lanes import after, anywhere, compiled, greater, inlined, lesser, splat, where

_PATIENCE = 20_000  # steps without real progress, after which a lane is given up
_PATIENCE_WHEN_REFINING = 1_000  # less, since an amount that is mere rounding noise can never be refined
_MOST_REFINEMENTS = 25  # each lowers a floor by eleven orders of magnitude, if the amount is still unseen
_MOST_SWITCHES = 1_000_000  # in a span: those of a daily window over a century, in every lane
_MOST_SWITCHES_AT_ONCE = 10_000  # a condition that stays undecided for longer will never be decided

# In resolutions of time.
_MARGIN = 2.0  # on both sides of a switch, so that no stage's time is rounded across it
_INSTANT = 16.0  # nothing happens in so short a stretch


@inlined
def _set_clock(solver: Solver, longest: float) -> None:
    """Set each lane's pace, and the times that its equations read."""
    clock = solver.clock
    clock[PACE] = clock[TIME_PACE] = clock[SPAN] / longest
    clock[BEGINNING] = clock[NOW]
    if solver.steady_time == SINCE_DOSE:
        doses = after(solver.trains, solver.first_train * TRAIN_SIZE)
        last_dose = doses[START] + (doses[STARTED] - 1.0) * doses[INTERVAL]
        clock[BEGINNING] = greater(clock[NOW] - last_dose, 0.0)
    elif solver.steady_time == AT_ZERO:
        clock[BEGINNING] = clock[TIME_PACE] = 0.0
    for position in range(solver.model.n_histories):
        history = history_of(solver, position)
        # The clock may have gone back by a rounding error since the dose.
        history[ORIGIN] = splat(0.0) if solver.steady_time == SINCE_DOSE else lesser(history[ARRIVAL], clock[NOW])


@inlined
def _set_gain(solver: Solver, longest: float) -> None:
    """Hold still the compartments that are off, and the lanes that wait for others, perhaps at an infinite slope."""
    solver.has_gain = solver.any_off
    if solver.any_off or solver.model.has_bounds:
        is_moving = solver.clock[SPAN] > _INSTANT * resolution(solver, longest)
        solver.has_gain |= anywhere(~is_moving)
        for i in range(solver.model.n_compartments):
            vector(solver, GAIN)[i] = where(is_moving, solver.on[i], 0.0)
    else:
        copy(solver.on, vector(solver, GAIN), solver.model.n_compartments)


@compiled
def _solve_span(solver: Solver, longest: float) -> None:
    """Go from one switch in time to the next."""
    if solver.model.has_bounds:  # otherwise these are always zero
        for i in range(solver.model.n_compartments):
            vector(solver, NEGLECTED)[i] = vector(solver, LEEWAY)[i] = vector(solver, FORESEEN)[i] = 0.0
    if not solver.model.kinetics_use_time:
        integrate(solver, 0.0, longest)
        return
    shortest = resolution(solver, longest)
    origin = done = 0.0
    at_once = 0
    for _ in range(_MOST_SWITCHES):
        end = resume = longest
        if solver.model.has_time_switches:
            end, resume = next_switch(solver, done, longest)
        switch = 0.5 * (end + resume)
        if end < longest:
            end -= _MARGIN * shortest
            resume += _MARGIN * shortest
        at_once += 1
        if end - done > _INSTANT * shortest:
            integrate(solver, cross_singular_start(solver, origin, done, end), end)
            refuse_singular_end(solver, end - done, resume - end)
            at_once = 0
        origin = switch
        done = resume
        if done >= longest:
            return
        if at_once > _MOST_SWITCHES_AT_ONCE:
            break
    fail(solver, finite(solver.clock[PACE]), UNDECIDED_SWITCH)


@compiled
def _solve_again(solver: Solver, longest: float, patience: int) -> None:
    n = solver.model.n_compartments
    copy(vector(solver, SPAN_AMOUNTS), solver.amounts, n)
    copy(vector(solver, SPAN_PEAK), solver.peak, n)
    solver.area[0] = solver.area[1]
    solver.patience = patience
    _solve_span(solver, longest)


@compiled
def _refine(solver: Solver, longest: float, hid_input: bool) -> None:
    """Solve the span again, until no amount is below its floor.

    If that cannot be done, the small amount is a difference of large ones that is lost in their rounding. Then the
    first solution stands, unless it may have missed an input.
    """
    broken = solver.broken[0]
    failure = solver.failure
    failed_record = solver.failed_record
    must_succeed = hid_input and solver.model.kinetics_use_time != 0
    for _ in range(_MOST_REFINEMENTS):
        _solve_again(solver, longest, _PATIENCE if must_succeed else _PATIENCE_WHEN_REFINING)
        if anywhere(finite(broken) & ~finite(solver.broken[0])) and not must_succeed:
            solver.broken[0] = broken
            solver.failure = failure
            solver.failed_record = failed_record
            solver.is_noisy = 1
            lift_floor_limits(solver)
            _solve_again(solver, longest, _PATIENCE)
            return
        too_high, _ = limit_floors(solver)
        if not too_high:
            return
    fail(solver, finite(broken), SOLVER_GAVE_UP)


def advance(solver: Solver) -> None:
    """Advance the amounts by the span on the solver's clock."""
    n = solver.model.n_compartments
    longest = largest(solver.clock[SPAN])
    _set_clock(solver, longest)
    _set_gain(solver, longest)
    copy(solver.inflow, vector(solver, INFLOW), n)
    copy(solver.amounts, vector(solver, SPAN_AMOUNTS), n)
    copy(solver.peak, vector(solver, SPAN_PEAK), n)
    solver.area[1] = solver.area[0]
    solver.patience = _PATIENCE
    lift_floor_limits(solver)
    _solve_span(solver, longest)
    too_high, hid_input = limit_floors(solver)
    if too_high and (hid_input or not solver.is_noisy):
        _refine(solver, longest, hid_input)
