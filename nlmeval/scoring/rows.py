"""One target's predictions set beside the outcomes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from nlmeval.base.arrays import Bools, Floats, Ints, batches
from nlmeval.base.executor import in_threads
from nlmeval.data.columns import text_column
from nlmeval.data.dataset import Dataset
from nlmeval.prediction.predictive import Predictive
from nlmeval.scoring.metrics import Terms, row_terms

_LAST_SEPARATE_N_USED = 20
_ROWS_AT_ONCE = 1000


@dataclass(frozen=True, eq=False)
class Rows:
    """A row for each level. `simulated` holds outcomes that the model itself would give, [row, replicate]."""

    data: Dataset
    records: Ints
    prediction: Floats
    pivot: Floats
    n_used: Ints | None = None  # for forecasts
    predictive: Predictive | None = None
    simulated: NDArray[np.floating[Any]] | None = None
    npde: Floats | None = None  # for population targets; a forecast's is its own normal score
    simulated_npde: NDArray[np.floating[Any]] | None = None

    @property
    def observed(self) -> Floats:
        return self.data.level[self.records]

    @property
    def censored(self) -> Bools:
        return self.data.censored[self.records]

    @property
    def subject(self) -> Ints:
        return self.data.subject[self.records]

    def take(self, rows: Ints) -> "Rows":
        arrays: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, predictive=self.predictive and self.predictive.take(rows), **arrays)

    def terms(self) -> Terms:
        def of_some(rows: Ints) -> Terms:
            part = replace(self, simulated=None, simulated_npde=None).take(rows)
            return part._terms(part.observed[:, None], part.censored[:, None], part.npde)

        parts = in_threads(of_some, batches(np.ones(len(self.records), np.int64), _ROWS_AT_ONCE))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def simulated_outcomes(self, limits: Floats) -> tuple[Floats, Bools]:
        """As the laboratory would report them."""
        assert self.simulated is not None
        values, limit = self.simulated.astype(np.float64), limits[self.records, None]
        censored = values < limit
        return np.where(censored, limit, values), censored

    def simulated_terms(self, limits: Floats) -> Terms:
        return self._terms(*self.simulated_outcomes(limits), self.simulated_npde)

    def _terms(self, observed: Floats, censored: Bools, npde: NDArray[np.floating[Any]] | None) -> Terms:
        if self.predictive is None:
            return row_terms(observed, censored, self.prediction)
        scores, log_likelihood = self.predictive.log_likelihood(observed, censored)
        distributional = (scores, self.predictive.crps(observed, scores), log_likelihood)
        if npde is None:
            npde = scores.copy()
            # An evenly spread, repeatable position below the limit stands in for a censored level.
            spread = (np.add.outer(self.data.time[self.records], np.arange(observed.shape[1])) + 0.5) * 0.6180339887
            position = (spread + 0.7548776662 * self.subject[:, None])[censored] % 1
            npde[censored] = ndtri(np.maximum(position * ndtr(scores[censored]), 1e-300))
        return row_terms(observed, censored, self.prediction, distributional, npde.reshape(observed.shape))

    def frame(self, by: tuple[str, ...] = ()) -> pl.DataFrame:
        """Terms and strata. A column `stratum N` holds each row's label under one way of dividing them."""
        data = self.data
        strata = [
            name + "=" + text_column(data, name, carried=True).gather(self.records).fill_null("missing") for name in by
        ]
        if self.n_used is not None:
            count = pl.Series(np.minimum(self.n_used, _LAST_SEPARATE_N_USED + 1)).cast(pl.String)
            strata.append(("n_used=" + count).replace(f"n_used={_LAST_SEPARATE_N_USED + 1}", "n_used>20"))
        return pl.DataFrame({
            "id": pl.Series(data.ids, dtype=pl.String).gather(self.subject),
            "line": data.line[self.records],
            "endpoint": data.endpoint[self.records],
            **{f"stratum {position}": labels for position, labels in enumerate(strata)},
            **{name: values[:, 0] for name, values in self.terms().items()},
        })  # fmt: skip


def assay_limits(data: Dataset) -> Floats:
    """For each record, below what it would have been censored: its own limit, or else its endpoint's lowest."""
    limits = np.where(data.censored, data.level, data.lloq)
    for endpoint in set(data.endpoint[data.censored].tolist()):
        own = data.endpoint == endpoint
        limits[own & np.isnan(limits)] = data.level[own & data.censored].min()
    # A laboratory that reports values below its stated limit, and censors none, has no limit in effect.
    reports_all = (data.level < limits).any() and not data.censored.any()
    return np.full_like(limits, np.nan) if reports_all else limits
