"""How much better two lists of levels agree than strangers' would.

Evidence is a log likelihood ratio, of one person against two (Fellegi and Sunter, JASA 1969). A shared level adds
−log of the chance that a stranger's is as near, and a level that is not shared counts against.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, owners, select_lists
from nlmeval.base.immutable import immutable
from nlmeval.identity.chance import log_choose
from nlmeval.identity.levels import GRID, Levels
from nlmeval.identity.pairs import Pairs

# The share of true pairs that are expected to agree in each way.
_ALL_IN_PLACE = 0.7
_ALL_SOMEWHERE = 0.3  # levels were dropped or added
_NOT_ALL = 0.03

# Limits on the log-scale SDs of subjects' first levels, and of their later ones given the one before.
_FIRST_SDS = (0.15, 0.5)
_LATER_SDS = (0.07, 0.4)
_FEWEST_FOR_AN_SD = 8  # values; with fewer, twice the lower limit is assumed
_WIDTH_IN_SDS = 3  # a normal density is 1 / (2.5 SD) at its mode, and 1 / (3.5 SD) on average
_OWN_RECURRENCES = 3  # the level itself, a copy of its subject, and one for luck
_LOG_RANGE = 128  # wider than any two logs are apart, so that one sorted array keeps subjects apart


@immutable
class Scale:
    """A guess at how the levels here were made from those there: multiplied by `factor`, and rounded."""

    factor: float = 1.0
    rounded_apart: bool = False  # both were rounded from finer values, and not one from the other
    noise: float = 0.0  # a share of the level, beyond rounding
    least_half_step: float = 0.0

    def tolerance(self, values: Floats, ours: Floats, theirs: Floats) -> Floats:
        """Give how far apart one level can be in two files, from its value and its half step in each."""
        theirs = np.maximum(self.factor * theirs, self.least_half_step)
        rounding = ours + theirs if self.rounded_apart else np.maximum(ours, theirs)
        return rounding + (self.noise + GRID) * values


class LevelAgreement(NamedTuple):
    """For each pair."""

    evidence: Floats
    complete: Bools  # all of the shorter list is in the longer; also true if one is empty
    comparable: Bools  # both have levels


@immutable
class LevelComparison:
    """The levels of a dataset's subjects, and those of a roster's entries."""

    here: Levels
    there: Levels

    def agreement(self, pairs: Pairs, scale: Scale) -> LevelAgreement:
        """Compare each pair's levels in two ways, in place and in any order, and keep the better."""
        ours = self.here.counts[pairs.subject]
        theirs = self.there.counts[pairs.entry]
        possible = np.minimum(ours, theirs)
        pair, level, partner = self._shared(pairs, scale)
        entry = pairs.entry[pair]

        repeated = np.zeros(len(pair), np.bool_)  # a level there has already been counted for this pair
        repeated[1:] = (pair[1:] == pair[:-1]) & (partner[1:] == partner[:-1])
        keys = entry * _LOG_RANGE + self.there.logs[partner]
        reach = self._widths[level] / 2
        n_near = np.searchsorted(self._keys, keys + reach) - np.searchsorted(self._keys, keys - reach)
        gains = np.where(repeated, 0, -np.log(np.minimum(n_near * self._chance(level, partner, scale), 1)))
        n_shared = np.minimum(np.bincount(pair, minlength=len(pairs)), possible)
        somewhere = np.bincount(pair, gains, len(pairs)) + _log_prior(n_shared, possible, ours, _ALL_SOMEWHERE)

        opposite = np.minimum(self.there.starts[entry] + self.here.place[level], len(self.there.subject) - 1)
        fits = (self.here.place[level] < theirs[pair]) & self._fit(level, opposite, scale)
        gains = -np.log(self._chance(level[fits], opposite[fits], scale))
        n_in_place = np.bincount(pair[fits], minlength=len(pairs))
        share = np.where(ours == theirs, _ALL_IN_PLACE, _ALL_SOMEWHERE)
        in_place = np.bincount(pair[fits], gains, len(pairs)) + _log_prior(n_in_place, possible, possible, share)

        evidence = np.where(possible > 0, np.maximum(in_place, somewhere), 0)
        return LevelAgreement(evidence, complete=n_shared == possible, comparable=possible > 0)

    def refined(self, pairs: Pairs, scale: Scale) -> float:
        """Give the factor that suits these pairs' shared levels best, by weighted least squares on their logs."""
        _, level, partner = self._shared(pairs, scale)
        if not len(level):
            return scale.factor
        weights = (self.here.values[level] / self._tolerance(level, partner, scale)) ** 2
        return float(np.exp(np.average(self.here.logs[level] - self.there.logs[partner], weights=weights)))

    def _shared(self, pairs: Pairs, scale: Scale) -> tuple[Ints, Ints, Ints]:
        """Give the pair, the level here and the level there, for each level that its partner has too."""
        starts, positions = select_lists(self.here.starts, pairs.subject)
        pair = owners(starts)
        level = self._rising_here[positions]
        if not len(self._keys):
            return pair[:0], level[:0], level[:0]
        entry = pairs.entry[pair]
        keys = entry * _LOG_RANGE + (self.here.logs[level] - np.log(scale.factor))
        above = np.searchsorted(self._keys, keys)
        partner = np.full(len(level), -1)
        for position in (np.maximum(above - 1, 0), np.minimum(above, len(self._keys) - 1)):
            other = self._rising_there[position]
            partner = np.where(self._fit(level, other, scale) & (self.there.subject[other] == entry), other, partner)
        found = np.flatnonzero(partner >= 0)
        return pair[found], level[found], partner[found]

    def _tolerance(self, level: Ints, partner: Ints, scale: Scale) -> Floats:
        return scale.tolerance(self.here.values[level], self.here.half_steps[level], self.there.half_steps[partner])

    def _fit(self, level: Ints, partner: Ints, scale: Scale) -> Bools:
        distance = np.abs(self.here.values[level] - scale.factor * self.there.values[partner])
        return distance <= self._tolerance(level, partner, scale)

    def _chance(self, level: Ints, partner: Ints, scale: Scale) -> Floats:
        """Give the chance that one level of a stranger's fits as well, which is no less than how often it recurs."""
        ours, theirs = self._recurrences
        by_width = 2 * self._tolerance(level, partner, scale) / self.here.values[level] / self._widths[level]
        return np.clip(by_width, np.maximum(ours[level], theirs[partner]), 1)

    @cached_property
    def _rising_here(self) -> Ints:
        return np.argsort(self.here.subject * _LOG_RANGE + self.here.logs, stable=True)

    @cached_property
    def _rising_there(self) -> Ints:
        return np.argsort(self.there.subject * _LOG_RANGE + self.there.logs, stable=True)

    @cached_property
    def _keys(self) -> Floats:
        return (self.there.subject * _LOG_RANGE + self.there.logs)[self._rising_there]

    @cached_property
    def _recurrences(self) -> tuple[Floats, Floats]:
        return _recurrence(self.here), _recurrence(self.there)

    @cached_property
    def _widths(self) -> Floats:
        """For each level here, the range of logs over which a stranger's would be spread."""
        larger = max(self.here, self.there, key=lambda levels: len(levels.subject))
        later = np.flatnonzero(larger.place > 0)
        changes = larger.logs[later] - larger.logs[later - 1]
        place = larger.place[later]
        changes -= np.bincount(place, changes)[place] / np.bincount(place)[place]
        first_sd = _sd(larger.logs[larger.place == 0], *_FIRST_SDS)
        return _WIDTH_IN_SDS * np.where(self.here.place == 0, first_sd, _sd(changes, *_LATER_SDS))


def _log_prior(n_shared: Ints, possible: Ints, choices: Ints, share_if_all: Floats | float) -> Floats:
    """Give the log of the share of true pairs in which just these levels, of all the choices, would agree."""
    share = np.where(n_shared == possible, share_if_all, _NOT_ALL / np.maximum(possible, 1))
    return np.log(share) - log_choose(choices, n_shared)


def _recurrence(levels: Levels) -> Floats:
    """Give the share of other subjects with the same level in the same place, as when a limit stands for a level."""
    _, inverse, counts = np.unique(levels.place << 16 | levels.value_codes, return_inverse=True, return_counts=True)
    return np.maximum(counts[inverse] - _OWN_RECURRENCES, 0) / max(len(levels.counts), 1)


def _sd(values: Floats, lowest: float, highest: float) -> float:
    """Estimate an SD from the interquartile range, which for a normal is 1.35 of it."""
    if len(values) < _FEWEST_FOR_AN_SD:
        return 2 * lowest
    rising = np.sort(values)
    quarter = len(values) // 4
    return float(np.clip((rising[-1 - quarter] - rising[quarter]) / 1.35, lowest, highest))
