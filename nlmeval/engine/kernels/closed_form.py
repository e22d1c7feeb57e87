"""One to three compartments, advanced exactly through their exponential modes.

The amounts obey dA/dt = −K A + inflow. Along an eigenvector of K (a mode) with eigenvalue λ, a size m with inflow u
becomes m exp(−λt) + u (1 − exp(−λt)) / λ.

Scaled by the square roots of the volumes, K is symmetric. Cyclic Jacobi rotations (Golub and Van Loan, Matrix
Computations, 4th edition, §8.5) then find its modes without dividing by a difference of rates, so coinciding rates
need no special case.
"""

from nlmeval.engine.kernels.common import fail, finite
from nlmeval.engine.layout import INVALID_PARAMETER, SPAN, Solver
from nlmeval.engine.native.frames import LaneArray, Lanes
from nlmeval.engine.native.lanes import after, call, compiled, exp, expm1, greater, inlined, splat, sqrt, where

# Matrices are stored as 3 x 3 whatever the model: (i, j) is at _ROW * i + j, and (i, i) at _DIAGONAL * i.
_ROW = 3
_DIAGONAL = 4

# Places in the scratch space.
_RATES = 0  # the symmetric rate matrix, which ends with the modes' rates on its diagonal
_TO_AMOUNTS = 9  # [compartment, mode]: from the modes' sizes to amounts
_TO_MODES = 18  # [compartment, mode]: the reverse
_MODES = 27  # the modes' new sizes
_KA = 30

_SWEEPS = 5  # Jacobi's method converges quadratically, and a fixed count keeps the lanes in step
_NEGLIGIBLE_RATE = 1e-200  # below this nothing decays, and dividing by the rate is unsafe


@compiled
def _rotate(rates: LaneArray, vectors: LaneArray, n: int, p: int, q: int) -> None:
    """Apply the Jacobi rotation that makes element (p, q) of the rates zero."""
    coupling = rates[_ROW * p + q]
    gap = 0.5 * (rates[_DIAGONAL * q] - rates[_DIAGONAL * p])
    size = abs(gap) + sqrt(gap * gap + coupling * coupling)
    tangent = where(size > 0.0, where(gap < 0.0, -coupling, coupling) / size, 0.0)
    cosine = 1.0 / sqrt(1.0 + tangent * tangent)
    sine = tangent * cosine
    rates[_DIAGONAL * p] -= tangent * coupling
    rates[_DIAGONAL * q] += tangent * coupling
    rates[_ROW * p + q] = rates[_ROW * q + p] = 0.0
    for i in range(n):
        if i != p and i != q:
            at_p = rates[_ROW * i + p]
            at_q = rates[_ROW * i + q]
            rates[_ROW * i + p] = rates[_ROW * p + i] = cosine * at_p - sine * at_q
            rates[_ROW * i + q] = rates[_ROW * q + i] = sine * at_p + cosine * at_q
        at_p = vectors[_ROW * i + p]
        at_q = vectors[_ROW * i + q]
        vectors[_ROW * i + p] = cosine * at_p - sine * at_q
        vectors[_ROW * i + q] = sine * at_p + cosine * at_q


@compiled
def _find_modes(solver: Solver, n: int) -> None:
    """Read the model's parameters, and fill the scratch space with the modes of its n compartments."""
    given = solver.results  # CL, V1, then Q and V of each peripheral compartment, then KA
    call(solver.model.kinetics, (solver.values, solver.amounts, given))
    for i in range(2 * n + solver.model.has_depot):
        is_volume = i % 2 == 1
        allowed = given[i] > 0.0 if is_volume else given[i] >= 0.0
        fail(solver, ~(allowed & finite(given[i])), INVALID_PARAMETER)
    solver.scratch[_KA] = given[2 * n]

    rates = after(solver.scratch, _RATES)
    to_amounts = after(solver.scratch, _TO_AMOUNTS)
    to_modes = after(solver.scratch, _TO_MODES)
    for i in range(_ROW * _ROW):
        rates[i] = 0.0
        to_amounts[i] = 1.0 if i % _DIAGONAL == 0 else 0.0
    for i in range(n):
        flow = given[2 * i]  # the central compartment's is CL
        volume = given[2 * i + 1]
        rates[0] += flow / given[1]
        if i > 0:
            rates[_DIAGONAL * i] = flow / volume
            rates[i] = rates[_ROW * i] = -flow / sqrt(given[1] * volume)

    for _ in range(_SWEEPS if n == 3 else 1):  # one rotation is exact for two compartments
        for q in range(n):
            for p in range(q):
                _rotate(rates, to_amounts, n, p, q)
    for i in range(n):  # undo the scaling
        scale = sqrt(given[2 * i + 1] / given[1])
        for mode in range(n):
            to_modes[_ROW * i + mode] = to_amounts[_ROW * i + mode] / scale
            to_amounts[_ROW * i + mode] *= scale


@inlined
def _decay(rate: Lanes, span: Lanes) -> tuple[Lanes, Lanes]:
    """Return exp(−rate · span), and its integral over the span."""
    exponent = -rate * span
    return exp(exponent), where(abs(rate) > _NEGLIGIBLE_RATE, -expm1(exponent) / rate, span)


@inlined
def _advance(solver: Solver, n: int, n_depots: int) -> None:
    span = solver.clock[SPAN]
    scratch = solver.scratch
    ka = scratch[_KA]
    amounts = after(solver.amounts, n_depots)
    inflow = after(solver.inflow, n_depots)

    # The depot feeds the central compartment at the rate steady + fading · exp(−KA t).
    steady = fading = depot_left = splat(0.0)
    if n_depots:
        depot_left, depot_filled = _decay(ka, span)
        steady = solver.inflow[0]
        fading = ka * solver.amounts[0] - steady
        solver.amounts[0] = solver.amounts[0] * depot_left + steady * depot_filled

    for mode in range(n):
        rate = scratch[_RATES + _DIAGONAL * mode]
        from_central = scratch[_TO_MODES + mode]
        mode_inflow = steady * from_central
        size = splat(0.0)
        for i in range(n):
            size += scratch[_TO_MODES + _ROW * i + mode] * amounts[i]
            mode_inflow += scratch[_TO_MODES + _ROW * i + mode] * inflow[i]
        left, filled = _decay(rate, span)
        size = size * left + mode_inflow * filled
        if n_depots:
            # Bateman's (exp(−rate t) − exp(−KA t)) / (KA − rate), in a form that holds when the two rates meet.
            absorbed = from_central * fading * greater(left, depot_left)
            _, between_rates = _decay(abs(ka - rate), span)
            size += absorbed * between_rates
        scratch[_MODES + mode] = size

    for i in range(n):
        amount = splat(0.0)
        for mode in range(n):
            amount += scratch[_TO_AMOUNTS + _ROW * i + mode] * scratch[_MODES + mode]
        amounts[i] = amount


def advance(solver: Solver) -> None:
    """Advance the amounts by the span on the solver's clock."""
    n_depots = solver.model.has_depot
    n = solver.model.n_compartments - n_depots
    if solver.stale:
        _find_modes(solver, n)
        solver.stale = 0
    # A constant count lets the compiler unroll the loops.
    if n == 1:
        _advance(solver, 1, n_depots)
    elif n == 2:
        _advance(solver, 2, n_depots)
    else:
        _advance(solver, 3, n_depots)
