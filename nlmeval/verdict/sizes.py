"""How much a change of parameters matters: by what factor it moves predictions, or the widths of their intervals."""

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.engine.core import Engine
from nlmeval.verdict.linearisation import Linearisation

_MOST_SUBJECTS = 100  # enough to size a change to a few percent of itself
_ABSURD = 1e100  # a search may try parameters whose squares would overflow


class Yardstick:
    """Sizes are root mean squares of log ratios over the cohort's levels, so that an offset's size is the offset."""

    @np.errstate(all="ignore")
    def __init__(self, engine: Engine) -> None:
        self._linearisation = Linearisation.of(engine, _MOST_SUBJECTS)
        self._before = before = self._linearisation.at(engine.parameters)
        records = self._linearisation.records
        self._endpoint = engine.data.endpoint[records][before.usable]
        self._logged = engine.lognormal[records]
        # A prediction that is lost in the assay's noise counts for less.
        relative = np.where(self._logged, 1.0, before.locations / np.hypot(before.locations, before.sds))
        self._total_weights = np.bincount(self._endpoint, relative[before.usable] ** 2)

    @np.errstate(all="ignore")
    def size(self, parameters: Floats) -> float:
        """Return the largest change in any endpoint's predictions or widths. It is infinite if the model fails."""
        if not (np.abs(parameters) < _ABSURD).all():
            return np.inf
        before = self._before
        try:
            after = self._linearisation.at(parameters)
        except np.linalg.LinAlgError:
            return np.inf
        if (before.usable & ~after.usable).any():
            return np.inf
        moved = (self._like_logs(after.locations) - self._like_logs(before.locations))[before.usable]
        widened = np.log(after.widths / before.widths)[before.usable]
        of_predictions = np.bincount(self._endpoint, moved**2) / self._total_weights
        of_widths = np.bincount(self._endpoint, widened**2) / np.bincount(self._endpoint)
        return float(np.sqrt(np.nan_to_num([of_predictions, of_widths], posinf=0.0).max(initial=0.0)))

    def _like_logs(self, locations: Floats) -> Floats:
        """Logarithms, but for a constant, wherever a prediction is well above the residual SD."""
        return np.where(self._logged, locations, np.arcsinh(locations / self._before.sds))
