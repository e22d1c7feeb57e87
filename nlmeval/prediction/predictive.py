"""The distribution of a new measurement, for each row: a table from values to normal scores."""

from dataclasses import dataclass, replace

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, Sides
from nlmeval.base.special import log_ndtr, ndtr, ndtri
from nlmeval.engine.native.frames import lane_array
from nlmeval.engine.native.loader import kernel
from nlmeval.prediction.layout import AT, KNOTS, Curves, RankedScores, Tails
from nlmeval.prediction.rescaling import Rescaling
from nlmeval.prediction.unbounded import among_all, among_bounded, log_bounded

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
_TINY = 1e-300  # stands for zero where a logarithm or a normal score is taken
_CRPS_STEP = 1 / 16  # in normal score: the midpoint rule then errs by less than the draws do
_CRPS_REACH = 5  # in normal score: beyond it, F (1 − F) is below a millionth
_CRPS_SCORES = np.arange(-_CRPS_REACH, _CRPS_REACH + _CRPS_STEP, _CRPS_STEP)


@dataclass(frozen=True, eq=False)
class Predictive:
    """Each row's predictive distribution F, as a table of values y and their normal scores z = Φ⁻¹(F(y)).

    Arguments and results are [row, anything]. A row of NaN stands for a distribution that could not be found.
    The knots from one of `edges` to the other were computed, and the rest are extrapolated: see `tails.py`.
    Where a share of a distribution is `unbounded`, the table is that of the rest: see `unbounded.py`.
    """

    knots: Floats  # [row, KNOTS], ascending, before any calibration; logarithms where `lognormal`
    scores: Floats
    slopes: Floats  # of score against knot
    edges: Ints  # [row, 2]
    # What the draws say of the tails beyond the edges
    least_sd: Floats  # the smallest residual SD
    zero_score: Floats  # the normal score of zero, where the knots end above it; otherwise NaN
    negative_width: Floats  # dy/dz below zero
    unbounded: Floats
    lognormal: Bools
    rescaling: Rescaling

    @classmethod
    def blank(cls, lognormal: Bools) -> "Predictive":
        """Allocate uncalibrated rows of NaN, for `fill`."""
        n = len(lognormal)
        knots, scores, slopes = (np.full((n, KNOTS), np.nan) for _ in range(3))
        edges = np.tile([0, KNOTS - 1], (n, 1))
        least_sd, zero_score, negative_width = np.full((3, n), np.nan)
        beyond_edges = (least_sd, zero_score, negative_width)
        return cls(knots, scores, slopes, edges, *beyond_edges, np.zeros(n), lognormal, Rescaling.identity(n))

    def fill(self, rows: Ints, knots: Floats, tails: Floats, densities: Floats) -> None:
        """Store these rows' tables, of which only the knots between their `edges` count.

        `tails` is the probability below each knot or, negated, the probability above it. The slope is
        dz/dy = density / φ(z). Where the density is NaN, the slope comes from the neighbouring knots.
        """
        computed = np.arange(KNOTS) >= self.edges[rows, :1]
        scores = np.where(computed, normal_scores(tails), -np.inf)
        scores = np.maximum.accumulate(scores, axis=1) + 1e-13 * np.arange(KNOTS)  # strictly ascending
        self.knots[rows] = knots
        self.scores[rows] = scores
        with np.errstate(over="ignore", invalid="ignore"):
            self.slopes[rows] = densities * np.exp(0.5 * scores**2 + LOG_ROOT_2PI)
        self._extrapolate(rows)
        lacking = rows[np.isnan(self.slopes[rows]).any(axis=1)]
        if len(lacking):
            slopes = self.slopes[lacking]
            estimated = _slopes_between(self.knots[lacking], self.scores[lacking])
            self.slopes[lacking] = np.where(np.isnan(slopes), estimated, slopes)

    def add_knots(self, rows: Ints, ends: Ints, knots: Floats, scores: Floats, log_densities: Floats) -> None:
        """Put a computed knot beyond each row's lower (0) or upper (1) edge, and extrapolate from there."""
        place = np.clip(self.edges[rows, ends] + 2 * ends - 1, 0, KNOTS - 1)
        self.edges[rows, ends] = place
        self.knots[rows, place] = knots
        self.scores[rows, place] = scores
        self.slopes[rows, place] = np.exp(log_densities + 0.5 * scores**2 + LOG_ROOT_2PI)
        self._extrapolate(rows)

    def _extrapolate(self, rows: Ints) -> None:
        tails = Tails(
            n_rows=len(rows),
            lognormal=self.lognormal[rows],
            least_sd=self.least_sd[rows],
            zero_score=self.zero_score[rows],
            negative_width=self.negative_width[rows],
            edges=self.edges[rows],
            knots=self.knots[rows],
            scores=self.scores[rows],
            slopes=self.slopes[rows],
        )
        tails.run(kernel("nlmeval.prediction.kernels.extrapolation", "extrapolate"))
        self.knots[rows] = tails.knots
        self.scores[rows] = tails.scores
        self.slopes[rows] = tails.slopes

    def _interpolate(self, x: Floats, inverse: bool) -> tuple[Floats, Floats]:
        y = np.empty(x.shape)
        derivative = np.empty(x.shape)
        table = {"knots": self.knots, "scores": self.scores, "slopes": self.slopes}
        sizes = {"n_rows": len(x), "n_columns": x.shape[1]}
        curves = Curves(**table, **sizes, inverse=inverse, x=x, y=y, derivative=derivative, room=lane_array(1))
        curves.run(kernel("nlmeval.prediction.kernels.interpolation", "interpolate"))
        return y, derivative

    def take(self, rows: Ints) -> "Predictive":
        """Keep these rows."""
        arrays = {name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return Predictive(**arrays, rescaling=self.rescaling.take(rows))

    def bounded(self, rows: Bools | bool = True) -> "Predictive":
        """Give the distributions of these rows on condition that the level is bounded, and the others as they are."""
        return replace(self, unbounded=np.where(rows, 0.0, self.unbounded))

    def calibrate(self, values: Floats) -> Floats:
        """Map values of the uncalibrated distribution to the calibrated one."""
        return self.rescaling.forward(values)

    def outcomes_at(self, scores: Floats) -> Floats:
        """Give the values that have these normal scores in the table, on the scale of the knots."""
        scores = np.broadcast_to(scores, (len(self.knots), np.shape(scores)[-1]))
        return self._interpolate(scores, inverse=True)[0]

    @np.errstate(all="ignore")
    def quantile(self, scores: Floats) -> Floats:
        """Give the values that have these normal scores."""
        in_table = among_bounded(scores, self.unbounded[:, None])
        values = self.outcomes_at(in_table)
        if self.unbounded.any():
            values[np.isposinf(in_table)] = np.inf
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
        outcomes, stretch = as_outcomes(values, self.rescaling, self.lognormal)
        scores, slopes = self._interpolate(outcomes, inverse=False)
        unbounded = self.unbounded[:, None]
        log_height = log_bounded(unbounded) - LOG_ROOT_2PI
        return among_all(scores, unbounded), np.log(slopes * stretch) - 0.5 * scores**2 + log_height

    def log_likelihood(self, values: Floats, sides: Sides) -> tuple[Floats, Floats]:
        """Give the normal scores, and the log density or, for a censored value, the log probability of its side."""
        scores, log_density = self.locate(values)
        censored = sides != AT
        log_density[censored] = log_ndtr(sides[censored] * scores[censored])
        return scores, log_density

    def crps(self, values: Floats, scores: Floats, limits: tuple[Floats, Floats] | None = None) -> Floats:
        """Give the continuous ranked probability score, ∫ (F(x) − [x ≥ y])² dx, of values y with these normal scores.

        For the score, see Gneiting and Raftery 2007, JASA 102:359.

        With each row's lower and upper `limits`, the integral runs between those, where a censored level settles it
        too. That is still a proper score (Gneiting and Ranjan 2011, J Bus Econ Stat 29:411). Without an upper limit,
        it is infinite for a distribution with an unbounded share.
        """
        quantiles = self.quantile(_CRPS_SCORES)
        if limits:
            lower, upper = limits
            quantiles = np.clip(quantiles, lower[:, None], upper[:, None])
        result = np.empty(values.shape)
        RankedScores(
            n_rows=len(values),
            n_columns=values.shape[1],
            n_quantiles=len(_CRPS_SCORES),
            grid=_CRPS_SCORES,
            below=ndtr(_CRPS_SCORES),
            below_middles=ndtr(_CRPS_SCORES + _CRPS_STEP / 2),
            quantiles=quantiles,
            values=values,
            scores=scores,
            crps=result,
            at_quantiles=np.empty(len(_CRPS_SCORES)),
            room=lane_array(1),
        ).run(kernel("nlmeval.prediction.kernels.crps", "crps"))
        return result


def normal_scores(tails: Floats) -> Floats:
    """Give the normal scores of probabilities below a value or, negated, above it."""
    return np.asarray(np.copysign(ndtri(np.clip(np.abs(tails), _TINY, 0.5)), -tails))


def as_outcomes(values: Floats, rescaling: Rescaling, lognormal: Bools) -> tuple[Floats, Floats]:
    """Map [row, anything] concentrations to the scale of the uncalibrated model's error, and give the Jacobian."""
    plain, jacobian = rescaling.back(values)
    if not lognormal.any():
        return plain, jacobian
    positive = np.maximum(plain, _TINY)
    logged = lognormal[:, None]
    return np.where(logged, np.log(positive), plain), np.where(logged, jacobian / positive, jacobian)


@np.errstate(all="ignore")
def _slopes_between(knots: Floats, scores: Floats) -> Floats:
    """Estimate each knot's slope from the secants beside it, of values or of logarithms: whichever agree better."""
    choices = []
    for values, stretch in ((knots, 1.0), (np.log(knots), 1 / knots)):
        secants = np.pad(np.diff(scores, axis=1) / np.diff(values, axis=1), ((0, 0), (1, 1)), "edge")
        left, right = secants[:, :-1], secants[:, 1:]
        choices.append((np.sqrt(left * right) * stretch, np.abs(np.log(left / right))))
    return np.where(choices[1][1] < choices[0][1], choices[1][0], choices[0][0])
