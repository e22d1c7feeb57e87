"""NONMEM's objective function value, which is built on each subject's posterior mode.

With F = (deviance + |u|²) / 2, a subject's share is 2F + log det H at the mode of F. FOCE with interaction takes the
expected curvature for H, and Laplace's method the exact one (Wang, J Pharmacokinet Pharmacodyn 2007).
"""

from dataclasses import dataclass

import numpy as np

from nlmeval.base.arrays import Floats, Ints, batches, select_lists
from nlmeval.base.executor import in_threads
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.engine.native.loader import kernel
from nlmeval.estimation.likelihood import Slopes
from nlmeval.prediction.modes import SEARCH_BLOCKS, find_modes, search_frame

_SMALLEST_BATCH = 4000  # in effort; less is done sooner in one thread than it is handed out
_MOST_BATCHES = 64


@dataclass(frozen=True)
class Evaluation:
    """The objective at one set of parameters."""

    contributions: Floats  # [subject]; not finite where the model fails
    differences: Floats  # [subject, direction]: the change across each bracket
    modes: Floats  # end to end

    @property
    def total(self) -> float:
        """The sum over subjects, which is infinite if the model fails for any."""
        return float(self.contributions.sum()) if np.isfinite(self.contributions).all() else np.inf


class Objective:
    """FOCE with interaction, or Laplace's method. Unless told which, it takes Laplace's if any level is censored."""

    def __init__(self, engine: Engine, laplace: bool | None = None) -> None:
        self.engine = engine
        self.jobs = engine.subject_jobs(used=engine.data.is_level)
        self.laplace = bool(engine.data.censored.any()) if laplace is None else laplace
        costs = (self.jobs.effort + 20) * (1 + self.jobs.dimensions // 4)
        budget = max(_SMALLEST_BATCH, costs.sum() / _MOST_BATCHES)
        self._batches = [(batch, self.jobs.take(batch)) for batch in batches(costs, budget)]

    @property
    def method(self) -> str:
        """The name of the approximation. Without random effects there is nothing to approximate."""
        if not self.jobs.dimensions.any():
            return "maximum likelihood"
        return "Laplace" if self.laplace else "FOCEI"

    def best_modes(self, parameters: Floats | None = None) -> Floats:
        """Search for each subject's mode from several starts, and return the modes end to end."""
        points = np.zeros(self.jobs.dimensions.sum())

        def search(batch: Ints) -> None:
            modes = find_modes(self.engine, self.jobs.take(batch), parameters)
            points[self.jobs.coordinates(batch)] = modes.points[:, 0]

        in_threads(search, self.jobs.batches(SEARCH_BLOCKS), "finding modes")
        return points

    def evaluate(self, parameter_sets: Floats, starts: Floats) -> Evaluation:
        """Evaluate at the first set, following the modes from `starts`. Each later pair brackets a direction."""
        directions = len(parameter_sets) // 2
        result = Evaluation(np.zeros(len(self.jobs)), np.zeros((len(self.jobs), directions)), starts.copy())

        def contribute(item: tuple[Ints, Jobs]) -> None:
            batch, jobs = item
            search_frame(
                self.engine,
                jobs,
                parameter_sets,
                laplace=self.laplace,
                n_directions=directions,
                set_size=parameter_sets.shape[1],
                coordinate_starts=self.jobs.coordinate_starts[batch],
                points=result.modes,
                contributions=result.contributions[batch[0] :],
                differences=result.differences[batch[0] :],
            ).run(kernel("nlmeval.estimation.kernels.focei", "contribute"))

        in_threads(contribute, self._batches)
        return result

    def of_model(self) -> Evaluation:
        """Evaluate at the model's own values."""
        return self.evaluate(self.engine.parameters[None], self.best_modes())


@dataclass(frozen=True, eq=False)
class ApproximateLikelihood:
    """NONMEM's objective for a search, which follows each subject's mode from one evaluation to the next."""

    objective: Objective
    modes: Floats

    central = True  # a gradient needs no search for modes, as a value does
    tolerance = 1e-6  # a thousandth of a standard error

    @classmethod
    def at(cls, objective: Objective, parameters: Floats) -> "ApproximateLikelihood":
        """Start from the best modes at these parameters."""
        return cls(objective, objective.best_modes(parameters))

    @property
    def engine(self) -> Engine:
        """The model and the data."""
        return self.objective.engine

    @property
    def method(self) -> str:
        """The name of the approximation."""
        return self.objective.method

    def contributions(self, parameter_sets: Floats) -> Floats:
        """Return the objective as [set, subject]."""
        return np.array([self.objective.evaluate(each[None], self.modes).contributions for each in parameter_sets])

    def slopes(self, parameters: Floats, lows: Floats, highs: Floats) -> Slopes:
        """Return the objective, and its change from each set in `lows` to the matching one in `highs`."""
        brackets = np.stack([lows, highs], axis=1).reshape(-1, len(parameters))
        found = self.objective.evaluate(np.vstack([parameters, brackets]), self.modes)
        return Slopes(found.contributions, found.differences, ApproximateLikelihood(self.objective, found.modes))

    def renewed(self, parameters: Floats) -> "ApproximateLikelihood":
        """Search for the modes afresh: the objective is defined at the best ones, even where that makes it higher."""
        return self.at(self.objective, parameters)

    def take(self, subjects: Ints) -> "ApproximateLikelihood":
        """Return the objective of these subjects alone, by the same method whether or not they have censored levels."""
        engine = Engine(self.engine.model, self.engine.data.take(subjects))
        _, coordinates = select_lists(self.objective.jobs.coordinate_starts, subjects)
        return ApproximateLikelihood(Objective(engine, self.objective.laplace), self.modes[coordinates])
