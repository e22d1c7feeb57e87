"""Many levels in one panel: as points, or only as group summaries where individuals may not be shown."""

from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from nlmeval.base.arrays import Floats
from nlmeval.report.evidence import Look
from nlmeval.report.figures.canvas import GUIDE, INK, key_of, line_key, marks
from nlmeval.report.sharing import SMALLEST_GROUP

MOST_POINTS = 4000
_MOST_VECTOR_POINTS = 400
_LEVELS_PER_GROUP, _MOST_GROUPS = 20, 8
_CENSORED: dict[str, Any] = {"marker": "_", "color": INK, "ms": 5, "mew": 0.8, "ls": "none"}
_TREND: dict[str, Any] = {"color": INK, "lw": 1.1, "marker": ".", "ms": 3.5}


def cloud_keys(looks: list[Look], individuals: bool, table: pl.DataFrame) -> list[Artist]:
    keys = [key_of(look) for look in looks]
    if not individuals:
        return [*keys, line_key("Quartiles of a group of levels", color=GUIDE, marker="|", ms=8, ls="none")]
    keys += [line_key("Group medians", **_TREND)] * (len(table) >= 2 * _LEVELS_PER_GROUP)
    return keys + [line_key("Censored level", **_CENSORED)] * bool(table["censored"].sum())


def cloud_caption(individuals: bool, n_levels: int) -> str:
    if not individuals:
        return f"Markers and bars are the medians and quartiles of groups of at least {SMALLEST_GROUP} subjects."
    if n_levels > MOST_POINTS:
        return f"Points are a sample of {MOST_POINTS:,} of the {n_levels:,} levels; the medians use all of them."
    return "Each point is one level."


def _points(axes: Axes, x: Floats, y: Floats, look: Look) -> None:
    dense = len(x) > _MOST_VECTOR_POINTS
    style = marks(look, 2.4 if dense else 3.6, mew=0.5 if look.hollow else 0)
    axes.plot(x, y, alpha=0.2 if len(x) > 2000 else 0.4 if dense else 0.6, rasterized=dense, **style)


def _thinned(table: pl.DataFrame) -> pl.DataFrame:
    """A fixed random sample, which keeps the extremes so that no outlier disappears."""
    if len(table) <= MOST_POINTS:
        return table
    order = np.random.default_rng(0).random(len(table))
    for column in ("x", "y"):
        ranked = table[column].arg_sort().to_numpy()
        order[ranked[:10]] = order[ranked[-10:]] = -1
    return table[np.sort(np.argsort(order, stable=True)[:MOST_POINTS])]


def _groups(table: pl.DataFrame) -> pl.DataFrame:
    """Of similar size along x, never splitting equal values."""
    n_groups = min(max(len(table) // _LEVELS_PER_GROUP, 1), _MOST_GROUPS)
    few_values = table["x"].n_unique() <= max(n_groups, 2)
    group = pl.col("x") if few_values else (pl.col("x").rank() - 1) * n_groups // len(table)
    quartiles = {name: pl.col("y").quantile(p, "linear") for name, p in (("low", 0.25), ("high", 0.75))}
    groups = table.group_by(group.alias("group")).agg(pl.median("x", "y"), pl.n_unique("id"), **quartiles)
    return groups.sort("x")


def cloud(axes: Axes, table: pl.DataFrame, x: str, y: str, look: Look, individuals: bool, jitter: float = 0) -> None:
    position = table.columns.index  # by name, polars would read some names as patterns
    table = table.select("id", "censored", x=pl.nth(position(x)), y=pl.nth(position(y)))
    table = table.filter(pl.col("x").is_finite(), pl.col("y").is_finite())
    groups = _groups(table) if len(table) else table
    if len(table) and not individuals:
        groups = groups.filter(pl.col("id") >= SMALLEST_GROUP)
    if individuals and len(table):
        shown = _thinned(table)
        shown = shown.with_columns(x=shown["x"] + np.random.default_rng(0).uniform(-jitter, jitter, len(shown)))
        quantified, censored = shown.filter(censored=0), shown.filter(pl.col("censored") != 0)
        _points(axes, quantified["x"].to_numpy(), quantified["y"].to_numpy(), look)
        axes.plot(censored["x"], censored["y"], rasterized=len(censored) > _MOST_VECTOR_POINTS, **_CENSORED)
        if len(groups) > 1 and len(table) >= 2 * _LEVELS_PER_GROUP:
            axes.plot(groups["x"], groups["y"], **_TREND)
    elif len(groups):
        axes.vlines(groups["x"], groups["low"], groups["high"], color=GUIDE, lw=1)
        axes.plot(groups["x"], groups["y"], **marks(look))
    else:
        nothing_to_show(axes)


def nothing_to_show(axes: Axes) -> None:
    axes.text(0.5, 0.62, "Too few values", transform=axes.transAxes, ha="center", color=GUIDE)


def normal_quantiles(axes: Axes, values: pl.Series, look: Look, individuals: bool, sd: float = 1.0) -> None:
    """Against a normal distribution with this SD. Without individuals, only quantiles well inside the data."""
    ordered = np.sort(values.filter(values.is_finite()).to_numpy())
    n = len(ordered)
    if individuals:
        ranks = np.arange(n)
        ranks = ranks[(np.minimum(ranks, n - 1 - ranks) < 60) | (ranks % (n // 200 + 1) == 0)]
        shares, quantiles = (ranks + 0.5) / max(n, 1), ordered[ranks]
    else:
        shares = np.array(
            [p for p in (1, 5, 10, 25, 50, 75, 90, 95, 99) if min(p, 100 - p) * n >= 100 * SMALLEST_GROUP]
        )
        shares = shares / 100
        quantiles = np.quantile(ordered, shares) if len(shares) else shares
    if not len(shares):
        nothing_to_show(axes)
        return
    expected = sd * np.array([NormalDist().inv_cdf(share) for share in shares])
    axes.plot(expected, quantiles, **(marks(look, 3.6, mew=0, alpha=0.6) if individuals else marks(look)))
    reach = max(expected.max(), 2 * sd)
    axes.plot([-reach, reach], [-reach, reach], color=GUIDE, lw=0.7, zorder=1)
