"""The posterior of each job's random effects: its modes and, if asked, its integrals. Targets share this work."""

from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.errors import InputError
from nlmeval.base.executor import in_threads
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.prediction.accuracy import current_accuracy
from nlmeval.prediction.anchors import Series
from nlmeval.prediction.effects import EffectMoments
from nlmeval.prediction.modes import SEARCH_BLOCKS, Modes
from nlmeval.specs.request import Request

if TYPE_CHECKING:
    from nlmeval.prediction.integration import Integrals, Integrator, NextRound, Outcomes

_DRAWS_PER_BLOCK = 32  # not 8: batches of a few hundred rows spread the cost of their NumPy calls
_CLOSE_RIVAL = 3.0  # in F: a second mode with at least a twentieth of the best one's density is worth reporting
NO_RESIDUAL_ERROR = "states no residual error, so it has no likelihood"
WHAT_IS_MISSING = "forecasts, intervals, log score or verdict"
STATE_AN_ERROR = "the `typical` target and its point errors need none; for the rest, give its observation an `sd`."


@immutable
class Inference:
    """Each job's posterior. Arrays of coordinates or effects hold the jobs' values end to end."""

    found: Bools  # [job]: whether it has a mode
    smooth: Bools  # [job]: whether the best mode has positive curvature, rather than lying in a kink
    rivalled: Bools  # [job]: whether a second mode is nearly as high
    modes: Floats  # in standard normal coordinates
    at_modes: EffectMoments  # with SDs from the curvature there
    moments: EffectMoments | None = None  # of the whole posterior
    integrals: "Integrals | None" = None

    @classmethod
    def blank(cls, jobs: Jobs) -> "Inference":
        """Allocate room for the modes of these jobs."""
        found, smooth, rivalled = np.zeros((3, len(jobs)), np.bool_)
        return cls(found, smooth, rivalled, np.full(jobs.dimensions.sum(), np.nan), EffectMoments.blank(jobs))

    @property
    def effect_modes(self) -> Floats:
        """The random effects at the best mode."""
        return self.at_modes.means

    def store_modes(self, engine: Engine, jobs: Jobs, batch: Ints, modes: Modes) -> None:
        """Store the modes of a batch of the jobs. Threads can do so side by side."""
        self.found[batch] = modes.found
        self.smooth[batch] = modes.smooth
        self.rivalled[batch] = modes.values[:, 1] < modes.values[:, 0] + _CLOSE_RIVAL
        if modes.found.any():
            best = modes.points[modes.found, 0]
            self.modes[jobs.coordinates(batch[modes.found])] = best
            covariances = np.asarray(np.linalg.inv(modes.curvatures[modes.found, 0]), np.float64)
            self.at_modes.store(engine, jobs, batch[modes.found], best, covariances)


def infer(engine: Engine, jobs: Jobs, are_forecasts: bool = False) -> Inference:
    """Find each job's modes."""
    return _infer(Series.of(engine, jobs, are_forecasts), Inference.blank(jobs), None)


def infer_in_full(engine: Engine, jobs: Jobs, request: Request, outcomes: "Outcomes | None" = None) -> Inference:
    """Find each job's modes and integrals. Each row's distribution is also evaluated at its `outcomes`."""
    from nlmeval.prediction.integration import Integrals, Integrator  # scipy is slow to import

    series = Series.of(engine, jobs, request.using.kind != "all")
    integrals = Integrals.blank(engine, jobs)
    result = replace(Inference.blank(jobs), moments=integrals.moments, integrals=integrals)
    return _infer(series, result, Integrator(engine, series, integrals, request, current_accuracy(), outcomes))


def _infer(series: Series, result: Inference, integrator: "Integrator | None") -> Inference:
    def work(batch: Ints) -> "list[NextRound]":
        modes = series.modes(batch)
        result.store_modes(series.engine, series.jobs, batch, modes)
        return integrator.integrate(batch, modes) if integrator else []

    label = "integrating" if integrator else "finding modes"
    blocks = integrator.accuracy.means[0][0] // _DRAWS_PER_BLOCK if integrator else SEARCH_BLOCKS // 2
    later = in_threads(work, series.batches(blocks), label)
    while integrator and any(later):
        later = in_threads(integrator.go_on, list(chain(*later)), "refining")
    return result


def lacks_residual_error(engine: Engine) -> bool:
    """Say whether every level of some endpoint has a residual SD of zero, and not because nothing is predicted."""
    data = engine.data
    typical = engine.typical()
    of_each = (data.is_level & (data.endpoint == endpoint) for endpoint in np.unique(data.endpoint[data.is_level]))
    return any(typical.mean[levels].any() and not typical.sd[levels].any() for levels in of_each)


def require_possible_levels(engine: Engine, records: Ints) -> None:
    """Refuse levels that have no likelihood under the typical prediction; a floor would let one row decide."""
    if lacks_residual_error(engine):
        raise InputError(f"{engine.model.name} {NO_RESIDUAL_ERROR}, which this needs.", STATE_AN_ERROR)
    data = engine.data
    typical = engine.typical()
    lognormal = engine.lognormal[records]
    mean = typical.mean[records]
    sd = typical.sd[records]
    remedies = "add the missing dose history, give the model an additive error, or `exclude` such rows"
    for wrong, fault, hint in (
        (
            lognormal & (data.level[records] <= 0),
            "DV is {level:g}, which has no logarithm, but the error is lognormal",
            "mark it as below a limit (`<0.5`, or CENS 1 with LLOQ), or `exclude` such rows",
        ),
        (
            lognormal & (mean <= 0),
            "the prediction is {mean:g}: zero or less, so a lognormal error is undefined",
            remedies,
        ),
        (
            (sd == 0) & np.isfinite(mean),
            "the prediction is {mean:g} and its residual SD is zero, so the level has no likelihood",
            remedies,
        ),
    ):
        if wrong.any():
            refused = records[wrong]
            record = refused[data.line[refused].argmin()]
            others = len(refused) - 1
            fault = fault.format(level=data.level[record], mean=typical.mean[record])
            also = f" (and on {others:,} more lines)" if others else ""
            raise InputError(f"{data.place(record)}: {fault}{also}.", f"{hint} in a data description.")
