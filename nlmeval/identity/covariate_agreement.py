"""How much better two subjects' covariates agree than strangers' would, as a log likelihood ratio."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nlmeval.base.arrays import Floats
from nlmeval.identity.covariates import MISSING, N_HASHES, TIME
from nlmeval.identity.hashing import hash_texts
from nlmeval.identity.pairs import Pairs
from nlmeval.identity.roster import Roster

# The shares of true pairs in which a value is expected to be the same, only rounded, and different.
_USUAL_SHARES = (0.6, 0.25, 0.15)
_SHARES_FOR_TIME = (0.35, 0.05, 0.6)  # nominal times, another unit or another origin change it
_PRIOR_PAIRS = 3  # the weight of those shares, against pairs that were recognised
_LEAST_DIFFERENT = 0.03  # even a column that never differed may have been corrected for someone
_USELESS = 0.6  # a column is ignored if strangers agree on it more often than this
_PERSONAL = 0.1  # and it describes the person if they agree less often than this
CONTRADICTION = np.log(0.05)  # two columns differ, and nothing makes up for it


class CovariateComparison(NamedTuple):
    """The columns that a dataset and a roster share by name."""

    here: NDArray[np.uint8]  # [subject, column, as written or rounded]
    there: NDArray[np.uint8]
    chances: Floats  # [column, as written or rounded, hash]: that a stranger has this hash
    shares: Floats  # [column, the same or rounded or different]

    @classmethod
    def of(cls, here: Roster, there: Roster) -> "CovariateComparison":
        """Line up the columns, and count how common each value is."""
        names, ours, theirs = np.intersect1d(here.covariates.names, there.covariates.names, return_indices=True)
        our_cells = here.covariates.cells[:, ours]
        their_cells = there.covariates.cells[:, theirs]
        counts = np.stack([_counts(our_cells), _counts(their_cells)])
        n_given = counts.sum(axis=3, keepdims=True)
        # How often two subjects of one cohort agree, and how many have this value besides the pair itself.
        usual = ((counts * (counts - 1)).sum(axis=(0, 3)) + 2) / ((n_given * (n_given - 1)).sum(axis=(0, 3)) + 2)
        this_value = (counts.sum(axis=0) - 2) / np.maximum(n_given.sum(axis=0) - 2, 1)
        chances = np.maximum(np.maximum(usual, 1 / N_HASHES)[:, :, None], this_value)
        is_time = names == hash_texts([TIME], there.salt)
        shares = np.where(is_time[:, None], _SHARES_FOR_TIME, _USUAL_SHARES)
        useful = usual[:, 0] <= _USELESS
        return cls(our_cells[:, useful], their_cells[:, useful], chances[useful], shares[useful])

    def evidence(self, pairs: Pairs) -> Floats:
        """Sum over the columns: log(different + rounded / its chance + same / its chance), as far as they agree."""
        total = np.zeros(len(pairs))
        for column, (same, rounded, different) in enumerate(self.shares):
            ours = self.here[pairs.subject, column]
            theirs = self.there[pairs.entry, column]
            ratio = different + rounded * (ours[:, 1] == theirs[:, 1]) / self.chances[column, 1, ours[:, 1]]
            ratio += same * (ours == theirs).all(axis=1) / self.chances[column, 0, ours[:, 0]]
            total += np.where((ours[:, 0] == MISSING) | (theirs[:, 0] == MISSING), 0, np.log(ratio))
        return total

    def learnt_from(self, same_people: Pairs) -> "CovariateComparison":
        """Expect each column to agree as often as it does in these pairs."""
        ours = self.here[same_people.subject]
        theirs = self.there[same_people.entry]
        given = (ours[:, :, 0] != MISSING) & (theirs[:, :, 0] != MISSING)
        same = (ours == theirs).all(axis=2)
        alike = ours[:, :, 1] == theirs[:, :, 1]
        counts = np.stack([same & given, alike & ~same & given, ~alike & given], axis=2).sum(axis=0)
        counts = counts + _PRIOR_PAIRS * self.shares
        shares = counts / counts.sum(axis=1, keepdims=True)
        shares[:, 2] = np.maximum(shares[:, 2], _LEAST_DIFFERENT)
        return CovariateComparison(self.here, self.there, self.chances, shares)

    @property
    def most_evidence(self) -> float:
        """About what a pair has if every column agrees."""
        return float(-np.log(self.chances[:, 0].min(axis=1)).sum())

    def personal(self) -> "CovariateComparison":
        """Keep the columns with many values. A protocol may allot the others, such as a site or a dose, by ID."""
        kept = self.chances[:, 0].min(axis=1) <= _PERSONAL
        return CovariateComparison(self.here[:, kept], self.there[:, kept], self.chances[kept], self.shares[kept])

    def within_here(self) -> "CovariateComparison":
        """Compare the dataset's subjects with each other."""
        return CovariateComparison(self.here, self.here, self.chances, self.shares)

    def within_there(self) -> "CovariateComparison":
        """Compare the roster's entries with each other."""
        return CovariateComparison(self.there, self.there, self.chances, self.shares)


def _counts(cells: NDArray[np.uint8]) -> Floats:
    """Count each hash: [column, as written or rounded, hash]."""
    _, n_columns, n_forms = cells.shape
    offsets = (N_HASHES + 1) * np.arange(n_columns * n_forms).reshape(n_columns, n_forms)
    counts = np.bincount((cells + offsets).ravel(), minlength=offsets.size * (N_HASHES + 1))
    counts = counts.reshape(n_columns, n_forms, N_HASHES + 1)
    counts[:, :, MISSING] = 0
    return counts.astype(np.float64)
