"""The Hessian of the objective, by differences."""

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.progress import tracked
from nlmeval.estimation.problem import Point, Problem

# The length of a step, in standard errors. Second differences of values need a longer one than first differences of
# gradients, to stand clear of an ODE solver's noise and to span the kinks of many draws.
_FOR_VALUES = 0.1
_FOR_GRADIENTS = 0.02
_LARGEST_ERROR = 0.2  # counts for a standard error in a flatter direction, where a long step would feel a ridge's bend
# The objective jumps if the gradient misses its change across a step by this much for each standard error. Noise
# stays below a third of it.
_JUMP = 0.05


def hessian(problem: Problem, point: Point, metric: Floats) -> Floats | None:
    """Return the Hessian, with zeros for coordinates on a bound; None if the objective jumps or fails nearby.

    The steps follow the axes of `metric`, so that an error in a steep direction does not swamp a flat one.
    """
    coordinates = problem.coordinates
    free = np.flatnonzero(~coordinates.on_bound(point.x))
    if not len(free):
        return np.zeros_like(metric)
    central = point.likelihood.central
    share = _FOR_GRADIENTS if central else _FOR_VALUES
    sizes, axes = np.linalg.eigh(metric[np.ix_(free, free)])
    errors = np.minimum(np.sqrt(2 / np.abs(sizes)), _LARGEST_ERROR)
    lengths = np.minimum(share * errors, (coordinates.upper - coordinates.lower)[free].min() / 4)
    steps = np.zeros((len(free), len(point.x)))
    steps[:, free] = (axes * lengths).T
    reach = 2 * np.abs(steps).max(axis=0)
    centre = np.clip(point.x, coordinates.lower + reach, coordinates.upper - reach)

    with np.errstate(invalid="ignore"):
        along_steps, missed = (_from_gradients if central else _from_values)(problem, point, centre, steps)
    # Where the metric is too flat, a step spans more of a standard error than was meant.
    allowed = _JUMP * share * np.maximum(np.diag(along_steps) / (2 * share**2), 1)
    if not np.isfinite(along_steps).all() or not (np.abs(missed) < allowed).all():
        return None
    to_steps = steps / lengths[:, None] ** 2
    return np.asarray(to_steps.T @ along_steps @ to_steps)


def _from_gradients(problem: Problem, point: Point, centre: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """The Hessian in units of the steps, and the change across each step that the gradient does not explain."""
    if (centre != point.x).any():
        point = problem.at(centre, point.likelihood)
    ends = [problem.at(centre + step, point.likelihood) for step in tracked(steps, "standard errors", len(steps))]
    along_steps = (np.array([end.gradient for end in ends]) - point.gradient) @ steps.T
    rises = np.array([end.value for end in ends]) - point.value
    return (along_steps + along_steps.T) / 2, rises - steps @ point.gradient - np.diag(along_steps) / 2


def _from_values(problem: Problem, point: Point, centre: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """The same, from the objective at each step forward and back, and at each sum of two steps."""
    first, second = np.tril_indices(len(steps), -1)
    offsets = np.vstack([np.zeros(len(centre)), steps, -steps, steps[first] + steps[second]])
    values = problem.values(centre + offsets, point.likelihood)
    ahead, behind, across = np.split(values[1:] - values[0], [len(steps), 2 * len(steps)])
    along_steps = np.diag(ahead + behind)
    along_steps[first, second] = along_steps[second, first] = across - ahead[first] - ahead[second]
    to_centre = steps @ (centre - point.x) / (steps**2).sum(axis=1)
    return along_steps, (ahead - behind) / 2 - steps @ point.gradient - along_steps @ to_centre
