"""Levels against their predictions, and residuals against what might explain them."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nlmeval.report import wording
from nlmeval.report.blocks import Plate
from nlmeval.report.evidence import Look
from nlmeval.report.figures.canvas import GUIDE, Topic, fitted, line_key, panels, use_log_scale, with_unit
from nlmeval.report.figures.clouds import cloud, cloud_caption, cloud_keys

_COVARIATES_PER_FIGURE = 9


def _square(axes: list[Axes]) -> None:
    """One scale for every axis, from what was drawn: logarithmic if a linear one would crowd it into a corner."""
    drawn = [each.dataLim for each in axes if each.has_data() and np.isfinite(each.dataLim.extents).all()]
    low, high = (min(min(box.min) for box in drawn), max(max(box.max) for box in drawn)) if drawn else (0, 1)
    values = [np.ravel(line.get_xydata()) for each in axes for line in each.lines]
    logarithmic = low > 0 and high > 10 * np.median(np.concatenate(values))
    limits = (low / 1.4, high * 1.4) if logarithmic else (min(1.05 * low, 0), max(1.05 * high, 0) or 1)
    for each in axes:
        if logarithmic:
            use_log_scale(each, "x", "y")
        each.plot(limits, limits, color=GUIDE, lw=0.7, zorder=1)
        each.set(xlim=limits, ylim=limits)


def _against_predictions(topic: Topic, parts: list[tuple[str, Look, pl.DataFrame]], title: str) -> Plate:
    individuals, (_, _, first) = topic.record.individuals, parts[0]
    keys = [*cloud_keys([look for _, look, _ in parts], individuals, first), line_key("Identity", color=GUIDE, lw=0.7)]
    columns = 2 if len(parts) in (1, 2, 4) else 3
    figure, all_axes = panels(topic.heading, [part[0] for part in parts], keys, columns, 2.6 if columns == 2 else 1.64)
    for axes, (_, look, table) in zip(all_axes, parts, strict=True):
        cloud(axes, table, "prediction", "observed", look, individuals)
        axes.set(xlabel=topic.level("Predicted"), ylabel=topic.level("Observed"))
    _square(all_axes)
    caption = cloud_caption(individuals, len(first))
    caption += " A censored level stands at its limit." * bool(first["censored"].sum())
    return topic.plate("observed-predicted", title, caption, figure)


def observed_against_predicted(topic: Topic) -> Iterator[Plate]:
    record = topic.record
    parts = [
        (wording.target_title(each), record.look(target=target), topic.table("predictions", target=target))
        for target, each in zip(record.targets, record.summary["targets"], strict=True)
    ]
    yield _against_predictions(topic, parts, "Observed against predicted levels")


def before_and_after(topic: Topic) -> Iterator[Plate]:
    record, target = topic.record, topic.record.targets[0]
    parts = [
        (
            f"{side.capitalize()} model, {target} target",
            record.look(model=side, target=target),
            topic.table("predictions", model=side, target=target),
        )
        for side in ("frozen", "updated")
    ]
    yield _against_predictions(topic, parts, "The frozen and the updated model on subjects outside the update")


def _is_skewed(values: pl.Series) -> bool:
    """Whether a linear axis would squeeze most of them against its start."""
    finite = values.filter(values.is_finite()).to_numpy()
    return bool(len(finite) and finite.min() > 0 and finite.max() > 10 * np.quantile(finite, 0.75))


def _residual_panels(topic: Topic, against: dict[str, str], name: str, title: str) -> Plate:
    record, table = topic.record, topic.table("residuals")
    look, shown = record.population_look, [(y, x) for y in ("npde", "cwres") for x in against]
    shown = shown if len(against) <= 3 else shown[: len(against)]  # NPDE alone, where panels are many
    keys = [*cloud_keys([look], record.individuals, table), line_key("±1.96", color=GUIDE, lw=0.7, ls=":")]
    columns = 2 if len(against) in (1, 2, 4) else 3
    figure, all_axes = panels(topic.heading, [""] * len(shown), keys, columns)
    for axes, (y, x) in zip(all_axes, shown, strict=True):
        binary = x.startswith("covariate:") and table[x].is_in([0.0, 1.0]).all()
        cloud(axes, table, x, y, look, record.individuals, jitter=0.2 * binary)
        if record.individuals and _is_skewed(table[x]):
            use_log_scale(axes, "x")
        for height in (-1.96, 0, 1.96):
            axes.axhline(height, color=GUIDE, lw=0.7, ls=":" if height else "-", zorder=1)
        reach = max(2.5, *map(abs, axes.get_ylim()))
        axes.set(xlabel=against[x], ylabel=y.upper(), ylim=(-reach, reach))
        if binary:
            axes.set_xticks([0, 1], ["no", "yes"] if "=" in x else ["0", "1"])
            axes.set_xlim(-0.5, 1.5)
    caption = (
        "Normalised prediction distribution errors (NPDE)"
        + " and conditional weighted residuals (CWRES)" * (len(shown) > len(against))
        + ". If the model holds, they show no trend, and about 95% lie between the dotted lines. "
    )
    caption += cloud_caption(record.individuals, len(table))
    caption += " The NPDE of a censored level is imputed." * bool(table["censored"].sum())
    return topic.plate(name, title, caption, figure)


def has_time_after_dose(topic: Topic) -> bool:
    """Whether it says anything that time does not."""
    table = topic.table("residuals")
    return bool((table["time_after_dose"] != table["time"]).any())


def residuals(topic: Topic) -> Iterator[Plate]:
    against = {"time": topic.time()}
    against |= {"time_after_dose": topic.time("Time after dose")} if has_time_after_dose(topic) else {}
    against |= {"pred": topic.level("Typical prediction")}
    yield _residual_panels(topic, against, "residuals", "Residuals against time and the prediction")


def residuals_by_covariate(topic: Topic) -> Iterator[Plate]:
    covariates, labels = topic.record.models[0].covariates, {}
    for column in topic.table("residuals"):
        if column.name.startswith("covariate:") and column.n_unique() > 1:
            name = column.name.removeprefix("covariate:")
            labels[column.name] = with_unit(name, covariates[name].unit) if name in covariates else fitted(name, 28)
    for page, first in enumerate(range(0, len(labels), _COVARIATES_PER_FIGURE)):
        against = dict(list(labels.items())[first : first + _COVARIATES_PER_FIGURE])
        name = f"covariates-{page + 1}" if page else "covariates"
        yield _residual_panels(topic, against, name, "Residuals against the model's covariates")
