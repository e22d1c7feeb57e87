"""A prediction-level update: the frozen model, plus a correction bound to one target."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from nlmeval.base.errors import InputError, counted
from nlmeval.engine.core import Engine
from nlmeval.model.schema import Adjustment
from nlmeval.prediction.inference import require_possible_levels
from nlmeval.prediction.request import Request
from nlmeval.prediction.targets import predict
from nlmeval.scoring.advice import FEWEST_SUBJECTS
from nlmeval.scoring.assessment import level_rows
from nlmeval.scoring.bootstrap import Resamples
from nlmeval.scoring.calibration import Calibrated, calibrate
from nlmeval.scoring.rows import Rows

UNCHANGED = {"offset": 0.0, "slope": 1.0, "dispersion": 1.0}
_PLAUSIBLE = {"offset": (np.log(0.5), np.log(2)), "slope": (0.5, 1.5), "dispersion": (1 / 3, 3)}


@dataclass(frozen=True)
class Recalibration:
    content: dict[str, Any]  # of the updated model, without provenance
    endpoints: dict[str, Calibrated]
    rows: Rows


def recalibrate(
    engine: Engine, request: Request, method: str, by_subject: bool, correct: bool, resamples: Resamples | None = None
) -> Recalibration:
    model, data, (target,) = engine.model, engine.data, request.targets
    if request.is_fit(target):
        raise InputError("--using all is a fit, whose errors say nothing of forecasts.", "recalibrate a forecast.")
    levels = np.flatnonzero(data.is_level)
    require_possible_levels(engine, levels)
    rows = level_rows(engine, predict(engine, request, levels, distributions="dispersion" in method)[0])
    endpoint = data.endpoint[rows.records]
    informative = endpoint[~rows.censored & (rows.observed > 0) & (rows.pivot > 0)]
    if not len(informative):
        raise InputError(
            "no quantified level and prediction are both above zero, so there is nothing to recalibrate on."
        )
    results = {
        name: calibrate(rows.take(np.flatnonzero(endpoint == position)), method, by_subject, correct, resamples)
        for position, name in enumerate(model.endpoints)
        if position in informative
    }
    earlier = model.spec.calibration.endpoints if model.spec.calibration else {}
    adjustments = {name: each.model_dump() for name, each in earlier.items()}
    for name, result in results.items():
        new, old = (
            UNCHANGED | {key: each.value for key, each in result.estimates.items()},
            earlier.get(name, Adjustment()),
        )
        # Two corrections in a row are one of the same form.
        adjustments[name] = {
            "offset": new["offset"] + new["slope"] * old.offset,
            "slope": new["slope"] * old.slope,
            "dispersion": new["dispersion"] * old.dispersion,
        }
    settings = {"point": request.point, "using": request.using, "lead": request.lead}
    bound = {"method": method, "target": target, **settings, "covariates": request.covariate_rule(target)}
    content = copy.deepcopy(model.document.content) | {"calibration": bound | {"endpoints": adjustments}}
    content.pop("provenance", None)
    return Recalibration(content, results, rows)


def cautions(result: Calibrated, rows: Rows) -> list[str]:
    found, n = [], len(result.subjects)
    if n < FEWEST_SUBJECTS:
        found.append(f"The update rests on only {counted(n, 'subject')}.")
    for name, estimate in result.estimates.items():
        low, high = _PLAUSIBLE[name]
        if not low <= estimate.value <= high and not (name == "offset" and "slope" in result.estimates):
            found.append(f"The {name}, {estimate.value:.3g}, is implausibly large: check units, doses and times first.")
        moves = np.nan_to_num(np.abs(estimate.left_out - estimate.value))
        if n >= 3 and moves.max() > max(0.5 * abs(estimate.value - UNCHANGED[name]), 0.05):
            line = rows.data.line[rows.data.starts[result.subjects[moves.argmax()]]]
            without = estimate.left_out[moves.argmax()]
            found.append(f"The {name} hangs on one subject: without the one from line {line} it is {without:.3g}.")
    return found
