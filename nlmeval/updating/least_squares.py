"""A recalibration by least squares: the frozen model, plus a correction that is bound to one target."""

import numpy as np

from nlmeval.base import spelling
from nlmeval.base.errors import InputError, counted
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.model.schema import Adjustment, BoundCalibration
from nlmeval.prediction.inference import require_possible_levels
from nlmeval.prediction.targets import predict
from nlmeval.results.records import note
from nlmeval.scoring.bootstrap import Resamples, interval
from nlmeval.scoring.calibration import Calibrated, calibrate
from nlmeval.scoring.level_rows import level_rows
from nlmeval.specs.commands import RecalibrateSpec
from nlmeval.updating.corrections import Correction, Recalibrated


def by_least_squares(model: Model, data: Dataset, spec: RecalibrateSpec, resamples: Resamples | None) -> Recalibrated:
    """Estimate each endpoint's correction. With `resamples`, the estimates come with intervals."""
    if spec.is_fit(spec.primary):
        fault = f"{spelling.option('using', 'all')} is a fit, whose errors say nothing of forecasts."
        raise InputError(fault, "recalibrate a forecast.")
    engine = Engine(model, data)
    levels = data.level_records
    require_possible_levels(engine, levels)
    (forecast,) = predict(engine, spec, levels, distributions="dispersion" in spec.method)
    rows = level_rows(engine, forecast)
    endpoint = data.endpoint[rows.records]
    informative = endpoint[~rows.censored & (rows.observed > 0) & (rows.pivot > 0) & np.isfinite(rows.pivot)]
    if not len(informative):
        fault = "no quantified level and prediction are both above zero, so there is nothing to recalibrate on."
        raise InputError(fault)
    endpoints = {}
    for position, name in enumerate(model.endpoints):
        if position in informative:
            own = rows.take(np.flatnonzero(endpoint == position))
            endpoints[name] = calibrate(own, spec.method, spec.weight, spec.df_correction, resamples)
    corrections = [each for name, found in endpoints.items() for each in _corrections(name, found, spec.confidence)]
    n_left_out = sum(each.n_left_out for each in endpoints.values())
    text = f"{counted(n_left_out, 'level')} left out: the level or its prediction is zero or less, or unbounded."
    remarks = [note(text, shareable=True)] if n_left_out else []
    return Recalibrated(_with_calibration(model, spec, endpoints), corrections, list(endpoints), n_left_out, remarks)


def _corrections(endpoint: str, calibrated: Calibrated, confidence: float) -> list[Correction]:
    subjects = calibrated.subjects
    corrections = []
    for name, estimate in calibrated.estimates.items():
        lower, upper = interval(estimate.resampled, confidence, len(subjects))
        finite = estimate.resampled[np.isfinite(estimate.resampled)]
        se = float(np.std(finite)) if np.isfinite(lower) else np.nan
        corrections.append(Correction(name, endpoint, estimate.value, se, lower, upper, subjects, estimate.left_out))
    return corrections


def _with_calibration(model: Model, spec: RecalibrateSpec, endpoints: dict[str, Calibrated]) -> Model:
    adjustments = dict(model.bound_calibration.endpoints) if model.bound_calibration else {}
    for name, calibrated in endpoints.items():
        new = Adjustment(**{key: estimate.value for key, estimate in calibrated.estimates.items()})
        old = adjustments.get(name, Adjustment())
        # Two corrections in a row are one of the same form.
        adjustments[name] = Adjustment(
            offset=new.offset + new.slope * old.offset,
            slope=new.slope * old.slope,
            dispersion=new.dispersion * old.dispersion,
        )
    calibration = BoundCalibration(
        method=spec.method,
        target=spec.primary,
        point=spec.point,
        using=str(spec.using),
        lead=spec.lead,
        covariates=spec.covariate_rule(spec.primary),
        endpoints=adjustments,
    )
    content = model.to_dict() | {"calibration": calibration.model_dump()}
    content.pop("provenance", None)
    return Model.from_content(content, model.document.source)
