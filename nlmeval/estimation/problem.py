"""The function that a refit minimises: the subjects' objectives, weighted, and any prior's penalty."""

from dataclasses import dataclass

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.estimation.coordinates import Coordinates
from nlmeval.estimation.likelihood import Likelihood
from nlmeval.estimation.prior import Prior

# The ends of a bracket. FOCEI needs a wide one, as its log det H is itself made of differences. A one-sided bracket
# moves an estimate by half its width, and a narrower one than this would feel an ODE solver's noise.
_CENTRAL = (-1e-4, 1e-4)
_FORWARD = (0.0, 1e-5)


@dataclass(frozen=True)
class Point:
    """A place in the search, with the objective and its gradient there."""

    x: Floats
    value: float  # with any prior's penalty; infinite where the model or a derivative fails
    gradient: Floats
    scores: Floats  # [subject, coordinate]: the gradient of each subject's objective
    contributions: Floats  # [subject]
    likelihood: Likelihood  # for the places nearby


class Problem:
    """Evaluates a likelihood in the search's coordinates. `weights` say how often each subject counts."""

    def __init__(self, coordinates: Coordinates, prior: Prior | None, weights: Floats) -> None:
        self.coordinates = coordinates
        self.prior = prior
        self.weights = weights
        self.evaluations = 0

    @np.errstate(all="ignore")
    def at(self, x: Floats, likelihood: Likelihood) -> Point:
        """Evaluate the objective and its gradient."""
        self.evaluations += 1
        lows, highs = self._brackets(x, _CENTRAL if likelihood.central else _FORWARD)
        widths = np.maximum(np.diag(highs - lows), 1e-300)
        sets = np.array([self.coordinates.vector(each) for each in (x, *lows, *highs)])
        if not np.isfinite(sets).all():
            return Point(x, np.inf, x * np.nan, np.zeros((0, len(x))), self.weights * np.nan, likelihood)
        found = likelihood.slopes(sets[0], *np.split(sets[1:], 2))
        scores = found.differences / widths
        value = float(self.weights @ found.contributions) + self.penalty(x)
        gradient = self.weights @ scores + 2 * self._deviations(x) @ self.prior_slopes(x)
        if not np.isfinite(value + gradient.sum()):
            value = np.inf
        return Point(x, value, gradient, scores, found.contributions, found.likelihood)

    @np.errstate(all="ignore")
    def values(self, places: Floats, likelihood: Likelihood) -> Floats:
        """Evaluate the objective alone, at each row of `places`."""
        self.evaluations += len(places)
        sets = np.array([self.coordinates.vector(x) for x in places])
        possible = np.isfinite(sets).all(axis=1)
        values = np.array([self.penalty(x) for x in places])
        if possible.any():
            values[possible] += likelihood.contributions(sets[possible]) @ self.weights
        return np.where(possible & np.isfinite(values), values, np.inf)

    def renewed(self, point: Point) -> Point:
        """Return the point with modes or draws that suit it."""
        likelihood = point.likelihood.renewed(self.coordinates.vector(point.x))
        return point if likelihood is point.likelihood else self.at(point.x, likelihood)

    def penalty(self, x: Floats) -> float:
        """Return the prior's part of the objective."""
        return float((self._deviations(x) ** 2).sum())

    def prior_slopes(self, x: Floats) -> Floats:
        """Return the derivatives of the prior's deviations, as [deviation, coordinate]."""
        if self.prior is None:
            return np.zeros((0, len(x)))
        log_slopes = 1 / np.where(self.prior.logged, self.coordinates.values(x), 1.0)
        return np.asarray((log_slopes / self.prior.widths)[:, None] * self.coordinates.jacobian(x))

    def score_curvature(self, x: Floats, scores: Floats) -> Floats:
        """Estimate the Hessian by half the cross-product of the subjects' scores, and the prior's curvature.

        That is the information equality, for −2 log L (Berndt, Hall, Hall and Hausman, 1974).
        """
        centred = scores - np.average(scores, 0, self.weights)
        slopes = self.prior_slopes(x)
        return np.asarray(0.5 * (centred.T * self.weights) @ centred + 2 * slopes.T @ slopes)

    def _deviations(self, x: Floats) -> Floats:
        return self.prior.deviations(self.coordinates.values(x)) if self.prior else np.zeros(0)

    def _brackets(self, x: Floats, bracket: tuple[float, float]) -> tuple[Floats, Floats]:
        """The ends for each coordinate, in rows. A bracket that would cross its upper bound is moved below it."""
        below, above = bracket
        excess = np.maximum(x + above - self.coordinates.upper, 0.0)
        return self.coordinates.clip(x + np.diag(below - excess)), self.coordinates.clip(x + np.diag(above - excess))
