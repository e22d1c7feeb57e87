"""Weighted normal regression with censoring on either side (Tobin 1958, Econometrica 26:24).

With z = (y − x·β) / σ, a quantified row adds w (−z² / 2 − log σ) to the log likelihood. A censored row, whose y is
its limit, adds w log Φ(side · z). In the parameters θ = (β, 1) / σ, z = (−x, y)·θ is linear and the log likelihood is
concave (Olsen 1978, Econometrica 46:1211), so it has one maximum. Without censoring, that is the least-squares fit.
"""

from typing import NamedTuple

import numpy as np

from nlmeval.base.arrays import Floats, Ints, Sides, batches
from nlmeval.base.errors import NumericalError
from nlmeval.base.executor import in_threads
from nlmeval.base.special import log_ndtr
from nlmeval.prediction.layout import AT
from nlmeval.scoring.bootstrap import Resamples

_CELLS_AT_ONCE = 1_000_000  # keeps a temporary array to 8 MB
_SUBJECTS_AT_ONCE = 300  # leaving subjects out takes memory that grows with the square of this
_SINGULAR = 1e-12  # a relative determinant this small is rounding error
_RIDGE = 1e-12  # keeps one degenerate resample from stopping the solve for all
_MOST_STEPS = 60  # Newton's method needs far fewer where there is a maximum
_LARGEST_CHANGE = 0.5  # of 1 / σ in one step, as a share of it, which keeps it positive
_CONVERGED = 1e-7  # a step in units of 1 / σ; the next would be about its square
_ACCEPTABLE = 1e-5  # a fit whose last step was larger is reported as NaN


class Coefficients(NamedTuple):
    """Each array is [fit, coefficient], with NaN where a fit has no solution."""

    cohort: Floats  # a single fit
    resampled: Floats
    left_out: Floats  # a fit without each subject


class CensoredRegression:
    """One regression, ready to be fitted under many weightings of its subjects. `owner` is each row's subject."""

    def __init__(self, design: Floats, response: Floats, sides: Sides, weights: Floats, owner: Ints) -> None:
        censored = sides != AT
        self.size = design.shape[1] + 1  # of θ
        vectors = np.column_stack([-design, response])
        products = (vectors[:, :, None] * vectors[:, None, :]).reshape(len(vectors), -1)

        # Quantified rows enter only through each subject's weighted sums of products, [subject, entry]. The design's
        # first column is 1, so the first entry is the sum of the weights.
        quantified = products * (weights * ~censored)[:, None]
        sums = [np.bincount(owner, entry) for entry in quantified.T]
        self.moments: Floats = np.column_stack(sums).astype(np.float64)

        # Censored rows are kept one by one, each with the sign of its side.
        self.vectors = vectors[censored] * sides[censored, None]
        self.products = products[censored]
        self.weights = weights[censored]
        self.owner = owner[censored]

    def fit(self, subjects: Ints, resamples: Resamples | None) -> Coefficients:
        """Fit the cohort, each resample, and the cohort without each subject. `subjects` index the resamples."""
        total = self.moments.sum(axis=0, keepdims=True)
        resampled = resamples.sums(subjects, self.moments).T if resamples else total[:0]
        if not len(self.weights):
            return Coefficients(*map(self._least_squares, (total, resampled, total - self.moments)))

        start = np.append(np.zeros(self.size - 1), 1.0)  # β = 0 and σ = 1
        best = self._maximise(start, total, self.weights[None])
        if not np.isfinite(best).all():
            raise NumericalError("the censored regression has no maximum.", "there are too few quantified levels.")

        def fit_resamples(part: Ints) -> Floats:
            assert resamples is not None
            counts = resamples.counts[np.ix_(subjects[self.owner], part)].T
            return self._maximise(best[0], resampled[part], counts * self.weights)

        groups = batches(np.full(len(resampled), len(self.weights)), _CELLS_AT_ONCE)
        each_resample = np.concatenate([best[:0], *in_threads(fit_resamples, groups, "resampling")])
        fits = (best, each_resample, self._leave_each_out(best))
        return Coefficients(*(theta[:, :-1] / theta[:, -1:] for theta in fits))

    def _least_squares(self, moments: Floats) -> Floats:
        """Solve the normal equations, β = (XᵀWX)⁻¹ XᵀWy, for each row of moments."""
        square = moments.reshape(-1, self.size, self.size)
        xx = square[:, :-1, :-1]
        minus_xy = square[:, :-1, -1:]
        total_weight = square[:, 0, 0]
        solvable = np.linalg.det(xx) > _SINGULAR * total_weight ** (self.size - 1)
        solution = -(np.linalg.pinv(xx, hermitian=True) @ minus_xy)[:, :, 0]
        return np.where(solvable[:, None], solution, np.nan)

    def _derivatives(
        self, theta: Floats, moments: Floats, weights: Floats, rows: slice = slice(None)
    ) -> tuple[Floats, Floats]:
        """Give the gradient and the negated Hessian, for each of several weightings of these censored rows."""
        z = theta @ self.vectors[rows].T
        mills = np.exp(-0.5 * z * z - log_ndtr(z)) / (2 * np.pi) ** 0.5  # the inverse Mills ratio, φ(z) / Φ(z)
        square = moments.reshape(-1, self.size, self.size)
        gradient = (weights * mills) @ self.vectors[rows] - (square @ theta[:, :, None])[:, :, 0]
        censored_curvature = (weights * mills * (mills + z)) @ self.products[rows]
        curvature = censored_curvature.reshape(square.shape) + square

        # The quantified rows' −log σ.
        quantified_weight = square[:, 0, 0]
        gradient[:, -1] += quantified_weight / theta[:, -1]
        curvature[:, -1, -1] += quantified_weight / theta[:, -1] ** 2
        return gradient, curvature

    @np.errstate(all="ignore")
    def _maximise(self, start: Floats, moments: Floats, weights: Floats) -> Floats:
        """Find θ by Newton's method, for each weighting at once."""
        theta = np.tile(start, (len(moments), 1))
        for _ in range(_MOST_STEPS):
            gradient, curvature = map(np.nan_to_num, self._derivatives(theta, moments, weights))
            step = np.linalg.solve(curvature + _RIDGE * np.eye(self.size), gradient[:, :, None])[:, :, 0]
            damping = np.minimum(1, _LARGEST_CHANGE * theta[:, -1:] / np.abs(step[:, -1:]))
            theta += step * damping
            if not (np.abs(step) > _CONVERGED * theta[:, -1:]).any():
                break
        settled = (np.abs(step) <= _ACCEPTABLE * theta[:, -1:]).all(axis=1, keepdims=True)
        return np.where(settled, theta, np.nan)

    def _leave_each_out(self, best: Floats) -> Floats:
        """Approximate θ without subject i by one Newton step: θ − (H − Hᵢ)⁻¹ gᵢ, with H the negated Hessian."""
        n_subjects = len(self.moments)
        gradient = np.empty((n_subjects, self.size))
        curvature = np.empty((n_subjects, self.size, self.size))
        for part in batches(np.full(n_subjects, 1), _SUBJECTS_AT_ONCE):
            rows = slice(*np.searchsorted(self.owner, [part[0], part[-1] + 1]))
            weights = (self.owner[rows] == part[:, None]) * self.weights[rows]
            theta = best.repeat(len(part), axis=0)
            gradient[part], curvature[part] = self._derivatives(theta, self.moments[part], weights, rows)
        others = curvature.sum(axis=0) - curvature
        return np.asarray(best - (np.linalg.pinv(others) @ gradient[:, :, None])[:, :, 0])
