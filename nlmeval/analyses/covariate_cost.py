"""What a forecast loses by not knowing the covariates to come. That is a cost of forecasting, not a model's fault."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from nlmeval.model.choices import Target
from nlmeval.prediction.information import lacks_covariates
from nlmeval.prediction.targets import predict
from nlmeval.scoring.assessment import Assessment
from nlmeval.scoring.intervals import difference
from nlmeval.scoring.level_rows import level_rows
from nlmeval.scoring.rows import Rows
from nlmeval.scoring.tables import Scorer, on_common_rows

_KEYS = ("endpoint", "target", "stratum", "metric")


def with_recorded_covariates(assessment: Assessment) -> dict[Target, Rows]:
    """Repeat each forecast that lacked a later covariate, on the covariates as recorded."""
    engine = assessment.engine
    if engine.model.is_bound:  # its correction is for one rule of covariates
        return {}
    repeated = {}
    for target in filter(assessment.request.is_forecast, assessment.forecasts):
        forecast = assessment.forecasts[target]
        if lacks_covariates(engine, forecast.information)[engine.data.is_level[forecast.records]].any():
            repeated[target] = _retrospective(assessment, target).without_distributions()
    return repeated


def covariate_cost(assessment: Assessment, repeats: Mapping[Target, list[Rows]], scorer: Scorer) -> pl.DataFrame | None:
    """Pair each forecast with itself `with_recorded_covariates`, in the parts of the cohort where that was repeated."""
    tables = [
        _paired(assessment, target, _filled_in(assessment.rows[target], repeats[target]), scorer)
        for target in assessment.rows
        if target in repeats
    ]
    return pl.concat(tables) if tables else None


def _filled_in(rows: Rows, repeats: list[Rows]) -> Rows:
    """Put the repeated rows in place of the forecast's own. The others lacked nothing, and would be the same."""
    repeated = Rows.joined(repeats)
    whole = Rows.joined([rows.take(np.flatnonzero(~np.isin(rows.records, repeated.records))), repeated])
    return whole.take(np.argsort(whole.records))


def _paired(assessment: Assessment, target: Target, recorded: Rows, scorer: Scorer) -> pl.DataFrame:
    frames = on_common_rows([assessment.rows[target].frame(), recorded.frame()])
    honest, retrospective = map(scorer.score, frames)
    costs = {
        stratum: {name: difference(score, retrospective[stratum][name]) for name, score in metrics.items()}
        for stratum, metrics in honest.items()
    }
    table = scorer.table(costs, assessment.engine.model.endpoints, target, {}, differences=True)
    estimates = {
        column: pl.Series([scores[stratum][name].estimate for stratum, metrics in costs.items() for name in metrics])
        for column, scores in (("honest", honest), ("retrospective", retrospective))
    }
    return table.select(*_KEYS, **estimates).hstack(table.drop(*_KEYS, "expected_lower", "expected_upper"))


def _retrospective(assessment: Assessment, target: Target) -> Rows:
    """Forecast from the same levels, with the covariates as recorded. By default that is the `stepwise` forecast."""
    if assessment.stepwise and target == "posterior" and assessment.request.prior_weight == 1:
        stepwise = assessment.stepwise.primary_rows
        # A forecast chooses among the preceding levels, so one that uses as many uses the same.
        if np.array_equal(np.asarray(stepwise.n_used), np.asarray(assessment.rows[target].n_used)):
            return stepwise
    engine = assessment.engine
    request = assessment.request.replace(targets=target, covariates="recorded")
    (forecast,) = predict(engine, request, assessment.rows[target].records, distributions=True)
    return level_rows(engine, forecast, request)
