"""Where importance sampling puts its draws: on each mode, around it, and across a widened prior."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from nlmeval.base.arrays import Floats, Ints

SCRAMBLES = 8  # independent sequences, whose disagreement is the Monte Carlo error; draw i is from number i % 8


@lru_cache(maxsize=64)
def _normal_points(dimensions: int, count: int, seed: int, stream: int) -> Floats:
    """[dimension, draw]. Every job uses the same points, so no forecast depends on an ID or on other subjects."""
    from scipy.stats import qmc

    sequences = [
        qmc.Sobol(dimensions, rng=np.random.default_rng([seed, stream, scramble])).random(count // SCRAMBLES)
        for scramble in range(SCRAMBLES)
    ]
    return np.ascontiguousarray(ndtri(np.stack(sequences, axis=1).reshape(count, dimensions) + 2.0**-31).T)


@dataclass(frozen=True)
class Proposal:
    means: Floats  # [job, mode, dimension]
    covariances: Floats  # [job, mode, dimension, dimension]

    def take(self, jobs: Ints) -> "Proposal":
        return Proposal(self.means[jobs], self.covariances[jobs])

    def draw(self, count: int, seed: int) -> tuple[Floats, Floats, Floats]:
        """Draws [job, dimension, draw], the log of prior over proposal, and each mode's share of the density."""
        n_jobs, n_modes, n = self.means.shape
        # In many dimensions a little widening already covers the tails, and more wastes draws.
        reach = min(1.0, (3 / n) ** 0.5)
        factors = np.linalg.cholesky(self.covariances)
        parts = [(np.zeros((n_jobs, n)), np.broadcast_to((1 + 0.6 * reach) * np.eye(n), (n_jobs, n, n)), count // 4)]
        for mode in range(n_modes):
            for widening, share in ((1 + 0.1 * reach, 2), (1 + 0.7 * reach, 4)):
                parts.append((self.means[:, mode], widening * factors[:, mode], count // share // n_modes))
        draws = np.concatenate(
            [
                mean[:, :, None] + factor @ _normal_points(n, size, seed, stream)
                for stream, (mean, factor, size) in enumerate(parts)
            ],
            axis=2,
        )
        squares = np.einsum("jdn,jdn->jn", draws, draws)
        logs = np.empty((len(parts), n_jobs, count))
        for position, (mean, factor, size) in enumerate(parts):
            standard = np.linalg.inv(factor) @ (draws - mean[:, :, None])
            height = np.log(size / count) - np.log(np.einsum("jdd->jd", factor)).sum(axis=1)
            logs[position] = height[:, None] - 0.5 * np.einsum("jdn,jdn->jn", standard, standard)
        highest = logs.max(axis=0)
        densities = np.exp(np.maximum(logs - highest, -200.0))
        by_mode = densities[1::2] + densities[2::2]
        return draws, -0.5 * squares - highest - np.log(densities.sum(axis=0)), by_mode / by_mode.sum(axis=0)

    def adapted(self, draws: Floats, weights: Floats, shares: Floats) -> "Proposal":
        """Match each mode to the moments of its share of the weight, as far as so many draws can be trusted."""
        means, covariances = self.means.copy(), self.covariances.copy()
        for mode, share in enumerate(shares):
            own = weights * share + 1e-300
            own /= own.sum(axis=1, keepdims=True)
            mean, covariance = moments(draws, own)
            effective = 1 / (own * own).sum(axis=1)
            trust = effective / (effective + 2 + draws.shape[1] ** 2)
            means[:, mode] += trust[:, None] * (mean - means[:, mode])
            covariances[:, mode] += trust[:, None, None] * (covariance - covariances[:, mode])
        return Proposal(means, covariances)


def moments(draws: Floats, weights: Floats) -> tuple[Floats, Floats]:
    mean = draws @ weights[:, :, None]
    centred = draws - mean
    return mean[:, :, 0], (centred * weights[:, None, :]) @ centred.transpose(0, 2, 1)
