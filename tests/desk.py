"""Running commands in this process, with files made on the spot."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from click.testing import CliRunner
from support import csv_text, read

from nlmeval.base.documents import to_yaml
from nlmeval.cli.application import application


@dataclass
class Outcome:
    code: int
    stdout: str
    stderr: str

    @property
    def summary(self):
        return json.loads(self.stdout)

    def file(self, stem):
        return Path(self.summary["files"][stem])

    def table(self, stem):
        return read(self.file(stem))

    def score(self, metric, **where):
        return self.table("scores").filter(**{"metric": metric, "stratum": "all"} | where).row(0, named=True)

    @property
    def evidence(self):
        return dict(self.table("scores").filter(stratum="all").select("model", "evidence").unique().iter_rows())


@dataclass
class Desk:
    folder: Path

    def write(self, **files):
        """Mappings become NAME.yaml, and tables NAME.csv."""
        for name, content in files.items():
            suffix, text = ("yaml", to_yaml(content)) if isinstance(content, dict) else ("csv", csv_text(content))
            (self.folder / f"{name}.{suffix}").write_text(text, "utf-8")

    def run(self, command, code=0):
        words = shlex.split(command)
        result = CliRunner().invoke(application(words[0]), words, catch_exceptions=False)
        assert code is None or result.exit_code == code, result.output
        return Outcome(result.exit_code, result.stdout, result.stderr)

    def json(self, command, code=0):
        return self.run(f"{command} --json", code)


def log_cohort(n, seed=1, factor=1.0, times=(1, 3, 6), spread=1.0, digits=4, first=1):
    """Simulated from the model `support.LOG`, then changed as asked."""
    rng, times = np.random.default_rng(seed), np.tile(times, (n, 1))
    noise = spread * (rng.normal(0, 0.5, (n, 1)) + rng.normal(0, 0.3, times.shape))
    ids = np.arange(first, first + n).repeat(times.shape[1])
    levels = (factor * 12 * np.exp(-0.15 * times + noise)).round(digits)
    return pl.DataFrame(
        {"ID": ids, "TIME": times.ravel(), "DV": levels.ravel(), "SITE": np.array(["A", "B", "C"])[ids % 3]}
    )
