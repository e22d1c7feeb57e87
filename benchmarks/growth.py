"""Whether time grows in proportion to subjects, to levels and to models.

A command's start-up is the same at any size, so growth is linear where each further unit costs the same.
"""

from itertools import pairwise

import numpy as np
import polars as pl
from bench import main, print_header, print_row
from many_models import write_study
from scaling import COMMANDS, SEED
from workloads import workload, workload_model

FORECASTING = ("predict --target map", "score-frozen")


def further_costs(bench, counts, runs):
    """Give the seconds that each further unit took, from each count to the next."""
    seconds = [bench.seconds(ours) for ours, *_ in runs]
    return [(b - a) / max(n - m, 1) for (m, a), (n, b) in pairwise(zip(counts, seconds, strict=True))]


def troughs(n_subjects, n_levels):
    """A design with a level before each of a subject's further doses."""
    hours = 12.0 * np.arange(n_levels)
    doses = pl.DataFrame({"TIME": hours, "AMT": 1000.0, "RATE": 500.0, "EVID": 1, "MDV": 1})
    levels = pl.DataFrame({"TIME": hours + 11, "EVID": 0, "MDV": 0, "DV": 1.0})
    people = workload("tdm", n_subjects, SEED).select("ID", "WT", "CRCL").unique()
    return people.join(pl.concat([doses, levels], how="diagonal"), how="cross").sort("ID", "TIME")


def forecasts(bench, cohorts):
    """Time each command on each cohort, which is given once its files are written."""
    columns = [[bench.run(COMMANDS[name]) for name in FORECASTING] for _ in cohorts]
    return dict(zip(FORECASTING, zip(*columns, strict=True), strict=True))


def monitored(bench, shapes):
    for n_subjects, n_levels in shapes:
        bench.prepare(workload_model("tdm"), troughs(n_subjects, n_levels))
        yield bench.simulate_levels()


def print_growth(bench, title, unit, counts, runs):
    print_header(title, *(f"{n:,}" for n in counts), f"Each further {unit}, ms")
    for name, own in runs.items():
        costs = ", then ".join(f"{1000 * each:.2f}" for each in further_costs(bench, counts, own))
        print_row(f"`{name}`", *map(bench.cell, own), costs)


def subjects(bench):
    counts = bench.sizes(1000, 10_000, 100_000)
    cohorts = (bench.prepare(workload_model("tdm"), workload("tdm", n, SEED)) for n in counts)
    print_growth(bench, "Subjects", "subject", counts, forecasts(bench, cohorts))


def same_levels(bench):
    total = bench.size(3000)
    counts = [min(n, total // 3) for n in (10, 100, 1000)]
    runs = forecasts(bench, monitored(bench, [(total // n, n) for n in counts]))
    print_header(f"{total:,} levels, of which a subject has", *(f"{n:,}" for n in counts), "Last over first")
    for name, own in runs.items():
        print_row(f"`{name}`", *map(bench.cell, own), f"{bench.seconds(own[-1][0]) / bench.seconds(own[0][0]):.2f}")


def more_levels(bench):
    n_subjects, counts = bench.size(100), (10, 40, 160)
    runs = forecasts(bench, monitored(bench, [(n_subjects, n) for n in counts]))
    print_growth(bench, f"Levels of {n_subjects} subjects", "level", [n_subjects * n for n in counts], runs)


def models(bench):
    counts, patients, runs = (2, 20, 60), bench.size(1000), []
    for n in counts:
        bench.clear()
        write_study(bench.inputs, n, patients, SEED)
        runs.append(bench.run("compare models data.csv"))
    first = min((bench.inputs / "models").iterdir()).name
    score = bench.run(f"score-frozen models/{first} data.csv --study alone")
    costs = further_costs(bench, counts, runs)
    print_header(f"Models, on {patients:,} patients", *map(str, counts), "Each further model, s", "Of a default score")
    print_row(
        "`compare`",
        *map(bench.cell, runs),
        ", then ".join(f"{each:.2f}" for each in costs),
        ", then ".join(f"{each / bench.seconds(score[0]):.2f}" for each in costs),
    )
    print(f"\nThe default `score-frozen` of the first model: {bench.cell(score)}.")


if __name__ == "__main__":
    main(__doc__, [same_levels, more_levels, models, subjects])
