"""A record's covariates and random effects, as the model's routines read them."""

from nlmeval.engine.kernels.schedule import note_step
from nlmeval.engine.layout import FIRST_PARAMETER, TAKE_INPUTS, TIME, Solver
from nlmeval.engine.native.lanes import after, call, compiled, inlined, splat


@inlined
def take_inputs(solver: Solver, record: int) -> None:
    """Make the record's time, covariates and occasions the current ones."""
    solver.values[TIME] = solver.records.time[record]
    solver.stale |= solver.model.kinetics_use_clock
    if solver.records.stretch[record] != solver.stretch:
        note_step(solver, TAKE_INPUTS, record, 0.0, 0.0)
        set_up(solver, record)


@inlined
def _take_effects(solver: Solver, record: int) -> None:
    """The random effects are the Cholesky factor times the standard normal draws."""
    model = solver.model
    solver.occasion = solver.records.occasion[record]
    n = model.n_effects
    effects = after(solver.values, FIRST_PARAMETER + model.n_parameters + model.n_covariates)
    for row in range(n):
        effect = splat(0.0)
        for column in range(row + 1):
            loading = solver.parameters[model.first_loading + row * n + column]
            if loading != 0.0:
                effect += loading * solver.draws[solver.records.slots[record * n + column]]
        effects[row] = effect
    call(model.take_effects, (solver.values, solver.amounts, solver.results))


@compiled
def set_up(solver: Solver, record: int) -> None:
    """Compute all that follows from the record's covariates and occasions."""
    records = solver.records
    model = solver.model
    solver.stretch = records.stretch[record]

    covariates = after(solver.values, FIRST_PARAMETER + model.n_parameters)
    for covariate in range(model.n_covariates):
        cutoff = solver.cutoff + model.known_early[covariate]
        last_known = min(record, cutoff) if model.measured[covariate] else record
        covariates[covariate] = records.covariates[last_known * model.n_covariates + covariate]
    if records.occasion[record] != solver.occasion:
        _take_effects(solver, record)
    call(model.setup, (solver.values, solver.amounts, solver.results))
    solver.stale = 1


@compiled
def take_dose_items(solver: Solver, record: int) -> None:
    """Take the covariates that describe a dose, such as AMT, from its record. The next `take_inputs` undoes this."""
    model = solver.model
    covariates = after(solver.values, FIRST_PARAMETER + model.n_parameters)
    found = False
    for covariate in range(model.n_covariates):
        if model.dose_items[covariate]:
            covariates[covariate] = solver.records.covariates[record * model.n_covariates + covariate]
            found = True
    if found:
        call(model.setup, (solver.values, solver.amounts, solver.results))
        solver.stretch = -1
