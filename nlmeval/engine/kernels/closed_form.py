"""One to three compartments, advanced exactly through their exponential modes.

Scaled by the square roots of the volumes, the rate matrix is symmetric. Jacobi rotations then find its modes
without dividing by a difference of rates, so coinciding rates need no special case.
"""

from nlmeval.engine.kernels.common import fail, finite
from nlmeval.engine.layout import INVALID_PARAMETER, Solver
from nlmeval.engine.native.frames import LaneArray, Lanes
from nlmeval.engine.native.lanes import after, call, compiled, exp, expm1, greater, inlined, splat, sqrt, where

# In the scratch space: three 3 x 3 matrices, the modes' new sizes and the absorption rate.
_RATES, _TO_AMOUNTS, _TO_MODES, _MODES, _KA = 0, 9, 18, 27, 30
_SWEEPS = 5


@compiled
def _rotate(rates: LaneArray, vectors: LaneArray, n: int, p: int, q: int) -> None:
    coupling, gap = rates[3 * p + q], 0.5 * (rates[4 * q] - rates[4 * p])
    size = abs(gap) + sqrt(gap * gap + coupling * coupling)
    tangent = where(size > 0.0, where(gap < 0.0, -coupling, coupling) / size, 0.0)
    cosine = 1.0 / sqrt(1.0 + tangent * tangent)
    sine = tangent * cosine
    rates[4 * p] -= tangent * coupling
    rates[4 * q] += tangent * coupling
    rates[3 * p + q] = rates[3 * q + p] = 0.0
    for i in range(n):
        if i != p and i != q:
            a, b = rates[3 * i + p], rates[3 * i + q]
            rates[3 * i + p] = rates[3 * p + i] = cosine * a - sine * b
            rates[3 * i + q] = rates[3 * q + i] = sine * a + cosine * b
        a, b = vectors[3 * i + p], vectors[3 * i + q]
        vectors[3 * i + p] = cosine * a - sine * b
        vectors[3 * i + q] = sine * a + cosine * b


@compiled
def _find_modes(s: Solver, n: int) -> None:
    given = s.results  # CL, V1, then Q and V of each peripheral compartment, then KA
    call(s.model.kinetics, (s.values, s.amounts, given))
    for i in range(2 * n + s.model.has_depot):
        allowed = given[i] > 0.0 if i % 2 else given[i] >= 0.0
        fail(s, ~(allowed & finite(given[i])), INVALID_PARAMETER)
    s.scratch[_KA] = given[2 * n]
    rates, to_amounts, to_modes = after(s.scratch, _RATES), after(s.scratch, _TO_AMOUNTS), after(s.scratch, _TO_MODES)
    for i in range(9):
        rates[i] = 0.0
        to_amounts[i] = 1.0 if i % 4 == 0 else 0.0
    for i in range(n):
        flow, volume = given[2 * i], given[2 * i + 1]
        rates[0] += flow / given[1]
        if i > 0:
            rates[4 * i] = flow / volume
            rates[i] = rates[3 * i] = -flow / sqrt(given[1] * volume)
    for _ in range(_SWEEPS if n == 3 else 1):
        for q in range(n):
            for p in range(q):
                _rotate(rates, to_amounts, n, p, q)
    for i in range(n):
        root = sqrt(given[2 * i + 1] / given[1])
        for mode in range(n):
            to_modes[3 * i + mode] = to_amounts[3 * i + mode] / root
            to_amounts[3 * i + mode] *= root


@inlined
def _decay(rate: Lanes, span: Lanes) -> tuple[Lanes, Lanes]:
    """exp(−rate · span), and its integral over the span."""
    exponent = -rate * span
    return exp(exponent), where(abs(rate) > 1e-200, -expm1(exponent) / rate, span)


@inlined
def _advance(s: Solver, n: int, depot: int) -> None:
    span, work, ka = s.clock[1], s.scratch, s.scratch[_KA]
    amounts, inflow = after(s.amounts, depot), after(s.inflow, depot)
    # The depot feeds the centre at a steady rate plus one that fades at KA.
    steady = fading = depot_left = splat(0.0)
    if depot:
        depot_left, depot_filled = _decay(ka, span)
        steady = s.inflow[0]
        fading = ka * s.amounts[0] - steady
        s.amounts[0] = s.amounts[0] * depot_left + steady * depot_filled
    for mode in range(n):
        rate, from_centre = work[_RATES + 4 * mode], work[_TO_MODES + mode]
        size, fed = splat(0.0), steady * from_centre
        for i in range(n):
            size += work[_TO_MODES + 3 * i + mode] * amounts[i]
            fed += work[_TO_MODES + 3 * i + mode] * inflow[i]
        left, filled = _decay(rate, span)
        size = size * left + fed * filled
        if depot:
            size += from_centre * fading * greater(left, depot_left) * _decay(abs(ka - rate), span)[1]
        work[_MODES + mode] = size
    for i in range(n):
        amount = splat(0.0)
        for mode in range(n):
            amount += work[_TO_AMOUNTS + 3 * i + mode] * work[_MODES + mode]
        amounts[i] = amount


def advance(s: Solver) -> None:
    depot = s.model.has_depot
    n = s.model.n_compartments - depot
    if s.stale:
        _find_modes(s, n)
        s.stale = 0
    if n == 1:
        _advance(s, 1, depot)
    elif n == 2:
        _advance(s, 2, depot)
    else:
        _advance(s, 3, depot)
