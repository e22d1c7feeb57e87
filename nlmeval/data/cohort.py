"""Who the subjects are, and whether the model was developed in such people."""

from typing import Any

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats
from nlmeval.base.errors import listing
from nlmeval.data.columns import text_column
from nlmeval.data.dataset import Dataset
from nlmeval.model.definition import Model


def numeric_covariates(model: Model, data: Dataset) -> dict[str, Floats]:
    inputs = enumerate(model.covariate_inputs)
    return {name: data.covariates[:, position] for position, (name, text) in inputs if text is None}


def outside_range(model: Model, data: Dataset) -> list[dict[str, Any]]:
    """The covariates that leave the model's range on any record: `covariate`, `range`, `n_subjects` and `share`."""
    found = []
    for name, values in numeric_covariates(model, data).items():
        if usual := model.spec.covariates[name].range:
            count = len(np.unique(data.subject[(values < usual[0]) | (values > usual[1])]))
            if count:
                share = count / data.n_subjects
                found.append({"covariate": name, "range": list(usual), "n_subjects": count, "share": share})
    return found


def describe_cohort(model: Model, data: Dataset) -> list[dict[str, str]]:
    """Rows of `characteristic` and `value`. Covariates are those of each subject's first record."""
    units, firsts = model.spec.units, data.starts[:-1]
    rows = {"Subjects": f"{data.n_subjects:,}"}
    if data.n_subjects:
        doses = np.add.reduceat(data.is_dose * (1 + data.additional), firsts)
        rows |= {
            "Records": f"{len(data.time):,}",
            "Doses": f"{doses.sum():,}",
            "Levels": f"{data.is_level.sum():,}",
            "Levels below the limit": f"{data.censored.sum():,}",
            "Levels per subject": _spread(np.add.reduceat(data.is_level * 1.0, firsts)),
            _with_unit("Time covered", units.time): _spread(
                np.maximum.reduceat(data.time, firsts) - np.minimum.reduceat(data.time, firsts)
            ),
        }
        if data.amount.any():
            rows[_with_unit("Dose", units.dose)] = _spread(data.amount[data.amount > 0])
        numeric = numeric_covariates(model, data)
        for name in dict.fromkeys(name for name, _ in model.covariate_inputs):
            entry = model.spec.covariates[name]
            if name in numeric and not entry.levels and not np.isin(numeric[name], (0, 1)).all():
                rows[_with_unit(name, entry.unit)] = _spread(numeric[name][firsts])
            else:
                rows[name] = _shares(text_column(data, name, carried=True).gather(firsts))
    return [{"characteristic": name, "value": value} for name, value in rows.items()]


def _with_unit(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


def _spread(values: Floats) -> str:
    low, median, high = (
        f"{value:.4g}" if abs(value) < 1e4 else f"{value:,.0f}" for value in np.quantile(values, [0, 0.5, 1])
    )
    return f"median {median}, range {low} to {high}"


def _shares(cells: pl.Series) -> str:
    counts = cells.alias("value").fill_null("missing").value_counts().sort("value").rows()
    return listing([f"{value}: {count:,} ({count / len(cells):.0%})" for value, count in counts], 10)
