"""Subjects' curves between their levels. Each point is forecast by the rule that a level at that time would have."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.prediction.accuracy import SCREENING, at_accuracy, current_accuracy
from nlmeval.prediction.curve_times import Piece, pieces_of, with_curve_records
from nlmeval.prediction.targets import predict
from nlmeval.specs.request import Request

_HELD_TIME = "time_of_the_record"
_SAME_WITHIN = 1e-4  # relative; well above the ODE solver's error


class Curves(NamedTuple):
    """Pieces are numbered over all subjects. Nothing is drawn between two of them."""

    points: pl.DataFrame
    doses: pl.DataFrame


def forecast_curves(model: Model, data: Dataset, request: Request, endpoint: int) -> Curves | None:
    """Give every subject's curve for the primary target, or None if the model has none between its records."""
    pieces = [piece for subject in range(data.n_subjects) for piece in pieces_of(data, subject, endpoint)]
    held_model, held_data = _with_time_held(model, data)
    extended, piece_numbers = with_curve_records(held_model, held_data, pieces, endpoint)
    engine = Engine(held_model, extended)
    if not _agree_at_levels(engine, Engine(model, data)):
        return None
    wanted = np.flatnonzero(piece_numbers >= 0)
    # With hundreds of records, an ODE's curves would cost as much as dozens of subjects. No figure shows 1%.
    with at_accuracy(SCREENING if engine.integrates else current_accuracy()):
        (forecast,) = predict(engine, request.replace(targets=request.primary), wanted, distributions=True)
    points = extended.labels(extended.subject[wanted]).with_columns(
        endpoint=pl.lit(model.endpoints[endpoint]),
        target=pl.lit(forecast.target),
        piece=piece_numbers[wanted] + 1,
        time=extended.time[wanted],
        observed=extended.level[wanted],
        n_used=forecast.information.n_used,
        prediction=forecast.prediction,
        lower=forecast.columns["lower"],
        upper=forecast.columns["upper"],
    )
    return Curves(points, _dose_table(data, pieces).with_columns(endpoint=pl.lit(model.endpoints[endpoint])))


def _with_time_held(model: Model, data: Dataset) -> tuple[Model, Dataset]:
    """A closed form holds `t` from one record to the next. As a covariate, it stays so across added records."""
    program = model.program
    if not program.closed_form or "t" not in program.graph.inputs(program.kinetics):
        return model, data
    content = model.to_dict()
    content["equations"] = re.sub(r"""(?<![\w."'])t(?![\w"'])""", _HELD_TIME, content.get("equations", ""))
    content["covariates"] = content.get("covariates", {}) | {_HELD_TIME: {"changes": "planned"}}
    held = Model.from_content(content, model.document.source)
    columns = dict(zip(model.covariate_inputs, data.covariates.T, strict=True))
    covariates = np.column_stack([columns.get(each, data.solved_time) for each in held.covariate_inputs])
    return held, replace(data, covariates=covariates)


def _agree_at_levels(extended: Engine, recorded: Engine) -> bool:
    """Added records must change nothing, as they would in a closed form that holds `time_since_dose()`."""
    with_points, without = (engine.typical().mean[engine.data.is_level] for engine in (extended, recorded))
    return np.allclose(with_points, without, rtol=_SAME_WITHIN, equal_nan=True)


def _dose_table(data: Dataset, pieces: list[Piece]) -> pl.DataFrame:
    doses = [(number, *dose) for number, piece in enumerate(pieces, start=1) for dose in piece.doses]
    table = pl.DataFrame(doses, {"piece": pl.Int64, "time": pl.Float64, "record": pl.Int64}, orient="row")
    records = table["record"].to_numpy()
    return data.labels(data.subject[records]).hstack(table.drop("record").with_columns(amount=data.amount[records]))
