"""Ranking frozen models on the same rows. Choosing the best is a use of the outcomes."""

from typing import Any

import numpy as np

from nlmeval.base.errors import InputError
from nlmeval.scoring.bootstrap import interval
from nlmeval.scoring.tables import Score, difference, shortfall


def rank(scores: dict[str, Score], metric: str, level: float) -> list[dict[str, Any]]:
    """Best first, each with its paired distance from the best and its share of wins over the resamples."""
    losses = {name: shortfall(metric, score) for name, score in scores.items()}
    order = sorted(losses, key=lambda name: np.nan_to_num(losses[name].estimate, nan=np.inf))
    if np.isnan(losses[order[0]].estimate):
        raise InputError(f"{metric} is undefined on these levels.", "choose another --primary-metric.")
    resampled = np.nan_to_num(np.array([losses[name].resampled for name in order]), nan=np.inf)
    wins = resampled == resampled.min(axis=0)
    shares, table = (wins / wins.sum(axis=0)).mean(axis=1), []
    for position, name in enumerate(order):
        score, behind = scores[name], difference(losses[name], losses[order[0]])
        lower, upper = interval(score.resampled, level, score.n_subjects)
        behind_lower, behind_upper = interval(behind.resampled, level, score.n_subjects)
        table.append({
            "rank": position + 1, "model": name, "metric": metric, "estimate": score.estimate, "lower": lower,
            "upper": upper, "behind_best": behind.estimate, "behind_lower": behind_lower, "behind_upper": behind_upper,
            "win_share": float(shares[position]),
        })  # fmt: skip
    return table
