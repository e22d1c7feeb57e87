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
from nlmeval.data.table import carried_rows
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.model.choices import CovariateRule
from nlmeval.specs.phrases import Using

MAX_LEVELS_PER_SUBJECT = 5_000  # the forecasts' modes, and their lists of levels, take quadratic time
_ROUNDING = 1e-9  # times this close are the same time

Moments = NDArray[Any]  # as `Dataset.moments` has them
Lists = tuple[Ints, Ints]  # lists of records: their start offsets, and the records joined


@dataclass(frozen=True, eq=False)
class Information:
    """What each prediction may use. The rows are `jobs.wanted`, and neighbours that use the same share a job."""

    jobs: Jobs
    forecast_time: Floats
    covariates: CovariateRule
    prior_weight: float = 1.0

    @property
    def n_used(self) -> Ints:
        """The number of levels that each row uses."""
        return np.diff(self.jobs.used_starts)[owners(self.jobs.wanted_starts)]


def lacks_covariates(engine: Engine, known: Information) -> Bools:
    """Say which rows had to do without a change in a measured covariate, because it came after their cutoff."""
    return lacks_changes(engine, known.jobs)[owners(known.jobs.wanted_starts)]


def lacks_changes(engine: Engine, jobs: Jobs) -> Bools:
    """Say the same of jobs."""
    data = engine.data
    model = engine.model
    names = [name for name, _ in model.covariate_inputs]
    is_measured = np.array([model.spec.covariates[name].changes != "planned" for name in names], np.bool_)
    known_early = np.array([model.computed.is_known_a_record_early(name) for name in names], np.bool_)
    lacks = np.zeros(len(jobs), np.bool_)
    first, stop = jobs.first.min(initial=len(data.time)), jobs.last.max(initial=-1) + 1
    for records_ahead in (0, 1):
        values = data.covariates[first:stop, is_measured & (known_early == records_ahead)]
        changes_so_far = np.cumsum((np.diff(values, axis=0, prepend=values[:1]) != 0).any(axis=1))
        last_known = np.minimum(jobs.cutoff + records_ahead, jobs.last)
        lacks |= changes_so_far[jobs.last - first] > changes_so_far[last_known - first]
    return lacks


def is_retrospective(data: Dataset, known: Information) -> Bools:
    """Say which rows may rest on a covariate that was recorded after their forecast time."""
    if known.covariates == "recorded":
        return np.ones(len(known.jobs.wanted), np.bool_)
    return data.carried_back[known.jobs.cutoff[owners(known.jobs.wanted_starts)]]


def n_preceding(data: Dataset, records: Ints) -> Ints:
    """Count each record's subject's levels, of any endpoint, on the lines above it."""
    levels = data.level_records
    return np.searchsorted(levels, records) - np.searchsorted(levels, data.starts[data.subject[records]])


def is_one_step_ahead(engine: Engine, known: Information) -> Bools:
    """Say which rows use exactly their subject's preceding levels, the recorded covariates and the stated prior."""
    jobs = known.jobs
    last_used = np.append(-1, jobs.used)[jobs.used_starts[owners(jobs.wanted_starts) + 1]]
    uses_no_later_level = (known.n_used == 0) | (last_used < jobs.wanted)
    uses_preceding = (known.n_used == n_preceding(engine.data, jobs.wanted)) & uses_no_later_level
    return np.asarray(uses_preceding & ~lacks_covariates(engine, known) & (known.prior_weight == 1))


def what_is_known(
    engine: Engine,
    wanted: Ints,
    using: Using,
    lead: float,
    covariates: CovariateRule,
    individual: bool,
    asked_at: tuple[Ints, Floats] | None = None,
) -> Information:
    """Decide which levels and covariates the prediction of each wanted record may use.

    A prediction that is not `individual` uses no levels, though they can still set the time at which it is issued.
    `asked_at` gives a record and a time for each row, where the row's own are not the moment in question.
    """
    data = engine.data
    anchor, time = asked_at or (wanted, data.time[wanted])
    subject = data.subject[wanted]

    # Times compare only on one clock. What was measured on an earlier clock counts as long known.
    moments = data.moments
    clock = moments.real
    available = moments if np.array_equal(data.available, data.time) else clock + 1j * data.available
    first_moment = moments[data.baselines[subject]]

    if not individual and covariates != "known":
        used = _empty_lists(len(wanted))
        issued = first_moment
    elif using.kind == "all":
        return _fit_to_all(engine, wanted, covariates, individual, moments, available)
    else:
        deadline = np.minimum(time - lead, using.number if using.kind == "before" else math.inf)
        used = _permitted_levels(data, anchor, time, using, available, clock[anchor] + 1j * (deadline + _ROUNDING))
        has_stated_time = lead != 0 or using.kind == "before"
        issued = clock[anchor] + 1j * deadline if has_stated_time else _latest(available, used, first_moment)
        if not individual:
            used = _empty_lists(len(wanted))

    cutoff = _covariate_cutoff(data, subject, covariates, moments, issued)
    first_rows = np.flatnonzero(~_same_as_row_before(used, cutoff))
    rows = (np.append(first_rows, len(wanted)), wanted)
    jobs = engine.jobs(subject[first_rows], cutoff[first_rows], _take_lists(used, first_rows), rows)
    return Information(jobs, issued.imag, covariates)


def _empty_lists(count: int) -> Lists:
    return np.zeros(count + 1, np.int64), np.zeros(0, np.int64)


def _take_lists(lists: Lists, chosen: Ints) -> Lists:
    starts, records = lists
    chosen_starts, positions = select_lists(starts, chosen)
    return chosen_starts, records[positions]


def _levels_by_subject(data: Dataset) -> Lists:
    return np.searchsorted(data.level_records, data.starts), data.level_records


def _fit_to_all(
    engine: Engine, wanted: Ints, covariates: CovariateRule, individual: bool, moments: Moments, available: Moments
) -> Information:
    """Give each subject one job, issued once all of its levels are available."""
    data = engine.data
    subjects, first_rows, job = np.unique(data.subject[wanted], return_index=True, return_inverse=True)
    used = _take_lists(_levels_by_subject(data), subjects)
    issued = _latest(available, used, moments[data.baselines[subjects]])
    cutoff = _covariate_cutoff(data, subjects, covariates, moments, issued)
    if not individual:
        used = _empty_lists(len(subjects))
    rows = (np.append(first_rows, len(wanted)), wanted)
    return Information(engine.jobs(subjects, cutoff, used, rows), issued.imag[job], covariates)


def _permitted_levels(
    data: Dataset, anchor: Ints, time: Floats, using: Using, available: Moments, deadline: Moments
) -> Lists:
    """List, for each row, the levels that are strictly earlier, available by its deadline, and chosen by the rule."""
    level_starts, levels = _levels_by_subject(data)
    _require_few_enough_levels(data, np.diff(level_starts))

    first = level_starts[data.subject[anchor]]
    if using.kind == "preceding":
        stop = np.searchsorted(levels, anchor)
        return starts_of(stop - first), levels[ranges(first, stop)]

    # Pair each row with every earlier level of its subject, and then drop pairs.
    period = data.stretches(data.is_reset)
    level_moments = period[levels] + 1j * data.time[levels]
    stop = np.searchsorted(level_moments, period[anchor] + 1j * (time - _ROUNDING))
    row = np.repeat(np.arange(len(anchor)), stop - first)
    level = levels[ranges(first, stop)]

    keep = available[level] <= deadline[row]
    if using.kind == "before":
        on_earlier_clock = available[level].real < deadline[row].real
        keep &= on_earlier_clock | (data.time[level] < using.number)
    if using.kind == "earlier":
        opened = _group_openings(data, using.column, np.union1d(levels, anchor))
        keep &= opened[level] < opened[anchor][row]
    row = row[keep]
    level = level[keep]

    if using.kind in ("first", "last"):
        starts = starts_of(np.bincount(row, minlength=len(anchor)))
        position = np.arange(len(row))
        rank = position - starts[row] if using.kind == "first" else starts[row + 1] - 1 - position
        keep = rank < using.number
        row = row[keep]
        level = level[keep]
    return starts_of(np.bincount(row, minlength=len(anchor))), level


def _require_few_enough_levels(data: Dataset, counts: Ints) -> None:
    if counts.max(initial=0) > MAX_LEVELS_PER_SUBJECT:
        place = data.place(data.starts[counts.argmax()])
        fault = f"has {counts.max():,} levels; forecasts take at most {MAX_LEVELS_PER_SUBJECT:,} a subject."
        raise InputError(f"{place}: {fault}", f"use {spelling.option('target', 'typical')}.")


def _group_openings(data: Dataset, column: str, needed: Ints) -> Ints:
    """Give, for each record, the subject's first record with the same value in the column."""
    values = text_column(data, column, carried=True)
    missing = needed[values.is_null().to_numpy()[needed]]
    if len(missing):
        rule = spelling.option("using", f"earlier:{column}")
        raise InputError(f"{data.place(missing[0])}: {column} is missing, and {rule} needs it.")
    codes = values.fill_null("").rank("dense").to_numpy().astype(np.int64)
    return first_alike(data.subject, codes)


def _latest(available: Moments, lists: Lists, otherwise: Moments) -> Moments:
    """Give the moment at which the last of each list's levels is available, or `otherwise` for an empty list."""
    starts, records = lists
    filled = np.flatnonzero(np.diff(starts))
    latest = otherwise.copy()
    latest[filled] = np.maximum.reduceat(available[records], starts[filled])
    return latest


def _covariate_cutoff(data: Dataset, subject: Ints, rule: CovariateRule, moments: Moments, issued: Moments) -> Ints:
    """Give the last record whose covariates each prediction may use."""
    first = data.starts[subject]
    last = data.starts[subject + 1] - 1
    if rule == "known":
        last_known = np.clip(np.searchsorted(moments, issued + 1j * _ROUNDING, side="right") - 1, first, last)
        return last_known if data.is_added is None else _latest_recorded(data, data.is_added)[last_known]
    return data.baselines[subject] if rule == "baseline" else last


def _latest_recorded(data: Dataset, is_added: Bools) -> Ints:
    """Give the latest record that was not added for a curve, since an added one may hold the next one's covariates."""
    return carried_rows(~is_added, data.starts)


def _same_as_row_before(used: Lists, cutoff: Ints) -> Bools:
    """Say which rows have the levels and the cutoff of the row before. A cutoff also fixes the subject."""
    starts, levels = used
    counts = np.diff(starts)
    row = owners(starts)
    same = np.zeros(len(cutoff), np.bool_)
    same[1:] = (cutoff[1:] == cutoff[:-1]) & (counts[1:] == counts[:-1])
    # Where two lists are equally long, a level's counterpart lies one list's length earlier.
    counterparts = levels[np.arange(len(levels)) - counts[row]]
    same[row[levels != counterparts]] = False
    return same
