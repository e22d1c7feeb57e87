"""The error that a step may make in each amount.

Units are unknown, and may differ between compartments, so there is no absolute tolerance. But an amount that rises
from zero has no relative precision at first. It borrows a floor from the largest amount in the system, present or
FORESEEN. If it ends the span still below that floor, the floor is limited (FLOOR_LIMIT) and the span solved again.
"""

import math

from nlmeval.engine.kernels.common import finite
from nlmeval.engine.kernels.ode_bounds import bound_amount, bound_slopes, bound_time, bound_trial_step, slope_bound
from nlmeval.engine.kernels.ode_space import ALLOWED, EPSILON, FLOOR_LIMIT, FORESEEN, LEEWAY, NEGLECTED, vector
from nlmeval.engine.layout import DOUBT, END_SLOPE, START_SLOPE, TRIAL, VARIATION, Solver
from nlmeval.engine.native.frames import Lanes
from nlmeval.engine.native.lanes import anywhere, compiled, greater, inlined, lesser, splat, where

# Where an amount is too small for a relative error, these shares of a larger amount stand in for it.
_DEPOT_FLOOR = 0.3  # of its own peak: what is left in an emptied depot hardly matters to the rest
_WASHED_OUT = 0.03  # once an observed amount is below this share of its peak, the depots' floor falls with it
_RISING_FLOOR = 1e-9  # of the largest amount, for one that rises from zero
_FORESEEN_WEIGHT = 1e4  # lifts that floor clear of the rounding errors of an input
_FALLING_FLOOR = 1e-30  # of its own peak: so small that a level stays accurate far into the washout
_NOISE_FLOOR = 1e-5  # instead, if steps crawl: an input that fades by cancellation ends as rounding noise
_OWN_FLOOR = 1e-3  # of what it rose to, when the span is solved again; that first value may be rough
_NOTHING = 1e-200  # the least floor, since errors are divided by what is allowed

_TIME_ROUNDINGS = 8.0  # a stage's time is off by about one, and the error estimate magnifies that
_MOST_LOST_TO_ROUNDING = 1e-6  # of an amount's scale, in one step; a slope that is steeper than that is refused
_AT_THRESHOLD = 1e-12  # of its peak: an amount this close to a switch is about to turn it


@inlined
def scale_of(solver: Solver, compartment: int) -> Lanes:
    """Return the size of a compartment's amount: the largest that it has been, or is foreseen to be."""
    so_far = greater(abs(solver.amounts[compartment]), solver.peak[compartment])
    return greater(vector(solver, FORESEEN)[compartment], so_far)


@inlined
def _lendable(solver: Solver, compartment: int) -> Lanes:
    """Return the size from which a compartment lends the others their floor."""
    return greater(_FORESEEN_WEIGHT * vector(solver, FORESEEN)[compartment], solver.peak[compartment])


@inlined
def set_allowed_errors(solver: Solver, time: Lanes, elapsed: Lanes, h: Lanes) -> Lanes:
    """Set each amount's ALLOWED error in the step just tried. Return what it may have missed, as a multiple of that."""
    n = solver.model.n_compartments
    trial = vector(solver, TRIAL)
    allowed = vector(solver, ALLOWED)
    overall = splat(0.0)
    depot_floor = splat(_DEPOT_FLOOR)
    falling_floor = _NOISE_FLOOR if solver.is_crawling else _FALLING_FLOOR
    for i in range(n):
        solver.peak[i] = greater(abs(solver.amounts[i]), solver.peak[i])
        if not solver.model.feeding[i] and anywhere(abs(solver.amounts[i]) < _WASHED_OUT * solver.peak[i]):
            share_left = abs(solver.amounts[i]) / solver.peak[i]
            depot_floor = lesser(_DEPOT_FLOOR / _WASHED_OUT * share_left + falling_floor, depot_floor)
        overall = greater(_lendable(solver, i), greater(abs(trial[i]), overall))
    for i in range(n):
        borrowed = lesser(_RISING_FLOOR * overall, vector(solver, FLOOR_LIMIT)[i])
        is_rising = (2.0 * abs(solver.amounts[i]) >= solver.peak[i]) | (solver.peak[i] < borrowed)
        peak_share = depot_floor if solver.model.feeding[i] else splat(falling_floor)
        floor = peak_share * solver.peak[i] + where(is_rising, borrowed, 0.0) + _NOTHING
        size = greater(abs(solver.amounts[i]), abs(trial[i]))
        allowed[i] = solver.tolerance * (size + floor)
    return _allow_for_bounds(solver, time, elapsed, h) if solver.model.has_bounds else splat(0.0)


@compiled
def _allow_for_bounds(solver: Solver, time: Lanes, elapsed: Lanes, h: Lanes) -> Lanes:
    """Allow what the rounding of time does to a steep slope, and what a switch does as it turns."""
    allowed = vector(solver, ALLOWED)
    bound_trial_step(solver, time, elapsed, h)
    blur = _TIME_ROUNDINGS * EPSILON * greater(abs(time), abs(time + elapsed))
    missed = splat(0.0)
    for i in range(solver.model.n_compartments):
        seen = abs(vector(solver, END_SLOPE)[i] - vector(solver, START_SLOPE)[i])
        rounded = blur * (slope_bound(solver, i, VARIATION) + seen)
        allowed[i] += lesser(rounded, _MOST_LOST_TO_ROUNDING * scale_of(solver, i)) + vector(solver, LEEWAY)[i]
        missed += h * slope_bound(solver, i, DOUBT) / allowed[i]
    return missed


@compiled
def note_accepted(solver: Solver, h: Lanes) -> None:
    """Add what the step may have missed to what has been NEGLECTED, and withdraw its LEEWAY."""
    for i in range(solver.model.n_compartments):
        vector(solver, NEGLECTED)[i] += h * slope_bound(solver, i, DOUBT)
        vector(solver, LEEWAY)[i] = 0.0


@compiled
def give_leeway(solver: Solver, time: Lanes, shortest: float, slack: float) -> bool:
    """If a switch on amounts is about to turn, let the next step misplace it by `slack` in time, and return True.

    No step across it could keep the relative precision of an amount that it starts, such as a time above a threshold.
    """
    n = solver.model.n_compartments
    bound_time(solver, time, time)
    for i in range(n):
        next_moment = _TIME_ROUNDINGS * shortest * abs(vector(solver, START_SLOPE)[i])
        margin = _AT_THRESHOLD * solver.peak[i] + next_moment + _NOTHING
        bound_amount(solver, i, solver.amounts[i] - margin, solver.amounts[i] + margin)
    bound_slopes(solver)
    found = False
    for i in range(n):
        jump = slope_bound(solver, i, DOUBT)
        vector(solver, LEEWAY)[i] = where(finite(jump), slack * jump, 0.0)
        found |= anywhere(jump > 0.0)
    return found


@inlined
def lift_floor_limits(solver: Solver) -> None:
    """Let every amount borrow its floor."""
    for i in range(solver.model.n_compartments):
        vector(solver, FLOOR_LIMIT)[i] = math.inf


@inlined
def limit_floors(solver: Solver) -> tuple[bool, bool]:
    """Limit the floors that were too high. Say whether any was, and whether it may have hidden an input."""
    n = solver.model.n_compartments
    overall = splat(0.0)
    for i in range(n):
        overall = greater(greater(_lendable(solver, i), abs(solver.amounts[i])), overall)
    too_high = False
    hid_input = False
    for i in range(n):
        neglected = vector(solver, NEGLECTED)[i]
        reached = greater(abs(solver.amounts[i]), solver.peak[i])
        size = where(reached > 0.0, reached, neglected)
        limit = vector(solver, FLOOR_LIMIT)[i]
        borrowed = lesser(_RISING_FLOOR * overall, limit)
        is_coarse = (size > 0.0) & (borrowed > size + _NOTHING) & finite(solver.broken[0])
        vector(solver, FLOOR_LIMIT)[i] = where(is_coarse, _OWN_FLOOR * size, limit)
        too_high |= anywhere(is_coarse)
        hid_input |= anywhere(is_coarse & (neglected > reached))
    return too_high, hid_input
