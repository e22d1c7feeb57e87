"""The area under a subject's predicted curve over a window of time."""

from itertools import pairwise

import numpy as np
import polars as pl

from nlmeval.base import spelling
from nlmeval.base.arrays import Floats
from nlmeval.base.errors import InputError
from nlmeval.data.added_records import with_closing_records, with_opening_records
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.engine.layout import EXPOSURE
from nlmeval.model.definition import Model
from nlmeval.prediction.targets import STATUSES, predict
from nlmeval.specs.phrases import Window
from nlmeval.specs.request import Request

_JUST_AFTER = 1e-6  # so that a trough at the very end of the window is an earlier level


def exposures(
    model: Model, data: Dataset, request: Request, window: Window, limits: tuple[float, ...], at_the_end: bool = False
) -> pl.DataFrame:
    """A row for each subject, endpoint and target. A forecast knows what was available when the window opened.

    With `limits`, each AUC is also put in one of the bands that they divide. With `at_the_end`, a forecast knows
    what was available when the window closed.
    """
    require_one_clock(data)
    opened = data if model.compartments else with_opening_records(data, window.start)
    extended = with_closing_records(opened, window.end, EXPOSURE)
    closing = extended.starts[1:] - 1
    # Complex numbers order by real part first, so these are in order of subject and then of time.
    moments = extended.subject + 1j * extended.time
    time = window.end + _JUST_AFTER if at_the_end else window.start
    latest = np.searchsorted(moments, np.arange(data.n_subjects) + 1j * time, side="right") - 1
    asked_at = (np.maximum(latest, extended.starts[:-1]), np.full(len(closing), time))
    tables = []
    for position, endpoint in enumerate(model.endpoints):
        extended.endpoint[closing] = position
        engine = Engine(model, extended, (window.start, window.end, position))
        for forecast in predict(engine, request, closing, distributions=True, asked_at=asked_at):
            table = data.labels().with_columns(
                endpoint=pl.lit(endpoint),
                target=pl.lit(forecast.target),
                start=window.start,
                end=window.end,
                n_used=forecast.information.n_used,
                auc=forecast.prediction,
                lower=forecast.columns["latent_lower"],
                upper=forecast.columns["latent_upper"],
                status=pl.Series(STATUSES).gather(forecast.status),
            )
            if limits:
                band = pl.when(pl.col("auc").is_not_nan()).then(_bands(forecast.prediction, limits))
                table = table.with_columns(band=band)
            tables.append(table)
    return pl.concat(tables)


def require_one_clock(data: Dataset) -> None:
    """Refuse data whose clock restarts within a subject, as a window of time is then ambiguous."""
    restarts = np.flatnonzero((np.diff(data.time) < 0) & (np.diff(data.subject) == 0)) + 1
    if len(restarts):
        fault = f"the clock restarts, so the window of {spelling.option('auc')} is ambiguous."
        raise InputError(f"{data.place(restarts[0])}: {fault}", "let TIME run on, or give each course an EPISODE.")


def _bands(areas: Floats, limits: tuple[float, ...]) -> pl.Series:
    """A range such as 400 to 600 includes both of its ends."""
    names = [f"{limit:g}" for limit in limits]
    labels = [f"below {names[0]}", *(f"{low} to {high}" for low, high in pairwise(names)), f"above {names[-1]}"]
    band = np.searchsorted(limits, areas, side="right")
    if len(limits) > 1:
        band[areas == limits[-1]] -= 1
    return pl.Series(labels).gather(band)
