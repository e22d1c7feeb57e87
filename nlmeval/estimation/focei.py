"""NONMEM's objective function value, which is built on each subject's posterior mode."""

from dataclasses import dataclass

import numpy as np

from nlmeval.base.arrays import Floats, Ints, batches
from nlmeval.base.executor import in_threads
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.engine.native.loader import kernel
from nlmeval.prediction.modes import SEARCH_BLOCKS, find_modes, search_frame


@dataclass(frozen=True)
class Evaluation:
    contributions: Floats  # [subject]; not finite where the model fails
    differences: Floats  # [subject, direction]: the change across each bracket
    modes: Floats  # end to end

    @property
    def total(self) -> float:
        return float(self.contributions.sum()) if np.isfinite(self.contributions).all() else np.inf


class Objective:
    """NONMEM's objective function value: FOCE with interaction, or Laplace if any level is censored."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.jobs = engine.subject_jobs(used=engine.data.is_level)
        self.laplace = bool(engine.data.censored.any())
        costs = (self.jobs.effort + 20) * (1 + self.jobs.dimensions // 4)
        # Small problems stay in one thread, which is faster than handing them out.
        self._batches = [(batch, self.jobs.take(batch)) for batch in batches(costs, max(4000, costs.sum() / 64))]

    @property
    def method(self) -> str:
        if not self.jobs.dimensions.any():
            return "maximum likelihood"
        return "Laplace" if self.laplace else "FOCEI"

    def best_modes(self, parameters: Floats | None = None) -> Floats:
        """From several starts each."""
        points = np.zeros(self.jobs.dimensions.sum())

        def search(batch: Ints) -> None:
            points[self.jobs.coordinates(batch)] = find_modes(self.engine, self.jobs.take(batch), parameters).points[
                :, 0
            ]

        in_threads(search, self.jobs.batches(SEARCH_BLOCKS), "finding modes")
        return points

    def evaluate(self, parameter_sets: Floats, starts: Floats) -> Evaluation:
        """At the first set, with modes followed from `starts`. Each later pair of sets brackets a direction."""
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
        return self.evaluate(self.engine.parameters[None], self.best_modes())
