"""The validated event table, bound to one model's units, compartments and endpoints."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nlmeval.base.arrays import Bools, Floats, Ints, owners, run_starts, select_lists
from nlmeval.data.characteristics import Count
from nlmeval.data.findings import Intake
from nlmeval.data.places import place_of_line
from nlmeval.data.text_columns import TextColumns

# NONMEM's codes for EVID.
OBSERVATION = 0
DOSE = 1
OTHER = 2
RESET = 3
RESET_AND_DOSE = 4

# NONMEM's codes for RATE, which take an infusion's rate or duration from the model.
MODELLED_RATE = -1.0
MODELLED_DURATION = -2.0

# The codes for CENS, which are Monolix's and nlmixr2's.
BELOW_LIMIT = 1
ABOVE_LIMIT = -1

DateTimes = NDArray[np.datetime64]  # to the second


@dataclass(frozen=True, eq=False)
class Dataset:
    """Records in file order; each subject's are consecutive. Every array but `starts` has one row per record.

    A subject is one course of treatment, which the engine solves on its own. With `has_episodes`, a person may have
    several: they are consecutive, and have the same ID. People, not courses, are independent of one another.
    """

    source: str  # the table, as messages name it
    files: tuple[Path, ...]  # the files that were read; a data frame has none
    ids: tuple[str, ...]
    starts: Ints  # subject i has records starts[i] to starts[i + 1] - 1
    line: Ints  # in the file; for a data frame, the row counted from 0, plus 2
    time: Floats
    evid: Ints
    amount: Floats  # the dosing columns are 0 where they do not apply
    rate: Floats  # above 0, MODELLED_RATE or MODELLED_DURATION
    duration: Floats  # above 0 for an infusion given by DUR; its rate is then 0
    interval: Floats  # II
    additional: Ints  # ADDL
    steady_state: Ints  # SS, 0 to 3; with no amount, rate or interval, the steady state without a dose
    compartment: Ints  # of a dose, from 0
    switch: Ints  # k switches compartment k (from 1) on; -k empties it and switches it off, after any observation
    endpoint: Ints  # of a non-dose record, from 0
    level: Floats  # the outcome or, if censored, its limit; NaN on every record that is not a usable level
    censored: Bools  # the level is known only to be beyond its limit, on either side
    above_limit: Bools  # which side, where `censored` is true
    lloq: Floats  # NaN where none is stated
    uloq: Floats  # likewise
    available: Floats  # when the level became known; never before `time`
    covariates: Floats  # a column for each of the model's `covariate_inputs`; never NaN
    carried_back: Bools  # a measured covariate has the value that was first recorded at a later time
    occasions: Ints  # a column for each of the model's `occasion_columns`; equal values have equal codes
    table: TextColumns  # the same rows as trimmed text, null where missing, after mapping and deriving
    as_written: TextColumns  # likewise, but with the file's own columns before `recode` and `derive`
    # If a dose is divided: a column for each compartment, with the RATE of a share that enters it besides the one in
    # `compartment`, and otherwise NaN.
    share_rates: Floats | None = None
    time_zero: DateTimes | None = None  # the local date and time at which `time` is 0; None for data without dates
    has_episodes: bool = False  # `table` has each record's EPISODE, and subjects with one ID are one person
    course_zero: Floats | None = None  # with episodes: when `time` is 0, on the person's clock; NaN if that restarts
    # Where times count from the first dose: the records before it, and before any sample, which only bring covariates.
    lead_in: Bools | None = None
    is_added: Bools | None = None  # the records that were added to draw a curve; nothing becomes known at them
    former_time: Floats | None = None  # `time` as releases up to 0.3.0 read it, if that differs; stored studies need it
    cohort: str | None = None  # the label that keeps these IDs apart from those of other cohorts
    counts: tuple[Count, ...] = ()  # what was excluded, carried or missing, in plain words
    intake: Intake = field(default_factory=Intake)  # of the whole table; a selection of subjects keeps it
    column_units: dict[str, str] = field(default_factory=dict)  # those stated for `table`, by `name_key`
    warnings: tuple[str, ...] = ()
    level_factors: tuple[float, ...] = ()  # for each endpoint, from the file's unit to the model's
    log_levels: bool = False  # the file holds natural logs
    date_order: str = ""  # such as "dmy", if the description states it
    encoding_guess: str = ""  # a clause that names a file whose encoding was guessed
    hash: str = ""  # of the whole table and its description; a selection of subjects keeps it

    @property
    def n_subjects(self) -> int:
        """The number of subjects, with or without levels. Each course counts: see `n_people`."""
        return len(self.ids)

    @cached_property
    def person(self) -> Ints:
        """The number of each subject's person, from 0."""
        if not self.has_episodes:
            return np.arange(self.n_subjects, dtype=np.int64)
        return pl.Series(self.ids, dtype=pl.String).rle_id().to_numpy().astype(np.int64)

    @cached_property
    def first_courses(self) -> Ints:
        """Each person's first subject."""
        return run_starts(self.person)

    @property
    def n_people(self) -> int:
        """The number of people, with or without levels. It is what users are told as the number of subjects."""
        return len(self.first_courses)

    @cached_property
    def person_starts(self) -> Ints:
        """The first record of each person, followed by the number of records."""
        return np.append(self.starts[self.first_courses], len(self.time))

    @property
    def calendar_origins(self) -> DateTimes | None:
        """The local date and time of each subject's time zero, or None if the data have no dates."""
        return None if self.time_zero is None else self.time_zero[self.starts[:-1]]

    def count_people(self, subjects: Ints | Bools) -> int:
        """Count the people whom these subjects, given by position or by flag, belong to."""
        return len(np.unique(self.person[subjects]))

    def sum_by_person(self, values: Floats, axis: int = 0) -> Floats:
        """Add up the values of each person's courses, along the axis that has one for each subject."""
        if self.n_people == self.n_subjects:
            return values
        return np.add.reduceat(values, self.first_courses, axis=axis)

    def any_by_person(self, subjects: Bools) -> Bools:
        """Flag each person who has a flagged course."""
        return np.bincount(self.person[subjects], minlength=self.n_people) > 0

    def courses_of(self, people: Ints) -> Ints:
        """Return the subjects that are these people's courses."""
        return select_lists(np.append(self.first_courses, self.n_subjects), people)[1]

    def by_person(self) -> "Dataset":
        """Return a dataset with one subject for each person. It is not for the engine, as its clocks may restart."""
        if self.n_people == self.n_subjects:
            return self
        ids = tuple(self.ids[subject] for subject in self.first_courses.tolist())
        return replace(self, ids=ids, starts=self.person_starts)

    def labels(self, subjects: Ints | None = None) -> pl.DataFrame:
        """Return the columns that name these subjects, or all, in a table: `id`, and `episode` if there are any."""
        labels = pl.DataFrame({"id": pl.Series(self.ids, dtype=pl.String)})
        if self.has_episodes:
            labels = labels.with_columns(episode=self.table["EPISODE"].gather(self.starts[:-1]))
        return labels if subjects is None else labels[subjects]

    @cached_property
    def subject(self) -> Ints:
        """The number of each record's subject, from 0."""
        return owners(self.starts)

    @cached_property
    def has_levels(self) -> Bools:
        """Which subjects have a usable level."""
        return np.bincount(self.subject[self.is_level], minlength=self.n_subjects) > 0

    @cached_property
    def is_dose(self) -> Bools:
        """Which records give a dose."""
        return np.isin(self.evid, (DOSE, RESET_AND_DOSE))

    @cached_property
    def is_reset(self) -> Bools:
        """Which records reset the compartments."""
        return self.evid >= RESET

    @cached_property
    def is_level(self) -> Bools:
        """Which records hold a usable level, whether measured or censored."""
        return ~np.isnan(self.level)

    @cached_property
    def level_records(self) -> Ints:
        """The records that hold one."""
        return np.flatnonzero(self.is_level)

    def stretches(self, restarts: Bools) -> Ints:
        """Number the stretches of records, starting a new one at each subject and at each restart."""
        first = restarts.copy()
        first[self.starts[:-1]] = True
        return np.cumsum(first)

    @cached_property
    def moments(self) -> NDArray[Any]:
        """Each record's clock + i·time. Complex numbers order by their real part first, and so across resets."""
        return self.stretches(np.diff(self.time, prepend=0.0) < 0) + 1j * self.time

    @cached_property
    def baselines(self) -> Ints:
        """Each subject's first record after the `lead_in`, which has the covariates that were known by then."""
        firsts = self.starts[:-1]
        if self.lead_in is not None:
            firsts = firsts + np.bincount(self.subject[self.lead_in], minlength=self.n_subjects)
        if self.is_added is None:
            return firsts
        recorded = np.flatnonzero(~self.is_added)
        return recorded[np.searchsorted(recorded, firsts)]

    @property
    def solved_time(self) -> Floats:
        """The times for the engine, which starts after the `lead_in`, so that an early weight moves no prediction."""
        if self.lead_in is None or not self.lead_in.any():
            return self.time
        last = len(self.time) - 1
        next_that_counts = np.minimum.accumulate(np.where(self.lead_in, last, np.arange(last + 1))[::-1])[::-1]
        return self.time[next_that_counts]

    @cached_property
    def censoring(self) -> NDArray[np.int8]:
        """For each record, BELOW_LIMIT (1), ABOVE_LIMIT (-1), or 0 if it is not censored."""
        side = np.where(self.above_limit, ABOVE_LIMIT, BELOW_LIMIT)
        return np.where(self.censored, side, 0).astype(np.int8)

    def place(self, record: int) -> str:
        """Say where a record is, as in `cohort.csv:41: subject 7`."""
        return f"{place_of_line(self.source, self.line[record])}: subject {self.ids[self.subject[record]]}"

    def to_file_scale(self, values: Floats, endpoints: Ints) -> Floats:
        """Convert concentrations to the file's unit and scale. On a log scale, one that is not positive gives NaN."""
        if any(factor != 1 for factor in self.level_factors):
            values = values / np.array(self.level_factors)[endpoints]
        return np.log(np.where(values > 0, values, np.nan)) if self.log_levels else values

    def take(self, subjects: Ints) -> "Dataset":
        """Return a dataset of these subjects, in this order. A subject may be taken more than once."""
        if np.array_equal(subjects, np.arange(self.n_subjects)):
            return self
        starts, records = select_lists(self.starts, subjects)
        return self.with_records(records, starts, tuple(self.ids[subject] for subject in subjects.tolist()))

    def with_records(self, records: Ints, starts: Ints, ids: tuple[str, ...]) -> "Dataset":
        """Return a dataset of these records, divided into subjects by `starts` and named by `ids`."""
        columns: dict[str, Any] = {}
        for each in fields(self):
            value = getattr(self, each.name)
            if each.name != "starts" and isinstance(value, np.ndarray):
                columns[each.name] = value[records]
        table = self.table.take(records)
        as_written = table if self.as_written is self.table else self.as_written.take(records)
        return replace(self, ids=ids, starts=starts, table=table, as_written=as_written, **columns)
