"""Any linear system dx/dt = A x + u, advanced by its matrix exponential.

That comes from the formula of `emitters.paths` if there is one and it keeps its precision, and otherwise from `powers`.
"""

from nlmeval.engine.kernels.common import factorise, fail, finite, is_other_span, substitute
from nlmeval.engine.kernels.powers import by_powers
from nlmeval.engine.layout import (
    CONTROL,
    FIRST_INFLOW,
    FIRST_SOURCE,
    SERVES,
    SOLVER_GAVE_UP,
    SPAN,
    SPEED,
    Linear,
    Solver,
)
from nlmeval.engine.native.frames import LaneArray, Lanes
from nlmeval.engine.native.lanes import after, anywhere, call, compiled, inlined, splat

FASTEST = 1e40  # a faster rate is refused, as by the ODE solver; it would use up the powers of the other lanes
# Of an amount, in one dosing interval. If less is lost, the search decides whether there is a steady state.
LEAST_LOSS = 1e-5


@inlined
def _kept(linear: Linear, is_fed: bool) -> LaneArray:
    """Return the latest span with inflows, or without, followed by its exponential. Doses recur, and so do spans."""
    return after(linear.exponentials, is_fed * (1 + 2 * linear.n_entries))


@compiled
def read_rates(solver: Solver) -> None:
    """Read the model's rates, and drop all that followed from the earlier ones."""
    linear = solver.linear
    call(solver.model.linear_rates, (solver.values, solver.on, linear.rates))
    fail(solver, ~(linear.rates[SPEED] < FASTEST), SOLVER_GAVE_UP)
    call(linear.path_constants, (linear.rates, linear.constants, linear.drive))
    is_unserved = anywhere((linear.constants[SERVES] <= 0.0) & finite(solver.broken[0]))
    linear.has_formula = not (is_unserved or solver.any_off)  # one that is off no longer decays as its twins do
    _kept(linear, False)[0] = _kept(linear, True)[0] = -1.0
    linear.step = 0.0
    solver.stale = 0


@inlined
def _by_formula(linear: Linear, amounts: LaneArray, span: Lanes, is_fed: bool) -> None:
    kept = _kept(linear, is_fed)
    exponential = after(kept, 1)
    if is_other_span(span, kept[0]):
        kept[0] = span
        call(linear.fed_exponential if is_fed else linear.exponential, (linear.constants, exponential, linear.drive))
    call(linear.fed_product if is_fed else linear.product, (exponential, amounts, linear.drive))


@compiled
def propagate(solver: Solver, amounts: LaneArray, span: Lanes, with_inflow: bool) -> None:
    """Advance a vector of amounts by a span, with the sources and running infusions or without."""
    linear = solver.linear
    drive = linear.drive
    is_fed = False
    for k in range(linear.n_inputs):
        inflow = linear.rates[FIRST_SOURCE + k] + solver.inflow[linear.inputs[k]]
        drive[FIRST_INFLOW + k] = inflow if with_inflow else splat(0.0)
        is_fed |= anywhere(~(abs(drive[FIRST_INFLOW + k]) <= 0.0))
    drive[CONTROL] = span
    if linear.has_formula and anywhere(span > 0.0):
        _by_formula(linear, amounts, span, is_fed)
    if anywhere((drive[CONTROL] > 0.0) & finite(solver.broken[0])):
        by_powers(solver, amounts, drive[CONTROL])


@inlined
def require_finite(solver: Solver) -> None:
    """Fail where an amount is undefined or has overflowed."""
    total = splat(0.0)
    for i in range(solver.model.n_moving):
        total += solver.amounts[i]
    fail(solver, ~finite(total + solver.broken[0]) & finite(solver.broken[0]), SOLVER_GAVE_UP)


@compiled
def sum_intervals(solver: Solver) -> None:
    """Turn r, what one dosing interval leaves, into the steady state (I − P)⁻¹ r, if all that P keeps decays."""
    n = solver.model.n_moving
    column = solver.linear.work
    matrix = after(column, n)
    for j in range(n):
        for i in range(n):
            column[i] = 1.0 if i == j else 0.0
        propagate(solver, column, solver.clock[SPAN], False)
        for i in range(n):
            matrix[i * n + j] = (1.0 if i == j else 0.0) - column[i]
    factorise(matrix, n)
    for i in range(n):
        pivot = 1.0 / matrix[i * n + i]
        solver.needs_search |= anywhere(~(pivot > LEAST_LOSS) & finite(solver.broken[0]))
    substitute(matrix, solver.amounts, n)
