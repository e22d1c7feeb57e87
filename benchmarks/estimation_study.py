"""The bias of a refit, and the coverage of its 95% intervals, on simulated cohorts that are hard for FOCEI.

    python benchmarks/estimation_study.py [--cohorts 200] [--estimator focei] [DESIGN ...]

No cohort is simulated by nlmeval itself. Each fit starts from 1.3 times the truth in what is free.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import monitoring
import numpy as np
import polars as pl
from workloads import workload, workload_model

from nlmeval.base.documents import parse_document
from nlmeval.base.executor import repetitions
from nlmeval.data.reader import read_dataset
from nlmeval.estimation.free import choose_free, frozen_values, with_values
from nlmeval.estimation.refit import FitFailure, intervals, refit
from nlmeval.model.definition import Model

START = 1.3
TROUGH_SD = 0.7
LIMIT = 11.5  # mg/L; a quarter of the levels are below it
LAG = 0.4  # h; among the first two samples
LAG_VARIANCE = 0.2


def monitoring_model():
    return parse_document(monitoring.MODEL_FILE, "model.yaml").content


def trough_model():
    content = monitoring_model()
    content["random_effects"]["eta_CL"]["sd"] = TROUGH_SD
    return content


def trough_cohort(seed):
    """200 patients, each with only the first trough."""
    truth = replace(monitoring.MODEL, sd_cl=TROUGH_SD)
    subjects = monitoring.simulate(seed, 200, monitoring.Design(peaks=False), truth)
    firsts = [monitoring.Subject(s.doses[:3], s.times[:1], s.levels[:1], s.censored[:1]) for s in subjects]
    return monitoring.as_csv(firsts)


def tdm_cohort(seed):
    return workload("tdm", 200, seed).write_csv()


def censored_cohort(seed):
    """100 patients whose doses and further levels follow from their troughs."""
    return monitoring.as_csv(monitoring.simulate(seed, 100, replace(monitoring.DESIGNS["both"], lloq=LIMIT)))


def lag_model():
    content = workload_model("oral")
    content["parameters"]["LAG"] = LAG
    content["random_effects"]["eta_LAG"] = {"variance": LAG_VARIANCE}
    return content | {"dosing": {"depot": {"lag": "LAG * exp(eta_LAG)"}}}


def lag_cohort(seed, subjects=100):
    """The oral workload's design, with levels drawn again for a lag that differs between patients."""
    table = workload("oral", subjects, seed)
    rng = np.random.default_rng(seed)
    factors = np.exp(rng.normal(0, np.sqrt([0.09, 0.04, 0.36, LAG_VARIANCE]), (subjects, 4)))
    cl, v, ka, lag = (factors * [2.8, 32, 1.5, LAG])[table["ID"].cast(pl.Int64).to_numpy() - 1].T
    size = table["WT"].to_numpy() / 70
    volume = v * size
    k = cl * size**0.75 / volume
    since = np.maximum(table["TIME"].to_numpy() - lag, 0)
    f = 320 * ka / (volume * (ka - k)) * (np.exp(-k * since) - np.exp(-ka * since))
    return table.with_columns(DV=rng.normal(f, np.hypot(0.15 * f, 0.1)) * (table["EVID"] == 0).to_numpy()).write_csv()


@dataclass(frozen=True)
class Design:
    model: Callable[[], dict]
    cohort: Callable[[int], str]
    free: tuple[str, ...] = ("all",)


DESIGNS = {
    "trough": Design(trough_model, trough_cohort, ("TVCL", "eta_CL")),  # one trough identifies no more
    "tdm": Design(partial(workload_model, "tdm"), tdm_cohort),
    "censored": Design(monitoring_model, censored_cohort),
    "lag": Design(lag_model, lag_cohort),
}


def fitted(design, estimator, seed):
    """The estimates and their intervals, and whether the objective was smooth; None if the fit failed."""
    truth = Model.from_content(design.model(), "model.yaml")
    free = choose_free(truth, design.free)
    start = Model.from_content(with_values(truth, free, START * frozen_values(truth, free)), "model.yaml")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        path.write_text(design.cohort(seed))
        data = read_dataset(path, start)
    try:
        fit = refit(start, data, design.free, estimator=estimator)
    except FitFailure:
        return None
    return fit.values, *intervals(start, fit, 0.95), fit.minimum.smooth


def report(name, estimator, cohorts):
    design = DESIGNS[name]
    results = [each for each in repetitions(partial(fitted, design, estimator), range(1, cohorts + 1), name) if each]
    values, lower, upper, smooth = map(np.array, zip(*results, strict=True))
    model = Model.from_content(design.model(), "model.yaml")
    free = choose_free(model, design.free)
    truth = frozen_values(model, free)
    errors = 100 * (values / truth - 1)
    # An estimate on a bound has no interval, and counts as a miss.
    coverage = 100 * ((lower <= truth) & (truth <= upper)).mean(axis=0)
    print(f"\n{name}, by {estimator}: {len(results)} of {cohorts} converged, and {smooth.sum()} were smooth\n")
    print("| Parameter | Mean bias, % | Its SE | Median bias, % | Coverage, % |\n|---|--:|--:|--:|--:|")
    for each, error, covered in zip(free, errors.T, coverage, strict=True):
        se = error.std(ddof=1) / len(error) ** 0.5
        print(f"| {each.name} | {error.mean():.1f} | {se:.1f} | {np.median(error):.1f} | {covered:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("designs", nargs="*", default=list(DESIGNS), help=", ".join(DESIGNS))
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--estimator", choices=("likelihood", "focei"), default="likelihood")
    arguments = parser.parse_args()
    for name in arguments.designs:
        report(name, arguments.estimator, arguments.cohorts)


if __name__ == "__main__":
    main()
