"""Which of a dataset's subjects are on a roster, whatever they are called in it. This module shows the order."""

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.immutable import immutable
from nlmeval.identity.assignment import assign
from nlmeval.identity.covariate_agreement import CovariateComparison
from nlmeval.identity.doubts import could_be_missing, lookalikes
from nlmeval.identity.format_2 import recognition as format_2
from nlmeval.identity.format_2.fingerprints import cohort_hash
from nlmeval.identity.format_2.readings import closest_reading
from nlmeval.identity.format_2.roster import Roster as OldRoster
from nlmeval.identity.level_agreement import LevelComparison, Scale
from nlmeval.identity.namesakes import are_unchanged, find_readmitted, match_by_id
from nlmeval.identity.overlap import PLAIN, Search, is_power_of_ten
from nlmeval.identity.pairs import NO_ENTRY, Pairs, lookup
from nlmeval.identity.roster import AnyRoster, Roster
from nlmeval.identity.traits import SubjectTraits


@immutable
class Recognition:
    """For each subject; an entry is a position on the roster, or NO_ENTRY."""

    match: Ints  # the entry of the same person
    evidence: Floats  # for the match; infinite if it rests on the ID
    corrected: Bools  # matched, and with the same ID in the same cohort, but a level has changed
    namesake: Ints  # not matched: the entry with the same ID in the same cohort, if nobody else is that person
    doubtful: Bools  # not matched, but may be on the roster; naming another cohort says that it is not
    unplaced: Bools  # not matched, but fits a missing person of a cohort that is plainly here
    by_id_alone: Bools  # matched as readmitted, with none of the courses that the roster knows

    def take(self, subjects: Ints) -> "Recognition":
        """Give the findings of these subjects, such as the person of each course."""
        return Recognition(**{name: values[subjects] for name, values in vars(self).items()})


def recognise(
    traits: SubjectTraits, roster: AnyRoster, revised: bool = False, found: Bools | None = None, same_ids: bool = True
) -> Recognition:
    """Find each subject on the roster: by its ID if its levels agree, and otherwise by all that is known of it.

    If the data are `revised`, an ID is enough. `found` flags the entries whose people are known to be here.
    In data with episodes it is enough for new courses too, unless the roster's people were not given the `same_ids`.
    """
    found = np.zeros(len(roster), np.bool_) if found is None else found
    if isinstance(roster, OldRoster):
        return _on_old_roster(traits, roster, revised, found)
    here = Roster.of(traits, roster.salt)
    is_other_cohort = traits.data.cohort is not None and here.cohort != roster.cohort
    same_id = lookup(here.names, roster.names)
    namesake = np.full(len(here), NO_ENTRY) if is_other_cohort else same_id

    readmitted = by_id_alone = np.zeros(len(here), np.bool_)
    if traits.salt == roster.salt:
        match = same_id.copy()
    else:
        if same_ids and traits.data.has_episodes and traits.courses:
            readmitted, by_id_alone = find_readmitted(traits.courses, here, roster, namesake)
        match = np.where(readmitted, namesake, match_by_id(here, roster, np.where(readmitted, NO_ENTRY, namesake)))
    evidence = np.full(len(here), np.inf)
    corrected = np.zeros(len(here), np.bool_)
    doubtful = np.zeros(len(here), np.bool_)
    unplaced = np.zeros(len(here), np.bool_)
    rest = np.flatnonzero(match == NO_ENTRY)
    if len(roster) and here.levels.counts[rest].any():
        search = Search(here.take(rest), roster)
        overlap = search.best()
        if overlap.is_plain:
            match[rest], evidence[rest], unplaced[rest] = assign(search, overlap, _entries(match, roster))
            corrected[rest] = (match[rest] != NO_ENTRY) & (match[rest] == namesake[rest])
            if is_power_of_ten(overlap.scale.factor):
                corrected &= ~are_unchanged(here, roster, namesake, overlap.scale.factor)
        else:
            taken = _entries(match[~by_id_alone], roster) | found
            doubtful[rest] = lookalikes(search, overlap, taken, traits.are_counted)

    if revised and not is_other_cohort and (namesake == NO_ENTRY).all():
        namesake = lookup(here.numbers, roster.numbers)
    namesake = np.where((match == NO_ENTRY) & ~np.append(_entries(match, roster), True)[namesake], namesake, NO_ENTRY)
    if revised:
        evidence[match == NO_ENTRY] = np.inf
        match = np.where(match == NO_ENTRY, namesake, match)
    # A few readmissions do not make a later export a part of the known cohort.
    by_outcomes = np.where(by_id_alone, NO_ENTRY, match)
    doubtful |= could_be_missing(here, roster, by_outcomes, ~_entries(match, roster) & ~found)
    unmatched = match == NO_ENTRY
    return Recognition(
        match=match,
        evidence=evidence,
        corrected=corrected,
        namesake=np.where(unmatched, namesake, NO_ENTRY),
        doubtful=doubtful & unmatched & (not is_other_cohort),
        unplaced=unplaced & unmatched,
        by_id_alone=by_id_alone,
    )


def first_twins(traits: SubjectTraits) -> Ints:
    """Give, for each subject, the first one here with the same levels, where chance cannot explain it."""
    signatures = traits.levels.signatures
    first = lookup(signatures, signatures)
    itself = np.arange(len(first))
    pairs = Pairs.of(np.where((first == itself) | (traits.levels.counts == 0), NO_ENTRY, first))
    if not len(pairs):
        return itself
    roster = Roster.of(traits)
    evidence = LevelComparison(traits.levels, traits.levels).agreement(pairs, Scale()).evidence
    evidence += CovariateComparison.of(roster, roster).evidence(pairs)
    twins = pairs[evidence > 2 * np.log(len(first)) - PLAIN]
    itself[twins.subject] = twins.entry
    return itself


def _entries(match: Ints, roster: AnyRoster) -> Bools:
    """Flag the entries that someone matches."""
    return np.bincount(match[match != NO_ENTRY], minlength=len(roster)) > 0


def _on_old_roster(traits: SubjectTraits, roster: OldRoster, revised: bool, found: Bools) -> Recognition:
    """Follow the rules of formats 1 and 2, and doubt the rest of a renamed cohort that is only partly recognised."""
    data = closest_reading(traits.data, roster)
    old = format_2.recognise(data, roster)
    match = np.where((old.match == NO_ENTRY) & revised, old.namesake, old.match)
    unmatched = match == NO_ENTRY
    n_renamed = (~unmatched & (match != old.namesake)).sum()
    has_missing = (~_entries(match, roster) & ~found & (roster.n_levels > 0)).any()
    is_other_cohort = data.cohort is not None and cohort_hash(data, roster.salt) != roster.cohort
    in_doubt = n_renamed >= 2 and has_missing and not is_other_cohort
    nobody = np.zeros(len(match), np.bool_)
    doubtful = unmatched & (traits.levels.counts > 0) & in_doubt
    namesake = np.where(unmatched, old.namesake, NO_ENTRY)
    return Recognition(match, np.full(len(match), np.inf), nobody, namesake, doubtful, nobody, nobody)
