"""Log scores, normal scores and interval limits far into the tails, against a plain grid over two random effects.

The reference uses NumPy and SciPy alone. The model is one compartment with one bolus, and the levels are simulated.
"""

import argparse
import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import log_ndtr, logsumexp, ndtri, ndtri_exp

from nlmeval.data.reader import read_dataset
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.prediction.targets import predict
from nlmeval.specs.request import DEFAULT_SEED, Request

DOSE = 1000
ERRORS = ("additive", "proportional", "combined", "lognormal")
HISTORIES = {"first level": (), "after a peak": ((2, 19.0),), "after two": ((2, 14.0), (6, 11.0))}


@dataclass(frozen=True)
class Case:
    """A level at `time`, after the (time, level) pairs of `earlier`. An additive SD is `size` times a typical level."""

    error: str
    size: float
    earlier: tuple[tuple[float, float], ...] = ()
    time: float = 10.0

    @property
    def additive(self):
        return {"additive": 10 * self.size, "combined": 5 * self.size}.get(self.error, 0.0)

    @property
    def proportional(self):
        return self.size if self.error in ("proportional", "combined") else 0.0

    def model(self):
        observation = {"sd": f"sqrt({self.additive}^2 + ({self.proportional} * prediction)^2)"}
        if self.error == "lognormal":
            observation = {"sd": self.size, "distribution": "lognormal"}
        return {
            "name": "tails",
            "random_effects": {"a": {"sd": 0.35}, "b": {"sd": 0.25}},
            "equations": "CL = 4 * exp(a)\nV = 50 * exp(b)",
            "structure": {"compartments": 1},
            "observations": {"c": {"prediction": "central / V", **observation}},
        }

    def table(self, levels):
        """One subject for each of the last levels."""
        rows = []
        for subject, last in enumerate(levels):
            rows.append((subject, 0.0, DOSE, None))
            rows += [(subject, float(time), None, float(level)) for time, level in (*self.earlier, (self.time, last))]
        return pl.DataFrame(rows, ["ID", "TIME", "AMT", "DV"], orient="row")


class Grid:
    """The predictive distribution of a case's last level."""

    def __init__(self, case, points=(1201, 601), reach=10.0):
        self.case = case
        a, b = (axis.ravel() for axis in np.meshgrid(*(np.linspace(-reach, reach, count) for count in points)))
        log_weights = -0.5 * (a**2 + b**2)
        log_weights -= logsumexp(log_weights)
        for time, level in case.earlier:
            log_weights += self._log_density(self.curve(a, b, time), level)
        self.log_evidence = logsumexp(log_weights)
        matters = log_weights > log_weights.max() - 60
        self.log_weights = log_weights[matters] - self.log_evidence
        self.latent = self.curve(a[matters], b[matters], case.time)

    @staticmethod
    def curve(a, b, time):
        """The latent level, for random effects in SDs."""
        volume = 50 * np.exp(0.25 * b)
        return np.maximum(DOSE / volume * np.exp(-4 * np.exp(0.35 * a) / volume * time), 1e-100)

    def _standardise(self, latent, level):
        """The standardised residual, and its derivative with respect to the level."""
        if self.case.error == "lognormal":
            return np.log(level / latent) / self.case.size, 1 / (self.case.size * level)
        sd = np.hypot(self.case.additive, self.case.proportional * latent)
        return (level - latent) / sd, 1 / sd

    def _log_density(self, latent, level):
        z, derivative = self._standardise(latent, level)
        return -0.5 * z**2 + np.log(derivative / np.sqrt(2 * np.pi))

    def log_density(self, level):
        return logsumexp(self.log_weights + self._log_density(self.latent, level))

    def score(self, level):
        z, _ = self._standardise(self.latent, level)
        side = 1 if np.exp(self.log_weights) @ np.tanh(z) < 0 else -1
        return side * ndtri_exp(logsumexp(self.log_weights + log_ndtr(side * z)))

    def levels_at(self, scores):
        """Levels with about these normal scores: where a latent value and an error together are so far out."""
        rng = np.random.default_rng(0)
        noise = rng.uniform(-10, 10, len(self.latent))
        if self.case.error == "lognormal":
            levels = self.latent * np.exp(self.case.size * noise)
        else:
            levels = self.latent + noise * np.hypot(self.case.additive, self.case.proportional * self.latent)
        order = np.argsort(levels)
        weights = np.exp(self.log_weights - 0.5 * noise**2)[order]
        weights /= weights.sum()
        below = np.cumsum(weights)
        above = np.cumsum(weights[::-1])
        tails = np.exp(log_ndtr(-np.abs(scores)))
        positions = np.where(scores < 0, np.searchsorted(below, tails), -1 - np.searchsorted(above, tails))
        return levels[order][positions]


def engine_for(content, table):
    model = Model.from_content(content, "model.yaml")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        table.write_csv(path)
        return Engine(model, read_dataset(path, model))


def errors_of(case, seed):
    """The largest errors of each kind, at levels from eight SDs below to eight above."""
    grid = Grid(case)
    levels = grid.levels_at(np.linspace(-8, 8, 33))
    scores = np.array([grid.score(level) for level in levels])
    log_densities = np.array([grid.log_density(level) for level in levels])
    engine = engine_for(case.model(), case.table(levels))
    last = np.flatnonzero(engine.data.time == case.time)
    (result,) = predict(engine, Request(target="posterior", seed=seed), last, distributions=True)
    (wide,) = predict(engine, Request(target="posterior", seed=seed, level=0.9999), last[:1])
    limits = np.array([grid.score(wide.columns[name][0]) for name in ("lower", "upper")])
    table_scores, _ = result.predictive.take(np.array([0])).locate(levels[None])
    # A dispersion estimate reads the table of an outlying level between that level and the median.
    anchored, _ = result.levels.predictive.take(np.array([0, -1])).locate(np.tile(levels, (2, 1)))
    anchored = np.where(scores < 0, anchored[0], anchored[1])
    return {
        "log score": np.abs(result.levels.log_likelihood - log_densities).max(),
        "normal score": np.abs(result.levels.scores - scores).max(),
        "normal score of 99.99% limits": np.abs(np.abs(limits) - ndtri(0.99995)).max(),
        "table, within 4 SDs": np.abs(table_scores[0] - scores)[np.abs(scores) < 4.2].max(),
        "table, within 8 SDs": np.abs(table_scores[0] - scores).max(),
        "table, up to a level at 8 SDs": np.abs(anchored - scores).max(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=DEFAULT_SEED)
    seed = parser.parse_args().seed
    rows = [
        {"error": error, "size": size, "history": history} | errors_of(Case(error, size, HISTORIES[history]), seed)
        for error, size, history in itertools.product(ERRORS, (0.02, 0.05, 0.1, 0.2), HISTORIES)
    ]
    table = pl.DataFrame(rows)
    with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=3, tbl_width_chars=160, tbl_formatting="NOTHING"):
        print(table)
        print(pl.concat([table[:, 3:].median(), table[:, 3:].max()]).with_columns(of=pl.Series(["median", "worst"])))


if __name__ == "__main__":
    main()
