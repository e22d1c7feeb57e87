"""Predictions for stated targets. They are not set beside the outcomes."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from nlmeval.analyses.inputs import data_warnings, describe_inputs
from nlmeval.analyses.remarks import (
    count_retrospective,
    count_statuses,
    dosing_notes,
    retrospective_notes,
    status_warnings,
)
from nlmeval.base import spelling
from nlmeval.base.errors import Exit, InputError, listing
from nlmeval.data.dataset import OBSERVATION, Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.prediction import targets
from nlmeval.prediction.exposure import exposures
from nlmeval.prediction.parameters import following_doses, parameter_table
from nlmeval.prediction.tables import effect_table, in_file_order, prediction_table
from nlmeval.prediction.targets import Forecast
from nlmeval.results.predictions import Prediction
from nlmeval.results.records import note
from nlmeval.specs.commands import PredictSpec
from nlmeval.specs.groups import Aiming
from nlmeval.specs.request import INDIVIDUAL_TARGETS, INTEGRATED_TARGETS

if TYPE_CHECKING:
    from nlmeval.scoring.goals import Goals


def _meaningless_lines(engine: Engine) -> list[int]:
    """List the records that are no observations, and at which the equations are undefined at typical values."""
    data = engine.data
    meaningless = (data.evid != OBSERVATION) & ~data.is_dose & np.isnan(engine.typical().mean)
    return list(data.line[meaningless].tolist())


def predict(model: Model, data: Dataset, spec: PredictSpec) -> Prediction:
    """Predict every record that is not a dose."""
    spec = spec.for_model(model)
    if data.is_dose.all() and not spec.auc:
        raise InputError(f"{data.source}: has only doses.", "add a record for each time to predict.")
    spec.require_a_use_for_the_weight()
    goals = _goals(model, data, spec)
    engine = Engine(model, data)
    forecasts = targets.predict(engine, spec)
    predictions = in_file_order([_with_chances(prediction_table(engine, each), goals, each) for each in forecasts])
    individual = [forecast for forecast in forecasts if forecast.target in INDIVIDUAL_TARGETS]
    n_retrospective = count_retrospective(predictions, spec)
    exposure = exposures(model, data, spec, spec.auc, spec.bands) if spec.auc else None
    outcomes = predictions.select("id", "status")
    failed = ~pl.col("prediction").is_finite() & ~pl.col("line").is_in(_meaningless_lines(engine))
    any_failed = not predictions.filter(failed).is_empty()
    if exposure is not None:
        outcomes = outcomes.vstack(exposure.select("id", "status"))
        any_failed |= not exposure["auc"].is_finite().all()
    remarks = data_warnings(data) + dosing_notes(engine) + status_warnings(outcomes)
    if individual and (names := following_doses(model)):
        text = f"parameters.csv leaves out {listing(names)}, which the model computes from the last dose."
        remarks.append(note(text, shareable=True))
    result = Prediction(
        **describe_inputs(model, data),
        options=spec,
        targets=spec.all_conditions,
        statuses=count_statuses(predictions),
        n_predictions=len(predictions),
        n_retrospective=n_retrospective,
        remarks=remarks + retrospective_notes(n_retrospective),
        exit_code=Exit.NUMERICAL_FAILURE if any_failed else Exit.DONE,
    )
    if spec.auc:
        result = result.updated(auc_unit=_auc_unit(model))
    return result.with_files(
        predictions=predictions,
        etas=effect_table(engine, individual[0]) if individual else None,
        parameters=_parameters(engine, spec, individual) if individual else None,
        exposure=exposure,
    )


def _auc_unit(model: Model) -> str | None:
    units = model.spec.units
    level, *others = {each.unit or units.concentration for each in model.spec.observations.values()}
    return f"{level} × {units.time}" if level and units.time and not others else None


def _parameters(engine: Engine, spec: PredictSpec, forecasts: list[Forecast]) -> pl.DataFrame:
    if engine.model.dispersion != 1:  # which moves no point prediction, and so no parameter
        engine = Engine(engine.model.without_dispersion, engine.data)
        forecasts = targets.predict(engine, spec.replace(targets=[each.target for each in forecasts]))
    return in_file_order([parameter_table(engine, forecast) for forecast in forecasts])


def _goals(model: Model, data: Dataset, spec: PredictSpec) -> "Goals | None":
    if not spec.range:
        return None
    from nlmeval.scoring.goals import Goals, require_clear_goals  # scipy is slow to import

    if not set(spec.targets) & set(INTEGRATED_TARGETS):
        fault = f"{spelling.option('range')} gives a chance, which needs a distribution."
        raise InputError(fault, f"add {spelling.option('target', 'posterior')}.")
    require_clear_goals(spec.part(Aiming), model.endpoints, data)
    return Goals.of(spec.part(Aiming), model.endpoints, data)


def _with_chances(table: pl.DataFrame, goals: "Goals | None", forecast: Forecast) -> pl.DataFrame:
    return table.with_columns(**goals.chance_columns(forecast)) if goals else table
