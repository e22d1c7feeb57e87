"""nlmeval beside nlmixr2 and mrgsolve, on the workloads of make_workloads.py."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from floors import Agreement, Row, Side
from timing import NLMEVAL, timed
from workloads import MODELS, scaled, workload, workload_model

from nlmeval.base.documents import to_yaml
from nlmeval.data.reader import read_dataset
from nlmeval.engine.core import Engine
from nlmeval.estimation.objectives import exact_objective
from nlmeval.model.loading import load_model


class Task(NamedTuple):
    command: str
    subjects: int
    floor: float  # how many times faster it must be
    peer: str = "nlmixr2"


MAP = "predict --target map"
SIMULATE = "simulate --observations-only --out out.parquet --replicates"
REFIT = "refit --free all --out fitted.yaml"
TASKS = {
    "score_tdm": Task("score-frozen", 1000, 6),  # against the peer's bare forecasts
    "sim_tdm": Task(f"{SIMULATE} 1000", 1000, 12, "mrgsolve"),
    "sim_mm": Task(f"{SIMULATE} 200", 1000, 12, "mrgsolve"),
    "map_tdm": Task(f"{MAP} --using all", 1000, 5),
    "map_mm": Task(f"{MAP} --using all", 1000, 10),
    "forecast_tdm": Task(MAP, 1000, 6),
    "fit_oral": Task(f"{REFIT} --estimator focei", 200, 10),
    "fit_mm": Task(f"{REFIT} --estimator focei", 100, 15),
    "fit_tdm": Task(f"{REFIT} --estimator focei", 200, 50),
    "saem_oral": Task(REFIT, 200, 10),
    "saem_mm": Task(REFIT, 100, 10),
    "saem_tdm": Task(REFIT, 200, 10),
}
REPEATS = 3


def our_run(task, folder, seed):
    """Return a function that times one run in a fresh study. A refit's frozen score is made first, and is not timed."""
    (command, *options), name = TASKS[task].command.split(), task.split("_")[1]
    model, data, study = MODELS / f"{name}.yaml", folder / f"{task}.csv", folder / "study"
    workload(name, TASKS[task].subjects, seed).write_csv(data)
    if command == "refit":
        (model := folder / "start.yaml").write_text(to_yaml(scaled(workload_model(name), lambda: 1.3)))

    def run():
        shutil.rmtree(study, ignore_errors=True)
        (folder / "fitted.yaml").unlink(missing_ok=True)
        if command == "refit":
            timed(NLMEVAL, "score-frozen", model, data, "--study", study, "--target", "typical")
        return timed(NLMEVAL, command, model, data, *options, "--study", study, "--json", cwd=folder)

    return run


def theirs(rscript, task, folder):
    script = Path(__file__).with_name(f"peer_{TASKS[task].peer}.R")
    peer_task = task.replace("score", "forecast")
    return json.loads(timed(rscript, script, peer_task, folder, folder).stdout.splitlines()[-1])


def at_estimates(name, estimates):
    """A workload's model with SAEM's estimates, which come as structural parameters, variances and residual SDs."""
    model = workload_model(name)
    *structural, proportional, additive = model["parameters"]
    names = [*structural, *model["random_effects"], proportional, additive]
    values = dict(zip(names, estimates, strict=True))
    return model | {
        "parameters": {name: values[name] for name in model["parameters"]},
        "random_effects": {name: {"variance": values[name]} for name in model["random_effects"]},
    }


def objective_of(model_file, data_file):
    model = load_model(model_file)
    return exact_objective(Engine(model, read_dataset(data_file, model)), seed=1).total


def agreement(task, summary, peer, folder):
    kind, name = task.split("_")

    def table(what):
        return pl.read_csv(folder / f"{TASKS[task].peer}_{task.replace('score', 'forecast')}_{what}.csv")

    if kind == "fit":
        return Agreement(
            summary["ofv"] <= peer["ofv"] + 0.1, f"objective {summary['ofv']:.2f} against {peer['ofv']:.2f}"
        )
    if kind == "saem":
        (folder / "saem.yaml").write_text(to_yaml(at_estimates(name, table("estimates")["estimate"])))
        own, other = (objective_of(folder / file, folder / f"{task}.csv") for file in ("fitted.yaml", "saem.yaml"))
        return Agreement(own <= other + 0.1, f"exact objective {own:.2f} against {other:.2f}")
    if kind == "sim":
        values = pl.read_parquet(summary["files"]["simulations"])["DV"].to_numpy().reshape(peer["replicates"], -1)
        z = (values.mean(axis=0) - table("moments")["MEAN"].to_numpy()) / np.sqrt(2 * values.var(axis=0) / len(values))
        holds = 0.85 < z.std() < 1.15 and abs(z.mean()) < 0.2
        return Agreement(holds, f"means differ by {z.mean():.2f} ± {z.std():.2f} SE")
    if kind == "map":
        modes = pl.read_csv(summary["files"]["etas"]).unique(["id", "effect"], maintain_order=True)["mode"]
        gaps = np.abs(modes.to_numpy().reshape(-1, 3) - table("etas").select("^eta.$").to_numpy()).max(axis=1)
        return Agreement(np.mean(gaps < 0.01) > 0.99, f"{np.mean(gaps < 0.01):.1%} of modes within 0.01")
    forecasts = pl.read_csv(summary["files"]["predictions"]).filter(pl.col("n_used") > 0)["prediction"]
    gaps = (forecasts / table("predictions").sort("ID", "NPRIOR")["IPRED"] - 1).abs()
    if kind == "score":  # the posterior's mean is another quantity than the peer's MAP forecast
        return Agreement(gaps.median() < 0.05, f"posterior means are a median {gaps.median():.1%} from its MAP")
    return Agreement((gaps < 0.01).mean() > 0.99, f"{(gaps < 0.01).mean():.1%} of forecasts within 1%")


def measured(task, rscript, folder, seed):
    """Both sides in turn, and each one's median run counts. A fit takes the peer minutes, so it is made once."""
    run_ours = our_run(task, folder, seed)
    run_ours()  # which may have to compile
    n_peer_runs = 0 if not rscript else 1 if TASKS[task].command.startswith("refit") else REPEATS
    runs, peers = [], []
    for turn in range(REPEATS):
        runs.append(run_ours())
        if turn < n_peer_runs:
            peers.append(theirs(rscript, task, folder))
    run = sorted(runs, key=lambda each: each.seconds)[REPEATS // 2]
    ours, floor = Side(run.seconds, run.megabytes), TASKS[task].floor
    if not peers:
        return Row(task, ours, floor)
    peer = sorted(peers, key=lambda each: each["process_wall_s"])[len(peers) // 2]
    beside = Side(peer["process_wall_s"], peer["parent_peak_mb"])
    return Row(task, ours, floor, peer["peer"], beside, agreement(task, json.loads(run.stdout), peer, folder))


def rows(rscript, tasks, seed):
    """Yield a row for each task. Without the path of an `Rscript` that has the peers, nlmeval is timed alone."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in ("tdm", "oral", "mm") if rscript else ():
            workload(name, 1000, seed).write_csv(folder / f"{name}.csv")
        for task in tasks:
            yield measured(task, rscript, folder, seed)
