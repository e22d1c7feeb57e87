"""The table behind a prediction-corrected visual predictive check."""

import numpy as np

from nlmeval.base.arrays import Floats, Ints
from nlmeval.results.frozen import VpcRow
from nlmeval.scoring.bootstrap import central_range
from nlmeval.scoring.rows import Rows, assay_limits

PERCENTILES = (5, 50, 95)
_LEVELS_PER_BIN, _MOST_BINS = 20, 10
_BELOW_ALL = -1e300


def default_edges(x: Floats) -> Floats:
    """Bins of similar counts, with edges between distinct values so that no cluster is split by rounding."""
    distinct, counts = np.unique(x, return_counts=True)
    n_bins = min(max(len(x) // _LEVELS_PER_BIN, 1), _MOST_BINS)
    after = np.unique(np.abs(np.cumsum(counts)[:, None] - np.arange(1, n_bins) * len(x) / n_bins).argmin(axis=0))
    after = after[after < len(distinct) - 1]
    return np.concatenate([distinct[:1], (distinct[after] + distinct[after + 1]) / 2, distinct[-1:]])


def assign_bins(x: Floats, edges: Floats) -> Ints:
    """Bins are closed on the left, and the outer ones take everything beyond."""
    return np.searchsorted(edges[1:-1], x, side="right")


def vpc_table(
    rows: Rows, chosen: Ints, x: Floats, confidence: float, edges: Floats | None = None, *, endpoint: str, axis: str
) -> list[VpcRow]:
    """Of the chosen rows, at x. Percentiles are R's type 7; one that falls among censored levels is left empty."""
    edges = default_edges(x) if edges is None else edges
    bins, limits, tail, table = assign_bins(x, edges), assay_limits(rows.data), (1 - confidence) / 2, []
    for index in range(len(edges) - 1):
        members = np.flatnonzero(bins == index)
        if not len(members):
            continue
        part = Rows(rows.data, rows.records, rows.prediction, rows.pivot, simulated=rows.simulated).take(
            chosen[members]
        )
        simulated, below = part.simulated_outcomes(limits)
        values, below = np.column_stack([part.observed, simulated]), np.column_stack([part.censored, below])
        positive = part.prediction > 0
        middle = np.median(part.prediction[positive]) if positive.any() else 1.0
        values *= np.where(positive, middle / np.where(positive, part.prediction, 1.0), 1.0)[:, None]
        percentiles = np.percentile(np.where(below, _BELOW_ALL, values).T, PERCENTILES, axis=1)
        statistics = {
            f"p{p}": np.where(row < -1e200, np.nan, row) for p, row in zip(PERCENTILES, percentiles, strict=True)
        }
        if rows.censored[chosen].any():
            statistics["below_limit"] = below.mean(axis=0)
        for name, row in statistics.items():
            lower, upper = central_range(row[1:], tail)
            table.append(
                VpcRow.model_validate(
                    {
                        "endpoint": endpoint,
                        "axis": axis,
                        "bin_lower": edges[index],
                        "bin_upper": edges[index + 1],
                        "x": np.median(x[members]),
                        "n": len(members),
                        "statistic": name,
                        "observed": row[0],
                        "simulated": central_range(row[1:], 0.5)[0],
                        "simulated_lower": lower,
                        "simulated_upper": upper,
                    }
                )
            )
    return table
