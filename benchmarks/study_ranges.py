"""How often a true model's scores lie in their expected ranges, on the designs of designs.py.

python study_ranges.py COHORTS [DESIGN...]
"""

import sys
from collections import defaultdict

import designs
import numpy as np
import polars as pl
from study_verdicts import FIRST_SEED

from nlmeval.analyses.model_scores import score_model
from nlmeval.analyses.scores import score_table
from nlmeval.base.executor import workers
from nlmeval.engine.core import Engine
from nlmeval.scoring.bootstrap import Resamples
from nlmeval.scoring.tables import Scorer
from nlmeval.specs.commands import ScoreSpec


def ranges_hold(model, data, seed):
    """Say, for each (target, stratum, metric) to which the default score gives a range, whether the score is in it.

    The model has one endpoint.
    """
    spec = ScoreSpec(seed=seed)
    no_intervals = Resamples.draw(data.n_subjects, seed, 1)
    scorer = Scorer(data.ids, no_intervals, spec.weight, spec.confidence)
    _, rows = score_model(Engine(model, data), spec, scorer)
    scores = {target: scorer.score(frame) for target, frame in rows.scored.frames.items()}
    table = score_table(scorer, scores, model.endpoints, rows.expected)
    with_ranges = table.drop_nans(["estimate", "expected_lower", "expected_upper"])
    holds = pl.col("estimate").is_between(pl.col("expected_lower"), pl.col("expected_upper"))
    return {tuple(key): held for *key, held in with_ranges.select("target", "stratum", "metric", holds).rows()}


def summary(cohorts):
    """The share of all ranges that hold; and of scores (a target, stratum and metric), how many hold in 90 to 99%."""
    held = defaultdict(list)
    for cohort in cohorts:
        for score, holds in cohort.items():
            held[score].append(holds)
    shares = np.array([np.mean(each) for each in held.values() if 2 * len(each) > len(cohorts)])
    within = ((shares >= 0.9) & (shares <= 0.99)).sum()
    return f"{shares.mean():.1%} | {within} of {len(shares)} | {shares.min():.1%} to {shares.max():.1%}"


def main(n_cohorts, names):
    print("| Design | Ranges that hold | Scores held in 90 to 99% | Least and most |\n|---|--:|--:|--:|")
    for design in names:
        seeds = range(FIRST_SEED, FIRST_SEED + n_cohorts)
        print(f"| {design} | {summary([ranges_hold(*designs.cohort(design, 'model', s), s) for s in seeds])} |")


if __name__ == "__main__":
    with workers(1):
        main(int(sys.argv[1]), sys.argv[2:] or designs.DESIGNS)
