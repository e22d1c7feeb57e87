"""Forecasts as the tables that users get."""

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats, Ints, owners, ranges
from nlmeval.data.columns import text_column
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.prediction.inference import Inference
from nlmeval.prediction.targets import POINT_COLUMNS, STATUSES, Forecast

_DISTRIBUTION_COLUMNS = (*POINT_COLUMNS, "lower", "upper", "mc_error")
_COVARIATE_RULES = {"recorded": "retrospective", "known": "known", "baseline": "baseline"}


def subject_ids(data: Dataset) -> pl.Series:
    return pl.Series("id", data.ids, pl.String)


def prediction_table(engine: Engine, forecast: Forecast) -> pl.DataFrame:
    data, records, known = engine.data, forecast.records, forecast.information
    return pl.DataFrame(subject_ids(data).gather(data.subject[records])).with_columns(
        time=data.time[records],
        line=data.line[records],
        endpoint=pl.Series(engine.model.endpoints).gather(data.endpoint[records]),
        target=pl.lit(forecast.target),
        n_used=known.n_used,
        forecast_time=known.forecast_time,
        prediction=forecast.prediction,
        **{name: forecast.columns[name] for name in _DISTRIBUTION_COLUMNS if name in forecast.columns},
        covariates=pl.lit(_COVARIATE_RULES[known.covariates]),
        status=pl.Series(STATUSES).gather(forecast.status),
    )


def in_file_order(tables: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(tables, how="diagonal").sort("line", maintain_order=True)


def effect_columns(engine: Engine, inference: Inference, subject: Ints, place: Ints, coordinate: Ints) -> pl.DataFrame:
    """`place` counts within the subject, and `coordinate` within the inference."""
    layout, effects = engine.effects, engine.model.spec.random_effects
    effect, record = (each[layout.place_starts[subject] + place] for each in (layout.place_effect, layout.place_record))
    occasion = pl.Series("occasion", [None], pl.String).new_from_index(0, len(effect))
    for position, entry in enumerate(effects.values()):
        if entry.per:
            own = np.flatnonzero(effect == position)
            occasion.scatter(own, text_column(engine.data, entry.per, carried=True).gather(record[own]))
    columns: dict[str, Floats] = {"mode": inference.effect_modes[coordinate]}
    sd = inference.effect_sds[coordinate]
    if integrals := inference.integrals:
        sd = integrals.effect_sds[coordinate]
        columns |= {"mean": integrals.effect_means[coordinate], "sd": sd}
    names = pl.Series("effect", list(effects), pl.String).gather(effect)
    return pl.DataFrame([names, occasion]).with_columns(
        **columns, shrinkage=sd**2 / np.diag(engine.model.omega)[effect]
    )


def effect_table(engine: Engine, forecast: Forecast) -> pl.DataFrame:
    """For each predicted record, the random effects behind it. One without variance stays at zero."""
    jobs, inference, data = forecast.information.jobs, forecast.inference, engine.data
    assert inference is not None
    job = owners(jobs.wanted_starts)
    rows = prediction_table(engine, forecast).select("id", "line", "n_used", "status")
    row, place = np.repeat(np.arange(len(job)), jobs.dimensions[job]), ranges(0 * job, jobs.dimensions[job])
    effects = effect_columns(
        engine, inference, data.subject[jobs.wanted[row]], place, jobs.coordinate_starts[job[row]] + place
    )
    zeros = dict.fromkeys(("mode", "mean", "sd") if inference.integrals else ("mode",), 0.0)
    absent = [name for name, entry in engine.model.spec.random_effects.items() if not entry.as_variance]
    table = in_file_order(
        [rows[row].hstack(effects), *(rows.with_columns(effect=pl.lit(name), **zeros) for name in absent)]
    )
    return table.select(pl.exclude("status"), "status")
