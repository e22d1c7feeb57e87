"""The function that a refit minimises: the subjects' objectives, weighted, and any prior's penalty."""

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.immutable import immutable
from nlmeval.estimation.coordinates import Coordinates
from nlmeval.estimation.likelihood import Likelihood
from nlmeval.estimation.prior import Prior


@immutable
class Point:
    """A place in the search, with the objective and its gradient there."""

    x: Floats
    value: float  # with any prior's penalty; infinite where the model or a derivative fails
    gradient: Floats
    scores: Floats  # [subject, coordinate]: the gradient of each subject's objective
    contributions: Floats  # [subject]
    likelihood: Likelihood  # for the places nearby


@immutable
class Minimum:
    """Where a search ended."""

    point: Point
    hessian: Floats  # meaningless in the rows of coordinates on a bound
    converged: bool
    smooth: bool  # False where the objective jumps, so that the scores had to stand in for the Hessian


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
        lows, highs = self.brackets(x, (0.0, likelihood.bracket))
        widths = np.maximum(np.diag(highs - lows), 1e-300)
        sets = self.coordinates.vector(np.vstack([x, lows, highs]))
        if not np.isfinite(sets).all():
            return Point(x, np.inf, x * np.nan, np.zeros((0, len(x))), self.weights * np.nan, likelihood)
        found = likelihood.slopes(sets[0], sets[1 : 1 + len(x)], sets[1 + len(x) :])
        scores = found.differences / widths
        value = float(self.weights @ found.contributions) + self.penalty(x)
        gradient = self.gradient(x, scores)
        if not np.isfinite(value + gradient.sum()):
            value = np.inf
        return Point(x, value, gradient, scores, found.contributions, found.likelihood)

    def contributions(self, places: Floats, likelihood: Likelihood) -> Floats:
        """Return each subject's objective as [place, subject]; it is infinite where the model fails."""
        self.evaluations += len(places)
        sets = self.coordinates.vector(places)
        possible = np.isfinite(sets).all(axis=1)
        found = np.full((len(places), len(self.weights)), np.inf)
        if possible.any():
            found[possible] = likelihood.contributions(sets[possible])
        return np.where(np.isfinite(found), found, np.inf)

    @np.errstate(all="ignore")
    def values(self, places: Floats, likelihood: Likelihood) -> Floats:
        """Evaluate the objective alone, at each row of `places`."""
        values = self.contributions(places, likelihood) @ self.weights + (self._deviations(places) ** 2).sum(axis=-1)
        return np.where(np.isfinite(values), values, np.inf)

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

    def gradient(self, x: Floats, scores: Floats) -> Floats:
        """Add up the subjects' scores and the prior's gradient."""
        return np.asarray(self.weights @ scores + 2 * self._deviations(x) @ self.prior_slopes(x))

    def brackets(self, x: Floats, bracket: tuple[float, float]) -> tuple[Floats, Floats]:
        """Return the low and high ends for each coordinate, in rows. A bracket moves down to fit under a bound."""
        below, above = bracket
        excess = np.maximum(x + above - self.coordinates.upper, 0.0)
        return self.coordinates.clip(x + np.diag(below - excess)), self.coordinates.clip(x + np.diag(above - excess))

    def _deviations(self, x: Floats) -> Floats:
        return self.prior.deviations(self.coordinates.values(x)) if self.prior else np.zeros(0)
