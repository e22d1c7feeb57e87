"""What the engine is asked: which subject, conditioned on which levels, predicted at which records."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlmeval.base.arrays import Ints, batches, select_lists, starts_of

# The cost of one block of draws, in units of one event of a closed form.
_COST_PER_WANTED_RECORD = 30  # high, because each also takes memory
_COST_PER_DIMENSION = 10
_COST_PER_JOB = 50
_COST_PER_BATCH = 1_000_000  # some milliseconds and a few megabytes: worth a thread, yet small enough to share out
_ENOUGH_BATCHES = 8


@dataclass(frozen=True, eq=False)
class Jobs:
    """Many jobs, as one array for each field. Job j uses `used[used_starts[j]:used_starts[j + 1]]`, and so on."""

    first: Ints  # the subject's first record
    last: Ints  # the last record that matters
    cutoff: Ints  # measured covariates stop at this record
    dimensions: Ints  # how many random effects have appeared by `last`
    effort: Ints  # roughly, the time that one block of draws takes
    used_starts: Ints
    used: Ints  # the levels in the likelihood
    wanted_starts: Ints
    wanted: Ints  # the records to predict

    def __len__(self) -> int:
        return len(self.first)

    def take(self, chosen: Ints) -> "Jobs":
        """Return the chosen jobs, in the order given."""
        used_starts, used = select_lists(self.used_starts, chosen)
        wanted_starts, wanted = select_lists(self.wanted_starts, chosen)
        return Jobs(
            first=self.first[chosen],
            last=self.last[chosen],
            cutoff=self.cutoff[chosen],
            dimensions=self.dimensions[chosen],
            effort=self.effort[chosen],
            used_starts=used_starts,
            used=self.used[used],
            wanted_starts=wanted_starts,
            wanted=self.wanted[wanted],
        )

    def rows(self, chosen: Ints) -> Ints:
        """Return where these jobs' wanted records stand among all wanted records."""
        _, rows = select_lists(self.wanted_starts, chosen)
        return rows

    @cached_property
    def coordinate_starts(self) -> Ints:
        """Where each job's coordinates start when all jobs' are laid end to end."""
        return starts_of(self.dimensions)

    def coordinates(self, batch: Ints) -> Ints:
        """Return, by [job, dimension], where a batch's coordinates stand when all jobs' are laid end to end."""
        return self.coordinate_starts[batch, None] + np.arange(self.dimensions[batch[0]])

    def batches(self, blocks: int, most_growth: int = 1) -> list[Ints]:
        """Divide the jobs into batches of equal dimensions and of moderate cost for so many blocks of draws.

        Work that spends long in Python on each batch can let them grow by a factor, as far as enough are left.
        """
        wanted_costs = _COST_PER_WANTED_RECORD * np.diff(self.wanted_starts)
        costs = (self.effort + wanted_costs + _COST_PER_DIMENSION * self.dimensions + _COST_PER_JOB) * blocks
        budget = np.clip(costs.sum() / _ENOUGH_BATCHES, _COST_PER_BATCH, most_growth * _COST_PER_BATCH)
        result = []
        for size in sorted(set(self.dimensions.tolist())):
            group = np.flatnonzero(self.dimensions == size)
            result += [group[batch] for batch in batches(costs[group], budget)]
        return result
