"""Predictions for each target. What is known fixes the distribution; the target picks the point."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nlmeval.base.arrays import Floats, Ints, owners
from nlmeval.engine.carry import require_carry_rule
from nlmeval.engine.core import Engine
from nlmeval.engine.layout import EXPOSURE
from nlmeval.model.choices import Target
from nlmeval.model.schema import Adjustment
from nlmeval.prediction.inference import Inference, infer, require_possible_levels
from nlmeval.prediction.information import Information, what_is_known
from nlmeval.specs.request import INDIVIDUAL_TARGETS, INTEGRATED_TARGETS, Request

if TYPE_CHECKING:
    from nlmeval.prediction.predictive import Predictive

STATUSES = ("ok", "several-modes", "mode-at-kink", "unstable-integral", "non-finite", "no-mode")
POINT_COLUMNS = ("latent_mean", "latent_median", "measured_mean", "measured_median")


@dataclass(frozen=True, eq=False)
class Forecast:
    """One target's predictions, a row for each of `records`; NaN where one failed."""

    target: Target
    information: Information
    inference: Inference | None
    prediction: Floats
    status: Ints  # a position in STATUSES
    columns: dict[str, Floats] = field(default_factory=dict)
    predictive: "Predictive | None" = None
    samples: NDArray[np.float32] | None = None  # before any calibration: see `Predictive.calibrate`

    @property
    def records(self) -> Ints:
        """The record that each row predicts."""
        return self.information.jobs.wanted

    @property
    def pivot(self) -> Floats:
        """The value that a calibration works about: a median, since about a mean a true model would show an offset."""
        return self.columns["measured_median"] if self.target in INTEGRATED_TARGETS else self.prediction


def predict(
    engine: Engine,
    request: Request,
    wanted: Ints | None = None,
    distributions: bool = False,
    replicates: int = 0,
    asked_at: tuple[Ints, Floats] | None = None,
) -> list[Forecast]:
    """Predict each of the request's targets, at the `wanted` records or else at every record that is not a dose.

    With `distributions`, plug-in targets get a predictive distribution too. Individual targets get `replicates`
    simulated levels for each row. For `asked_at`, see `what_is_known`.
    """
    data = engine.data
    wanted = np.flatnonzero(~data.is_dose) if wanted is None else wanted
    require_carry_rule(engine.model, data, any(request.covariate_rule(t) != "recorded" for t in request.targets))
    forecasts: dict[Target, Forecast] = {}
    for individual in (False, True):
        targets = [target for target in request.targets if (target in INDIVIDUAL_TARGETS) == individual]
        if not targets:
            continue
        rule = request.covariate_rule(targets[0])
        if rule == "recorded":
            engine.typical()
        known = what_is_known(engine, wanted, request.using, request.lead, rule, individual, asked_at)
        integrate = distributions or not set(targets) <= {"typical", "map"}
        inference = None
        if integrate or individual:
            simulated = replicates if individual else 0
            inference = infer(engine, known.jobs, integrate, request.seed, request.confidence, simulated)
            if not inference.found.all():
                failed = known.jobs.take(np.flatnonzero(~inference.found))
                require_possible_levels(engine, np.unique(failed.used))
        for target in targets:
            forecast = _forecast(engine, request, target, known, inference, distributions)
            forecasts[target] = _with_intervals(_with_calibration(engine, forecast), request.confidence)
    return [forecasts[target] for target in request.targets]


def _forecast(
    engine: Engine,
    request: Request,
    target: Target,
    known: Information,
    inference: Inference | None,
    distribution: bool,
) -> Forecast:
    jobs = known.jobs
    job = owners(jobs.wanted_starts)
    integrals = inference.integrals if inference else None
    columns = {}
    if integrals and (distribution or target in INTEGRATED_TARGETS):
        columns = {name: values for name, values in integrals.rows.items() if name != "eta_mean"}
        columns["measured_median"] = integrals.predictive.median()
    if inference is None or target == "typical":
        solution = engine.at_zero(jobs)
        engine.require_solved(jobs, solution, slice(None), "at its typical values")
        prediction = solution.mean[:, 0]
    elif integrals is None or target == "map":
        prediction = engine.at_points(jobs, np.nan_to_num(inference.modes)).mean[:, 0]
    elif target == "eta-mean":
        prediction = integrals.rows["eta_mean"]
    else:
        prediction = columns[request.point.replace("-", "_")]
    status = np.zeros(len(job), np.int64)
    if inference:
        status = _statuses(inference, job, prediction)
        prediction = np.where(inference.found[job] & np.isfinite(prediction), prediction, np.nan)
    if integrals is None or not columns:
        return Forecast(target, known, inference, prediction, status)
    return Forecast(target, known, inference, prediction, status, columns, integrals.predictive, integrals.samples)


def _statuses(inference: Inference, job: Ints, prediction: Floats) -> Ints:
    """Give each row the gravest of the STATUSES that applies to it."""
    status = np.zeros(len(job), np.int64)
    status[inference.rivalled[job]] = STATUSES.index("several-modes")
    status[~inference.smooth[job]] = STATUSES.index("mode-at-kink")
    if inference.integrals:
        status[inference.integrals.unstable] = STATUSES.index("unstable-integral")
        status[np.isnan(inference.integrals.rows["latent_mean"])] = STATUSES.index("non-finite")
    status[~np.isfinite(prediction)] = STATUSES.index("non-finite")
    status[~inference.found[job]] = STATUSES.index("no-mode")
    return status


def _with_calibration(engine: Engine, forecast: Forecast) -> Forecast:
    """Apply the model's calibration, log y' = a + b log m + c (log y − log m), where m is the pivot.

    The point prediction moves by the factor exp(a + (b − 1) log m), whatever the dispersion c is.
    """
    calibration = engine.model.spec.calibration
    if calibration is None:
        return forecast
    adjustments = [calibration.endpoints.get(name, Adjustment()) for name in engine.model.endpoints]
    table = np.array([[each.offset, each.slope, each.dispersion] for each in adjustments])
    offset, slope, dispersion = table[engine.data.endpoint[forecast.records]].T
    positive = forecast.pivot > 0
    pivot = np.where(positive, forecast.pivot, 1.0)
    # An area is corrected as its average concentration would be.
    width = np.where(engine.data.evid[forecast.records] == EXPOSURE, engine.window[1] - engine.window[0], 1.0)
    factor = np.exp(offset + (slope - 1) * np.log(pivot / width))
    power = np.where(positive, dispersion, 1.0)
    predictive = forecast.predictive and forecast.predictive.with_calibration(factor, power, pivot)
    columns = {name: values * factor for name, values in forecast.columns.items()}
    return replace(forecast, prediction=forecast.prediction * factor, columns=columns, predictive=predictive)


def _with_intervals(forecast: Forecast, confidence: float) -> Forecast:
    if forecast.predictive is None:
        return forecast
    lower, upper = forecast.predictive.interval(confidence).T
    return replace(forecast, columns=forecast.columns | {"lower": lower, "upper": upper})
