"""Whether a model and a dataset fit together. Of the fit it tells only the nearest power of ten."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nlmeval.base.arrays import Bools, Floats
from nlmeval.base.errors import InputError, NumericalError, counted
from nlmeval.data.characteristics import Characteristic
from nlmeval.data.cohort import describe_cohort
from nlmeval.data.covariates import looks_coded
from nlmeval.data.dataset import Dataset
from nlmeval.data.findings import Findings
from nlmeval.data.model_units import with_stated_units
from nlmeval.data.opening import open_source
from nlmeval.data.places import place_of_lines
from nlmeval.data.reader import read_dataset
from nlmeval.data.source import DataSource
from nlmeval.data.wild_values import wild_value_warnings
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.prediction.inference import NO_RESIDUAL_ERROR, WHAT_IS_MISSING, lacks_residual_error
from nlmeval.results.check import DataCheck

_FEW_SUBJECTS = 10  # resampling fewer says little
# Each slip, with the factor on TIME that would undo it.
_TIME_SLIPS = {"minutes for hours": 1 / 60, "hours for days": 1 / 24, "days for hours": 24.0}


class CheckedModel(NamedTuple):
    """A check, with what setting several models against each other needs besides."""

    result: DataCheck
    data: Dataset | None = None  # with every subject, if they could be read
    lacks_residual_error: bool = False


def check(model: Model, source: DataSource, held_out: Callable[[Dataset], Bools] | None = None) -> DataCheck:
    """Gather every fault rather than raise. `held_out` flags those whose outcomes must not bear on the result."""
    result, data, _ = checked(model, source, held_out)
    if data is not None and data.is_level.any() and (data.is_dose.any() or not model.compartments):
        return result
    from nlmeval.data.drafting.description import draft_description  # data that can be read are spared the import

    return result.model_copy(update={"draft": draft_description(source, model)})


def checked(model: Model, source: DataSource, held_out: Callable[[Dataset], Bools] | None) -> CheckedModel:
    """Check one model, and keep the data as it read them."""
    findings = Findings()
    try:
        model = with_stated_units(model, open_source(source))
        whole = read_dataset(source, model, findings)
    except InputError as error:
        # A fault that stops the reading is not among those gathered before it.
        if not findings.errors or not error.message.endswith(findings.errors[-1].message):
            findings.errors.append(error)
        return CheckedModel(_result(findings, [], None, 0))
    findings.warnings += wild_value_warnings(model, whole)
    sealed = held_out(whole) if held_out else np.zeros(whole.n_subjects, np.bool_)
    data = whole.take(np.flatnonzero(~sealed)) if sealed.any() else whole
    power = None
    has_no_error = False
    if data.n_subjects:
        _warn_of_levels(data, findings)
        try:
            engine = Engine(model, data)
            predicted = engine.typical().mean
            has_no_error = lacks_residual_error(engine)
            _warn_of_unbounded(data, predicted, findings)
            power = _power_of_ten(data, predicted)
        except (InputError, NumericalError) as error:
            findings.error(error.message, error.hint)
        if power:
            findings.warnings.append(_unit_warning(model, data, power))
    if has_no_error:
        findings.warnings.append(f"The model {NO_RESIDUAL_ERROR}: it gets point errors, and no {WHAT_IS_MISSING}.")
    result = _result(findings, describe_cohort(model, data), power, whole.count_people(sealed))
    return CheckedModel(result, whole, has_no_error)


def _result(findings: Findings, cohort: list[Characteristic], power_of_ten: int | None, n_held_out: int) -> DataCheck:
    return DataCheck(
        errors=[str(error) for error in findings.errors],
        warnings=findings.warnings,
        adjustments=findings.counts,
        cohort=cohort,
        power_of_ten=power_of_ten,
        n_held_out=n_held_out,
    )


def _warn_of_levels(data: Dataset, findings: Findings) -> None:
    measured = data.is_level & ~data.censored
    oddities = {
        "a level is zero or negative; if it is missing or below the limit, say so with MDV or CENS.": data.level <= 0,
        "a level is below its LLOQ, but is not marked with CENS, so it is used as measured.": data.level < data.lloq,
        "a level is above its ULOQ, but is not marked with CENS, so it is used as measured.": data.level > data.uloq,
        "a level looks like a code for a missing value; if it is, declare it in `missing`.": looks_coded(data.level),
    }
    for oddity, rows in oddities.items():
        if (rows & measured).any():
            findings.warnings.append(f"{place_of_lines(data.source, data.line[rows & measured])}: {oddity}")
    sampled = data.count_people(np.logical_or.reduceat(data.is_level, data.starts[:-1]))
    if sampled < _FEW_SUBJECTS:
        outlook = "intervals will be wide and unreliable" if sampled else "it can be predicted, but not scored"
        findings.warnings.append(f"{data.source}: has levels for {counted(sampled, 'subject')}: {outlook}.")


def _warn_of_unbounded(data: Dataset, predicted: Floats, findings: Findings) -> None:
    unbounded = np.isposinf(predicted) & ~data.is_dose
    if unbounded.any():
        oddity = "the dose exceeds what a typical subject can eliminate, so the typical level has no steady state."
        findings.warnings.append(f"{place_of_lines(data.source, data.line[unbounded])}: {oddity}")


def _power_of_ten(data: Dataset, predicted: Floats) -> int | None:
    """That of the endpoint that is furthest off."""
    usable = (data.level > 0) & ~data.censored & (predicted > 0) & np.isfinite(predicted)
    gaps = np.log10(data.level[usable]) - np.log10(predicted[usable])
    endpoint = data.endpoint[usable]
    return max((round(float(np.median(gaps[endpoint == each]))) for each in np.unique(endpoint)), key=abs, default=None)


def _unit_warning(model: Model, data: Dataset, power: int) -> str:
    factor = f"{10 ** abs(power):,}" if abs(power) < 7 else f"1e{abs(power)}"
    causes = ["the units of dose and concentration"]
    if abs(power) == 3:
        causes = ["a factor of 1,000 in dose or concentration, as between mg and µg"]
    causes += [f"{slip} in TIME" for slip, scale in _TIME_SLIPS.items() if _fits_rescaled(model, data, scale)]
    return (
        f"{data.source}: levels are about {factor} times {'higher' if power > 0 else 'lower'} than predicted, "
        f"to the nearest power of ten. Suspect a unit error: {', or '.join(causes)}. "
        "A data description can state the file's `units`."
    )


def _fits_rescaled(model: Model, data: Dataset, scale: float) -> bool:
    rescaled = replace(
        data,
        time=data.time * scale,
        interval=data.interval * scale,
        duration=data.duration * scale,
        rate=np.where(data.rate > 0, data.rate / scale, data.rate),
    )
    try:
        return _power_of_ten(rescaled, Engine(model, rescaled).typical().mean) == 0
    except (InputError, NumericalError):
        return False
