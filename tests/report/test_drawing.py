"""The quick ways of drawing give what matplotlib's own do."""

import base64
import io
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from matplotlib.axes import Axes
from PIL import Image

from nlmeval.report.blocks import Plate
from nlmeval.report.figures import layout
from nlmeval.report.figures.files import drawings
from nlmeval.report.figures.style import house_style
from nlmeval.report.figures.svg import as_svg


def plate_of(figure):
    return Plate("001-test", "", "", figure)


def awkward_axes():
    figure, (logarithmic, huge, named) = layout.panels("", ["", "", ""], [], height=0.8)
    logarithmic.plot([0.03, 700], [-1e-3, 2e-3])
    layout.use_log_scale(logarithmic, "x")
    huge.plot([0, 1], [2e7, 9e7])
    huge.set(xticks=[], xlabel="No ticks")
    named.set_xticks([0, 1, 5], ["no", "yes\n(12)", "beyond"])
    named.set(xlim=(0, 1), ylim=(3, -1), ylabel="Downwards")
    layout.make_room_for_ticks(figure)
    return figure


def test_ticks_are_the_same_pixels_as_those_of_matplotlib(monkeypatch):
    with house_style():
        [quick] = drawings([plate_of(awkward_axes())], png=True, small_png=False).values()
        monkeypatch.setattr(layout, "QuickAxes", Axes)
        awkward_axes().savefig(usual := io.BytesIO(), dpi=300)
    assert np.array_equal(Image.open(io.BytesIO(quick.png)), Image.open(usual).convert("RGB"))


def only_image(svg):
    [image] = ET.fromstring(svg).iterfind(".//{*}image")
    png = base64.b64decode(image.get("{http://www.w3.org/1999/xlink}href").partition(",")[2])
    place = [float(image.get(name)) for name in ("x", "y", "width", "height")]
    return Image.open(io.BytesIO(png)), place


@pytest.mark.parametrize(("face", "mode"), [("#0072B2", "P"), ("white", "RGBA")])
def test_a_cloud_keeps_its_pixels_and_its_place(face, mode):
    with house_style():
        figure, [axes] = layout.panels("", [""], [])
        points = np.random.default_rng(1).lognormal(size=(2, 300))
        axes.plot(*points, "o", color="#0072B2", mfc=face, alpha=0.3, rasterized=True)
        figure.savefig(usual := io.BytesIO(), format="svg", dpi=200)
    ours, place = only_image(as_svg(plate_of(figure)))
    upside_down, (x, minus_y, width, height) = only_image(usual.getvalue())
    assert ours.mode == mode
    assert np.array_equal(ours.convert("RGBA"), np.asarray(upside_down)[::-1])
    assert place == pytest.approx([x, -minus_y, width, height], abs=1e-3)
