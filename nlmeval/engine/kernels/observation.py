"""An endpoint's prediction and SD, also after a steady state that some amounts do not have."""

import math

from nlmeval.engine.kernels.common import finite, note_reason
from nlmeval.engine.layout import READS_ACCUMULATION, TIME, Solver
from nlmeval.engine.native.frames import LaneArray, Lanes
from nlmeval.engine.native.lanes import anywhere, call, compiled, inlined, where

_STILL_GROWING = 1e-3  # a prediction that has levelled off moves by far less than this share when huge amounts double


@compiled
def _in_the_limit(solver: Solver, amounts: LaneArray, endpoint: int, prediction: Lanes) -> Lanes:
    """Return the prediction's limit, by doubling the huge amounts that stand for unbounded ones."""
    for i in range(solver.model.n_compartments):
        solver.doubled[i] = amounts[i] * (1.0 + solver.growth[i])
    call(solver.model.observe, (solver.values, solver.doubled, solver.results))
    further = solver.results[2 * endpoint] + 0.0 * solver.broken[0]
    is_defined = (abs(further) >= 0.0) & (abs(solver.results[2 * endpoint + 1]) >= 0.0)
    if anywhere(finite(prediction) & ~is_defined):
        note_reason(solver, READS_ACCUMULATION)
    moves = abs(further - prediction) > _STILL_GROWING * abs(prediction)
    limit = where(moves & (further > prediction) & (further > 0.0), math.inf, prediction)
    falls_without_limit = moves & (further < prediction) & (further < 0.0)
    return where(is_defined & ~falls_without_limit, limit, math.nan)


@inlined
def predict(solver: Solver, amounts: LaneArray, endpoint: int) -> tuple[Lanes, Lanes]:
    """Return the prediction and its SD at the solver's time. Only one that outgrows a steady state is infinite."""
    call(solver.model.observe, (solver.values, amounts, solver.results))
    prediction = solver.results[2 * endpoint]
    prediction = where(finite(prediction), prediction, math.nan)
    sd = abs(solver.results[2 * endpoint + 1])
    if solver.any_growth:
        prediction = _in_the_limit(solver, amounts, endpoint, prediction)
    return prediction, sd


@inlined
def observe(solver: Solver, record: int) -> None:
    """Store the record's mean and SD. Adding `broken` makes the mean NaN in the lanes that have failed."""
    solver.values[TIME] = solver.records.time[record]
    prediction, sd = predict(solver, solver.amounts, solver.records.endpoint[record])
    solver.mean[record - solver.first] = prediction + solver.broken[0]
    solver.sd[record - solver.first] = sd


@inlined
def read_area(solver: Solver, record: int) -> None:
    """Like `observe`, for a record that stands for the area within the window."""
    solver.mean[record - solver.first] = solver.area[0] + solver.broken[0]
    solver.sd[record - solver.first] = 0.0
