"""What is known when. Nothing else decides which levels and covariates a prediction may use."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nlmeval.base import spelling
from nlmeval.base.arrays import Bools, Floats, Ints, first_alike, owners, ranges, select_lists, starts_of
from nlmeval.base.errors import InputError
from nlmeval.data.columns import text_column
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.model.choices import CovariateRule
from nlmeval.specs.phrases import Using

MAX_LEVELS_PER_SUBJECT = 5_000  # forecasts from all earlier levels take quadratic time
_ROUNDING = 1e-9

# Complex numbers order by real part and then by imaginary part, so period + i·time orders moments across resets.
Moments = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Information:
    """Rows are `jobs.wanted`. Neighbours that know the same share a job."""

    jobs: Jobs
    forecast_time: Floats
    covariates: CovariateRule

    @property
    def n_used(self) -> Ints:
        return np.diff(self.jobs.used_starts)[owners(self.jobs.wanted_starts)]


def _clock_number(data: Dataset, restarts: Bools) -> Ints:
    first = np.zeros(len(data.time), np.bool_)
    first[data.starts[:-1]] = True
    return np.cumsum(first | restarts)


def what_is_known(
    engine: Engine,
    wanted: Ints,
    using: Using,
    lead: float,
    covariates: CovariateRule,
    individual: bool,
    asked_at: tuple[Ints, Floats] | None = None,
) -> Information:
    """`asked_at` gives a record and a time for each row, where the row's own are not the moment in question."""
    data = engine.data
    anchor, time = asked_at or (wanted, data.time[wanted])
    subject = data.subject[wanted]
    # Times compare only on one clock. What was measured on an earlier clock counts as long known.
    clock = _clock_number(data, np.diff(data.time, prepend=0.0) < 0)
    moments, results = clock + 1j * data.time, clock + 1j * data.available
    if not individual and covariates != "known":
        used, issued = (np.zeros(len(wanted) + 1, np.int64), wanted[:0]), moments[data.starts[subject]]
    elif using.kind == "all":
        return _fit_to_all(engine, wanted, covariates, individual, moments, results)
    else:
        deadline = np.minimum(time - lead, using.number if using.kind == "before" else math.inf)
        used = _permitted_levels(data, anchor, time, using, results, clock[anchor] + 1j * (deadline + _ROUNDING))
        if lead or using.kind == "before":
            issued = clock[anchor] + 1j * deadline
        else:
            issued = _latest(results, used, moments[data.starts[subject]])
    if not individual:
        used = (np.zeros_like(used[0]), wanted[:0])
    cutoff = _covariate_cutoff(data, subject, covariates, moments, issued)
    shares = _same_as_row_before(used, cutoff)
    leaders = np.flatnonzero(~shares)
    used_starts, positions = select_lists(used[0], leaders)
    rows = (np.append(leaders, len(wanted)), wanted)
    jobs = engine.jobs(subject[leaders], cutoff[leaders], (used_starts, used[1][positions]), rows)
    return Information(jobs, issued.imag, covariates)


def _fit_to_all(
    engine: Engine, wanted: Ints, covariates: CovariateRule, individual: bool, moments: Moments, results: Moments
) -> Information:
    data = engine.data
    subjects, first_row, job = np.unique(data.subject[wanted], return_index=True, return_inverse=True)
    levels = np.flatnonzero(data.is_level)
    starts, positions = select_lists(np.searchsorted(levels, data.starts), subjects)
    used = (starts, levels[positions])
    issued = _latest(results, used, moments[data.starts[subjects]])
    cutoff = _covariate_cutoff(data, subjects, covariates, moments, issued)
    used = used if individual else (np.zeros_like(starts), levels[:0])
    jobs = engine.jobs(subjects, cutoff, used, (np.append(first_row, len(wanted)), wanted))
    return Information(jobs, issued.imag[job], covariates)


def _permitted_levels(
    data: Dataset, anchor: Ints, time: Floats, using: Using, results: Moments, deadline: Moments
) -> tuple[Ints, Ints]:
    """For each row, the levels that are strictly earlier, available by its deadline, and chosen by the rule."""
    levels = np.flatnonzero(data.is_level)
    level_starts = np.searchsorted(levels, data.starts)
    if (counts := np.diff(level_starts)).max(initial=0) > MAX_LEVELS_PER_SUBJECT:
        fault = f"has {counts.max():,} levels; forecasts take at most {MAX_LEVELS_PER_SUBJECT:,} a subject."
        raise InputError(
            f"{data.place(data.starts[counts.argmax()])}: {fault}", f"use {spelling.option('target', 'typical')}."
        )
    period = _clock_number(data, data.is_reset)
    first = level_starts[data.subject[anchor]]
    stop = np.searchsorted((period + 1j * data.time)[levels], period[anchor] + 1j * (time - _ROUNDING))
    row, level = np.repeat(np.arange(len(anchor)), stop - first), levels[ranges(first, stop)]
    keep = results[level] <= deadline[row]
    if using.kind == "before":
        keep &= (results[level].real < deadline[row].real) | (data.time[level] < using.number)
    if using.kind == "earlier":
        opened = _group_openings(data, using.column, np.union1d(levels, anchor))
        keep &= opened[level] < opened[anchor][row]
    row, level = row[keep], level[keep]
    if using.kind in ("first", "last"):
        starts, position = starts_of(np.bincount(row, minlength=len(anchor))), np.arange(len(row))
        keep = (position - starts[row] if using.kind == "first" else starts[row + 1] - 1 - position) < using.number
        row, level = row[keep], level[keep]
    return starts_of(np.bincount(row, minlength=len(anchor))), level


def _group_openings(data: Dataset, column: str, needed: Ints) -> Ints:
    """For each record, the subject's first record with the same value in the column."""
    values = text_column(data, column, carried=True)
    for record in needed[values.is_null().to_numpy()[needed]][:1]:
        rule = spelling.option("using", f"earlier:{column}")
        raise InputError(f"{data.place(record)}: {column} is missing, and {rule} needs it.")
    return first_alike(data.subject, values.fill_null("").rank("dense").to_numpy().astype(np.int64))


def _latest(results: Moments, lists: tuple[Ints, Ints], otherwise: Moments) -> Moments:
    starts, records = lists
    filled, latest = np.flatnonzero(np.diff(starts)), otherwise.copy()
    latest[filled] = np.maximum.reduceat(results[records], starts[filled])
    return latest


def _covariate_cutoff(data: Dataset, subject: Ints, rule: CovariateRule, moments: Moments, issued: Moments) -> Ints:
    first, last = data.starts[subject], data.starts[subject + 1] - 1
    if rule == "known":
        return np.clip(np.searchsorted(moments, issued + 1j * _ROUNDING, side="right") - 1, first, last)
    return first if rule == "baseline" else last


def _same_as_row_before(used: tuple[Ints, Ints], cutoff: Ints) -> Bools:
    """Cutoffs are records, so they also tell subjects apart."""
    starts, levels = used
    counts, row = np.diff(starts), owners(starts)
    same = np.zeros(len(cutoff), np.bool_)
    same[1:] = (cutoff[1:] == cutoff[:-1]) & (counts[1:] == counts[:-1])
    same[row[levels != levels[np.arange(len(levels)) - counts[row]]]] = False
    return same
