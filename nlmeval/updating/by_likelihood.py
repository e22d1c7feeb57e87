"""A recalibration that becomes part of the model, estimated by the exact likelihood.

Doses and samples that were chosen from earlier levels drop out of the likelihood, though not out of residuals.
"""

import numpy as np

from nlmeval.base import spelling
from nlmeval.base.arrays import Floats
from nlmeval.base.errors import InputError, NumericalError
from nlmeval.base.special import ndtri, stdtrit
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.estimation.early_levels import early_levels
from nlmeval.estimation.fit import Fit
from nlmeval.estimation.free import Free, qualified_name, with_neutral_calibration, with_values
from nlmeval.estimation.jackknife import Jackknife, jackknife
from nlmeval.estimation.refit import FitFailure, refit
from nlmeval.model.definition import Model
from nlmeval.model.schema import LevelFactor
from nlmeval.results.records import Remark, note
from nlmeval.specs.commands import RecalibrateSpec
from nlmeval.updating.corrections import Correction, Recalibrated
from nlmeval.updating.refitting import late_level_notes

# What each endpoint gets, by the first word of the method.
_PARTS = {"offset": ["offset"], "slope": ["offset", "slope"], "dispersion": []}
_LEAST_RANGE = 1e-8  # of log predictions; any less is rounding error


def by_likelihood(model: Model, data: Dataset, spec: RecalibrateSpec) -> Recalibrated:
    """Maximise the likelihood of each subject's early levels. Any calibration that the model has is the start."""
    early = early_levels(data)
    start = with_neutral_calibration(model.without_provenance(), early)
    endpoints = _informed_endpoints(start, early, spec)
    names = [qualified_name(part, endpoint) for endpoint in endpoints for part in _PARTS[spec.method.split("+")[0]]]
    if "dispersion" in spec.method:
        names.append(qualified_name("dispersion", None))
    fit = _fit(start, early, names, spec.seed)

    widening = _df_correction(fit.free, early) if spec.df_correction else 1.0
    values = fit.values * [widening if each.part == "dispersion" else 1.0 for each in fit.free]
    updated = Model.from_content(with_values(start, fit.free, values), model.document.source)
    errors = jackknife(fit)
    corrections = [_correction(start, early, fit.free, values, errors, k, spec.confidence) for k in range(len(values))]
    n_left_out = int((data.is_level & ~early.is_level).sum())
    remarks = late_level_notes(data, early) + _weight_notes(spec)
    return Recalibrated(updated, corrections, endpoints, n_left_out, remarks)


def _weight_notes(spec: RecalibrateSpec) -> list[Remark]:
    if not spec.was_given("weight"):
        return []
    text = (
        f"{spelling.option('weight')} says how the fit is scored: the likelihood needs no weights. "
        f"For weighted estimates, use {spelling.option('estimator', 'least-squares')}."
    )
    return [note(text, shareable=True)]


def _informed_endpoints(model: Model, data: Dataset, spec: RecalibrateSpec) -> list[str]:
    """Return the endpoints that have a quantified level, and refuse a slope where the predictions do not vary."""
    typical = Engine(model, data).typical().mean
    endpoints = []
    for position, name in enumerate(model.endpoints):
        informative = data.is_level & (data.endpoint == position) & (typical > 0) & np.isfinite(typical)
        if not (informative & ~data.censored).any():
            continue
        if "slope" in spec.method and np.ptp(np.log(typical[informative])) < _LEAST_RANGE:
            fault = "every prediction is the same, so a slope cannot be estimated."
            raise InputError(fault, f"use {spelling.option('method', 'offset')}.")
        endpoints.append(name)
    if not endpoints:
        raise InputError("no quantified level has a prediction above zero, so there is nothing to recalibrate on.")
    return endpoints


def _fit(model: Model, data: Dataset, names: list[str], seed: int) -> Fit:
    simpler = spelling.option("method", "offset")
    hint = f"check units, doses and times with `check`, or estimate no more than {simpler}."
    try:
        fit = refit(model, data, tuple(names), seed=seed)
    except FitFailure as failure:
        raise NumericalError(f"the recalibration's likelihood has no maximum: {failure.message}", hint) from None
    if undetermined := fit.on_bound + fit.unidentified:
        raise NumericalError(f"these data do not determine the {', '.join(undetermined)}.", hint)
    return fit


def _df_correction(free: list[Free], data: Dataset) -> float:
    """Return √(n / (n − k)), for n levels and k offsets and slopes.

    In a linear mixed model whose covariance is known but for a factor, that turns the factor's estimate into REML's.
    """
    n = int(data.is_level.sum())
    k = sum(each.part != "dispersion" for each in free)
    if n <= k:
        raise InputError(f"{spelling.option('df_correction')} needs more than {k} levels.")
    return float((n / (n - k)) ** 0.5)


def _correction(
    start: Model, data: Dataset, free: list[Free], values: Floats, errors: Jackknife, k: int, confidence: float
) -> Correction:
    """Express the k-th estimate as a change to the `start` model, with its interval."""
    number = free[k]
    logged = number.part == "dispersion"  # as it is in `errors`
    if logged:
        gradient = np.eye(len(free))[k]
        centre = np.log(values[k] / start.dispersion)
    else:
        gradient, constant = _line_coefficient(start, free, number)
        centre = gradient @ values + constant
    se = float(gradient @ errors.covariance @ gradient) ** 0.5

    informing = data.is_level
    if number.endpoint:
        informing = informing & (data.endpoint == start.endpoints.index(number.endpoint))
    subjects = np.unique(data.person[data.subject[informing]])
    probability = (1 + confidence) / 2
    quantile = stdtrit(len(subjects) - 1, probability) if len(subjects) > 1 else ndtri(probability)
    value, lower, upper = centre + quantile * se * np.array([0, -1, 1])
    left_out = centre + errors.moves[subjects] @ gradient
    if logged:
        value, lower, upper = np.exp([value, lower, upper])
        left_out = np.exp(left_out)
        se *= value

    assert number.part is not None
    only_endpoint = start.endpoints[0] if len(start.endpoints) == 1 else None
    return Correction(number.part, number.endpoint or only_endpoint, value, se, lower, upper, subjects, left_out)


def _line_coefficient(start: Model, free: list[Free], number: Free) -> tuple[Floats, float]:
    """Give a or b of log m₁ = a + b log m₀ as gradient · values + constant, where m₀ is `start`'s typical prediction.

    Each model has log m = R + offset + slope (log m* − R), where m* has no calibration and R is the log reference.
    So b = slope₁ / slope₀, and a = R + offset₁ − b (R + offset₀).
    """
    assert start.calibration is not None
    assert number.endpoint is not None
    before = start.calibration.endpoints.get(number.endpoint, LevelFactor())
    offset, slope = (
        np.array([(each.part, each.endpoint) == (part, number.endpoint) for each in free], np.float64)
        for part in ("offset", "slope")
    )
    if not slope.any():
        return offset, -before.offset
    if number.part == "slope":
        return slope / before.slope, 0.0
    log_reference = float(np.log(before.reference))
    return offset - (log_reference + before.offset) * slope / before.slope, log_reference
