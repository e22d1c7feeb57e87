"""Giving a roster of format 1 or 2 the tolerance of format 3, from the data that it was made of."""

from collections.abc import Iterator
from pathlib import Path

from nlmeval.base.errors import NlmevalError
from nlmeval.data.inputs import Inputs
from nlmeval.identity.format_2.recognition import recognise
from nlmeval.identity.pairs import NO_ENTRY
from nlmeval.identity.roster import Roster
from nlmeval.identity.traits import SubjectTraits
from nlmeval.study.history import FROZEN_FILE, History, KnownRoster


def with_remade_rosters(history: History, data_hash: str) -> Iterator[KnownRoster]:
    """Yield the study's rosters, newest first. An old one of other data than these is preceded by its remade form."""
    for known in history.rosters:
        if known.entry.data.hash != data_hash and (remade := _remade(history, known)):
            yield remade
        yield known


def _remade(history: History, known: KnownRoster) -> KnownRoster | None:
    """Make an old roster anew, if its data are where they were and unchanged."""
    entry = known.entry
    if isinstance(known.roster, Roster) or not entry.data.file or not entry.model:
        return None
    has_frozen = FROZEN_FILE in entry.outputs
    model = history.path(entry, FROZEN_FILE) if has_frozen else entry.model.file
    if model is None or not Path(entry.data.file).is_file():
        return None
    try:
        data = Inputs.read(model, Path(entry.data.file)).data
    except NlmevalError:
        return None
    if data.hash != entry.data.hash:
        return None
    traits = SubjectTraits.of(data)
    entries = recognise(traits.data, known.roster, weak=False).namesake
    if data.n_people != len(known.roster) or (entries == NO_ENTRY).any():
        return None
    return KnownRoster(entry, Roster.of(traits), known.people[entries])
