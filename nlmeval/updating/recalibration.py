"""A prediction-level update: the frozen model, plus a correction bound to one target."""

from dataclasses import dataclass

import numpy as np

from nlmeval.base import spelling
from nlmeval.base.errors import InputError, counted
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.model.schema import Adjustment, BoundCalibration
from nlmeval.prediction.inference import require_possible_levels
from nlmeval.prediction.targets import predict
from nlmeval.results.records import Remark, warning
from nlmeval.scoring.assessment import level_rows
from nlmeval.scoring.bootstrap import Resamples
from nlmeval.scoring.calibration import Calibrated, calibrate
from nlmeval.specs.advice import FEWEST_SUBJECTS
from nlmeval.specs.commands import RecalibrateSpec

UNCHANGED: dict[str, float] = Adjustment().model_dump()
# Populations rarely differ by more than this; beyond it, an error in the data is the likelier cause.
_PLAUSIBLE = {"offset": (np.log(0.5), np.log(2)), "slope": (0.5, 1.5), "dispersion": (1 / 3, 3)}
_NEGLIGIBLE_MOVE = 0.05  # about 5% of a prediction


@dataclass(frozen=True)
class Recalibrated:
    model: Model  # without provenance
    endpoints: dict[str, Calibrated]  # those that had levels to estimate from


def recalibrate(model: Model, data: Dataset, spec: RecalibrateSpec, resamples: Resamples | None = None) -> Recalibrated:
    """Estimate each endpoint's correction. With `resamples`, the estimates come with their resampled values."""
    if spec.is_fit(spec.primary):
        fault = f"{spelling.option('using', 'all')} is a fit, whose errors say nothing of forecasts."
        raise InputError(fault, "recalibrate a forecast.")
    engine = Engine(model, data)
    levels = np.flatnonzero(data.is_level)
    require_possible_levels(engine, levels)
    (forecast,) = predict(engine, spec, levels, distributions="dispersion" in spec.method)
    rows = level_rows(engine, forecast)
    endpoint = data.endpoint[rows.records]
    informative = endpoint[~rows.censored & (rows.observed > 0) & (rows.pivot > 0)]
    if not len(informative):
        fault = "no quantified level and prediction are both above zero, so there is nothing to recalibrate on."
        raise InputError(fault)
    endpoints = {}
    for position, name in enumerate(model.endpoints):
        if position in informative:
            own = rows.take(np.flatnonzero(endpoint == position))
            endpoints[name] = calibrate(own, spec.method, spec.weight, spec.df_correction, resamples)
    return Recalibrated(_with_calibration(model, spec, endpoints), endpoints)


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


def cautions(calibrated: Calibrated, data: Dataset) -> list[Remark]:
    """Reasons to distrust one endpoint's correction."""
    found = []
    n_subjects = len(calibrated.subjects)
    if n_subjects < FEWEST_SUBJECTS:
        found.append(warning(f"The update rests on only {counted(n_subjects, 'subject')}.", shareable=True))
    for name, estimate in calibrated.estimates.items():
        low, high = _PLAUSIBLE[name]
        is_intercept = name == "offset" and "slope" in calibrated.estimates  # its size depends on the units
        if not low <= estimate.value <= high and not is_intercept:
            text = f"The {name}, {estimate.value:.3g}, is implausibly large: check units, doses and times first."
            found.append(warning(text, shareable=True))
        moves = np.nan_to_num(np.abs(estimate.left_out - estimate.value))
        half_of_the_update = 0.5 * abs(estimate.value - UNCHANGED[name])
        if n_subjects >= 3 and moves.max() > max(half_of_the_update, _NEGLIGIBLE_MOVE):
            line = data.line[data.starts[calibrated.subjects[moves.argmax()]]]
            without = estimate.left_out[moves.argmax()]
            text = f"The {name} hangs on one subject: without the one from line {line} it is {without:.3g}."
            found.append(warning(text, shareable=False))
    return found
