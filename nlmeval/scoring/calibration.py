"""Offset, slope and dispersion for one endpoint, on the whole cohort, its resamples, and each subject left out.

With O the level and P the pivot, the offset and slope are those of the line log O = offset + slope × log P. The
dispersion is the factor by which the scatter about that line exceeds the model's own, on the log scale.
"""

import numpy as np

from nlmeval.base import spelling
from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.errors import InputError, NumericalError
from nlmeval.base.immutable import immutable
from nlmeval.base.special import log_ndtr, ndtr
from nlmeval.model.choices import Weight
from nlmeval.prediction.layout import AT, BELOW
from nlmeval.scoring.bootstrap import Resamples
from nlmeval.scoring.regression import CensoredRegression
from nlmeval.scoring.rows import Rows
from nlmeval.scoring.weights import level_weights

# The coefficients of the line, by the first word of the method.
_COEFFICIENTS = {"offset": ["offset"], "slope": ["offset", "slope"], "dispersion": []}
_LEAST_RANGE = 1e-8  # of log predictions; any less is rounding error
_WIDEST_DISPERSION = 1000.0  # beyond this, or its inverse, the data are at fault
_COARSE_POINTS = 29  # neighbours then differ by a factor of 1.6, which brackets the maximum
_TOLERANCE = 1e-7  # of the log dispersion; far below its standard error
_FINE_STEPS = 15  # on each side of the estimate; wide enough to hold the resamples' maxima
_LARGEST_FINE_STEP = 0.1  # of the log dispersion; a parabola fits well over this distance
_LARGEST_EXPONENT = 300  # keeps exp() and its square finite
_IMPOSSIBLE = -1e100  # stands for a log likelihood of −∞, and can still be summed
_TINY = 1e-300  # keeps a divisor above zero
_ALMOST_ONE = 1 - 1e-12  # keeps log(1 − share) finite


@immutable
class Estimate:
    """One quantity on the cohort, on each resample, and without each subject."""

    value: float
    resampled: Floats
    left_out: Floats  # [subject of `Calibrated.subjects`]


@immutable
class Calibrated:
    """One endpoint's estimates, by name, and what they rest on."""

    estimates: dict[str, Estimate]
    subjects: Ints  # as numbers of people
    n_rows: int
    n_censored: int
    n_left_out: int  # rows whose level or pivot has no finite logarithm


def calibrate(
    rows: Rows, method: str, weight: Weight, correct: bool = False, resamples: Resamples | None = None
) -> Calibrated:
    """Estimate what the method names.

    With `correct`, the dispersion is multiplied by √(n / (n − k)), to allow for the line's k coefficients.
    """
    usable = np.flatnonzero((rows.observed > 0) & (rows.pivot > 0) & np.isfinite(rows.pivot))
    n_left_out = len(rows.records) - len(usable)
    rows = rows.take(usable)
    subjects, first_rows, owner = np.unique(rows.person, return_index=True, return_inverse=True)
    weights = level_weights(weight, rows.taper, np.ones(len(usable), np.bool_), first_rows)

    names = _COEFFICIENTS[method.split("+")[0]]
    estimates: dict[str, Estimate] = {}
    shift = np.zeros(len(usable))
    if names:
        estimates, shift = _fit_line(rows, names, weights, owner, subjects, resamples)
    if "dispersion" in method:
        n = len(subjects) if weight == "subject" else len(usable)
        if correct and n <= len(names):
            raise InputError(f"{spelling.option('df_correction')} needs more than {len(names)} subjects.")
        found = _dispersion(rows, shift, weights, first_rows, subjects, resamples)
        factor = (n / (n - len(names))) ** 0.5 if correct else 1.0
        estimates["dispersion"] = Estimate(found.value * factor, found.resampled * factor, found.left_out * factor)
    return Calibrated(estimates, subjects, len(usable), int(rows.censored.sum()), n_left_out)


def _fit_line(
    rows: Rows, names: list[str], weights: Floats, owner: Ints, subjects: Ints, resamples: Resamples | None
) -> tuple[dict[str, Estimate], Floats]:
    """Give the line's coefficients, and how far it shifts each row's log pivot."""
    log_pivot = np.log(rows.pivot)
    centre = float(np.average(log_pivot, weights=weights))
    columns = [np.ones(len(log_pivot))]
    if "slope" in names:
        if np.ptp(log_pivot) < _LEAST_RANGE:
            raise InputError(
                "every prediction is the same, so a slope cannot be estimated.",
                f"use {spelling.option('method', 'offset')}.",
            )
        columns.append(log_pivot - centre)
    design = np.column_stack(columns)
    residual = np.log(rows.observed) - log_pivot
    fits = CensoredRegression(design, residual, rows.sides, weights, owner).fit(subjects, resamples)
    shift = design @ fits.cohort[0]
    if "slope" in names:
        # From log O − log P = a + b (log P − centre), the offset is a − b × centre and the slope is b + 1.
        for coefficients in fits:
            coefficients[:, 0] -= coefficients[:, 1] * centre
            coefficients[:, 1] += 1
    estimates = {
        name: Estimate(float(fits.cohort[0, column]), fits.resampled[:, column], fits.left_out[:, column])
        for column, name in enumerate(names)
    }
    return estimates, shift


def _dispersion(
    rows: Rows, shift: Floats, weights: Floats, first_rows: Ints, subjects: Ints, resamples: Resamples | None
) -> Estimate:
    """Find the dispersion c that maximises the predictive likelihood, given that levels are above zero.

    A level with log residual r about the line maps back to y = P exp(r / c). With f and F the model's predictive
    density and distribution, it adds log f(y) + r / c − log c; or log(F(y) − F(0)) if it is below a limit, and
    log(1 − F(y)) if above one. Resamples hold the offset and slope at their estimates.
    """
    from scipy.optimize import minimize_scalar  # slow to import

    predictive = rows.predictive
    if predictive is None or not np.isfinite(predictive.knots).all():
        raise NumericalError("a predictive distribution could not be integrated, so dispersion cannot be estimated.")
    sides = rows.sides[:, None]
    residual = (np.log(rows.observed / rows.pivot) - shift)[:, None]
    score_of_zero, _ = predictive.locate(np.zeros((len(shift), 1)))
    may_be_negative = (sides == BELOW) & ~predictive.lognormal[:, None]
    below_zero = np.where(may_be_negative, ndtr(score_of_zero), 0.0)

    @np.errstate(all="ignore")
    def log_likelihoods(log_c: Floats) -> Floats:
        """Give each [subject, c]'s log likelihood, up to a constant."""
        scaled = np.clip(residual / np.exp(log_c), -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        scores, log_density = predictive.locate(rows.pivot[:, None] * np.exp(scaled))
        negative_share = np.minimum(below_zero / np.maximum(ndtr(scores), _TINY), _ALMOST_ONE)
        log_probability = log_ndtr(sides * scores) + np.log1p(-negative_share)
        terms = np.where(sides == AT, log_density + scaled - log_c, log_probability)
        terms = np.maximum(np.nan_to_num(terms, nan=_IMPOSSIBLE), _IMPOSSIBLE)
        return np.add.reduceat(terms * weights[:, None], first_rows)

    def objective(log_c: float) -> float:
        return -float(log_likelihoods(np.array([log_c])).sum())

    coarse = np.linspace(-1, 1, _COARSE_POINTS) * np.log(_WIDEST_DISPERSION)
    top = int(log_likelihoods(coarse).sum(axis=0).argmax())
    if top in (0, len(coarse) - 1):
        fault = "the levels show no scatter" if top == 0 else "the scatter is over a thousand times the model's"
        raise NumericalError(
            f"{fault}, so dispersion cannot be estimated.",
            f"use {spelling.option('method', 'offset')}, or check the data.",
        )
    best = minimize_scalar(objective, bounds=(coarse[top - 1], coarse[top + 1]), options={"xatol": _TOLERANCE}).x

    # Subjects' log likelihoods add up, so one table on a fine grid serves every resample. The grid's step shrinks
    # as the standard error does.
    step = min(_LARGEST_FINE_STEP, 0.5 / len(subjects) ** 0.5)
    grid = best + step * np.arange(-_FINE_STEPS, _FINE_STEPS + 1)
    table = log_likelihoods(grid)
    resampled = resamples.sums(subjects, table).T if resamples else table[:0]
    left_out = table.sum(axis=0) - table
    return Estimate(float(np.exp(best)), _best_dispersions(grid, resampled), _best_dispersions(grid, left_out))


@np.errstate(all="ignore")
def _best_dispersions(log_grid: Floats, curves: Floats) -> Floats:
    """Give the dispersion at each curve's maximum, by a parabola through its highest point and the two beside it."""
    top = np.clip(curves.argmax(axis=1), 1, len(log_grid) - 2)
    row = np.arange(len(curves))
    left, middle, right = (curves[row, top + side] for side in (-1, 0, 1))
    steps_to_vertex = np.clip(0.5 * (left - right) / (left - 2 * middle + right), -1, 1)
    step = log_grid[1] - log_grid[0]
    return np.asarray(np.exp(log_grid[top] + step * steps_to_vertex))
