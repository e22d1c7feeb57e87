"""Ranking frozen models on the same rows. Choosing the best is a use of the outcomes."""

from dataclasses import replace

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats
from nlmeval.base.immutable import immutable
from nlmeval.results.scores import PivotalSubject
from nlmeval.scoring.basis import log_score, scores_by_endpoint, undefined_metric
from nlmeval.scoring.best_set import distances_from_best
from nlmeval.scoring.bootstrap import Resamples
from nlmeval.scoring.intervals import Score, score_interval, shortfall
from nlmeval.scoring.tables import Scorer, on_common_rows
from nlmeval.specs.metrics import METRICS

_SUSPECTS = 3  # subjects tried for each rival; the resamples' estimate of who favours the winner most is noisy


@immutable
class Standing:
    """One model's place in a ranking."""

    model: str
    estimate: float
    lower: float
    upper: float
    behind_best: float  # its paired distance from the best, with an interval
    behind_lower: float
    behind_upper: float
    win_share: float  # of the resamples, with ties shared
    in_best_set: bool


def rank(scores: dict[str, Score], metric: str, confidence: float, are_losses: bool = False) -> list[Standing]:
    """Put the best first, by each score's distance from the metric's ideal. `Contest.losses` are such distances."""
    found = scores if are_losses else {name: shortfall(metric, score) for name, score in scores.items()}
    order = sorted(found, key=lambda name: np.nan_to_num(found[name].estimate, nan=np.inf))
    if not order or np.isnan(found[order[0]].estimate):
        raise undefined_metric(metric)
    resampled = np.nan_to_num(np.array([found[name].resampled for name in order]), nan=np.inf)
    wins = resampled == resampled.min(axis=0)
    win_shares = (wins / wins.sum(axis=0)).mean(axis=1)
    distances = distances_from_best([found[name] for name in order], metric, confidence)
    standings = []
    for name, win_share, behind in zip(order, win_shares.tolist(), distances, strict=True):
        lower, upper = score_interval(metric, scores[name], confidence, is_distance=are_losses)
        standings.append(
            Standing(
                model=name,
                estimate=scores[name].estimate,
                lower=lower,
                upper=upper,
                behind_best=behind.estimate,
                behind_lower=behind.lower,
                behind_upper=behind.upper,
                win_share=win_share,
                in_best_set=name == order[0] or behind.could_be_none,
            )
        )
    return standings


@immutable
class Contest:
    """Several models' terms on the same rows, and the metric that decides between them."""

    frames: dict[str, pl.DataFrame]
    metric: str

    @classmethod
    def of(cls, frames: dict[str, pl.DataFrame], metric: str) -> "Contest":
        """Keep to the rows on which every model has the metric."""
        return cls(dict(zip(frames, on_common_rows(list(frames.values())), strict=True)), metric)

    def by_endpoint(self, scorer: Scorer) -> dict[int, dict[str, Score]]:
        """Score each model on each endpoint."""
        scores: dict[int, dict[str, Score]] = {}
        for name, frame in self.frames.items():
            for endpoint, score in scores_by_endpoint(scorer, frame, self.metric).items():
                scores.setdefault(endpoint, {})[name] = score
        return scores

    def losses(self, scorer: Scorer) -> dict[str, Score]:
        """Give each model one loss over all the endpoints.

        Log scores add, so theirs is the mean over every level. Another metric's is the mean of the endpoints'
        distances from the ideal. If those are in the levels' units, each is first divided by the models' mean.
        """
        if self.metric == "log_score":
            return {name: log_score(scorer, frame) for name, frame in self.frames.items()}
        endpoints = [
            {name: shortfall(self.metric, score) for name, score in scores.items()}
            for scores in self.by_endpoint(scorer).values()
            if not all(np.isnan(score.estimate) for score in scores.values())
        ]
        if not endpoints:
            raise undefined_metric(self.metric)
        names = list(endpoints[0])
        values = np.array([[_with_resamples(losses[name]) for name in names] for losses in endpoints])
        if len(endpoints) > 1 and METRICS[self.metric].unit == "level":
            with np.errstate(invalid="ignore"):
                values /= values.mean(axis=1, keepdims=True)
        return {
            name: replace(endpoints[0][name], estimate=float(mean[0]), resampled=mean[1:])
            for name, mean in zip(names, values.mean(axis=0), strict=True)
        }

    def winners(self, scorer: Scorer, kept: Bools) -> list[str]:
        """Name the winner on each of several sets of the scorer's subjects, given as [subject, set]."""
        losses = self.losses(replace(scorer, resamples=Resamples(kept.astype(np.uint8))))
        on_sets = np.nan_to_num(np.array([loss.resampled for loss in losses.values()]), nan=np.inf)
        return [list(losses)[position] for position in on_sets.argmin(axis=0)]

    def pivotal_subjects(self, scorer: Scorer, losses: dict[str, Score], winner: str) -> list[PivotalSubject]:
        """Find the subject without whom the winner would fall furthest behind another model, if there is one."""
        rivals = [name for name in losses if name != winner]
        if not rivals or len(scorer.ids) < 2:
            return []
        with np.errstate(invalid="ignore"):
            leads = np.array([losses[name].resampled - losses[winner].resampled for name in rivals])
        suspects = np.unique(np.argsort(-scorer.resamples.influence(leads), axis=0)[:_SUSPECTS])
        kept = np.arange(len(scorer.ids))[:, None] != suspects
        without = self.losses(replace(scorer, resamples=Resamples(kept.astype(np.uint8))))
        with np.errstate(invalid="ignore"):
            leads = np.nan_to_num([without[name].resampled - without[winner].resampled for name in rivals])
        rival, suspect = np.unravel_index(leads.argmin(), leads.shape)
        if leads[rival, suspect] >= 0:
            return []
        return [PivotalSubject(subject=scorer.ids[suspects[suspect]], without=rivals[rival])]


def _with_resamples(score: Score) -> Floats:
    return np.append(score.estimate, score.resampled)
