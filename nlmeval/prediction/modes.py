"""Posterior modes of the random effects."""

from dataclasses import replace
from typing import Any

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import PRECISE, Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.engine.native.frames import lane_array, whole_blocks
from nlmeval.engine.native.loader import kernel
from nlmeval.prediction.layout import KEPT_MODES, Search

RIVAL_MODE = 12.0  # a mode this much higher in F holds no weight worth drawing for
SEARCH_BLOCKS = 30  # one job's search takes about as long as solving this many blocks of draws


@immutable
class Modes:
    """For each job, its modes in standard normal coordinates, best first."""

    points: Floats  # [job, mode, dimension]
    values: Floats  # [job, mode]: (deviance + |u|²) / 2; infinite where there is no such mode
    curvatures: Floats  # [job, mode, dimension, dimension]
    smooth: Bools  # [job]: whether the best has positive curvature, rather than lying in a kink

    @property
    def found(self) -> Bools:
        """Whether each job has any mode."""
        return np.isfinite(self.values[:, 0])

    def take(self, jobs: Ints) -> "Modes":
        """Keep these jobs."""
        return Modes(*(values[jobs] for values in vars(self).values()))

    def put(self, jobs: Ints, others: "Modes") -> None:
        """Replace these jobs' modes."""
        for name, values in vars(self).items():
            values[jobs] = getattr(others, name)


@immutable
class ExtraLevels:
    """One more level in each job's likelihood, at the job's one wanted record. It need not be what was measured."""

    outcomes: Floats  # on the scale of the error: logarithms, where that is lognormal
    sides: Ints  # AT, BELOW or ABOVE

    def take(self, jobs: Ints) -> "ExtraLevels":
        """Keep these jobs."""
        return ExtraLevels(self.outcomes[jobs], self.sides[jobs])


def up_to_last_level(jobs: Jobs) -> Jobs:
    """Give the same jobs without their wanted records, so that a solve stops where the likelihood is known."""
    last = jobs.first.copy()
    informed = np.flatnonzero(np.diff(jobs.used_starts))
    last[informed] = jobs.used[jobs.used_starts[informed + 1] - 1]
    return replace(jobs, last=last, wanted_starts=np.zeros_like(jobs.wanted_starts), wanted=jobs.wanted[:0])


def search_frame(engine: Engine, jobs: Jobs, parameters: Floats | None, **outputs: Any) -> Search:
    """Allocate the working memory for searching these jobs. `outputs` are the kernel's further fields of `Search`."""
    n = int(jobs.dimensions.max(initial=0))
    blocks = whole_blocks(2 * n + 1)  # a point, and a neighbour on either side along each axis
    most_levels = int(np.diff(jobs.used_starts).max(initial=0)) + 1  # with room for an extra level
    vectors = ("point", "centre", "gradient", "trial", "trial_gradient", "step", "work")
    matrices = ("metric", "hessian", "exact", "factor")
    return Search(
        solver=engine.solver(PRECISE),
        jobs=engine.job_list(jobs, parameters),
        deviances=lane_array(blocks),
        locations=lane_array(most_levels * blocks),
        sds=lane_array(most_levels * blocks),
        sums=lane_array(n * blocks),
        **{name: np.zeros(n) for name in vectors},
        **{name: np.zeros(n * n) for name in matrices},
        **outputs,
    )


def find_modes(
    engine: Engine,
    jobs: Jobs,
    parameters: Floats | None = None,
    extra: ExtraLevels | None = None,
    near: Modes | None = None,
) -> Modes:
    """Find the posterior modes of jobs that have the same dimensions, in the calling thread.

    `near` holds the modes of jobs with nearly the same levels. Those are then followed, and no others are sought.
    """
    shape = (len(jobs), KEPT_MODES)
    n = int(jobs.dimensions[0])
    extra_fields = {"has_extra": 1, "extra_outcomes": extra.outcomes, "extra_sides": extra.sides} if extra else {}
    starts = np.zeros((*shape, n))
    if near:
        starts[:, :, : near.points.shape[2]] = near.points  # an occasion that is new starts at zero
    search = search_frame(
        engine,
        jobs,
        parameters,
        starts=starts,
        n_starts=np.isfinite(near.values).sum(axis=1) if near else np.zeros(len(jobs)),
        modes=np.zeros((*shape, n)),
        values=np.full(shape, np.inf),
        curvatures=np.zeros((*shape, n, n)),
        smooth=np.zeros(shape, np.int64),
        **extra_fields,
    )
    search.run(kernel("nlmeval.prediction.kernels.modes", "find_modes"))
    order = (np.arange(len(jobs))[:, None], np.argsort(search.values, axis=1, stable=True))
    best_is_smooth = search.smooth[order][:, 0] > 0
    return Modes(search.modes[order], search.values[order], search.curvatures[order], best_is_smooth)
