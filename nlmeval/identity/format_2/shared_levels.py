"""The levels that subjects share with a roster's entries, and how likely strangers are to share them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints, owners, starts_of
from nlmeval.data.dataset import Dataset
from nlmeval.identity.format_2.fingerprints import (
    DIGITS,
    TINY,
    TOKENS_PER_LEVEL,
    Fingerprints,
    Hashes,
    level_times,
    significant,
)
from nlmeval.identity.format_2.roster import Roster

NO_MATCH = -1  # in place of a position on the roster
_MOST_PAIRS = 3_000_000  # limits the memory that a join takes
_NARROWEST_COHORT = 0.15  # a log-scale SD; assuming so little scatter overstates chance, which is the safe side
_ROOT_TWO_PI = 2.5  # a normal density is at most 1 / (√(2π) SD)
_LEAST_CHANCE_OF_SAME_TIME = 0.3  # even an unusual time says little: strangers may share a whole schedule
_DECIMALS = 9  # of a sum of log chances; rounding keeps the order of summation from breaking ties


def roster_tokens(roster: Roster) -> pl.DataFrame:
    """Tabulate each `token` with its `entry`, a position on the roster."""
    return pl.DataFrame({"token": roster.tokens, "entry": owners(starts_of(roster.n_tokens))})


def level_tokens(fingerprints: Fingerprints) -> pl.DataFrame:
    """Tabulate each distinct `token` of each `subject`, with the position of its `level`."""
    subject = owners(fingerprints.level_starts)
    table = pl.DataFrame(
        {
            "token": fingerprints.tokens.ravel(),
            "level": np.arange(len(subject)).repeat(TOKENS_PER_LEVEL),
            "subject": subject.repeat(TOKENS_PER_LEVEL),
        }
    )
    return table.unique(["token", "subject"], keep="first", maintain_order=True)


def _occurrences(keys: Hashes | Floats) -> Ints:
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[inverse]


def last_digit(values: Floats) -> Floats:
    """Give the unit of each value's last digit, taking every value to have at least two digits.

    >>> last_digit(np.array([12.5, 300.0])).round(6).tolist()
    [0.1, 10.0]
    """
    digits, power = significant(values)
    trailing_zeros = sum((digits % 10**place == 0).astype(np.int64) for place in range(1, DIGITS - 1))
    return np.asarray(10.0 ** (power + trailing_zeros))


def level_log_chances(data: Dataset, fingerprints: Fingerprints) -> Floats:
    """Give, for each level, the log of the chance that a stranger has the same one.

    That is the chance of the same time, times that of the same value, but no less than how often the level recurs in
    this cohort. A censored or zero level says nothing.
    """
    values = data.level[data.is_level]
    _, times = level_times(data)
    same_time = np.clip((_occurrences(times) - 1) / data.n_subjects, _LEAST_CHANCE_OF_SAME_TIME, 1)
    same_value = last_digit(values) / (_ROOT_TWO_PI * _NARROWEST_COHORT * np.maximum(np.abs(values), TINY))
    # The level itself and one possible duplicate of its subject do not count as recurrences.
    recurrence = (_occurrences(fingerprints.tokens[:, 1]) - 2) / data.n_subjects
    chance = np.maximum(same_time * np.minimum(same_value, 1), recurrence)
    return np.where(data.censored[data.is_level] | (values == 0), 0.0, np.log(np.minimum(chance, 1)))


class Pairs(NamedTuple):
    """Pairs of a subject and a roster entry that share informative levels, the hardest to explain by chance first."""

    subject: Ints
    entry: Ints
    n_shared: Ints
    n_possible: Ints  # the smaller of their numbers of levels
    log_chance: Floats  # that strangers share these levels
    rare_design: Bools  # their design is the same, and nobody else's

    @classmethod
    def find(cls, fingerprints: Fingerprints, roster: Roster, log_chances: Floats) -> "Pairs":
        """Join the subjects to the roster on their tokens."""
        stored = roster_tokens(roster)
        levels = level_tokens(fingerprints).with_columns(chance=pl.lit(pl.Series(log_chances)).gather(pl.col("level")))
        levels = levels.filter(pl.col("chance") < 0)

        # On huge cohorts the commonest values, which say least, would make most of the pairs.
        rarest_first = levels.join(stored.group_by("token").len(), on="token").sort("len", "token", "level")
        levels = rarest_first.filter(pl.col("len").cast(pl.Int64).cum_sum() <= _MOST_PAIRS)
        shared = levels.join(stored, on="token").unique(["level", "entry"])
        pairs = shared.group_by("subject", "entry").agg(
            n_shared=pl.len().cast(pl.Int64), chance=pl.col("chance").sum().round(_DECIMALS)
        )
        pairs = pairs.sort("chance", "subject", "entry")
        subject, entry, n_shared, log_chance = (column.to_numpy() for column in pairs)

        same_design = fingerprints.designs[subject] == roster.designs[entry]
        unique_here = _occurrences(fingerprints.designs)[subject] == 1
        unique_there = _occurrences(roster.designs)[entry] == 1
        # Among one or two entries, any design is likely to be unique.
        rare_design = same_design & unique_here & unique_there & (len(roster) > 2)
        n_possible = np.minimum(fingerprints.n_levels[subject], roster.n_levels[entry])
        return cls(subject, entry, n_shared, n_possible, log_chance, rare_design)

    def best(self, among: Bools, n_subjects: int) -> Ints:
        """Give each subject's entry in its first pair among these, preferring a pair with a rare design."""
        order = np.flatnonzero(among)[np.argsort(~self.rare_design[among], stable=True)]
        backwards = order[::-1]  # the last assignment stands
        match = np.full(n_subjects, NO_MATCH)
        match[self.subject[backwards]] = self.entry[backwards]
        return match

    def weak_matches(self, n_subjects: int, among: Bools | bool = True) -> list[Ints]:
        """Give each subject's match under each of three weak tests."""
        half_and_design = self.rare_design & (2 * self.n_shared >= self.n_possible)
        most_levels = 2 * self.n_shared > self.n_possible
        all_levels = self.n_shared >= self.n_possible
        return [self.best(test & among, n_subjects) for test in (half_and_design, most_levels, all_levels)]
