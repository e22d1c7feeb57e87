"""Whether an update is better than its frozen model, and whether that hangs on one subject."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from nlmeval.base.immutable import immutable
from nlmeval.results.evaluation import Conclusion
from nlmeval.results.scores import PivotalSubject
from nlmeval.scoring.basis import scores_by_endpoint
from nlmeval.scoring.intervals import Score, difference, difference_interval, shortfall, spread
from nlmeval.scoring.tables import Scorer, on_common_rows


@immutable
class Change:
    """What an update did to one endpoint's score. `distance` is the change in its distance from the ideal."""

    frozen: float
    updated: float
    distance: Score
    lower: float
    upper: float

    @property
    def conclusion(self) -> Conclusion:
        """Better, or worse, only if the interval leaves out zero."""
        if self.upper < 0:
            return "better"
        return "worse" if self.lower > 0 else "no demonstrable difference"


def overall(changes: Iterable[Change]) -> Conclusion:
    """Make one conclusion of the endpoints'. Harm to any outranks a gain in another."""
    found = {each.conclusion for each in changes}
    if "worse" in found:
        return "worse"
    return "better" if "better" in found else "no demonstrable difference"


def allowing_for_folds(change: Score, instability: Score, n_folds: int) -> Score:
    """Widen a cross-validated change's resamples, which take each fold's update as given.

    A subject also moves the updates on which the other folds are scored. `instability` is the score of one round of
    folds less that of the update made from all subjects; to second order, 2 (K − 1) times its variance is the part
    that is missing. The variance grows at most by the factor 1 + K / (K − 1) that Nadeau and Bengio (2003, Machine
    Learning 52:239) apply throughout, and hardly at all where every fold finds much the same update.
    """
    error = spread(change)
    missing = 2 * (n_folds - 1) * spread(instability) ** 2
    if not error > 0 or math.isnan(missing):
        return change
    factor = math.sqrt(1 + min(missing / error**2, n_folds / (n_folds - 1)))
    return replace(change, resampled=change.estimate + factor * (change.resampled - change.estimate))


@immutable
class Folds:
    """What shows how much an update varies between folds. Both tables have a row for each level."""

    number: int
    one_round: pl.DataFrame  # from the folds' updates, in the first repeat
    of_whole: pl.DataFrame  # from the update itself


@immutable
class Trial:
    """The frozen and the updated model's terms on the same rows, and the metric that decides between them."""

    frozen: pl.DataFrame
    updated: pl.DataFrame
    metric: str
    folds: Folds | None = None

    def changes(self, scorer: Scorer) -> dict[int, Change]:
        """Give the change in each endpoint, on the scorer's subjects."""
        old, new = (self._scores(scorer, frame) for frame in on_common_rows([self.frozen, self.updated]))
        distances = {
            endpoint: difference(shortfall(self.metric, new[endpoint]), shortfall(self.metric, old[endpoint]))
            for endpoint in new
        }
        if self.folds:
            one_round = self._scores(scorer, self.folds.one_round)
            of_whole = self._scores(scorer, self.folds.of_whole)
            for endpoint, distance in distances.items():
                instability = difference(one_round[endpoint], of_whole[endpoint])
                distances[endpoint] = allowing_for_folds(distance, instability, self.folds.number)
        changes = {}
        for endpoint, distance in distances.items():
            lower, upper = difference_interval(self.metric, distance, scorer.confidence)
            changes[endpoint] = Change(old[endpoint].estimate, new[endpoint].estimate, distance, lower, upper)
        return changes

    def _scores(self, scorer: Scorer, frame: pl.DataFrame) -> dict[int, Score]:
        return scores_by_endpoint(scorer, frame.filter(pl.col("id").is_in(scorer.ids)), self.metric)

    def pivotal_subjects(self, scorer: Scorer, changes: dict[int, Change], seed: int) -> list[PivotalSubject]:
        """Conclude again without each endpoint's most and least favourable subject, and list those who change it."""
        if len(scorer.ids) < 2:
            return []
        influence = scorer.resamples.influence(np.array([each.distance.resampled for each in changes.values()]))
        concluded = overall(changes.values())
        pivotal = []
        for suspect in np.union1d(influence.argmin(axis=0), influence.argmax(axis=0)):
            others = scorer.ids[:suspect] + scorer.ids[suspect + 1 :]
            without = overall(self.changes(Scorer.of(others, scorer.weight, scorer.confidence, seed)).values())
            if without != concluded:
                pivotal.append(PivotalSubject(subject=scorer.ids[suspect], without=without))
        return pivotal
