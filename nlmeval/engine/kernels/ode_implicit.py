"""One step of a stiff system, which takes and gives the same as one of `ode_steps`.

The method is extrapolation of the linearly implicit Euler method (Hairer and Wanner, Solving Ordinary Differential
Equations II, 2nd edition, §IV.9). The step is crossed in 1, 2, 3... substeps of length k, each of which solves
(I − kJ) Δ = k (f + k ∂f/∂t). A polynomial through the results extrapolates them to k = 0, and the error is the
difference that the coarsest makes.
"""

import math

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.engine.kernels.common import copy, factorise, substitute
from nlmeval.engine.kernels.ode_errors import set_allowed_errors
from nlmeval.engine.kernels.ode_space import (
    ALLOWED,
    FIRST_CROSSING,
    INCREMENT,
    TIME_DERIVATIVE,
    add_infusions,
    find_derivatives,
    find_slope,
    vector,
)
from nlmeval.engine.layout import (
    END_SLOPE,
    EXTRAPOLATIONS,
    ODE_SCRATCH_VECTORS,
    STAGE_POINT,
    START_SLOPE,
    TRIAL,
    Solver,
)
from nlmeval.engine.native.frames import LaneArray, Lanes
from nlmeval.engine.native.lanes import after, compiled, greater, inlined, splat, temporary, where

_AMOUNT_NUDGE = 1e-7  # for finite differences: near the square root of the machine's precision
_TIME_NUDGE = 1e-4  # of the step
_LEAST_COUNTED = 0.01  # of an error that dies away unseen, since a record may change the rates before it has


def _weights(counts: range) -> Floats:
    """Return Lagrange's weights at k = 0, for crossings in so many substeps."""
    return np.array([math.prod(count / (count - other) for other in counts if other != count) for count in counts])


_SUBSTEPS = range(1, EXTRAPOLATIONS + 1)
_SHARES = 1.0 / np.array(_SUBSTEPS)
_WEIGHTS = _weights(_SUBSTEPS)
_ERROR_WEIGHTS = _WEIGHTS - np.append(0.0, _weights(_SUBSTEPS[1:]))


@inlined
def _crossing(solver: Solver, row: int, n: int) -> LaneArray:
    """Return the amounts of the crossing in row + 1 substeps."""
    return after(solver.scratch, (FIRST_CROSSING + row) * n)


@inlined
def _factors(solver: Solver, row: int, n: int) -> LaneArray:
    """Return the factors of that crossing's I − kJ. The Jacobian stands in the place of one more."""
    return after(solver.scratch, (ODE_SCRATCH_VECTORS + row * (n + 1)) * n)


@inlined
def _derivatives(solver: Solver, row: int, n: int) -> LaneArray:
    return after(_factors(solver, row, n), n * n)


@inlined
def _linearise(solver: Solver, time: Lanes, elapsed: Lanes, h: Lanes, n: int) -> None:
    """Differentiate the slope by each amount and by time, with forward differences."""
    jacobian = _factors(solver, EXTRAPOLATIONS, n)
    slope = vector(solver, START_SLOPE)
    point = vector(solver, TRIAL)
    nudged_slope = vector(solver, INCREMENT)
    time_derivative = vector(solver, TIME_DERIVATIVE)
    for i in range(n):
        point[i] = solver.amounts[i]
        time_derivative[i] = 0.0
    for j in range(n):
        # The smaller terms give an amount of zero a nudge too: from its coming change, its peak, or failing those.
        size = abs(point[j]) + abs(h * slope[j]) * 1e-3
        nudge = _AMOUNT_NUDGE * size + 1e-12 * solver.peak[j] + 1e-30
        point[j] += nudge
        find_derivatives(solver, time, point, nudged_slope)
        add_infusions(solver, nudged_slope, nudged_slope, n)
        point[j] = solver.amounts[j]
        for i in range(n):
            jacobian[i * n + j] = (nudged_slope[i] - slope[i]) * (1.0 / nudge)
    if solver.model.kinetics_use_time:
        later = time + _TIME_NUDGE * elapsed
        find_slope(solver, later, point, nudged_slope)
        for i in range(n):
            time_derivative[i] = where(later > time, (nudged_slope[i] - slope[i]) / (later - time), 0.0)


@inlined
def _take_substep(solver: Solver, row: int, h: Lanes, slope: LaneArray, n: int) -> None:
    substep = h * _SHARES[row]
    time_derivative = vector(solver, TIME_DERIVATIVE)
    change = temporary(vector(solver, INCREMENT), n)
    for i in range(n):
        change[i] = substep * (slope[i] + substep * time_derivative[i])
    substitute(_factors(solver, row, n), change, n)
    point = _crossing(solver, row, n)
    for i in range(n):
        point[i] += change[i]


@inlined
def _begin_crossing(solver: Solver, row: int, h: Lanes, n: int) -> None:
    substep = h * _SHARES[row]
    jacobian = _factors(solver, EXTRAPOLATIONS, n)
    factors = _factors(solver, row, n)
    matrix = temporary(factors, n * n)
    for i in range(n):
        for j in range(n):
            matrix[i * n + j] = (1.0 if i == j else 0.0) - substep * jacobian[i * n + j]
    factorise(matrix, n)
    copy(matrix, factors, n * n)
    copy(solver.amounts, _crossing(solver, row, n), n)


@inlined
def _cross(solver: Solver, time: Lanes, elapsed: Lanes, h: Lanes, n: int) -> None:
    """Make all the crossings. They take their substeps in turn, so that the processor can work on several at once."""
    for row in range(EXTRAPOLATIONS):
        _begin_crossing(solver, row, h, n)
    for row in range(EXTRAPOLATIONS):
        _take_substep(solver, row, h, vector(solver, START_SLOPE), n)
    for taken in range(1, EXTRAPOLATIONS):
        for row in range(taken, EXTRAPOLATIONS):
            then = time + elapsed * (taken * _SHARES[row])
            find_derivatives(solver, then, _crossing(solver, row, n), _derivatives(solver, row, n))
        for row in range(taken, EXTRAPOLATIONS):
            slope = temporary(vector(solver, INCREMENT), n)
            add_infusions(solver, _derivatives(solver, row, n), slope, n)
            _take_substep(solver, row, h, slope, n)


@inlined
def _extrapolate(solver: Solver, n: int) -> None:
    """Fill TRIAL with the amounts for k = 0, and INCREMENT with their error."""
    crossings = _crossing(solver, 0, n)
    for i in range(n):
        finest = crossings[(EXTRAPOLATIONS - 1) * n + i]
        correction = error = splat(0.0)
        for row in range(EXTRAPOLATIONS - 1):
            difference = crossings[row * n + i] - finest
            correction += _WEIGHTS[row] * difference
            error += _ERROR_WEIGHTS[row] * difference
        vector(solver, TRIAL)[i] = finest + correction
        vector(solver, INCREMENT)[i] = error


@inlined
def _attempt(solver: Solver, time: Lanes, elapsed: Lanes, h: Lanes, n: int) -> None:
    _linearise(solver, time, elapsed, h, n)
    _cross(solver, time, elapsed, h, n)
    _extrapolate(solver, n)
    lasting = vector(solver, STAGE_POINT)
    for i in range(n):
        lasting[i] = vector(solver, INCREMENT)[i]
    substitute(_factors(solver, 0, n), lasting, n)


@compiled
def implicit_step(solver: Solver, time: Lanes, elapsed: Lanes, h: Lanes) -> tuple[Lanes, Lanes]:
    """Take a step.

    Most of its error e lies in amounts that return at once to their equilibrium. For one that only the ODEs read, what
    counts is (I − hJ)⁻¹ e, the error as it stands a step later, with what it has done to the others (§IV.8).
    """
    n = solver.model.n_compartments
    if n == 2:  # a constant count lets the compiler unroll the loops
        _attempt(solver, time, elapsed, h, 2)
    elif n == 3:
        _attempt(solver, time, elapsed, h, 3)
    elif n == 4:
        _attempt(solver, time, elapsed, h, 4)
    elif n == 5:
        _attempt(solver, time, elapsed, h, 5)
    else:
        _attempt(solver, time, elapsed, h, n)
    find_slope(solver, time + elapsed, vector(solver, TRIAL), vector(solver, END_SLOPE))
    missed = set_allowed_errors(solver, time, elapsed, h)
    all_are_read = solver.seeking | solver.model.has_amount_switches
    total = splat(0.0)
    for i in range(n):
        error = abs(vector(solver, INCREMENT)[i])
        if not all_are_read:
            counted = error if solver.model.read[i] else _LEAST_COUNTED * error
            error = greater(abs(vector(solver, STAGE_POINT)[i]), counted)
        # Zero times an undefined slope is NaN, which rejects the step.
        total += error / vector(solver, ALLOWED)[i] + 0.0 * vector(solver, END_SLOPE)[i]
    return solver.stiff_error_weight * total, missed
