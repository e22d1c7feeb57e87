"""The model as a linear one about its typical subject. It sizes changes and weighs trends, and tests nothing."""

from functools import cached_property

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, owners
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs

_JITTER = 1e-9  # keeps a covariance positive definite where the residual error is next to nothing


@immutable
class Linearised:
    """One entry for each level, on the scale of its error. A level that cannot be predicted has no weight."""

    locations: Floats  # the typical prediction, or its logarithm
    sds: Floats
    usable: Bools
    unbounded: Bools  # whether the level is unboundedly high within an SD of the typical subject
    factors: Floats  # [subject, level, level]: the Cholesky factor of the subject's covariance, padded
    places: tuple[Ints, Ints]  # each level's subject, and its position there

    @property
    def widths(self) -> Floats:
        """The SD of each level, given its subject's earlier ones."""
        subject, position = self.places
        return np.asarray(self.factors[subject, position, position])

    def whitened(self, columns: Floats) -> Floats:
        """Decorrelate [level, column] values. The result is [subject, position, column]."""
        padded = np.zeros((*self.factors.shape[:2], columns.shape[1]))
        padded[self.places] = np.where(self.usable[:, None], columns, 0.0)
        return np.asarray(np.linalg.solve(self.factors, padded))


@immutable
class Linearisation:
    """Linearises the levels of some subjects, at any parameters."""

    engine: Engine
    jobs: Jobs

    @classmethod
    def of(cls, engine: Engine, most_subjects: int | None = None) -> "Linearisation":
        """Take every subject, or at most so many, evenly spaced."""
        jobs = engine.subject_jobs(wanted=engine.data.is_level)
        step = -(-len(jobs) // (most_subjects or len(jobs)))
        return cls(engine, jobs.take(np.arange(0, len(jobs), step)))

    @property
    def records(self) -> Ints:
        """The levels' places in the data."""
        return self.jobs.wanted

    @cached_property
    def _places(self) -> tuple[Ints, Ints]:
        subject = owners(self.jobs.wanted_starts)
        return subject, np.arange(len(subject)) - self.jobs.wanted_starts[subject]

    @cached_property
    def _probes(self) -> Floats:
        """The typical subject, and then one SD to either side along each random effect."""
        axes = np.eye(self.jobs.dimensions.max(initial=0))
        return np.hstack([np.zeros((len(axes), 1)), axes, -axes])[None]

    @np.errstate(all="ignore")
    def at(self, parameters: Floats, informations: Floats | float = 1.0) -> Linearised:
        """Linearise at these parameters. `informations` weighs each level, as `Surprises` does."""
        solution = self.engine.run(self.jobs, self._probes, many=True, parameters=parameters)
        locations = np.where(self.engine.lognormal[self.records, None], np.log(solution.mean), solution.mean)
        sds = solution.sd[:, 0]
        usable = np.isfinite(locations[:, 0] + sds) & (sds > 0)
        above, below = np.split(locations[:, 1:], 2, axis=1)
        typical = locations[:, :1]
        slopes = np.select(
            [np.isposinf(above), np.isposinf(below)], [typical - below, above - typical], (above - below) / 2
        )
        slopes = np.where(usable[:, None] & np.isfinite(slopes), slopes, 0.0)

        subject, position = self._places
        most_levels = position.max(initial=0) + 1
        padded = np.zeros((len(self.jobs), most_levels, slopes.shape[1]))
        padded[subject, position] = slopes
        diagonal = np.ones((len(self.jobs), most_levels))
        variances = sds**2 / np.maximum(informations, _JITTER)
        diagonal[subject, position] = np.where(usable, variances + _JITTER * (slopes**2).sum(axis=1), 1.0)
        factors = np.linalg.cholesky(padded @ padded.mT + diagonal[:, :, None] * np.eye(most_levels))
        unbounded = np.asarray(np.isposinf(locations).any(axis=1))
        return Linearised(locations[:, 0], sds, usable, unbounded, np.asarray(factors), self._places)
