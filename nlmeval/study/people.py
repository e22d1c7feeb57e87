"""Finding a dataset's subjects among all the people that a study knows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from nlmeval.base import spelling
from nlmeval.base.arrays import Bools, Ints
from nlmeval.base.errors import InputError, RuleError, listing
from nlmeval.identity.pairs import NO_ENTRY
from nlmeval.identity.recognition import Recognition, recognise
from nlmeval.identity.traits import SubjectTraits
from nlmeval.study.history import History, KnownRoster
from nlmeval.study.old_rosters import with_remade_rosters

NOBODY = 0  # people are numbered from 1


class Doubt(NamedTuple):
    """The subjects about whom one roster raises a question that no other has answered."""

    known: KnownRoster
    corrected: Bools  # the same people under the same IDs, but a level has changed
    namesakes: Bools  # a known ID, with other data
    lookalikes: Bools  # they may be known people
    unplaced: Bools  # they fit known people who are missing from a cohort that is plainly here
    maybe_sealed: Bools  # those of all these who may be held out

    def take(self, subjects: Ints) -> "Doubt":
        """Give the doubt about these subjects, such as the person of each course."""
        flags = (self.corrected, self.namesakes, self.lookalikes, self.unplaced, self.maybe_sealed)
        return Doubt(self.known, *(each[subjects] for each in flags))


class Identified(NamedTuple):
    """Each subject's number in the study, or NOBODY, and what is still in doubt."""

    people: Ints
    readmitted: Bools  # known by their ID alone, since all their courses are new
    doubts: list[Doubt]


def identify(history: History, traits: SubjectTraits, revises: str | None = None) -> Identified:
    """Look through the study's rosters, newest first. In the one that is revised, an ID is enough."""
    people = np.full(traits.data.n_subjects, NOBODY, np.int64)
    settled = np.zeros(len(people), np.bool_)
    by_id_alone = np.zeros(len(people), np.bool_)
    evidence = np.full(len(people), -np.inf)
    revised = _roster_of(history, revises) if revises else None
    recognitions: list[tuple[KnownRoster, Recognition]] = []
    for known in with_remade_rosters(history, traits.data.hash):
        # Or each month's monitoring would search every earlier export for its new patients.
        is_superseded = known.entry.command == "monitor" and recognitions and np.isin(known.people, people).all()
        if is_superseded and known.entry.roster != revised and known.entry.data.hash != traits.data.hash:
            continue
        # A roster of format 1 or 2 is in one model's units, so even the very same file may differ from it.
        id_is_enough = known.entry.roster == revised or known.entry.data.hash == traits.data.hash
        found = recognise(traits, known.roster, id_is_enough, np.isin(known.people, people[~by_id_alone]))
        matched = found.match != NO_ENTRY
        person = np.append(known.people, NOBODY)[found.match]
        if recognitions and recognitions[-1][0].entry is known.entry:
            # The stored form of a roster that was remade is the weaker, so it only adds people who are still missing.
            matched &= (people == NOBODY) & ~np.isin(person, people)
        recognitions.append((known, found))
        # Someone can fit a missing person of one roster by chance, and be found more surely on another.
        better = matched & np.where(found.by_id_alone, people == NOBODY, (found.evidence > evidence) | by_id_alone)
        by_id_alone[better] = found.by_id_alone[better]
        settled &= ~better | (person == people)
        people[better] = person[better]
        evidence[better] = found.evidence[better]
        # An earlier version of the data may have a changed level as it is here.
        settled |= matched & (person == people) & (~(found.corrected | found.by_id_alone) | (revised is not None))
        if (settled & np.isinf(evidence)).all():
            break
    for known in history.rosters:
        if known.entry.roster == revised:
            _require_mostly_found(people, known.people, revises)
    doubts = [_doubt(history, known, found, people, settled, by_id_alone) for known, found in recognitions]
    return Identified(people, by_id_alone, doubts)


def corrected_step(history: History, identified: Identified) -> int | None:
    """If known IDs have other outcomes, find the latest step most of whose people are here unchanged."""
    in_doubt = np.zeros(len(identified.people), np.bool_)
    for doubt in identified.doubts:
        in_doubt |= doubt.corrected | doubt.namesakes
    if not in_doubt.any():
        return None
    unchanged = identified.people[~in_doubt]
    mostly_here = (known for known in history.rosters if 2 * np.isin(known.people, unchanged).sum() > len(known.people))
    return next((known.entry.step for known in mostly_here), None)


def _doubt(
    history: History, known: KnownRoster, found: Recognition, people: Ints, settled: Bools, by_id_alone: Bools
) -> Doubt:
    sealed = list(history.sealed)
    unknown = people == NOBODY
    namesake = np.append(known.people, NOBODY)[found.namesake]
    namesakes = unknown & (namesake != NOBODY) & ~np.isin(namesake, people)
    namesakes |= by_id_alone & ~settled & (namesake == people)  # new to a later roster, but changed since this one
    corrected = found.corrected & ~settled
    lookalikes = unknown & found.doubtful
    unplaced = unknown & found.unplaced
    sealed_are_missing = np.isin(np.setdiff1d(known.people, people), sealed).any()
    maybe_sealed = (namesakes & np.isin(namesake, sealed)) | (corrected & np.isin(people, sealed))
    maybe_sealed |= (lookalikes | unplaced) & sealed_are_missing
    return Doubt(known, corrected, namesakes, lookalikes, unplaced, maybe_sealed)


def _require_mostly_found(people: Ints, revised: Ints, revises: str | None) -> None:
    found_again = np.isin(people, revised).sum()
    if 2 * found_again < min(len(people), len(revised)):
        raise RuleError(
            f"{spelling.option('revises', revises)}: only {found_again} of that step's {len(revised)} subjects are in "
            "this data.",
            f"a revision keeps their IDs, and any `cohort`. For other people, leave out {spelling.option('revises')}.",
        )


def _roster_of(history: History, step: str) -> str:
    """Give the hash of a step's roster. `step` is a number, or the name or path of a step's folder."""
    scored = [entry for entry in history.entries if entry.roster]
    for entry in scored:
        if entry.roster and Path(step).name in (entry.directory, f"{entry.step:03}", str(entry.step)):
            return entry.roster
    hint = f"choose from {listing([entry.directory for entry in scored], 20)}." if scored else ""
    raise InputError(f"{spelling.option('revises', step)}: no such step scored data.", hint)
