"""The area under a prediction, while time passes through the exposure window."""

import numpy as np

from nlmeval.engine.kernels.closed_form import decays_within, to_mean_amounts
from nlmeval.engine.kernels.common import copy
from nlmeval.engine.kernels.observation import predict
from nlmeval.engine.kernels.schedule import note_move
from nlmeval.engine.kernels.trains import move
from nlmeval.engine.layout import MEASURE, NOW, SPAN, TIME, Solver
from nlmeval.engine.native.frames import Lanes
from nlmeval.engine.native.lanes import anywhere, compiled, greater, lesser, where

# Gauss-Legendre quadrature (Abramowitz and Stegun, §25.4) over u in [0, 1]. Time runs as u³, which crowds the nodes
# where a new dose changes things fastest. The rule is repeated on `Equations.area_panels` parts.
_ROOTS, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(32)
_NODES = (_ROOTS + 1) / 2
_WEIGHTS = _GAUSS_WEIGHTS / 2


@compiled
def _add_by_mass_balance(solver: Solver, width: Lanes) -> bool:
    """Move on, and add the prediction for the mean amounts times the width. Where that will not do, stay and say so."""
    model = solver.model
    if not model.is_affine or solver.any_off or solver.any_growth:
        return False
    amounts = solver.doubled  # which is free while nothing grows without bound
    start = solver.clock[NOW]
    copy(solver.amounts, amounts, model.n_compartments)
    move(solver, width)
    is_closed_form = not model.linear_rates or (solver.linear.is_standard and not solver.linear.has_scales)
    if not (is_closed_form and decays_within(solver, width)):
        copy(amounts, solver.amounts, model.n_compartments)
        solver.clock[NOW] = start
        return False
    to_mean_amounts(solver, amounts, width)
    prediction, _ = predict(solver, amounts, solver.records.window_endpoint)
    solver.area[0] += where(width > 0.0, width * prediction, 0.0)
    return True


@compiled
def _add_by_quadrature(solver: Solver, width: Lanes) -> None:
    """Move from node to node."""
    start = solver.clock[NOW]
    record_time = solver.values[TIME]
    panels = solver.model.area_panels
    for point in range(panels * len(_NODES)):
        node = point % len(_NODES)
        u = (point // len(_NODES) + _NODES[node]) / panels
        weight = 3.0 * u * u * _WEIGHTS[node] / panels
        move(solver, greater(start + u * u * u * width - solver.clock[NOW], 0.0))
        solver.values[TIME] = solver.clock[NOW]
        prediction, _ = predict(solver, solver.amounts, solver.records.window_endpoint)
        solver.values[TIME] = record_time
        solver.area[0] += where(width > 0.0, weight * width * prediction, 0.0)


def move_through_window(solver: Solver) -> None:
    """Move by the span on the solver's clock, and add the part of it that lies in the window to the area."""
    now = solver.clock[NOW]
    span = solver.clock[SPAN]
    until_window = lesser(greater(solver.records.window_start - now, 0.0), span)
    width = lesser(greater(solver.records.window_end - now, 0.0), span) - until_window
    if not anywhere(width > 0.0):
        move(solver, span)
        return
    if solver.schedule.is_open:
        note_move(solver, MEASURE, span[0])
    is_open = solver.schedule.is_open
    solver.schedule.is_open = 0  # that one step stands for all the moves below
    move(solver, until_window)
    if solver.model.has_bounds:  # only the ODE solver's steps find all that happens
        solver.measuring = 1
        move(solver, width)
        solver.measuring = 0
    elif not _add_by_mass_balance(solver, width):
        _add_by_quadrature(solver, width)
    move(solver, greater(now + span - solver.clock[NOW], 0.0))
    solver.schedule.is_open = is_open
