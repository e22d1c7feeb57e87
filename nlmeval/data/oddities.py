"""Records that can be interpreted, but often turn out to be wrong. Nothing here looks at an outcome's value."""

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.errors import counted
from nlmeval.data.cohort import numeric_covariates, outside_range
from nlmeval.data.dataset import Dataset
from nlmeval.data.description import name_key
from nlmeval.data.table import Table
from nlmeval.data.units import unit_factor
from nlmeval.model.definition import Model

_CREATININE = ("scr", "cr", "crea", "creat", "creatinine", "secr", "screat")
_NEVER_ZERO = ("wt", "wgt", "bw", "weight", "ht", "height", "bsa", "bmi", "alb", *_CREATININE)
_USUAL_INTERVALS = np.array([6, 8, 12, 24])  # hours
_ROUNDING = 1e-9


def warn_of_oddities(table: Table, model: Model, data: Dataset) -> None:
    if model.compartments:
        _dosing_history(table, model, data)
    repeated = np.zeros(len(table), np.bool_)
    for endpoint in range(len(model.endpoints)):
        levels = data.is_level & (data.endpoint == endpoint)
        earlier = _previous(levels, data)
        repeated |= levels & (earlier >= 0) & (data.time[earlier] == data.time)
    table.warn(repeated, "a level has the same time as the one before: a replicate, or a duplicate record?")
    if data.is_level.any():
        unsampled = ~np.logical_or.reduceat(data.is_level, data.starts[:-1])
        table.findings.count("subjects without a level", int(unsampled.sum()))
    _covariates(table, model, data)


def _previous(chosen: Bools, data: Dataset) -> Ints:
    """For each record, the last chosen one before it since the subject's start or last reset; -1 if none."""
    here = np.arange(len(chosen))
    period = np.maximum.accumulate(np.where(data.is_reset, here, data.starts[data.subject]))
    earlier = np.append(-1, np.maximum.accumulate(np.where(chosen, here, -1))[:-1])
    return np.where(earlier >= period, earlier, -1)


def _since_latest_repeat(data: Dataset, dose: Ints) -> Floats:
    """The time from the latest of the doses that record `dose` gives or implies."""
    elapsed, interval = data.time - data.time[dose], data.interval[dose]
    repeats = np.floor(elapsed / np.where(interval > 0, interval, np.inf) + _ROUNDING)
    return np.asarray(elapsed - np.minimum(repeats, data.additional[dose]) * interval)


def _dosing_history(table: Table, model: Model, data: Dataset) -> None:
    structure = model.spec.structure
    dose = _previous(data.is_dose, data)
    if not (structure and structure.initial):
        if data.is_dose.any():
            table.warn(data.is_level & (dose < 0), "a level comes before any dose; is the dosing history complete?")
        else:
            table.findings.warnings.append(f"{table.source}: no record is a dose; is the AMT column named otherwise?")

    length = np.where(data.rate > 0, data.amount / np.where(data.rate > 0, data.rate, 1), data.duration)
    infusion = _previous(length > 0, data)
    since = _since_latest_repeat(data, infusion)
    during = data.is_level & (infusion >= 0) & (since > _ROUNDING) & (since < length[infusion] - _ROUNDING)
    table.warn(during, "a sample is drawn during an infusion; check its time, and the line it was drawn from.")

    follows = data.is_dose & (dose >= 0) & (data.compartment[dose] == data.compartment) & (data.steady_state == 0)
    doubled = follows & (np.abs(_since_latest_repeat(data, dose)) < _ROUNDING) & (data.amount > 0)
    table.warn(doubled, "a dose coincides with another into the same compartment, and both are given: a duplicate?")

    gaps = np.concatenate([(data.time - data.time[dose])[follows & ~doubled], data.interval[data.interval > 0]])
    if len(gaps) and unit_factor(model.spec.units.time or "", "h") == 1:
        gap = np.median(gaps)
        for unit, hours in (("min", 1 / 60), ("day", 24)):
            if np.isclose(gap * hours, _USUAL_INTERVALS, rtol=0.03).any():
                name = "minutes" if unit == "min" else "days"
                oddity = f"doses are {gap:.4g} h apart; if TIME is in {name}, state `units: {{time: {unit}}}`."
                table.findings.warnings.append(f"{table.source}: {oddity}")


def _covariates(table: Table, model: Model, data: Dataset) -> None:
    numeric = numeric_covariates(model, data)
    for found in outside_range(model, data):
        name, (low, high) = found.covariate, found.range
        who = f"{counted(found.n_subjects, 'subject')} ({found.share:.0%})"
        doubt = " Check its unit." if not low <= np.median(numeric[name]) <= high else ""
        oddity = f"{name} is outside the model's range of {low:g} to {high:g} in {who}.{doubt}"
        table.findings.warnings.append(f"{table.source}: {oddity}")
    for name, values in numeric.items():
        key, median = name_key(name), float(np.median(values))
        coded = (values <= 0) if key in _NEVER_ZERO else (values == -9) & (values[values != -9] >= 0).all()
        table.warn(
            coded & table.given(name), f"{name} is not positive; if that means missing, declare it in `missing`."
        )
        if doubt := _unit_doubt(key, model.spec.covariates[name].unit or "", median):
            table.findings.warnings.append(f"{table.source}: the median {name} is {median:.4g}, {doubt}")


def _unit_doubt(key: str, unit: str, median: float) -> str:
    def is_in(other: str) -> bool:
        return unit_factor(unit, other) == 1

    if key in _CREATININE and is_in("mg/dL") and median > 20:
        return "which suggests a unit error: µmol/L for the model's mg/dL. Divide by 88.4 under `derive:`."
    if key in _CREATININE and is_in("umol/L") and median < 10:
        return "which suggests a unit error: mg/dL for the model's µmol/L. Multiply by 88.4 under `derive:`."
    if key in _NEVER_ZERO and is_in("kg") and median > 300:
        return "which suggests a unit error: grams for the model's kg. State its unit under `units:`."
    if key in _NEVER_ZERO and is_in("cm") and median < 3:
        return "which suggests a unit error: metres for the model's cm. State its unit under `units:`."
    return ""
