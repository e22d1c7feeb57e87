"""Ranking frozen models on the same rows. Choosing the best is a use of the outcomes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nlmeval.base import spelling
from nlmeval.base.errors import InputError
from nlmeval.data.dataset import Dataset
from nlmeval.model.definition import Model
from nlmeval.scoring.bootstrap import interval
from nlmeval.scoring.tables import Score, difference, shortfall


class Candidate(NamedTuple):
    """A model, with the data as it reads them. Every candidate's data hold the same subjects and levels."""

    model: Model
    data: Dataset


@dataclass(frozen=True)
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


def undefined_metric(metric: str) -> InputError:
    return InputError(f"{metric} is undefined on these levels.", f"choose another {spelling.option('primary_metric')}.")


def rank(scores: dict[str, Score], metric: str, confidence: float) -> list[Standing]:
    """Best first, by each score's distance from the metric's ideal."""
    losses = {name: shortfall(metric, score) for name, score in scores.items()}
    order = sorted(losses, key=lambda name: np.nan_to_num(losses[name].estimate, nan=np.inf))
    best = losses[order[0]]
    if np.isnan(best.estimate):
        raise undefined_metric(metric)
    resampled = np.nan_to_num(np.array([losses[name].resampled for name in order]), nan=np.inf)
    wins = resampled == resampled.min(axis=0)
    win_shares = (wins / wins.sum(axis=0)).mean(axis=1)
    standings = []
    for name, win_share in zip(order, win_shares.tolist(), strict=True):
        score = scores[name]
        behind = difference(losses[name], best)
        limits = interval(score.resampled, confidence, score.n_subjects)
        behind_limits = interval(behind.resampled, confidence, score.n_subjects)
        standings.append(Standing(name, score.estimate, *limits, behind.estimate, *behind_limits, win_share))
    return standings
