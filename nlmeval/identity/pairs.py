"""Which pairs of a subject and a roster's entry are worth comparing: all, unless there are too many."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from nlmeval.base.arrays import Bools, Floats, Ints, ranges
from nlmeval.base.immutable import immutable
from nlmeval.identity.hashing import Hashes, mix
from nlmeval.identity.levels import Levels
from nlmeval.identity.roster import Roster

Key = TypeVar("Key", bound=np.generic)

NO_ENTRY = -1  # in place of a position on a roster
_MOST_COMPARISONS = 1_000_000  # of a level with an entry, for each way of finding pairs; about 0.1 s and 100 MB
_MOST_WITH_ONE_KEY = 4  # entries; a key that more have tells little, and would make the work quadratic


@immutable
class Pairs:
    """Positions in a dataset, and positions on a roster."""

    subject: Ints
    entry: Ints

    def __len__(self) -> int:
        return len(self.subject)

    def __getitem__(self, chosen: Bools | Ints) -> "Pairs":
        return Pairs(self.subject[chosen], self.entry[chosen])

    @classmethod
    def of(cls, entries: Ints) -> "Pairs":
        """Pair each subject with its entry, if it has one."""
        subjects = np.flatnonzero(entries != NO_ENTRY)
        return cls(subjects, entries[subjects])


def lookup(keys: NDArray[Key], among: NDArray[Key]) -> Ints:
    """Give each key's first position among the others, or NO_ENTRY."""
    if not len(among):
        return np.full(len(keys), NO_ENTRY)
    order = np.argsort(among, stable=True)
    found = order[np.minimum(np.searchsorted(among[order], keys), len(among) - 1)]
    return np.where(among[found] == keys, found, NO_ENTRY)


def best_of_each(owner: Ints, scores: Floats) -> Ints:
    """Give the position of each owner's highest score."""
    highest = np.full(owner.max(initial=0) + 1, -np.inf)
    np.maximum.at(highest, owner, scores)
    at_highest = np.flatnonzero(scores == highest[owner])
    return at_highest[np.unique(owner[at_highest], return_index=True)[1]]


def evenly(n: int, most: float) -> Ints:
    """Give up to `most` of the positions below n, but at least one, at even steps."""
    count = min(n, max(int(most), 1))
    return np.arange(count) * n // max(count, 1)


def sample_with_all(here: Levels, n_entries: int) -> Pairs:
    """Pair every entry with as many subjects as can be afforded."""
    n = len(here.counts)
    each_costs = n_entries * max(len(here.subject) / max(n, 1), 1)
    subjects = evenly(n, _MOST_COMPARISONS / max(each_costs, 1))
    return Pairs(subjects.repeat(n_entries), np.tile(np.arange(n_entries), len(subjects)))


def candidate_pairs(here: Roster, there: Roster) -> Pairs:
    """Give all pairs; or, of large cohorts, a sample and those that share something rare."""
    sample = sample_with_all(here.levels, len(there))
    if len(sample) == len(here) * len(there):
        return sample
    found = [
        sample,
        _sharing(here.numbers, there.numbers),
        _sharing(here.positions, there.positions),
        _sharing(here.levels.signatures, there.levels.signatures),
        _sharing(*_covariate_keys(here, there)),
        *(_sharing_a_run(here.levels, there.levels, length) for length in (1, 2, 3)),
    ]
    keys = np.unique(np.concatenate([pairs.subject * len(there) + pairs.entry for pairs in found]))
    return Pairs(keys // len(there), keys % len(there))


def _sharing(keys: NDArray[Key], among: NDArray[Key]) -> Pairs:
    order = np.argsort(among, stable=True)
    first = np.searchsorted(among[order], keys, "left")
    stop = np.searchsorted(among[order], keys, "right")
    stop = np.where(stop - first > _MOST_WITH_ONE_KEY, first, stop)
    return Pairs(np.arange(len(keys)).repeat(stop - first), order[ranges(first, stop)])


def _covariate_keys(here: Roster, there: Roster) -> tuple[Hashes, Hashes]:
    """Hash each subject's rounded values of all the columns that both have."""
    names, ours, theirs = np.intersect1d(here.covariates.names, there.covariates.names, return_indices=True)
    return (
        mix(names, here.covariates.cells[:, ours, 1]).sum(axis=1),
        mix(names, there.covariates.cells[:, theirs, 1]).sum(axis=1),
    )


def _sharing_a_run(here: Levels, there: Levels, length: int) -> Pairs:
    """Pair those who have the same few levels in a row."""
    subjects, ours = _runs(here, length)
    entries, theirs = _runs(there, length)
    shared = _sharing(ours, theirs)
    pairs = Pairs(subjects[shared.subject], entries[shared.entry])
    cost = max(int(here.counts[pairs.subject].sum()), 1)
    return pairs[evenly(len(pairs), len(pairs) * _MOST_COMPARISONS / cost)]


def _runs(levels: Levels, length: int) -> tuple[Ints, Ints]:
    firsts = np.flatnonzero(levels.place + length <= levels.counts[levels.subject])
    keys = np.zeros(len(firsts), np.int64)
    for step in range(length):
        keys = keys << 16 | levels.value_codes[firsts + step]
    return levels.subject[firsts], keys
