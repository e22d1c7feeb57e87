"""A figure as SVG, with the same bytes on every run."""

# Matplotlib's renderers have no types.
# mypy: allow-untyped-calls

import base64
import io
import re
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from numpy.typing import NDArray
from PIL import Image

from nlmeval.report.blocks import Plate
from nlmeval.report.figures.style import house_style

_POINTS_PER_INCH = 72
_SCREEN_DPI = 200  # of the dense clouds of points, which an SVG holds as images
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_measured = lru_cache(maxsize=4096)(text_to_path.get_text_width_height_descent)


def as_svg(plate: Plate) -> bytes:
    """Draw a figure without a date or a creator."""
    figure, text = plate.figure, io.StringIO()
    width, height = figure.get_size_inches()
    # The salt gives ids that repeat from run to run, but not within a page.
    with house_style({"svg.hashsalt": plate.name}):
        figure.set_dpi(_POINTS_PER_INCH)
        vectors = _Renderer(width * _POINTS_PER_INCH, height * _POINTS_PER_INCH, text, metadata=_NO_METADATA)
        figure.draw(MixedModeRenderer(figure, width, height, _SCREEN_DPI, vectors))  # type: ignore[arg-type]
        vectors.finalize()
    return text.getvalue().encode()


class _Renderer(RendererSVG):
    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> tuple[float, float, float]:
        """Matplotlib would measure the same labels again in every figure."""
        return _measured(s, prop.copy(), ismath)

    def draw_image(self, gc: GraphicsContextBase, x: float, y: float, im: Any, transform: object = None) -> None:
        """Matplotlib packs an image in full colour, which for a cloud takes ten times as long as to draw it."""
        pixels = im[::-1]  # the rows come from the bottom up
        height, width = np.multiply(pixels.shape[:2], _POINTS_PER_INCH / _SCREEN_DPI)
        place = {"x": x, "y": self.height - y - height, "width": width, "height": height}
        attributes = {name: f"{points:g}" for name, points in place.items()}
        link = f"data:image/png;base64,{base64.b64encode(_packed(pixels)).decode()}"
        self.writer.element("image", attrib=attributes | {"xlink:href": link})


def _packed(pixels: NDArray[np.uint8]) -> bytes:
    """Write RGBA pixels as a PNG, without loss. In a cloud of one colour, each opacity is an entry of a palette."""
    colours, opacities = pixels.view(np.uint32)[..., 0], pixels[..., 3]
    palette = np.zeros(256, np.uint32)
    palette[opacities] = colours
    if np.array_equal(palette[opacities], colours):
        image = Image.fromarray(opacities)
        image.putpalette(palette.tobytes(), "RGBA")
    else:
        image = Image.fromarray(pixels)
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def inline(svg: bytes) -> str:
    """Adapt an SVG file to stand inside HTML, which needs no prologue or namespaces, and sets the size itself."""
    text = svg.decode()
    opening_tag, body = text[text.index("<svg") :].split(">", 1)
    opening_tag = re.sub(r' (xmlns(:\w+)?|width|height)="[^"]*"', "", opening_tag)
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # these ids would recur in every figure
    body = re.sub(r"\n *", "\n", body)
    return f"{opening_tag}>{body}"
