"""A model's predictions for every target, set beside the levels."""

from dataclasses import replace

import numpy as np

from nlmeval.base.arrays import Ints, owners
from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.model.choices import Target
from nlmeval.prediction.inference import require_possible_levels
from nlmeval.prediction.information import is_one_step_ahead
from nlmeval.prediction.rescaling import Rescaling
from nlmeval.prediction.targets import Forecast, point_prediction, predict
from nlmeval.scoring.level_rows import level_rows
from nlmeval.scoring.npde import SIMULATIONS, Replicates, simulate_levels
from nlmeval.scoring.rows import Rows, SimulatedSteps
from nlmeval.specs.request import INDIVIDUAL_TARGETS, Request

_SIMULATED_LEVELS = 400_000  # scoring this many takes a fraction of a second
_FEWEST_REPLICATES = 200  # five then lie beyond each end of a 95% range
_HUGE_COHORT = 100_000  # levels; beyond this, memory limits the replicates
_FEWEST_REPLICATES_IF_HUGE = 80  # two then lie beyond each end


@immutable
class Assessment:
    """A model's forecasts on a dataset, and for each target the rows that can be scored."""

    engine: Engine
    request: Request
    forecasts: dict[Target, Forecast]  # none once it is condensed; see `parts.py`
    rows: dict[Target, Rows]
    replicates: Replicates | None  # of the population, if a population target was asked for
    stepwise: "Assessment | None" = None  # see `with_stepwise`
    steps: SimulatedSteps | None = None  # kept where they cannot be simulated again

    @property
    def primary_rows(self) -> Rows:
        """The rows of the request's first target."""
        return self.rows[self.request.primary]

    @property
    def rows_of_predictions(self) -> dict[Target, Rows]:
        """The rows of the targets that have expected ranges. A fit would change with every simulated level."""
        return {target: rows for target, rows in self.rows.items() if not self.request.is_fit(target)}


def kept_replicates(n_levels: int) -> int:
    """Give how many simulated cohorts to score. Large cohorts have narrow expected ranges, so fewer will do."""
    fewest = _FEWEST_REPLICATES if n_levels <= _HUGE_COHORT else _FEWEST_REPLICATES_IF_HUGE
    return min(max(_SIMULATED_LEVELS // n_levels, fewest), SIMULATIONS)


def assess(engine: Engine, request: Request, expected: bool = True, levels_only: bool = False) -> Assessment:
    """Predict every target and set it beside the levels.

    With `expected`, a population target's rows also carry cohorts simulated on the recorded doses. With `levels_only`,
    records that have no level are not predicted.
    """
    return with_replicates(assess_without_replicates(engine, request, levels_only), expected)


def assess_without_replicates(engine: Engine, request: Request, levels_only: bool = False) -> Assessment:
    """Do all of `assess` but simulate the population, without which its targets have no NPDE."""
    levels = levels_to_score(engine)
    return assess_records(engine, request, levels if levels_only else None)


def levels_to_score(engine: Engine) -> Ints:
    """Give the records that are levels, and refuse data that have none, or one without a likelihood."""
    data = engine.data
    levels = data.level_records
    if not len(levels):
        raise InputError(f"{data.source}: has no levels to score.", "observations need EVID 0, a DV, and MDV not 1.")
    require_possible_levels(engine, levels)
    return levels


def assess_records(engine: Engine, request: Request, wanted: Ints | None, distributions: bool = True) -> Assessment:
    """Predict these records, or all that are not doses, and set the predictions beside the levels among them."""
    forecasts = predict(engine, request, wanted, distributions=distributions)
    rows = {}
    for forecast in forecasts:
        own = level_rows(engine, forecast, request)
        rows[forecast.target] = replace(own, n_used=None) if request.is_fit(forecast.target) else own
    return Assessment(engine, request, {forecast.target: forecast for forecast in forecasts}, rows, None)


def with_replicates(assessment: Assessment, expected: bool = True) -> Assessment:
    """Simulate the population, and give its targets their NPDE and, with `expected`, the simulated cohorts."""
    engine = assessment.engine
    rows = dict(assessment.rows)
    replicates = assessment.replicates
    for target, own in assessment.rows.items():
        if target in INDIVIDUAL_TARGETS:
            continue
        if replicates is None:
            forecast = assessment.forecasts[target]
            jobs = _level_jobs(engine, forecast.information.jobs)
            kept = kept_replicates(len(own.records)) if expected else 0
            replicates = simulate_levels(
                engine, jobs, _level_rescaling(engine, forecast), kept, assessment.request.seed
            )
        rows[target] = replace(own, npde=replicates.npde, simulated=replicates.values if expected else None)
    return replace(assessment, rows=rows, replicates=replicates)


def one_step_ahead(engine: Engine, request: Request, assessment: Assessment | None = None) -> Assessment:
    """Forecast each level from all that precede it, with the covariates as recorded.

    By the chain rule the rows' log likelihoods add up to the exact likelihood, whatever the levels decided about later
    doses and samples (Dawid 1984, J R Stat Soc A 147:278). For that, a level also informs those below it in the file
    that were drawn at the same time, or before its result was available.

    The rows are `primary_rows`, of the `posterior` target. The request gives the seed, the confidence and the kind of
    point. Any forecast in `assessment` that is the same thing is used again. A model whose calibration is bound to one
    target has no other predictions, so it is assessed on that target.
    """
    if assessment and assessment.stepwise:
        return assessment.stepwise
    levels = assessment.primary_rows.records if assessment else levels_to_score(engine)
    asked = Request(level=request.confidence, seed=request.seed)
    if engine.model.is_bound:
        bound = asked.for_model(engine.model)
        if assessment and assessment.request.all_conditions == bound.all_conditions:
            return assessment
        return assess_records(engine, bound, levels)

    asked = asked.replace(target="posterior", using="preceding", covariates="recorded", point=request.point)
    forecast = reusable_forecast(assessment) if assessment else None
    if forecast is None:
        (forecast,) = predict(engine, asked, levels, distributions=True)
    elif forecast.target != "posterior":
        forecast = replace(forecast, target="posterior", prediction=point_prediction(forecast.columns, request))
    if assessment and forecast is assessment.forecasts.get("posterior"):
        rows = assessment.rows["posterior"]
    else:
        rows = level_rows(engine, forecast, request)
    return Assessment(engine, asked, {"posterior": forecast}, {"posterior": rows}, None)


def reusable_forecast(assessment: Assessment) -> Forecast | None:
    """Find a forecast whose every level has its one-step-ahead distribution."""
    engine = assessment.engine
    for target in ("posterior", *assessment.forecasts):
        forecast = assessment.forecasts.get(target)
        if not forecast or not forecast.levels:
            continue
        if is_one_step_ahead(engine, forecast.information)[engine.data.is_level[forecast.records]].all():
            return forecast
    return None


def _level_rescaling(engine: Engine, forecast: Forecast) -> Rescaling | None:
    return forecast.rescaling and forecast.rescaling.take(np.flatnonzero(engine.data.is_level[forecast.records]))


def _level_jobs(engine: Engine, jobs: Jobs) -> Jobs:
    """Reduce population jobs to their rows that are levels, and drop the jobs that have none."""
    is_level = engine.data.is_level[jobs.wanted]
    kept, first = np.unique(owners(jobs.wanted_starts)[is_level], return_index=True)
    nothing = (np.zeros(len(kept) + 1, np.int64), jobs.used)
    wanted = (np.append(first, is_level.sum()), jobs.wanted[is_level])
    return engine.jobs(engine.data.subject[jobs.first[kept]], jobs.cutoff[kept], nothing, wanted)
