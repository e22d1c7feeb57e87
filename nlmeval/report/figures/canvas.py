"""The common look of figures, their layout, and their files."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

import matplotlib as mpl
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from nlmeval.report import wording
from nlmeval.report.blocks import Plate
from nlmeval.report.evidence import Look
from nlmeval.report.records import Record

WIDTH = 7.0  # inches: a journal's two columns
INK, GUIDE, EXPECTED = "#1a1a1a", "#767676", "#dcdcdc"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False, "font.size": 8, "axes.titlesize": 8, "xtick.labelsize": 7, "ytick.labelsize": 7,
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"], "legend.fontsize": 7, "legend.frameon": False,
    "axes.spines.top": False, "axes.spines.right": False, "axes.linewidth": 0.6, "axes.titlelocation": "left",
    "axes.titley": 1.0, "axes.titlepad": 5, "axes.formatter.useoffset": False, "lines.linewidth": 1.1,
    "xtick.major.width": 0.6, "ytick.major.width": 0.6, "xtick.major.size": 2.5, "ytick.major.size": 2.5,
    "svg.fonttype": "none",
}  # fmt: skip
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ufffe\uffff]")


@contextmanager
def house_style() -> Iterator[None]:
    """Whatever the user's matplotlibrc says. A browser finds its own glyphs for scripts that the font lacks."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


def fitted(text: str, most: int) -> str:
    """User text on one line of at most so many characters; both ends are kept, as names often differ in one.

    >>> fitted("vancomycin-thomson-2009", 12)
    'vanco…n-2009'
    """
    text = _UNPRINTABLE.sub(" ", text)
    return text if len(text) <= most else f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"


def with_unit(name: str, unit: str | None) -> str:
    return f"{fitted(name, 24)} ({fitted(unit, 14)})" if unit else fitted(name, 32)


def marks(look: Look, size: float = 4.5, **changes: Any) -> dict[str, Any]:
    face = "white" if look.hollow else look.colour
    size *= 0.85 if look.marker in "Ds" else 1
    return {"marker": look.marker, "color": look.colour, "mfc": face, "ms": size, "mew": 0.8, "ls": "none", **changes}


def key_of(look: Look) -> Artist:
    return Line2D([], [], label=look.words, **marks(look))


def line_key(label: str, **style: Any) -> Artist:
    return Line2D([], [], label=label, **style)


def band_key(label: str, colour: str = EXPECTED, alpha: float = 1.0) -> Artist:
    return Patch(label=label, facecolor=colour, alpha=alpha, linewidth=0)


def step_heading(record: Record) -> str:
    return f"{fitted(record.summary['model_name'], 50)}: {wording.cohort(record.summary)}"


@dataclass(frozen=True)
class Topic:
    """What a figure is about: one endpoint of one step."""

    record: Record
    endpoint: str

    def table(self, stem: str, **where: object) -> pl.DataFrame:
        table = self.record.table(stem)
        return table.filter(endpoint=self.endpoint, **where) if len(table) else table

    @property
    def suffix(self) -> str:
        return f", {self.endpoint}" if len(self.record.endpoints) > 1 else ""

    @property
    def heading(self) -> str:
        """The step's counts cover every endpoint, so they do not head a figure of one among several."""
        name = fitted(self.record.summary["model_name"], 50)
        return name + fitted(self.suffix, 30) if self.suffix else step_heading(self.record)

    def level(self, name: str) -> str:
        return with_unit(name, self.record.unit(self.endpoint))

    def time(self, name: str = "Time") -> str:
        return with_unit(name, self.record.summary["units"]["time"])

    def plate(self, name: str, title: str, caption: str, figure: Figure) -> Plate:
        position = f"-endpoint-{self.record.endpoints.index(self.endpoint) + 1}" if self.suffix else ""
        return Plate(f"{self.record.number:03}-{name}{position}", title + self.suffix, caption, roomy(figure))


def sheet(heading: str, height: float, keys: Sequence[Artist]) -> Figure:
    """With the heading and legend that let a saved figure stand alone, in its top half inch."""
    figure = Figure((WIDTH, height))
    figure.text(0.01, 1 - 0.08 / height, heading, va="top", weight="bold")
    figure.legend(
        handles=list({key.get_label(): key for key in keys}.values()), loc="upper left", ncols=8, borderpad=0,
        bbox_to_anchor=(0.01, 1 - 0.26 / height), borderaxespad=0, handlelength=1.4, handletextpad=0.5,
        columnspacing=1.3,
    )  # fmt: skip
    return figure


def add_panel(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """In inches. Fixed places spare matplotlib from measuring every label."""
    tall = figure.get_figheight()
    axes = figure.add_axes((left / WIDTH, bottom / tall, width / WIDTH, height / tall))
    axes.xaxis.set_label_coords(0.5, -0.23 / height)
    axes.yaxis.set_label_coords(-0.38 / width, 0.5)
    for axis, inches in ((axes.xaxis, width), (axes.yaxis, height)):
        axis.set_major_locator(MaxNLocator(3 if inches < 1.25 else 6, steps=[1, 2, 5, 10], min_n_ticks=2))
    return axes


def panels(
    heading: str,
    titles: Sequence[str],
    keys: Sequence[Artist],
    columns: int = 3,
    height: float = 1.45,
    footing: float = 0,
) -> tuple[Figure, list[Axes]]:
    """A lettered panel for each title, in rows. `footing` is room for a second line of tick labels."""
    n_rows, pitch, rise = -(-len(titles) // columns), (WIDTH - 0.05) / columns, height + 0.72 + footing
    figure, all_axes = sheet(heading, 0.45 + n_rows * rise, keys), []
    for index, title in enumerate(titles):
        row, column = divmod(index, columns)
        axes = add_panel(
            figure, 0.58 + column * pitch, 0.43 + footing + (n_rows - 1 - row) * rise, pitch - 0.68, height
        )
        axes.set_title(fitted(title, int(13.5 * pitch) - 4))
        if len(titles) > 1:
            place = (-0.5 / (pitch - 0.68), 1 + 0.07 / height)
            axes.text(*place, ascii_uppercase[index % 26], transform=axes.transAxes, weight="bold", size=9)
        all_axes.append(axes)
    return figure, all_axes


def roomy(figure: Figure) -> Figure:
    """Very large or small numbers make long tick labels: fewer of them, and upright along the vertical axis."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            low, high = axis.get_data_interval()
            if low < high and not (high - low > 0.05 and max(-low, high) < 9000):
                if isinstance(locator := axis.get_major_locator(), MaxNLocator):
                    locator.set_params(nbins=2 if axes.get_position().width < 0.2 else 3)
                if axis is axes.yaxis:
                    axis.set_tick_params(labelrotation=90)
                    for label in axis.get_majorticklabels():
                        label.set_verticalalignment("center")
    return figure


def use_log_scale(axes: Axes, *which: str) -> None:
    """With plain numbers: the usual powers of ten need mathtext, which is off so that user text stays text."""
    for name in which:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_locator(LogLocator(numticks=5))
        axis.set_minor_formatter(NullFormatter())
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))


def as_svg(plate: Plate) -> bytes:
    buffer = io.BytesIO()
    with mpl.rc_context({"svg.hashsalt": plate.name}):  # ids that repeat from run to run, but not within a page
        plate.figure.savefig(
            buffer, format="svg", dpi=200, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return buffer.getvalue()


def as_png(plate: Plate) -> bytes:
    buffer = io.BytesIO()
    plate.figure.savefig(buffer, format="png", dpi=300, metadata={"Software": None})
    return buffer.getvalue()


def inline(svg: bytes) -> str:
    """For HTML, which needs no prologue or namespaces, and where the groups' ids would recur in every figure."""
    text = svg.decode()
    root, rest = text[text.index("<svg") :].split(">", 1)
    rest = re.sub(r"\n *", "\n", re.sub(r'<g id="[^"]*"', "<g", rest))
    return re.sub(r' (xmlns(:\w+)?|width|height)="[^"]*"', "", root) + ">" + rest
