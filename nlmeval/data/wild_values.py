"""Doses and covariates that are far from the subject's others, or from everybody's. No level is looked at."""

from typing import NamedTuple

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.errors import listing
from nlmeval.data.cells import to_numbers
from nlmeval.data.dataset import Dataset
from nlmeval.data.description import STANDARD_COLUMNS, name_key
from nlmeval.data.places import place_of_lines
from nlmeval.model.definition import Model
from nlmeval.model.units import CREATININE_NAMES, first_word, unit_factor


class _Limits(NamedTuple):
    """The factors by which a value has to differ to be wild."""

    spike: float  # from the subject's values before and after it
    gap: float  # from the nearest of the column's common values
    step: float = np.inf  # from its only neighbour, within a week


_DOSE = _Limits(spike=9.5, gap=4.5)  # a slipped decimal mark is tenfold; a loading dose is mostly less
_ANY_COVARIATE = _Limits(spike=50, gap=20)  # CRP and transaminases do change tenfold
_BY_NAME = {
    **dict.fromkeys(("wt", "wgt", "bw", "tbw", "weight", "bodyweight", "bmi", "ffm"), _Limits(1.4, 3, step=1.8)),
    **dict.fromkeys(("ht", "hgt", "height"), _Limits(1.2, 2, step=1.3)),
    "bsa": _Limits(1.3, 3, step=1.5),
    **dict.fromkeys(("alb", "albumin", "hct", "hb", "hgb"), _Limits(3, 4, step=5)),
    **dict.fromkeys(CREATININE_NAMES, _Limits(6, 5, step=20)),  # it may treble in kidney injury, and fall again
}
_RARE = 0.02  # the share of a column that may be wild; more are a part of the cohort or of the regimen
_FAR_GAP = 50  # beyond this factor, the share below applies
_RARE_WHEN_FAR = 0.2
_FEWEST = 4  # values, for a column to have common ones
_WEEK = 168  # hours


def wild_value_warnings(model: Model, data: Dataset) -> list[str]:
    """Describe the wild doses, and the wild values of each covariate."""
    warnings = []
    hours = data.time * float(unit_factor(model.spec.units.time or "h", "h") or 1)
    for compartment in np.unique(data.compartment[data.is_dose]):
        rows = np.flatnonzero(data.is_dose & (data.amount > 0) & (data.compartment == compartment))
        wild = _wild_doses(np.log(data.amount[rows]), data.person[data.subject[rows]])
        warnings += _described(data, "AMT", rows, wild)
    for name in _measured_columns(model, data):
        values = to_numbers(data.table[name])
        rows = np.flatnonzero(values > 0)
        # A value that is repeated on the following records was measured once.
        rows = rows[(np.diff(values[rows], prepend=0) != 0) | (np.diff(data.subject[rows], prepend=-1) != 0)]
        limits = _BY_NAME.get(first_word(name), _ANY_COVARIATE)
        logs = np.log(values[rows])
        subject = data.subject[rows]
        spikes = _spikes(logs, subject, limits.spike)
        wild = spikes | _steps(logs, subject, hours[rows], spikes, limits.step) | (_gaps(logs) >= np.log(limits.gap))
        warnings += _described(data, name, rows, wild)
    return warnings


def _measured_columns(model: Model, data: Dataset) -> list[str]:
    """List the model's continuous covariates, and the usual inputs of derived ones."""
    covariates = model.spec.covariates
    read = {
        name_key(name)
        for name, text in model.covariate_inputs
        if text is None and not covariates[name].levels and covariates[name].changes != "planned"
        if not model.computed.is_bookkeeping(name)
    }
    derives = bool(read - set(map(name_key, data.as_written)))
    return [
        name
        for name in data.table
        if name not in STANDARD_COLUMNS and (name_key(name) in read or (derives and first_word(name) in _BY_NAME))
    ]


def _wild_doses(logs: Floats, person: Ints) -> Bools:
    """A small patient's doses are all small, so a dose must stand out in its own patient too, or be very far off."""
    gaps = _gaps(logs)
    is_apart = gaps >= np.log(_DOSE.gap)
    has_common_doses = np.isin(person, person[~is_apart])
    is_loading = (np.diff(person, prepend=-1) != 0) & (np.abs(gaps) < np.log(_DOSE.spike))
    is_loading &= logs > (np.median(logs) if len(logs) else 0)
    spikes = _spikes(logs, person, _DOSE.spike)
    first_dose = logs[np.searchsorted(person, person)]
    spikes &= np.abs(logs - first_dose) > np.log(2)  # otherwise it is a second loading dose
    if spikes.sum() > max(2, _RARE * len(np.unique(person))):  # such as boluses between small doses
        spikes = _spikes(logs, person, _FAR_GAP)
        spikes &= spikes.mean() <= _RARE
    return np.asarray(spikes | (is_apart & has_common_doses & ~is_loading) | (gaps >= np.log(_FAR_GAP)))


def _gaps(logs: Floats) -> Floats:
    """Return the widest gap between each value and the column's middle, of those beyond which values are rare."""
    n_values = len(logs)
    widest = np.zeros(n_values)
    if n_values < _FEWEST:
        return widest
    order = np.argsort(logs, kind="stable")
    for from_the_middle in (order[n_values // 2 :], order[: n_values // 2 + 1][::-1]):
        gaps = np.abs(np.diff(logs[from_the_middle]))
        n_beyond = np.arange(len(gaps), 0, -1)
        share = np.where(gaps >= np.log(_FAR_GAP), _RARE_WHEN_FAR, _RARE)
        widest[from_the_middle[1:]] = np.maximum.accumulate(gaps * (n_beyond <= np.maximum(1, share * n_values)))
    return widest


def _neighbours(values: Floats, subject: Ints) -> tuple[Floats, Floats]:
    """Return the subject's value before each one and after it, with NaN where there is none."""
    before = np.full(len(values), np.nan)
    after = before.copy()
    is_same = subject[1:] == subject[:-1]
    before[1:] = np.where(is_same, values[:-1], np.nan)
    after[:-1] = np.where(is_same, values[1:], np.nan)
    return before, after


def _spikes(logs: Floats, subject: Ints, factor: float) -> Bools:
    """Flag values that leave their two neighbours and come back. Growth and decline go one way, and are spared."""
    before, after = _neighbours(logs, subject)
    jump = np.maximum(logs - np.maximum(before, after), np.minimum(before, after) - logs)
    return np.asarray((jump >= np.log(factor)) & (np.abs(after - before) < jump / 2))


def _steps(logs: Floats, subject: Ints, hours: Floats, spikes: Bools, factor: float) -> Bools:
    """Flag, of two values that are too far apart for the time between them, the one less usual in the column."""
    wild = np.zeros(len(logs), np.bool_)
    is_step = (np.diff(subject) == 0) & (np.abs(np.diff(logs)) >= np.log(factor)) & (np.abs(np.diff(hours)) <= _WEEK)
    earlier = np.flatnonzero(is_step & ~spikes[1:] & ~spikes[:-1])
    if len(earlier):
        distance = np.abs(logs - np.median(logs))
        wild[earlier + (distance[earlier + 1] >= distance[earlier])] = True
    return wild


def _described(data: Dataset, name: str, rows: Ints, wild: Bools) -> list[str]:
    if not wild.any():
        return []
    cells = data.table[name]
    values = listing(cells.gather(rows[wild]).unique(maintain_order=True).to_list())
    first = rows[wild][0]
    others = rows[~wild & (data.subject[rows] == data.subject[first])]
    whose = f"subject {data.ids[data.subject[first]]:.40} otherwise has"
    if not len(others):
        others = rows[~wild]
        whose = "the others have"
    usual = to_numbers(cells.gather(others))
    span = " to ".join(f"{value:g}" for value in np.unique([usual.min(), usual.max()]))
    place = place_of_lines(data.source, data.line[rows[wild]], name)
    return [f"{place}: {name} is {values}, while {whose} {span}: a slip of the pen, or another unit?"]
