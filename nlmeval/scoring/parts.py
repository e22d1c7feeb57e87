"""A cohort assessed some thousands of people at a time.

A forecast's distribution takes a kilobyte for each level, and only a few numbers are read from it. So each part is
condensed to those before the next is predicted.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from nlmeval.base.arrays import Ints, batches, run_starts
from nlmeval.base.immutable import immutable
from nlmeval.base.memory import giving_back_memory
from nlmeval.base.progress import tracked
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.choices import Target
from nlmeval.prediction.information import n_preceding
from nlmeval.scoring.assessment import Assessment, assess_records
from nlmeval.scoring.expected import Ranges, Totals, added_totals, expected_ranges, simulated_totals
from nlmeval.scoring.outputs import kept_small, predictions_of
from nlmeval.scoring.rows import Rows, SimulatedSteps
from nlmeval.scoring.stepwise import room_for_steps, simulate_steps, with_stepwise
from nlmeval.scoring.strata import strata_of
from nlmeval.specs.groups import Scoring

_LEVELS_AT_ONCE = 40_000  # their distributions take about 100 MB
_EARLIER_LEVELS_PER_LEVEL = 100  # listing so many for a forecast takes the memory of its distribution


@immutable
class Condensed:
    """An assessment that has `steps` but no forecasts, distributions or replicates, and what was read from those."""

    assessment: Assessment
    predictions: list[pl.DataFrame]  # of each part
    expected: dict[Target, Ranges]  # with a person's courses as strangers; see `Scorer.allowing_for_courses`


def assess_in_parts(engine: Engine, spec: Scoring, visit: Callable[[Assessment], None] | None = None) -> Condensed:
    """Predict every target, for data that have `levels_to_score`. `visit` sees each part before it is condensed."""
    room = room_for_steps(engine.data)
    predictions = []
    is_stepwise = []
    totals: dict[Target, Totals] = {}

    def condense(wanted: Ints) -> Assessment:
        part = with_stepwise(assess_records(engine, spec, wanted))
        if visit:
            visit(part)
        steps = simulate_steps(part, room)
        for target, rows in part.rows_of_predictions.items():
            own = simulated_totals(rows, steps, strata_of(rows.strata(spec.by)), spec.weight)
            totals[target] = added_totals([totals.get(target, {}), own])
        predictions.append(kept_small(predictions_of(part)))
        is_stepwise.append(steps.is_stepwise)
        return _without_distributions(part)

    parts = in_parts(engine.data, np.flatnonzero(~engine.data.is_dose))
    if len(parts) > 1:
        whole = _joined([condense(wanted) for wanted in giving_back_memory(tracked(parts, "forecasting", len(parts)))])
    else:
        whole = condense(parts[0])
    steps = SimulatedSteps(room, np.concatenate(is_stepwise))
    expected = {
        target: expected_ranges(
            rows, steps, strata_of(rows.strata(spec.by)), totals[target], spec.weight, spec.confidence
        )
        for target, rows in whole.rows_of_predictions.items()
    }
    return Condensed(replace(whole, steps=steps), predictions, expected)


def in_parts(data: Dataset, records: Ints) -> list[Ints]:
    """Divide records between people. If any of them is a level, every part has one."""
    levels = records[data.is_level[records]]
    if not len(levels):
        return [records] if len(records) else []
    first_rows = run_starts(data.person[data.subject[levels]])
    costs = np.add.reduceat(_EARLIER_LEVELS_PER_LEVEL + n_preceding(data, levels), first_rows)
    first_levels = levels[
        [first_rows[batch[0]] for batch in batches(costs, _LEVELS_AT_ONCE * _EARLIER_LEVELS_PER_LEVEL)]
    ]
    first_records = data.person_starts[data.person[data.subject[first_levels[1:]]]]
    return np.split(records, np.searchsorted(records, first_records))


def _without_distributions(part: Assessment) -> Assessment:
    return _with_rows([part], lambda rows: rows[0].without_distributions())


def _joined(parts: list[Assessment]) -> Assessment:
    return _with_rows(parts, Rows.joined)


def _with_rows(parts: list[Assessment], make: Callable[[list[Rows]], Rows]) -> Assessment:
    """Make one assessment without forecasts, and each of its sets of rows from the parts'. Shared rows stay shared."""
    first = parts[0]
    rows = {target: make([part.rows[target] for part in parts]) for target in first.rows}
    whole = replace(first, forecasts={}, rows=rows, stepwise=None)
    ahead = [part.stepwise for part in parts if part.stepwise]
    if len(ahead) < len(parts):
        return whole
    target = ahead[0].request.primary
    if all(each.primary_rows is part.rows.get(target) for each, part in zip(ahead, parts, strict=True)):
        stepwise_rows = rows[target]
    else:
        stepwise_rows = make([each.primary_rows for each in ahead])
    return replace(whole, stepwise=Assessment(first.engine, ahead[0].request, {}, {target: stepwise_rows}, None))
