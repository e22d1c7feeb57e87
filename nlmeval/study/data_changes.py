"""How the data of subjects have changed since a model was scored on them.

A factor on the levels, the doses or a covariate moves a model's errors just as an edit of the model would.
"""

import math

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools
from nlmeval.base.immutable import immutable
from nlmeval.data.inputs import Inputs
from nlmeval.engine.core import Engine
from nlmeval.study.enrolment import Enrolment
from nlmeval.study.entry import Entry
from nlmeval.study.history import History

_SMALLEST_TUNING = math.log(1.05)  # rounded levels and times move the median error by less
_LARGEST_TUNING = math.log(3)  # a larger change mends a unit or a column, and needed no look to find
_ONE_WAY = 0.9  # the share of errors that a factor moves alike; IDs that were given out anew move about half
_KEYS = pl.col("^(id|episode|endpoint|time)$")  # only data with episodes have that column


@immutable
class DataChange:
    """The difference between the levels that an earlier step scored and the same subjects' levels here."""

    step: int
    shift: float  # the median change in log(observed / typical prediction); 0 unless nearly all moved one way
    n_levels_dropped: int

    @property
    def is_tuning(self) -> bool:
        """Whether most errors moved one way, by about as much as a recalibration would move them."""
        return _SMALLEST_TUNING < abs(self.shift) < _LARGEST_TUNING


def data_change(enrolment: Enrolment, inputs: Inputs, subjects: Bools) -> DataChange | None:
    """Find the worst change from any version that the model was scored on, since the data were last corrected."""
    history = enrolment.history
    people = enrolment.numbers(subjects)
    earlier = [entry for entry in _before_this_version(history, inputs) if entry.subjects.scored & people]
    corrections = [entry.step for entry in earlier if entry.options.get("revises")]
    since = [entry for entry in earlier if entry.step >= max(corrections, default=0)]
    scored = {entry.step: rows for entry in since if (rows := _scored_levels(history, entry, inputs)) is not None}
    if not scored:
        return None
    here = _levels(inputs, subjects)
    changes = [_compared(step, rows, here) for step, rows in scored.items()]
    return max(changes, key=lambda change: (change.is_tuning, change.n_levels_dropped))


def _before_this_version(history: History, inputs: Inputs) -> list[Entry]:
    """List the steps before the first one on these very data. There are none if a step declared them a correction."""
    same = [entry for entry in history.entries if entry.data.hash == inputs.data.hash and entry.subjects.used]
    if any(entry.options.get("revises") for entry in same):
        return []
    return history.entries[: same[0].step - 1] if same else history.entries


def _scored_levels(history: History, entry: Entry, inputs: Inputs) -> pl.DataFrame | None:
    """Give the step's levels beside this model's typical predictions, if it has them and did not doubt the data."""
    from nlmeval.results.comparison import Comparison
    from nlmeval.results.evaluation import Evaluation
    from nlmeval.results.frozen import FrozenScore

    model_hash = inputs.model.content_hash
    is_about_it = model_hash in entry.scored_frozen or (entry.model and entry.model.hash == model_hash)
    if not is_about_it or inputs.model.is_bound:
        return None
    result = history.result(entry)
    if isinstance(result, FrozenScore) and result.without_likelihood:
        name = "frozen"
    elif isinstance(result, FrozenScore):
        return None if result.advice == "check-data" else result.residuals.select(_KEYS, "observed", typical="pred")
    elif isinstance(result, Comparison):
        name = next(each.name for each in entry.models if each.hash == model_hash)
    elif isinstance(result, Evaluation) and not result.options.folds:
        name = "updated"
    else:
        return None
    rows = result.predictions.filter(model=name, target="typical", covariates="recorded").drop_nulls("observed")
    return rows.select(_KEYS, "observed", typical="prediction") if len(rows) else None


def _levels(inputs: Inputs, subjects: Bools) -> pl.DataFrame:
    data = inputs.data_of(subjects)
    return pl.DataFrame(
        {
            **data.labels(data.subject[data.is_level]).to_dict(),
            "endpoint": pl.Series(inputs.model.endpoints).gather(data.endpoint[data.is_level]),
            "time": data.time[data.is_level],
            "former_time": (data.time if data.former_time is None else data.former_time)[data.is_level],
            "observed": data.level[data.is_level],
            "typical": Engine(inputs.model, data).typical().mean[data.is_level],
        }
    )


def _compared(step: int, before: pl.DataFrame, after: pl.DataFrame) -> DataChange:
    error = (pl.col("observed") / pl.col("typical")).log().alias("error")
    keys = [name for name in before.select(_KEYS).columns if name in after]
    # A step of an earlier release may have counted time from another record.
    readings = (after, after.with_columns(time="former_time"))
    old, *new = (table.group_by(keys).agg(error.mean()) for table in (before, *readings))
    pairs = max((old.join(each, on=keys, suffix="_after", nulls_equal=True) for each in new), key=len)
    changes = pairs.select(pl.col("error_after") - pl.col("error")).to_numpy()
    changes = changes[np.isfinite(changes)]
    shift = float(np.median(changes)) if len(changes) else 0.0
    is_one_way = np.count_nonzero(changes * shift > 0) >= _ONE_WAY * len(changes)
    n_dropped = len(before.join(after, on="id", how="semi")) - len(after.join(before, on="id", how="semi"))
    return DataChange(step, shift if is_one_way else 0.0, max(n_dropped, 0))
