"""The validated event table, bound to one model's units, compartments and endpoints."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints, owners, select_lists
from nlmeval.data.findings import Count
from nlmeval.data.source import place_of_line

OBSERVATION, DOSE, OTHER, RESET, RESET_AND_DOSE = range(5)
MODELLED_RATE, MODELLED_DURATION = -1.0, -2.0


@dataclass(frozen=True, eq=False)
class Dataset:
    """Records in file order; each subject's are consecutive. Every array but `starts` has one row per record."""

    source: str  # the table, as messages name it
    files: tuple[Path, ...]  # the files that were read; a data frame has none
    ids: tuple[str, ...]
    starts: Ints  # subject i has records starts[i] to starts[i + 1] - 1
    line: Ints
    time: Floats
    evid: Ints
    amount: Floats  # the dosing columns are 0 where they do not apply
    rate: Floats  # above 0, MODELLED_RATE or MODELLED_DURATION
    duration: Floats  # above 0 for an infusion given by DUR; its rate is then 0
    interval: Floats
    additional: Ints
    steady_state: Ints
    compartment: Ints  # of a dose, from 0
    endpoint: Ints  # of a non-dose record, from 0
    level: Floats  # the outcome or, if censored, its limit; NaN on every record that is not a usable level
    censored: Bools
    lloq: Floats  # NaN where none is stated
    available: Floats  # when the level became known; never before `time`
    covariates: Floats  # a column for each of the model's `covariate_inputs`; never NaN
    occasions: Ints  # a column for each of the model's `occasion_columns`; equal values have equal codes
    table: pl.DataFrame  # the same rows as trimmed text, null where missing, after mapping and deriving
    cohort: str | None = None
    counts: tuple[Count, ...] = ()  # what was excluded, carried or missing, in plain words
    warnings: tuple[str, ...] = ()
    level_factors: tuple[float, ...] = ()  # for each endpoint, from the file's unit to the model's
    log_levels: bool = False  # the file holds natural logs
    date_order: str = ""  # such as "dmy", if the description states it
    hash: str = ""  # of the whole table and its description; a selection of subjects keeps it

    @property
    def n_subjects(self) -> int:
        return len(self.ids)

    @cached_property
    def subject(self) -> Ints:
        return owners(self.starts)

    @cached_property
    def is_dose(self) -> Bools:
        return np.isin(self.evid, (DOSE, RESET_AND_DOSE))

    @cached_property
    def is_reset(self) -> Bools:
        return self.evid >= RESET

    @cached_property
    def is_level(self) -> Bools:
        return ~np.isnan(self.level)

    def place(self, record: int) -> str:
        """Such as `cohort.csv:41: subject 7`."""
        return f"{place_of_line(self.source, self.line[record])}: subject {self.ids[self.subject[record]]}"

    def to_file_scale(self, values: Floats, endpoints: Ints) -> Floats:
        """Concentrations as the file would hold them; NaN for one that has no logarithm, if the file holds logs."""
        if self.level_factors:
            values = values / np.array(self.level_factors)[endpoints]
        return np.log(np.where(values > 0, values, np.nan)) if self.log_levels else values

    def take(self, subjects: Ints) -> "Dataset":
        """These subjects, in this order; one may be taken more than once."""
        starts, records = select_lists(self.starts, subjects)
        return self.with_records(records, starts, tuple(self.ids[subject] for subject in subjects.tolist()))

    def with_records(self, records: Ints, starts: Ints, ids: tuple[str, ...]) -> "Dataset":
        columns: dict[str, Any] = {
            field.name: value[records]
            for field in fields(self)
            if field.name != "starts" and isinstance(value := getattr(self, field.name), np.ndarray | pl.DataFrame)
        }
        return replace(self, ids=ids, starts=starts, **columns)
