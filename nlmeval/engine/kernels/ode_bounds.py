"""Bounds on the slopes over an interval of time, and what the solver learns from them. See `emitters.doubt`."""

from nlmeval.engine.kernels.common import fail, finite
from nlmeval.engine.kernels.ode_space import FORESEEN, INCREMENT, resolution, time_at, vector
from nlmeval.engine.layout import (
    DOUBT,
    END_SLOPE,
    FIRST_AMOUNT_BOUND,
    GAIN,
    PACE,
    SLOPE_BOUNDS_SIZE,
    START_SLOPE,
    TIME,
    TIME_BOUND,
    TRIAL,
    UNDECIDED_SWITCH,
    Solver,
)
from nlmeval.engine.native.frames import Lanes
from nlmeval.engine.native.lanes import anywhere, call, compiled, greater, inlined, lesser, splat, where

_MOST_TESTS = 1_000_000  # to find one switch: ordinarily a hundred, but far more where a condition only just holds
_MOST_HALVINGS = 50  # by then an interval is as short as time can be


@inlined
def bound_time(solver: Solver, low: Lanes, high: Lanes) -> None:
    """Set the interval of time over which the slopes will be bounded."""
    solver.box[TIME_BOUND] = low
    solver.box[TIME_BOUND + 1] = high


@inlined
def bound_amount(solver: Solver, compartment: int, low: Lanes, high: Lanes) -> None:
    """Set the interval in which an amount will be taken to lie."""
    solver.box[FIRST_AMOUNT_BOUND + 2 * compartment] = low
    solver.box[FIRST_AMOUNT_BOUND + 2 * compartment + 1] = high


@inlined
def slope_bound(solver: Solver, compartment: int, which: int) -> Lanes:
    """Return the VARIATION or the DOUBT of a slope, after `bound_slopes`."""
    is_moving = vector(solver, GAIN)[compartment] > 0.0
    return where(is_moving, solver.results[SLOPE_BOUNDS_SIZE * compartment + which], 0.0)


@inlined
def bound_slopes(solver: Solver) -> None:
    """Bound the slopes over the intervals that have been set."""
    call(solver.model.slope_bounds, (solver.values, solver.box, solver.results))


@compiled
def bound_trial_step(solver: Solver, time: Lanes, elapsed: Lanes, h: Lanes) -> None:
    """Bound the slopes over the step that has just been tried.

    The cubic that has an amount's values and slopes at both ends lies between its four Bézier control points.
    """
    bound_time(solver, time, time + elapsed)
    for i in range(solver.model.n_compartments):
        start = solver.amounts[i]
        end = vector(solver, TRIAL)[i]
        leaving = start + h * vector(solver, START_SLOPE)[i] * (1 / 3)
        arriving = end - h * vector(solver, END_SLOPE)[i] * (1 / 3)
        low = lesser(lesser(start, end), lesser(leaving, arriving))
        high = greater(greater(start, end), greater(leaving, arriving))
        bound_amount(solver, i, low, high)
    bound_slopes(solver)


@compiled
def _switching(solver: Solver, low: float, high: float) -> Lanes:
    """Return 1 in the lanes in which a switch in time may turn during this part of the span, and 0 in the others."""
    bound_time(solver, time_at(solver, low), time_at(solver, high))
    call(solver.model.switches, (solver.values, solver.box, solver.results))
    return where(finite(solver.broken[0]), solver.results[0], 0.0)


@compiled
def next_switch(solver: Solver, done: float, end: float) -> tuple[float, float]:
    """Bracket the first switch in time, such as the start of dialysis. Without one, give `end` twice.

    Intervals are halved until they are either proved free of switches or as short as time can be, so no window is
    missed, however brief.
    """
    shortest = resolution(solver, end)
    low, high = done, end
    for _ in range(_MOST_TESTS):
        if solver.abandoned[0]:
            return end, end
        if not anywhere(_switching(solver, low, high) > 0.0):
            if high >= end:
                return end, end
            low, high = high, min(high + 2.0 * (high - low), end)
        elif high - low <= shortest:
            return low, high
        else:
            high = 0.5 * (low + high)
    fail(solver, _switching(solver, low, end) > 0.0, UNDECIDED_SWITCH)
    return end, end


@compiled
def _total_doubt(solver: Solver, low: Lanes, high: Lanes) -> Lanes:
    bound_time(solver, low, high)
    bound_slopes(solver)
    doubt = splat(0.0)
    for i in range(solver.model.n_compartments):
        doubt += slope_bound(solver, i, DOUBT)
    return doubt


@compiled
def look_ahead(solver: Solver, done: float, end: float, finest: float) -> None:
    """Estimate the largest amounts that inputs will bring before `end`, which gives an empty system a scale.

    The search keeps to the half of the interval that could hide more, until that is no longer than `finest`.
    """
    n = solver.model.n_compartments
    foreseen = vector(solver, FORESEEN)
    scales = vector(solver, INCREMENT)
    for i in range(n):
        bound_amount(solver, i, solver.amounts[i], solver.amounts[i])
    low = time_at(solver, done)
    high = time_at(solver, end)
    length = end - done
    for _ in range(_MOST_HALVINGS):
        middle = 0.5 * (low + high)
        solver.values[TIME] = middle
        call(solver.model.slope_scales, (solver.values, solver.amounts, scales))
        for i in range(n):
            brought = scales[i] * solver.on[i] * length * solver.clock[PACE]
            foreseen[i] = greater(where(finite(brought), brought, 0.0), foreseen[i])
        earlier = _total_doubt(solver, low, middle)
        later = _total_doubt(solver, middle, high)
        length *= 0.5
        if length <= finest or not anywhere(earlier + later > 0.0):
            return
        low = where(later > earlier, middle, low)
        high = where(later > earlier, high, middle)
