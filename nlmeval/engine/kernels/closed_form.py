"""One to three compartments, advanced exactly through their exponential modes.

The amounts obey dA/dt = −K A + inflow. Along an eigenvector of K (a mode) with eigenvalue λ, a size m with inflow u
becomes m exp(−λt) + u (1 − exp(−λt)) / λ.
"""

from nlmeval.engine.kernels.common import fail, is_other_span
from nlmeval.engine.kernels.modes import (
    INSTANT_RATE,
    MODES_SIZE,
    NEGLIGIBLE_RATE,
    RATES,
    ROW,
    TO_AMOUNTS,
    TO_MODES,
    find_modes,
    is_valid,
)
from nlmeval.engine.kernels.schedule import run_on
from nlmeval.engine.layout import INVALID_PARAMETER, SPAN, Solver
from nlmeval.engine.native.frames import LaneArray, Lanes
from nlmeval.engine.native.lanes import (
    after,
    anywhere,
    call,
    compiled,
    exp,
    expm1,
    greater,
    inlined,
    lesser,
    splat,
    temporary,
    where,
)

# Places in the scratch space, after the modes.
KA = MODES_SIZE
_SIZES = KA + 1  # the modes' new sizes
_ONE_INTERVAL = _SIZES + ROW  # the amounts that one dosing interval leaves
_FIRST_FACTORS = _ONE_INTERVAL + ROW

# Doses recur, so the factors of the latest span of each of these kinds are kept.
_UNFED, _INFUSING, _INFUSING_DEPOT = range(3)
_KINDS = 3
# Places among them: the span, and what the depot holds after it, for a unit at its start and for a unit infusion.
_LENGTH, _DEPOT_LEFT, _DEPOT_FILLED = range(3)
# The same two for each mode, and then what it gets from those two units in the depot.
_LEFT, _FILLED, _ABSORBED, _PASSED = range(3, 15, ROW)
_FACTORS_SIZE = 15

_APART = 0.125  # of a difference of rates x span: from here on, a difference of exponentials loses under a digit
_SLOW = 1e-5  # of rate x span: below this a difference of exponentials loses more than a two-term series does
_MEASURABLE_LOSS = 1e-3  # of rate x span: a mean that is found from a smaller loss would have under nine digits
_LEAST_LOSS = 1e-140  # stands for none, so that an unbounded amount is huge but its square is finite


@inlined
def _filled(rate: Lanes, span: Lanes) -> Lanes:
    """Return the integral of exp(−rate · t) over the span, which is what a unit infusion leaves."""
    return where(abs(rate) > NEGLIGIBLE_RATE, expm1(-rate * span) * (-1.0 / rate), span)


@inlined
def _size_of_mode(solver: Solver, amounts: LaneArray, mode: int, n: int) -> Lanes:
    size = solver.scratch[TO_MODES + mode] * amounts[0]
    for i in range(1, n):
        size += solver.scratch[TO_MODES + ROW * i + mode] * amounts[i]
    return size


@inlined
def _set_amounts(solver: Solver, amounts: LaneArray, sizes: LaneArray, n: int) -> None:
    """Add up the modes' new sizes."""
    for i in range(n):
        amount = solver.scratch[TO_AMOUNTS + ROW * i] * sizes[0]
        for mode in range(1, n):
            amount += solver.scratch[TO_AMOUNTS + ROW * i + mode] * sizes[mode]
        amounts[i] = amount


@inlined
def _bateman(ka: Lanes, rate: Lanes, span: Lanes, left: Lanes, depot_left: Lanes) -> Lanes:
    """Return (exp(−rate · t) − exp(−KA · t)) / (KA − rate), also when the two rates meet."""
    gap = ka - rate
    if anywhere(abs(gap) * span < _APART):
        return greater(left, depot_left) * _filled(abs(gap), span)
    return (left - depot_left) * (1.0 / gap)


@inlined
def _through_depot(ka: Lanes, rate: Lanes, span: Lanes, filled: Lanes, depot_filled: Lanes, bateman: Lanes) -> Lanes:
    """Return what a unit infusion into the depot brings to a mode. The usual form cancels where KA · span is tiny."""
    is_slow = ka * span < _SLOW
    if not anywhere(is_slow & (span > 0.0)):
        return filled - bateman
    series = 0.5 * span * span * (1.0 - (ka + rate) * span / 3.0)
    slowly = ka * where(rate * span > _SLOW, (depot_filled - bateman) / rate, series)
    return where(is_slow, slowly, filled - bateman)


@inlined
def _find_factors(solver: Solver, factors: LaneArray, kind: int, n: int, n_depots: int) -> None:
    span = factors[_LENGTH] = solver.clock[SPAN]
    ka = solver.scratch[KA]
    depot_left = depot_filled = filled = splat(0.0)
    if n_depots:
        depot_left = factors[_DEPOT_LEFT] = exp(-ka * span)
    if kind == _INFUSING_DEPOT:
        depot_filled = factors[_DEPOT_FILLED] = _filled(ka, span)
    for mode in range(n):
        rate = solver.scratch[RATES + mode]
        left = factors[_LEFT + mode] = exp(-rate * span)
        if kind != _UNFED:
            filled = factors[_FILLED + mode] = _filled(rate, span)
        if n_depots:
            share = solver.scratch[TO_MODES + mode]
            bateman = _bateman(ka, rate, span, left, depot_left)
            factors[_ABSORBED + mode] = share * ka * bateman
            if kind == _INFUSING_DEPOT:
                factors[_PASSED + mode] = share * _through_depot(ka, rate, span, filled, depot_filled, bateman)


@inlined
def _advance(solver: Solver, n: int, n_depots: int) -> None:
    amounts = after(solver.amounts, n_depots)
    inflow = after(solver.inflow, n_depots)
    all_inflow = inflow[0]
    for i in range(1, n):
        all_inflow += inflow[i]
    kind = _INFUSING if anywhere(all_inflow > 0.0) else _UNFED
    if n_depots and anywhere(solver.inflow[0] > 0.0):
        kind = _INFUSING_DEPOT
    factors = after(solver.scratch, _FIRST_FACTORS + kind * _FACTORS_SIZE)
    if is_other_span(solver.clock[SPAN], factors[_LENGTH]):
        _find_factors(solver, factors, kind, n, n_depots)

    sizes = temporary(after(solver.scratch, _SIZES), ROW)
    for mode in range(n):
        size = _size_of_mode(solver, amounts, mode, n) * factors[_LEFT + mode]
        if kind != _UNFED:
            size += _size_of_mode(solver, inflow, mode, n) * factors[_FILLED + mode]
        if n_depots:
            size += solver.amounts[0] * factors[_ABSORBED + mode]
        if kind == _INFUSING_DEPOT:
            size += solver.inflow[0] * factors[_PASSED + mode]
        sizes[mode] = size
    if n_depots:
        solver.amounts[0] *= factors[_DEPOT_LEFT]
    if kind == _INFUSING_DEPOT:
        solver.amounts[0] += solver.inflow[0] * factors[_DEPOT_FILLED]
    _set_amounts(solver, amounts, sizes, n)


@compiled
def _sum_intervals(solver: Solver, n: int, n_depots: int) -> None:
    """Turn what one dosing interval leaves into the steady state: in each mode, a geometric series.

    What the depot holds at steady state is absorbed over the interval too, so that is added first.
    """
    span = solver.clock[SPAN]
    amounts = after(solver.amounts, n_depots)
    if n_depots:
        in_depot = solver.amounts[0] / greater(-expm1(-solver.scratch[KA] * span), _LEAST_LOSS)
        for i in range(n):
            solver.scratch[_ONE_INTERVAL + i] = amounts[i]
            amounts[i] = solver.inflow[i + 1] = 0.0
        solver.amounts[0] = in_depot
        solver.inflow[0] = 0.0
        _advance(solver, n, n_depots)
        solver.amounts[0] = in_depot
        for i in range(n):
            amounts[i] += solver.scratch[_ONE_INTERVAL + i]
    sizes = after(solver.scratch, _SIZES)
    for mode in range(n):
        lost = -expm1(-solver.scratch[RATES + mode] * span)
        sizes[mode] = _size_of_mode(solver, amounts, mode, n) / greater(lost, _LEAST_LOSS)
    _set_amounts(solver, amounts, sizes, n)


@inlined
def decays_within(solver: Solver, span: Lanes) -> bool:
    """Say whether the depot and every mode lose enough over the span for `to_mean_amounts`."""
    n_depots = solver.model.has_depot
    slowest = solver.scratch[KA if n_depots else RATES]
    for mode in range(solver.model.n_moving - n_depots):
        slowest = lesser(solver.scratch[RATES + mode], slowest)
    return not anywhere((span > 0.0) & (slowest * span < _MEASURABLE_LOSS))


@inlined
def to_mean_amounts(solver: Solver, amounts: LaneArray, span: Lanes) -> None:
    """Turn the amounts at the start of the span that has just passed into their means over it.

    What left the depot, or a mode, is its rate times the span times its mean.
    """
    n_depots = solver.model.has_depot
    n = solver.model.n_moving - n_depots
    for i in range(n_depots + n):
        amounts[i] += solver.inflow[i] * span - solver.amounts[i]
    if n_depots:
        amounts[1] += amounts[0]
        amounts[0] /= solver.scratch[KA] * span
    gone = after(amounts, n_depots)
    sizes = after(solver.scratch, _SIZES)
    for mode in range(n):
        sizes[mode] = _size_of_mode(solver, gone, mode, n) / (solver.scratch[RATES + mode] * span)
    _set_amounts(solver, gone, sizes, n)


@compiled
def _disconnect(solver: Solver, given: LaneArray, n: int) -> None:
    """Change the flows so that whatever enters a compartment that is switched off is lost."""
    on = after(solver.on, solver.model.has_depot)
    for i in range(1, n):
        given[0] += where(on[i] > 0.0, 0.0, given[2 * i])
        given[2 * i] *= on[i]
    given[0] = where(on[0] > 0.0, given[0], INSTANT_RATE * given[1])


@inlined
def _read_parameters(solver: Solver, n: int, n_depots: int) -> None:
    """Find the modes, and forget the factors of the earlier ones."""
    given = solver.results  # CL, V1, then Q and V of each peripheral compartment, then KA
    call(solver.model.kinetics, (solver.values, solver.amounts, given))
    fail(solver, ~is_valid(given, n, n_depots), INVALID_PARAMETER)
    solver.scratch[KA] = lesser(given[2 * n], INSTANT_RATE)
    if solver.any_off:
        _disconnect(solver, given, n)
    find_modes(given, n, solver.scratch)
    for kind in range(_KINDS):
        solver.scratch[_FIRST_FACTORS + kind * _FACTORS_SIZE + _LENGTH] = -1.0
    solver.stale = 0


@inlined
def _advance_far(solver: Solver, n: int, n_depots: int) -> None:
    while True:
        _advance(solver, n, n_depots)
        if not run_on(solver):
            return


@inlined
def _advance_by_size(solver: Solver, n: int, n_depots: int) -> None:
    """Constant counts let the compiler unroll the loops."""
    if n == 1:
        _advance_far(solver, 1, n_depots)
    elif n == 2:
        _advance_far(solver, 2, n_depots)
    else:
        _advance_far(solver, 3, n_depots)


def advance(solver: Solver) -> None:
    """Advance the amounts by the span on the solver's clock or, if it is `summing`, sum intervals of that length."""
    n_depots = solver.model.has_depot
    n = solver.model.n_moving - n_depots
    if solver.stale:
        _read_parameters(solver, n, n_depots)
    if solver.summing:
        _sum_intervals(solver, n, n_depots)
    elif n_depots:
        _advance_by_size(solver, n, 1)
    else:
        _advance_by_size(solver, n, 0)
    if solver.any_off:
        for i in range(solver.model.n_compartments):
            solver.amounts[i] *= solver.on[i]
