"""Posterior modes, and the objective function that is built on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, batches
from nlmeval.base.executor import in_threads
from nlmeval.engine.core import PRECISE, Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.engine.native.frames import lane_array, whole_blocks
from nlmeval.engine.native.loader import kernel
from nlmeval.prediction.layout import KEPT_MODES, Search

SEARCH_BLOCKS = 30  # what one job's search costs, roughly
_KERNELS = "nlmeval.prediction.kernels"


@dataclass(frozen=True)
class Modes:
    """For each job, its modes in standard normal coordinates, best first."""

    points: Floats  # [job, mode, dimension]
    values: Floats  # [job, mode]: (deviance + |u|²) / 2; infinite where there is no such mode
    curvatures: Floats  # [job, mode, dimension, dimension]
    smooth: Bools  # [job]: whether the best has positive curvature, rather than lying in a kink

    @property
    def found(self) -> Bools:
        return np.isfinite(self.values[:, 0])


def _search_frame(engine: Engine, jobs: Jobs, parameters: Floats | None, **outputs: Any) -> Search:
    n = int(jobs.dimensions.max(initial=0))
    blocks, levels = whole_blocks(2 * n + 1), int(np.diff(jobs.used_starts).max(initial=0))
    return Search(
        solver=engine.solver(PRECISE),
        jobs=engine.job_list(jobs, parameters),
        deviances=lane_array(blocks),
        **{name: lane_array(levels * blocks) for name in ("locations", "sds")},
        **{name: np.zeros(n) for name in ("point", "centre", "gradient", "trial", "trial_gradient", "step", "work")},
        **{name: np.zeros(n * n) for name in ("metric", "hessian", "exact", "factor")},
        **outputs,
    )


def find_modes(engine: Engine, jobs: Jobs, parameters: Floats | None = None) -> Modes:
    """In this thread, for jobs with the same dimensions."""
    shape, n = (len(jobs), KEPT_MODES), int(jobs.dimensions[0])
    search = _search_frame(
        engine,
        jobs,
        parameters,
        modes=np.zeros((*shape, n)),
        values=np.full(shape, np.inf),
        curvatures=np.zeros((*shape, n, n)),
        smooth=np.zeros(shape, np.int64),
    )
    search.run(kernel(f"{_KERNELS}.modes", "find_modes"))
    order = (np.arange(len(jobs))[:, None], np.argsort(search.values, axis=1, stable=True))
    return Modes(search.modes[order], search.values[order], search.curvatures[order], search.smooth[order][:, 0] > 0)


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
            _search_frame(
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
            ).run(kernel(f"{_KERNELS}.objective", "contribute"))

        in_threads(contribute, self._batches)
        return result

    def of_model(self) -> Evaluation:
        return self.evaluate(self.engine.parameters[None], self.best_modes())
