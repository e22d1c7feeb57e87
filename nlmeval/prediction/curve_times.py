"""The times at which a subject's curve is drawn, and the dataset with a record at each of them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nlmeval.base.arrays import Floats, Ints, starts_of
from nlmeval.data.added_records import empty_records
from nlmeval.data.dataset import OTHER, Dataset
from nlmeval.model.definition import Model

_MOST_DOSES = 36  # of a subject; a panel cannot resolve more, so a longer stay keeps those just before each level
_MOST_PIECES = 12  # and has no room for more
_MOST_LEVELS = 60
_POINTS = 110  # of a subject, roughly
_FEWEST_BETWEEN = 6  # points between two events
_MOST_BETWEEN = 24
_INSET = 1e-4  # of the time between two events; it keeps a point on its own side of each


class Dose(NamedTuple):
    time: float
    record: int  # that states or implies it


class Piece(NamedTuple):
    """A stretch of time that ends at a level, and through which the records say what was given."""

    subject: int
    period: range  # the records since the amounts last started afresh
    start: float
    levels: Ints
    doses: list[Dose]


def pieces_of(data: Dataset, subject: int, endpoint: int) -> list[Piece]:
    """Choose what to draw of a subject. A steady-state dose says nothing of the time since the records before it."""
    first, stop = data.starts[subject : subject + 2]
    own = np.arange(first, stop)
    levels = own[data.is_level[own] & (data.endpoint[own] == endpoint)][:_MOST_LEVELS]
    starts_afresh = own[data.is_reset[own] | (data.steady_state[own] == 1)]
    bounds = np.union1d([data.baselines[subject], stop], starts_afresh)
    whole = [
        _up_to_last_level(data, subject, range(start, end), sampled)
        for start, end in pairwise(bounds.tolist())
        if len(sampled := levels[(start <= levels) & (levels < end)])
    ]
    if sum(len(piece.doses) for piece in whole) > _MOST_DOSES:
        n_doses = max(_MOST_DOSES // len(np.unique(data.time[levels])), 1)
        whole = [part for piece in whole for part in _before_each_level(data, piece, n_doses)]
    return whole[:_MOST_PIECES]


def _up_to_last_level(data: Dataset, subject: int, period: range, levels: Ints) -> Piece:
    end = data.time[levels[-1]]
    doses = []
    for record in range(period.start, levels[-1]):
        if data.is_dose[record]:
            interval = data.interval[record]
            n_more = min(data.additional[record], int((end - data.time[record]) / interval)) if interval else 0
            doses += [Dose(time, record) for time in (data.time[record] + interval * np.arange(n_more + 1)).tolist()]
    start = float(data.time[period.start])
    if _shows_interval_before(data, subject, period.start):
        start -= data.interval[period.start]
        doses.append(Dose(start, period.start))
    return Piece(subject, period, start, levels, sorted(doses))


def _shows_interval_before(data: Dataset, subject: int, record: int) -> bool:
    """A steady state also holds for the interval before its record, unless other records stand in that."""
    if data.steady_state[record] != 1 or not data.interval[record]:
        return False
    return bool(record == data.starts[subject] or data.time[record - 1] <= data.time[record] - data.interval[record])


def _before_each_level(data: Dataset, piece: Piece, n_doses: int) -> Iterator[Piece]:
    """Keep so many doses before each level. Stretches that meet stay one piece."""
    times = np.array([piece.start, *(dose.time for dose in piece.doses)])
    ends = data.time[piece.levels]
    starts = times[np.maximum(np.searchsorted(times, ends) - n_doses, 0)]
    for run in np.split(np.arange(len(ends)), np.flatnonzero(starts[1:] > ends[:-1]) + 1):
        start = float(starts[run[0]])
        doses = [dose for dose in piece.doses if start <= dose.time <= ends[run[-1]]]
        yield piece._replace(start=start, levels=piece.levels[run], doses=doses)


def _events(data: Dataset, piece: Piece) -> Floats:
    """Give the times at which the curve may turn or jump."""
    period = np.array(piece.period)
    levels = period[data.is_level[period]]
    infusion_ends = [
        time + (data.amount[record] / data.rate[record] if data.rate[record] > 0 else data.duration[record])
        for time, record in piece.doses
    ]
    dose_times = [dose.time for dose in piece.doses]
    times = np.unique([piece.start, *dose_times, *infusion_ends, *data.time[levels], *data.available[levels]])
    return np.asarray(times[(piece.start <= times) & (times <= data.time[piece.levels[-1]])])


def _between(events: Floats, n_points: int) -> Floats:
    """Place points between the events, closest where each stretch begins, since a curve bends most after a dose."""
    shares = np.clip(np.linspace(0, 1, n_points) ** 1.6, _INSET, 1 - _INSET)
    return np.ravel(events[:-1, None] + np.diff(events)[:, None] * shares)


class _Slot(NamedTuple):
    """A record of the extended dataset. These sort into its order."""

    before: int  # the record of the data that it precedes, or is
    is_recorded: bool
    time: float
    source: int  # the record that it copies
    piece: int  # that it is a point of, or -1
    is_dose: bool = False


def with_curve_records(model: Model, data: Dataset, pieces: list[Piece], endpoint: int) -> tuple[Dataset, Ints]:
    """Add a record for each point of these pieces. Also give each record's piece, or -1 if it is no point of any.

    An added record has the covariates that are in force at its time, so it changes no other prediction.
    """
    piece_of = {record: number for number, piece in enumerate(pieces) for record in piece.levels.tolist()}
    slots = [_Slot(each, True, time, each, piece_of.get(each, -1)) for each, time in enumerate(data.time.tolist())]
    events = [_events(data, piece) for piece in pieces]
    n_stretches = np.bincount([piece.subject for piece in pieces], [len(times) for times in events])
    for number, piece in enumerate(pieces):
        first = piece.period.start
        if piece.start < data.time[first]:
            slots.append(_Slot(first, False, piece.start, first, -1, is_dose=True))
        n_points = int(np.clip(_POINTS / n_stretches[piece.subject], _FEWEST_BETWEEN, _MOST_BETWEEN))
        times = _between(events[number], n_points)
        following = first + np.searchsorted(data.time[first : piece.period.stop], times, side="right")
        sources = following if model.covariate_carry == "next" else np.maximum(following - 1, first)
        for before, time, source in zip(following, times, sources, strict=True):
            slots.append(_Slot(before, False, time, source, number))

    _, is_recorded, time, source, piece_numbers, is_dose = map(np.array, zip(*sorted(slots), strict=True))
    extended = data.with_records(source, starts_of(np.bincount(data.subject[source])), data.ids)
    points = np.flatnonzero(~is_recorded & ~is_dose)
    empty_records(extended, points, OTHER)
    extended.endpoint[points] = endpoint
    extended.additional[is_dose] = 0
    kinetic_inputs = model.program.graph.inputs(model.program.kinetics)
    for position, (name, _) in enumerate(model.covariate_inputs):
        if name.upper() == "TIME" and name not in kinetic_inputs:
            extended.covariates[points, position] = time[points]
    return replace(extended, time=time, is_added=~is_recorded), piece_numbers
