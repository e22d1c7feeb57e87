"""How forecasts and their intervals fare: over the cohort, as levels accrue, and for single subjects."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nlmeval.report import wording
from nlmeval.report.blocks import Plate
from nlmeval.report.evidence import Look
from nlmeval.report.figures.canvas import EXPECTED, GUIDE, INK, Topic, band_key, fitted, key_of, line_key, marks, panels
from nlmeval.report.figures.distributions import histogram
from nlmeval.report.sharing import SMALLEST_GROUP
from nlmeval.report.wording import Summary

_NOMINAL = (50, 90, 95)
_BASELINES: dict[str, dict[str, Any]] = {
    "population": {"label": "Population prediction", "color": GUIDE, "ls": "--", "marker": "+", "ms": 4},
    "last-level": {"label": "Last level carried forward", "color": GUIDE, "ls": ":", "marker": "x", "ms": 3.5},
}
_SUBJECTS_PER_ROW = 3
_OBSERVED: dict[str, Any] = {"marker": "x", "color": INK, "ms": 4.5, "mew": 1.1, "ls": "none", "zorder": 4}
_CENSORED: dict[str, Any] = {**_OBSERVED, "marker": "_"}


def _column(rows: list[Summary], name: str) -> list[float]:
    return [np.nan if row[name] is None else row[name] for row in rows]


def _estimates(axes: Axes, x: list[float], rows: list[Summary], look: Look, joined: bool = False) -> None:
    axes.vlines(x, _column(rows, "expected_lower"), _column(rows, "expected_upper"), color=EXPECTED, lw=9, zorder=1)
    axes.vlines(x, _column(rows, "lower"), _column(rows, "upper"), color=look.colour, lw=1)
    axes.plot(x, _column(rows, "estimate"), **marks(look, ls="-" if joined else "none"))


def interval_calibration(topic: Topic) -> Iterator[Plate]:
    record = topic.record
    scores = {target: record.scores(endpoint=topic.endpoint, target=target) for target in record.targets}
    shown = [
        each
        for each in record.summary["targets"]
        if scores[each["target"]].get("coverage_90", {}).get("estimate") is not None
    ]
    if not shown:
        return
    looks = [record.look(target=each["target"]) for each in shown]
    keys = [*map(key_of, looks), band_key("Expected if the model were true"), line_key("Ideal", color=GUIDE, lw=0.7)]
    titles = [wording.target_title(each) for each in shown for _ in range(2)]
    figure, all_axes = panels(topic.heading, titles, keys, 2, 1.3)
    for left, right, each, look in zip(all_axes[::2], all_axes[1::2], shown, looks, strict=True):
        _estimates(left, [0, 1, 2], [scores[each["target"]][f"coverage_{nominal}"] for nominal in _NOMINAL], look)
        left.hlines(_NOMINAL, np.arange(3) - 0.25, np.arange(3) + 0.25, color=GUIDE, lw=0.7, zorder=1.5)
        left.set_xticks(range(3), [f"{nominal}%" for nominal in _NOMINAL])
        left.set(xlabel="Central prediction interval", ylabel="Levels inside (%)", xlim=(-0.5, 2.5))
        left.set_ylim(max(left.get_ylim()[0], -4), 104)
        quantiles = topic.table("predictions", target=each["target"], censored=0)["quantile"]
        histogram(right, quantiles, np.linspace(0, 1, 11).tolist(), look, record.individuals)
        right.axhline(1, color=GUIDE, lw=0.7)
        right.set(xlabel="Quantile of the level in its predictive distribution", ylabel="Density", xlim=(0, 1))
    caption = (
        f"Left: coverage, with {wording.level(record.summary)} confidence intervals. Right: where uncensored levels "
        "fall in their predictive distributions. A hump means intervals too wide, a U too narrow, and a slope a bias."
    )
    yield topic.plate("intervals", "Calibration of prediction intervals", caption, figure)


def _by_levels_used(topic: Topic, stem: str, target: str, metric: str) -> tuple[list[float], list[Summary]]:
    found = {
        float(count): row
        for row in topic.record.rows(stem, endpoint=topic.endpoint, target=target, metric=metric)
        if (count := row["stratum"].removeprefix("n_used=")).isdigit() and row["estimate"] is not None
    }
    enough = {count: row for count, row in sorted(found.items()) if row["n_subjects"] >= SMALLEST_GROUP}
    return list(enough), list(enough.values())


def error_by_levels_used(topic: Topic) -> Iterator[Plate]:
    record = topic.record
    for each in record.summary["targets"]:
        target = each["target"]
        if len(_by_levels_used(topic, "scores", target, "mdape")[0]) < 2 or each.get("using") == "all":
            continue
        look = record.look(target=target)
        keys = [key_of(look), band_key("Expected if the model were true")]
        keys += [line_key(**style) for style in _BASELINES.values()]
        figure, all_axes = panels(topic.heading, [wording.target_title(each)] * 2, keys, 2, 1.8, footing=0.1)
        for axes, metric in zip(all_axes, ("mdpe", "mdape"), strict=True):
            for name, style in _BASELINES.items():
                x, rows = _by_levels_used(topic, "baselines", name, metric)
                axes.plot(x, _column(rows, "estimate"), **style)
            x, rows = _by_levels_used(topic, "scores", target, metric)
            _estimates(axes, x, rows, look, joined=True)
            axes.axhline(0, color=GUIDE, lw=0.7, zorder=1)
            every = -(-len(x) // 7)
            labels = [f"{count:g}\n({row['n_subjects']:,})" for count, row in zip(x, rows, strict=True)]
            axes.set_xticks(x[::every], labels[::every])
            axes.xaxis.set_label_coords(0.5, -0.19)
            axes.set(xlabel="Earlier levels used (subjects)", xlim=(x[0] - 0.4, x[-1] + 0.4))
            axes.set_ylabel(wording.metric_label(metric))
        caption = (
            f"Bias and imprecision with {wording.level(record.summary)} confidence intervals, beside two simpler "
            f"forecasts. Counts that fewer than {SMALLEST_GROUP} subjects reach are not drawn. Subjects with many "
            "levels may differ from the rest."
        )
        yield topic.plate(f"earlier-levels-{target}", "Forecast error by the number of earlier levels", caption, figure)


def _typical_and_worst(table: pl.DataFrame) -> list[tuple[str, str]]:
    error = (pl.col("observed") / pl.col("prediction")).log().abs()
    subjects = (
        table.filter(error.is_finite(), censored=0)
        .group_by("id", maintain_order=True)
        .agg(error=error.mean(), n=pl.len())
        .sort("error", descending=True, maintain_order=True)
    )
    if len(subjects) < 2 * _SUBJECTS_PER_ROW:
        return [("Subject", name) for name in table["id"].unique(maintain_order=True)[: 2 * _SUBJECTS_PER_ROW - 1]]
    rest = subjects.with_columns(distance=(pl.col("error") - pl.median("error")).abs())[_SUBJECTS_PER_ROW:]
    typical = rest.sort(pl.col("n") < pl.col("n").quantile(0.75), "distance", maintain_order=True)
    return [
        (kind, name)
        for kind, chosen in (("Typical: subject", typical), ("Worst: subject", subjects))
        for name in chosen["id"][:_SUBJECTS_PER_ROW]
    ]


def _one_subject(axes: Axes, levels: pl.DataFrame, look: Look) -> None:
    time, many = levels["time"].to_numpy(), len(levels) > 20
    lower, upper = (levels[name].to_numpy() for name in ("lower", "upper"))
    axes.vlines(time, lower, upper, color=look.colour, alpha=0.25, lw=2 if many else 7, rasterized=len(levels) > 400)
    axes.plot(time, levels["prediction"], **marks(look, 2.5 if many else 4.5))
    censored = levels["censored"].to_numpy() != 0
    axes.plot(time[~censored], levels["observed"].to_numpy()[~censored], **_OBSERVED)
    axes.plot(time[censored], levels["observed"].to_numpy()[censored], **_CENSORED)
    start, end = min(time.min(), 0), time.max()
    margin = 0.08 * (end - start or 1)
    axes.set_xlim(start - margin, end + margin)


def individual_forecasts(topic: Topic) -> Iterator[Plate]:
    record, targets = topic.record, topic.record.summary["targets"]
    if not record.individuals:
        return
    each = next((each for each in targets if "using" in each), targets[0])
    table = topic.table("predictions", target=each["target"]).filter(pl.col("observed").is_not_null())
    chosen, look = _typical_and_worst(table), record.look(target=each["target"])
    shown, level = table.filter(pl.col("id").is_in([name for _, name in chosen])), wording.level(record.summary)
    keys = [line_key(f"{wording.target_title(each)} ({look.words})", **marks(look))]
    keys += [band_key(f"{level} prediction interval", look.colour, 0.25), line_key("Observed", **_OBSERVED)]
    keys += [line_key("Censored", **_CENSORED)] * bool(shown["censored"].sum())
    figure, all_axes = panels(topic.heading, [f"{kind} {fitted(name, 40)}" for kind, name in chosen], keys)
    for axes, (_, name) in zip(all_axes, chosen, strict=True):
        _one_subject(axes, shown.filter(id=name), look)
        axes.set(xlabel=topic.time(), ylabel=topic.level("Level"))
        axes.set_ylim(bottom=0 if axes.dataLim.y0 >= 0 else None)
    caption = f"Predictions at the sampling times, with {level} intervals for a new measurement."
    if len(chosen) == 2 * _SUBJECTS_PER_ROW:
        caption += (
            " Subjects are ranked by mean absolute log error. Above: well-sampled subjects nearest the median. "
            "Below: the three worst."
        )
    yield topic.plate("subjects", "Predictions for single subjects", caption, figure)
