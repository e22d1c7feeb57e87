"""Whether intervals and verdicts hold when people are readmitted, on simulated cohorts of a true model.

    python readmissions.py COHORTS PEOPLE [CASE...]

Each person has one to four titrated courses, with the same random effects in all of them. The cases are:

    episodes    each course starts on a usual dose, and has an EPISODE
    resumed     likewise, but a later course starts on the dose that the one before ended with
    strangers   the courses of `episodes` under IDs of their own, as if nobody had been there before
"""

import sys
from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta

import monitoring
import numpy as np
import polars as pl

from nlmeval.analyses.model_scores import score_model
from nlmeval.analyses.scores import score_table, scorer_for
from nlmeval.base.documents import parse_document
from nlmeval.base.executor import workers
from nlmeval.data.reader import read_dataset
from nlmeval.engine.core import Engine
from nlmeval.estimation.refit import intervals, refit
from nlmeval.model.definition import Model
from nlmeval.specs.commands import RecalibrateSpec, ScoreSpec
from nlmeval.updating.recalibration import recalibrate
from nlmeval.verdict.judgement import judge

CASES = ("episodes", "resumed", "strangers")
FIRST_ADMISSION = datetime(2024, 1, 8, 8)
DAYS_BETWEEN_ADMISSIONS = 90
POPULATION = 3000  # people, from whom a score's true value is taken
SCORE = ["target", "stratum", "metric"]


def simulate(seed, n_people, resumes=False, truth=monitoring.MODEL):
    """Give a table with dates, in which a creatinine that no model reads comes before each course's first dose."""
    rng = np.random.default_rng(seed)
    rows = []
    for person in range(1, n_people + 1):
        cl = truth.cl * np.exp(truth.sd_cl * rng.normal())
        v = truth.v * np.exp(truth.sd_v * rng.normal())
        own = replace(truth, cl=cl, v=v, sd_cl=0.0, sd_v=0.0)
        first_dose = None
        for episode in range(1, rng.integers(1, 5) + 1):
            course = monitoring.simulate_subject(rng, monitoring.DESIGNS["both"], own, first_dose)
            first_dose = course.doses[-1] if resumes else None
            records = [(-round(rng.uniform(1, 40)), None, None, None, round(rng.uniform(0.6, 1.4), 2))]
            records += [(12.0 * k, dose, 1.0, None, None) for k, dose in enumerate(course.doses)]
            records += [
                (time, None, None, level, None) for time, level in zip(course.times, course.levels, strict=True)
            ]
            begins = FIRST_ADMISSION + timedelta(days=person + DAYS_BETWEEN_ADMISSIONS * (episode - 1))
            for hours, *values in sorted(records, key=lambda record: record[0]):
                rows.append((person, episode, begins + timedelta(seconds=round(3600 * hours)), *values))
    schema = {"ID": int, "EPISODE": int, "TIME": pl.Datetime} | dict.fromkeys(("AMT", "DUR", "DV", "SCR"), float)
    return pl.DataFrame(rows, schema, orient="row")


def as_strangers(table):
    return table.with_columns(ID=10 * pl.col("ID") + pl.col("EPISODE")).drop("EPISODE")


def read(model, case, seed, n_people):
    table = simulate(seed, n_people, resumes=case == "resumed")
    return read_dataset(as_strangers(table) if case == "strangers" else table, model)


def scores(model, data, seed):
    spec = ScoreSpec(seed=seed)
    scorer = scorer_for(data, spec)
    _, rows = score_model(Engine(model, data), spec, scorer)
    found = {target: scorer.score(frame) for target, frame in rows.scored.frames.items()}
    return score_table(scorer, found, model.endpoints, rows.expected).fill_nan(None)


def one_cohort(model, data, seed, true_scores):
    """Give, for each thing that is measured, whether or how often it held in this cohort."""
    table = scores(model, data, seed).join(true_scores, on=SCORE)
    # Relative errors have no finite mean, since a level may be next to zero.
    bounded = table.filter(~pl.col("metric").is_in(["relative_bias", "relative_rmse", "mape"]), stratum="all")
    covers = pl.col("truth").is_between("lower", "upper")
    in_range = pl.col("estimate").is_between("expected_lower", "expected_upper")
    typical_bias = bounded.filter(target="typical", metric="bias")
    first_levels = table.filter(stratum="n_used=0")
    (offset,) = recalibrate(model, data, RecalibrateSpec(method="offset", seed=seed).for_model(model)).corrections
    lower, upper = intervals(model, refit(model, data, ("TVCL",), seed=seed), 0.95)
    judgement = judge(Engine(model, data), (), ScoreSpec().margin, seed)
    return {
        "Scores covered": bounded.select(covers.mean()).item(),
        "Typical bias covered": typical_bias.select(covers.mean()).item(),
        "In expected range": table.select(in_range.mean()).item(),
        "First levels in range": first_levels.select(in_range.mean()).item(),
        "Offset covered": offset.lower <= 0 <= offset.upper,
        "TVCL covered": lower[0] <= monitoring.MODEL.cl <= upper[0],
        "`does-not-hold`": judgement.verdict == "does-not-hold",
        "Left alone": judgement.advice in ("none", "inconclusive"),
        "`holds`": judgement.verdict == "holds",
    }


def main(n_cohorts, n_people, cases):
    model = Model.from_document(parse_document(monitoring.MODEL_FILE, "model.yaml"))
    for position, case in enumerate(cases):
        true_scores = scores(model, read(model, case, 0, POPULATION), 0).select(*SCORE, truth="estimate")
        held = defaultdict(list)
        for seed in range(1, n_cohorts + 1):
            for name, value in one_cohort(model, read(model, case, seed, n_people), seed, true_scores).items():
                held[name].append(np.nan if value is None else value)
        if not position:
            print(f"| Case | {' | '.join(held)} |\n|---|{'--:|' * len(held)}")
        print(f"| {case} | {' | '.join(f'{np.nanmean(values):.1%}' for values in held.values())} |", flush=True)


if __name__ == "__main__":
    with workers(1):
        main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:] or CASES)
