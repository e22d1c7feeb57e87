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


class Probe:
    """Predicts some subjects' levels, one SD away from the typical subject, with one value changed."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._jobs = engine.subject_jobs(wanted=engine.data.is_level)
        self._known: dict[tuple[bytes, int], Solution] = {}

    def natural_size(self, free: Free, start: float) -> float:
        """Return the size of a parameter or an SD. If it is too near zero to matter, find one that does."""
        base = self._predict(free, start)
        logged = self.engine.lognormal[self.engine.data.is_level].all()
        for power in range(_POWERS_OF_TEN):
            size = (abs(start) or _ALMOST_ZERO) * 10.0**power
            moved = self._predict(free, start + size)
            with np.errstate(all="ignore"):
                shift = np.log(moved.mean / base.mean) if logged else moved.mean - base.mean
                changes = np.nan_to_num(np.hypot(shift / base.sd, np.log(moved.sd / base.sd)), nan=1.0)
            if changes.max(initial=0) > (_NOTICED if power == 0 else _CLEAR):
                return size
        return abs(start) or _SIZE_WITHOUT_EFFECT

    def is_residual_sd(self, free: Free, size: float) -> bool:
        """Tell whether this is a residual parameter whose sign does not matter, and which may be near zero."""
        if free.kind != "residual":
            return False
        lower, upper = self.engine.model.spec.parameters[free.name].bounds
        return lower <= 0 < upper and np.array_equal(self._predict(free, size).sd, self._predict(free, -size).sd)

    def must_be_positive(self, free: Free, value: float) -> bool:
        """Tell whether a parameter is like a clearance or a volume: with its sign changed, no level is predicted."""
        # An ODE that blows up is slow to give up on, so few subjects are tried.
        return value > 0 and not np.isfinite(self._predict(free, -value, _FEW_SUBJECTS).mean).any()

    def _predict(self, free: Free, value: float, most_subjects: int = _PROBED_SUBJECTS) -> Solution:
        model = self.engine.model
        parameters = self.engine.parameters.copy()
        on_diagonal = len(model.parameter_values) + free.index * (len(model.omega) + 1)
        parameters[on_diagonal if free.is_variance else free.index] = value
        key = parameters.tobytes(), most_subjects  # every parameter's start gives the model as it is
        if key not in self._known:
            with_levels = np.flatnonzero(np.diff(self._jobs.wanted_starts))
            jobs = self._jobs.take(with_levels[:: 1 + len(with_levels) // most_subjects])
            self._known[key] = self.engine.at_points(jobs, np.ones(jobs.dimensions.sum()), parameters)
        return self._known[key]
