"""How well the data determine the estimates at a minimum."""

import numpy as np

from nlmeval.base.arrays import Bools, Floats
from nlmeval.base.immutable import immutable
from nlmeval.estimation.problem import Minimum, Problem
from nlmeval.specs.advice import FEWEST_SUBJECTS

SANDWICH = "sandwich"
_NO_CURVATURE = 1e-3  # a standard error of 45 in a coordinate that is like a logarithm
_FLAT = 1e-4  # an eigenvalue of the Hessian scaled to a unit diagonal
_INVOLVED = 0.05  # the share of a value's gradient in the flat directions that leaves it unidentified


@immutable
class Uncertainty:
    """The standard errors of the free values, and why some have none."""

    ses: Floats  # NaN at a limit, or where unidentified
    method: str
    at_limit: Bools
    unidentified: Bools
    condition_number: float  # of the correlation matrix of the estimates that have a standard error


def uncertainty(problem: Problem, minimum: Minimum) -> Uncertainty:
    """Find the covariance in the search's coordinates, and take it to the values by the delta method."""
    x = minimum.point.x
    free = np.flatnonzero(~problem.coordinates.on_bound(x))
    hessian = minimum.hessian[np.ix_(free, free)]
    curved = np.diag(hessian) > _NO_CURVATURE
    scale = np.sqrt(np.where(curved, np.diag(hessian), _NO_CURVATURE))
    sizes, axes = np.linalg.eigh(hessian * np.outer(curved, curved) / np.outer(scale, scale))
    firm = sizes >= _FLAT
    inverse = (axes[:, firm] / sizes[firm]) @ axes[:, firm].T / np.outer(scale, scale)

    jacobian = problem.coordinates.jacobian(x)[:, free]
    along_axes = (jacobian / scale) @ axes
    at_limit = problem.coordinates.at_limit(x)
    in_flat = np.linalg.norm(along_axes[:, ~firm], axis=1)
    unidentified = (in_flat > _INVOLVED * np.linalg.norm(along_axes, axis=1)) & ~at_limit

    scores = minimum.point.likelihood.engine.data.sum_by_person(minimum.point.scores[:, free])
    covariance, method = _covariance(inverse, scores, problem.prior_slopes(x)[:, free], minimum)
    covariance = jacobian @ covariance @ jacobian.T
    ses = np.where(unidentified | at_limit, np.nan, np.sqrt(np.abs(np.diag(covariance))))
    known = np.flatnonzero(ses > 0)
    correlation = covariance[np.ix_(known, known)] / np.outer(ses[known], ses[known])
    condition_number = float(np.linalg.cond(correlation)) if len(known) else np.nan
    return Uncertainty(ses, method, at_limit, unidentified, condition_number)


def _covariance(inverse: Floats, scores: Floats, prior_slopes: Floats, minimum: Minimum) -> tuple[Floats, str]:
    """The sandwich is H⁻¹ (Σ s sᵀ) H⁻¹, which holds even if the model is wrong (White, Econometrica 1982).

    Each score s is one person's, over all courses. A prior counts as one more observation of each value.
    """
    if not minimum.smooth:
        return 2 * inverse, "cross-product of scores, as the objective has no Hessian here"
    if len(scores) <= len(inverse) or len(scores) < FEWEST_SUBJECTS:
        return 2 * inverse, "inverse Hessian, as there are too few subjects for a sandwich"
    return inverse @ (scores.T @ scores + 4 * prior_slopes.T @ prior_slopes) @ inverse, SANDWICH
