"""Which of a dataset's subjects are on a roster, whatever they are called in it.

A match is strong if chance could hardly explain it by itself. Weak matches, such as one rounded level, count only
if there are more of them than among the cohort's own subjects, who are strangers to each other, and than for
decoys: copies with every level moved by a few units of its last digit.
"""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints, owners
from nlmeval.data.dataset import Dataset
from nlmeval.identity.format_2.fingerprints import TIME_BITS, Fingerprints, Hashes, coarsened, cohort_hash, significant
from nlmeval.identity.format_2.roster import SALT_BYTES, Roster
from nlmeval.identity.format_2.shared_levels import (
    NO_MATCH,
    Pairs,
    last_digit,
    level_log_chances,
    level_tokens,
    roster_tokens,
)

# A false match holds up an honest study, so both must be rare.
_FALSE_STRONG_MATCHES = 1e-4  # expected, over a whole comparison
_FALSE_WEAK_ALARMS = 0.001  # the p-value at which a weak test's matches count

_DECOY_SHIFTS = (-3, -2, -1, 1, 2, 3)  # in units of the last digit; small, so that decoys are as plausible as levels
_SAME_COHORT_DISTANCE = 0.25  # two independent cohorts are about 0.8 apart
_FEWEST_KINDS_IF_EQUAL = 3  # of signature; with fewer, two cohorts' counts can be equal by chance
_FEWEST_KINDS_IF_CLOSE = 12  # and with fewer than this, they can be close by chance


class Recognition(NamedTuple):
    """For each subject, a position on the roster, or −1."""

    match: Ints  # the same person
    namesake: Ints  # the same ID, in the same cohort


def recognise(data: Dataset, roster: Roster, weak: bool = True) -> Recognition:
    """Find each subject on the roster: by its ID if its levels agree, else by its levels, else by their rounding."""
    fingerprints = Fingerprints.of(data, roster.salt)
    namesake = _lookup(fingerprints.names, roster.names)
    if data.cohort is not None and cohort_hash(data, roster.salt) != roster.cohort:
        namesake = np.full_like(namesake, NO_MATCH)
    if not len(roster):
        return Recognition(namesake, namesake)

    levels = level_tokens(fingerprints).with_columns(entry=pl.lit(pl.Series(namesake)).gather(pl.col("subject")))
    match = np.where(_agrees_with_namesake(fingerprints, roster, levels, namesake), namesake, NO_MATCH)

    has_levels = fingerprints.n_levels > 0
    unmatched = np.flatnonzero((match < 0) & has_levels)
    if len(unmatched):
        match[unmatched] = _by_levels(data.take(unmatched), roster, strong=True, weak=weak)
    unmatched = np.flatnonzero((match < 0) & has_levels)
    if weak and roster.coarse is not None and len(unmatched):
        match[unmatched] = _by_levels(coarsened(data.take(unmatched)), roster.coarse, strong=False, weak=True)

    corrected = _contradicted(data, roster, levels) & (match == namesake)
    return Recognition(np.where(corrected, NO_MATCH, match), namesake)


def first_twins(data: Dataset) -> Ints:
    """Give, for each subject, the first one here with the same design and levels, where chance cannot explain it."""
    fingerprints = Fingerprints.of(data, salt="00" * SALT_BYTES)  # never stored, so any salt will do
    keys = fingerprints.signatures + fingerprints.designs
    first = _lookup(keys, keys)
    itself = np.arange(data.n_subjects)
    if (first == itself).all():
        return itself
    log_chance = np.bincount(owners(fingerprints.level_starts), level_log_chances(data, fingerprints), data.n_subjects)
    log_n_pairs = 2 * np.log(data.n_subjects)
    return np.where(log_chance + log_n_pairs < math.log(_FALSE_STRONG_MATCHES), first, itself)


def _lookup(keys: Hashes, among: Hashes) -> Ints:
    """Give each key's first position among the others."""
    if not len(among):
        return np.full(len(keys), NO_MATCH)
    order = np.argsort(among, stable=True)
    found = order[np.minimum(np.searchsorted(among[order], keys), len(among) - 1)]
    return np.where(among[found] == keys, found, NO_MATCH)


def _agrees_with_namesake(fingerprints: Fingerprints, roster: Roster, levels: pl.DataFrame, namesake: Ints) -> Bools:
    """Say who shares at least half the levels with their namesake, or the design if either has no levels."""
    shared = levels.join(roster_tokens(roster), on=["token", "entry"], how="semi").unique("level")
    n_shared = np.bincount(shared["subject"], minlength=len(namesake))
    n_possible = np.minimum(fingerprints.n_levels, roster.n_levels[namesake])
    same_design = fingerprints.designs == roster.designs[namesake]
    return np.where(n_possible > 0, 2 * n_shared >= n_possible, same_design)


def _contradicted(data: Dataset, roster: Roster, levels: pl.DataFrame) -> Bools:
    """Say whose namesake has another value at one of their sampling times, beyond a rounding of the last digit."""
    stored = roster_tokens(roster)
    time = (pl.col("token") & int(TIME_BITS)).alias("time")
    agreeing = levels.join(stored, on=["token", "entry"], how="semi")
    only_stored = stored.join(agreeing, on=["token", "entry"], how="anti").select("entry", time)
    only_here = levels.join(agreeing, on="level", how="anti").with_columns(time)
    clashes = only_here.join(only_stored, on=["entry", "time"], how="semi")
    if len(clashes):
        values = data.level[data.is_level]
        _, power = significant(values)
        for side in (-1, 1):
            moved = level_tokens(Fingerprints.of(data, roster.salt, values + side * 10.0**power))
            moved = moved.join(clashes.select("level", "entry"), on="level")
            rounded = moved.join(stored, on=["token", "entry"], how="semi")
            clashes = clashes.join(rounded, on="level", how="anti")
    return np.bincount(clashes["subject"], minlength=data.n_subjects) > 0


def _by_levels(data: Dataset, roster: Roster, strong: bool, weak: bool) -> Ints:
    """Match subjects without regard to their IDs. The flags say which kinds of match count."""
    n = data.n_subjects
    fingerprints = Fingerprints.of(data, roster.salt)
    log_chances = level_log_chances(data, fingerprints)
    pairs = Pairs.find(fingerprints, roster, log_chances)
    match = pairs.best(strong & _is_strong(pairs, n * len(roster)), n)
    if not weak:
        return match

    if _same_cohort(fingerprints.signatures, roster.signatures):
        with_design = _lookup(fingerprints.signatures + fingerprints.designs, roster.signatures + roster.designs)
        match = np.where(match < 0, with_design, match)
        match = np.where(match < 0, _lookup(fingerprints.signatures, roster.signatures), match)

    unmatched = match < 0
    weak_matches = pairs.weak_matches(n)
    counts = [int((candidates[unmatched] >= 0).sum()) for candidates in weak_matches]
    if not any(counts):
        return match

    from scipy.special import bdtrc  # the binomial upper tail; imported only when it is needed

    # Coarse values match so easily that only a third of a cohort, or more, can stand out.
    fewest = 1 if strong else min(n, len(roster)) / 3
    for candidates, count, rate in zip(weak_matches, counts, _chance_rates(data, roster, log_chances), strict=True):
        if count >= fewest and bdtrc(count - 1, int(unmatched.sum()), rate) < _FALSE_WEAK_ALARMS:
            match = np.where(match < 0, candidates, match)
    return match


def _is_strong(pairs: Pairs, n_comparisons: int) -> Bools:
    """Say which pairs chance cannot explain, allowing for every comparison and every choice of the shared levels."""
    n_unshared = np.maximum(pairs.n_possible - pairs.n_shared, 0)
    # There are at most n^min(k, n − k) ways to choose k levels of n.
    log_choices = np.minimum(pairs.n_shared, n_unshared) * np.log(pairs.n_possible)
    log_expected = pairs.log_chance + log_choices + np.log(n_comparisons)
    enough_levels = (pairs.n_shared > 1) | (n_unshared == 0)
    return np.asarray((log_expected < math.log(_FALSE_STRONG_MATCHES)) & enough_levels)


def _same_cohort(ours: Hashes, theirs: Hashes) -> bool:
    """Say whether each signature occurs about equally often in both cohorts.

    Where values are so coarse that everyone has a twin, two cohorts still differ in those counts, a and b. The
    distance is Σ |a − b| / Σ √(a + b): the differences, relative to their Poisson SDs.
    """
    kinds, kind = np.unique(np.concatenate([ours, theirs]), return_inverse=True)
    here = np.bincount(kind[: len(ours)], minlength=len(kinds))
    there = np.bincount(kind[len(ours) :], minlength=len(kinds))
    distance = np.abs(here - there).sum() / np.sqrt(here + there).sum()
    equal = distance == 0 and len(kinds) >= _FEWEST_KINDS_IF_EQUAL
    close = distance < _SAME_COHORT_DISTANCE and len(kinds) >= _FEWEST_KINDS_IF_CLOSE
    return bool(equal or close)


def _chance_rates(data: Dataset, roster: Roster, log_chances: Floats) -> Floats:
    """Give, for each weak test, the share of strangers that would pass it: the larger of two generous estimates."""
    return np.maximum(_rates_of_decoys(data, roster, log_chances), _rates_within_cohort(data, roster, log_chances))


def _rates_of_decoys(data: Dataset, roster: Roster, log_chances: Floats) -> Floats:
    values = data.level[data.is_level]
    unit = last_digit(values)
    step = np.where(log_chances < 0, np.minimum(unit, np.median(unit)), 0.0)
    matches = []
    for shift in _DECOY_SHIFTS:
        decoys = Fingerprints.of(data, roster.salt, values + shift * step)
        matches.append(Pairs.find(decoys, roster, log_chances).weak_matches(data.n_subjects))
    counts = (np.array(matches) >= 0).sum(axis=2)  # [shift, test]
    # With very coarse levels, the further decoys fall outside the cohort's range, so the best shift speaks for all.
    passed = np.maximum(counts.sum(axis=0), (counts.max(axis=0) - 1) * len(_DECOY_SHIFTS))
    upper_bound = passed + 2 * np.sqrt(passed) + 2  # two Poisson SDs more, and above zero even if none passed
    return np.asarray(np.minimum(upper_bound / len(_DECOY_SHIFTS) / data.n_subjects, 1))


def _rates_within_cohort(data: Dataset, roster: Roster, log_chances: Floats) -> Floats:
    n = data.n_subjects
    own = Roster.of(data, with_coarse=False)
    pairs = Pairs.find(Fingerprints.of(data, own.salt), own, log_chances)
    passed = (np.array(pairs.weak_matches(n, pairs.subject != pairs.entry)) >= 0).sum(axis=1)
    rate = np.minimum((passed + 2 * np.sqrt(passed)) / n, 1)  # two Poisson SDs more
    # That is the chance of matching one of n − 1 others, and the roster has its own size.
    return np.asarray(1 - (1 - rate) ** (len(roster) / max(n - 1, 1)))
