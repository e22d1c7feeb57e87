"""One step of an ODE system, by an explicit method.

It starts from the amounts and their slope, and fills the TRIAL vector and the slope there. It returns its error,
and what it may have missed, as multiples of what is allowed. Over a step of length `h`, the equations' `t` moves on by
`elapsed`, which is the same unless time is held still.

The sources are Hairer, Nørsett and Wanner, Solving Ordinary Differential Equations I (2nd edition, 1993), and Hairer
and Wanner, Solving Ordinary Differential Equations II (2nd edition, 1996).
"""

from nlmeval.engine.kernels.common import largest
from nlmeval.engine.kernels.ode_errors import set_allowed_errors
from nlmeval.engine.kernels.ode_space import ALLOWED, vector
from nlmeval.engine.layout import (
    COARSE_ERROR,
    END_SLOPE,
    FINE_ERROR,
    STAGE_POINT,
    STAGE_SLOPE,
    STEP_ELAPSED,
    STEP_LENGTH,
    TIME,
    TRIAL,
    Solver,
)
from nlmeval.engine.native.frames import Lanes
from nlmeval.engine.native.lanes import call, compiled, inlined, splat, sqrt

_STABILITY_LIMIT = 4.0  # of step x fastest rate; the explicit method turns unstable near 6


@inlined
def explicit_step(solver: Solver, time: Lanes, elapsed: Lanes, h: Lanes) -> tuple[Lanes, Lanes]:
    """Take a step of DOP853 (volume I, §II.10), whose stages `emitters.stages` writes out for each model.

    Its error is e5² / √(e5² + 0.01 e3²), from the embedded estimates of orders 5 and 3.
    """
    solver.values[TIME] = time
    vector(solver, STEP_LENGTH)[0] = h
    vector(solver, STEP_ELAPSED)[0] = elapsed
    call(solver.model.stages, (solver.values, solver.amounts, solver.scratch))
    missed = set_allowed_errors(solver, time, elapsed, h)
    e5_squared = e3_squared = splat(0.0)
    for i in range(solver.model.n_compartments):
        scale = h / vector(solver, ALLOWED)[i]
        e5 = scale * vector(solver, FINE_ERROR)[i]
        e3 = scale * vector(solver, COARSE_ERROR)[i]
        e5_squared += e5 * e5
        e3_squared += e3 * e3
    return e5_squared / sqrt(e5_squared + 0.01 * e3_squared + 1e-300), missed  # the last term avoids 0 / 0


@compiled
def at_stability_limit(solver: Solver, h: Lanes) -> bool:
    """Say whether the explicit step just taken was limited by stability, in any lane (volume II, §IV.2).

    The last two stages share a time, so |difference of slopes| / |difference of points| measures the fastest rate.
    """
    slope_difference = point_difference = splat(1e-300)  # avoids 0 / 0
    for i in range(solver.model.n_compartments):
        allowed = vector(solver, ALLOWED)[i]
        slope_difference += abs(vector(solver, END_SLOPE)[i] - vector(solver, STAGE_SLOPE)[i]) / allowed
        point_difference += abs(vector(solver, TRIAL)[i] - vector(solver, STAGE_POINT)[i]) / allowed
    return largest(h * slope_difference / point_difference) > _STABILITY_LIMIT
