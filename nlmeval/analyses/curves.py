"""The curves of the subjects that a report shows one by one."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import polars as pl

from nlmeval.base.arrays import Ints
from nlmeval.base.errors import NlmevalError
from nlmeval.data.dataset import Dataset
from nlmeval.model.definition import Model
from nlmeval.prediction.curves import forecast_curves
from nlmeval.scoring.examples import READ_FOR_EXAMPLES, examples, target_to_show
from nlmeval.specs.request import Request


def curve_files(
    predictions: pl.DataFrame, request: Request, models: Mapping[str, tuple[Model, Dataset]]
) -> dict[str, pl.DataFrame]:
    """Give each model's curves for the same subjects, who are chosen by the last model's `predictions`."""
    target = target_to_show(request.targets)
    request = request.replace(targets=target)
    *_, (last_model, last_data) = models.values()
    points = []
    doses = {}
    predicted = set(predictions["endpoint"].unique())
    for endpoint in (name for name in last_model.endpoints if name in predicted):
        own = predictions.lazy().filter(endpoint=endpoint, target=target).select(READ_FOR_EXAMPLES)
        subjects = _example_subjects(last_data, own.collect())
        for name, (model, data) in models.items():
            # A model need not be defined between its records. Its predictions at the levels are then shown alone.
            with suppress(NlmevalError):
                if curves := forecast_curves(model, data.take(subjects), request, model.endpoints.index(endpoint)):
                    points.append(curves.points.select(pl.lit(name).alias("model"), pl.all()))
                    doses[endpoint] = curves.doses
    return {"curves": pl.concat(points), "curve_doses": pl.concat(doses.values())} if points else {}


def _example_subjects(data: Dataset, predictions: pl.DataFrame) -> Ints:
    labels = data.labels().with_row_index("subject")
    return np.sort([example.rows_of(labels)["subject"][0] for example in examples(predictions)])
