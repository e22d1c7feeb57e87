"""How each metric is computed: as terms for every row, and then from the terms' weighted means or medians.

Arrays are [row, replicate], so observed and simulated outcomes go through the same code. With O the level and P the
prediction, the terms are built from three errors:

    error = P − O               Sheiner and Beal (1981), J Pharmacokinet Biopharm 9:503
    pe    = 100 (P − O) / O     as there, but relative to the level
    r     = log O − log P       the log residual; x is log P

To add a metric, describe it in `specs/metrics.py`. Then, here:

- For a mean, compute a term with the metric's name in `point_terms` or `score_terms`, and list it in FAMILIES.
- For a function of means, also add its formula to `from_totals`.
- For a median of one of the three errors, or of a function of one, add a line to MEDIANS.
"""

from collections.abc import Callable, Mapping

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, Sides
from nlmeval.base.special import ndtri
from nlmeval.model.choices import Weight
from nlmeval.prediction.layout import AT
from nlmeval.scoring.censoring import censored_coverage
from nlmeval.scoring.weights import level_weights
from nlmeval.specs.metrics import METRICS

Terms = dict[str, Floats]

# A family's terms are defined on the same rows: those where its first, leading, term is not NaN.
FAMILIES = {
    "quantified": ("error", "error^2"),
    "relative": ("pe", "pe^2", "|pe|", "f20", "f30"),
    "logarithmic": ("r", "r^2", "x", "x^2", "xr"),
    "interval": ("crps", "coverage_50", "coverage_90", "coverage_95"),
    "likelihood": ("log_score",),
    "normalised": ("npde", "npde^2"),
    # These are computed in `goals.py`, and only if they are asked for.
    "placed": ("range_agreement",),
    "tolerated": ("accuracy",),
    "chance": ("range_brier",),
}
# Each is the median of this function of its family's error. The metric's `rows` names the family.
MEDIANS: dict[str, Callable[[Floats], Floats]] = {
    "mdpe": lambda pe: pe,
    "mdape": np.abs,
}

_ROUNDING = 1e-9  # so that rounding error does not decide a value that lies exactly on a boundary
_LEAST_RELATIVE_VARIANCE = 1e-12  # of log predictions; below this it is rounding error, and gives no slope


def _positive(values: Floats) -> Floats:
    return np.where(values > 0, values, np.nan)


def prediction_errors(level: Floats, predicted: Floats) -> Floats:
    """Give P − O, which is positive where the model overpredicts."""
    return predicted[:, None] - level


def percent_errors(level: Floats, predicted: Floats) -> Floats:
    """Give 100 (P − O) / O, or NaN where the level is not above zero.

    >>> percent_errors(np.array([[10.0], [0.0]]), np.array([12.0, 1.0])).tolist()
    [[20.0], [nan]]
    """
    positive = _positive(level)
    return 100 * (predicted[:, None] - positive) / positive


def log_residuals(level: Floats, predicted: Floats) -> Floats:
    """Give log O − log P, or NaN unless both are above zero. It is negative where the model overpredicts."""
    return np.asarray(np.log(_positive(level)) - np.log(_positive(predicted))[:, None])


# The leading terms that need only a level and a prediction, by family.
ERRORS = {"quantified": prediction_errors, "relative": percent_errors, "logarithmic": log_residuals}


def medians_by_family() -> dict[str, list[str]]:
    """Group the median-type metrics by family, since a family's metrics share their errors and weights."""
    groups: dict[str, list[str]] = {}
    for name in MEDIANS:
        groups.setdefault(METRICS[name].rows, []).append(name)
    return groups


@np.errstate(all="ignore")
def point_terms(observed: Floats, sides: Sides, predicted: Floats) -> Terms:
    """Compute the terms that need only each level and its prediction."""
    level = np.where(sides == AT, observed, np.nan)
    error = prediction_errors(level, predicted)
    pe = percent_errors(level, predicted)
    absolute_pe = np.abs(pe)
    r = log_residuals(level, predicted)
    x = np.broadcast_to(np.log(_positive(predicted))[:, None], observed.shape)
    return {
        "error": error,
        "error^2": error**2,
        "pe": pe,
        "pe^2": pe**2,
        "|pe|": absolute_pe,
        "f20": _percent(absolute_pe <= 20 + _ROUNDING),
        "f30": _percent(absolute_pe <= 30 + _ROUNDING),
        "r": r,
        "r^2": r**2,
        "x": x,
        "x^2": x**2,
        "xr": x * r,
    }


@np.errstate(all="ignore")
def score_terms(normal_scores: Floats, sides: Sides, log_likelihood: Floats, npde: Floats) -> Terms:
    """Compute the terms that follow from each level's normal score Φ⁻¹(F(O)), its log likelihood and its NPDE.

    For the log score, see Gneiting and Raftery (2007), J Am Stat Assoc 102:359.
    """
    censored = np.nonzero(sides != AT)
    distance = np.abs(normal_scores)
    terms = {"log_score": -log_likelihood, "npde": npde, "npde^2": npde**2}
    for coverage in (50, 90, 95):
        inside = _percent(distance <= ndtri(0.5 + coverage / 200))
        inside[censored] = 100 * censored_coverage(normal_scores[censored], sides[censored], coverage / 100)
        terms[f"coverage_{coverage}"] = inside
    return terms


def _percent(condition: Bools) -> Floats:
    """Give 100 where the condition holds and 0 elsewhere, so that the mean is a percentage."""
    return np.asarray(100.0 * condition)


def subject_totals(terms: Mapping[str, Floats], first_rows: Ints, weight: Weight, taper: Floats) -> Terms:
    """Give the [subject, replicate] weighted sums of each term, and under each family's name the sum of its weights.

    The weights are those of `level_weights`.
    """
    totals = {}
    for family, names in FAMILIES.items():
        if names[0] not in terms:
            continue
        defined = ~np.isnan(terms[names[0]])
        weights = level_weights(weight, taper, defined, first_rows)
        totals[family] = np.add.reduceat(weights, first_rows)
        for name in names:
            totals[name] = np.add.reduceat(np.where(defined, terms[name], 0.0) * weights, first_rows)
    return totals


@np.errstate(all="ignore")
def from_totals(totals: Mapping[str, Floats], n_rows: int) -> Terms:
    """Compute every metric but the medians, from `subject_totals` summed over a cohort.

    The calibration line log O = a + b log P is fitted by weighted least squares: b = 1 + cov(x, r) / var(x).
    """
    mean: Terms = {}
    for family, names in FAMILIES.items():
        if family in totals:
            mean |= {name: totals[name] / totals[family] for name in names}

    variance = mean["x^2"] - mean["x"] ** 2
    covariance = mean["xr"] - mean["x"] * mean["r"]
    predictions_vary = variance > _LEAST_RELATIVE_VARIANCE * (1 + mean["x^2"])
    residual_slope = covariance / np.where(predictions_vary, variance, np.nan)
    metrics = {name: values for name, values in mean.items() if name in METRICS}
    metrics |= {
        "bias": mean["error"],
        "rmse": np.sqrt(mean["error^2"]),
        "relative_bias": mean["pe"],
        "relative_rmse": np.sqrt(mean["pe^2"]),
        "mape": mean["|pe|"],
        "mean_log_residual": mean["r"],
        "rms_log_residual": np.sqrt(mean["r^2"]),
        "calibration_intercept": mean["r"] - residual_slope * mean["x"],
        "calibration_slope": 1 + residual_slope,
    }
    if "npde" in mean:
        bessel_correction = n_rows / (n_rows - 1) if n_rows > 1 else np.nan
        metrics["npde_mean"] = mean["npde"]
        metrics["npde_variance"] = (mean["npde^2"] - mean["npde"] ** 2) * bessel_correction
    return metrics
