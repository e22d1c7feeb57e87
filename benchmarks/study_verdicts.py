"""How often the verdict and the advice are right, on simulated monitoring cohorts of 100 subjects."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import math
from collections import Counter
from functools import cache, partial
from itertools import product

import designs
import numpy as np

from nlmeval.base.documents import parse_document
from nlmeval.base.executor import repetitions
from nlmeval.data.reader import read_dataset
from nlmeval.engine.core import Engine
from nlmeval.estimation.integration import Precision, integrate
from nlmeval.estimation.placement import place
from nlmeval.model.loading import load_model
from nlmeval.specs.commands import RecalibrateSpec
from nlmeval.specs.groups import Refitting
from nlmeval.specs.recipe import AdviceTaken, Recipe
from nlmeval.specs.request import Request, Targeting
from nlmeval.updating.folds import repeat_update
from nlmeval.updating.recalibration import recalibrate
from nlmeval.verdict.judgement import judge

FIRST_SEED = 1000
NEW_SUBJECTS = 500
RIGHT = {"assay": "offset", "clearance": "refit TVCL", "spread": "dispersion", "noise": "refit residual"}
NO_UPDATE = ("none", "inconclusive", "check-data", "no-simple-update")


def judged(design, truth, seed):
    """The verdict, and the advice with what it frees."""
    return _in_words(*designs.cohort(design, truth, seed), seed)


def _in_words(model, data, seed=1):
    judgement = judge(Engine(model, data), (), 20, seed)
    return judgement.verdict, " ".join([judgement.advice, ",".join(judgement.free)]).strip()


def verdicts(names, seeds):
    """For a true model, the right advice is any that makes no update."""
    print("| Design | Truth | Right advice | `holds` | `does-not-hold` | Advice given |\n|---|---|--:|--:|--:|---|")
    for truth, design in product(["model", *RIGHT], names):
        results = repetitions(partial(judged, design, truth), seeds, "")
        given, advice = (Counter(each) for each in zip(*results, strict=True))
        right = advice[RIGHT[truth]] if truth in RIGHT else sum(advice[each] for each in NO_UPDATE)
        shares = [f"{count / len(seeds):.1%}" for count in (right, given["holds"], given["does-not-hold"])]
        print(f"| {design} | {truth} | {' | '.join(shares)} | {_listed(advice)} |", flush=True)


def _listed(counts):
    return "; ".join(f"{each} {count}" for each, count in counts.most_common())


@cache
def _objective_on_new_subjects(design, truth, text):
    model = load_model(parse_document(text, "model.yaml").content)
    engine = Engine(model, designs.cohort(design, truth, 10**6, NEW_SUBJECTS)[1])
    return integrate(place(engine, engine.parameters, 1), Precision(2, ((64, math.inf),))).objective.sum()


def gap_closed(design, truth, seed):
    """The share of the gap from the frozen model to the true one that the advised update closes, on new subjects."""
    frozen, data = designs.cohort(design, truth, seed)
    advised = Recipe(kind="refit", request=Targeting(), procedure=Refitting(), advised=AdviceTaken(by=[]))
    updated = repeat_update(advised, frozen, data, Request(seed=seed), laplace=bool(data.censored.any())) or frozen
    models = (frozen, updated, load_model(designs.model_content(design, truth)))
    before, after, true = (_objective_on_new_subjects(design, truth, model.to_yaml()) for model in models)
    return (before - after) / (before - true)


def gaps(names, seeds):
    """Two faults at once, and a covariate effect that the model states as zero."""
    print("| Design | Truth | Gap closed, mean | Cohorts with over half closed |\n|---|---|--:|--:|")
    cases = [*product(names, ("assay and noise", "clearance and spread")), *[("oral", "genotype")] * ("oral" in names)]
    for design, truth in cases:
        closed = np.array([gap_closed(design, truth, seed) for seed in seeds])
        print(f"| {design} | {truth} | {closed.mean():.0%} | {np.mean(closed > 0.5):.0%} |", flush=True)


def advice_with_wrong_levels(design, seed):
    model = load_model(designs.model_content(design))
    return _in_words(model, read_dataset(designs.with_wrong_levels(designs.table(design, "model", seed), seed), model))


def wrong_levels(names, seeds):
    """A true model, with one level in fifty wrong by a factor of three."""
    print("| Design | Advised to refit TVCL | Advice given |\n|---|--:|---|")
    for design in names:
        advice = [each for _, each in repetitions(partial(advice_with_wrong_levels, design), seeds, "")]
        share = np.mean(["TVCL" in each for each in advice])
        print(f"| {design} | {share:.1%} | {_listed(Counter(advice))} |", flush=True)


def offset_of(design, seed):
    (estimate,) = recalibrate(*designs.cohort(design, "assay", seed), RecalibrateSpec(seed=seed)).corrections
    return estimate.value, estimate.lower, estimate.upper


def offsets(names, seeds):
    """The estimate of an assay's bias."""
    print("| Design | Bias | 95% interval covers |\n|---|--:|--:|")
    true = math.log(designs.TRUTHS["assay"].assay)
    for design in names:
        estimate, lower, upper = np.array(repetitions(partial(offset_of, design), seeds, "")).T
        covers = np.mean((lower <= true) & (true <= upper))
        print(f"| {design} | {estimate.mean() - true:+.3f} | {covers:.1%} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (verdicts, gaps, wrong_levels, offsets)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--designs", nargs="+", default=designs.DESIGNS)
    parser.add_argument("--cohorts", type=int, default=200)
    options = parser.parse_args()
    for chosen in options.parts:
        parts[chosen](options.designs, range(FIRST_SEED, FIRST_SEED + options.cohorts))
