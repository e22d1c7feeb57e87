"""What scaling.py, growth.py and every_command.py share: timing a command on files, and printing tables of it."""

import argparse
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from timing import NLMEVAL, timed
from workloads import scaled

from nlmeval.base.documents import to_yaml

ANY_OUTCOME = (0, 4, 5)  # the exit codes of a criterion, or of an alarm
_LONG_SECONDS = 3  # a longer run is steady enough, and is repeated only if it had to compile
_FEWEST_SUBJECTS = 30  # however small the scale, so that a hold-out can be scored


def prepare(folder, model, table):
    """Empty the folder, and write model.yaml, a variant of it in other.yaml, and data.csv."""
    shutil.rmtree(folder)
    folder.mkdir()
    (folder / "model.yaml").write_text(to_yaml(model))
    (folder / "other.yaml").write_text(to_yaml(scaled(model, lambda: 1.1) | {"name": "other"}))
    table.write_csv(folder / "data.csv")


class Bench:
    """Commands run on the files in `inputs`. Each release has a copy, since it cannot open a later one's study."""

    def __init__(self, folder, options):
        self.options = options
        self.inputs = folder / "inputs"
        self._before = folder / "before"
        self._releases = {folder / "ours": NLMEVAL}
        if options.beside:
            self._releases[folder / "other"] = options.beside

    def size(self, subjects):
        return max(round(subjects * self.options.scale), min(subjects, _FEWEST_SUBJECTS))

    def sizes(self, *usual):
        return self.options.subjects or [self.size(n) for n in usual]

    def clear(self):
        """Start again from an empty `inputs`."""
        for folder in (self.inputs, *self._releases):
            shutil.rmtree(folder, ignore_errors=True)
        self.inputs.mkdir()

    def prepare(self, model, table):
        self.clear()
        prepare(self.inputs, model, table)

    def simulate_levels(self):
        timed(NLMEVAL, "simulate", "model.yaml", "data.csv", "--out", "simulated.csv", cwd=self.inputs)
        (self.inputs / "simulated.csv").replace(self.inputs / "data.csv")
        shutil.rmtree(self.inputs / "nlmeval-study")  # an earlier release could not open it

    def run(self, command, exits=(0,), undo=False, **environment):
        """Give each release's quickest run. They run in turn, so that a busy moment slows both.

        The next command finds what this one wrote, unless `undo` is set.
        """
        runs = {folder: [] for folder in self._releases}
        for folder in self._releases:
            shutil.copytree(folder if folder.exists() else self.inputs, self._before / folder.name)
        for _ in range(self.options.repeats):
            for folder, program in self._releases.items():
                # In a study that already has the step, a command would only look it up.
                self._restore(folder)
                words = self._words(program, command)
                runs[folder].append(timed(*words, cwd=folder, env=os.environ | environment, exits=exits))
            latest = [each[-1] for each in runs.values()]
            if all(self.seconds(each) > _LONG_SECONDS and "compiling" not in each.stderr for each in latest):
                break
        if undo:
            for folder in self._releases:
                self._restore(folder)
        shutil.rmtree(self._before)
        return [min(each, key=self.seconds) for each in runs.values()]

    def _restore(self, folder):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self._before / folder.name, folder)

    def _words(self, program, command):
        if program == self.options.beside and self.options.other_release.endswith(" 0.1.0"):
            command = re.sub(" --estimator (focei|least-squares)", "", command)  # it had no others
        words = shlex.split(command)
        return [sys.executable, *words[1:]] if words[0] == "python" else [program, *words]

    def seconds(self, timing):
        return timing.cpu_seconds if self.options.cpu else timing.seconds

    def cell(self, timings):
        """Our time and memory; then the other release's, and our time over its."""
        seconds = list(map(self.seconds, timings))
        texts = [f"{time:.2f} s, {each.megabytes:,.0f} MB" for time, each in zip(seconds, timings, strict=True)]
        return texts[0] if len(texts) == 1 else f"{texts[0]} / {texts[1]}: **{seconds[0] / seconds[1]:.2f}**"


def print_header(*titles):
    print_row(*titles)
    print(f"|---|{'--:|' * (len(titles) - 1)}")


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def _program(name):
    """Find a command on the PATH or by its own path, since it will be run from other folders."""
    if not (found := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"there is no program {name}")
    return Path(found).absolute()


def main(description, parts, compares_releases=False):
    """Run the parts that the command line names, or else all."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(named), help=f"of {', '.join(named)}; default: all")
    parser.add_argument("--repeats", type=int, default=2, help="of each short run; the quickest counts")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of subjects")
    parser.add_argument("--subjects", type=int, nargs="+", metavar="N", help="where a part tries several numbers")
    parser.add_argument("--cpu", action="store_true", help="give CPU time, as on a busy machine")
    parser.set_defaults(beside=None)
    if compares_releases:
        parser.add_argument("--beside", type=_program, metavar="PROGRAM", help="the `nlmeval` of another release")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(named):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    if options.beside:
        options.other_release = timed(options.beside, "--version").stdout.strip()
        print(f"Each cell has this release / {options.other_release}: the ratio of their times.")
    for name in options.parts:
        print(f"\n## {name}\n", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            named[name](Bench(Path(scratch), options))
