"""Offset, slope and dispersion for one endpoint, on the whole cohort, its resamples, and each subject left out."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr

from nlmeval.base.arrays import Bools, Floats, Ints, batches
from nlmeval.base.errors import InputError, NumericalError
from nlmeval.base.executor import in_threads
from nlmeval.scoring.bootstrap import Resamples
from nlmeval.scoring.metrics import row_weights
from nlmeval.scoring.rows import Rows

_WIDEST_DISPERSION = 1000.0
_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Estimate:
    value: float
    resampled: Floats
    left_out: Floats  # [subject of `Calibrated.subjects`]


@dataclass(frozen=True)
class Calibrated:
    estimates: dict[str, Estimate]
    subjects: Ints
    n_rows: int
    n_censored: int
    n_left_out: int


def calibrate(
    rows: Rows, method: str, by_subject: bool, correct: bool = False, resamples: Resamples | None = None
) -> Calibrated:
    """With `correct`, dispersion allows for the degrees of freedom that the offset and slope used."""
    usable = np.flatnonzero((rows.observed > 0) & (rows.pivot > 0))
    n_left_out, rows = len(rows.records) - len(usable), rows.take(usable)
    subjects, first_rows, owner = np.unique(rows.subject, return_index=True, return_inverse=True)
    weights, x = row_weights(np.ones(len(usable), np.bool_), first_rows, by_subject), np.log(rows.pivot)
    names = {"offset": ["offset"], "slope": ["offset", "slope"], "dispersion": []}[method.split("+")[0]]
    estimates, shift = {}, np.zeros(len(x))
    if names:
        centre = float(np.average(x, weights=weights))
        if "slope" in names and np.ptp(x) < 1e-8:
            raise InputError("every prediction is the same, so a slope cannot be estimated.", "use --method offset.")
        design = np.column_stack([np.ones(len(x)), x - centre][: len(names)])
        regression = _Regression(design, np.log(rows.observed) - x, rows.censored, weights, owner)
        fits = regression.fit_all(subjects, resamples)
        shift = design @ fits[0][0]
        for each in fits if "slope" in names else ():
            each[:, 0] -= each[:, 1] * centre
            each[:, 1] += 1
        estimates = {name: Estimate(float(fits[0][0, i]), fits[1][:, i], fits[2][:, i]) for i, name in enumerate(names)}
    if "dispersion" in method:
        n = len(subjects) if by_subject else len(usable)
        if correct and n <= len(names):
            raise InputError(f"--df-correction needs more than {len(names)} subjects.")
        found = _dispersion(rows, shift, weights, first_rows, subjects, resamples)
        factor = (n / (n - len(names))) ** 0.5 if correct else 1.0
        estimates["dispersion"] = Estimate(found.value * factor, found.resampled * factor, found.left_out * factor)
    return Calibrated(estimates, subjects, len(usable), int(rows.censored.sum()), n_left_out)


class _Regression:
    """Weighted normal regression with left censoring; without censoring, least squares.

    In Olsen's parameters, (coefficients, 1) / SD, the log likelihood is concave, so Newton's method is safe.
    """

    def __init__(self, design: Floats, response: Floats, censored: Bools, weights: Floats, owner: Ints) -> None:
        vectors, self.size = np.column_stack([-design, response]), design.shape[1] + 1
        products = (vectors[:, :, None] * vectors[:, None, :]).reshape(len(vectors), -1)
        quantified = (products * (weights * ~censored)[:, None]).T
        self.moments: Floats = np.column_stack([np.bincount(owner, column) for column in quantified]).astype(
            np.float64
        )  # [subject, entry]
        self.vectors, self.products = vectors[censored], products[censored]
        self.weights, self.owner = weights[censored], owner[censored]

    def _least_squares(self, moments: Floats) -> Floats:
        square = moments.reshape(-1, self.size, self.size)
        solvable = np.linalg.det(square[:, :-1, :-1]) > 1e-12 * square[:, 0, 0] ** (self.size - 1)
        solution = -(np.linalg.pinv(square[:, :-1, :-1], hermitian=True) @ square[:, :-1, -1:])[:, :, 0]
        return np.where(solvable[:, None], solution, np.nan)

    def _derivatives(
        self, point: Floats, moments: Floats, weights: Floats, rows: slice = slice(None)
    ) -> tuple[Floats, Floats]:
        """The gradient and the negated Hessian, for each of several weightings of these censored rows."""
        z = point @ self.vectors[rows].T
        hazard = np.exp(-0.5 * z * z - log_ndtr(z)) / (2 * np.pi) ** 0.5
        square = moments.reshape(-1, self.size, self.size)
        gradient = (weights * hazard) @ self.vectors[rows] - (square @ point[:, :, None])[:, :, 0]
        curvature = ((weights * hazard * (hazard + z)) @ self.products[rows]).reshape(square.shape) + square
        gradient[:, -1] += square[:, 0, 0] / point[:, -1]
        curvature[:, -1, -1] += square[:, 0, 0] / point[:, -1] ** 2
        return gradient, curvature

    @np.errstate(all="ignore")
    def _maximise(self, start: Floats, moments: Floats, weights: Floats) -> Floats:
        point = np.tile(start, (len(moments), 1))
        for _ in range(60):
            gradient, curvature = (np.nan_to_num(each) for each in self._derivatives(point, moments, weights))
            step = np.linalg.solve(curvature + 1e-12 * np.eye(self.size), gradient[:, :, None])[:, :, 0]
            point += step * np.minimum(1, 0.5 * point[:, -1:] / np.abs(step[:, -1:]))
            if not (np.abs(step) > 1e-7 * point[:, -1:]).any():
                break
        return np.where((np.abs(step) <= 1e-5 * point[:, -1:]).all(axis=1, keepdims=True), point, np.nan)

    def fit_all(self, subjects: Ints, resamples: Resamples | None) -> tuple[Floats, Floats, Floats]:
        """Coefficients [1, k], [resample, k] and [subject left out, k]."""
        total = self.moments.sum(axis=0, keepdims=True)
        resampled = resamples.sums(subjects, self.moments).T if resamples else total[:0]
        if not len(self.weights):
            return self._least_squares(total), self._least_squares(resampled), self._least_squares(total - self.moments)
        best = self._maximise(np.append(np.zeros(self.size - 1), 1.0), total, self.weights[None])
        if not np.isfinite(best).all():
            raise NumericalError("the censored regression has no maximum.", "there are too few quantified levels.")

        def resample(part: Ints) -> Floats:
            assert resamples is not None
            counts = resamples.counts[np.ix_(subjects[self.owner], part)].T
            return self._maximise(best[0], resampled[part], counts * self.weights)

        parts = in_threads(resample, batches(np.full(len(resampled), len(self.weights)), _CELLS_AT_ONCE), "resampling")
        points = (best, np.concatenate([best[:0], *parts]), self._leave_each_out(best))
        whole, each_resample, left_out = (point[:, :-1] / point[:, -1:] for point in points)
        return whole, each_resample, left_out

    def _leave_each_out(self, best: Floats) -> Floats:
        """One Newton step from the full fit."""
        n = len(self.moments)
        gradient, curvature = np.empty((n, self.size)), np.empty((n, self.size, self.size))
        for part in batches(np.full(n, 1), 300):
            own = slice(*np.searchsorted(self.owner, [part[0], part[-1] + 1]))
            weights = (self.owner[own] == part[:, None]) * self.weights[own]
            gradient[part], curvature[part] = self._derivatives(
                best.repeat(len(part), 0), self.moments[part], weights, own
            )
        return np.asarray(best - (np.linalg.pinv(curvature.sum(axis=0) - curvature) @ gradient[:, :, None])[:, :, 0])


def _dispersion(
    rows: Rows, shift: Floats, weights: Floats, first_rows: Ints, subjects: Ints, resamples: Resamples | None
) -> Estimate:
    """Maximises the predictive likelihood given y > 0. Resamples hold the offset and slope at their estimates."""
    from scipy.optimize import minimize_scalar

    predictive, censored = rows.predictive, rows.censored[:, None]
    if predictive is None or not np.isfinite(predictive.knots).all():
        raise NumericalError("a predictive distribution could not be integrated, so dispersion cannot be estimated.")
    residual = (np.log(rows.observed / rows.pivot) - shift)[:, None]
    below_zero = ndtr(predictive.locate(np.zeros((len(shift), 1)))[0]) * ~predictive.lognormal[:, None]

    @np.errstate(all="ignore")
    def log_likelihoods(log_c: Floats) -> Floats:
        """[subject, c], up to a constant."""
        moved = np.clip(residual / np.exp(log_c), -300, 300)
        scores, log_density = predictive.locate(rows.pivot[:, None] * np.exp(moved))
        log_share = log_ndtr(scores) + np.log1p(-np.minimum(below_zero / np.maximum(ndtr(scores), 1e-300), 1 - 1e-12))
        terms = np.maximum(
            np.nan_to_num(np.where(censored, log_share, log_density + moved - log_c), nan=-1e100), -1e100
        )
        return np.add.reduceat(terms * weights[:, None], first_rows)

    coarse = np.linspace(-1, 1, 29) * np.log(_WIDEST_DISPERSION)
    top = int(log_likelihoods(coarse).sum(axis=0).argmax())
    if top in (0, len(coarse) - 1):
        fault = "the levels show no scatter" if top == 0 else "the scatter is over a thousand times the model's"
        raise NumericalError(f"{fault}, so dispersion cannot be estimated.", "use --method offset, or check the data.")
    bounds = (coarse[top - 1], coarse[top + 1])
    best = minimize_scalar(lambda c: -log_likelihoods(np.array([c])).sum(), bounds=bounds, options={"xatol": 1e-7}).x
    step = min(0.1, 0.5 / len(subjects) ** 0.5)
    grid = best + step * np.arange(-15, 16)
    table = log_likelihoods(grid)
    resampled = resamples.sums(subjects, table).T if resamples else table[:0]
    return Estimate(float(np.exp(best)), _peaks(grid, resampled), _peaks(grid, table.sum(axis=0) - table))


@np.errstate(all="ignore")
def _peaks(grid: Floats, curves: Floats) -> Floats:
    top, row = np.clip(curves.argmax(axis=1), 1, len(grid) - 2), np.arange(len(curves))
    left, middle, right = (curves[row, top + side] for side in (-1, 0, 1))
    return np.asarray(
        np.exp(grid[top] + (grid[1] - grid[0]) * np.clip(0.5 * (left - right) / (left - 2 * middle + right), -1, 1))
    )
