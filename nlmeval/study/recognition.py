"""Which of a dataset's subjects are on a roster, whatever they are now called.

A match is strong if chance could hardly explain it by itself. Weak matches, such as one rounded level, count only
if there are more of them than among the cohort's own subjects, who are strangers to each other, and than for
decoys: copies with every level moved by a few units of its last digit.
"""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints, owners, starts_of
from nlmeval.data.dataset import Dataset
from nlmeval.study.roster import (
    DIGITS,
    TIME_BITS,
    Fingerprints,
    Hashes,
    Roster,
    coarsened,
    cohort_hash,
    level_times,
    significant,
)

_FALSE_STRONG_MATCHES = 1e-4  # expected, over a whole comparison
_FALSE_WEAK_ALARMS = 0.001
_DECOY_SHIFTS = (-3, -2, -1, 1, 2, 3)
_MOST_PAIRS = 3_000_000
_NARROWEST_COHORT = 0.15  # a log-scale SD; assuming so little scatter overstates chance, which is the safe side


@dataclass(frozen=True)
class Recognition:
    """For each subject, a position on the roster, or −1."""

    match: Ints
    namesake: Ints


def recognise(data: Dataset, roster: Roster, weak: bool = True) -> Recognition:
    fingerprints = Fingerprints.of(data, roster.salt)
    namesake, n_levels = _lookup(fingerprints.names, roster.names), fingerprints.n_levels
    if data.cohort is not None and cohort_hash(data, roster.salt) != roster.cohort:
        namesake = np.full_like(namesake, -1)
    if not len(roster):
        return Recognition(namesake, namesake)
    levels = _level_table(fingerprints).with_columns(j=pl.lit(pl.Series(namesake)).gather(pl.col("i")))
    shared = np.bincount(
        levels.join(_token_table(roster), on=["token", "j"], how="semi").unique("level")["i"], minlength=len(namesake)
    )
    fewer = np.minimum(n_levels, roster.n_levels[namesake])
    match = np.where(
        np.where(fewer > 0, 2 * shared >= fewer, fingerprints.designs == roster.designs[namesake]), namesake, -1
    )
    if len(unmatched := np.flatnonzero((match < 0) & (n_levels > 0))):
        match[unmatched] = _by_outcomes(data.take(unmatched), roster, True, weak)
    if weak and roster.coarse is not None and len(unmatched := np.flatnonzero((match < 0) & (n_levels > 0))):
        match[unmatched] = _by_outcomes(coarsened(data.take(unmatched)), roster.coarse, False, weak)
    corrected = _contradicted(data, roster, levels) & (match == namesake)
    return Recognition(np.where(corrected, -1, match), namesake)


def _contradicted(data: Dataset, roster: Roster, levels: pl.DataFrame) -> Bools:
    """Whose namesake has another value at one of their sampling times, beyond a rounding of the last digit."""
    stored, values = _token_table(roster), data.level[data.is_level]
    agreeing = levels.join(stored, on=["token", "j"], how="semi")
    moment = (pl.col("token") & int(TIME_BITS)).alias("moment")
    gone = stored.join(agreeing, on=["token", "j"], how="anti").select("j", moment)
    clashes = (
        levels.join(agreeing, on="level", how="anti").with_columns(moment).join(gone, on=["j", "moment"], how="semi")
    )
    for side in (-1, 1) if len(clashes) else ():
        nudged = _level_table(Fingerprints.of(data, roster.salt, values + side * 10.0 ** significant(values)[1]))
        close = nudged.join(clashes.select("level", "j"), on="level").join(stored, on=["token", "j"], how="semi")
        clashes = clashes.join(close, on="level", how="anti")
    return np.bincount(clashes["i"], minlength=data.n_subjects) > 0


def first_twins(data: Dataset) -> Ints:
    """For each subject, the first one here with the same design and levels, where chance cannot explain it."""
    fingerprints = Fingerprints.of(data, "00" * 16)
    first, itself = (
        _lookup(fingerprints.signatures + fingerprints.designs, fingerprints.signatures + fingerprints.designs),
        np.arange(data.n_subjects),
    )
    if (first == itself).all():
        return itself
    log_chance = np.bincount(owners(fingerprints.level_starts), _log_chances(data, fingerprints), data.n_subjects)
    return np.where(log_chance + 2 * np.log(data.n_subjects) < math.log(_FALSE_STRONG_MATCHES), first, itself)


def _lookup(keys: Hashes, among: Hashes) -> Ints:
    if not len(among):
        return np.full(len(keys), -1)
    order = np.argsort(among, stable=True)
    found = order[np.minimum(np.searchsorted(among[order], keys), len(among) - 1)]
    return np.where(among[found] == keys, found, -1)


def _token_table(roster: Roster) -> pl.DataFrame:
    return pl.DataFrame({"token": roster.tokens, "j": owners(starts_of(roster.n_tokens))})


def _level_table(fingerprints: Fingerprints) -> pl.DataFrame:
    subject = owners(fingerprints.level_starts)
    table = pl.DataFrame(
        {"token": fingerprints.tokens.ravel(), "level": np.arange(len(subject)).repeat(2), "i": subject.repeat(2)}
    )
    return table.unique(["token", "i"], keep="first", maintain_order=True)


def _occurrences(keys: Hashes | Floats) -> Ints:
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[inverse]


def _last_digit(values: Floats) -> Floats:
    digits, power = significant(values)
    zeros = sum((digits % 10**place == 0).astype(np.int64) for place in range(1, DIGITS - 1))
    return np.asarray(10.0 ** (power + zeros))


def _log_chances(data: Dataset, fingerprints: Fingerprints) -> Floats:
    """For each level, that a stranger has the same one."""
    values, times, n = data.level[data.is_level], level_times(data)[1], data.n_subjects
    # Even an unusual time says little: strangers may share a whole schedule.
    sampled_then = np.clip((_occurrences(times) - 1) / n, 0.3, 1)
    same_value = _last_digit(values) / (2.5 * _NARROWEST_COHORT * np.maximum(np.abs(values), 1e-300))
    chance = np.maximum(sampled_then * np.minimum(same_value, 1), (_occurrences(fingerprints.tokens[:, 1]) - 2) / n)
    return np.where(data.censored[data.is_level] | (values == 0), 0.0, np.log(np.minimum(chance, 1)))


@dataclass(frozen=True)
class _Candidates:
    """Pairs of a subject and a roster entry that share informative levels, likeliest first."""

    i: Ints
    j: Ints
    shared: Ints
    fewer: Ints  # the smaller of their numbers of levels
    log_chance: Floats
    rare_design: Bools  # the same, and nobody else's

    @classmethod
    def find(cls, fingerprints: Fingerprints, roster: Roster, log_chances: Floats) -> "_Candidates":
        stored = _token_table(roster)
        levels = (
            _level_table(fingerprints)
            .with_columns(chance=pl.lit(pl.Series(log_chances)).gather(pl.col("level")))
            .filter(pl.col("chance") < 0)
        )
        # On huge cohorts the commonest values, which say least, would make most of the pairs.
        levels = levels.join(stored.group_by("token").len(), on="token").sort("len", "token", "level")
        pairs = (
            levels.filter(pl.col("len").cast(pl.Int64).cum_sum() <= _MOST_PAIRS)
            .join(stored, on="token")
            .unique(["level", "j"])
        )
        pairs = pairs.group_by("i", "j").agg(shared=pl.len().cast(pl.Int64), chance=pl.col("chance").sum().round(9))
        i, j, shared, chance = (column.to_numpy() for column in pairs.sort("chance", "i", "j"))
        rare = (
            (fingerprints.designs[i] == roster.designs[j])
            & (_occurrences(fingerprints.designs)[i] == 1)
            & (_occurrences(roster.designs)[j] == 1)
        )
        fewer = np.minimum(fingerprints.n_levels[i], roster.n_levels[j])
        return cls(i, j, shared, fewer, chance, rare & (len(roster) > 2))

    def best(self, among: Bools, n_subjects: int) -> Ints:
        match = np.full(n_subjects, -1)
        order = np.flatnonzero(among)[np.argsort(~self.rare_design[among], stable=True)][::-1]
        match[self.i[order]] = self.j[order]
        return match

    def weak_tests(self, n_subjects: int, among: Bools | bool = True) -> list[Ints]:
        """Who matches whom: by half their levels and a design that is nobody else's; by most of them; by all."""
        tests = (
            self.rare_design & (2 * self.shared >= self.fewer),
            2 * self.shared > self.fewer,
            self.shared >= self.fewer,
        )
        return [self.best(test & among, n_subjects) for test in tests]


def _by_outcomes(data: Dataset, roster: Roster, strong: bool, weak: bool) -> Ints:
    n, fingerprints = data.n_subjects, Fingerprints.of(data, roster.salt)
    log_chances = _log_chances(data, fingerprints)
    pairs = _Candidates.find(fingerprints, roster, log_chances)
    unshared = np.maximum(pairs.fewer - pairs.shared, 0)
    ways = np.minimum(pairs.shared, unshared) * np.log(pairs.fewer)
    expected = pairs.log_chance + ways + np.log(n * len(roster))
    match = pairs.best(
        strong & (expected < math.log(_FALSE_STRONG_MATCHES)) & ((pairs.shared > 1) | (unshared == 0)), n
    )
    if weak and _same_cohort(fingerprints.signatures, roster.signatures):
        for ours, theirs in (
            (fingerprints.signatures + fingerprints.designs, roster.signatures + roster.designs),
            (fingerprints.signatures, roster.signatures),
        ):
            match = np.where(match < 0, _lookup(ours, theirs), match)
    unmatched, found = match < 0, pairs.weak_tests(n)
    if weak and any((each[unmatched] >= 0).any() for each in found):
        from scipy.special import bdtrc

        for candidates, rate in zip(found, _chance_rates(data, roster, log_chances), strict=True):
            count = int((candidates[unmatched] >= 0).sum())
            # Coarse values match so easily that only a good part of a cohort can stand out.
            least = 1 if strong else min(n, len(roster)) / 3
            if count >= least and bdtrc(count - 1, int(unmatched.sum()), rate) < _FALSE_WEAK_ALARMS:
                match = np.where(match < 0, candidates, match)
    return match


def _same_cohort(ours: Hashes, theirs: Hashes) -> bool:
    """Where values are so coarse that everyone has a twin, two cohorts still differ in how often each occurs."""
    _, inverse = np.unique(np.concatenate([ours, theirs]), return_inverse=True)
    here, there = (np.bincount(each, minlength=inverse.max() + 1) for each in np.split(inverse, [len(ours)]))
    distance = np.abs(here - there).sum() / np.sqrt(here + there).sum()
    return bool((distance == 0 and len(here) >= 3) or (distance < 0.25 and len(here) >= 12))


def _chance_rates(data: Dataset, roster: Roster, log_chances: Floats) -> Floats:
    """For each weak test, the share of strangers that would pass it, with the benefit of the doubt."""
    n, values, own = data.n_subjects, data.level[data.is_level], Roster.of(data, with_coarse=False)
    step = np.minimum(_last_digit(values), np.median(_last_digit(values))) * (log_chances < 0)
    moved = (Fingerprints.of(data, roster.salt, values + shift * step) for shift in _DECOY_SHIFTS)
    decoys = (np.array([_Candidates.find(each, roster, log_chances).weak_tests(n) for each in moved]) >= 0).sum(axis=2)
    pairs = _Candidates.find(Fingerprints.of(data, own.salt), own, log_chances)
    twins = (np.array(pairs.weak_tests(n, pairs.i != pairs.j)) >= 0).sum(axis=1)
    among_ourselves = np.minimum((twins + 2 * np.sqrt(twins)) / n, 1)
    # With very coarse levels, the further decoys fall outside the cohort's range.
    passed = np.maximum(decoys.sum(axis=0), (decoys.max(axis=0) - 1) * len(_DECOY_SHIFTS))
    by_decoys = np.minimum((passed + 2 * np.sqrt(passed) + 2) / len(_DECOY_SHIFTS) / n, 1)
    return np.asarray(np.maximum(by_decoys, 1 - (1 - among_ourselves) ** (len(roster) / max(n - 1, 1))))
