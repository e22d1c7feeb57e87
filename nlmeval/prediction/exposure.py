"""The area under a subject's predicted curve over a window of time."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nlmeval.base.errors import InputError
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.engine.layout import EXPOSURE
from nlmeval.model.definition import Model
from nlmeval.prediction.request import Request
from nlmeval.prediction.targets import STATUSES, predict


@dataclass(frozen=True)
class Window:
    start: float
    end: float
    limits: tuple[float, ...] = ()  # between bands

    @classmethod
    def parse(cls, window: str, bands: str | None) -> "Window":
        try:
            start, end = map(float, window.split(":"))
            limits = tuple(map(float, bands.split(","))) if bands else ()
        except ValueError:
            start, end, limits = math.nan, math.nan, ()
        if not (start < end and np.isfinite([start, end, *limits]).all() and (np.diff(limits) > 0).all()):
            hint = "write --auc START:END, and --bands as ascending limits, such as --auc 48:72 --bands 400,600."
            raise InputError(f"--auc {window}{f' --bands {bands}' if bands else ''}: cannot be read.", hint)
        return cls(start, end, limits)

    @property
    def bands(self) -> list[str]:
        names = [f"{limit:g}" for limit in self.limits]
        inner = [f"{low} to {high}" for low, high in zip(names, names[1:], strict=False)]  # noqa: RUF007
        return [f"below {names[0]}", *inner, f"above {names[-1]}"] if names else []


def exposures(model: Model, data: Dataset, request: Request, window: Window) -> pl.DataFrame:
    """A row for each subject, endpoint and target. A forecast knows what was available when the window opened."""
    for record in np.flatnonzero((np.diff(data.time) < 0) & (np.diff(data.subject) == 0))[:1]:
        raise InputError(
            f"{data.place(record + 1)}: the clock restarts, so --auc's window is ambiguous.", "let TIME run on."
        )
    extended = _with_closing_records(data, window.end)
    rows = extended.starts[1:] - 1
    moments = extended.subject + 1j * extended.time
    opening = np.searchsorted(moments, np.arange(data.n_subjects) + 1j * window.start, side="right") - 1
    asked_at = (np.maximum(opening, extended.starts[:-1]), np.full(len(rows), window.start))
    tables = []
    for position, endpoint in enumerate(model.endpoints):
        extended.endpoint[rows] = position
        engine = Engine(model, extended, (window.start, window.end, position))
        for forecast in predict(engine, request, rows, distributions=True, asked_at=asked_at):
            area = forecast.prediction
            table = pl.DataFrame({"id": data.ids}).with_columns(
                endpoint=pl.lit(endpoint), target=pl.lit(forecast.target), start=window.start, end=window.end,
                n_used=forecast.information.n_used, auc=area, lower=forecast.columns["latent_lower"],
                upper=forecast.columns["latent_upper"], status=pl.Series(STATUSES).gather(forecast.status),
            )  # fmt: skip
            if window.limits:
                band = np.searchsorted(window.limits, area, side="right") - (area == window.limits[-1]) * (
                    len(window.limits) > 1
                )
                table = table.with_columns(
                    band=pl.when(pl.col("auc").is_not_nan()).then(pl.Series(window.bands).gather(band))
                )
            tables.append(table)
    return pl.concat(tables)


def _with_closing_records(data: Dataset, end: float) -> Dataset:
    """After each subject's last record, a copy that runs time on to the window's end and reports the area."""
    starts = data.starts + np.arange(len(data.starts))
    records = np.insert(np.arange(len(data.time)), data.starts[1:], data.starts[1:] - 1)
    extended, added = data.with_records(records, starts, data.ids), starts[1:] - 1
    extended.time[added] = np.maximum(extended.time[added], end)
    extended.evid[added], extended.level[added], extended.censored[added] = EXPOSURE, np.nan, False
    for column in (extended.amount, extended.rate, extended.duration, extended.additional, extended.steady_state):
        column[added] = 0
    return replace(extended)


def band_disagreement(first: pl.DataFrame, second: pl.DataFrame) -> list[dict[str, object]]:
    """For each endpoint and target, how often two models put a subject in different bands."""
    pairs = first.select("endpoint", "target", "band").with_columns(other=second["band"]).drop_nulls()
    return (
        pairs.group_by("endpoint", "target", maintain_order=True)
        .agg(n_subjects=pl.len(), n_different=(pl.col("band") != pl.col("other")).sum())
        .with_columns(share=pl.col("n_different") / pl.col("n_subjects"))
        .to_dicts()
    )
