"""Fingerprints as a model file holds them."""

import numpy as np

from nlmeval.base.arrays import Bools
from nlmeval.data.dataset import Dataset
from nlmeval.identity.pairs import NO_ENTRY
from nlmeval.identity.recognition import recognise
from nlmeval.identity.roster import AnyRoster, Roster, read_roster
from nlmeval.identity.traits import SubjectTraits
from nlmeval.model.schema import SubjectGroup


def group_of(data: Dataset, subjects: Bools | None, role: str, traits: SubjectTraits | None = None) -> SubjectGroup:
    """Make storable fingerprints of these subjects' people, or of all, leaving out those without levels.

    `traits` are those of the data, if they are at hand.
    """
    chosen = data.any_by_person(data.has_levels if subjects is None else data.has_levels & subjects)
    return as_group(Roster.of(traits or SubjectTraits.of(data)).take(np.flatnonzero(chosen)), role)


def as_group(roster: AnyRoster, role: str) -> SubjectGroup:
    """Give a roster the form that it has in a model file."""
    return SubjectGroup.model_validate({"role": role} | roster.to_json())


def roster_of(group: SubjectGroup, source: str) -> AnyRoster:
    """Read a group's fingerprints. `source` names the file, in case it is damaged."""
    return read_roster(group.model_dump(exclude_none=True), source)


def find(data: Dataset, group: SubjectGroup, source: str = "the model") -> tuple[Bools, Bools]:
    """Flag the subjects who are in the group, and those who may be. An ID alone raises no doubt."""
    found = recognise(SubjectTraits.of(data), roster_of(group, source), same_ids=group.role != "development")
    return (found.match != NO_ENTRY)[data.person], (found.doubtful | found.unplaced)[data.person]
