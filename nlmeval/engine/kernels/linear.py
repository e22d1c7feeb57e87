"""ODEs that are linear, advanced exactly: by the closed form if they are a standard model, or by `propagation`."""

from nlmeval.engine.kernels.closed_form import KA
from nlmeval.engine.kernels.common import finite, note_peaks
from nlmeval.engine.kernels.modes import RATES, is_valid
from nlmeval.engine.kernels.propagation import LEAST_LOSS, propagate, read_rates, require_finite, sum_intervals
from nlmeval.engine.layout import SPAN, Solver
from nlmeval.engine.native.lanes import anywhere, call, compiled, inlined


@inlined
def _suits_closed_form(solver: Solver) -> bool:
    """Say whether the closed form's parameters are valid. ODEs may also have negative rates, or a one-way exchange."""
    model = solver.model
    linear = solver.linear
    if not linear.closed_form:
        return False
    call(model.kinetics, (solver.values, solver.amounts, solver.results))
    suits = is_valid(solver.results, model.n_moving - model.has_depot, model.has_depot)
    if linear.has_scales:
        call(model.scales, (solver.values, solver.amounts, linear.scales))
        for i in range(model.n_moving):
            suits &= (linear.scales[i] > 0.0) & finite(linear.scales[i])
    return not anywhere(~suits & finite(solver.broken[0]))


@compiled
def _scale(solver: Solver, back: bool) -> None:
    for i in range(solver.model.n_moving):
        scale = 1.0 / solver.linear.scales[i] if back else solver.linear.scales[i]
        solver.amounts[i] *= scale
        solver.inflow[i] *= scale


@inlined
def _require_decay(solver: Solver) -> None:
    """Leave the steady state to the search if any of the closed form's modes hardly decays."""
    n_depots = solver.model.has_depot
    for mode in range(-n_depots, solver.model.n_moving - n_depots):
        rate = solver.scratch[KA if mode < 0 else RATES + mode]
        solver.needs_search |= anywhere(rate * solver.clock[SPAN] < LEAST_LOSS)


def advance(solver: Solver) -> None:
    """Advance the amounts by the span on the solver's clock or, if it is `summing`, sum intervals of that length."""
    linear = solver.linear
    if solver.stale:
        linear.is_standard = _suits_closed_form(solver)
        if not linear.is_standard:
            read_rates(solver)
    if solver.needs_search:
        note_peaks(solver)
    if linear.is_standard:
        if linear.has_scales:
            _scale(solver, False)
            solver.schedule.may_run_on = 0  # later doses would not be scaled
        call(linear.closed_form, (solver,))
        if linear.has_scales:
            _scale(solver, True)
        if solver.summing:
            _require_decay(solver)
    elif solver.summing:
        sum_intervals(solver)
    else:
        propagate(solver, solver.amounts, solver.clock[SPAN], True)
        require_finite(solver)
