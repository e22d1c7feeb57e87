"""Each metric, written once: as terms for every row, and as a function of their weighted means.

Arrays are [row, replicate], so observed and simulated outcomes go through the same code. NaN marks a row on
which a term is undefined.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from nlmeval.base.arrays import Bools, Floats, Ints

Terms = dict[str, Floats]

# The terms that are defined on the same rows.
FAMILIES = {
    "quantified": ("error", "error^2"),
    "relative": ("pe", "pe^2", "|pe|", "f20", "f30"),
    "logarithmic": ("r", "r^2", "x", "x^2", "xr"),
    "interval": ("crps", "coverage_50", "coverage_90", "coverage_95"),
    "likelihood": ("log_score",),
    "normalised": ("npde", "npde^2"),
}
MEDIANS = {"mdpe": "pe", "mdape": "|pe|"}
_ROUNDING = 1e-9


def percent_errors(level: Floats, predicted: Floats) -> Floats:
    positive = np.where(level > 0, level, np.nan)
    return 100 * (predicted[:, None] - positive) / positive


@np.errstate(all="ignore")
def row_terms(
    observed: Floats,
    censored: Bools,
    predicted: Floats,
    distributional: tuple[Floats, Floats, Floats] | None = None,
    npde: NDArray[np.floating[Any]] | None = None,
) -> Terms:
    """`distributional` is the normal score, CRPS and log likelihood. A family's first term says where it is defined."""
    level = np.where(censored, np.nan, observed)
    error, pe = predicted[:, None] - level, percent_errors(level, predicted)
    x = np.broadcast_to(np.log(np.where(predicted > 0, predicted, np.nan))[:, None], observed.shape)
    r, size = np.log(np.where(level > 0, level, np.nan)) - x, np.abs(pe)
    terms: dict[str, Any] = {
        **{"error": error, "error^2": error**2, "pe": pe, "pe^2": pe**2, "|pe|": size},
        **{f"f{limit}": 100.0 * (size <= limit + _ROUNDING) for limit in (20, 30)},
        **{"r": r, "r^2": r**2, "x": x, "x^2": x**2, "xr": x * r},
    }
    if distributional is not None:
        scores, crps, log_likelihood = distributional
        terms |= {f"coverage_{c}": 100.0 * (np.abs(scores) <= ndtri(0.5 + c / 200)) for c in (50, 90, 95)}
        terms |= {"crps": np.where(censored, np.nan, crps), "log_score": -log_likelihood}
    if npde is not None:
        terms |= {"npde": npde.astype(np.float64), "npde^2": np.square(npde, dtype=np.float64)}
    return terms


def subject_totals(terms: Mapping[str, Floats], first_rows: Ints, by_subject: bool) -> Terms:
    """[subject, replicate] sums of each term, and under each family's name the weight that they carry."""
    totals = {}
    for family, names in FAMILIES.items():
        if names[0] not in terms:
            continue
        defined = ~np.isnan(terms[names[0]])
        count = np.add.reduceat(defined, first_rows, dtype=np.float64)
        share = 1 / np.maximum(count, 1) if by_subject else 1.0
        totals[family] = count * share
        for name in names:
            totals[name] = np.add.reduceat(np.where(defined, terms[name], 0.0), first_rows) * share
    return totals


@np.errstate(all="ignore")
def from_totals(totals: Mapping[str, Floats], n_rows: int) -> Terms:
    """Every metric but the medians."""
    mean = {name: totals[name] / totals[family] for family in FAMILIES if family in totals for name in FAMILIES[family]}
    spread = mean["x^2"] - mean["x"] ** 2
    tilt = (mean["xr"] - mean["x"] * mean["r"]) / np.where(spread > 1e-12 * (1 + mean["x^2"]), spread, np.nan)
    metrics = {
        "bias": mean["error"],
        "rmse": np.sqrt(mean["error^2"]),
        "relative_bias": mean["pe"],
        "relative_rmse": np.sqrt(mean["pe^2"]),
        "mape": mean["|pe|"],
        "mean_log_residual": mean["r"],
        "rms_log_residual": np.sqrt(mean["r^2"]),
        "calibration_intercept": mean["r"] - tilt * mean["x"],
        "calibration_slope": 1 + tilt,
    }
    if "npde" in mean:
        correction = n_rows / (n_rows - 1) if n_rows > 1 else np.nan
        metrics |= {"npde_mean": mean["npde"], "npde_variance": (mean["npde^2"] - mean["npde"] ** 2) * correction}
    plain = ("f20", "f30", *FAMILIES["interval"], "log_score")
    return metrics | {name: mean[name] for name in plain if name in mean}


def row_weights(defined: Bools, first_rows: Ints, by_subject: bool) -> Floats:
    if not by_subject:
        return defined.astype(np.float64)
    count = np.add.reduceat(defined, first_rows, dtype=np.float64)
    return np.asarray(defined / np.repeat(np.maximum(count, 1), np.diff(first_rows, append=len(defined)), axis=0))


def weighted_median(values: Floats, weights: Floats) -> Floats:
    """Along the last axis; with half the weight on either side of a gap, its midpoint.

    >>> weighted_median(np.array([[1.0, 2.0, 10.0]]), np.array([[0.5, 0.5, 1.0]])).tolist()
    [6.0]
    """
    order = np.argsort(np.where(weights > 0, values, np.inf), axis=1)
    mass = np.cumsum(np.take_along_axis(weights, order, axis=1), axis=1)
    row, half = np.arange(len(values)), mass[:, -1:] / 2
    sides = [(mass >= half * (1 + side)).argmax(axis=1) for side in (-_ROUNDING, _ROUNDING)]
    middle = (values[row, order[row, sides[0]]] + values[row, order[row, sides[1]]]) / 2
    return np.where(half[:, 0] > 0, middle, np.nan)
