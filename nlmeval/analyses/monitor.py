"""Monitoring: levels in calendar order, their bias and spread by period, and any alarm."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nlmeval.analyses.inputs import data_warnings, describe_inputs
from nlmeval.analyses.remarks import dosing_notes
from nlmeval.base import spelling
from nlmeval.base.arrays import Bools, Floats, Ints, run_starts
from nlmeval.base.errors import Exit, InputError, counted
from nlmeval.data.characteristics import Count
from nlmeval.data.chronology import Chronology
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.prediction.information import n_preceding
from nlmeval.results.monitoring import Alarm, Monitoring, PeriodRow, Size
from nlmeval.results.records import warning
from nlmeval.specs.commands import MonitorSpec
from nlmeval.specs.evidence import SHAPED_BY_OUTCOMES, Evidence
from nlmeval.verdict.monitoring.cusum import Ringing, Sums
from nlmeval.verdict.monitoring.estimates import estimate, plainest
from nlmeval.verdict.monitoring.periods import Periods
from nlmeval.verdict.monitoring.spread import is_gross
from nlmeval.verdict.monitoring.watches import Terms, Watch, terms_of

_MOST_LEVELS = 200  # of a course; forecasts from all earlier levels take quadratic time
_COLUMNS = {"bias": "bias", "forecast": "forecast_bias", "spread": "spread"}  # by kind


def levels_in_view(model: Model, data: Dataset, spec: MonitorSpec) -> Bools:
    """Flag the records of the levels from `since` on. Data that cannot be put in order are refused."""
    chronology = Chronology.of(data, model.spec.units.time, spec.order)
    for name in ("since", "period"):
        if getattr(spec, name) and not chronology.is_dated:
            fault = f"{spelling.option(name)} needs dates, and {spelling.option('order', spec.order)} gives none."
            raise InputError(fault, "leave it out; `exclude_subjects` in a data description drops early subjects.")
    in_view = data.is_level.copy()
    if spec.since:
        in_view[data.is_level] = (chronology.dates(data.level_records) >= spec.since.date).to_numpy()
    if not in_view.any():
        raise InputError(f"{data.source}: has no levels to monitor{f' from {spec.since} on' if spec.since else ''}.")
    return in_view


def monitor(model: Model, data: Dataset, spec: MonitorSpec, evidence: Evidence) -> Monitoring:
    """`evidence` is the label that the model has earned on these subjects, which only a study can know."""
    _require_likelihood(model)
    data = _with_few_enough_levels(data)
    in_view = levels_in_view(model, data, spec)
    chronology = Chronology.of(data, model.spec.units.time, spec.order)
    records = chronology.in_order(data)
    records = records[in_view[records]]
    engine = Engine(model, data)
    terms = terms_of(engine, records, spec.margin, spec.seed)
    sums = Sums.of(terms)
    periods = Periods.of(terms.person, chronology.dates(records) if chronology.is_dated else None, spec.period)
    ringing = sums.first_ringing()
    heights = sums.heights.max(axis=1)

    remarks = data_warnings(data) + dosing_notes(engine)
    if n_failed := int(np.isnan(terms.scores).sum()):
        remarks.append(warning(f"{counted(n_failed, 'level')} had no forecast, and count as outliers.", shareable=True))
    without_alarm = Exit.CRITERION_INCONCLUSIVE if evidence in SHAPED_BY_OUTCOMES else Exit.DONE
    result = Monitoring(
        **describe_inputs(model, _with_levels(data, in_view, "earlier levels that only inform the forecasts")),
        options=spec,
        evidence=evidence,
        first=periods.moment(0),
        last=periods.moment(len(records) - 1),
        alarm=_alarm(model, terms, ringing, periods) if ringing else None,
        alarm_level=float(heights[-1]),
        exit_code=Exit.CRITERION_FAILED if ringing else without_alarm,
        remarks=remarks,
    )
    table = PeriodRow.frame(list(_period_rows(terms, periods, heights)))
    return result.updated(n_subjects=int(periods.n_people[-1])).with_files(periods=table)


def _require_likelihood(model: Model) -> None:
    if model.is_bound:
        raise InputError(
            f"{model.document.source} was recalibrated by least squares, so it has no likelihood to monitor.",
            f"recalibrate the frozen model with {spelling.option('estimator', 'likelihood')}, and monitor that.",
        )


def _with_few_enough_levels(data: Dataset) -> Dataset:
    kept = n_preceding(data, np.arange(len(data.time))) < _MOST_LEVELS
    return _with_levels(data, kept, f"levels left out after a course's first {_MOST_LEVELS}")


def _with_levels(data: Dataset, kept: Bools, others: str) -> Dataset:
    """Keep only these records' levels, and count the `others`."""
    n_others = int((data.is_level & ~kept).sum())
    if not n_others:
        return data
    counts = (*data.counts, Count(others, n_others, others))
    return replace(data, level=np.where(kept, data.level, np.nan), censored=data.censored & kept, counts=counts)


def _alarm(model: Model, terms: Terms, ringing: Ringing, periods: Periods) -> Alarm:
    run = np.arange(ringing.change, ringing.place + 1)
    watch, direction = plainest(terms, ringing.watch, ringing.direction, run)
    return Alarm(
        kind=watch.kind,
        name=watch.name,
        parameter=_entered_by(model, watch.name) if watch.kind == "effect" else None,
        direction="up" if direction > 0 else "down",
        rang=periods.moment(ringing.place),
        change=periods.moment(ringing.change),
        earliest_change=periods.moment(ringing.earliest_change),
        latest_change=periods.moment(ringing.latest_change),
        from_the_start="likely" if not ringing.change else "no" if ringing.earliest_change else "possibly",
        n_outliers=int(is_gross(terms.scores[run], terms.sides[run]).sum()),
        size=_size(terms, watch, run),
        size_since=_size(terms, watch, np.arange(ringing.place + 1, len(terms.person))),
    )


def _entered_by(model: Model, effect: str) -> str | None:
    """Name the first variable whose equation reads this random effect."""
    found = re.search(rf"^\s*(\w+)\s*=[^#\n]*\b{re.escape(effect)}\b", model.spec.equations, re.MULTILINE)
    return found[1] if found else None


def _size(terms: Terms, watch: Watch, levels: Ints) -> Size | None:
    if watch.kind == "outliers" and len(levels := levels[watch.counted[levels]]):
        share = is_gross(terms.scores[levels], terms.sides[levels]).mean()
        return Size(estimate=100 * share, n_subjects=len(np.unique(terms.person[levels])))
    found = estimate(terms, watch, levels)
    if found is None:
        return None
    size, lower, upper = replace(found, size=watch.moves * found.size).percents
    return Size(estimate=size, lower=lower, upper=upper, n_subjects=found.n_people)


def _period_rows(terms: Terms, periods: Periods, heights: Floats) -> Iterator[PeriodRow]:
    charted = [watch for watch in terms.watches if watch.kind in _COLUMNS]
    endpoints = {watch.name: watch.own for watch in charted}
    for levels in np.split(np.arange(len(heights)), run_starts(periods.positions)[1:]):
        for endpoint, of_endpoint in endpoints.items():
            own = levels[of_endpoint[levels]]
            if not len(own):
                continue
            row: dict[str, object] = {
                "period": periods.names[int(own[0])],
                "position": periods.positions[own[0]],
                "endpoint": endpoint,
                "n_subjects": len(np.unique(terms.person[own])),
                "n_observations": len(own),
                "n_outliers": is_gross(terms.scores[own], terms.sides[own]).sum(),
                "alarm_level": heights[levels].max(),
            }
            for watch in (each for each in charted if each.name == endpoint):
                found = estimate(terms, watch, levels)
                column = _COLUMNS[watch.kind]
                values = found.percents if found else (None, None, None)
                row |= zip((column, f"{column}_lower", f"{column}_upper"), values, strict=True)
            yield PeriodRow.model_validate(row)
