"""FOCEI beside OpenPMX (github.com/deleveld/OpenPMX), on that program's own five test problems.

The models, the data and NONMEM's results are read from the tests of an OpenPMX that you have built.
OpenPMX's objective differs from NONMEM's, so ours is checked against NONMEM's.
"""

import json
import os
import re
import shutil
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from floors import Agreement, Row, Side
from timing import NLMEVAL, timed

import nlmeval

# problem: how many datasets are timed, how often each, and how many times faster the whole process must be
PROBLEMS = {
    "sparse": (5, 3, 1.5),
    "datasim": (5, 3, 2.5),
    "schnider": (5, 3, 3.5),
    "warfarin": (3, 1, 12),
    "fentanyl": (1, 1, 20),
}
API_AIM = 10  # times faster than OpenPMX's estimation alone
NO_HIGHER = 0.1


@dataclass(frozen=True)
class Problem:
    folder: Path  # among OpenPMX's tests

    def text(self, name):
        """One of the pieces of model text that the problem's script defines. The script is not run."""
        script = (self.folder / "models" / "_models_dataset.sh").read_text()
        found = re.search(rf"^{name}=\$\(cat <<-(\w+)\n(.*?)^\1$", script, re.MULTILINE | re.DOTALL)
        return textwrap.dedent(found[2]).replace("\\$", "$")

    def data_file(self, dataset):
        return self.folder / "simdata" / f"data.{dataset}.txt"

    def nonmem_objectives(self):
        """By dataset, for those that NONMEM finished."""
        rows = map(str.split, (self.folder / "generate_results.nonmem.txt").read_text().splitlines()[1:])
        return {int(row[0]): float(row[-1]) for row in rows if len(row) > 1}

    def imported(self, dataset, folder):
        """Our model and data files, from NONMEM's control stream with its initial values."""
        shutil.copyfile(self.data_file(dataset), folder / "data.txt")
        header = self.data_file(dataset).read_text().splitlines()[0].replace(",", " ")
        records = (
            self.text("NONMEM_MODEL_PREFIX").replace("<fromdata>", header),
            "$DATA data.txt IGNORE=@",
            self.text("NONMEM_MODEL_CODE"),
            self.text("NONMEM_MODEL_INITIAL"),
            "$ESTIMATION METHOD=1 INTERACTION MAXEVAL=0\n",
        )
        (folder / "run.ctl").write_text("\n".join(records))
        nlmeval.import_nonmem(folder / "run.ctl", folder / "model.yaml")
        return folder / "model.yaml", folder / "model.data.yaml"


def theirs(problem, dataset, folder):
    """OpenPMX on every core: its whole process, and the seconds that it says its estimation took."""
    shutil.copyfile(problem.data_file(dataset), folder / "data.txt")
    model = problem.text("OPENPMX_MODEL_INITIAL")
    threads = len(os.sched_getaffinity(0))
    (folder / "run.gr").write_text(f'$DATA("data.txt")\n{model}\nopenpmx.nthread = {threads};\nestimate();\n')
    run = timed(problem.folder.parents[1] / "openpmx", "run.gr", cwd=folder)
    table = [line.split() for line in (folder / "run.gr.ext").read_text().splitlines()]
    header = next(row for row in table if "RUNTIME" in row)
    final = [row for row in table if row[:1] == ["-1000000000"]][-1]
    return run, float(final[header.index("RUNTIME")])


def scored_study(model, data, folder):
    """A fresh study with the frozen score that must precede a refit."""
    shutil.rmtree(folder / "study", ignore_errors=True)
    study = nlmeval.Study(folder / "study", on_step=lambda result: None)
    study.score_frozen(model, data, target="typical")
    return study


def by_command(model, data, folder):
    scored_study(model, data, folder)
    options = ("--free", "all", "--estimator", "focei", "--study", folder / "study", "--json")
    return timed(NLMEVAL, "refit", model, data, *options)


def by_api(model, data, folder):
    """The seconds of the call, and the objective."""
    study = scored_study(model, data, folder)
    start = time.perf_counter()
    result = study.refit(model, data, free="all", estimator="focei")
    return time.perf_counter() - start, result.ofv


def agreement(excesses):
    """From our objective less NONMEM's on each dataset."""
    n_agreeing = sum(excess <= NO_HIGHER for excess in excesses)
    text = f"no higher than NONMEM's on {n_agreeing} of {len(excesses)} ({min(excesses):+.2f} to {max(excesses):+.2f})"
    return Agreement(n_agreeing == len(excesses), text)


def measured(problem, dataset, repeats):
    """Both sides on one dataset, in turn. Each one's median run counts."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, data = problem.imported(dataset, folder)
        by_api(model, data, folder)  # pays for the imports, and compiles the model
        turns = [
            (by_api(model, data, folder), by_command(model, data, folder), theirs(problem, dataset, folder))
            for _ in range(repeats)
        ]
    calls, commands, peers = zip(*turns, strict=True)
    api_seconds, api_ofv = sorted(calls)[repeats // 2]
    ours = sorted(commands, key=lambda run: run.seconds)[repeats // 2]
    peer, estimation_seconds = sorted(peers, key=lambda each: each[0].seconds)[repeats // 2]
    nonmem = problem.nonmem_objectives()[dataset]
    return {
        "seconds": ours.seconds,
        "megabytes": ours.megabytes,
        "excess": json.loads(ours.stdout)["ofv"] - nonmem,
        "api_seconds": api_seconds,
        "api_excess": api_ofv - nonmem,
        "peer_seconds": peer.seconds,
        "peer_megabytes": peer.megabytes,
        "estimation_seconds": estimation_seconds,
    }


def rows(openpmx, is_asked):
    """Yield two rows for each problem: the whole process, and the API. Times are means over its first datasets."""
    for name, (n_datasets, repeats, floor) in PROBLEMS.items():
        if not is_asked(task := f"focei_{name}"):
            continue
        problem = Problem(openpmx.resolve() / "test" / name)
        runs = pl.DataFrame([measured(problem, dataset, repeats) for dataset in range(1, n_datasets + 1)])
        mean = runs.mean().row(0, named=True)
        ours, peer = Side(mean["seconds"], mean["megabytes"]), Side(mean["peer_seconds"], mean["peer_megabytes"])
        yield Row(task, ours, floor, "OpenPMX", peer, agreement(runs["excess"]))
        ours, peer = Side(mean["api_seconds"]), Side(mean["estimation_seconds"])
        yield Row(f"{task}, API", ours, API_AIM, "its estimation", peer, agreement(runs["api_excess"]), is_aim=True)
