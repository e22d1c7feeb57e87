"""Where importance sampling puts its draws: on each mode, around it, and across a widened prior."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from nlmeval.base.arrays import Floats, Ints, starts_of
from nlmeval.engine.native.frames import WIDTH, lane_array
from nlmeval.engine.native.loader import cached, kernel
from nlmeval.prediction.layout import Draws

# Each lane holds an eighth of a Sobol sequence, even in itself, and their disagreement measures the error.
EIGHTHS = WIDTH
_BITS = 30  # of each Sobol coordinate, as in SciPy's default
# How much wider each part of the mixture is, and its share of the draws. The prior's part bounds the weights.
_PRIOR = (0.5, 0.25)
_ABOUT_A_MODE = ((0.15, 0.5), (0.4, 0.25))
_LEAST_CURVATURE = 0.5  # a nearly flat mode must not send the draws further than the widened prior does


def _sobol_points(dimensions: int, count: int, stream: int) -> NDArray[np.uint32]:
    """Give scrambled Sobol points as [dimension, point, eighth], cached because scipy.stats is slow to import."""

    def generate() -> bytes:
        from scipy.stats import qmc

        points = qmc.Sobol(dimensions, bits=_BITS, rng=stream).random(EIGHTHS * count)
        return np.array(points.reshape(EIGHTHS, count, dimensions).T * 2**_BITS, "<u4").tobytes()

    points = cached(f"Sobol {dimensions} {count} {stream} {EIGHTHS} {_BITS}", generate)
    return np.frombuffer(points, "<u4").reshape(dimensions, count, EIGHTHS)


@lru_cache(maxsize=32)
def _normal_points(dimensions: int, counts: tuple[int, ...], seed: int) -> Floats:
    """Give standard normal [dimension, draw] points: a digitally shifted Sobol sequence for each count of blocks.

    Every job uses the same points, so no forecast depends on an ID or on other subjects.
    """
    rng = np.random.default_rng(seed)
    parts = []
    for stream, count in enumerate(counts):
        shifts = rng.integers(2**_BITS, size=(dimensions, 1, 1), dtype=np.uint32)
        parts.append(_sobol_points(dimensions, count, stream) ^ shifts)
    cells = np.concatenate(parts, axis=1).reshape(dimensions, -1)
    return np.asarray(ndtri((cells + 0.5) / 2**_BITS))


@dataclass(frozen=True)
class Proposal:
    """For each job, a normal distribution at each of its modes.

    The draws come from a defensive mixture of these and the prior (Hesterberg 1995, Technometrics 37:185).
    """

    means: Floats  # [job, mode, dimension]
    covariances: Floats  # [job, mode, dimension, dimension]

    @classmethod
    def about(cls, modes: Floats, curvatures: Floats) -> "Proposal":
        """Start from the normal approximation at each mode, whose covariance is the inverse of the curvature."""
        sizes, axes = np.linalg.eigh(curvatures)
        scaled_axes = axes / np.clip(sizes, _LEAST_CURVATURE, 1e12)[..., None, :]
        return cls(modes, scaled_axes @ np.swapaxes(axes, -1, -2))

    def take(self, jobs: Ints) -> "Proposal":
        """Keep these jobs."""
        return Proposal(self.means[jobs], self.covariances[jobs])

    def draw(self, count: int, seed: int) -> Draws:
        """Make `count` draws for each job, with the log ratio of prior to proposal density at each."""
        n_jobs, n_modes, n = self.means.shape
        # In many dimensions a little widening already covers the tails, and more wastes draws.
        reach = min(1.0, (3 / n) ** 0.5)
        widenings = 1 + reach * np.array([_PRIOR[0], *[widening for widening, _ in _ABOUT_A_MODE] * n_modes])
        shares = np.array([_PRIOR[1], *[share / n_modes for _, share in _ABOUT_A_MODE] * n_modes])
        prior = np.broadcast_to(np.eye(n), (n_jobs, 1, n, n))
        factors = np.concatenate([prior, np.linalg.cholesky(self.covariances).repeat(2, axis=1)], axis=1)
        factors *= widenings[:, None, None]
        blocks = np.rint(shares * count / WIDTH).astype(np.int64)
        result = Draws(
            n_jobs=n_jobs,
            n=n,
            n_parts=len(shares),
            part_starts=starts_of(blocks),
            means=np.concatenate([np.zeros((n_jobs, 1, n)), self.means.repeat(2, axis=1)], axis=1),
            factors=factors,
            log_heights=np.log(shares) - np.log(np.einsum("jpdd->jpd", factors)).sum(axis=2),
            normals=_normal_points(n, tuple(blocks.tolist()), seed),
            standard=lane_array(n),
            logs=lane_array(len(shares)),
            draws=np.empty((n_jobs, n, count)),
            log_ratios=np.empty((n_jobs, count)),
            first_mode_shares=np.empty((n_jobs, count)),
        )
        result.run(kernel("nlmeval.prediction.kernels.sampling", "draw"))
        return result

    def adapted(self, draws: Floats, weights: Floats, first_shares: Floats) -> "Proposal":
        """Move each mode's distribution towards the moments of its share of the weighted draws.

        It moves the fraction m / (m + 2 + d²) of the way, for an effective sample size m = 1 / Σw² in d dimensions,
        since a covariance from few draws cannot be trusted.
        """
        means = self.means.copy()
        covariances = self.covariances.copy()
        for mode, share in enumerate((first_shares, 1 - first_shares)[: means.shape[1]]):
            own = weights * share + 1e-300
            own /= own.sum(axis=1, keepdims=True)
            mean, covariance = moments(draws, own)
            effective = 1 / (own * own).sum(axis=1)
            trust = effective / (effective + 2 + draws.shape[1] ** 2)
            means[:, mode] += trust[:, None] * (mean - means[:, mode])
            covariances[:, mode] += trust[:, None, None] * (covariance - covariances[:, mode])
        return Proposal(means, covariances)


def moments(draws: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Give each job's weighted mean and covariance, from [job, dimension, draw] draws and weights that add up to 1."""
    mean = draws @ weights[:, :, None]
    centred = draws - mean
    return mean[:, :, 0], (centred * weights[:, None, :]) @ centred.transpose(0, 2, 1)


def standard_error(by_lane: Floats, dimensions: int) -> Floats:
    """Estimate the standard error of each row's sum from its eight parts.

    For independent parts it would be their SD times √8. A whole Sobol sequence is more even than that, the more so
    in few dimensions; benchmarks/integration_accuracy.py checks the exponent that allows for it.
    """
    return np.asarray(by_lane.std(axis=1, ddof=1) * EIGHTHS ** (0.5 - 1 / (dimensions + 0.25)))
