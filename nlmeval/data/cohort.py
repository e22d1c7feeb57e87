"""Who the subjects are, and whether the model was developed in such people."""

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats
from nlmeval.base.errors import listing
from nlmeval.data.characteristics import Characteristic, OutsideRange
from nlmeval.data.columns import text_column
from nlmeval.data.dataset import ABOVE_LIMIT, BELOW_LIMIT, Dataset
from nlmeval.model.definition import Model

SMALLEST_GROUP = 5  # subjects; a figure about fewer may identify one of them
_CATEGORIES_SHOWN = 10  # what fits in one cell of a table


def numeric_covariates(model: Model, data: Dataset) -> dict[str, Floats]:
    """Return each covariate that the model reads as a number, with its value on every record."""
    inputs = enumerate(model.covariate_inputs)
    return {name: data.covariates[:, position] for position, (name, text) in inputs if text is None}


def outside_range(model: Model, data: Dataset) -> list[OutsideRange]:
    """List the covariates that leave the model's range on any record."""
    found = []
    for name, values in numeric_covariates(model, data).items():
        model_range = model.spec.covariates[name].range
        if model_range is None:
            continue
        lowest, highest = model_range
        n_subjects = data.count_people(data.subject[(values < lowest) | (values > highest)])
        if n_subjects:
            found.append(OutsideRange(name, model_range, n_subjects, n_subjects / data.n_people))
    return found


def describe_cohort(model: Model, data: Dataset) -> list[Characteristic]:
    """Describe the subjects, their records and each one's covariates at baseline."""
    rows = [_count("Subjects", data.n_people)]
    if data.has_episodes:
        rows.append(_count("Courses", data.n_subjects))
    if data.n_subjects:
        rows += _describe_records(model, data) + _describe_covariates(model, data)
    # One row for each name, in case a covariate is called like one of the fixed rows.
    return list({row.characteristic: row for row in rows}.values())


def _describe_records(model: Model, data: Dataset) -> list[Characteristic]:
    units = model.spec.units
    firsts = data.starts[:-1]
    time_covered = np.maximum.reduceat(data.time, firsts) - np.minimum.reduceat(data.solved_time, firsts)
    n_above = int((data.censoring == ABOVE_LIMIT).sum())
    rows = [
        _count("Records", len(data.time)),
        _count("Doses", int((1 + data.additional[data.is_dose]).sum())),
        _count("Levels", int(data.is_level.sum())),
        _count("Levels below the limit", int((data.censoring == BELOW_LIMIT).sum())),
        *([_count("Levels above the limit", n_above)] if n_above else []),
        _spread("Levels per subject", np.add.reduceat(data.is_level.astype(np.float64), data.person_starts[:-1])),
        _spread(
            _with_unit("Time covered by a course" if data.has_episodes else "Time covered", units.time), time_covered
        ),
    ]
    if data.amount.any():
        rows.append(_spread(_with_unit("Dose", units.dose), data.amount[data.amount > 0]))
    return rows


def _describe_covariates(model: Model, data: Dataset) -> list[Characteristic]:
    firsts = data.baselines[data.first_courses]
    numeric = numeric_covariates(model, data)
    rows = []
    for name in dict.fromkeys(name for name, _ in model.covariate_inputs):
        if model.computed.is_bookkeeping(name):
            continue
        covariate = model.spec.covariates[name]
        is_continuous = name in numeric and not covariate.levels and not np.isin(numeric[name], (0, 1)).all()
        if is_continuous:
            rows.append(_spread(_with_unit(name, covariate.unit), numeric[name][firsts]))
        else:
            rows.append(_categories(name, text_column(data, name, carried=True).gather(firsts)))
    return rows


def _with_unit(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


def _count(name: str, number: int) -> Characteristic:
    return Characteristic(name, f"{number:,}", shareable=f"{number:,}")


def _spread(name: str, values: Floats) -> Characteristic:
    """The ends of a range are the values of single subjects, so only the median can be shared."""
    lowest, median, highest = map(rounded, np.quantile(values, [0, 0.5, 1]))
    return Characteristic(name, f"median {median}, range {lowest} to {highest}", shareable=f"median {median}")


def rounded(value: float, digits: int = 4) -> str:
    """Write a measurement without trailing zeros, and without rounding its whole part."""
    return f"{value:.{digits}g}" if abs(value) < 10**digits - 0.5 else f"{value:,.0f}"


def _categories(name: str, cells: pl.Series) -> Characteristic:
    counts = cells.alias("category").fill_null("missing").value_counts().sort("category").rows()
    shares = [f"{category}: {count:,} ({count / len(cells):.0%})" for category, count in counts]
    value = listing(shares, _CATEGORIES_SHOWN)
    if any(count < SMALLEST_GROUP for _, count in counts):
        return Characteristic(name, value, f"not shown: a category has fewer than {SMALLEST_GROUP} subjects")
    return Characteristic(name, value, shareable=value)
