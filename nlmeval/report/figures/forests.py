"""Scores side by side: frozen against updated, model against model, stratum against stratum."""

from collections.abc import Iterator
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nlmeval.report import wording
from nlmeval.report.blocks import Plate
from nlmeval.report.evidence import LOOKS, Look
from nlmeval.report.figures.canvas import (
    EXPECTED,
    GUIDE,
    WIDTH,
    Topic,
    add_panel,
    band_key,
    fitted,
    key_of,
    marks,
    sheet,
)
from nlmeval.report.records import Record, Update
from nlmeval.report.wording import Summary
from nlmeval.scoring.catalogue import METRICS

_ROW, _LABELS = 0.19, 2.8  # inches
_MOST_STRATA = 24
_BACKING = {"facecolor": "white", "linewidth": 0, "pad": 1}  # for a heading that runs into the panels


@dataclass(frozen=True)
class _Row:
    label: str
    scores: dict[str, Summary]  # by panel

    @property
    def look(self) -> Look:
        return LOOKS[next(iter(self.scores.values()))["evidence"]]


def _metric_panels(topic: Topic, metrics: list[str]) -> dict[str, tuple[str, float | None]]:
    """Each one's label, and where its reference line goes."""
    signed = {name for name in metrics if wording.is_two_sided(name)}
    unit = topic.record.unit(topic.endpoint)
    return {
        name: (wording.metric_label(name, unit and fitted(unit, 10)), METRICS[name].ideal if name in signed else None)
        for name in metrics
    }


def _draw(axes: Axes, y: int, score: Summary, look: Look) -> None:
    for prefix, colour, width in (("expected_", EXPECTED, 7), ("", look.colour, 1.1)):
        lower, upper = score.get(f"{prefix}lower"), score.get(f"{prefix}upper")
        if lower is not None and upper is not None:
            axes.plot([lower, upper], [y, y], color=colour, lw=width, solid_capstyle="butt", zorder=1 if prefix else 2)
    if score["estimate"] is not None:
        axes.plot(score["estimate"], y, **marks(look))


def _forest(heading: str, groups: dict[str, list[_Row]], columns: dict[str, tuple[str, float | None]]) -> Figure:
    groups = {title: kept for title, rows in groups.items() if (kept := [row for row in rows if row.scores])}
    lines: list[str | _Row] = []
    for title, rows in groups.items():
        lines += [title, *rows]
    rows = [line for line in lines if isinstance(line, _Row)]
    expected = any(score.get("expected_lower") is not None for row in rows for score in row.scores.values())
    keys = [*(key_of(row.look) for row in rows), *[band_key("Expected if that model were true")] * expected]
    height, pitch = _ROW * len(lines), (WIDTH - _LABELS) / len(columns)
    figure = sheet(heading, height + 1.1, keys)
    for position, (name, (label, reference)) in enumerate(columns.items()):
        axes = add_panel(figure, _LABELS + position * pitch, 0.55, pitch - 0.2, height)
        axes.set(yticks=[], ylim=(len(lines) - 0.4, -0.5), xlabel=_two_lines(label))
        axes.spines["left"].set_visible(False)
        axes.margins(x=0.1)
        axes.xaxis.set_major_formatter(_short_tick)
        if reference is not None:
            axes.axvline(reference, color=GUIDE, lw=0.7, zorder=1.5, ymax=1 - 0.9 / len(lines))
        for y, line in enumerate(lines):
            if isinstance(line, _Row) and name in line.scores:
                _draw(axes, y, line.scores[name], line.look)
    for y, line in enumerate(lines):
        at = (0.55 + height * (len(lines) - 0.4 - y) / (len(lines) + 0.1)) / figure.get_figheight()
        if isinstance(line, str):
            figure.text(0.01, at, fitted(line, 100), va="center", size=7.5, style="italic", bbox=_BACKING)
        else:
            figure.text(0.022, at, fitted(line.label, 25), va="center", size=7.5)
            figure.text(
                (_LABELS - 0.12) / WIDTH, at, line.look.words, va="center", ha="right", size=7, color=line.look.colour
            )
    return figure


def _short_tick(value: float, _: float) -> str:
    """Without trailing zeros, for which narrow panels have no room."""
    return f"{round(value, 12) + 0.0:g}".replace("-", "−")


def _two_lines(label: str) -> str:
    if len(label) <= 13 or " " not in label:
        return label
    middle = min((i for i, letter in enumerate(label) if letter == " "), key=lambda i: abs(i - len(label) / 2))
    return f"{label[:middle]}\n{label[middle + 1 :]}"


def _three_metrics(record: Record) -> list[str]:
    """Bias, error and coverage, with the step's primary metric among them."""
    primary = record.options.get("primary_metric") or "mdape"
    return ["mdpe", "mdape" if primary in ("mdpe", "coverage_90") else primary, "coverage_90"]


def _bars(record: Record) -> str:
    return f"Bars are {wording.level(record.summary)} confidence intervals, and vertical lines mark the ideal value."


def frozen_against_updated(update: Update, endpoint: str) -> Iterator[Plate]:
    first = next(each for each in update.evaluations if endpoint in each.endpoints)
    topic, primary, groups = Topic(first, endpoint), first.options["primary_metric"], {}
    for target in dict.fromkeys(target for record in update.evaluations for target in record.targets):
        for record in update.records:
            where = {"endpoint": endpoint, "target": target}
            frozen, updated = (record.scores(model=side, **where) for side in ("frozen", "updated"))
            if change := record.scores("differences", **where).get(primary):
                updated["change"] = change
            title = f"{target.capitalize()} target, {wording.whom(record.summary)} (step {record.number})"
            groups[title] = [_Row("Frozen model", frozen), _Row("Updated model", updated)]
    columns = _metric_panels(topic, _three_metrics(first)) | {
        "change": (f"Change in {wording.metric_name(primary)}", 0)
    }
    figure = _forest(
        f"{fitted(update.title, 45)}: {fitted(first.summary['frozen_name'] + topic.suffix, 45)}", groups, columns
    )
    caption = f"{_bars(first)} The change is updated minus frozen, paired on the same levels."
    yield topic.plate("frozen-updated", "The frozen against the updated model", caption, figure)


def models_compared(topic: Topic) -> Iterator[Plate]:
    record, groups = topic.record, {}
    for each in record.summary["targets"]:
        where, rows = {"endpoint": topic.endpoint, "target": each["target"]}, []
        for ranked in record.rows("ranking", **where):
            behind = {
                "estimate": ranked["behind_best"],
                "lower": ranked["behind_lower"],
                "upper": ranked["behind_upper"],
            }
            rows.append(_Row(ranked["model"], record.scores(model=ranked["model"], **where) | {"behind": behind}))
        groups[wording.target_title(each)] = rows
    columns = _metric_panels(topic, _three_metrics(record)) | {"behind": ("Behind the best", 0)}
    figure = _forest(
        f"Frozen models on the same {wording.cohort(record.summary)}{fitted(topic.suffix, 30)}", groups, columns
    )
    metric = wording.metric_name(record.options["primary_metric"])
    caption = f"Ranked by {metric}. {_bars(record)} The last panel is each model's paired distance from the best."
    yield topic.plate("models", "The models against each other", caption, figure)


def strata(topic: Topic) -> Iterator[Plate]:
    record, target = topic.record, topic.record.targets[0]
    rows = topic.table("scores", target=target, metric="mdpe").to_dicts()
    rows = [row for row in rows if not row["stratum"].startswith("n_used=")]
    if not 1 < len(rows) <= 1 + _MOST_STRATA:
        return
    lines = [
        _Row(
            f"{'All' if row['stratum'] == 'all' else fitted(row['stratum'], 16)} ({row['n_subjects']:,})",
            record.scores(stratum=row["stratum"], endpoint=topic.endpoint, target=target),
        )
        for row in rows
    ]
    title = f"{wording.target_title(record.summary['targets'][0])}, by stratum (subjects)"
    figure = _forest(topic.heading, {title: lines}, _metric_panels(topic, _three_metrics(record)))
    yield topic.plate("strata", "Scores by stratum", _bars(record), figure)
