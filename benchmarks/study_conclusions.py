"""How often conclusions, criteria and rankings are wrong, on simulated monitoring cohorts.

    python study_conclusions.py MEASUREMENT [COHORTS [DESIGN...]]

Each measurement takes a design of designs.py and a number of cohorts, and gives a table of percentages. Those that fit
nothing score one large cohort, treat it as the population, and draw their cohorts from it.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import sys
from dataclasses import replace
from functools import cache, partial

import designs
import numpy as np
import polars as pl

from nlmeval.base.executor import repetitions, workers
from nlmeval.data.reader import read_dataset
from nlmeval.engine.core import Engine
from nlmeval.model.loading import load_model
from nlmeval.scoring.assessment import assess, one_step_ahead
from nlmeval.scoring.basis import log_score
from nlmeval.scoring.bootstrap import Resamples
from nlmeval.scoring.intervals import score_interval
from nlmeval.scoring.tables import Scorer
from nlmeval.specs.commands import EvaluateSpec, RecalibrateSpec
from nlmeval.specs.groups import Recalibrating, Refitting
from nlmeval.specs.recipe import Recipe
from nlmeval.specs.request import Request, Targeting
from nlmeval.updating.candidate import Candidate
from nlmeval.updating.conclusion import Trial, overall
from nlmeval.updating.folds import cross_validate, repeat_update, score_rows, trial_in_folds
from nlmeval.updating.recalibration import recalibrate
from nlmeval.updating.selection import Contest, rank

POPULATION = 2000  # subjects
SIZES = (5, 10, 15, 30, 100)
IN_FOLDS = EvaluateSpec(folds=5, target="posterior").replace(basis="one-step-ahead")


def variant(design, clearance=1.0, between=1.0, noise=1.0):
    """The design's model, with factors on its clearance and on its SDs."""
    content = designs.model_content(design)
    parameters = content["parameters"]
    parameters["TVCL"] *= clearance
    for name in parameters.keys() & {"prop_sd", "add_sd", "log_sd"}:
        parameters[name] *= noise
    for effect in content["random_effects"].values():
        effect["sd"] *= between
    return load_model(content)


@cache
def population(design, truth="model"):
    return designs.cohort(design, truth, 10**6, POPULATION)[1]


def ahead(model, data):
    """The terms of each level, one step ahead."""
    return one_step_ahead(Engine(model, data), Request()).primary_rows.frame().select(pl.exclude("^stratum .*$"))


@cache
def variant_ahead(design, **factors):
    return ahead(variant(design, **factors), population(design))


@cache
def scorer_of(n):
    return Scorer.of(tuple(map(str, range(n))), "tapered", 0.95, seed=1)


def mean_log_score(frame):
    return np.average(frame["log_score"], weights=frame["taper"])


def small_cohorts(frames, n, cohorts):
    """Draw subjects with replacement from frames of the same rows, and name them as `scorer_of` does."""
    rng = np.random.default_rng(n)
    rows_of = frames[0].with_row_index().group_by("id", maintain_order=True).agg("index")["index"]
    for _ in range(cohorts):
        drawn = rows_of.gather(rng.integers(len(rows_of), size=n))
        rows = drawn.explode()
        ids = pl.Series(np.repeat(np.arange(n), drawn.list.len())).cast(pl.String)
        yield [frame[rows].with_columns(id=ids, line=np.arange(len(rows))) for frame in frames]


def percent(flags):
    return round(100 * float(np.mean(flags)), 1)


def false_criteria(design, cohorts, sizes=SIZES[:3]):
    """How often `metric >= limit` and `metric <= limit` pass, with the limit just beyond the population's value."""
    data = population(design)
    request = Request(target=["typical", "posterior"])
    assessment = assess(Engine(variant(design), data), request, expected=False, levels_only=True)
    everyone = Scorer(data.ids, Resamples.draw(data.n_subjects, 1, 1), "tapered", 0.95)
    table = []
    for target, rows in assessment.rows.items():
        frame = rows.frame().select(pl.exclude("^stratum .*$"))
        (true,) = everyone.score(frame).values()
        for n in sizes:
            ends = {metric: [] for metric in true}
            for (cohort,) in small_cohorts([frame], n, cohorts):
                (scores,) = scorer_of(n).score(cohort).values()
                for metric, score in scores.items():
                    ends[metric].append(score_interval(metric, score, 0.95))
            for metric, pairs in ends.items():
                lower, upper = np.array(pairs).T
                limit = true[metric].estimate
                table.append((target, metric, n, percent(lower > limit), percent(upper < limit)))
    return pl.DataFrame(table, ["target", "metric", "subjects", "false >=", "false <="], orient="row")


def tied(frame, other):
    """Shift a model's log scores so that, in the population, it is exactly as good as another."""
    return frame.with_columns(pl.col("log_score") + mean_log_score(other) - mean_log_score(frame))


def _better_by_size(frozen, updated, cohorts, sizes):
    shares = {}
    for n in sizes:
        trials = (Trial(*frames, "log_score") for frames in small_cohorts([frozen, updated], n, cohorts))
        shares[f"better, {n}"] = percent([overall(each.changes(scorer_of(n)).values()) == "better" for each in trials])
    return shares


def useless_updates(design, cohorts, sizes=SIZES):
    """How often a fixed update that gains nothing is `better`, by the number of held-out subjects."""
    true = variant_ahead(design)
    wide = variant_ahead(design, between=1.3, noise=1.3)
    narrow = variant_ahead(design, between=0.8, noise=0.8)
    pairs = {
        "true, SDs × 0.92": (true, variant_ahead(design, between=0.92, noise=0.92)),
        "true, SDs × 0.8": (true, narrow),
        "true, clearance × 1.1": (true, variant_ahead(design, clearance=1.1)),
        "too wide, as much too narrow": (wide, tied(narrow, wide)),
    }
    return pl.DataFrame(
        {"frozen, update": name, **_better_by_size(*frames, cohorts, sizes)} for name, frames in pairs.items()
    )


def power(design, cohorts, sizes=(15, 30, 100)):
    """How often the exact correction of a real fault is `better`, by the number of held-out subjects."""
    table = []
    for truth in ("assay", "clearance", "noise"):
        data = population(design, truth)
        corrected = load_model(designs.model_content(design, truth))
        frames = [ahead(model, data) for model in (variant(design), corrected)]
        table.append({"fault": truth, **_better_by_size(*frames, cohorts, sizes)})
    return pl.DataFrame(table)


def best_sets(frames, n, cohorts):
    """Say, for each cohort and each model, whether it is in the best set."""
    found = []
    for cohort in small_cohorts(frames, n, cohorts):
        scores = {str(position): log_score(scorer_of(n), frame) for position, frame in enumerate(cohort)}
        standings = sorted(rank(scores, "log_score", 0.95), key=lambda standing: int(standing.model))
        found.append([standing.in_best_set for standing in standings])
    return np.array(found)


def best_set(design, cohorts, sizes=SIZES):
    """How often the true model is in the best set, wrong ones are, and one of six tied models is not."""
    true = variant_ahead(design)
    near = [variant_ahead(design, clearance=factor) for factor in (1.1, 0.9)]
    near += [variant_ahead(design, between=factor, noise=factor) for factor in (0.8, 0.92, 1.3)]
    wrong = [variant_ahead(design, clearance=2.0), variant_ahead(design, noise=0.5)]
    table = []
    for n in sizes:
        in_set = best_sets([true, *near, *wrong], n, cohorts)
        among_tied = best_sets([true, *(tied(frame, true) for frame in near)], n, cohorts)
        row = {
            "subjects": n,
            "true in the set": percent(in_set[:, 0]),
            "clearance × 2 in it": percent(in_set[:, -2]),
            "noise × 0.5 in it": percent(in_set[:, -1]),
            "a tied model left out": percent(~among_tied.all(axis=1)),
        }
        table.append(row)
    return pl.DataFrame(table)


def rich_subject(rng, subject, clearance=1.0, assay=1.0):
    """The records of a subject with 200 levels, from the model of monitoring.py with these factors."""
    doses = pl.DataFrame({"ID": subject, "TIME": 12.0 * np.arange(200), "AMT": 1000.0, "DUR": 1.0})
    times = 12.0 * np.arange(200) + rng.uniform(1.5, 11.9, 200)
    cl, volume = np.array([4 * clearance, 50]) * np.exp(np.array([0.35, 0.25]) * rng.normal(size=2))
    means = designs.monitoring.concentration(doses["AMT"].to_numpy(), times, cl, volume)
    values = assay * (means + np.hypot(1, 0.15 * means) * rng.normal(size=200))
    return pl.concat([doses, pl.DataFrame({"ID": subject, "TIME": times, "DV": values})], how="diagonal").sort("TIME")


def one_rich_subject(design, cohorts):
    """How often the winner changes when one of 31 subjects has 200 levels, all with the wrong model's clearance.

    The design must be one of monitoring.py.
    """
    true = variant(design)
    wrong = variant(design, clearance=1.4)
    frames = [variant_ahead(design), variant_ahead(design, clearance=1.4)]
    rng = np.random.default_rng(0)
    winners = []
    for cohort in small_cohorts(frames, 30, cohorts):
        data = read_dataset(rich_subject(rng, 30, clearance=1.4), true)
        rich = [ahead(model, data).with_columns(pl.col("line") + 1000) for model in (true, wrong)]
        joined = [pl.concat(pair) for pair in zip(cohort, rich, strict=True)]
        kept = np.column_stack([np.ones(31, bool), np.arange(31) < 30])
        contest = Contest.of(dict(zip(("true", "wrong"), joined, strict=True)), "log_score")
        winners.append(contest.winners(scorer_of(31), kept))
    with_rich, without = np.array(winners).T
    row = {"winner changes": percent(with_rich != without), "true model wins": percent(with_rich.astype(str) == "true")}
    return pl.DataFrame([row])


def _offsets_with_and_without(design, seed):
    model = variant(design)
    others = designs.table(design, "model", seed, 30)
    rich = rich_subject(np.random.default_rng(seed), 1000, assay=2.0)
    tables = (pl.concat([others, rich], how="diagonal_relaxed"), others)
    return [recalibrate(model, read_dataset(each, model), RecalibrateSpec()).corrections[0] for each in tables]


def rich_subject_offset(design, cohorts):
    """How far a true model's offset moves when one of 31 subjects has 200 levels, all twice as high as they should be.

    The design must be one of monitoring.py.
    """
    found = [_offsets_with_and_without(design, seed) for seed in range(cohorts)]
    shifts = np.array([with_rich.value - without.value for with_rich, without in found])
    row = {
        "mean shift": shifts.mean().round(3),
        "largest": np.abs(shifts).max().round(3),
        "interval holds 0": percent([with_rich.lower <= 0 <= with_rich.upper for with_rich, _ in found]),
        "without that subject": percent([without.lower <= 0 <= without.upper for _, without in found]),
    }
    return pl.DataFrame([row])


def recipe_of(update):
    """`update` is a method of recalibration, or else the parameters to refit."""
    if update.split("+")[0] in ("offset", "slope", "dispersion"):
        procedure = Recalibrating(method=update, estimator="likelihood")
        return Recipe(kind="recalibration", request=Targeting(), procedure=procedure, weight="tapered")
    return Recipe(kind="refit", request=Targeting(), procedure=Refitting(free=update), weight="tapered")


def _updated(recipe, model, data):
    return repeat_update(recipe, model, data, IN_FOLDS, laplace=bool(data.censored.any()))


def _change(trial, data):
    (change,) = trial.changes(Scorer.of(data.ids, "tapered", 0.95, IN_FOLDS.seed)).values()
    return change


def _held_out_conclusion(design, truth, update, n_used, n_tested, seed):
    model, data = designs.cohort(design, truth, seed, n_used + n_tested)
    updated = _updated(recipe_of(update), model, data.take(np.arange(n_used)))
    tested = data.take(np.arange(n_used, n_used + n_tested))
    return _change(Trial(ahead(model, tested), ahead(updated, tested), "log_score"), tested).conclusion


def held_out(design, cohorts, truth="model", updates=("offset", "dispersion", "TVCL"), n_used=70, n_tested=30):
    """How often an update that was estimated on some subjects is `better` on others. By default the model is true."""
    table = []
    for update in updates:
        task = partial(_held_out_conclusion, design, truth, update, n_used, n_tested)
        conclusions = np.array(repetitions(task, range(cohorts), "cohorts"))
        table.append({"truth": truth, "update": update, "better": percent(conclusions == "better")})
    return pl.DataFrame(table)


def _in_folds(design, truth, update, n, n_new, seed):
    """One cohort's conclusion, its interval with and without the allowance for folds, and the update's real change."""
    model, data = designs.cohort(design, truth, seed, n)
    recipe = recipe_of(update)
    updated = _updated(recipe, model, data)
    results = cross_validate([Candidate(model, data)], recipe, IN_FOLDS, np.arange(n))
    trial = trial_in_folds(results, score_rows(Candidate(updated, data), IN_FOLDS), IN_FOLDS)
    real = np.nan
    if n_new:
        new = population(design, truth).take(np.arange(n_new))
        real = mean_log_score(ahead(updated, new)) - _frozen_score(design, truth, n_new)
    return _change(trial, data), _change(replace(trial, folds=None), data), real


@cache
def _frozen_score(design, truth, n_new):
    return mean_log_score(ahead(variant(design), population(design, truth).take(np.arange(n_new))))


def folds(design, cohorts, truth="model", updates=("offset+dispersion",), n=100, n_new=POPULATION):
    """How often five folds conclude `better`, and their interval holds the update's change on `n_new` other subjects.

    Scoring those is most of the cost; with `n_new=0` only the conclusions are counted.
    """
    table = []
    for update in updates:
        found = repetitions(partial(_in_folds, design, truth, update, n, n_new), range(cohorts), "cohorts")
        row = {"truth": truth, "update": update, "subjects": n}
        row["better"] = percent([change.conclusion == "better" for change, _, _ in found])
        if n_new:
            row["covers"] = percent([change.lower <= real <= change.upper for change, _, real in found])
            row["without the allowance"] = percent([plain.lower <= real <= plain.upper for _, plain, real in found])
        table.append(row)
    return pl.DataFrame(table)


def small_folds(design, cohorts):
    """How often five folds of a few subjects call a true model's dispersion update `better`."""
    return pl.concat(folds(design, cohorts, updates=("dispersion",), n=n, n_new=0) for n in SIZES[:3])


MEASUREMENTS = (
    false_criteria,
    useless_updates,
    power,
    best_set,
    one_rich_subject,
    rich_subject_offset,
    held_out,
    folds,
    small_folds,
)

if __name__ == "__main__":
    name, *rest = sys.argv[1:]
    measurement = {each.__name__: each for each in MEASUREMENTS}[name]
    pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_formatting="MARKDOWN", tbl_hide_column_data_types=True, tbl_width_chars=200)
    for design in rest[1:] or designs.DESIGNS:
        with workers(1):
            print(design, measurement(design, int(rest[0]) if rest else 200), sep="\n")
