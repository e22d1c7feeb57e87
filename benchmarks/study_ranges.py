"""How often a true model's scores lie in their expected ranges, on the designs of designs.py.

python study_ranges.py COHORTS [DESIGN...]
"""

import sys
from collections import defaultdict

import designs
import numpy as np
import polars as pl

from nlmeval.analyses.scores import score_model, score_table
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


def main(cohorts, names):
    """Print the share that hold for each design, target and stratum, over the metrics and for the worst of them."""
    for design in names:
        held = defaultdict(lambda: defaultdict(list))
        for seed in range(cohorts):
            for (target, stratum, metric), holds in ranges_hold(*designs.cohort(design, "model", seed), seed).items():
                held[target, stratum][metric].append(holds)
        for (target, stratum), by_metric in held.items():
            shares = {metric: np.mean(each) for metric, each in by_metric.items()}
            worst = min(shares, key=shares.get)
            print(f"{design} {target} {stratum}: {np.mean([*shares.values()]):.1%}; {worst} {shares[worst]:.1%}")


if __name__ == "__main__":
    with workers(1):
        main(int(sys.argv[1]), sys.argv[2:] or designs.DESIGNS)
