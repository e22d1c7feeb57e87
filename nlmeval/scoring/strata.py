"""The groups of rows that are scored apart."""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from nlmeval.base.arrays import Ints
from nlmeval.data.dataset import Dataset
from nlmeval.data.grouping import Grouping
from nlmeval.results.scores import FIRST_OF_POPULATION, FORECASTS
from nlmeval.scoring.weights import earlier_levels

Stratum = tuple[int, str]  # an endpoint, and a label
Strata = Mapping[Stratum, Ints]  # each stratum's rows, in order

_LAST_SEPARATE_N_USED = 20  # forecasts from more levels than this are few, and share one stratum


def stratum_labels(
    data: Dataset, records: Ints, by: tuple[str, ...], n_used: Ints | None, is_population: bool
) -> pl.DataFrame:
    """Label levels by the columns that `by` names, and a forecast's by how many levels they used.

    A population's first levels are set apart too. A row may have no label.
    """
    categories = [Grouping.parse(text, data).labels(data, records) for text in by]
    columns = list(categories)
    if n_used is not None:
        many = _LAST_SEPARATE_N_USED + 1
        counts = pl.Series([*(f"n_used={count}" for count in range(many)), f"n_used>{_LAST_SEPARATE_N_USED}"])
        columns += [pl.Series([None, FORECASTS]).gather(np.minimum(n_used, 1)), counts.gather(np.minimum(n_used, many))]
        columns += [(labels + f", {FORECASTS}").set(pl.Series(n_used == 0), None) for labels in categories]
    elif is_population:
        columns.append(pl.Series([FIRST_OF_POPULATION, None]).gather(np.minimum(earlier_levels(data)[records], 1)))
    named = {f"stratum {position}": labels for position, labels in enumerate(columns)}
    return pl.DataFrame({"endpoint": data.endpoint[records], **named})


def strata_of(frame: pl.DataFrame) -> dict[Stratum, Ints]:
    """Give the rows of each stratum, in the order of the table. Endpoints are never pooled."""
    labels = frame.select(pl.lit("all").alias("whole"), "endpoint", pl.col("^stratum .*$"))
    numbered = labels.with_row_index("row")
    strata = {}
    for column in labels.drop("endpoint").columns:
        groups = numbered.drop_nulls(column).group_by("endpoint", column).agg("row")
        members = {(endpoint, label): rows for endpoint, label, rows in zip(*groups, strict=True)}
        for stratum in sorted(members, key=_natural_order):
            strata[stratum] = np.sort(members[stratum].to_numpy()).astype(np.int64)
    return strata


def _natural_order(stratum: Stratum) -> list[str | float]:
    """Give a sort key that reads the numbers in a label as numbers, so that n_used=2 comes before n_used=10."""
    endpoint, label = stratum
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", label)  # text and numbers take turns
    return [endpoint, *(float(part) if position % 2 else part for position, part in enumerate(parts))]
