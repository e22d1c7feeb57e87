"""A linear system with inputs of gamma shape, b τⁿ exp(−kτ), where τ is the time since a dose.

Let R(τ) be what such an input has brought to an empty system. The amounts less R obey the system without the input, so
`propagation` advances them. R comes from `transit_series` or `transit_panels`. The ODE solver takes over where n or k
is out of range, or a flow is negative.
"""

import math

from nlmeval.engine.kernels.common import copy, finite, note_peaks
from nlmeval.engine.kernels.propagation import FASTEST, propagate, read_rates, require_finite, sum_intervals
from nlmeval.engine.kernels.trains import history_of
from nlmeval.engine.kernels.transit_panels import by_panels
from nlmeval.engine.kernels.transit_series import by_series, shift_of, transit_of
from nlmeval.engine.layout import (
    ARRIVAL,
    DECAY,
    FIRST_SHARE,
    LAST_AMOUNT,
    LOG_SIZE,
    NOW,
    POWER,
    RELATIVE_TIME_RESOLUTION,
    SPAN,
    Solver,
)
from nlmeval.engine.native.frames import LaneArray, Lanes
from nlmeval.engine.native.lanes import after, anywhere, call, compiled, greater, inlined, lesser, splat, sqrt, where

# The input ends so many of its SDs after its mean, and so many times 1 / k later. Under 1e-20 of it is then to come.
_TAIL_SDS = 9.0
_TAIL_DECAYS = 40.0
_LONGEST_SERIES = 600.0  # in terms; by then panels are quicker
_AHEAD = 1.25  # times the τ at which a span ends: the series is to serve a somewhat longer dosing interval too
_MOST_STAGES = 1e8  # beyond this, rounding shows in n log τ − kτ
_ROUNDING = 0.01 * RELATIVE_TIME_RESOLUTION  # times since a dose that differ by this share of the clock are one


@compiled
def _kept(solver: Solver, index: int, which: int) -> LaneArray:
    """Return a response that is kept, followed by its τ: the latest one (0), or the one with the largest τ (1)."""
    return after(solver.linear.responses, (2 * index + which) * (solver.model.n_moving + 1))


@inlined
def _end_of(transit: LaneArray) -> Lanes:
    shape = transit[POWER] + 1.0
    return (shape + _TAIL_SDS * sqrt(shape) + _TAIL_DECAYS) / transit[DECAY]


@compiled
def _times(solver: Solver, index: int) -> tuple[Lanes, Lanes, bool]:
    """Return τ as the span starts and ends, which are 0 if the input is not running; and whether R can be found."""
    transit = transit_of(solver, index)
    history = history_of(solver, solver.linear.transit_doses[index])
    is_dosed = history[LAST_AMOUNT] > 0.0
    is_moving = (solver.clock[SPAN] > 0.0) & finite(solver.broken[0])
    end = _end_of(transit)
    since = greater(solver.clock[NOW] - history[ARRIVAL], 0.0)
    until = since + solver.clock[SPAN]
    is_in_range = (transit[DECAY] > 0.0) & (shift_of(solver, transit) < FASTEST) & finite(end)
    is_in_range &= (transit[POWER] > -1.0) & (transit[POWER] < _MOST_STAGES) & (transit[LOG_SIZE] < math.inf)
    size = splat(0.0)
    for i in range(solver.model.n_moving):
        size += abs(transit[FIRST_SHARE + i])
    waits_for_a_dose = (transit[POWER] > 0.0) | (size <= 0.0) | (transit[LOG_SIZE] <= -math.inf)
    serves = (is_dosed & is_in_range) | (~is_dosed & waits_for_a_dose)
    is_running = is_moving & is_dosed & (since < end)
    return where(is_running, since, 0.0), where(is_running, until, 0.0), not anywhere(is_moving & ~serves)


@compiled
def _find_response(solver: Solver, index: int, since: Lanes, response: LaneArray) -> None:
    """Compute R(τ)."""
    transit = transit_of(solver, index)
    end = _end_of(transit)
    time = where(since > 0.0, lesser(end, since), 0.0)
    longest = _LONGEST_SERIES / shift_of(solver, transit)
    if anywhere((time > 0.0) & (time > longest)):
        by_panels(solver, index, time, response)
    else:
        until = solver.linear.times[2 * index + 1]
        by_series(solver, index, time, where(until > 0.0, lesser(lesser(end, longest), _AHEAD * until), 0.0), response)
    propagate(solver, response, since - time, False)


@compiled
def _add_response(solver: Solver, index: int, since: Lanes, sign: float) -> None:
    """Add R(τ) to the amounts, or subtract it. Spans follow each other and doses repeat, so two values are kept."""
    if not anywhere(since > 0.0):
        return
    n = solver.model.n_moving
    latest = _kept(solver, index, 0)
    longest = _kept(solver, index, 1)
    slack = _ROUNDING * (abs(solver.clock[NOW]) + since)
    response = longest
    if anywhere((since > 0.0) & ~(abs(since - longest[n]) <= slack)):
        response = latest
        if anywhere((since > 0.0) & ~(abs(since - latest[n]) <= slack)):
            _find_response(solver, index, since, latest)
            latest[n] = where(since > 0.0, since, -math.inf)
            if anywhere(since > longest[n]):
                copy(latest, longest, n + 1)
    for i in range(n):
        solver.amounts[i] += where(since > 0.0, sign * response[i], 0.0)


def advance(solver: Solver) -> None:
    """Advance the amounts by the span on the solver's clock or, if it is `summing`, sum intervals of that length."""
    linear = solver.linear
    if solver.stale or solver.has_new_dose:
        solver.has_new_dose = 0
        linear.tabled = -1
        call(solver.model.transits, (solver.values, solver.on, linear.transits))
        for index in range(linear.n_transits):
            linear.reaches[index] = 0.0
            for which in range(2):
                _kept(solver, index, which)[solver.model.n_moving] = -math.inf
    if solver.stale:
        read_rates(solver)
    if solver.summing:
        sum_intervals(solver)
        return
    note_peaks(solver)
    serves = not solver.measuring  # only the ODE solver's steps find all that happens to the exposure
    for index in range(linear.n_transits):
        linear.times[2 * index], linear.times[2 * index + 1], has_response = _times(solver, index)
        serves &= has_response
    if not serves:
        call(linear.integrate, (solver,))
        return
    for index in range(linear.n_transits):
        _add_response(solver, index, linear.times[2 * index], -1.0)
    propagate(solver, solver.amounts, solver.clock[SPAN], True)
    for index in range(linear.n_transits):
        _add_response(solver, index, linear.times[2 * index + 1], 1.0)
    require_finite(solver)
