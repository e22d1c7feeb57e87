"""How a least-squares offset, a prior and the evidence labels behave on the simulated workloads."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import runpy
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from workloads import load_workload, scaled, workload_model

from nlmeval.base.errors import NumericalError
from nlmeval.base.executor import repetitions
from nlmeval.data.reader import read_dataset
from nlmeval.engine.core import Engine
from nlmeval.estimation.free import with_values
from nlmeval.estimation.refit import refit
from nlmeval.model.definition import Model
from nlmeval.model.loading import built_in_models, load_model
from nlmeval.prediction.simulation import measure
from nlmeval.prediction.targets import predict
from nlmeval.scoring.calibration import calibrate
from nlmeval.scoring.level_rows import level_rows
from nlmeval.scoring.rows import Rows
from nlmeval.specs.commands import EvaluateSpec
from nlmeval.specs.groups import Refitting
from nlmeval.specs.recipe import Recipe
from nlmeval.specs.request import Request, Targeting
from nlmeval.updating.candidate import Candidate
from nlmeval.updating.folds import cross_validate

ROOT = Path(__file__).parents[1]


@cache
def designs(name):
    with tempfile.TemporaryDirectory() as folder:
        return load_workload(Path(folder), name, 2000, 77)


def changed(name, **factors):
    content = workload_model(name)
    if factors.pop("variances", None):
        factors |= dict.fromkeys(("prop_sd", "add_sd"), 2**0.5)
        content["random_effects"] = scaled(content, lambda: 2)["random_effects"]
    content["parameters"] = {key: value * factors.get(key, 1) for key, value in content["parameters"].items()}
    return Model.from_content(content, name)


def cohort(name, n, seed, factor=1.0, **changes):
    """New levels on n designs drawn from the workload; as there, a level that is not positive is drawn again."""
    rng, pool = np.random.default_rng(seed), designs(name)[1]
    data = replace(pool.take(rng.integers(pool.n_subjects, size=n)), ids=tuple(map(str, range(n))))
    engine = Engine(changed(name, **changes), data)
    jobs = engine.subject_jobs(wanted=data.is_level)
    solution, values = engine.at_points(jobs, rng.normal(size=3 * n)), np.zeros((len(jobs.wanted), 1))
    while (again := values <= 0).any():
        values[again] = measure(solution.mean, solution.sd, engine.lognormal[jobs.wanted], rng)[again]
    levels = data.level.copy()
    levels[jobs.wanted] = factor * values[:, 0]
    return replace(data, level=levels, line=np.arange(len(levels)))


def typical_rows(name, data):
    levels = np.flatnonzero(data.is_level)
    prediction = Engine(designs(name)[0], data).typical().mean[levels]
    return Rows(data, levels, prediction, prediction)


def mean_by_subject(rows, values):
    return np.mean(np.bincount(rows.subject, values) / np.bincount(rows.subject))


def censored_offsets(name, seed):
    data = cohort(name, 100, [3, seed], factor=1.25)
    limit = np.nanquantile(data.level, 0.3)
    below = data.level < limit
    versions = (
        data,
        replace(data, level=np.where(below, limit, data.level), censored=below),
        replace(data, level=np.where(below, np.nan, data.level)),
    )
    return [calibrate(typical_rows(name, each), "offset", "subject").estimates["offset"].value for each in versions]


def censoring():
    print("| Design | Mean error of the offset | Within 0.05 | Mean error if dropped | Closer than dropping |")
    print("|---|--:|--:|--:|--:|")
    for name in ("oral", "tdm"):
        found = np.array([censored_offsets(name, seed) for seed in range(200)])
        kept, dropped = (found[:, 1:] - found[:, :1]).T
        within, closer = np.mean(abs(kept) < 0.05), np.mean(abs(kept) < abs(dropped))
        print(f"| {name} | {kept.mean():+.3f} | {within:.1%} | {dropped.mean():+.3f} | {closer:.1%} |")


def scores_of(model, data):
    """The RMS log residual and the log score of the typical target."""
    engine = Engine(model, data)
    rows = level_rows(engine, predict(engine, Request(), distributions=True)[0])
    terms = rows.terms()
    return mean_by_subject(rows, terms["r^2"][:, 0]) ** 0.5, mean_by_subject(rows, terms["log_score"][:, 0])


def updated(model, data, width=None):
    try:
        fit = refit(model, data, ("all",), width=width, estimator="focei")
    except NumericalError:
        return model
    return Model.from_content(with_values(model, fit.free, fit.values), "updated")


def with_and_without_prior(name, seed):
    model, (small, held_out) = designs(name)[0], (cohort(name, n, [5, seed, n], TVCL=1.2) for n in (15, 100))
    return [scores_of(each, held_out) for each in (model, updated(model, small), updated(model, small, 0.2))]


def prior():
    print("| Design | Model | Held-out RMS log residual | Held-out log score |\n|---|---|--:|--:|")
    for name in ("oral", "tdm"):
        means = np.mean(repetitions(partial(with_and_without_prior, name), range(200), "cohorts"), axis=0)
        for label, (error, score) in zip(("frozen", "refit", "refit, `--prior-width 0.2`"), means, strict=True):
            print(f"| {name} | {label} | {error:.3f} | {score:.3f} |", flush=True)


def apparent_gains(seed):
    model, (used, held_out) = designs("oral")[0], (cohort("oral", 20, [6, seed, part]) for part in (0, 1))
    new = updated(model, used)
    recipe = Recipe(kind="refit", request=Targeting(), procedure=Refitting(free="all", estimator="focei"))
    gains = [scores_of(new, data)[1] - scores_of(model, data)[1] for data in (used, held_out)]
    folds = cross_validate([Candidate(model, used)], recipe, EvaluateSpec(seed=seed, folds=5), np.arange(20))
    in_folds = [
        each.updated.frames["typical"]["log_score"] - each.frozen.frames["typical"]["log_score"] for each in folds
    ]
    return [*gains, np.concatenate(in_folds).mean()]


def optimism():
    from matplotlib.figure import Figure

    changes = np.array(repetitions(apparent_gains, range(200), "cohorts"))
    figure = Figure((8, 2.9), layout="constrained")
    axes, rng = figure.subplots(), np.random.default_rng(0)
    print("| Evidence | Change in log score | SE | Cohorts in which it looks better |\n|---|--:|--:|--:|")
    labels = ("post_update_fit", "held_out", "cross_validated")
    for position, (label, values, colour) in enumerate(
        zip(labels, changes.T, ("#D55E00", "#009E73", "#0072B2"), strict=True)
    ):
        se = values.std() / len(values) ** 0.5
        print(f"| `{label}` | {values.mean():+.3f} | {se:.3f} | {np.mean(values < 0):.0%} |")
        axes.plot(values, position + rng.uniform(-0.25, 0.25, len(values)), ".", color=colour, alpha=0.45)
        axes.plot([values.mean()] * 2, [position - 0.38, position + 0.38], color="black", linewidth=2)
    axes.axvline(0, color="grey", linewidth=1)
    axes.set(
        yticks=range(3),
        yticklabels=labels,
        ylim=(2.6, -0.6),
        xlabel="Log score, refitted minus frozen (below 0 looks better)",
    )
    axes.set_title(
        "Refitting a correct model to 20 subjects: 200 simulated cohorts and their mean", loc="left", fontsize=11
    )
    axes.spines[["top", "right"]].set_visible(False)
    (ROOT / "docs/images").mkdir(exist_ok=True)
    figure.savefig(ROOT / "docs/images/optimism.png", dpi=150)


def log_scores(truth):
    make_cohort = runpy.run_path(str(ROOT / "configs/vancomycin/make_cohort.py"))["cohort"]
    with tempfile.TemporaryDirectory() as folder:
        make_cohort(load_model(truth), seed=5).write_csv(path := Path(folder, "cohort.csv"))
        scores = {}
        for name in (name for name in built_in_models() if name.startswith("vancomycin")):
            engine = Engine(model := load_model(name), read_dataset(path, model))
            forecasts = predict(engine, Request(target=["typical", "posterior"]), distributions=True)
            rows = [level_rows(engine, forecast) for forecast in forecasts]
            scores[name] = [mean_by_subject(each, each.terms()["log_score"][:, 0]) for each in rows]
    return scores


def selection():
    print("| Simulated from | First by log score, typical | First by log score, posterior |\n|---|---|---|")
    truths = [name for name in built_in_models() if name.startswith("vancomycin")]
    for truth, scores in zip(truths, repetitions(log_scores, truths, "cohorts"), strict=True):
        print(f"| {truth} | " + " | ".join(min(scores, key=lambda name, k=k: scores[name][k]) for k in (0, 1)) + " |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (censoring, prior, optimism, selection)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for chosen in parser.parse_args().parts:
        print(f"\n## {chosen}\n", flush=True)
        parts[chosen]()
