"""The common look of figures: colours, markers, legend keys and labels."""

import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from nlmeval.report.evidence import Look
from nlmeval.report.formatting import in_brackets, printable

Style = dict[str, Any]  # keyword arguments for matplotlib

# Everything else is grey, so that a colour always stands for a kind of evidence.
INK = "#1a1a1a"
GUIDE = "#767676"
EXPECTED = "#dcdcdc"
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # so that a dollar sign in a user's name stays text
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.titlepad": 5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.1,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "svg.fonttype": "none",  # text stays text, which can be searched and edited
}
_one_at_a_time = threading.RLock()  # matplotlib's settings belong to the whole process


@contextmanager
def house_style(changes: Mapping[Any, Any] | None = None) -> Iterator[None]:
    """Draw in the report's style, whatever the user's matplotlibrc says."""
    with _one_at_a_time, mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update({**_SETTINGS, **(changes or {})})
        # A browser finds its own glyphs for scripts that the font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


def shortened(text: str, most: int) -> str:
    """Fit user text on one line of at most so many characters. Both ends are kept, as names often differ in one.

    >>> shortened("vancomycin-thomson-2009", 12)
    'vanco…n-2009'
    """
    text = printable(text)
    if len(text) <= most:
        return text
    start = text[: (most - 1) // 2]
    end = text[-(most // 2) :]
    return f"{start}…{end}"


def cut_short(text: str, most: int) -> str:
    """Keep the start of a label that its start identifies.

    >>> cut_short("4. Andrews 2019 startingdose", 20)
    '4. Andrews 2019 sta…'
    """
    return shortened(text if len(text) <= most else f"{text[: most - 1].rstrip()}…", most)


def with_unit(name: str, unit: str | None) -> str:
    """Label an axis."""
    return f"{shortened(name, 24)} {in_brackets(shortened(unit, 14))}" if unit else shortened(name, 32)


def marks(look: Look, size: float = 4.5, **changes: Any) -> Style:
    """Give the style of the markers for one kind of evidence."""
    if look.marker in ("D", "s"):
        size *= 0.85  # diamonds and squares look larger than other markers of their size
    face = "white" if look.hollow else look.colour
    return {"marker": look.marker, "color": look.colour, "mfc": face, "ms": size, "mew": 0.8, "ls": "none", **changes}


def evidence_key(look: Look) -> Artist:
    """Make the legend's entry for one kind of evidence."""
    return Line2D([], [], label=look.words, **marks(look))


def line_key(label: str, **style: Any) -> Artist:
    """Make the legend's entry for a line or a marker."""
    return Line2D([], [], label=label, **style)


def band_key(label: str, colour: str = EXPECTED, alpha: float = 1.0) -> Artist:
    """Make the legend's entry for a shaded band."""
    return Patch(label=label, facecolor=colour, alpha=alpha, linewidth=0)
