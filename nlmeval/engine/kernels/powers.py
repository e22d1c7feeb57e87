"""The matrix exponential of any linear system, whatever its rates.

This is scaling and squaring (Moler and Van Loan 2003, SIAM Review 45:3, method 3), which divides by no difference of
rates, so equal ones need no special case. The exponentials for h, 2h, 4h... are kept for as long as the rates hold. A
span takes those that the binary digits of its length pick, and Taylor's series for the rest. Since h is a power of two,
a span of whole hours has no rest.

Flows between compartments are positive, so squaring cancels nothing, and small amounts keep their relative precision.
A slow loss beside a fast rate would be rounded away in 1 − loss, so what each column has lost is carried on its own.
"""

from nlmeval.engine.kernels.common import fail, finite, largest
from nlmeval.engine.layout import CONTROL, MOST_POWERS, SHORT_STEP, SOLVER_GAVE_UP, SPEED, Linear, Solver
from nlmeval.engine.native.frames import LaneArray, Lanes
from nlmeval.engine.native.lanes import after, anywhere, call, compiled, floor, inlined, where

_LONGEST_STEP = 2.0**40  # for a system in which nothing decays


@compiled
def choose_step(solver: Solver) -> None:
    """Choose the step h and drop the earlier powers, unless that has been done for the present rates."""
    linear = solver.linear
    if linear.step > 0.0:
        return
    speed = largest(where(finite(solver.broken[0]), linear.rates[SPEED], 0.0))
    step = 1.0
    while step * speed > SHORT_STEP:
        step *= 0.5
    while 2.0 * step * speed <= SHORT_STEP and step < _LONGEST_STEP:
        step *= 2.0
    linear.step = step
    linear.n_powers = 0


@inlined
def _power(linear: Linear, doublings: int) -> LaneArray:
    """Return the exponential for h times 2 to this power. They must be asked for in order."""
    power = after(linear.powers, doublings * linear.n_entries)
    if doublings == linear.n_powers:
        linear.n_powers += 1
        if doublings:
            call(linear.square, (after(power, -linear.n_entries), power, linear.drive))
        else:
            linear.drive[CONTROL] = linear.step
            call(linear.first_power, (linear.rates, power, linear.drive))
    return power


@compiled
def by_powers(solver: Solver, amounts: LaneArray, span: Lanes) -> None:
    """Advance a vector of amounts by a span, with the inflows in `Linear.drive`."""
    linear = solver.linear
    drive = linear.drive
    choose_step(solver)
    steps = floor(span * (1.0 / linear.step))
    drive[CONTROL] = span - steps * linear.step
    if anywhere(drive[CONTROL] > 0.0):
        call(linear.series, (linear.rates, amounts, drive))
    for doublings in range(MOST_POWERS):
        if not anywhere(steps > 0.0):
            return
        power = _power(linear, doublings)
        pairs = floor(0.5 * steps)
        drive[CONTROL] = steps - 2.0 * pairs
        if anywhere(drive[CONTROL] > 0.0):
            call(linear.apply, (power, amounts, drive))
        steps = pairs
    fail(solver, steps > 0.0, SOLVER_GAVE_UP)
