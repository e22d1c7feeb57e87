"""A figure as SVG or PNG, with the same bytes on every run."""

import io
import re

import matplotlib as mpl

from nlmeval.report.blocks import Plate

_SCREEN_DPI = 200  # of the dense clouds of points, which an SVG holds as images
_PRINT_DPI = 300  # what journals ask for


def as_svg(plate: Plate) -> bytes:
    """Draw a figure as SVG, without a date or a creator."""
    buffer = io.BytesIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with mpl.rc_context({"svg.hashsalt": plate.name}):  # ids that repeat from run to run, but not within a page
        plate.figure.savefig(buffer, format="svg", dpi=_SCREEN_DPI, metadata=no_metadata)
    return buffer.getvalue()


def as_png(plate: Plate) -> bytes:
    """Draw a figure as PNG, for print."""
    buffer = io.BytesIO()
    plate.figure.savefig(buffer, format="png", dpi=_PRINT_DPI, metadata={"Software": None})
    return buffer.getvalue()


def inline(svg: bytes) -> str:
    """Adapt an SVG file to stand inside HTML, which needs no prologue or namespaces, and sets the size itself."""
    text = svg.decode()
    opening_tag, body = text[text.index("<svg") :].split(">", 1)
    opening_tag = re.sub(r' (xmlns(:\w+)?|width|height)="[^"]*"', "", opening_tag)
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # these ids would recur in every figure
    body = re.sub(r"\n *", "\n", body)
    return f"{opening_tag}>{body}"
