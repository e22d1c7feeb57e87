"""Panels whose ticks are quick to draw.

Matplotlib builds five artists for every tick, and measures each label twice: that would be nearly half of the time
that figures take. Our ticks are all alike and have no grid, so the first of them can stand for the others.
"""

from copy import copy
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis, YAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.lines import Line2D

from nlmeval.base.arrays import Bools, Floats

_ROUNDING = 1e-10  # of the axis's length; a tick that is no further beyond its end is drawn


class _QuickAxis(Axis):
    """Ticks on the left or at the bottom, and a label whose place has been set."""

    coordinate: str

    def draw(self, renderer: RendererBase) -> None:
        places = np.asarray(self.get_majorticklocs(), float)
        formatter = self.get_major_formatter()
        texts = np.array(formatter.format_ticks(places.tolist()))
        if formatter.get_offset():  # a common power of ten, whose place depends on the labels' sizes
            super().draw(renderer)
            return
        if len(minor := np.asarray(self.get_minorticklocs(), float)):
            self._draw_marks(renderer, self.minorTicks[0].tick1line, minor[self._in_view(minor)])
        tick = self.majorTicks[0]
        shown = self._in_view(places)
        self._draw_marks(renderer, tick.tick1line, places[shown])
        for place, text in zip(places[shown], texts[shown], strict=True):
            getattr(tick.label1, f"set_{self.coordinate}")(place)
            tick.label1.set_text(text)
            tick.label1.draw(renderer)
        self.label.draw(renderer)

    def _in_view(self, places: Floats) -> Bools:
        scale = self.get_transform()
        low, high = sorted(map(float, scale.transform(self.get_view_interval())))
        slack = _ROUNDING * (high - low)
        scaled: Floats = scale.transform(places)
        return (low - slack <= scaled) & (scaled <= high + slack)

    def _draw_marks(self, renderer: RendererBase, mark: Line2D, places: Floats) -> None:
        along_and_across = (places, np.zeros_like(places))
        marks = copy(mark)
        marks.set_data(along_and_across if self.coordinate == "x" else along_and_across[::-1])
        marks.draw(renderer)

    def set_tick_params(self, *arguments: Any, **settings: Any) -> None:
        """A tick takes these settings when it is built, so none need be built to be given them."""
        unbuilt = [name for name in ("majorTicks", "minorTicks") if name not in vars(self)]
        vars(self).update({name: [] for name in unbuilt})
        super().set_tick_params(*arguments, **settings)
        for name in unbuilt:
            vars(self).pop(name, None)

    def set_clip_path(self, *_: object) -> None:
        """Only a grid is clipped, and to say so would build ticks that are never drawn."""


class _Horizontal(_QuickAxis, XAxis):
    coordinate = "x"


class _Vertical(_QuickAxis, YAxis):
    coordinate = "y"


class QuickAxes(Axes):
    """Looks as matplotlib's own does, in the report's style."""

    def _init_axis(self) -> None:
        self.xaxis = _Horizontal(self, clear=False)
        self.yaxis = _Vertical(self, clear=False)
        self.spines.bottom.register_axis(self.xaxis)
        self.spines.left.register_axis(self.yaxis)
