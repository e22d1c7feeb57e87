"""ODE systems, with one step size for all lanes so that differences between them stay smooth.

A solve starts with the explicit method of `ode_steps`, and changes to the implicit one once stability rather than
accuracy limits its steps. Progress is counted in the time of the lane with the longest span; `pace` scales it for
the others, so that all lanes arrive together.
"""

import math

from nlmeval.engine.kernels.common import copy, fail, finite, largest
from nlmeval.engine.kernels.ode_steps import (
    END_SLOPE,
    START_SLOPE,
    TRIAL,
    at_stability_limit,
    explicit_step,
    find_slope,
    implicit_step,
    vector,
)
from nlmeval.engine.layout import NOW, SOLVER_GAVE_UP, SPAN, TIME, Solver
from nlmeval.engine.native.frames import Lanes
from nlmeval.engine.native.lanes import anywhere, call, compiled, where

# The next step is the last one times safety / error^(1/8), within limits (Hairer, Nørsett and Wanner, §II.4).
_SAFETY = 0.85  # aims below the tolerance, since a rejected step is wasted
_LEAST_GROWTH = 0.2  # one error estimate is not trusted beyond these factors
_MOST_GROWTH = 6.0
_STRETCH_TO_END = 1.05  # a step may be this much longer if that spares a tiny last one
_UNDEFINED_ERROR = 1e30  # stands for NaN, so that the step shrinks

_MAX_STEPS = 20_000  # between two events; a system that needs more has blown up
_SHORTEST_STEP = 1e-13  # of the span: a shorter one is lost in the rounding of the time
_STEPS_IF_TIMED = 8  # at least so many to a span if the ODEs read `t`, lest a smooth pulse be stepped over
_STIFF_AFTER = 5  # steps at the stability limit; a single one may be chance
_WORTH_SWITCHING = 20  # steps still to go; for fewer, the dearer implicit method does not pay
_BISECTIONS = 42  # locate a switch to about 2e-13 of the span


@compiled
def _switch_state(solver: Solver, time: Lanes) -> Lanes:
    """Return a number that changes whenever one of the model's conditions on time does."""
    solver.values[TIME] = time
    call(solver.model.switches, (solver.values, solver.amounts, solver.results))
    return solver.results[0]


@compiled
def _next_switch(solver: Solver, pace: Lanes, done: float, end: float) -> tuple[float, float]:
    """Bracket the first switch in time, such as the start of dialysis, by bisection. Without one, give `end` twice.

    Error control alone would step over a window that no stage happens to fall in.
    """
    now = solver.clock[NOW]
    state = _switch_state(solver, now + done * pace)
    if not anywhere(abs(_switch_state(solver, now + end * pace) - state) > 0.0):
        return end, end
    low, high = done, end
    for _ in range(_BISECTIONS):
        middle = 0.5 * (low + high)
        if anywhere(abs(_switch_state(solver, now + middle * pace) - state) > 0.0):
            high = middle
        else:
            low = middle
    return low, high


@compiled
def _integrate(solver: Solver, pace: Lanes, done: float, end: float) -> None:
    """Take steps from `done` to `end`, between which there is no switch."""
    n = solver.model.n_compartments
    start_slope = vector(solver, START_SLOPE)
    find_slope(solver, solver.clock[NOW] + done * pace, solver.amounts, start_slope)
    for i in range(n):
        fail(solver, ~finite(start_slope[i]), SOLVER_GAVE_UP)

    steps = 0
    steps_at_limit = 0
    span = end - done
    while done < end:
        if solver.model.kinetics_use_time:
            solver.step = min(solver.step, largest(solver.clock[SPAN]) / _STEPS_IF_TIMED)
        is_last = solver.step * _STRETCH_TO_END >= end - done
        step = end - done if is_last else solver.step
        time = solver.clock[NOW] + done * pace
        h = step * pace
        errors = implicit_step(solver, time, h) if solver.stiff else explicit_step(solver, time, h)
        errors = where(finite(errors), errors, _UNDEFINED_ERROR)
        errors = where(finite(solver.broken[0]), errors, 0.0)  # a failed lane must not hold up the others
        error = largest(errors)
        steps += 1

        if error > 1.0 and (step < _SHORTEST_STEP * span or steps > _MAX_STEPS):
            fail(solver, errors > 1.0, SOLVER_GAVE_UP)
            solver.step = end - done
            continue
        if steps > 2 * _MAX_STEPS:  # no single lane is to blame, so all give up
            fail(solver, finite(errors), SOLVER_GAVE_UP)

        eighth_root = math.sqrt(math.sqrt(math.sqrt(error + 1e-30)))  # the error may be zero
        growth = min(max(_SAFETY / eighth_root, _LEAST_GROWTH), _MOST_GROWTH)
        accepted = error <= 1.0
        # A step that was cut short to reach the end says nothing against the longer one.
        solver.step = max(step * growth, solver.step) if is_last and accepted else step * growth
        if accepted:
            if not solver.stiff and end - done > _WORTH_SWITCHING * step and at_stability_limit(solver, h):
                steps_at_limit += 1
                solver.stiff = steps_at_limit >= _STIFF_AFTER
            done = end if is_last else done + step
            copy(vector(solver, TRIAL), solver.amounts, n)
            copy(vector(solver, END_SLOPE), start_slope, n)


def advance(solver: Solver) -> None:
    """Advance the amounts by the span on the solver's clock, from one switch to the next."""
    done = 0.0
    longest = largest(solver.clock[SPAN])
    pace = solver.clock[SPAN] / longest
    for _ in range(_MAX_STEPS):
        end = resume = longest
        if solver.model.has_switches:
            end, resume = _next_switch(solver, pace, done, longest)
        _integrate(solver, pace, done, end)
        done = resume
        if done >= longest:
            return
    fail(solver, finite(pace), SOLVER_GAVE_UP)
