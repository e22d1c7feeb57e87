"""Outcomes simulated one step ahead: each level from its distribution given the subject's real earlier ones.

A cohort simulated afresh on the recorded doses loses the link between a level and the doses and samples that it
prompted. Here the link stays. For any term g of a score, g(level) − E[g | earlier levels] has mean zero whatever was
decided from those levels, so sums of such terms scatter as they do over these simulations (the martingale central limit
theorem; see Seillier-Moiseiwitsch and Dawid 1993, J Am Stat Assoc 88:355).
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nlmeval.base.arrays import Ints, batches
from nlmeval.base.errors import NumericalError
from nlmeval.base.executor import in_threads
from nlmeval.data.assay import assay_limits
from nlmeval.data.dataset import Dataset
from nlmeval.prediction.information import is_one_step_ahead
from nlmeval.prediction.simulation import stream
from nlmeval.scoring.assessment import Assessment, kept_replicates, one_step_ahead, reusable_forecast
from nlmeval.scoring.rows import SimulatedSteps

_CELLS_AT_ONCE = 200_000  # keeps a batch in the processor's cache; each has its own random stream
_MOST_LEVELS_UNASKED = 500  # of one subject; forecasts take quadratic time, and beyond this they take minutes


def with_stepwise(assessment: Assessment) -> Assessment:
    """Add the forecast of `one_step_ahead`, unless it cannot be made or would take too long."""
    if assessment.stepwise:
        return assessment
    engine = assessment.engine
    data = engine.data
    too_long = np.bincount(data.subject[data.is_level]).max() > _MOST_LEVELS_UNASKED
    if too_long and reusable_forecast(assessment) is None:
        return assessment
    try:
        return replace(assessment, stepwise=one_step_ahead(engine, assessment.request, assessment))
    except NumericalError:  # the predictions that were asked for stand, with fewer expected ranges
        return assessment


def room_for_steps(data: Dataset) -> NDArray[np.float32]:
    """Allocate [level, cohort] values for all of a dataset's levels."""
    n_levels = int(data.is_level.sum())
    return np.empty((n_levels, kept_replicates(n_levels)), np.float32)


def simulate_steps(assessment: Assessment, room: NDArray[np.float32] | None = None) -> SimulatedSteps:
    """Simulate each level from the `stepwise` forecast or, without one, from the primary target's distribution.

    An assessment of some of the subjects writes to their rows of `room`.
    """
    if assessment.steps:
        return assessment.steps
    source = assessment.stepwise or assessment
    rows = source.primary_rows
    forecast = source.forecasts[source.request.primary]
    predictive = rows.predictive
    assert predictive is not None
    # An unboundedly high level can be reported only as above a limit, so without one the real level was bounded.
    predictive = predictive.bounded(np.isinf(assay_limits(rows.data).upper[rows.records]))
    n_levels = len(rows.records)
    first = int(rows.data.is_level[: rows.records[0]].sum())
    simulated = (room_for_steps(rows.data) if room is None else room)[first : first + n_levels]

    def fill_in(part: Ints) -> None:
        rng = stream(source.request.seed, "steps", first + int(part[0]))
        simulated[part] = predictive.take(part).quantile(rng.standard_normal((len(part), simulated.shape[1])))

    in_threads(fill_in, batches(np.full(n_levels, simulated.shape[1]), _CELLS_AT_ONCE))
    is_stepwise = is_one_step_ahead(source.engine, forecast.information)[rows.data.is_level[forecast.records]]
    return SimulatedSteps(simulated, is_stepwise)
