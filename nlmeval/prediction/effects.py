"""Random effects on their own scale, from the standard normal coordinates in which they are found."""

import numpy as np

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs


@immutable
class EffectMoments:
    """The centre and SD of each job's random effects, end to end as the jobs' coordinates."""

    means: Floats
    sds: Floats

    @classmethod
    def blank(cls, jobs: Jobs) -> "EffectMoments":
        """Allocate NaN for these jobs."""
        return cls(*np.full((2, jobs.dimensions.sum()), np.nan))

    def store(self, engine: Engine, jobs: Jobs, batch: Ints, means: Floats, covariances: Floats) -> None:
        """Store a batch's, from their moments in standard normal coordinates."""
        loadings = engine.effects.loadings(engine.data.subject[jobs.first[batch]], means.shape[1])
        where = jobs.coordinates(batch)
        self.means[where] = (loadings @ means[:, :, None])[:, :, 0]
        self.sds[where] = np.sqrt(np.abs(((loadings @ covariances) * loadings).sum(axis=2)))
