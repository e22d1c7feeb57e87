"""Predictions for each target. What is known fixes the distribution; the target picks the point."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from nlmeval.base.arrays import Floats, Ints, owners
from nlmeval.engine.carry import require_carry_rule
from nlmeval.engine.core import Engine
from nlmeval.engine.layout import EXPOSURE
from nlmeval.model.choices import Target
from nlmeval.prediction.accuracy import current_accuracy
from nlmeval.prediction.inference import Inference, infer, infer_in_full, require_possible_levels
from nlmeval.prediction.information import Information, what_is_known
from nlmeval.prediction.patches import Patch, patched
from nlmeval.prediction.rescaling import Rescaling
from nlmeval.specs.request import INDIVIDUAL_TARGETS, INTEGRATED_TARGETS, Request

if TYPE_CHECKING:
    from nlmeval.prediction.integration import Outcomes
    from nlmeval.prediction.levels import LevelScores
    from nlmeval.prediction.predictive import Predictive

STATUSES = ("ok", "several-modes", "mode-at-kink", "unstable-integral", "unbounded", "non-finite", "no-mode")
POINT_COLUMNS = ("latent_mean", "latent_median", "measured_mean", "measured_median")


@dataclass(frozen=True, eq=False)
class Forecast:
    """One target's predictions, a row for each of `records`; NaN where one failed, and infinite if unbounded."""

    target: Target
    information: Information
    inference: Inference | None
    prediction: Floats
    status: Ints  # a position in STATUSES
    columns: dict[str, Floats] = field(default_factory=dict)
    table: "Predictive | None" = None  # shared with `levels`, whose knots it may hold: read `predictive` instead
    rescaling: Rescaling | None = None  # of a calibrated model
    levels: "LevelScores | None" = None
    patches: tuple[Patch, ...] = ()  # which turn `table` into `predictive`

    @property
    def predictive(self) -> "Predictive | None":
        """The distributions, in which no row has seen its own level. Each call may copy them."""
        return self.table and patched(self.table, self.patches)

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
    asked_at: tuple[Ints, Floats] | None = None,
) -> list[Forecast]:
    """Predict each of the request's targets, at the `wanted` records or else at every record that is not a dose.

    With `distributions`, plug-in targets get a predictive distribution too, and the measured levels are scored under
    it. For `asked_at`, see `what_is_known`.
    """
    forecasts = _predict(engine, request, wanted, distributions, asked_at)
    if engine.model.dispersion == 1:
        return forecasts
    # Wider random effects would move a mean, and a wider error a mode, so the points are those without dispersion.
    plain = Engine(engine.model.without_dispersion, engine.data, engine.window)
    points = _predict(plain, request, wanted, distributions, asked_at)
    return [_with_points(forecast, point) for forecast, point in zip(forecasts, points, strict=True)]


def _with_points(forecast: Forecast, source: Forecast) -> Forecast:
    """Take every point prediction from `source`, and keep the distribution."""
    columns = forecast.columns | {name: source.columns[name] for name in POINT_COLUMNS if name in source.columns}
    status = np.maximum(forecast.status, source.status)
    return replace(forecast, prediction=source.prediction, status=status, columns=columns)


def with_prior_weight(engine: Engine, weight: float) -> Engine:
    """Give the engine from which an individual target's random effects are drawn."""
    return engine if weight == 1 else Engine(engine.model.with_prior_weight(weight), engine.data, engine.window)


def _predict(
    stated: Engine,
    request: Request,
    wanted: Ints | None,
    distributions: bool,
    asked_at: tuple[Ints, Floats] | None,
) -> list[Forecast]:
    data = stated.data
    wanted = np.flatnonzero(~data.is_dose) if wanted is None else wanted
    require_carry_rule(stated.model, data, any(request.covariate_rule(t) != "recorded" for t in request.targets))
    forecasts: dict[Target, Forecast] = {}
    for targets in _sharing_integrals(stated, request):
        individual = targets[0] in INDIVIDUAL_TARGETS
        weight = request.prior_weight if individual else 1.0
        engine = with_prior_weight(stated, weight)
        rule = request.covariate_rule(targets[0])
        if rule == "recorded":
            engine.typical()
        known = what_is_known(engine, wanted, request.using, request.lead, rule, individual, asked_at)
        known = replace(known, prior_weight=weight)
        needs_integrals = distributions or not set(targets) <= {"typical", "map"}
        scoring = distributions and bool(data.is_level[wanted].any())
        inference = None
        if needs_integrals:
            outcomes = _outcomes(engine, request, targets[0], wanted) if scoring else None
            inference = infer_in_full(engine, known.jobs, request, outcomes)
        elif individual:
            inference = infer(engine, known.jobs, are_forecasts=request.using.kind != "all")
        if inference and not inference.found.all():
            failed = known.jobs.take(np.flatnonzero(~inference.found))
            require_possible_levels(engine, np.unique(failed.used))
        group = [_forecast(engine, request, target, known, inference, distributions) for target in targets]
        group = [_with_calibration(engine, forecast) for forecast in group]
        forecasts |= zip(targets, _with_tails(engine, request, group, scoring), strict=True)
    return [forecasts[target] for target in request.targets]


def _sharing_integrals(engine: Engine, request: Request) -> list[list[Target]]:
    """Group the targets that have one predictive distribution. Under a calibration each has its own pivot."""
    if engine.model.is_bound:
        return [[target] for target in request.targets]
    population = [target for target in request.targets if target not in INDIVIDUAL_TARGETS]
    individual = [target for target in request.targets if target in INDIVIDUAL_TARGETS]
    return [group for group in (population, individual) if group]


def _outcomes(engine: Engine, request: Request, target: Target, wanted: Ints) -> "Outcomes":
    """Make the function that maps the levels back through any calibration, for the integration to score them."""
    from nlmeval.prediction.predictive import as_outcomes  # scipy is slow to import

    levels = np.where(engine.data.is_level[wanted], engine.data.level[wanted], np.nan)
    calibrated = engine.model.is_bound
    plug_in = None
    if calibrated and target not in INTEGRATED_TARGETS:
        (plug_in,) = predict(engine, request.replace(target=target), wanted)

    def outcomes(rows: Ints, table: "Predictive") -> Floats:
        rescaling = Rescaling.identity(len(rows))
        if plug_in and plug_in.rescaling:
            rescaling = plug_in.rescaling.take(rows)
        elif calibrated:
            rescaling = Rescaling.of(engine, wanted[rows], table.take(rows).median())
        return as_outcomes(levels[rows, None], rescaling, table.lognormal[rows])[0][:, 0]

    return outcomes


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
        # Equations may mean nothing where nothing is observed, so such a row only gets its status.
        needed = engine.data.is_level[jobs.wanted] | (engine.data.evid[jobs.wanted] == EXPOSURE)
        engine.require_solved(jobs, solution, np.flatnonzero(needed), "at its typical values")
        prediction = solution.mean[:, 0]
    elif integrals is None or target == "map":
        prediction = engine.at_points(jobs, np.nan_to_num(inference.modes)).mean[:, 0]
    elif target == "eta-mean":
        prediction = integrals.rows["eta_mean"]
    else:
        prediction = point_prediction(columns, request)
    status = _statuses_of_points([prediction])
    if inference:
        status = _statuses(inference, job, prediction)
        prediction = np.where(inference.found[job] & (prediction > -np.inf), prediction, np.nan)
    if integrals is None or not columns:
        return Forecast(target, known, inference, prediction, status)
    return Forecast(target, known, inference, prediction, status, columns, integrals.predictive)


def point_prediction(columns: dict[str, Floats], request: Request) -> Floats:
    """Give the point of each distribution that was asked for. Where there is no mean, the median stands in."""
    scale, _ = request.point.split("-")
    asked = columns[request.point.replace("-", "_")]
    return np.where(np.isposinf(asked), columns[f"{scale}_median"], asked)


def _statuses(inference: Inference, job: Ints, prediction: Floats) -> Ints:
    """Give each row the gravest of the STATUSES that applies to it."""
    status = np.zeros(len(job), np.int64)
    status[inference.rivalled[job]] = STATUSES.index("several-modes")
    status[~inference.smooth[job]] = STATUSES.index("mode-at-kink")
    points = [prediction]
    if inference.integrals:
        status[inference.integrals.unstable] = STATUSES.index("unstable-integral")
        points.append(inference.integrals.rows["latent_mean"])
    status = np.maximum(status, _statuses_of_points(points))
    status[~inference.found[job]] = STATUSES.index("no-mode")
    return status


def _statuses_of_points(points: list[Floats]) -> Ints:
    """Give the status that follows from each row's points alone: whether any is undefined, or else unbounded."""
    is_undefined = ~(np.min(points, axis=0) > -np.inf)
    is_unbounded = np.isposinf(points).any(axis=0)
    return np.select([is_undefined, is_unbounded], [STATUSES.index("non-finite"), STATUSES.index("unbounded")], 0)


def _with_calibration(engine: Engine, forecast: Forecast) -> Forecast:
    """Apply the model's calibration, if it has one."""
    if not engine.model.is_bound:
        return forecast
    rescaling = Rescaling.of(engine, forecast.records, forecast.pivot)
    return replace(
        forecast,
        prediction=forecast.prediction * rescaling.factor,
        columns={name: values * rescaling.factor for name, values in forecast.columns.items()},
        table=forecast.table and replace(forecast.table, rescaling=rescaling),
        rescaling=rescaling,
    )


def _with_tails(engine: Engine, request: Request, group: list[Forecast], scoring: bool) -> list[Forecast]:
    """Add the interval, and with `scoring` the levels' scores, to forecasts that have one predictive distribution."""
    table = next((forecast.table for forecast in group if forecast.table), None)
    if table is None:
        return group
    from nlmeval.prediction.levels import score_levels  # scipy is slow to import
    from nlmeval.prediction.tails import ExactPredictive

    inference = group[0].inference
    assert inference is not None and inference.integrals is not None
    jobs = group[0].information.jobs
    exact = ExactPredictive(engine, jobs, inference.integrals.earlier, request.seed, current_accuracy())
    is_exposure = engine.window[1] > engine.window[0]  # which is never measured, and has its latent interval
    unextended = Patch.of(table, np.zeros(0, np.int64)) if is_exposure else exact.extend(table, request.confidence)
    lower, upper = table.interval(request.confidence).T
    levels = None
    patches: tuple[Patch, ...] = ()
    if scoring:
        extended = Patch.of(table, unextended.rows)
        unextended.restore(table)  # so that no level's score depends on the confidence
        levels, without_levels = score_levels(exact, table, inference.integrals.at_levels)
        patches = (without_levels, extended)

    def completed(forecast: Forecast) -> Forecast:
        status = forecast.status
        if levels:
            status = np.maximum(status, np.where(levels.unstable, STATUSES.index("unstable-integral"), 0))
        columns = forecast.columns | {"lower": lower, "upper": upper}
        return replace(forecast, status=status, columns=columns, table=table, levels=levels, patches=patches)

    return [completed(forecast) if forecast.table else forecast for forecast in group]
