"""Where importance sampling puts its draws: on each mode, around it, and across a widened prior."""

import numpy as np

from nlmeval.base.arrays import Floats, Ints, starts_of
from nlmeval.base.immutable import immutable
from nlmeval.engine.native.frames import WIDTH, lane_array
from nlmeval.engine.native.loader import kernel
from nlmeval.prediction.layout import Draws, Moments
from nlmeval.prediction.points import point_sets

# How much wider each part of the mixture is, and its share of the draws. The prior's part bounds the weights.
_PRIOR = (0.5, 0.25)
_ABOUT_A_MODE = ((0.15, 0.5), (0.4, 0.25))
_FAR_MODE = 3.0  # in prior SDs: further out, draws about zero seldom reach a mode, so the prior's part moves to it
_LEAST_CURVATURE = 0.5  # a nearly flat mode must not send the draws further than the widened prior does


@immutable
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

    def draw(self, count: int, seed: int, subjects: Ints, n_sets: int) -> Draws:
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
        best = self.means[:, :1]
        prior_centre = best * np.clip(np.linalg.norm(best, axis=2, keepdims=True) - _FAR_MODE, 0, 1)
        point_set = subjects % n_sets
        result = Draws(
            n_jobs=n_jobs,
            n=n,
            n_parts=len(shares),
            part_starts=starts_of(blocks),
            means=np.concatenate([prior_centre, self.means.repeat(2, axis=1)], axis=1),
            factors=factors,
            log_heights=np.log(shares) - np.log(np.einsum("jpdd->jpd", factors)).sum(axis=2),
            normals=point_sets(n, tuple(blocks.tolist()), seed, n_sets).including(point_set),
            point_set=point_set,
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
            mean, covariance = moments(draws, own, np.arange(len(own)))
            effective = 1 / (own * own).sum(axis=1)
            trust = effective / (effective + 2 + draws.shape[1] ** 2)
            means[:, mode] += trust[:, None] * (mean - means[:, mode])
            covariances[:, mode] += trust[:, None, None] * (covariance - covariances[:, mode])
        return Proposal(means, covariances)


def moments(draws: Floats, weights: Floats, solve: Ints) -> tuple[Floats, Floats]:
    """Give each job's mean and covariance, from weights that add up to 1 and its solve's [dimension, draw] draws."""
    n_jobs, n = len(weights), draws.shape[1]
    result = Moments(
        n_jobs=n_jobs,
        n=n,
        n_blocks=weights.shape[1] // WIDTH,
        solve=solve,
        draws=draws,
        weights=weights,
        means=np.empty((n_jobs, n)),
        covariances=np.empty((n_jobs, n, n)),
    )
    result.run(kernel("nlmeval.prediction.kernels.weights", "moments"))
    return result.means, result.covariances
