"""Where a figure's heading, legend and panels go. Lengths are in inches."""

import math
from collections.abc import Sequence
from string import ascii_uppercase

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from nlmeval.base.arrays import Floats
from nlmeval.report.figures.style import GUIDE, shortened
from nlmeval.report.figures.ticks import QuickAxes

WIDTH = 7.0  # a journal's two columns
CROWDING = 10  # an axis is logarithmic if its largest value is this many times a usual one
_HEADING_HEIGHT = 0.45  # with the legend
_LEFT_MARGIN = 0.58  # room for a panel's vertical axis
_BOTTOM_MARGIN = 0.43  # and for its horizontal one
_COLUMN_GAP = 0.68
_ROW_GAP = 0.72
_NARROW_PANEL = 1.25  # below this, six tick labels would touch
_CHARACTERS_PER_INCH = 13.5  # of a panel's title
# An axis that spans less, or reaches further, has tick labels of five characters or more.
_SMALL_SPAN = 0.05
_LARGE_VALUE = 9000
_HEADROOM = 1.2  # times the highest finite end, so that only a range without an upper end reaches the top


def headed_figure(heading: str, height: float, keys: Sequence[Artist]) -> Figure:
    """Start a figure with the heading and legend that let it stand alone when it is saved."""
    figure = Figure((WIDTH, height))
    figure.text(0.01, 1 - 0.08 / height, heading, va="top", weight="bold")
    distinct_keys = {key.get_label(): key for key in keys}
    figure.legend(
        handles=list(distinct_keys.values()),
        loc="upper left",
        bbox_to_anchor=(0.01, 1 - 0.26 / height),
        ncols=8,
        borderpad=0,
        borderaxespad=0,
        handlelength=1.4,
        handletextpad=0.5,
        columnspacing=1.3,
    )
    return figure


def add_panel(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """Add a panel at a fixed place, which spares matplotlib from measuring every label."""
    figure_height = figure.get_figheight()
    place = (left / WIDTH, bottom / figure_height, width / WIDTH, height / figure_height)
    axes = figure.add_axes(place, axes_class=QuickAxes)
    axes.xaxis.set_label_coords(0.5, -0.23 / height)
    axes.yaxis.set_label_coords(-0.38 / width, 0.5)
    for axis, length in ((axes.xaxis, width), (axes.yaxis, height)):
        n_intervals = 3 if length < _NARROW_PANEL else 6
        axis.set_major_locator(MaxNLocator(n_intervals, steps=[1, 2, 5, 10], min_n_ticks=2))
    return axes


def n_columns_for(n_panels: int) -> int:
    """Choose two columns where they make full rows of large panels, and otherwise three."""
    return 2 if n_panels in (1, 2, 4) else 3


def panels(
    heading: str,
    titles: Sequence[str],
    keys: Sequence[Artist],
    columns: int = 3,
    height: float = 1.45,
    footing: float = 0,
) -> tuple[Figure, list[Axes]]:
    """Make a figure with a lettered panel for each title. `footing` is room for a second line of tick labels."""
    n_rows = math.ceil(len(titles) / columns)
    column_width = (WIDTH - 0.05) / columns
    row_height = height + _ROW_GAP + footing
    width = column_width - _COLUMN_GAP
    figure = headed_figure(heading, _HEADING_HEIGHT + n_rows * row_height, keys)
    all_axes = []
    for index, title in enumerate(titles):
        row, column = divmod(index, columns)
        left = _LEFT_MARGIN + column * column_width
        bottom = _BOTTOM_MARGIN + footing + (n_rows - 1 - row) * row_height
        axes = add_panel(figure, left, bottom, width, height)
        axes.set_title(shortened(title, int(_CHARACTERS_PER_INCH * column_width) - 4))
        if len(titles) > 1:
            letter = ascii_uppercase[index % len(ascii_uppercase)]
            axes.text(-0.5 / width, 1 + 0.07 / height, letter, transform=axes.transAxes, weight="bold", size=9)
        all_axes.append(axes)
    return figure, all_axes


def make_room_for_ticks(figure: Figure) -> None:
    """Where very large or small numbers make long tick labels, use fewer, and turn them along a vertical axis."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            low, high = axis.get_data_interval()
            has_long_labels = high - low <= _SMALL_SPAN or max(-low, high) >= _LARGE_VALUE
            if not (low < high and has_long_labels):
                continue
            locator = axis.get_major_locator()
            if isinstance(locator, MaxNLocator):
                locator.set_params(nbins=2 if axes.get_position().width < 0.2 else 3)
            if axis is axes.yaxis:
                axis.set_tick_params(labelrotation=90)
                for label in axis.get_majorticklabels():
                    label.set_verticalalignment("center")


def use_log_scale(axes: Axes, *which: str) -> None:
    """Make axis `x` or `y` logarithmic, with plain numbers: the usual powers of ten need mathtext, which is off."""
    for name in which:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_locator(LogLocator(numticks=5))
        axis.set_minor_formatter(NullFormatter())
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))


def start_at_zero(axes: Axes) -> None:
    """Start the vertical axis at zero, unless something was drawn below it."""
    axes.set_ylim(bottom=0 if axes.dataLim.y0 >= 0 else None)


def share_scale(all_axes: Sequence[Axes], name: str) -> None:
    """Give axis `x` or `y` of panels that stand side by side the limits that hold all of them, if they are alike."""
    axes_of_panels = [getattr(axes, f"{name}axis") for axes in all_axes]
    if len({axis.get_scale() for axis in axes_of_panels}) == 1:
        lows, highs = zip(*(axis.get_view_interval() for axis in axes_of_panels), strict=True)
        for axes in all_axes:
            axes.set(**{f"{name}lim": (min(lows), max(highs))})


def open_ended(axes: Axes, lower: Floats, upper: Floats) -> Floats:
    """Give the upper ends of some ranges, with the top of the panel for those that have none.

    The vertical axis is then fixed, so everything else must have been drawn.
    """
    is_open = np.isfinite(lower) & ~np.isfinite(upper)
    if not is_open.any():
        return upper
    bottom, top = axes.get_ylim()
    highest_end = np.nanmax(np.where(np.isfinite(upper), upper, np.where(is_open, lower, np.nan)))
    top = max(top, _HEADROOM * float(highest_end))
    axes.set_ylim(bottom, top)
    return np.where(is_open, top, upper)


def say_too_few_values(axes: Axes) -> None:
    """Explain why a panel is empty."""
    axes.text(0.5, 0.62, "Too few values", transform=axes.transAxes, ha="center", color=GUIDE)
