"""The distribution of a new measurement, for each row: a table from values to normal scores."""

from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.engine.native.loader import kernel
from nlmeval.prediction.layout import KNOTS, Curves, Mixtures, Summaries

_LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
_TINY = 1e-300  # stands for zero where a logarithm or a normal score is taken
_CRPS_STEP = 1 / 16  # in normal score: the midpoint rule then errs by less than the draws do
_CRPS_REACH = 5  # in normal score: beyond it, F (1 − F) is below a millionth
_CRPS_SCORES = np.arange(-_CRPS_REACH, _CRPS_REACH + _CRPS_STEP, _CRPS_STEP)


@dataclass(frozen=True, eq=False)
class Predictive:
    """Each row's predictive distribution F, as a table of values y and their normal scores z = Φ⁻¹(F(y)).

    Arguments and results are [row, anything]. A row of NaN stands for a distribution that could not be found.
    A calibration maps the tabulated y to factor · pivot · (y / pivot)^power, and negative y to the mirror image.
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
        """Allocate uncalibrated rows of NaN, for `fill`."""
        knots, scores, slopes = (np.full((len(lognormal), KNOTS), np.nan) for _ in range(3))
        factor, power, pivot = np.ones((3, len(lognormal)))
        return cls(knots, scores, slopes, lognormal, factor, power, pivot)

    def fill(self, rows: Ints, knots: Floats, tails: Floats, densities: Floats) -> None:
        """Store these rows' tables. `tails` is the probability below each knot or, negated, the probability above it.

        The slope is dz/dy = density / φ(z). Where the density is NaN, it comes from the neighbouring knots.
        """
        scores = np.copysign(ndtri(np.clip(np.abs(tails), _TINY, 0.5)), -tails)
        scores = np.maximum.accumulate(scores, axis=1) + 1e-13 * np.arange(KNOTS)  # strictly ascending
        self.knots[rows] = knots
        self.scores[rows] = scores
        with np.errstate(over="ignore"):
            slopes = densities * np.exp(0.5 * scores**2 + _LOG_ROOT_2PI)
        self.slopes[rows] = np.where(np.isnan(slopes), _slopes_between(knots, scores), slopes)

    def _interpolate(self, x: Floats, inverse: bool) -> tuple[Floats, Floats]:
        y = np.empty(x.shape)
        derivative = np.empty(x.shape)
        table = {"knots": self.knots, "scores": self.scores, "slopes": self.slopes}
        curves = Curves(**table, n_rows=len(x), n_columns=x.shape[1], inverse=inverse, x=x, y=y, derivative=derivative)
        curves.run(kernel("nlmeval.prediction.kernels.interpolation", "interpolate"))
        return y, derivative

    def take(self, rows: Ints) -> "Predictive":
        """Keep these rows."""
        return Predictive(*(getattr(self, field.name)[rows] for field in fields(self)))

    def with_calibration(self, factor: Floats, power: Floats, pivot: Floats) -> "Predictive":
        """Give the same tables under a calibration."""
        return replace(self, factor=factor, power=power, pivot=pivot)

    def calibrate(self, values: Floats) -> Floats:
        """Map values of the uncalibrated distribution to the calibrated one."""
        if (self.power == 1).all():
            return values * self.factor[:, None]
        return _signed_power(values / self.pivot[:, None], self.power) * (self.factor * self.pivot)[:, None]

    @np.errstate(all="ignore")
    def quantile(self, scores: Floats) -> Floats:
        """Give the values that have these normal scores."""
        scores = np.broadcast_to(scores, (len(self.knots), np.shape(scores)[-1]))
        values = self._interpolate(scores, inverse=True)[0]
        return self.calibrate(np.exp(values, where=self.lognormal[:, None], out=values))

    def median(self) -> Floats:
        """Give each row's median."""
        return self.quantile(np.zeros(1))[:, 0]

    def interval(self, confidence: float) -> Floats:
        """Give the [row, 2] limits of the central interval that holds this share of the probability."""
        return self.quantile(ndtri(np.array([1 - confidence, 1 + confidence]) / 2))

    @np.errstate(all="ignore")
    def locate(self, values: Floats) -> tuple[Floats, Floats]:
        """Give the values' normal scores z, and their log densities, log(φ(z) dz/dy), on the concentration scale."""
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
        """Give the normal scores, and the log density or, for a censored value, the log probability below it."""
        scores, log_density = self.locate(values)
        censored = np.broadcast_to(censored, scores.shape)
        log_density[censored] = log_ndtr(scores[censored])
        return scores, log_density

    @np.errstate(invalid="ignore", over="ignore")
    def crps(self, values: Floats, scores: Floats) -> Floats:
        """Give the continuous ranked probability score, ∫ (F(x) − [x ≥ y])² dx, of values y with these normal scores.

        Its slope in y is 2 F(y) − 1, so one running sum over quantiles serves every value. For the score, see
        Gneiting and Raftery 2007, JASA 102:359.
        """
        quantiles = self.quantile(_CRPS_SCORES)
        widths = np.diff(quantiles, axis=1)
        below = ndtr(_CRPS_SCORES[:-1] + _CRPS_STEP / 2)
        at_lowest = widths @ (1 - below) ** 2
        at_quantiles = np.cumsum(np.column_stack([at_lowest, widths * (2 * below - 1)]), axis=1)
        within_reach = np.clip(np.nan_to_num(scores), -_CRPS_REACH, _CRPS_REACH)
        nearest = np.rint((within_reach + _CRPS_REACH) / _CRPS_STEP).astype(np.int64)
        start = np.take_along_axis(quantiles, nearest, axis=1)
        at_start = np.take_along_axis(at_quantiles, nearest, axis=1)
        mean_slope = ndtr(_CRPS_SCORES)[nearest] + ndtr(scores) - 1
        return np.asarray(at_start + (values - start) * mean_slope)


def _signed_power(values: Floats, power: Floats) -> Floats:
    return np.copysign(np.abs(values) ** power[:, None], values)


@np.errstate(all="ignore")
def _slopes_between(knots: Floats, scores: Floats) -> Floats:
    """Estimate each knot's slope from the secants beside it, of values or of logarithms: whichever agree better."""
    choices = []
    for values, stretch in ((knots, 1.0), (np.log(knots), 1 / knots)):
        secants = np.pad(np.diff(scores, axis=1) / np.diff(values, axis=1), ((0, 0), (1, 1)), "edge")
        left, right = secants[:, :-1], secants[:, 1:]
        choices.append((np.sqrt(left * right) * stretch, np.abs(np.log(left / right))))
    return np.where(choices[1][1] < choices[0][1], choices[1][0], choices[0][0])


def tabulate(summaries: Summaries, chosen: Bools) -> tuple[Floats, Floats, Floats]:
    """Give the knots, tails and densities of the chosen rows' mixtures. A row without spread is a single value."""
    knots = np.repeat(summaries.centre[:, None], KNOTS, axis=1)
    scores = np.linspace(-6, 6, KNOTS)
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
