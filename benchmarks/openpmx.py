"""FOCEI beside OpenPMX (github.com/deleveld/OpenPMX), on that program's own five test problems.

Give the folder of an OpenPMX that you have built. The models, the data and NONMEM's results are read from its tests.
OpenPMX's objective differs from NONMEM's, so ours is checked against NONMEM's.
"""

import argparse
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
from timing import NLMEVAL, timed

import nlmeval

# problem: how many datasets are timed, and how many times faster the whole process must be
PROBLEMS = {"sparse": (5, 1.5), "datasim": (5, 2.5), "schnider": (5, 3.5), "warfarin": (3, 12), "fentanyl": (1, 20)}
API_GOAL = 10  # times faster than OpenPMX's estimation alone
NO_HIGHER = 0.1
COLUMNS = ("Task", "nlmeval, s", "MB", "Peer, s", "MB", "Times faster", "Floor", "Agreement")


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
    return text if n_agreeing == len(excesses) else f"DISAGREE: {text}"


def measured(problem, dataset):
    """Both sides on one dataset, one after the other."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, data = problem.imported(dataset, folder)
        by_api(model, data, folder)  # pays for the imports, and compiles the model
        api_seconds, api_ofv = by_api(model, data, folder)
        ours = by_command(model, data, folder)
        peer, estimation_seconds = theirs(problem, dataset, folder)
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


def rows(openpmx, names=tuple(PROBLEMS), first_dataset=1, n_datasets=None):
    """Yield two rows of COLUMNS for each problem, as text: the whole process, and the API. Times are means."""
    for name in names:
        problem, (usual_count, floor) = Problem(openpmx.resolve() / "test" / name), PROBLEMS[name]
        datasets = range(first_dataset, first_dataset + (n_datasets or usual_count))
        runs = pl.DataFrame([measured(problem, dataset) for dataset in datasets])
        mean = runs.mean().row(0, named=True)
        yield (
            f"focei_{name}",
            f"{mean['seconds']:.2f}",
            f"{mean['megabytes']:.0f}",
            f"{mean['peer_seconds']:.2f}",
            f"{mean['peer_megabytes']:.0f}",
            f"{mean['peer_seconds'] / mean['seconds']:.1f}",
            f"{floor}",
            agreement(runs["excess"].to_list()),
        )
        yield (
            f"focei_{name}, API",
            f"{mean['api_seconds']:.3f}",
            "",
            f"{mean['estimation_seconds']:.2f}",
            "",
            f"{mean['estimation_seconds'] / mean['api_seconds']:.1f}",
            f"aim {API_GOAL}",
            agreement(runs["api_excess"].to_list()),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("openpmx", type=Path, help="the folder that holds the `openpmx` script and test/")
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS), help=", ".join(PROBLEMS))
    parser.add_argument("--first", type=int, default=1, help="the number of the first dataset")
    parser.add_argument("--datasets", type=int, help="how many of each problem")
    arguments = parser.parse_args()
    print(f"| {' | '.join(COLUMNS)} |\n|---|--:|--:|--:|--:|--:|--:|---|")
    agreed = True
    for row in rows(arguments.openpmx, arguments.problems, arguments.first, arguments.datasets):
        print(f"| {' | '.join(row)} |", flush=True)
        agreed &= "DISAGREE" not in row[-1]
    raise SystemExit(not agreed)


if __name__ == "__main__":
    main()
