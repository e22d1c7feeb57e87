"""An assessment as plain tables, which can be joined across folds and sent between processes."""

import numpy as np
import polars as pl

from nlmeval.base.immutable import immutable
from nlmeval.base.special import ndtr
from nlmeval.model.choices import Target
from nlmeval.prediction.tables import in_file_order, prediction_table
from nlmeval.scoring import expected
from nlmeval.scoring.assessment import Assessment
from nlmeval.scoring.stepwise import simulate_steps
from nlmeval.scoring.strata import strata_of
from nlmeval.scoring.tables import Ranges, Scorer

_CODES = pl.Categorical(pl.Categories("text", namespace="nlmeval"))
_FEWEST_ROWS_AS_CODES = 50_000


@immutable
class Scored:
    """The table of predictions, and for each target its rows' terms."""

    predictions: pl.DataFrame
    frames: dict[Target, pl.DataFrame]  # see `Rows.frame`


def scored(assessment: Assessment, by: tuple[str, ...]) -> Scored:
    """Tabulate an assessment, with strata by the columns that `by` names."""
    return Scored(predictions_of(assessment), frames_of(assessment, by))


def frames_of(assessment: Assessment, by: tuple[str, ...]) -> dict[Target, pl.DataFrame]:
    """Tabulate each target's terms."""
    return {target: rows.frame(by) for target, rows in assessment.rows.items()}


def predictions_of(assessment: Assessment) -> pl.DataFrame:
    """Tabulate every target's predictions beside the levels."""
    data = assessment.engine.data
    tables = []
    for target, forecast in assessment.forecasts.items():
        observed = data.level[forecast.records]
        quantile = ndtr(forecast.levels.scores) if forecast.levels else np.full(len(observed), np.nan)
        censored = data.censoring[forecast.records]
        table = prediction_table(assessment.engine, forecast)
        table = table.with_columns(observed=observed, censored=censored, quantile=quantile)
        goals = assessment.rows[target].goals
        tables.append(table.with_columns(**goals.chance_columns(forecast)) if goals else table)
    return in_file_order(tables)


def joined(parts: list[Scored]) -> Scored:
    """Join the tables of disjoint sets of subjects, such as folds."""
    frames = {target: pl.concat([part.frames[target] for part in parts]) for target in parts[0].frames}
    return Scored(in_file_order([part.predictions for part in parts]), frames)


def expected_ranges(scorer: Scorer, assessment: Assessment, result: Scored) -> dict[Target, Ranges]:
    """Give, for each target but a fit, the range of each score that a true model would have."""
    steps = simulate_steps(assessment)
    ranges = {}
    for target, rows in assessment.rows_of_predictions.items():
        strata = strata_of(result.frames[target])
        totals = expected.simulated_totals(rows, steps, strata, scorer.weight)
        of_strangers = expected.expected_ranges(rows, steps, strata, totals, scorer.weight, scorer.confidence)
        ranges[target] = scorer.allowing_for_courses(of_strangers, result.frames[target], rows)
    return ranges


def kept_small(part: pl.DataFrame) -> pl.DataFrame:
    """Hold a large table's text as codes, which take a quarter of the room, until `drained_in_file_order`."""
    return part.cast({pl.String: _CODES}) if len(part) >= _FEWEST_ROWS_AS_CODES else part


def drained_in_file_order(parts: list[pl.DataFrame]) -> pl.DataFrame:
    """Give `in_file_order` of tables that have the same columns, and empty the list.

    The columns are sorted one at a time, so that a large table is never in memory twice.
    """
    if any(_CODES in part.dtypes for part in parts):
        parts[:] = (part.cast({pl.String: _CODES}) for part in parts)
    columns = pl.concat(parts, rechunk=False).to_dict()
    parts.clear()
    order = columns["line"].to_frame().select(pl.int_range(pl.len()).sort_by("line", maintain_order=True)).to_series()
    return pl.DataFrame({name: columns.pop(name).gather(order) for name in list(columns)}).cast({_CODES: pl.String})
