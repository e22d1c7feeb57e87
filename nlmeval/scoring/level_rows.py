"""From a forecast to the rows that are scored."""

from dataclasses import replace

import numpy as np

from nlmeval.base.arrays import Ints
from nlmeval.base.errors import NumericalError, listing
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.prediction.targets import STATUSES, Forecast, point_prediction
from nlmeval.scoring.goals import Goals
from nlmeval.scoring.rows import Rows
from nlmeval.specs.groups import Aiming
from nlmeval.specs.request import INDIVIDUAL_TARGETS, Request


def level_rows(engine: Engine, forecast: Forecast, request: Request | None = None) -> Rows:
    """Set a forecast beside the levels, with any range and tolerance that the request has.

    A level without a prediction raises: leaving it out would flatter the model.
    """
    data = engine.data
    at = np.flatnonzero(data.is_level[forecast.records])
    _require_bounded_levels(engine, forecast, at)
    failed = at[np.isnan(forecast.prediction[at])]
    if len(failed):
        raise NumericalError(
            f"{data.place(forecast.records[failed[0]])}: no {forecast.target} prediction "
            f"({STATUSES[forecast.status[failed[0]]]}). {_subjects_affected(data, forecast.records[failed])}",
            "`predict` shows each row's status. Check that the model is defined for every value of its random effects.",
        )
    is_population = forecast.target not in INDIVIDUAL_TARGETS
    n_used = None if is_population else forecast.information.n_used[at]
    rows = Rows(
        data, forecast.records[at], forecast.prediction[at], forecast.pivot[at], n_used, is_population=is_population
    )
    if request:
        rows = replace(rows, goals=Goals.of(request.part(Aiming), engine.model.endpoints, data))
    levels = forecast.levels
    if levels is None:
        return rows
    if request and is_population:
        rows = replace(rows, marginal=point_prediction(forecast.columns, request)[at])
    everything = len(at) == len(forecast.records)  # which spares copies of the largest arrays
    predictive = levels.predictive if everything else levels.predictive.take(at)
    return replace(
        rows,
        predictive=predictive,
        scores=levels.scores[at],
        log_likelihood=levels.log_likelihood[at],
    )


def _require_bounded_levels(engine: Engine, forecast: Forecast, at: Ints) -> None:
    """Refuse the levels in these rows for which no random effects were found that give a steady state at all."""
    if forecast.levels is None:
        return
    unscored = at[np.isnan(forecast.levels.log_likelihood[at])]
    if not len(unscored):
        return
    records = forecast.records[unscored]
    records = records[
        np.isposinf(engine.typical().mean[records]) | (forecast.levels.predictive.unbounded[unscored] > 0)
    ]
    if len(records):
        fault = "the dose exceeds what the model can eliminate at steady state, for any likely random effects."
        raise NumericalError(
            f"{engine.data.place(records[0])}: {fault} {_subjects_affected(engine.data, records)}",
            "check the units of the dose and of II, or write the doses out with ADDL instead of SS.",
        )


def _subjects_affected(data: Dataset, records: Ints) -> str:
    return f"Subjects affected: {listing(list(dict.fromkeys(data.ids[each] for each in data.subject[records])))}."
