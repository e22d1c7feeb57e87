"""What the engine solves for jobs that share their anchor's draws."""

from dataclasses import replace

import numpy as np

from nlmeval.base.arrays import Ints, owners, ranges, starts_of
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.prediction.anchors import Anchors
from nlmeval.prediction.weighting import Further


@immutable
class SharedSolves:
    """One solve for each anchor, which reaches all that its jobs need."""

    jobs: Jobs
    further: Further | None
    rows: Ints  # where the wanted records of the anchors' jobs stand among those of the solves

    @classmethod
    def unshared(cls, jobs: Jobs) -> "SharedSolves":
        """Solve each job for itself."""
        return cls(jobs, None, np.arange(len(jobs.wanted)))

    @classmethod
    def of(cls, engine: Engine, jobs: Jobs, anchors: Anchors) -> "SharedSolves":
        """Add to each anchor the further levels and the wanted records of its jobs."""
        data = engine.data
        anchor = owners(anchors.starts)
        weighed = np.append(0, np.diff(jobs.used_starts)[:-1])  # the levels that the job before has dealt with
        weighed[anchors.starts[:-1]] = np.diff(anchors.jobs.used_starts)
        first, stop = jobs.used_starts[:-1] + weighed, jobs.used_starts[1:]
        levels = jobs.used[ranges(first, stop)]

        # One number for each pair of anchor and record
        needed = np.append(np.repeat(anchor, stop - first), anchor[owners(jobs.wanted_starts)]) * len(data.time)
        pairs, rows = np.unique(needed + np.append(levels, jobs.wanted), return_inverse=True)
        solves = replace(
            anchors.jobs,
            last=np.maximum.reduceat(jobs.last, anchors.starts[:-1]),
            wanted_starts=np.searchsorted(pairs // len(data.time), np.arange(len(anchors.starts))),
            wanted=pairs % len(data.time),
        )
        with np.errstate(all="ignore"):
            outcomes = np.where(engine.lognormal[levels], np.log(data.level[levels]), data.level[levels])
        further = Further(anchor, starts_of(stop - first), rows[: len(levels)], outcomes, data.censoring[levels])
        return cls(solves, further, rows[len(levels) :])
