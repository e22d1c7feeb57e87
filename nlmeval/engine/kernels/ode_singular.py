"""A slope that is infinite where a stretch of time begins, as that of a Weibull absorption with a shape below one.

If it goes as (t − t₀)^(b − 1), much can happen before time can be told from t₀: 3% of a dose for b = 0.1. Over a first
sliver of length δ, its integral is δ f(t₀ + δ) / b. So the sliver is solved with the time held at its end, and with
each slope divided by its own b, which is measured from two slopes.
"""

import math

from nlmeval.engine.kernels.common import fail, finite, largest
from nlmeval.engine.kernels.ode_bounds import look_ahead
from nlmeval.engine.kernels.ode_errors import scale_of
from nlmeval.engine.kernels.ode_space import find_slope, resolution, time_at, vector
from nlmeval.engine.kernels.ode_stepping import integrate
from nlmeval.engine.layout import (
    BEGINNING,
    COARSE_ERROR,
    GAIN,
    INFINITE_RATE,
    PACE,
    SPAN,
    STAGE_POINT,
    START_SLOPE,
    TIME_PACE,
    Solver,
)
from nlmeval.engine.native.frames import Lanes
from nlmeval.engine.native.lanes import anywhere, compiled, exp, greater, log, splat, where

_SLIVER = 2.0**20  # resolutions of time: t₀ is known to a millionth of it, and bounded slopes do nothing within it
_INNER = 2.0**-8  # of the sliver: here the power law is checked
_ROUNDING = 16.0  # resolutions: steps can follow a slope that levels off further than this from its pole
_LEAST_SHAPE = 0.01  # a smaller b cannot be told from one whose integral is infinite
_LARGEST_ERROR = 1e-4  # of an amount, if the two measurements of b were both taken at face value
_LARGEST_SKIPPED = 1e-5  # of an amount, in the instant around a switch
_LONG_STRETCH = 1e7  # such instants: after that long, no bounded slope brings so much in one

# The slopes that are sampled, kept where a step leaves what only its error needs.
_AT_START, _AT_INNER, _AT_END, _BEYOND = range(STAGE_POINT, COARSE_ERROR + 1)


@compiled
def _shape(earlier: Lanes, later: Lanes, time_ratio: float) -> Lanes:
    """Return b from two slopes, whose times from t₀ have this ratio; or 1 unless the slope falls."""
    shape = 1.0 - log(abs(earlier / later)) / math.log(time_ratio)
    return where(shape < 1.0, shape, 1.0)


@compiled
def _sample(solver: Solver, done: float, which: int) -> None:
    find_slope(solver, time_at(solver, done), solver.amounts, vector(solver, which))


@compiled
def _steep_lanes(solver: Solver) -> Lanes:
    """Return 1 in the lanes in which some slope is undefined at the start, or halves within the sliver; else 0."""
    steep = splat(0.0)
    for i in range(solver.model.n_compartments):
        is_flat = abs(vector(solver, _AT_START)[i]) <= 2.0 * abs(vector(solver, _AT_END)[i])
        steep = where(is_flat, steep, 1.0)
    return where(finite(solver.broken[0]), steep, 0.0)


@compiled
def cross_singular_start(solver: Solver, origin: float, done: float, end: float) -> float:
    """Solve the first sliver of a stretch, if a slope is infinite or undefined there. Return how much is done.

    The `origin` is the best guess at t₀: the stretch's start, or the switch just before it.
    """
    n = solver.model.n_compartments
    pace = solver.clock[PACE]
    shortest = resolution(solver, largest(solver.clock[SPAN]))
    longest = 0.5 * (end - origin)
    _sample(solver, done, _AT_START)
    _sample(solver, origin + min(_SLIVER * shortest, longest), _AT_END)
    is_steep = _steep_lanes(solver) > 0.0
    if not anywhere(is_steep):
        return done

    sliver = min(_SLIVER * shortest * largest(where(is_steep, 1.0 / pace, 0.0)), longest)
    look_ahead(solver, done, end, end - done)
    _sample(solver, origin + _INNER * sliver, _AT_INNER)
    _sample(solver, origin + sliver, _AT_END)
    _sample(solver, origin + 2.0 * sliver, _BEYOND)
    shapes = vector(solver, _BEYOND)  # each takes the place of a slope that has served
    has_pole = False
    for i in range(n):
        at_end = abs(vector(solver, _AT_END)[i])
        shape = _shape(at_end, vector(solver, _BEYOND)[i], 2.0)
        near_pole = at_end * exp((shape - 1.0) * log(_ROUNDING * shortest / (sliver * pace)))
        at_start = abs(vector(solver, _AT_START)[i])
        reaches_pole = is_steep & ~(at_start <= near_pole) & ~(at_start <= 2.0 * at_end)
        has_pole |= anywhere(reaches_pole)

        brought = sliver * pace * at_end
        inner_shape = _shape(vector(solver, _AT_INNER)[i], at_end, 1.0 / _INNER)
        error = brought * abs(1.0 / shape - 1.0 / inner_shape)
        is_sure = (shape > _LEAST_SHAPE) & (error <= _LARGEST_ERROR * scale_of(solver, i))
        fail(solver, reaches_pole & ~is_sure, INFINITE_RATE)
        shapes[i] = where(is_steep & (shape > _LEAST_SHAPE), shape, 1.0)
    if not has_pole:
        return done

    gain = vector(solver, GAIN)
    for i in range(n):
        gain[i] = gain[i] / shapes[i]
    had_gain = solver.has_gain
    beginning = solver.clock[BEGINNING]
    time_pace = solver.clock[TIME_PACE]
    solver.has_gain = 1
    solver.clock[BEGINNING] = time_at(solver, origin + sliver)
    solver.clock[TIME_PACE] = 0.0
    integrate(solver, done, origin + sliver)
    for i in range(n):
        gain[i] = where(gain[i] > 0.0, 1.0, 0.0)
    solver.has_gain = had_gain
    solver.clock[BEGINNING] = beginning
    solver.clock[TIME_PACE] = time_pace
    solver.step = sliver
    return origin + sliver


@compiled
def refuse_singular_end(solver: Solver, length: float, skipped: float) -> None:
    """Fail where a stretch of this length has ended on a slope so steep that the instant skipped after it matters."""
    if length < _LONG_STRETCH * skipped:
        return
    for i in range(solver.model.n_compartments):
        lost = abs(vector(solver, START_SLOPE)[i]) * skipped * solver.clock[PACE]
        size = greater(abs(solver.amounts[i]), solver.peak[i])
        fail(solver, (size > 0.0) & (lost > _LARGEST_SKIPPED * size), INFINITE_RATE)
