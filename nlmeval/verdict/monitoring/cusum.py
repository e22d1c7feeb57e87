"""Page's cumulative sums of log likelihood ratios (Page 1954, Biometrika 41:100), with a limit on each person's part.

A sum restarts whenever it falls to zero, so a quiet past earns the model no credit. Each term is at most a weighted log
likelihood ratio, so under a true model a sum takes on average at least exp(THRESHOLD) levels to ring (Lorden
1971, Ann Math Stat 42:1897). A sum depends on the past alone, so looking at it often changes nothing.
"""

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.immutable import immutable
from nlmeval.verdict.monitoring.evidence import evidence
from nlmeval.verdict.monitoring.watches import Terms, Watch

THRESHOLD = 6.0  # set with benchmarks/alarms.py
_MOST_OF_A_PERSON = 1.45  # so that an alarm takes at least five people
_LEAST_OF_A_LEVEL = 0.02  # the chance allowed that a level is unrelated, so that none can wipe out the evidence
_SEVERAL_OUTLIERS = 0.5  # of the threshold: three in close succession
_PLAUSIBLE = 3.0  # in log likelihood, below the best place for the change: about a 95% set


@immutable
class Ringing:
    """The first sum to reach the threshold. Places are those of levels, in calendar order."""

    watch: Watch
    direction: int
    place: int
    change: int  # the first level of the run that led there
    earliest_change: int
    latest_change: int


@immutable
class Sums:
    """A column for each watch, direction and sought size."""

    watched: list[tuple[Watch, int]]
    totals: Floats  # [levels so far, column], from none, and without restarts

    @classmethod
    def of(cls, terms: Terms) -> "Sums":
        """Add up the evidence."""
        parts = [(watch, way, evidence(terms, watch, way)) for watch in terms.watches for way in watch.directions]
        watched = [(watch, way) for watch, way, columns in parts for _ in columns.T]
        ratios = np.hstack([columns for _, _, columns in parts])
        floored = np.logaddexp(np.log(_LEAST_OF_A_LEVEL), np.log1p(-_LEAST_OF_A_LEVEL) + ratios)
        steps = _limited(np.where(ratios == 0, 0.0, floored), terms.person)
        return cls(watched, np.cumsum(np.vstack([np.zeros(len(watched)), steps]), axis=0))

    @property
    def heights(self) -> Floats:
        """By [level, column], each sum as a share of the threshold."""
        return np.asarray((self.totals - np.minimum.accumulate(self.totals))[1:] / THRESHOLD)

    def first_ringing(self) -> Ringing | None:
        """Find the alarm, if there is one. Nothing after it bears on it."""
        heights = self.heights
        reached = np.flatnonzero(heights.max(axis=1) >= 1)
        if not len(reached):
            return None
        place = int(reached[0])
        # Gross levels fill every sum at the same capped pace, but only their own knows when they began.
        of_outliers = np.where([watch.kind == "outliers" for watch, _ in self.watched], heights[place], 0.0)
        column = int((of_outliers if of_outliers.max() > _SEVERAL_OUTLIERS else heights[place]).argmax())
        totals = self.totals[: place + 1, column]
        change = int(np.flatnonzero(totals == totals.min())[-1])
        plausible = np.flatnonzero(totals <= totals.min() + _PLAUSIBLE)
        return Ringing(*self.watched[column], place, change, int(plausible[0]), int(plausible[-1]))


def _limited(steps: Floats, person: Ints) -> Floats:
    """Cut a step where it would take the person's own cumulative sum above the limit."""
    rank = pl.DataFrame({"person": person}).select(pl.int_range(pl.len()).over("person")).to_series().to_numpy()
    own = np.zeros((person.max() + 1, steps.shape[1]))
    limited = np.empty_like(steps)
    for rows in np.split(np.argsort(rank, stable=True), np.cumsum(np.bincount(rank))[:-1]):
        limited[rows] = np.minimum(steps[rows], _MOST_OF_A_PERSON - own[person[rows]])
        own[person[rows]] = np.maximum(own[person[rows]] + limited[rows], 0.0)
    return limited
