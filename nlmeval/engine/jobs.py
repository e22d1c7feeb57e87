"""What the engine is asked: which subject, conditioned on which levels, predicted at which records."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlmeval.base.arrays import Ints, batches, select_lists, starts_of


@dataclass(frozen=True, eq=False)
class Jobs:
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
        used_starts, used = select_lists(self.used_starts, chosen)
        wanted_starts, wanted = select_lists(self.wanted_starts, chosen)
        columns = (column[chosen] for column in (self.first, self.last, self.cutoff, self.dimensions, self.effort))
        first, last, cutoff, dimensions, effort = columns
        return Jobs(
            first, last, cutoff, dimensions, effort, used_starts, self.used[used], wanted_starts, self.wanted[wanted]
        )

    def rows(self, chosen: Ints) -> Ints:
        """Where these jobs' wanted records stand among all wanted records."""
        return select_lists(self.wanted_starts, chosen)[1]

    @cached_property
    def coordinate_starts(self) -> Ints:
        return starts_of(self.dimensions)

    def coordinates(self, batch: Ints) -> Ints:
        """[job, dimension]: where a batch's coordinates stand when all jobs' are laid end to end."""
        return self.coordinate_starts[batch, None] + np.arange(self.dimensions[batch[0]])

    def batches(self, blocks: int) -> list[Ints]:
        """Groups with the same dimensions, each some milliseconds of work and a few megabytes for so many blocks."""
        costs = (self.effort + 30 * np.diff(self.wanted_starts) + 10 * self.dimensions + 50) * blocks
        groups = (np.flatnonzero(self.dimensions == size) for size in sorted(set(self.dimensions.tolist())))
        return [group[batch] for group in groups for batch in batches(costs[group], 1_000_000)]
