"""A forest plot: labelled rows of estimates and intervals, in several panels. Lengths are in inches."""

import math
from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nlmeval.base.immutable import immutable
from nlmeval.report.evidence import Look
from nlmeval.report.figures.layout import WIDTH, add_panel, headed_figure
from nlmeval.report.figures.style import EXPECTED, GUIDE, band_key, evidence_key, marks, shortened
from nlmeval.report.formatting import Estimate
from nlmeval.results.scores import MetricRow

LONGEST_LABEL = 25  # characters
_LINE_HEIGHT = 0.19
_LABELS_WIDTH = 2.8
_MARGIN = 0.55  # above the panels for the heading, and below them for the axes
_LONGEST_LINE = 13  # characters of an axis label that fit under a narrow panel
_BACKING = {"facecolor": "white", "linewidth": 0, "pad": 1}  # for a title that runs into the panels


@immutable
class ForestRow:
    """One model or stratum."""

    label: str
    look: Look
    estimates: Mapping[str, Estimate]  # by panel


@immutable
class ForestPanel:
    """One column of the plot."""

    label: str
    reference: float | None  # where a vertical line goes
    highest: float = math.inf  # where the axis ends at the latest


def forest_plot(heading: str, groups: Mapping[str, list[ForestRow]], panels: Mapping[str, ForestPanel]) -> Figure:
    """Draw each group's rows under its title. A group without rows is left out."""
    lines: list[str | ForestRow] = []
    for title, group in groups.items():
        if group:
            lines += [title, *group]
    rows = [line for line in lines if isinstance(line, ForestRow)]
    keys = [evidence_key(row.look) for row in rows]
    if any(_expected_range(estimate) for row in rows for estimate in row.estimates.values()):
        keys.append(band_key("Expected if that model were true"))
    height = _LINE_HEIGHT * len(lines)
    column_width = (WIDTH - _LABELS_WIDTH) / len(panels)
    figure = headed_figure(heading, height + 2 * _MARGIN, keys)
    for position, (name, panel) in enumerate(panels.items()):
        axes = add_panel(figure, _LABELS_WIDTH + position * column_width, _MARGIN, column_width - 0.2, height)
        _prepare_panel(axes, panel, len(lines))
        for y, line in enumerate(lines):
            if isinstance(line, ForestRow) and name in line.estimates:
                _draw_estimate(axes, y, line.estimates[name], line.look, panel.highest)
    for y, line in enumerate(lines):
        # The same place as `y` has in a panel, whose axis runs down from −0.5 to the number of lines less 0.4.
        inches = _MARGIN + height * (len(lines) - 0.4 - y) / (len(lines) + 0.1)
        _draw_label(figure, inches / figure.get_figheight(), line)
    return figure


def _prepare_panel(axes: Axes, panel: ForestPanel, n_lines: int) -> None:
    axes.set(yticks=[], ylim=(n_lines - 0.4, -0.5), xlabel=_in_two_lines(panel.label))
    axes.spines["left"].set_visible(False)
    axes.margins(x=0.1)
    axes.xaxis.set_major_formatter(_short_tick)
    if panel.reference is not None:
        axes.axvline(panel.reference, color=GUIDE, lw=0.7, zorder=1.5, ymax=1 - 0.9 / n_lines)


def _expected_range(estimate: Estimate) -> list[float]:
    if not isinstance(estimate, MetricRow) or estimate.expected_lower is None or estimate.expected_upper is None:
        return []
    return [estimate.expected_lower, estimate.expected_upper]


def _draw_estimate(axes: Axes, y: int, row: Estimate, look: Look, highest: float) -> None:
    if row.estimate is not None and row.estimate > highest:
        axes.plot(highest, y, marker=">", color=look.colour, ms=4)
        return
    if expected := _expected_range(row):
        axes.plot(expected, [y, y], color=EXPECTED, lw=7, solid_capstyle="butt", zorder=1)
    if row.lower is not None and row.upper is not None:
        axes.plot(
            [row.lower, min(row.upper, highest)], [y, y], color=look.colour, lw=1.1, solid_capstyle="butt", zorder=2
        )
    if row.estimate is not None:
        axes.plot(row.estimate, y, **marks(look))


def _draw_label(figure: Figure, y: float, line: str | ForestRow) -> None:
    if isinstance(line, str):
        figure.text(0.01, y, shortened(line, 100), va="center", size=7.5, style="italic", bbox=_BACKING)
        return
    figure.text(0.022, y, shortened(line.label, LONGEST_LABEL), va="center", size=7.5)
    right_edge = (_LABELS_WIDTH - 0.12) / WIDTH
    figure.text(right_edge, y, line.look.words, va="center", ha="right", size=7, color=line.look.colour)


def _short_tick(value: float, _: float) -> str:
    """Write a tick without trailing zeros, for which narrow panels have no room."""
    rounded = round(value, 12) + 0.0  # adding zero turns −0 into 0
    return f"{rounded:g}".replace("-", "−")


def _in_two_lines(label: str) -> str:
    spaces = [position for position, letter in enumerate(label) if letter == " "]
    if len(label) <= _LONGEST_LINE or not spaces:
        return label
    middle = min(spaces, key=lambda position: abs(position - len(label) / 2))
    return f"{label[:middle]}\n{label[middle + 1 :]}"
