"""The simpler predictions that a forecast should beat."""

import numpy as np

from nlmeval.base.arrays import Floats, Ints, owners
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.prediction.information import lacks_changes
from nlmeval.prediction.targets import Forecast
from nlmeval.scoring.rows import Rows


def baselines(engine: Engine, forecast: Forecast, rows: Rows) -> dict[str, Rows]:
    """Give three predictions of the rows that have an earlier level: the forecast, the population's and that level."""
    data = engine.data
    jobs = forecast.information.jobs
    at = np.flatnonzero(data.is_level[jobs.wanted])
    job = owners(jobs.wanted_starts)[at]
    last = np.full(len(at), -1)  # the latest quantified level of the same endpoint that each forecast used
    for endpoint in set(data.endpoint[rows.records].tolist()):
        usable: Ints = np.flatnonzero((data.endpoint[jobs.used] == endpoint) & ~data.censored[jobs.used])
        latest = np.append(-1, usable)[np.searchsorted(usable, jobs.used_starts[job + 1])]
        own = (data.endpoint[rows.records] == endpoint) & (latest >= jobs.used_starts[job])
        last[own] = jobs.used[latest[own]]
    kept = np.flatnonzero(last >= 0)
    points = {
        forecast.target: rows.prediction[kept],
        "population": _typical(engine, jobs)[at[kept]],
        "last-level": data.level[last[kept]],
    }
    n_used = forecast.information.n_used[at[kept]]
    return {
        name: Rows(data, rows.records[kept], point, point, n_used, goals=rows.goals)
        for name, point in points.items()
        if len(kept)
    }


def _typical(engine: Engine, jobs: Jobs) -> Floats:
    """Give each row's typical prediction. A job is solved from its subject's start, so only those that differ are."""
    typical = engine.typical().mean[jobs.wanted]
    if len(lacking := np.flatnonzero(lacks_changes(engine, jobs))):
        typical[jobs.rows(lacking)] = engine.at_zero(jobs.take(lacking)).mean[:, 0]
    return typical
