"""A model's predictions for every target, set beside the levels."""

from dataclasses import dataclass, replace

import numpy as np

from nlmeval.base.arrays import Ints, owners
from nlmeval.base.errors import InputError, NumericalError, listing
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.model.choices import Target
from nlmeval.prediction.inference import require_possible_levels
from nlmeval.prediction.request import INDIVIDUAL_TARGETS, Request
from nlmeval.prediction.targets import STATUSES, Forecast, predict
from nlmeval.scoring.npde import SIMULATIONS, Replicates, simulate_levels
from nlmeval.scoring.rows import Rows


@dataclass(frozen=True)
class Assessment:
    engine: Engine
    request: Request
    forecasts: dict[Target, Forecast]
    rows: dict[Target, Rows]
    replicates: Replicates | None  # of the population, if a population target was asked for


def kept_replicates(n_levels: int) -> int:
    """Expected ranges are narrow on large cohorts, so fewer replicates place them as well."""
    return min(max(400_000 // n_levels, 200 if n_levels <= 100_000 else 80), SIMULATIONS)


def assess(engine: Engine, request: Request, expected: bool = True, levels_only: bool = False) -> Assessment:
    """With `expected`, the rows also carry outcomes simulated from the model."""
    data, levels = engine.data, np.flatnonzero(engine.data.is_level)
    if not len(levels):
        raise InputError(f"{data.source}: has no levels to score.", "observations need EVID 0, a DV, and MDV not 1.")
    require_possible_levels(engine, levels)
    kept = kept_replicates(len(levels)) if expected else 0
    forecasts = predict(engine, request, levels if levels_only else None, True, kept * (request.using != "all"))
    rows, replicates = {}, None
    for forecast in forecasts:
        own = level_rows(engine, forecast)
        assert own.predictive is not None
        if forecast.target not in INDIVIDUAL_TARGETS:
            jobs = _level_jobs(engine, forecast.information.jobs)
            replicates = replicates or simulate_levels(engine, jobs, own.predictive, kept, request.seed)
            own = replace(own, n_used=None, npde=replicates.npde)
            if expected:
                own = replace(own, simulated=replicates.values, simulated_npde=replicates.simulated_npde)
        rows[forecast.target] = replace(own, n_used=None) if request.using == "all" else own
    return Assessment(engine, request, {forecast.target: forecast for forecast in forecasts}, rows, replicates)


def of_population(assessment: Assessment) -> Assessment:
    """One that has the typical target, of the model without any calibration of another."""
    engine, request = assessment.engine, assessment.request
    if "typical" in request.targets:
        return assessment
    if engine.model.spec.calibration:
        content = {key: value for key, value in engine.model.document.content.items() if key != "calibration"}
        engine = Engine(engine.model.from_content(content, engine.model.document.source), engine.data)
    return assess(engine, Request(level=request.level, seed=request.seed), levels_only=True)


def level_rows(engine: Engine, forecast: Forecast) -> Rows:
    """Raises if a level has no prediction: a score that left it out would flatter the model."""
    data = engine.data
    at = np.flatnonzero(data.is_level[forecast.records])
    if len(failed := at[np.isnan(forecast.prediction[at])]):
        subjects = listing(list(dict.fromkeys(data.ids[i] for i in data.subject[forecast.records[failed]])))
        raise NumericalError(
            f"{data.place(forecast.records[failed[0]])}: no {forecast.target} prediction "
            f"({STATUSES[forecast.status[failed[0]]]}). Subjects affected: {subjects}.",
            "`predict` shows each row's status. Check that the model is defined for every value of its random effects.",
        )
    everything = len(at) == len(forecast.records)
    predictive = forecast.predictive if everything or forecast.predictive is None else forecast.predictive.take(at)
    simulated = None
    if predictive is not None and forecast.samples is not None and forecast.samples.shape[1]:
        simulated = forecast.samples if everything else forecast.samples[at]
        if engine.model.spec.calibration:
            simulated = predictive.calibrate(simulated.astype(np.float64)).astype(np.float32)
    n_used = forecast.information.n_used[at]
    return Rows(data, forecast.records[at], forecast.prediction[at], forecast.pivot[at], n_used, predictive, simulated)


def _level_jobs(engine: Engine, jobs: Jobs) -> Jobs:
    is_level = engine.data.is_level[jobs.wanted]
    kept, first = np.unique(owners(jobs.wanted_starts)[is_level], return_index=True)
    nothing = (np.zeros(len(kept) + 1, np.int64), jobs.used)
    wanted = (np.append(first, is_level.sum()), jobs.wanted[is_level])
    return engine.jobs(engine.data.subject[jobs.first[kept]], jobs.cutoff[kept], nothing, wanted)


def baselines(engine: Engine, forecast: Forecast, rows: Rows) -> dict[str, Rows]:
    """The forecast, the population prediction and the last level, on the rows that have an earlier level."""
    data, jobs = engine.data, forecast.information.jobs
    at = np.flatnonzero(data.is_level[jobs.wanted])
    job, last = owners(jobs.wanted_starts)[at], np.full(len(at), -1)
    for endpoint in set(data.endpoint[rows.records].tolist()):
        usable: Ints = np.flatnonzero((data.endpoint[jobs.used] == endpoint) & ~data.censored[jobs.used])
        latest = np.append(-1, usable)[np.searchsorted(usable, jobs.used_starts[job + 1])]
        own = (data.endpoint[rows.records] == endpoint) & (latest >= jobs.used_starts[job])
        last[own] = jobs.used[latest[own]]
    kept = np.flatnonzero(last >= 0)
    points = {
        forecast.target: rows.prediction[kept],
        "population": engine.at_zero(jobs).mean[at[kept], 0],
        "last-level": data.level[last[kept]],
    }
    n_used = forecast.information.n_used[at[kept]]
    return {name: Rows(data, rows.records[kept], point, point, n_used) for name, point in points.items() if len(kept)}
