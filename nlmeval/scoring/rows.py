"""One target's predictions set beside the outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nlmeval.base.arrays import Bools, Floats, Ints, Sides, batches
from nlmeval.base.executor import in_threads
from nlmeval.base.immutable import immutable
from nlmeval.data.assay import Limits, assay_limits
from nlmeval.data.dataset import Dataset
from nlmeval.prediction.layout import AT
from nlmeval.prediction.predictive import Predictive
from nlmeval.scoring.censoring import imputed_scores
from nlmeval.scoring.goals import Goals
from nlmeval.scoring.metrics import Terms, point_terms, score_terms
from nlmeval.scoring.strata import stratum_labels
from nlmeval.scoring.weights import earlier_levels, tapered

_ROWS_AT_ONCE = 1000  # keeps the quantiles that CRPS sums over in the processor's cache
# Multiples of these, the inverses of the golden ratio and of the plastic number, spread evenly modulo 1.
_TIME_STRIDE = 0.6180339887
_SUBJECT_STRIDE = 0.7548776662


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
    # With `predictive`, of the observed levels: see `LevelScores`. Simulated outcomes are read from the table.
    scores: Floats | None = None
    log_likelihood: Floats | None = None
    is_population: bool = False  # of a target that uses no levels
    marginal: Floats | None = None  # of such a target: the point of its distribution that was asked for
    goals: Goals | None = None  # of every record
    distribution_terms: Terms | None = None  # see `without_distributions`

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """Join rows of one dataset that hold no distributions."""
        arrays: dict[str, Any] = {
            name: np.concatenate([vars(part)[name] for part in parts]) for name in parts[0]._arrays()
        }
        terms = [part.distribution_terms for part in parts if part.distribution_terms]
        return replace(parts[0], **arrays, distribution_terms=_joined_terms(terms) if terms else None)

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @property
    def observed(self) -> Floats:
        """Each row's level, or its limit where it is censored."""
        return self.data.level[self.records]

    @property
    def censored(self) -> Bools:
        """Whether each row's level is beyond a limit."""
        return self.data.censored[self.records]

    @property
    def sides(self) -> Sides:
        """On which side of its limit each row's level lies, if it is censored."""
        return self.data.censoring[self.records]

    @property
    def subject(self) -> Ints:
        """Each row's subject, as a position in the dataset."""
        return self.data.subject[self.records]

    @property
    def person(self) -> Ints:
        """Each row's person, who is the unit that weights and intervals count."""
        return self.data.person[self.subject]

    @property
    def is_in_first_course(self) -> Bools:
        """Whether each row's course is the first of its person's that has rows."""
        _, first_row, person = np.unique(self.person, return_index=True, return_inverse=True)
        return np.asarray(self.subject == self.subject[first_row][person])

    @property
    def taper(self) -> Floats:
        """Each row's tapered weight."""
        return tapered(earlier_levels(self.data)[self.records])

    def take(self, rows: Ints) -> "Rows":
        """Keep these rows."""
        arrays: dict[str, Any] = {name: values[rows] for name, values in self._arrays().items()}
        terms = self.distribution_terms and {name: values[rows] for name, values in self.distribution_terms.items()}
        return replace(
            self, predictive=self.predictive and self.predictive.take(rows), distribution_terms=terms, **arrays
        )

    def without_distributions(self) -> "Rows":
        """Keep, in place of the distributions, the few terms of the observed levels that are read from them."""
        if self.predictive is None:
            return self
        limits = assay_limits(self.data)

        def of_some(rows: Ints) -> Terms:
            part = replace(self, simulated=None).take(rows)
            assert part.scores is not None
            own_limits = limits.take(part.records).including(part.observed)
            return part._read_distributions(
                part.observed[:, None], part.sides[:, None], part.scores[:, None], own_limits
            )

        parts = in_threads(of_some, batches(np.ones(len(self.records), np.int64), _ROWS_AT_ONCE))
        return replace(self, predictive=None, distribution_terms=_joined_terms(parts))

    def terms(self) -> Terms:
        """Give every metric's [row, 1] terms for the observed levels."""
        observed = self.observed[:, None]
        sides = self.sides[:, None]
        terms = self._point_terms(observed, sides)
        read = self.without_distributions().distribution_terms
        if read is None or self.scores is None or self.log_likelihood is None:
            return terms
        npde = self.normal_scores if self.npde is None else self.npde
        return terms | score_terms(self.scores[:, None], sides, self.log_likelihood[:, None], npde[:, None]) | read

    @property
    def normal_scores(self) -> Floats:
        """Each level's normal score in its predictive distribution; for a censored one, imputed beyond its limit's."""
        assert self.scores is not None
        return self._imputed_scores(self.scores[:, None], self.sides[:, None])[:, 0]

    def simulated_outcomes(self, limits: Limits) -> tuple[Floats, Sides]:
        """Give the simulated levels as the laboratory would report them, and their sides. `limits` has every record."""
        assert self.simulated is not None
        values = self.simulated.astype(np.float64)
        own_limits = limits.take(self.records)
        return own_limits.clip(values), own_limits.sides(values)

    def simulated_terms(self, limits: Limits) -> Terms:
        """Give every metric's [row, replicate] terms for the simulated levels."""
        values, sides = self.simulated_outcomes(limits)
        terms = self._point_terms(values, sides)
        if self.predictive is None:
            return terms
        scores, log_likelihood = self.predictive.log_likelihood(values, sides)
        terms |= score_terms(scores, sides, log_likelihood, self._imputed_scores(scores, sides))
        return terms | self._read_distributions(values, sides, scores, limits.take(self.records))

    def _point_terms(self, levels: Floats, sides: Sides) -> Terms:
        terms = point_terms(levels, sides, self.prediction)
        return (
            terms | self.goals.take(self.records).point_terms(levels, sides, self.prediction) if self.goals else terms
        )

    def _read_distributions(self, levels: Floats, sides: Sides, scores: Floats, limits: Limits) -> Terms:
        assert self.predictive is not None
        terms = {"crps": self.predictive.crps(levels, scores, limits)}
        if self.goals:
            terms |= self.goals.take(self.records).chance_terms(levels, sides, self.predictive, limits)
        return terms

    def _imputed_scores(self, scores: Floats, sides: Sides) -> Floats:
        """Give the normal scores, with an evenly spread, repeatable position beyond the limit for a censored level."""
        censored = sides != AT
        if not censored.any():
            return scores
        by_time = (np.add.outer(self.data.time[self.records], np.arange(scores.shape[1])) + 0.5) * _TIME_STRIDE
        positions = (by_time + _SUBJECT_STRIDE * self.subject[:, None])[censored] % 1
        npde = scores.copy()
        npde[censored] = imputed_scores(scores[censored], sides[censored], positions)
        return npde

    def strata(self, by: tuple[str, ...] = ()) -> pl.DataFrame:
        """Give each row's endpoint, and in column `stratum N` its label under one way of dividing the rows."""
        return stratum_labels(self.data, self.records, by, self.n_used, self.is_population)

    def frame(self, by: tuple[str, ...] = ()) -> pl.DataFrame:
        """Tabulate each row's terms, strata and tapered weight; `Scorer.weights` gives the weights in force."""
        return pl.DataFrame(
            {
                **self.data.labels(self.subject).to_dict(),
                "line": self.data.line[self.records],
                "taper": self.taper,
                **self.strata(by).to_dict(),
                **{name: values[:, 0] for name, values in self.terms().items()},
            }
        )


def _joined_terms(parts: Sequence[Terms]) -> Terms:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@immutable
class SimulatedSteps:
    """Simulated levels, and which of them were simulated given everything that preceded. See `stepwise.py`."""

    values: NDArray[np.float32]  # [level, cohort]
    is_stepwise: Bools
