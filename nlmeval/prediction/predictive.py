"""The distribution of a new measurement, for each row: a table from values to normal scores."""

from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.engine.native.loader import kernel
from nlmeval.prediction.layout import KNOTS, Curves, Mixtures, Summaries

_LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
_TINY = 1e-300
_CRPS_STEP = 1 / 16
_CRPS_SCORES = np.arange(-5, 5 + _CRPS_STEP, _CRPS_STEP)


@dataclass(frozen=True, eq=False)
class Predictive:
    """Arguments and results are [row, anything]. A row of NaN stands for a distribution that could not be found.

    A calibration bends the tabulated y into factor · m · (y / m)^power, m being `pivot`; negative y mirror that.
    """

    knots: Floats  # [row, KNOTS], ascending; logarithms where `lognormal`
    scores: Floats
    slopes: Floats  # of score against knot
    lognormal: Bools
    factor: Floats
    power: Floats
    pivot: Floats

    @classmethod
    def blank(cls, lognormal: Bools) -> "Predictive":
        knots, scores, slopes = (np.full((len(lognormal), KNOTS), np.nan) for _ in range(3))
        factor, power, pivot = np.ones((3, len(lognormal)))
        return cls(knots, scores, slopes, lognormal, factor, power, pivot)

    def fill(self, rows: Ints, knots: Floats, tails: Floats, densities: Floats) -> None:
        """`tails` is the probability below each knot or, negated, the probability above it."""
        scores = np.copysign(ndtri(np.clip(np.abs(tails), _TINY, 0.5)), -tails)
        scores = np.maximum.accumulate(scores, axis=1) + 1e-13 * np.arange(KNOTS)
        self.knots[rows], self.scores[rows] = knots, scores
        with np.errstate(over="ignore"):
            slopes = densities * np.exp(0.5 * scores**2 + _LOG_ROOT_2PI)
        self.slopes[rows] = np.where(np.isnan(slopes), _slopes_between(knots, scores), slopes)

    def _interpolate(self, x: Floats, inverse: bool) -> tuple[Floats, Floats]:
        y, derivative = np.empty(x.shape), np.empty(x.shape)
        table = {"knots": self.knots, "scores": self.scores, "slopes": self.slopes}
        curves = Curves(**table, n_rows=len(x), n_columns=x.shape[1], inverse=inverse, x=x, y=y, derivative=derivative)
        curves.run(kernel("nlmeval.prediction.kernels.mixture", "interpolate"))
        return y, derivative

    def take(self, rows: Ints) -> "Predictive":
        return Predictive(*(getattr(self, field.name)[rows] for field in fields(self)))

    def with_calibration(self, factor: Floats, power: Floats, pivot: Floats) -> "Predictive":
        return replace(self, factor=factor, power=power, pivot=pivot)

    def calibrate(self, values: Floats) -> Floats:
        """What the calibration makes of values from the uncalibrated distribution."""
        if (self.power == 1).all():
            return values * self.factor[:, None]
        return _signed_power(values / self.pivot[:, None], self.power) * (self.factor * self.pivot)[:, None]

    @np.errstate(all="ignore")
    def quantile(self, scores: Floats) -> Floats:
        scores = np.broadcast_to(scores, (len(self.knots), np.shape(scores)[-1]))
        values = self._interpolate(scores, inverse=True)[0]
        return self.calibrate(np.exp(values, where=self.lognormal[:, None], out=values))

    def median(self) -> Floats:
        return self.quantile(np.zeros(1))[:, 0]

    def interval(self, level: float) -> Floats:
        return self.quantile(ndtri(np.array([1 - level, 1 + level]) / 2))

    @np.errstate(all="ignore")
    def locate(self, values: Floats) -> tuple[Floats, Floats]:
        """Normal scores, and log densities on the concentration scale."""
        plain = values / self.factor[:, None]
        stretch = 1 / self.factor[:, None]  # d plain / d value
        if (self.power != 1).any():
            ratio = plain / self.pivot[:, None]
            plain = _signed_power(ratio, 1 / self.power) * self.pivot[:, None]
            stretch = stretch * np.abs(ratio) ** (1 / self.power - 1)[:, None] / self.power[:, None]
        if self.lognormal.any():
            positive = np.maximum(plain, _TINY)
            stretch = np.where(self.lognormal[:, None], stretch / positive, stretch)
            plain = np.where(self.lognormal[:, None], np.log(positive), plain)
        scores, slopes = self._interpolate(plain, inverse=False)
        return scores, np.log(slopes * stretch) - 0.5 * scores**2 - _LOG_ROOT_2PI

    def log_likelihood(self, values: Floats, censored: Bools) -> tuple[Floats, Floats]:
        """Normal scores, and the log density or, below a limit, the log probability."""
        scores, log_density = self.locate(values)
        censored = np.broadcast_to(censored, scores.shape)
        log_density[censored] = log_ndtr(scores[censored])
        return scores, log_density

    @np.errstate(invalid="ignore", over="ignore")
    def crps(self, values: Floats, scores: Floats) -> Floats:
        """The score's slope in the observed value is 2F − 1, so one running sum serves every value."""
        quantiles = self.quantile(_CRPS_SCORES)
        widths, below = np.diff(quantiles, axis=1), ndtr(_CRPS_SCORES[:-1] + _CRPS_STEP / 2)
        at_quantiles = np.cumsum(np.column_stack([widths @ (1 - below) ** 2, widths * (2 * below - 1)]), axis=1)
        nearest = np.rint((np.clip(np.nan_to_num(scores), -5, 5) + 5) / _CRPS_STEP).astype(np.int64)
        start, value = (np.take_along_axis(table, nearest, axis=1) for table in (quantiles, at_quantiles))
        return np.asarray(value + (values - start) * (ndtr(_CRPS_SCORES)[nearest] + ndtr(scores) - 1))


def _signed_power(values: Floats, power: Floats) -> Floats:
    return np.copysign(np.abs(values) ** power[:, None], values)


@np.errstate(all="ignore")
def _slopes_between(knots: Floats, scores: Floats) -> Floats:
    """From the secants on either side, of the values or of their logarithms: whichever agree better."""
    choices = []
    for values, stretch in ((knots, 1.0), (np.log(knots), 1 / knots)):
        secants = np.pad(np.diff(scores, axis=1) / np.diff(values, axis=1), ((0, 0), (1, 1)), "edge")
        left, right = secants[:, :-1], secants[:, 1:]
        choices.append((np.sqrt(left * right) * stretch, np.abs(np.log(left / right))))
    return np.where(choices[1][1] < choices[0][1], choices[1][0], choices[0][0])


def tabulate(summaries: Summaries, chosen: Bools) -> tuple[Floats, Floats, Floats]:
    """Knots, tails and densities of the chosen rows' mixtures. Without spread, a row is a single value."""
    knots, scores = np.repeat(summaries.centre[:, None], KNOTS, axis=1), np.linspace(-6, 6, KNOTS)
    mixtures = Mixtures(
        **{name: getattr(summaries, name) for name in ("n_rows", "n_blocks", "weights", "centre", "spread")},
        chosen=chosen,
        locations=summaries.means,
        precisions=summaries.sds,
        knots=knots,
        tails=np.tile(np.copysign(ndtr(-np.abs(scores)), -scores), (len(knots), 1)),
        densities=np.zeros_like(knots),
    )
    mixtures.run(kernel("nlmeval.prediction.kernels.mixture", "tabulate"))
    return mixtures.knots[chosen], mixtures.tails[chosen], mixtures.densities[chosen]
