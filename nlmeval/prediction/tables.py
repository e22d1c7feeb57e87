"""Forecasts as the tables that users get."""

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints, owners, ranges
from nlmeval.data.columns import text_column
from nlmeval.engine.core import Engine
from nlmeval.prediction.inference import Inference
from nlmeval.prediction.information import is_retrospective
from nlmeval.prediction.targets import POINT_COLUMNS, STATUSES, Forecast, with_prior_weight

_DISTRIBUTION_COLUMNS = (*POINT_COLUMNS, "lower", "upper", "mc_error")
_NO_INFORMATION = 1e-6  # in prior SDs: above the rounding in a curvature, and below what any level brings


def prediction_table(engine: Engine, forecast: Forecast) -> pl.DataFrame:
    """Tabulate a forecast, with a row for each predicted record."""
    data = engine.data
    records = forecast.records
    known = forecast.information
    retrospective = pl.Series(is_retrospective(data, known))
    return data.labels(data.subject[records]).with_columns(
        time=data.time[records],
        line=data.line[records],
        endpoint=pl.Series(engine.model.endpoints).gather(data.endpoint[records]),
        target=pl.lit(forecast.target),
        n_used=known.n_used,
        forecast_time=known.forecast_time,
        prediction=forecast.prediction,
        **{name: forecast.columns[name] for name in _DISTRIBUTION_COLUMNS if name in forecast.columns},
        covariates=pl.when(retrospective).then(pl.lit("retrospective")).otherwise(pl.lit(known.covariates)),
        status=pl.Series(STATUSES).gather(forecast.status),
    )


def in_file_order(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Stack tables, and sort their rows by the line of the data file."""
    return pl.concat(tables, how="diagonal").sort("line", maintain_order=True)


def prior_variances(engine: Engine) -> Floats:
    """Give each random effect's variance in the population, with any dispersion."""
    return np.asarray(engine.model.dispersion**2 * np.diag(engine.model.omega))


def is_uninformed(inference: Inference, coordinate: Ints, variances: Floats) -> Bools:
    """Say which effects, with these prior variances, no level bears on: their mode and curvature are the prior's.

    That is so without levels, in an occasion that has none, and for the effect of another endpoint or route.
    """
    prior_sds = np.sqrt(variances)
    moved = np.abs(inference.effect_modes[coordinate]) / prior_sds
    narrowed = np.abs(1 - inference.at_modes.sds[coordinate] / prior_sds)
    return np.asarray(np.maximum(moved, narrowed) < _NO_INFORMATION)


def effect_columns(engine: Engine, inference: Inference, subject: Ints, place: Ints, coordinate: Ints) -> pl.DataFrame:
    """Tabulate some random effects. `place` counts within the subject, and `coordinate` within the inference.

    Shrinkage is 1 − SD(estimates) / ω, as for a cohort. The estimates of subjects whose posterior variance is s²
    have the variance ω² − s², so for one subject it is 1 − √(1 − s² / ω²): 1 where the levels say nothing.
    """
    layout = engine.effects
    declared = engine.model.spec.random_effects
    position = layout.place_starts[subject] + place
    effect = layout.place_effect[position]
    record = layout.place_record[position]

    names = pl.Series("effect", list(declared), pl.String).gather(effect)
    occasion = pl.Series("occasion", [None], pl.String).new_from_index(0, len(effect))
    for index, entry in enumerate(declared.values()):
        if entry.per:
            own = np.flatnonzero(effect == index)
            occasion.scatter(own, text_column(engine.data, entry.per, carried=True).gather(record[own]))

    columns: dict[str, Floats] = {"mode": inference.effect_modes[coordinate]}
    if inference.moments:
        sd = inference.moments.sds[coordinate]
        columns["mean"] = inference.moments.means[coordinate]
        columns["sd"] = sd
    else:
        sd = inference.at_modes.sds[coordinate]
    variances = prior_variances(engine)[effect]
    explained = np.maximum(1 - sd**2 / variances, 0.0)
    columns["shrinkage"] = np.where(is_uninformed(inference, coordinate, variances), 1.0, 1 - np.sqrt(explained))
    return pl.DataFrame([names, occasion]).with_columns(**columns)


def effect_table(engine: Engine, forecast: Forecast) -> pl.DataFrame:
    """Tabulate the random effects behind each predicted record. An effect without variance stays at zero."""
    engine = with_prior_weight(engine, forecast.information.prior_weight)  # shrinkage is towards that prior
    jobs = forecast.information.jobs
    inference = forecast.inference
    assert inference is not None
    predictions = prediction_table(engine, forecast).select(pl.col("^(id|episode)$"), "line", "n_used", "status")

    # Each prediction's row is repeated for each of its effects.
    job = owners(jobs.wanted_starts)
    n_effects = jobs.dimensions[job]
    row = np.repeat(np.arange(len(job)), n_effects)
    place = ranges(np.zeros_like(job), n_effects)
    subject = engine.data.subject[jobs.wanted[row]]
    coordinate = jobs.coordinate_starts[job[row]] + place
    tables = [predictions[row].hstack(effect_columns(engine, inference, subject, place, coordinate))]

    zeros = dict.fromkeys(("mode", "mean", "sd") if inference.moments else ("mode",), 0.0)
    for name, entry in engine.model.spec.random_effects.items():
        if not entry.as_variance:
            tables.append(predictions.with_columns(effect=pl.lit(name), **zeros))
    return in_file_order(tables).select(pl.exclude("status"), "status")
