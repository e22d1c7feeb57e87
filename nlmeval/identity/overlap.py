"""Whether a dataset and a roster have people in common.

Pairs are ranked by their evidence. Two cohorts overlap if, for some k, strangers would hardly give k subjects such
good partners. What strangers give follows from the evidence itself, and is checked on pairs within each cohort.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.immutable import immutable
from nlmeval.identity.chance import log_binomial_tail
from nlmeval.identity.covariate_agreement import CovariateComparison
from nlmeval.identity.factors import likely_factors, middle_factor
from nlmeval.identity.histograms import FEWEST_KINDS, kinds_if_equal, log_chance_of_histograms, whole_cohort_factor
from nlmeval.identity.level_agreement import LevelAgreement, LevelComparison, Scale
from nlmeval.identity.levels import GRID, Levels
from nlmeval.identity.pairs import best_of_each, candidate_pairs, sample_with_all
from nlmeval.identity.roster import Roster

# Logs of the chance that strangers look as alike. A doubt costs a question; a false match could not be undone.
DOUBTFUL = np.log(8e-3)
PLAIN = np.log(2e-5)

_ALL_CHANGED = 0.1  # the share of exports in which all the covariates have nothing to say
_FEWEST_KINDS_FOR_A_DOUBT = 3  # of level; even tiny cohorts seldom have just the same three
_NEARLY_ROUND = 0.01  # how far a factor may be from one with two digits, for that one to be tried too
_NEARLY_ALL = 0.9  # strangers whose doses follow their IDs fit more often than other pairs, but not this often
_NOISE = 0.03  # of a level; covers a small offset, or rounding twice
_OVERSTATED = np.log(4)  # the evidence may overstate what strangers give by about this much
_PLAUSIBLE_LOG_FACTORS = 2  # the range in which a search for a factor finds strangers' levels alike


@immutable
class Overlap:
    """What one guess at the scale makes of the two cohorts."""

    scale: Scale
    levels: LevelAgreement  # of every candidate pair
    evidence: Floats
    ranked: Ints  # one pair for each of some subjects, the most telling first
    log_chance: float
    n_telling: int  # how many of the ranked pairs give that chance

    @property
    def telling(self) -> Ints:
        """The pairs that chance explains least."""
        return self.ranked[: self.n_telling]

    @property
    def is_plain(self) -> bool:
        """Whether they surely overlap. Covariates alone cannot show it: a simulation on the same design has them."""
        agreeing = ((self.levels.evidence > 0) | (self.levels.complete & self.levels.comparable))[self.telling]
        return bool(self.log_chance < PLAIN and 2 * agreeing.sum() >= len(agreeing))


class Search:
    """The comparison of some subjects with a roster, under each likely scale."""

    def __init__(self, here: Roster, there: Roster) -> None:
        self.here = here
        self.there = there
        self.pairs = candidate_pairs(here, there)
        self.levels = LevelComparison(here.levels, there.levels)
        self.covariates = CovariateComparison.of(here, there)
        self.covariate_evidence = self.covariates.evidence(self.pairs)
        self._tempered_evidence = _tempered(self.covariate_evidence)
        self.same_number: Bools = here.numbers[self.pairs.subject] == there.numbers[self.pairs.entry]
        self.same_ending: Bools = here.endings[self.pairs.subject] == there.endings[self.pairs.entry]
        self.same_position: Bools = here.positions[self.pairs.subject] == there.positions[self.pairs.entry]
        self.links = (self.same_number, self.same_ending, self.same_position)
        self.n_smaller = min(len(here), len(there))
        self.log_n_pairs = np.log(len(here) * len(there))
        self.tried: list[Overlap] = []

    def best(self) -> Overlap:
        """Find the scale under which the cohorts overlap most clearly."""
        plain = self._under(Scale())
        if plain.n_telling == self.n_smaller and plain.levels.complete[plain.ranked].all():
            checked = self._checked(plain)
            if checked.is_plain:
                return checked
        for scale in self._likely_scales():
            self._under(scale)
        rescaled = [each for each in self.tried if not is_power_of_ten(each.scale.factor)]
        factors = [1.0, self._likely_unit]
        if rescaled:
            best = min(*rescaled, self._best_link(rescaled), key=_chance)
            factors.append(self.levels.refined(self.pairs[best.telling], best.scale))
        for factor in factors:
            for scale in (Scale(factor), Scale(factor, rounded_apart=True, noise=_NOISE)):
                if all(each.scale != scale for each in self.tried):
                    self._under(scale)
        by_pairs = self._checked(min(self.tried, key=_chance))
        found = (by_pairs, self._best_link(self.tried), self._by_histograms())
        return min(found, key=lambda each: (not each.is_plain, each.log_chance))

    def _likely_scales(self) -> list[Scale]:
        here, there = self.here.levels, self.there.levels
        factors = [self._ratio_of_means, *likely_factors(here, there, self.pairs, with_runs=True)]
        by_covariates = best_of_each(self.pairs.subject, self.covariate_evidence)
        for favoured in (*self.links, by_covariates[self.covariate_evidence[by_covariates] > 0]):
            factors += likely_factors(here, there, self.pairs[favoured])
        scales = {Scale(self._likely_unit): None}
        tried = [0.0, np.log(self._likely_unit)]
        for factor in factors:
            # People multiply or divide by factors such as 1.1, which votes only come near.
            for typed in (float(f"{factor:.2g}"), 1 / float(f"{1 / factor:.2g}")):
                if abs(typed / factor - 1) < _NEARLY_ROUND:
                    scales[Scale(typed, rounded_apart=not is_power_of_ten(typed))] = None
            if np.abs(np.log(factor) - tried).min() > self._resolution / 2:
                tried.append(np.log(factor))
                scales[Scale(factor, rounded_apart=True)] = None
        # A link's votes do not pile up if the levels were rounded before they were rescaled, but their middle holds.
        for linked in self.links:
            if middle := middle_factor(here, there, self.pairs[linked]):
                scales[Scale(middle, rounded_apart=True, noise=_NOISE)] = None
        return [scale for scale in scales if scale != Scale()]

    @cached_property
    def _ratio_of_means(self) -> float:
        if not (len(self.here.levels.logs) and len(self.there.levels.logs)):
            return 1.0
        return float(np.exp(self.here.levels.logs.mean() - self.there.levels.logs.mean()))

    @cached_property
    def _likely_unit(self) -> float:
        """The power of ten that brings the two cohorts' levels nearest."""
        return float(10.0 ** np.round(np.log10(self._ratio_of_means)))

    @cached_property
    def _resolution(self) -> float:
        """How far apart the logs of two factors must be for the levels to tell them apart."""
        return GRID + max(_relative_half_step(self.here.levels), _relative_half_step(self.there.levels))

    def _under(self, scale: Scale) -> Overlap:
        levels = self.levels.agreement(self.pairs, scale)
        evidence = levels.evidence + self._tempered_evidence
        best = best_of_each(self.pairs.subject if len(self.here) == self.n_smaller else self.pairs.entry, evidence)
        ranked = best[np.argsort(-evidence[best], stable=True)]
        log_chance, n_telling = self._least_chance(self.log_n_pairs - evidence[ranked], scale)
        self.tried.append(Overlap(scale, levels, evidence, ranked, log_chance, n_telling))
        return self.tried[-1]

    def _least_chance(self, log_expected: Floats, scale: Scale) -> tuple[float, int]:
        """`log_expected` is of the number of strangers' pairs that would be as good as each ranked one."""
        ranks = np.arange(1, len(log_expected) + 1)
        log_chances = log_binomial_tail(ranks, self.n_smaller, log_expected - np.log(self.n_smaller))
        least = int(np.argmin(log_chances))
        return float(log_chances[least] + self.log_n_factors(scale)), least + 1

    def log_n_factors(self, scale: Scale) -> float:
        """Give the log of the number of factors among which this one was in effect chosen."""
        return (
            0.0
            if is_power_of_ten(scale.factor)
            else float(np.log1p(_PLAUSIBLE_LOG_FACTORS / (self._resolution + scale.noise)))
        )

    @cached_property
    def _personal_evidence(self) -> Floats:
        """What covariates add to a link. They never count against it, since an export may have changed them."""
        linked = np.any(self.links, axis=0)
        evidence = np.zeros(len(self.pairs))
        evidence[linked] = np.maximum(self.covariates.personal().evidence(self.pairs[linked]), 0)
        return evidence

    def _best_link(self, tried: list[Overlap]) -> Overlap:
        return min((self._by_link(linked, each) for linked in self.links for each in tried), key=_chance)

    def _by_link(self, linked: Bools, overlap: Overlap) -> Overlap:
        """Test whether all who are linked, by ID or position, are the same people. Their evidence then adds up."""
        pairs = np.flatnonzero(linked)
        subjects = self.pairs.subject[pairs]
        evidence = overlap.levels.evidence[pairs] + self._personal_evidence[pairs]
        evidence -= np.log(np.bincount(subjects)[subjects])
        best = best_of_each(subjects, evidence)
        log_chance = min(-evidence[best].sum(), self._log_chance_of_fitting(linked, overlap.levels))
        log_chance += self.log_n_factors(overlap.scale) + np.log(len(self.links))
        return replace(overlap, ranked=pairs[best], log_chance=float(log_chance), n_telling=len(best))

    def _log_chance_of_fitting(self, linked: Bools, levels: LevelAgreement) -> float:
        """If nearly all linked pairs fit, however coarsely, give the chance of that at the rate of the other pairs."""
        fits = levels.complete[linked & levels.comparable]
        others = levels.complete[~linked & levels.comparable]
        if not len(fits) or fits.mean() < _NEARLY_ALL:
            return 0.0
        rate = (others.sum() + 2) / (len(others) + 3)
        log_mean = np.log([-np.log1p(-rate)])
        return float(log_binomial_tail(np.array([fits.sum()]), len(fits), log_mean)[0])

    def _checked(self, overlap: Overlap) -> Overlap:
        """Keep what strangers are expected to give within the bounds that pairs inside each cohort allow."""
        evidence = overlap.evidence[overlap.ranked]
        log_expected = self.log_n_pairs - evidence
        if self._least_chance(log_expected - _OVERSTATED, overlap.scale)[0] > DOUBTFUL:
            return overlap
        within = self._evidence_within(overlap.scale)
        if not len(within):
            return overlap
        # Pairs that are beyond all chance are one person who is in a file twice.
        beyond_chance = self.log_n_pairs - PLAIN
        rising = np.sort(within[within < beyond_chance])
        n_as_good = (len(rising) - np.searchsorted(rising, evidence - 1e-9)) / 2  # each pair is there in both orders
        per_pair = self.log_n_pairs - np.log(len(within) / 2)
        lower = np.log(np.maximum(n_as_good + 2 * np.sqrt(n_as_good), 1e-300)) + per_pair
        upper = np.log(n_as_good + 3 * np.sqrt(n_as_good) + 5) + per_pair
        log_expected = np.where(n_as_good > 0, np.clip(log_expected, lower, upper), np.minimum(log_expected, upper))
        log_chance, n_telling = self._least_chance(log_expected, overlap.scale)
        return replace(overlap, log_chance=log_chance, n_telling=n_telling)

    def _evidence_within(self, scale: Scale) -> Floats:
        """Compare strangers in each cohort, as finely as the two cohorts can be compared."""
        here, there = self.here.levels, self.there.levels
        sides = (
            (here, self.covariates.within_here(), _half_step(there) * scale.factor),
            (there, self.covariates.within_there(), _half_step(here) / scale.factor),
        )
        found = []
        for levels, covariates, other_half_step in sides:
            pairs = sample_with_all(levels, len(levels.counts))
            pairs = pairs[pairs.subject != pairs.entry]
            own_scale = replace(scale, factor=1.0, least_half_step=other_half_step)
            agreement = LevelComparison(levels, levels).agreement(pairs, own_scale)
            found.append(agreement.evidence + _tempered(covariates.evidence(pairs)))
        return np.concatenate(found)

    def _by_histograms(self) -> Overlap:
        """Where everyone has a stranger's levels too, no pair tells; but two cohorts still differ in their counts."""
        here, there = self.here.levels, self.there.levels
        factor = whole_cohort_factor(here, there)
        log_chance = 2 * PLAIN if factor else log_chance_of_histograms(here, there, self._likely_unit)
        n_kinds = kinds_if_equal(here, there, self._likely_unit)
        if n_kinds >= _FEWEST_KINDS_FOR_A_DOUBT:
            log_chance = min(log_chance, 2 * PLAIN if n_kinds >= FEWEST_KINDS else (DOUBTFUL + PLAIN) / 2)
        if log_chance > DOUBTFUL:
            return replace(self.tried[0], log_chance=0.0)
        factor = factor or self._likely_unit
        if abs(np.log(factor / self._likely_unit)) < self._resolution / 2:
            overlap = self._under(Scale(self._likely_unit))
        else:
            overlap = self._under(Scale(factor, rounded_apart=True))
        n_complete = int(overlap.levels.complete[overlap.ranked].sum())
        return replace(overlap, log_chance=log_chance, n_telling=max(n_complete, 1))


def is_power_of_ten(factor: float) -> bool:
    """Say whether a factor is 1, or can be a change of unit."""
    return bool(factor == 10.0 ** np.round(np.log10(factor)))


def _chance(overlap: Overlap) -> float:
    return overlap.log_chance


def _tempered(evidence: Floats) -> Floats:
    """Limit what covariates can say against a pair, since an export may have changed them all."""
    return np.asarray(np.logaddexp(np.log(_ALL_CHANGED), np.log(1 - _ALL_CHANGED) + evidence))


def _half_step(levels: Levels) -> float:
    return float(np.median(levels.half_steps)) if len(levels.logs) else 0.0


def _relative_half_step(levels: Levels) -> float:
    return float(np.median(levels.half_steps / levels.values)) if len(levels.logs) else 0.0
