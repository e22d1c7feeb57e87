"""Which of a dataset's records are samples: those that have a level, and those that ask for one."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools
from nlmeval.data.cells import canonical, to_numbers
from nlmeval.data.dataset import OBSERVATION, Dataset
from nlmeval.data.description import STANDARD_COLUMNS
from nlmeval.model.definition import Model


class Design(NamedTuple):
    """Marks on a dataset's records."""

    sampled: Bools
    only_covariates: Bools  # observation records that were passed over, since they are there to report a covariate


def sampling_design(model: Model, data: Dataset) -> Design:
    """Find the samples. An observation record without a level is one, unless it only reports a covariate.

    An MDV that is written on the record settles the question: 0 asks for a level, and anything else does not.
    """
    mdv = to_numbers(data.table["MDV"]) if "MDV" in data.table else np.full(len(data.time), np.nan)
    is_empty = (data.evid == OBSERVATION) & ~data.is_level
    unmarked = is_empty & np.isnan(mdv)
    only_covariates = unmarked & _reports_a_covariate(model, data) if unmarked.any() else unmarked
    return Design(data.is_level | (is_empty & (mdv == 0)) | (unmarked & ~only_covariates), only_covariates)


def _reports_a_covariate(model: Model, data: Dataset) -> Bools:
    """Mark the records that give a covariate of the model, or a further column of numbers, as a sample would not."""
    covariates = {name.upper() for name in model.spec.covariates}
    computed = {name.upper() for name in model.computed.formulas}
    no_covariates = {*STANDARD_COLUMNS, *(name.upper() for name in model.occasion_columns)}
    reports = np.zeros(len(data.time), np.bool_)
    for cells in data.table.values():
        name = cells.name.upper()
        if name in computed:
            continue
        is_numeric = np.isfinite(to_numbers(cells.drop_nulls())).all()
        if name in covariates or (is_numeric and name not in no_covariates):
            reports |= _reports(data, cells, is_declared=name in covariates)
    return reports


def _reports(data: Dataset, cells: pl.Series, is_declared: bool) -> Bools:
    """Mark the records that fill in a column that samples leave empty, or that bring its next value."""
    table = pl.DataFrame({"subject": data.subject, "value": canonical(cells)})
    previous = table.select(pl.col("value").forward_fill().shift().over("subject"))["value"]
    stated = cells.is_not_null().to_numpy()
    changed = (table["value"] != previous).fill_null(False).to_numpy()

    if not data.is_level.any():
        # Without levels to show what a sample looks like, only a changing column that some rows lack tells them apart.
        some_lack_it = not stated[data.evid == OBSERVATION].all()
        return np.asarray(stated & (some_lack_it and changed.any()))
    if stated[data.is_level].mean() < 0.5:
        return stated
    # A column that changes at most levels, as the time after dose does, belongs to the samples.
    comparable = data.is_level & previous.is_not_null().to_numpy()
    goes_with_samples = not is_declared and 2 * changed[comparable].sum() > comparable.sum()
    return np.asarray(changed & (not goes_with_samples))
