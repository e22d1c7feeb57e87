"""One way in which the data may depart from the model, and what can be said of it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.special import chdtrc, stdtr, stdtrit

Kind = Literal["bias", "slope", "spread", "structural", "random", "residual", "time", "dose", "covariate", "group"]
TRENDS = ("time", "dose", "covariate", "group")  # the kinds for which the model has no number
_ONE_SIDED = 0.95  # as in a test of equivalence; every departure must pass, so none needs an adjustment


@dataclass(frozen=True, eq=False)
class Departure:
    """`effect` is the size that fits best, as a log ratio with the sign of the change. See `Yardstick`."""

    kind: Kind
    name: str
    endpoint: str | None
    effect: float
    se: float
    gain: float  # the fall in −2 log likelihood
    scores: Floats  # [person]: the slope of each one's objective at the model's own values
    coordinate: float = np.nan  # where a fit of this number should start; a trend has none
    reach: float = np.inf  # the largest size that is possible on the side of `effect`

    @property
    def p(self) -> float:
        """The larger p of two tests: the likelihood ratio, and one whose standard error is robust to a wrong model."""
        robust = 2 * stdtr(self._degrees, -abs(self.effect) / self.se)
        return float(max(robust, chdtrc(1, max(self.gain, 0.0))))

    @property
    def limits(self) -> tuple[float, float]:
        """The 90% interval, whose ends are one-sided 95% limits."""
        half = float(stdtrit(self._degrees, _ONE_SIDED)) * self.se
        if self.effect < 0:
            return max(self.effect - half, -self.reach), self.effect + half
        return self.effect - half, min(self.effect + half, self.reach)

    @property
    def largest(self) -> float:
        """The largest size that the data allow."""
        return float(np.abs(self.limits).max())

    @property
    def _degrees(self) -> int:
        return max(int(np.count_nonzero(self.scores)) - 1, 1)


def standard_error(slopes: Floats, curvature: float) -> float:
    """From each person's slope of −2 log likelihood at the estimate: the sandwich, or the model's own if larger.

    The sandwich alone is too small in a cohort that happens to have nobody in the tails.
    """
    n = len(slopes)
    sandwich = np.sqrt(((slopes - slopes.mean()) ** 2).sum() * n / max(n - 1, 1)) / curvature
    return float(max(sandwich, np.sqrt(2 / curvature)))
