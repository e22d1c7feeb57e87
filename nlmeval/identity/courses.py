"""Which courses each person had, so that a readmission in a later export is not taken for changed outcomes."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nlmeval.base.arrays import Bools, Ints, owners, select_lists, starts_of
from nlmeval.data.cells import canonical
from nlmeval.data.dataset import Dataset
from nlmeval.identity.hashing import hash_texts
from nlmeval.identity.levels import Levels

_ONLY_COURSE = "1"  # the EPISODE of someone who has none, as `episode_gap` would number it
_NO_DATE = 0
_N_HASHES = 2**16 - 1


class CourseHashes(NamedTuple):
    """Two bytes for the EPISODE of each person's courses that have levels, and two for the month of its time zero."""

    starts: Ints
    episodes: NDArray[np.uint16]
    months: NDArray[np.uint16]

    @classmethod
    def of_single_courses(cls, levels: Levels, salt: bytes) -> "CourseHashes":
        """Give those of people whose data had neither dates nor episodes."""
        starts = starts_of(np.minimum(levels.counts, 1))
        episodes = np.repeat(_hashed(_meanings(pl.Series([_ONLY_COURSE])), salt), starts[-1])
        return cls(starts, episodes, np.full(starts[-1], _NO_DATE, np.uint16))

    def take(self, people: Ints) -> "CourseHashes":
        """Keep these people."""
        starts, kept = select_lists(self.starts, people)
        return CourseHashes(starts, self.episodes[kept], self.months[kept])

    def are_among(self, known: "CourseHashes", entries: Ints) -> Bools:
        """Flag the courses that each person's entry has too: with the same EPISODE and, if both have dates, month."""
        starts, theirs = select_lists(known.starts, entries[owners(self.starts)])
        ours = owners(starts)
        is_undated = (self.months[ours] == _NO_DATE) | (known.months[theirs] == _NO_DATE)
        same_month = self.months[ours] == known.months[theirs]
        is_same = (self.episodes[ours] == known.episodes[theirs]) & (same_month | is_undated)
        return np.bincount(ours[is_same], minlength=len(self.episodes)) > 0


class Courses(NamedTuple):
    """Each person's courses that have levels, before they are hashed."""

    starts: Ints
    episodes: list[str]
    months: list[str] | None
    levels: Levels  # a list for each course

    @classmethod
    def of(cls, data: Dataset, levels: Levels) -> "Courses | None":
        """Give None for data with neither dates nor episodes. `levels` has a list for each of their subjects."""
        origins = data.calendar_origins
        if origins is None and not data.has_episodes:
            return None
        sampled = np.flatnonzero(levels.counts)
        episodes = data.labels(sampled).get_column("episode", default=pl.Series([None] * len(sampled), dtype=pl.String))
        return cls(
            starts=starts_of(np.bincount(data.person[sampled], minlength=data.n_people)),
            episodes=_meanings(episodes.fill_null(_ONLY_COURSE)),
            months=None if origins is None else np.datetime_as_string(origins[sampled], "M").tolist(),
            levels=levels.take(sampled),
        )

    def hashed(self, salt: bytes) -> CourseHashes:
        """Give the form that is stored and compared."""
        months = np.full(len(self.episodes), _NO_DATE, np.uint16) if self.months is None else _hashed(self.months, salt)
        return CourseHashes(self.starts, _hashed(self.episodes, salt), months)


def _meanings(episodes: pl.Series) -> list[str]:
    return canonical(episodes).to_list()


def _hashed(texts: list[str], salt: bytes) -> NDArray[np.uint16]:
    return (hash_texts(texts, salt) % np.uint64(_N_HASHES) + np.uint64(1)).astype(np.uint16)
