"""Do levels and random effects scatter as the model says?"""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nlmeval.report import wording
from nlmeval.report.blocks import Plate
from nlmeval.report.evidence import Look
from nlmeval.report.figures.canvas import (
    GUIDE,
    INK,
    Topic,
    band_key,
    key_of,
    line_key,
    marks,
    panels,
    roomy,
    step_heading,
)
from nlmeval.report.figures.clouds import normal_quantiles, nothing_to_show
from nlmeval.report.figures.fit import has_time_after_dose
from nlmeval.report.records import Record
from nlmeval.report.sharing import SMALLEST_GROUP

_MEDIAN_BAND, _OUTER_BAND = "#a8a8a8", "#d9d9d9"
_EFFECTS_PER_FIGURE = 9


def _percentile(axes: Axes, bins: pl.DataFrame, look: Look, central: bool) -> None:
    x, colour = bins["x"].to_numpy(), _MEDIAN_BAND if central else _OUTER_BAND
    lower, upper = bins["simulated_lower"].to_numpy(), bins["simulated_upper"].to_numpy()
    if len(bins) > 1:
        axes.fill_between(x, lower, upper, color=colour, alpha=0.7, lw=0, zorder=1 + central / 2)
    else:
        axes.vlines(x, lower, upper, color=colour, alpha=0.7, lw=24, zorder=1 + central / 2)
    axes.plot(x, bins["observed"], **marks(look, 4 if central else 3, ls="-" if central else "--", clip_on=False))


def predictive_check(topic: Topic) -> Iterator[Plate]:
    record, table = topic.record, topic.table("vpc")
    labels = {"time": topic.time()}
    labels |= {"time_after_dose": topic.time("Time after dose")} if has_time_after_dose(topic) else {}
    if not record.individuals and len(table):  # a bin's levels must come from enough subjects
        levels = topic.table("residuals")
        enough = [
            levels.filter(pl.col(row["axis"]).is_between(row["bin_lower"], row["bin_upper"]))["id"].n_unique()
            >= SMALLEST_GROUP
            for row in table.to_dicts()
        ]
        table = table.filter(pl.Series(enough))
    if not len(table):
        return
    look, censoring = record.population_look, "below_limit" in table["statistic"]
    keys = [key_of(look), line_key("Observed median", color=look.colour)]
    keys += [line_key("Observed 5th, 95th", color=look.colour, ls="--")]
    keys += [band_key("Simulated median", _MEDIAN_BAND, 0.7), band_key("Simulated 5th, 95th", _OUTER_BAND, 0.7)]
    shown = [(below, axis) for below in (False, True)[: 1 + censoring] for axis in labels]
    figure, all_axes = panels(topic.heading, [""] * len(shown), keys, min(len(shown), 2), 1.7 if censoring else 2.2)
    for axes, (below, axis) in zip(all_axes, shown, strict=True):
        for statistic in ("below_limit",) if below else ("p5", "p95", "p50"):
            bins = table.filter(axis=axis, statistic=statistic)
            bins = bins.with_columns(pl.col("^(observed|simulated.*)$") * (100 if below else 1))
            _percentile(axes, bins, look, statistic in ("p50", "below_limit"))
        axes.set(xlabel=labels[axis], ylabel="Below the limit (%)" if below else topic.level("Corrected level"))
        axes.set_ylim(bottom=0 if axes.dataLim.y0 >= 0 else None)
    caption = (
        "Percentiles of prediction-corrected levels, at the median time of each bin. Bands hold "
        f"{wording.level(record.summary)} of the same percentiles in cohorts simulated from the model."
    )
    caption += " A percentile among censored levels is left out; the last row shows their share." * censoring
    caption += " Where doses were adjusted to earlier levels, even a correct model can miss the bands."
    yield topic.plate("vpc", "Prediction-corrected visual predictive check", caption, figure)


def histogram(axes: Axes, values: pl.Series, edges: list[float], look: Look, individuals: bool) -> None:
    """As a density. Values beyond the edges count in the outer bars."""
    finite = values.filter(values.is_finite()).to_numpy()
    if len(finite) < (1 if individuals else 4 * SMALLEST_GROUP):
        nothing_to_show(axes)
        return
    heights = np.histogram(np.clip(finite, edges[0], edges[-1]), edges, density=True)[0]
    axes.stairs(heights, edges, fill=True, color=look.colour, alpha=0.3, lw=0)
    axes.stairs(heights, edges, color=look.colour, lw=0.8)


def npde(topic: Topic) -> Iterator[Plate]:
    record, values = topic.record, topic.table("residuals")["npde"]
    look = record.population_look
    keys = [key_of(look), line_key("Standard normal distribution", color=GUIDE)]
    figure, (left, right) = panels(topic.heading, ["", ""], keys, 2, 1.8)
    histogram(left, values, np.linspace(-3.5, 3.5, 15).tolist(), look, record.individuals)
    grid = np.linspace(-3.5, 3.5, 71)
    left.plot(grid, [NormalDist().pdf(x) for x in grid], color=GUIDE)
    left.set(xlabel="NPDE", ylabel="Density")
    normal_quantiles(right, values, look, record.individuals)
    right.set(xlabel="Standard normal quantile", ylabel="NPDE quantile")
    caption = "If the model holds, they are standard normal."
    if "mean" in (tests := record.summary["npde"]["tests"].get(topic.endpoint, {})):
        p = {name: wording.p_value(tests[f"p_{name}_adjusted"]) for name in ("mean", "variance", "normality")}
        caption += (
            f" Over levels, their mean is {wording.number(tests['mean'])} ({p['mean']}) and their variance "
            f"{wording.number(tests['variance'])} ({p['variance']}); for normality, {p['normality']}. Each p is "
            "adjusted for the three tests."
        )
    yield topic.plate("npde", "Normalised prediction distribution errors (NPDE)", caption, figure)


def random_effects(record: Record) -> Iterator[Plate]:
    effects, look = record.summary["random_effects"], record.population_look
    heading = step_heading(record)
    keys = [key_of(look), line_key("The model's distribution, without shrinkage", color=GUIDE, lw=0.7)]
    for page, first in enumerate(range(0, len(effects), _EFFECTS_PER_FIGURE)):
        shown = effects[first : first + _EFFECTS_PER_FIGURE]
        columns = 2 if len(shown) in (1, 2, 4) else 3
        figure, all_axes = panels(heading, [each["effect"] for each in shown], keys, columns, 1.6)
        for axes, each in zip(all_axes, shown, strict=True):
            modes = record.table("effects").filter(effect=each["effect"])["mode"]
            normal_quantiles(axes, modes, look, record.individuals, each["variance"] ** 0.5)
            shrinkage = f"Shrinkage {wording.share(each['shrinkage'])}"
            axes.text(0.04, 0.97, shrinkage, transform=axes.transAxes, va="top", size=7, color=INK)
            axes.set(xlabel="Quantile under the model", ylabel="Posterior mode")
        caption = (
            "Quantiles of the subjects' posterior modes, given all of their levels, against the model's distribution. "
            "Points that lie flatter than the line show shrinkage (1 − SD of the modes / the model's SD): thin data, "
            "not average subjects."
        )
        name = f"{record.number:03}-random-effects" + f"-{page + 1}" * bool(page)
        yield Plate(name, "Random effects and their shrinkage", caption, roomy(figure))
