"""How often the verdict and the advice are right, on simulated monitoring cohorts of 100 subjects."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
from collections import Counter
from functools import partial

import designs

from nlmeval.base.executor import repetitions
from nlmeval.engine.core import Engine
from nlmeval.verdict.judgement import judge

RIGHT = {"assay": "offset", "clearance": "refit TVCL", "spread": "dispersion", "noise": "refit residual"}
NO_UPDATE = ("none", "inconclusive", "check-data", "no-simple-update")


def judged(design, truth, seed):
    """The verdict, and the advice with what it frees."""
    model, data = designs.cohort(design, truth, seed)
    judgement = judge(Engine(model, data), (), 20, seed)
    return judgement.verdict, " ".join([judgement.advice, ",".join(judgement.free)]).strip()


def row(design, truth, seeds):
    """One line of the table."""
    results = repetitions(partial(judged, design, truth), seeds, "")
    verdicts, advice = (Counter(each) for each in zip(*results, strict=True))
    right = advice[RIGHT[truth]] if truth in RIGHT else sum(advice[each] for each in NO_UPDATE)
    shares = [f"{count / len(seeds):.1%}" for count in (right, verdicts["holds"], verdicts["does-not-hold"])]
    given = "; ".join(f"{each} {count}" for each, count in advice.most_common())
    return f"| {design} | {truth} | {' | '.join(shares)} | {given} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", nargs="+", default=designs.DESIGNS)
    parser.add_argument("--truths", nargs="+", default=["model", *RIGHT])
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    cohorts = range(options.first_seed, options.first_seed + options.cohorts)
    print("| Design | Truth | Right advice | `holds` | `does-not-hold` | Advice given |\n|---|---|--:|--:|--:|---|")
    for each_truth in options.truths:
        for each_design in options.designs:
            print(row(each_design, each_truth, cohorts), flush=True)
