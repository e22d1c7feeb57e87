"""Steps through a stretch of time without switches. The lanes share them, so that their differences are smooth.

A solve starts with the explicit method of `ode_steps`, and changes to that of `ode_implicit` once stability rather
than accuracy limits its steps.
"""

import math

import numpy as np

from nlmeval.engine.kernels.common import copy, fail, finite, largest
from nlmeval.engine.kernels.observation import predict
from nlmeval.engine.kernels.ode_bounds import look_ahead
from nlmeval.engine.kernels.ode_errors import give_leeway, note_accepted
from nlmeval.engine.kernels.ode_implicit import implicit_step
from nlmeval.engine.kernels.ode_space import EPSILON, KEPT_SLOPE, KEPT_TRIAL, find_slope, resolution, time_at, vector
from nlmeval.engine.kernels.ode_steps import at_stability_limit, explicit_step
from nlmeval.engine.layout import (
    CHATTERING,
    END_SLOPE,
    PACE,
    SOLVER_GAVE_UP,
    SPAN,
    START_SLOPE,
    TIME,
    TIME_PACE,
    TRIAL,
    Solver,
)
from nlmeval.engine.native.frames import Lanes
from nlmeval.engine.native.lanes import anywhere, compiled, inlined, where

# The next step is the last one times safety / error^(1/8), within limits (Hairer, Nørsett and Wanner, §II.4).
_SAFETY = 0.85  # aims below the tolerance, since a rejected step is wasted
_LEAST_GROWTH = 0.2  # one error estimate is not trusted beyond these factors
_MOST_GROWTH = 6.0
_STRETCH_TO_END = 1.05  # a step may be this much longer if that spares a tiny last one
_MOST_TREND = 1.5  # as a dose fades each step can be longer than the last, so that growth is carried on
_LEAP = 2.0  # a slope that grows by this factor at once marks a dose
_UNDEFINED_ERROR = 1e30  # stands for NaN, so that the step shrinks
# Doubt comes all at once, so its size says nothing of how long a step may be. Steps are halved, and then grow warily.
_AFTER_DOUBT = 0.5
_RECOVERY = 1.5

_LEAST_PROGRESS = 0.05  # of the stretch, in each `Solver.patience` steps; a slower system has blown up
_CRAWLING = 300  # steps for that much progress
_SHORTEST_STEP = 1e-40  # of the span, at its very start; later the rounding of time sets the limit
_STIFF_AFTER = 5  # steps at the stability limit; a single one may be chance
_WORTH_SWITCHING = 20  # steps still to go; for fewer, the dearer implicit method does not pay
_LOOK_AHEAD_AFTER = 5  # rejected steps; looking ahead costs about as much
_LOOK_AGAIN = 1e-3  # once steps have shrunk by this factor, there may be something narrower to see

# A switch on amounts may be misplaced by a slack in time. It starts at the resolution, and grows only while rounding
# keeps short steps from moving the amounts across.
_NEAR_SWITCH = 1e-4  # of the span: longer steps are not yet stuck at one
_SLACK_GROWTH = 8.0
_MOST_SLACK = 1e-6  # of the span
_CHATTER = 2_000  # rejections at a switch without a long step between; passing it once takes a few dozen

# Exposure is integrated over each step by Gauss-Legendre quadrature (Abramowitz and Stegun, §25.4), of a higher order.
_ROOTS, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(6)
_NODES = (_ROOTS + 1) / 2
_WEIGHTS = _GAUSS_WEIGHTS / 2


@compiled
def _try_step(solver: Solver, done: float, step: float) -> tuple[Lanes, Lanes]:
    """Return a step's error and what it may have missed, each as a multiple of what is allowed."""
    time = time_at(solver, done)
    elapsed = step * solver.clock[TIME_PACE]
    h = step * solver.clock[PACE]
    return implicit_step(solver, time, elapsed, h) if solver.stiff else explicit_step(solver, time, elapsed, h)


@inlined
def _counted(solver: Solver, errors: Lanes) -> Lanes:
    """Make undefined errors large. Ignore those of failed lanes, which must not hold up the others."""
    return where(finite(solver.broken[0]), where(finite(errors), errors, _UNDEFINED_ERROR), 0.0)


@compiled
def _add_area(solver: Solver, done: float, step: float) -> None:
    """Add the area under the prediction during an accepted step. Shorter steps from its start reach the nodes."""
    n = solver.model.n_compartments
    copy(vector(solver, TRIAL), vector(solver, KEPT_TRIAL), n)
    copy(vector(solver, END_SLOPE), vector(solver, KEPT_SLOPE), n)
    h = step * solver.clock[PACE]
    for node in range(len(_NODES)):
        _try_step(solver, done, _NODES[node] * step)
        solver.values[TIME] = time_at(solver, done + _NODES[node] * step)
        prediction, _ = predict(solver, vector(solver, TRIAL), solver.records.window_endpoint)
        solver.area[0] += where(h > 0.0, _WEIGHTS[node] * h * prediction, 0.0)
    copy(vector(solver, KEPT_TRIAL), vector(solver, TRIAL), n)
    copy(vector(solver, KEPT_SLOPE), vector(solver, END_SLOPE), n)


@inlined
def _shortest_step(solver: Solver, done: float, span: float) -> float:
    rounding = resolution(solver, done) if solver.model.has_bounds else EPSILON * done
    return max(rounding, _SHORTEST_STEP * span)


@inlined
def _accept(solver: Solver, done: float, step: float) -> None:
    n = solver.model.n_compartments
    if solver.model.has_bounds:
        note_accepted(solver, step * solver.clock[PACE])
    if solver.measuring:
        _add_area(solver, done, step)
    copy(vector(solver, TRIAL), solver.amounts, n)
    copy(vector(solver, END_SLOPE), vector(solver, START_SLOPE), n)


@inlined
def _growth(error: float) -> float:
    eighth_root = math.sqrt(math.sqrt(math.sqrt(error + 1e-30)))  # the error may be zero
    return min(max(_SAFETY / eighth_root, _LEAST_GROWTH), _MOST_GROWTH)


@inlined
def _widen_slack(solver: Solver, done: float, span: float) -> bool:
    """Give more leeway if a switch on amounts is about to turn, and say whether there was more to give."""
    wider = min(_SLACK_GROWTH * max(solver.slack, resolution(solver, span)), _MOST_SLACK * span)
    if not give_leeway(solver, time_at(solver, done), _shortest_step(solver, done, span), wider):
        return False
    has_grown = wider > solver.slack
    solver.slack = wider
    return has_grown


@inlined
def _start(solver: Solver, done: float) -> bool:
    """Find the first slope, and say whether it has leapt, as after a dose. Steps then start as they did last time."""
    has_leapt = solver.step == math.inf  # at the start of a solve
    if has_leapt:
        solver.step_after_dose = math.inf
    start_slope = vector(solver, START_SLOPE)
    new_slope = vector(solver, END_SLOPE)
    find_slope(solver, time_at(solver, done), solver.amounts, new_slope)
    for i in range(solver.model.n_compartments):
        has_leapt |= anywhere(new_slope[i] > _LEAP * abs(start_slope[i]))
        start_slope[i] = new_slope[i]
        fail(solver, ~finite(start_slope[i]), SOLVER_GAVE_UP)
    if has_leapt and not solver.model.has_bounds:  # the step after a switch may be too short for any other time
        solver.step = min(solver.step, solver.step_after_dose)
    solver.slack = 0.0
    return has_leapt


@compiled
def integrate(solver: Solver, done: float, end: float) -> None:
    """Take steps from `done` to `end`, between which there is no switch in time."""
    follows_dose = _start(solver, done)
    last_ideal = math.inf  # the size that would have suited the last step
    span = largest(solver.clock[SPAN])
    least_progress = _LEAST_PROGRESS * (end - done)
    milestone = done + least_progress
    most_growth = _MOST_GROWTH
    looked_at = math.inf  # the step at the last look ahead
    rejections = steps_at_limit = 0
    steps = 0  # since the last milestone
    at_switch = 0  # rejections near a switch on amounts, since the last milestone or long step
    while done < end and not solver.abandoned[0]:
        is_last = solver.step * _STRETCH_TO_END >= end - done
        step = end - done if is_last else solver.step
        solver.is_crawling = steps > _CRAWLING
        errors, doubts = _try_step(solver, done, step)
        errors = _counted(solver, errors)
        doubts = _counted(solver, doubts)
        error = largest(errors)
        is_doubted = anywhere(doubts > 1.0)
        is_short = step < _NEAR_SWITCH * span
        growth = min(_growth(error), most_growth)
        steps += 1

        if error <= 1.0 and not is_doubted:
            most_growth *= _RECOVERY
            ideal = step * growth
            if is_last:  # a step that was cut short to reach the end says nothing against the longer one
                solver.step = max(ideal, solver.step)
            else:
                trend = min(max(ideal / last_ideal, 1.0), _MOST_TREND)
                solver.step = min(ideal * trend, step * min(most_growth, _MOST_GROWTH))
                if follows_dose:
                    solver.step_after_dose = ideal
            follows_dose = False
            last_ideal = ideal
            has_far_to_go = end - done > _WORTH_SWITCHING * step
            if not solver.stiff and has_far_to_go and at_stability_limit(solver, step * solver.clock[PACE]):
                steps_at_limit += 1
            _accept(solver, done, step)
            solver.stiff |= steps_at_limit >= _STIFF_AFTER
            done = end if is_last else done + step
            if not is_short:
                solver.slack = 0.0
                at_switch = 0
            if done >= milestone:
                milestone = done + least_progress
                steps = at_switch = 0
            if steps > 2 * solver.patience:  # no single lane is to blame, so all give up
                fail(solver, finite(errors), SOLVER_GAVE_UP)
            continue

        rejections += 1
        if solver.stiff:  # errors in stiff amounts are of a lower order, and fall less as the step shrinks
            growth = max(growth * growth, _LEAST_GROWTH) if error > 1.0 else growth
        if is_doubted:
            growth = min(growth, _AFTER_DOUBT if most_growth > 1.0 else _LEAST_GROWTH)
            most_growth = 1.0
        if solver.model.has_bounds and rejections >= _LOOK_AHEAD_AFTER and step < _LOOK_AGAIN * looked_at:
            look_ahead(solver, done, end, step)
            looked_at = step
        shortest = _shortest_step(solver, done, span)
        is_stuck = step <= shortest
        if solver.model.has_amount_switches and (is_short or is_stuck):
            at_switch += is_doubted
            is_stuck &= not _widen_slack(solver, done, span)
        solver.step = max(step * growth, 0.5 * shortest)
        if is_stuck or steps > solver.patience or at_switch > _CHATTER:
            fail(solver, (errors > 1.0) | (doubts > 1.0), CHATTERING if at_switch > _CHATTER else SOLVER_GAVE_UP)
            solver.step = end - done
            steps = at_switch = 0
