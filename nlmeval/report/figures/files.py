"""The figures' files, with the same bytes on every run."""

# Matplotlib's renderers have no types.
# mypy: allow-untyped-calls

import io
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from PIL import Image

from nlmeval.base.forks import in_forks
from nlmeval.report.blocks import Plate
from nlmeval.report.figures.style import house_style
from nlmeval.report.figures.svg import as_svg

_PRINT_DPI = 300  # what journals ask for

# A figure's file is named by its step and its kind, and then by its endpoint and its page if there are several.
_KINDS = (
    "observed-predicted|(population-)?(residuals|covariates|vpc|npde)|random-effects|intervals"
    "|earlier-levels-(map|eta-mean|posterior)|subjects|flow|strata|models|errors|frozen-updated|monitoring"
)
_FILE_NAME = re.compile(rf"\d{{3,}}-({_KINDS})(-endpoint-\d+|-\d+)*\.(svg|png)")
_PNG_HEADER_BYTES = 200  # more than the chunks that come before the pixels
_PNG_RESOLUTION = b"pHYs" + round(_PRINT_DPI / 0.0254).to_bytes(4) * 2  # in pixels a metre, across and down


class Drawing(NamedTuple):
    """A figure's files. Those that were not asked for are empty."""

    svg: bytes
    png: bytes
    small_png: bytes


def drawings(plates: Sequence[Plate], png: bool, small_png: bool) -> dict[str, Drawing]:
    """Draw the figures, by name. A process draws one at a time, while its other threads pack the pixels of others."""

    def draw(plate: Plate) -> Drawing:
        pixels = _pixels(plate) if png or small_png else None
        svg = as_svg(plate)  # last, since a figure keeps its latest renderer alive, and that of the pixels is large
        return Drawing(
            svg,
            _as_png(pixels) if pixels and png else b"",
            _as_png(_with_a_palette(pixels)) if pixels and small_png else b"",
        )

    return {plate.name: each for plate, each in zip(plates, in_forks(draw, plates, "figures"), strict=True)}


def _pixels(plate: Plate) -> Image.Image:
    width, height = (int(inches * _PRINT_DPI) for inches in plate.figure.get_size_inches())
    renderer = RendererAgg(width, height, _PRINT_DPI)
    with house_style():
        plate.figure.set_dpi(_PRINT_DPI)
        plate.figure.draw(renderer)
    return Image.fromarray(np.asarray(renderer.buffer_rgba())).convert("RGB")


def _with_a_palette(image: Image.Image) -> Image.Image:
    """A figure has few colours, and in 256 of them takes a third of the room, so that a Word file can be mailed."""
    return image.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)


def _as_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", dpi=(_PRINT_DPI, _PRINT_DPI))
    return buffer.getvalue()


def has_a_figures_name(name: str) -> bool:
    """Say whether a report could have given a file this name."""
    return _FILE_NAME.fullmatch(name) is not None


def is_as_drawn(content: bytes) -> bool:
    """Say whether a file is as a report drew it. An editor, or matplotlib by default, signs its files."""
    if content.startswith(b"\x89PNG"):
        header = content[:_PNG_HEADER_BYTES].partition(b"IDAT")[0]
        return _PNG_RESOLUTION in header and b"Xt" not in header  # tEXt, zTXt and iTXt hold the signatures
    return b'<g id="figure_1">' in content and b"<metadata" not in content and b"inkscape" not in content
