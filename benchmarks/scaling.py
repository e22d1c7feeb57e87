"""Time and memory of the main commands as cohorts grow and models get harder; workers; and the first run."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
from bench import ANY_OUTCOME, main, print_header, print_row
from timing import NLMEVAL, timed
from workloads import workload, workload_model

from nlmeval.base.documents import to_yaml

SEED = 2027
COMMANDS = {
    "check": "check model.yaml data.csv",
    "predict": "predict model.yaml data.csv",
    "predict --target map": "predict model.yaml data.csv --target map",
    "simulate --replicates 100": "simulate model.yaml data.csv --replicates 100 --observations-only --out new.parquet",
    "score-frozen": "score-frozen model.yaml data.csv --study whole",
    "compare (two models)": "compare model.yaml other.yaml data.csv --holdout 0.3",
    "recalibrate --estimator least-squares": "recalibrate model.yaml data.csv --estimator least-squares",
    "recalibrate": "recalibrate model.yaml data.csv",
    "refit --free all --estimator focei": "refit model.yaml data.csv --free all --estimator focei",
    "refit --free all": "refit model.yaml data.csv --free all --out updated.yaml",
    "evaluate": "evaluate updated.yaml data.csv",
    "report": "report --study whole",
    "status": "status",
    "verify": "verify",
}


def sizes(bench):
    counts, columns = bench.sizes(50, 1000, 10_000), []
    for n in counts:
        bench.prepare(workload_model("tdm"), workload("tdm", n, SEED))
        # An estimator that is a release's default would leave nothing to do for the command without it.
        runs = {name: bench.run(line, undo="--estimator" in line) for name, line in COMMANDS.items()}
        columns.append({name: bench.cell(each) for name, each in runs.items()})
    print_header("Subjects", *(f"{n:,}" for n in counts))
    for name in COMMANDS:
        print_row(f"`{name}`", *(column[name] for column in columns))


def examples(bench):
    bench.prepare(workload_model("tdm"), workload("tdm", 50, SEED))
    for folder in ("configs", "sample_data"):
        shutil.copytree(Path(__file__).parents[1] / folder, bench.inputs / folder)
    timed(NLMEVAL, "export", "model.yaml", "--to", "nonmem", "--out", "run.mod", cwd=bench.inputs)
    print_header("Command", "Time")
    for command in (
        "--help",
        "models",
        "import-nonmem run.mod --out imported.yaml",
        "run configs/phenobarbital/plan.yaml",
    ):
        print_row(f"`{command.partition(' --out')[0]}`", bench.cell(bench.run(command, ANY_OUTCOME)))


def hard_cases(n):
    """Models and designs; their levels are simulated afterwards."""
    model, table, rng = workload_model("tdm"), workload("tdm", n, SEED), np.random.default_rng(SEED)
    equations, effects = model["equations"], model["random_effects"]
    yield "plain", model, table
    doses = pl.DataFrame({"TIME": 12.0 * np.arange(2000), "AMT": 1000.0, "RATE": 500.0, "EVID": 1, "MDV": 1})
    levels = pl.DataFrame({"TIME": 120.0 * np.arange(200) + 11, "EVID": 0, "MDV": 0, "DV": 1.0})
    long = pl.concat([doses, levels], how="diagonal").sort("TIME").with_columns(ID=n + 1, WT=70.0, CRCL=90.0)
    yield "one with 2,000 doses and 200 levels", model, pl.concat([table, long], how="diagonal_relaxed")
    varying = {"covariates": {"WT": {}, "CRCL": {"changes": "measured"}}, "covariate_carry": "next"}
    yield (
        "covariates that change at every record",
        model | varying,
        table.with_columns(pl.col("CRCL") * rng.lognormal(0, 0.1, len(table))),
    )
    yield "steady state", model, table.with_columns(SS=(pl.col("TIME") == 0).cast(int), II=12 * (pl.col("TIME") == 0))
    kappa = {"random_effects": effects | {"kappa": {"variance": 0.03, "per": "OCC"}}, "covariate_carry": "previous"}
    yield (
        "four occasions",
        model | kappa | {"equations": equations + "CL = CL * exp(kappa)\n"},
        table.with_columns(OCC=pl.col("TIME") // 45),
    )
    more = {f"e{i}": {"variance": 0.02} for i in range(9)}
    lines = "".join(f"{name} = {name} * exp(e{i})\n" for i, name in enumerate(["CL", "V1", "Q"] * 3))
    yield "twelve random effects", model | {"random_effects": effects | more, "equations": equations + lines}, table
    binding = "50 * central / V1 * target - 0.5 * bound"
    odes = {
        "central": f"-CL / V1 * central - ({binding})",
        "target": f"10 - 0.1 * target - ({binding})",
        "bound": f"{binding} - 0.05 * bound",
    }
    stiff = {"structure": {"odes": odes, "initial": {"target": "100 * exp(eta_V2)"}}}
    yield "stiff target-mediated ODE", model | stiff, table


def models(bench):
    commands = ("predict --target map", "score-frozen")
    print_header("Case", "Subjects", *(f"`{name}`" for name in commands))
    for n in bench.sizes(100, 1000):
        for name, model, design in hard_cases(n):
            if "stiff" in name:
                design = design.filter(pl.col("ID") <= n // 10)
            bench.prepare(model, design)
            bench.simulate_levels()
            print_row(
                name, f"{design['ID'].n_unique():,}", *(bench.cell(bench.run(COMMANDS[each])) for each in commands)
            )


def workers(bench):
    print_header("Work", "One worker", "Two", "Gain")
    for name, n, command in (
        ("tdm", bench.size(5000), "score-frozen model.yaml data.csv"),
        ("mm", bench.size(500), "predict model.yaml data.csv --target posterior"),
        ("oral", bench.size(200), "refit model.yaml data.csv --free all --bootstrap 2000"),
    ):
        runs = []
        for count in (1, 2):
            bench.prepare(workload_model(name), workload(name, n, SEED))
            if "refit" in command:
                bench.run("score-frozen model.yaml data.csv --target typical")
            runs.append(bench.run(f"{command} --workers {count}"))
        label = command.replace(" model.yaml data.csv", "")
        gains = [f"{one.seconds / two.seconds:.2f}" for one, two in zip(*runs, strict=True)]
        print_row(f"`{label}`, {n:,} {name} subjects", *map(bench.cell, runs), " / ".join(gains))


def first_run(bench):
    print_header("Command", "Empty cache", "New model", "Warm")
    for name, command in (("tdm", "predict"), ("tdm", "score-frozen"), ("mm", "score-frozen")):
        model = workload_model(name)
        bench.prepare(model, workload(name, 50, SEED))
        (bench.inputs / "new.yaml").write_text(to_yaml(model | {"equations": model["equations"].replace("70", "71")}))
        runs = [
            bench.run(f"{command} {file}.yaml data.csv --study {study}", NLMEVAL_CACHE="cache")
            for file, study in (("model", "a"), ("new", "b"), ("new", "c"))
        ]
        print_row(f"`{command}`, 50 {name} subjects", *map(bench.cell, runs))


if __name__ == "__main__":
    main(__doc__, [first_run, sizes, examples, models, workers], compares_releases=True)
