"""The Hessian of the objective, from second differences of its values.

Differences of gradients cost nearly as much, and an ODE solver's noise in them can spoil a standard error severalfold.
"""

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.estimation.problem import Point, Problem

# Lengths in standard errors. A long step stands clear of noise, at the price of 1 or 2% in the standard errors.
_LONG_STEP = 0.1
_SHORT_STEP = 0.03
_LARGEST_ERROR = 0.2  # stands in where the objective is flatter, as a longer step would feel a ridge's bend
_JUMP = 0.05  # by which the gradient may miss the objective's slope, per standard error; noise is usually far less


def quadratic_model(problem: Problem, point: Point, metric: Floats) -> tuple[Floats, Floats] | None:
    """Return the Hessian and the gradient, with zeros on a bound; None if the objective jumps or fails nearby.

    The steps follow the axes of `metric`, so that an error in a steep direction does not swamp a flat one.
    """
    coordinates = problem.coordinates
    free = np.flatnonzero(~coordinates.on_bound(point.x))
    if not len(free):
        return np.zeros_like(metric), np.zeros(len(metric))
    sizes, axes = np.linalg.eigh(metric[np.ix_(free, free)])
    share = _LONG_STEP if point.likelihood.noisy else _SHORT_STEP
    errors = np.minimum(np.sqrt(2 / np.abs(sizes)), _LARGEST_ERROR)
    lengths = np.minimum(share * errors, (coordinates.upper - coordinates.lower)[free].min() / 4)
    steps = np.zeros((len(free), len(point.x)))
    steps[:, free] = (axes * lengths).T
    in_steps = steps / lengths[:, None] ** 2  # takes a change in x to a number of each step

    # Near a bound, the differences are taken a little further in.
    reach = 2 * np.abs(steps).max(axis=0)
    centre = np.clip(point.x, coordinates.lower + reach, coordinates.upper - reach)
    first, second = np.tril_indices(len(free), -1)
    offsets = np.vstack([np.zeros(len(centre)), steps, -steps, steps[first] + steps[second]])
    values = problem.values(centre + offsets, point.likelihood)
    if not np.isfinite(values).all():
        return None
    ahead, behind, across = np.split(values[1:] - values[0], [len(free), 2 * len(free)])
    along_steps = np.diag(ahead + behind)
    along_steps[first, second] = along_steps[second, first] = across - ahead[first] - ahead[second]

    # Where the metric is too flat, a step spans more of a standard error than was meant.
    allowed = _JUMP * share * np.maximum(np.diag(along_steps) / (2 * share**2), 1)
    slopes = (ahead - behind) / 2 - along_steps @ in_steps @ (centre - point.x)
    if (np.abs(slopes - steps @ point.gradient) < allowed).all():
        slopes = steps @ point.gradient
    else:
        # Either the objective jumps, or only its gradient is noisy. A parabola then still predicts a further step.
        further = problem.values(centre + 2 * steps, point.likelihood) - values[0]
        if not (np.abs(further - (3 * ahead + behind)) < allowed).all():
            return None
    return in_steps.T @ along_steps @ in_steps, slopes @ in_steps
