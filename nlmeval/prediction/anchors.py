"""How a subject's forecasts share one search and one set of draws.

A job's anchor is the job that uses only its first few levels. Draws about the anchor's posterior serve the later one,
once they are weighted by the further levels too: sequential importance sampling (Chopin 2002, Biometrika 89:539).
The anchor follows from the number of the job's own levels, so no later level, and no other job, has a say in it.
"""

from dataclasses import replace

import numpy as np

from nlmeval.base.arrays import Bools, Ints, owners, ranges, select_lists, starts_of
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.prediction.information import lacks_changes, n_preceding
from nlmeval.prediction.modes import Modes, find_modes, up_to_last_level

_MODE_BITS = 4  # every job is searched in full up to 15 levels, and later one in each eighth of a doubling
_LONGEST_MOVE = 1.0  # in prior SDs: levels that move a mode so far may also have made a new one
_LEVELS_PER_SHARER = 4  # a job with n levels shares its solves with about a quarter as many other jobs
_MOST_GROWTH = 4  # of a batch, whose arrays then take some 30 MB
_EFFORT_WEIGHT = 3  # for the searches and the rounds that a job does not share


def rung_below(n_levels: Ints, bits: int) -> Ints:
    """Round down on a ladder with 2^(bits − 1) rungs to each doubling, so that all its solves add up to linear time.

    >>> rung_below(np.arange(10), 1).tolist(), rung_below(np.arange(10), 2).tolist()
    ([0, 1, 1, 3, 3, 3, 3, 7, 7, 7], [0, 1, 2, 3, 3, 5, 5, 7, 7, 7])
    """
    _, length = np.frexp(n_levels + 1)
    dropped = np.maximum(length - bits, 0)
    return np.asarray(((n_levels + 1) >> dropped << dropped) - 1)


@immutable
class Anchors:
    """Runs of neighbouring jobs, each with one anchor."""

    jobs: Jobs  # of the anchors, with no wanted records
    starts: Ints  # of the runs

    def take(self, chosen: Ints) -> tuple["Anchors", Ints]:
        """Keep these anchors, and give the positions of their jobs."""
        starts, members = select_lists(self.starts, chosen)
        return Anchors(self.jobs.take(chosen), starts), members


@immutable
class Series:
    """Jobs, and what decides which of them can share work."""

    engine: Engine
    jobs: Jobs
    n_used: Ints
    is_complete: Bools  # whether a job forecasts from all of its subject's levels up to some point
    covariates: Ints  # two jobs of a subject that agree here have the same covariates, as far as both go

    @classmethod
    def of(cls, engine: Engine, jobs: Jobs, are_forecasts: bool = True) -> "Series":
        """Describe the jobs. Those that are not forecasts are one to a subject, and have nothing to share."""
        n_used = np.diff(jobs.used_starts)
        last_used = up_to_last_level(jobs).last
        is_complete = (n_preceding(engine.data, last_used) + 1 == n_used) & are_forecasts
        return cls(engine, jobs, n_used, is_complete, np.where(lacks_changes(engine, jobs), jobs.cutoff, -1))

    def anchors(self, batch: Ints, counts: Ints) -> Anchors:
        """Anchor each of these jobs, which have the same dimensions, at so many of its first levels."""
        jobs = self.jobs
        before, after = batch[:-1], batch[1:]
        shares = self.is_complete[before] & self.is_complete[after] & (self.n_used[before] <= self.n_used[after])
        shares &= (jobs.first[before] == jobs.first[after]) & (self.covariates[before] == self.covariates[after])
        shares &= (counts[:-1] == counts[1:]) & (jobs.cutoff[before] <= jobs.cutoff[after])
        starts = np.flatnonzero(np.concatenate([[True], ~shares, [True]]))
        last = starts[1:] - 1  # of each run, whose covariates serve all of it
        whole = jobs.take(batch[last])
        used = whole.used[ranges(whole.used_starts[:-1], whole.used_starts[:-1] + counts[last])]
        return Anchors(up_to_last_level(replace(whole, used_starts=starts_of(counts[last]), used=used)), starts)

    def modes(self, batch: Ints) -> Modes:
        """Find these jobs' modes. Late in a long series, they are followed from those of an anchor."""
        n_used = self.n_used[batch]
        counts = np.where(self.is_complete[batch], rung_below(n_used, _MODE_BITS), n_used)
        follow = np.flatnonzero(counts < n_used)
        if not len(follow):
            return find_modes(self.engine, up_to_last_level(self.jobs.take(batch)))
        anchors = self.anchors(batch, counts)
        modes = find_modes(self.engine, anchors.jobs).take(owners(anchors.starts))
        followers = up_to_last_level(self.jobs.take(batch[follow]))
        found = find_modes(self.engine, followers, near=modes.take(follow))
        moved = np.linalg.norm(found.points[:, 0] - modes.points[follow, 0], axis=1)
        astray = np.flatnonzero(~found.found | (moved > _LONGEST_MOVE))
        if len(astray):
            found.put(astray, find_modes(self.engine, followers.take(astray)))
        modes.put(follow, found)
        return modes

    def batches(self, blocks: int) -> list[Ints]:
        """Divide the jobs into batches. The later in a series, the more of them share each solve."""
        sharing = np.where(self.is_complete & (self.covariates < 0), 1 + self.n_used // _LEVELS_PER_SHARER, 1)
        return replace(self.jobs, effort=_EFFORT_WEIGHT * self.jobs.effort // sharing).batches(blocks, _MOST_GROWTH)
