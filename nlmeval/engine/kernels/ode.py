"""ODE systems, with one step size for all lanes so that differences between them stay smooth.

A solve starts with Dormand and Prince's explicit method of order 8. Once stability rather than accuracy limits
its steps, it changes to extrapolation of the linearly implicit Euler method.
"""

import math

import numpy as np
from scipy.integrate import DOP853

from nlmeval.engine.kernels.common import copy, factorise, fail, finite, largest, substitute
from nlmeval.engine.layout import ODE_SCRATCH_VECTORS, SOLVER_GAVE_UP, Solver
from nlmeval.engine.native.frames import LaneArray, Lanes
from nlmeval.engine.native.lanes import after, anywhere, call, compiled, greater, splat, sqrt, where

_STAGES = 12
_A, _C = np.vstack([DOP853.A, DOP853.B]).ravel(), np.append(DOP853.C, 1.0)
_E5, _E3 = np.array(DOP853.E5), np.array(DOP853.E3)
_STABILITY_LIMIT = 4.0  # of step x fastest rate; the explicit method turns unstable near 6
_EXTRAPOLATIONS = 7
_MAX_STEPS = 20_000

# Vectors in the scratch space, after the slopes of the stages. Two matrices follow them.
_TRIAL, _BEFORE_TRIAL, _ALLOWED, _INCREMENT, _DRIFT = range(_STAGES + 1, ODE_SCRATCH_VECTORS)


@compiled
def _vector(s: Solver, which: int) -> LaneArray:
    return after(s.scratch, which * s.model.n_compartments)


@compiled
def _slope(s: Solver, time: Lanes, amounts: LaneArray, slope: LaneArray) -> None:
    s.values[0] = time
    call(s.model.kinetics, (s.values, amounts, slope))
    for i in range(s.model.n_compartments):
        slope[i] += s.inflow[i]


@compiled
def _set_allowed_errors(s: Solver) -> None:
    """Units are unknown, so errors are relative: to a depot's peak, or to any other amount's present size."""
    trial, allowed, overall = _vector(s, _TRIAL), _vector(s, _ALLOWED), splat(1e-200)
    for i in range(s.model.n_compartments):
        s.peak[i] = greater(abs(s.amounts[i]), s.peak[i])
        overall = greater(s.peak[i], greater(abs(trial[i]), overall))
    for i in range(s.model.n_compartments):
        rising = where(2.0 * abs(s.amounts[i]) >= s.peak[i], 1e-9 * overall, 0.0)  # from zero, nothing is relative
        floor = (0.3 if s.model.feeding[i] else 1e-30) * s.peak[i] + rising
        allowed[i] = s.tolerance * (greater(abs(s.amounts[i]), abs(trial[i])) + floor)


@compiled
def _explicit_step(s: Solver, time: Lanes, h: Lanes) -> Lanes:
    """Fill the trial vector and the slope there; the error as a multiple of what is allowed."""
    n, slopes = s.model.n_compartments, s.scratch
    for stage in range(1, _STAGES + 1):
        point = _vector(s, _TRIAL if stage == _STAGES else _BEFORE_TRIAL)
        for i in range(n):
            change = splat(0.0)
            for earlier in range(stage):
                change += _A[stage * _STAGES + earlier] * slopes[earlier * n + i]
            point[i] = s.amounts[i] + h * change
        _slope(s, time + _C[stage] * h, point, _vector(s, stage))
    _set_allowed_errors(s)
    fifth = third = splat(0.0)
    for i in range(n):
        e5 = e3 = splat(0.0)
        for stage in range(_STAGES + 1):
            e5 += _E5[stage] * slopes[stage * n + i]
            e3 += _E3[stage] * slopes[stage * n + i]
        scale = h / _vector(s, _ALLOWED)[i]
        fifth += (e5 * scale) * (e5 * scale)
        third += (e3 * scale) * (e3 * scale)
    return fifth / sqrt(fifth + 0.01 * third + 1e-300)


@compiled
def _at_stability_limit(s: Solver, h: Lanes) -> bool:
    """The last two stages share a time, so their difference measures the fastest rate."""
    slopes = points = splat(1e-300)
    for i in range(s.model.n_compartments):
        allowed = _vector(s, _ALLOWED)[i]
        slopes += abs(_vector(s, _STAGES)[i] - _vector(s, _STAGES - 1)[i]) / allowed
        points += abs(_vector(s, _TRIAL)[i] - _vector(s, _BEFORE_TRIAL)[i]) / allowed
    return largest(h * slopes / points) > _STABILITY_LIMIT


@compiled
def _linearise(s: Solver, time: Lanes, h: Lanes, jacobian: LaneArray) -> None:
    n, slope, point, moved = s.model.n_compartments, s.scratch, _vector(s, _TRIAL), _vector(s, _INCREMENT)
    copy(s.amounts, point, n)
    for j in range(n):
        nudge = 1e-7 * (abs(point[j]) + abs(h * slope[j]) * 1e-3) + 1e-12 * s.peak[j] + 1e-30
        point[j] += nudge
        _slope(s, time, point, moved)
        point[j] = s.amounts[j]
        for i in range(n):
            jacobian[i * n + j] = (moved[i] - slope[i]) / nudge
    nudge = 1e-4 * h + 1e-30
    _slope(s, time + nudge, point, moved)
    for i in range(n):
        _vector(s, _DRIFT)[i] = (moved[i] - slope[i]) / nudge


@compiled
def _implicit_step(s: Solver, time: Lanes, h: Lanes) -> Lanes:
    n, point, increment = s.model.n_compartments, _vector(s, _TRIAL), _vector(s, _INCREMENT)
    jacobian = _vector(s, ODE_SCRATCH_VECTORS)
    matrix, table = after(jacobian, n * n), _vector(s, 1)
    _linearise(s, time, h, jacobian)
    for row in range(_EXTRAPOLATIONS):
        small = h / (row + 1)
        for i in range(n):
            for j in range(n):
                matrix[i * n + j] = (1.0 if i == j else 0.0) - small * jacobian[i * n + j]
        factorise(matrix, n)
        copy(s.amounts, point, n)
        for part in range(row + 1):
            if part:
                _slope(s, time + part * small, point, increment)
            for i in range(n):
                increment[i] = small * ((increment[i] if part else s.scratch[i]) + small * _vector(s, _DRIFT)[i])
            substitute(matrix, increment, n)
            for i in range(n):
                point[i] += increment[i]
        for i in range(n):  # Aitken-Neville; table[column] holds the previous row
            for column in range(row):
                increment[i] = (point[i] - table[column * n + i]) * ((row - column) / (column + 1))
                table[column * n + i] = point[i]
                point[i] += increment[i]
            table[row * n + i] = point[i]
    _slope(s, time + h, point, _vector(s, _STAGES))
    _set_allowed_errors(s)
    error = splat(0.0)
    for i in range(n):
        error += abs(increment[i]) / _vector(s, _ALLOWED)[i] + 0.0 * _vector(s, _STAGES)[i]
    return error


@compiled
def _switch_state(s: Solver, time: Lanes) -> Lanes:
    s.values[0] = time
    call(s.model.switches, (s.values, s.amounts, s.results))
    return s.results[0]


@compiled
def _next_switch(s: Solver, pace: Lanes, done: float, end: float) -> tuple[float, float]:
    """Just before and just after the first corner in time, such as the start of dialysis; else `end` twice.

    Error control alone would step over a window that no stage happens to fall in.
    """
    state, low, high = _switch_state(s, s.clock[0] + done * pace), done, end
    if not anywhere(abs(_switch_state(s, s.clock[0] + end * pace) - state) > 0.0):
        return end, end
    for _ in range(42):
        middle = 0.5 * (low + high)
        if anywhere(abs(_switch_state(s, s.clock[0] + middle * pace) - state) > 0.0):
            high = middle
        else:
            low = middle
    return low, high


@compiled
def _integrate(s: Solver, pace: Lanes, done: float, end: float) -> None:
    n = s.model.n_compartments
    _slope(s, s.clock[0] + done * pace, s.amounts, s.scratch)
    for i in range(n):
        fail(s, ~finite(s.scratch[i]), SOLVER_GAVE_UP)
    steps, limited, span = 0, 0, end - done
    while done < end:
        if s.model.kinetics_use_time:  # nor may a step pass over a smooth pulse
            s.step = min(s.step, largest(s.clock[1]) / 8)
        last = s.step * 1.05 >= end - done
        step = end - done if last else s.step
        time, h = s.clock[0] + done * pace, step * pace
        errors = _implicit_step(s, time, h) if s.stiff else _explicit_step(s, time, h)
        errors = where(finite(s.broken[0]), where(finite(errors), errors, 1e30), 0.0)
        error = largest(errors)
        steps += 1
        if error > 1.0 and (step < 1e-13 * span or steps > _MAX_STEPS):
            fail(s, errors > 1.0, SOLVER_GAVE_UP)
            s.step = end - done
            continue
        if steps > 2 * _MAX_STEPS:
            fail(s, finite(errors), SOLVER_GAVE_UP)
        growth = min(max(0.85 / math.sqrt(math.sqrt(math.sqrt(error + 1e-30))), 0.2), 6.0)
        s.step = max(step * growth, s.step) if last and error <= 1.0 else step * growth
        if error <= 1.0:
            if not s.stiff and end - done > 20 * step and _at_stability_limit(s, h):
                limited += 1
                s.stiff = limited >= 5
            done = end if last else done + step
            copy(_vector(s, _TRIAL), s.amounts, n)
            copy(_vector(s, _STAGES), s.scratch, n)


def advance(s: Solver) -> None:
    done, longest = 0.0, largest(s.clock[1])
    pace = s.clock[1] / longest  # lanes with shorter spans take proportionally shorter steps
    for _ in range(_MAX_STEPS):
        end, resume = _next_switch(s, pace, done, longest) if s.model.has_switches else (longest, longest)
        _integrate(s, pace, done, end)
        done = resume
        if done >= longest:
            return
    fail(s, finite(pace), SOLVER_GAVE_UP)
