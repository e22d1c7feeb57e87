"""What a parameter does in the model, found by changing it and predicting again."""

import numpy as np

from nlmeval.engine.core import Engine, Solution
from nlmeval.estimation.free import Free

_PROBED_SUBJECTS = 200  # enough to show what a parameter does
_FEW_SUBJECTS = 3
_POWERS_OF_TEN = 25  # from the size that stands for zero to beyond any unit in use
_ALMOST_ZERO = 1e-12
_SIZE_WITHOUT_EFFECT = 0.25  # any size serves a parameter that changes nothing
# The least change in a prediction, in residual SDs, that shows a start to matter; and that which is asked of a new size
_NOTICED = 0.01
_CLEAR = 0.1


def natural_size(engine: Engine, free: Free, start: float) -> float:
    """Return the size of a parameter or an SD. If it is too near zero to matter, find one that does in its units."""
    base = _predict(engine, free, start)
    logged = engine.lognormal[engine.data.is_level].all()
    for power in range(_POWERS_OF_TEN):
        size = (abs(start) or _ALMOST_ZERO) * 10.0**power
        moved = _predict(engine, free, start + size)
        with np.errstate(all="ignore"):
            shift = np.log(moved.mean / base.mean) if logged else moved.mean - base.mean
            changes = np.nan_to_num(np.hypot(shift / base.sd, np.log(moved.sd / base.sd)), nan=1.0)
        if changes.max(initial=0) > (_NOTICED if power == 0 else _CLEAR):
            return size
    return abs(start) or _SIZE_WITHOUT_EFFECT


def is_residual_sd(engine: Engine, free: Free, size: float) -> bool:
    """Tell whether this is a residual parameter whose sign does not matter, and which may be near zero."""
    if free.kind != "residual":
        return False
    lower, upper = engine.model.spec.parameters[free.name].bounds
    return lower <= 0 < upper and np.array_equal(_predict(engine, free, size).sd, _predict(engine, free, -size).sd)


def must_be_positive(engine: Engine, free: Free, value: float) -> bool:
    """Tell whether a parameter is like a clearance or a volume: with its sign changed, no level can be predicted."""
    # An ODE that blows up is slow to give up on, so few subjects are tried.
    return value > 0 and not np.isfinite(_predict(engine, free, -value, _FEW_SUBJECTS).mean).any()


def _predict(engine: Engine, free: Free, value: float, most_subjects: int = _PROBED_SUBJECTS) -> Solution:
    """Each level's mean and SD with this one value changed, one SD away from the typical subject."""
    parameters = engine.parameters.copy()
    on_diagonal = len(engine.model.parameter_values) + free.index * (len(engine.model.omega) + 1)
    parameters[on_diagonal if free.is_variance else free.index] = value
    jobs = engine.subject_jobs(wanted=engine.data.is_level)
    with_levels = np.flatnonzero(np.diff(jobs.wanted_starts))
    jobs = jobs.take(with_levels[:: 1 + len(with_levels) // most_subjects])
    return engine.at_points(jobs, np.ones(jobs.dimensions.sum()), parameters)
