"""Levels against their predictions, and residuals against what might explain them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nlmeval.report import wording
from nlmeval.report.blocks import Plate
from nlmeval.report.evidence import Look
from nlmeval.report.figures.clouds import cloud, cloud_caption, cloud_keys
from nlmeval.report.figures.layout import n_columns_for, panels, use_log_scale
from nlmeval.report.figures.style import GUIDE, line_key, shortened, with_unit
from nlmeval.report.figures.topic import Topic, page_name
from nlmeval.results.evaluation import Evaluation
from nlmeval.results.frozen import FrozenScore

_COVARIATES_PER_FIGURE = 9  # three rows of three fill a page
_MOST_WITH_CWRES = 3  # panels that fit one row, so that CWRES can stand below the NPDE
_COVARIATE = "covariate:"  # how the names of the covariates' columns start, in the table of residuals
_CROWDING = 10  # an axis is logarithmic if its largest value is this many times a usual one
_NORMAL_95 = 1.96


class _Panel(NamedTuple):
    title: str
    look: Look
    predictions: pl.DataFrame


def observed_against_predicted(topic: Topic[FrozenScore]) -> Plate:
    """Draw the levels against each target's predictions."""
    contents = [
        _Panel(
            wording.target_title(target, topic.result.options),
            topic.step.look(target=target),
            topic.rows_of(topic.result.predictions, target=target),
        )
        for target in topic.step.targets
    ]
    return _against_predictions(topic, contents, "Observed against predicted levels")


def before_and_after(topic: Topic[Evaluation]) -> Plate:
    """Draw the levels against the frozen and the updated model's predictions of the primary target."""
    target = topic.step.targets[0]
    contents = [
        _Panel(
            f"{side.capitalize()} model, {target} target",
            topic.step.look(model=side, target=target),
            topic.rows_of(topic.result.predictions, model=side, target=target),
        )
        for side in ("frozen", "updated")
    ]
    return _against_predictions(topic, contents, "The frozen and the updated model on subjects outside the update")


def _against_predictions(topic: Topic[FrozenScore | Evaluation], contents: list[_Panel], title: str) -> Plate:
    individuals = topic.step.individuals
    levels = contents[0].predictions  # every panel has the same ones
    keys = cloud_keys([panel.look for panel in contents], individuals, levels)
    keys.append(line_key("Identity", color=GUIDE, lw=0.7))
    columns = n_columns_for(len(contents))
    height = 2.6 if columns == 2 else 1.64  # about square
    figure, all_axes = panels(topic.heading, [panel.title for panel in contents], keys, columns, height)
    for axes, panel in zip(all_axes, contents, strict=True):
        cloud(axes, panel.predictions, "prediction", "observed", panel.look, individuals)
        axes.set(xlabel=topic.concentration_label("Predicted"), ylabel=topic.concentration_label("Observed"))
    _use_one_scale(all_axes)
    caption = cloud_caption(individuals, len(levels))
    if levels["censored"].sum():
        caption += " A censored level stands at its limit."
    return topic.plate("observed-predicted", title, caption, figure)


def _use_one_scale(all_axes: list[Axes]) -> None:
    """Give every axis the same scale and the line of identity. It is logarithmic if a linear one would be crowded."""
    boxes = [axes.dataLim for axes in all_axes if axes.has_data() and np.isfinite(axes.dataLim.extents).all()]
    low = min((min(box.min) for box in boxes), default=0)
    high = max((max(box.max) for box in boxes), default=1)
    values = [np.ravel(line.get_xydata()) for axes in all_axes for line in axes.lines]
    logarithmic = low > 0 and high > _CROWDING * np.median(np.concatenate(values))
    limits = (low / 1.4, high * 1.4) if logarithmic else (min(1.05 * low, 0), max(1.05 * high, 0) or 1)
    for axes in all_axes:
        if logarithmic:
            use_log_scale(axes, "x", "y")
        axes.plot(limits, limits, color=GUIDE, lw=0.7, zorder=1)
        axes.set(xlim=limits, ylim=limits)


def time_axes(topic: Topic[FrozenScore]) -> dict[str, str]:
    """Label the column of time, and that of time after dose if it says anything that time does not."""
    table = topic.rows_of(topic.result.residuals)
    labels = {"time": topic.time_label()}
    if (table["time_after_dose"] != table["time"]).any():
        labels["time_after_dose"] = topic.time_label("Time after dose")
    return labels


def residuals(topic: Topic[FrozenScore]) -> Plate:
    """Draw the residuals against time and the typical prediction."""
    labels = time_axes(topic) | {"pred": topic.concentration_label("Typical prediction")}
    return _residual_panels(topic, labels, "residuals", "Residuals against time and the prediction")


def residuals_by_covariate(topic: Topic[FrozenScore]) -> Iterator[Plate]:
    """Draw the residuals against each covariate that varies."""
    covariates = topic.step.models[0].covariates
    labels = []
    for column in topic.rows_of(topic.result.residuals):
        if column.name.startswith(_COVARIATE) and column.n_unique() > 1:
            name = column.name.removeprefix(_COVARIATE)
            label = with_unit(name, covariates[name].unit) if name in covariates else shortened(name, 28)
            labels.append((column.name, label))
    for page, first in enumerate(range(0, len(labels), _COVARIATES_PER_FIGURE), start=1):
        shown = dict(labels[first : first + _COVARIATES_PER_FIGURE])
        yield _residual_panels(topic, shown, page_name("covariates", page), "Residuals against the model's covariates")


def _residual_panels(topic: Topic[FrozenScore], labels: dict[str, str], name: str, title: str) -> Plate:
    """Draw the residuals against each column that has a label."""
    table = topic.rows_of(topic.result.residuals)
    look = topic.step.population_look
    individuals = topic.step.individuals
    kinds = ("npde", "cwres") if len(labels) <= _MOST_WITH_CWRES else ("npde",)
    contents = [(x, y) for y in kinds for x in labels]
    keys = [*cloud_keys([look], individuals, table), line_key(f"±{_NORMAL_95}", color=GUIDE, lw=0.7, ls=":")]
    figure, all_axes = panels(topic.heading, [""] * len(contents), keys, n_columns_for(len(labels)))
    for axes, (x, y) in zip(all_axes, contents, strict=True):
        _draw_residuals(axes, table, x, y, look, individuals)
        axes.set(xlabel=labels[x], ylabel=y.upper())
    caption = "Normalised prediction distribution errors (NPDE)"
    if "cwres" in kinds:
        caption += " and conditional weighted residuals (CWRES)"
    caption += ". If the model holds, they show no trend, and about 95% lie between the dotted lines. "
    caption += cloud_caption(individuals, len(table))
    if table["censored"].sum():
        caption += " The NPDE of a censored level is imputed."
    return topic.plate(name, title, caption, figure)


def _draw_residuals(axes: Axes, table: pl.DataFrame, x: str, y: str, look: Look, individuals: bool) -> None:
    is_binary = x.startswith(_COVARIATE) and table[x].is_in([0.0, 1.0]).all()
    cloud(axes, table, x, y, look, individuals, jitter=0.2 if is_binary else 0)
    if individuals and _is_skewed(table[x]):
        use_log_scale(axes, "x")
    for height, line_style in ((-_NORMAL_95, ":"), (0, "-"), (_NORMAL_95, ":")):
        axes.axhline(height, color=GUIDE, lw=0.7, ls=line_style, zorder=1)
    reach = max(2.5, *map(abs, axes.get_ylim()))
    axes.set_ylim(-reach, reach)
    if is_binary:
        is_category = "=" in x  # as in SEX=F
        axes.set_xticks([0, 1], ["no", "yes"] if is_category else ["0", "1"])
        axes.set_xlim(-0.5, 1.5)


def _is_skewed(values: pl.Series) -> bool:
    """Say whether a linear axis would squeeze most of the values against its start."""
    finite = values.filter(values.is_finite()).to_numpy()
    return bool(len(finite) and finite.min() > 0 and finite.max() > _CROWDING * np.quantile(finite, 0.75))
