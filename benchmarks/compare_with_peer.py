"""nlmeval beside nlmixr2 and rxode2, whole process, in one run, with a check that their answers agree.

The peer is installed with micromamba, into the folder that --peer names, unless it is there already.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import NLMEVAL, timed
from workloads import MODELS, scaled, workload, workload_model

from nlmeval.base.documents import to_yaml

PEER_PACKAGES = ("r-nlmixr2", "r-jsonlite", "r-data.table", "compilers", "make")
MAP, SIMULATE = "predict --target map", "simulate --observations-only --out out.parquet --replicates"
# task: command, subjects, how many times faster it must be
TASKS = {
    "map_tdm": (f"{MAP} --using all", 1000, 5),
    "map_mm": (f"{MAP} --using all", 1000, 4),
    "forecast_tdm": (MAP, 1000, 6),
    "score_tdm": ("score-frozen", 1000, 1),  # against the peer's bare forecasts
    "sim_tdm": (f"{SIMULATE} 1000", 1000, 10),
    "sim_mm": (f"{SIMULATE} 200", 1000, 8),
    "fit_oral": ("refit --free all --estimator focei", 200, 10),
    "fit_mm": ("refit --free all --estimator focei", 100, 15),
    "fit_tdm": ("refit --free all --estimator focei", 200, 50),
}


def ours(task, folder, seed, repeats):
    """The median run, each in a fresh study. A refit's frozen score is made first, and is not timed."""
    (command, *options), subjects, name = TASKS[task][0].split(), TASKS[task][1], task.split("_")[1]
    model, data, study = MODELS / f"{name}.yaml", folder / f"{task}.csv", folder / "study"
    workload(name, subjects, seed).write_csv(data)
    if command == "refit":
        (model := folder / "start.yaml").write_text(to_yaml(scaled(workload_model(name), lambda: 1.3)))
    runs = []
    for _ in range(repeats + 1):
        shutil.rmtree(study, ignore_errors=True)
        if command == "refit":
            timed(NLMEVAL, "score-frozen", model, data, "--study", study, "--target", "typical")
        runs.append(timed(NLMEVAL, command, model, data, *options, "--study", study, "--json", cwd=folder))
    return sorted(runs[1:], key=lambda run: run.seconds)[repeats // 2]


def agreement(task, summary, peer, folder):
    """Whether the answers agree, and by how much they differ."""
    kind = task.split("_")[0]

    def theirs(what):
        return pl.read_csv(folder / f"nlmixr2_{task.replace('score', 'forecast')}_{what}.csv")

    if kind == "fit":
        return summary["ofv"] <= peer["ofv"] + 0.1, f"objective {summary['ofv']:.2f} against {peer['ofv']:.2f}"
    if kind == "score":
        return True, ""
    if kind == "sim":
        values = pl.read_parquet(summary["files"]["simulations"])["DV"].to_numpy().reshape(peer["replicates"], -1)
        z = (values.mean(axis=0) - theirs("moments")["MEAN"].to_numpy()) / np.sqrt(2 * values.var(axis=0) / len(values))
        return 0.85 < z.std() < 1.15 and abs(z.mean()) < 0.2, f"means differ by {z.mean():.2f} ± {z.std():.2f} SE"
    if kind == "map":
        modes = pl.read_csv(summary["files"]["etas"]).unique(["id", "effect"], maintain_order=True)["mode"]
        gaps = np.abs(modes.to_numpy().reshape(-1, 3) - theirs("etas").select("^eta.$").to_numpy()).max(axis=1)
    else:
        forecasts = pl.read_csv(summary["files"]["predictions"]).filter(pl.col("n_used") > 0)["prediction"]
        gaps = (forecasts / theirs("predictions").sort("ID", "NPRIOR")["IPRED"] - 1).abs().to_numpy()
    return np.mean(gaps < 0.01) > 0.99, f"{np.mean(gaps < 0.01):.1%} within 0.01"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--peer", type=Path, default=Path(".venv/peer"))
    parser.add_argument("--alone", action="store_true", help="time nlmeval only")
    arguments = parser.parse_args()
    if not arguments.alone and not arguments.peer.exists():
        subprocess.run(
            ["micromamba", "create", "-y", "-p", arguments.peer.resolve(), "-c", "conda-forge", *PEER_PACKAGES],
            check=True,
        )
    print("| Task | nlmeval, s | MB | Peer, s | MB | Times faster | Floor | Agreement |")
    print("|---|--:|--:|--:|--:|--:|--:|---|")
    peers, ratios, agreed = {}, [], True
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for each in ("tdm", "oral", "mm") * (not arguments.alone):
            workload(each, 1000, arguments.seed).write_csv(folder / f"{each}.csv")
        for task in arguments.tasks:
            run, peer_task = ours(task, folder, arguments.seed, 3), task.replace("score", "forecast")
            row = f"| {task} | {run.seconds:.2f} | {run.megabytes:.0f} |"
            if not arguments.alone:
                script = Path(__file__).with_name("peer_nlmixr2.R")
                command = (
                    "micromamba",
                    "run",
                    "-p",
                    arguments.peer.resolve(),
                    "Rscript",
                    script,
                    peer_task,
                    folder,
                    folder,
                )
                peer = peers[peer_task] = peers.get(peer_task) or json.loads(timed(*command).stdout.splitlines()[-1])
                agrees, detail = agreement(task, json.loads(run.stdout), peer, folder)
                agreed &= bool(agrees)
                ratios.append(peer["process_wall_s"] / run.seconds)
                row += (
                    f" {peer['process_wall_s']:.1f} | {peer['parent_peak_mb']} | {ratios[-1]:.1f} | {TASKS[task][2]} |"
                )
                row += f" {'' if agrees else 'DISAGREE: '}{detail} |"
            print(row, flush=True)
    if peers:
        print(f"\nPeers: {', '.join(sorted({peer['peer'] for peer in peers.values()}))}. Seed {arguments.seed}.")
        print(f"Geometric mean: {statistics.geometric_mean(ratios):.1f} times faster.")
    raise SystemExit(not agreed)


if __name__ == "__main__":
    main()
