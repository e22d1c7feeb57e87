"""Posterior modes of the random effects."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nlmeval.base.arrays import Bools, Floats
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


def search_frame(engine: Engine, jobs: Jobs, parameters: Floats | None, **outputs: Any) -> Search:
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
    search = search_frame(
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
