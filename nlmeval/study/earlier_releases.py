"""Whether a step that another release stored still holds."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl

from nlmeval.base.errors import NlmevalError
from nlmeval.data.inputs import Inputs
from nlmeval.engine.core import Engine
from nlmeval.results.base import StepResult

if TYPE_CHECKING:
    from nlmeval.results.predictions import Prediction, Simulation

# Nothing is built on these steps, so a new one changes no label. Scores and updates stay as they were recorded.
RECOMPUTED_COMMANDS = ("predict", "simulate")
_SAME_WITHIN = 1e-4  # relative; well above what a change of solver or of processor makes


def has_same_numbers(stored: StepResult, fresh: StepResult) -> bool:
    """Say whether two results of one of those commands have the same rows, with the same predictions or levels."""
    for old, new in zip(_numbers(stored), _numbers(fresh), strict=True):
        before = old.cast(pl.Float64, strict=False).to_numpy()
        after = new.cast(pl.Float64, strict=False).to_numpy()
        if len(before) != len(after) or not np.allclose(before, after, rtol=_SAME_WITHIN, atol=0, equal_nan=True):
            return False
    return True


def predicts_as_formerly(inputs: Inputs) -> bool:
    """Say whether a model predicts these data as in 0.3.0, which counted clock times from the first record.

    It does unless it reads the time, its amounts move before a dose, or a forecast starts from other covariates.
    """
    data = inputs.data
    if data.n_people < data.n_subjects:
        return False
    if data.former_time is None:
        return True
    if (data.covariates[data.baselines] != data.covariates[data.starts[:-1]]).any():
        return False
    former = replace(data, time=data.former_time, lead_in=None)
    try:
        before, after = (Engine(inputs.model, each).typical() for each in (former, data))
    except NlmevalError:
        return False
    levels = data.is_level if data.is_level.any() else ~data.is_dose
    pairs = ((before.mean[levels], after.mean[levels]), (before.sd[levels], after.sd[levels]))
    return all(np.allclose(*pair, rtol=_SAME_WITHIN, atol=0, equal_nan=True) for pair in pairs)


def _numbers(result: StepResult) -> list[pl.Series]:
    if result.command == "simulate":
        return [cast("Simulation", result).simulations["DV"]]
    prediction = cast("Prediction", result)
    return [prediction.predictions["prediction"], prediction.exposure["auc"]]
