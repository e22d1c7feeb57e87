"""Time and memory of every command as cohorts grow and models get harder; workers; and the first run."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import NLMEVAL, timed
from workloads import scaled, workload, workload_model

from nlmeval.base.documents import to_yaml

SEED = 2027
COMMANDS = {
    "check": "check model.yaml data.csv",
    "predict": "predict model.yaml data.csv",
    "predict --target map": "predict model.yaml data.csv --target map",
    "simulate --replicates 100": "simulate model.yaml data.csv --replicates 100 --observations-only --out new.parquet",
    "score-frozen": "score-frozen model.yaml data.csv --study whole",
    "compare (two models)": "compare model.yaml other.yaml data.csv --holdout 0.3",
    "recalibrate": "recalibrate model.yaml data.csv",
    "refit --free all": "refit model.yaml data.csv --free all --out updated.yaml",
    "evaluate": "evaluate updated.yaml data.csv",
    "report": "report --study whole",
    "status": "status",
    "verify": "verify",
}
ON_THE_LARGEST = ("predict", "predict --target map", "score-frozen")


def run(folder, command, **environment):
    return timed(NLMEVAL, *command.split(), cwd=folder, env=os.environ | environment)


def cell(timing):
    return f"{timing.seconds:.1f} s, {timing.megabytes:,.0f} MB"


def prepare(folder, model, table):
    shutil.rmtree(folder)
    folder.mkdir()
    (folder / "model.yaml").write_text(to_yaml(model))
    (folder / "other.yaml").write_text(to_yaml(scaled(model, lambda: 1.1) | {"name": "other"}))
    table.write_csv(folder / "data.csv")


def sizes(folder):
    counts, columns = (50, 1000, 10_000, 100_000), []
    for n in counts:
        prepare(folder, workload_model("tdm"), workload("tdm", n, SEED))
        chosen = {name: line for name, line in COMMANDS.items() if n < 100_000 or name in ON_THE_LARGEST}
        columns.append({name: cell(run(folder, line)) for name, line in chosen.items()})
    print(f"| Subjects | {' | '.join(f'{n:,}' for n in counts)} |\n|---|{'--:|' * len(counts)}")
    for name in COMMANDS:
        print(f"| `{name}` | {' | '.join(column.get(name, '') for column in columns)} |", flush=True)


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


def models(folder):
    commands = ("predict --target map", "score-frozen")
    print(f"| Case | Subjects | {' | '.join(f'`{name}`' for name in commands)} |\n|---|--:|--:|--:|")
    for n in (100, 1000):
        for name, model, design in hard_cases(n):
            if "stiff" in name:
                design = design.filter(pl.col("ID") <= n // 10)
            prepare(folder, model, design)
            run(folder, "simulate model.yaml data.csv --out data2.csv")
            (folder / "data2.csv").replace(folder / "data.csv")
            timings = [cell(run(folder, COMMANDS[command])) for command in commands]
            print(f"| {name} | {design['ID'].n_unique():,} | {' | '.join(timings)} |", flush=True)


def workers(folder):
    print("| Work | One worker, s | Two, s | Gain |\n|---|--:|--:|--:|")
    for name, n, command in (
        ("tdm", 5000, "score-frozen model.yaml data.csv"),
        ("mm", 500, "predict model.yaml data.csv --target posterior"),
        ("oral", 200, "refit model.yaml data.csv --free all --bootstrap 2000"),
    ):
        seconds = []
        for count in (1, 2):
            prepare(folder, workload_model(name), workload(name, n, SEED))
            run(folder, "score-frozen model.yaml data.csv --target typical" if "refit" in command else "models")
            seconds.append(run(folder, f"{command} --workers {count}").seconds)
        label = command.replace(" model.yaml data.csv", "")
        one, two = seconds
        print(f"| `{label}`, {n:,} {name} subjects | {one:.1f} | {two:.1f} | {one / two:.2f} |", flush=True)


def first_run(folder):
    print("| Command | Empty cache, s | New model, s | Warm, s |\n|---|--:|--:|--:|")
    for name, command in (("tdm", "predict"), ("tdm", "score-frozen"), ("mm", "score-frozen")):
        model = workload_model(name)
        prepare(folder, model, workload(name, 50, SEED))
        (folder / "new.yaml").write_text(to_yaml(model | {"equations": model["equations"].replace("70", "71")}))
        runs = [
            run(folder, f"{command} {file}.yaml data.csv --study {study}", NLMEVAL_CACHE=str(folder / "cache"))
            for file, study in (("model", "a"), ("new", "b"), ("new", "c"))
        ]
        print(f"| `{command}`, 50 {name} subjects | {' | '.join(f'{each.seconds:.2f}' for each in runs)} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (first_run, sizes, models, workers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for chosen in parser.parse_args().parts:
        print(f"\n## {chosen}\n", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            parts[chosen](Path(scratch))
