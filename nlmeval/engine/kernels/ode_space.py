"""The ODE solver's scratch space, its clock and its slopes.

Progress is counted in the time of the lane with the longest span. The others go at a slower pace, so that all arrive
together.
"""

import sys

from nlmeval.engine.kernels.common import largest
from nlmeval.engine.layout import (
    BEGINNING,
    COARSE_ERROR,
    EXTRAPOLATIONS,
    GAIN,
    ODE_SCRATCH_VECTORS,
    TIME,
    TIME_PACE,
    Solver,
)
from nlmeval.engine.native.frames import LaneArray, Lanes
from nlmeval.engine.native.lanes import after, call, compiled, inlined, where

EPSILON = sys.float_info.epsilon

# Vectors in the scratch space, after those of `layout`. The matrices follow the last vector.
(
    INCREMENT,
    TIME_DERIVATIVE,
    ALLOWED,  # the error that a step may make
    FLOOR_LIMIT,  # see `ode_errors`, also for the next three
    FORESEEN,
    NEGLECTED,
    LEEWAY,
    SPAN_AMOUNTS,  # the amounts and their peaks as the span began
    SPAN_PEAK,
    KEPT_TRIAL,  # an accepted step's results, while shorter ones are taken
    KEPT_SLOPE,
    FIRST_CROSSING,  # of the implicit method, which has one for each of its EXTRAPOLATIONS
) = range(COARSE_ERROR + 1, ODE_SCRATCH_VECTORS - EXTRAPOLATIONS + 1)


@inlined
def vector(solver: Solver, which: int) -> LaneArray:
    """Return one of the vectors in the scratch space."""
    return after(solver.scratch, which * solver.model.n_compartments)


@inlined
def time_at(solver: Solver, done: float) -> Lanes:
    """Return the `t` that the equations read when so much of the span is done."""
    return solver.clock[BEGINNING] + done * solver.clock[TIME_PACE]


@compiled
def resolution(solver: Solver, done: float) -> float:
    """Return the least progress that the rounding of time does not hide, when so much of the span is done."""
    return EPSILON * (largest(abs(solver.clock[BEGINNING])) + done)


@inlined
def find_derivatives(solver: Solver, time: Lanes, amounts: LaneArray, derivatives: LaneArray) -> None:
    """Compute the model's derivatives."""
    solver.values[TIME] = time
    call(solver.model.kinetics, (solver.values, amounts, derivatives))


@inlined
def add_infusions(solver: Solver, derivatives: LaneArray, slope: LaneArray, n: int) -> None:
    """Make a slope of the derivatives and the running infusions."""
    inflow = solver.inflow
    for i in range(n):
        slope[i] = derivatives[i] + inflow[i]
    if solver.has_gain:
        gain = vector(solver, GAIN)
        for i in range(n):
            slope[i] = where(gain[i] > 0.0, gain[i] * slope[i], 0.0)


@compiled
def find_slope(solver: Solver, time: Lanes, amounts: LaneArray, slope: LaneArray) -> None:
    """Fill `slope` with the model's derivatives plus the running infusions."""
    find_derivatives(solver, time, amounts, slope)
    add_infusions(solver, slope, slope, solver.model.n_compartments)
