"""An updated model's scores on the subjects that it was estimated from."""

from dataclasses import replace

import polars as pl

from nlmeval.analyses import scores
from nlmeval.engine.core import Engine
from nlmeval.prediction.accuracy import FULL, SCREENING, at_accuracy
from nlmeval.prediction.targets import predict
from nlmeval.scoring.level_rows import level_rows
from nlmeval.specs.groups import Scoring

_FEWEST_SCREENED = 50  # only sums are kept, and in those of so many subjects the errors of fewer draws cancel


def fit_scores(engine: Engine, spec: Scoring) -> pl.DataFrame:
    """For the spec's one target. Nothing is simulated, so there are no NPDE or expected ranges; `evaluate` has them."""
    # A least-squares calibration cancels the bias of the very predictions that it was estimated from.
    is_screened = engine.data.n_subjects >= _FEWEST_SCREENED and not engine.model.is_bound
    with at_accuracy(SCREENING if is_screened else FULL):
        (forecast,) = predict(engine, spec, engine.data.level_records, distributions=True)
    rows = level_rows(engine, forecast)
    if not spec.is_forecast(forecast.target):
        rows = replace(rows, n_used=None)
    frame = rows.frame().drop("npde", "npde^2", strict=False)
    scorer = scores.scorer_for(engine.data, spec)
    table = scorer.table(scorer.score(frame), engine.model.endpoints, forecast.target, {})
    return scores.labelled(table, "updated", "post_update_fit", spec)
