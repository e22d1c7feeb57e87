"""Where the draws for a subject's likelihood go: about each posterior mode, and across the prior.

Each part of the mixture is a product of logistic distributions. Their tails are heavier than a posterior's, so the
weights fade smoothly to zero at the faces of the unit cube. That makes the integrand periodic, as a lattice needs.
"""

from dataclasses import dataclass

import numpy as np

from nlmeval.base.arrays import Floats, Ints
from nlmeval.estimation.lattice import lattice

_PRIOR_SHARE = 4  # the prior has one point for this many about a mode
_PRIOR_SCALE = 0.65  # of its logistic distribution, which is then a fifth wider than the prior
_LEAST_CURVATURE = 0.5  # a nearly flat mode must not send draws much further than the prior would
_LEAST_VARIANCE = 1e-14  # below this, an eigenvalue is lost in rounding


@dataclass(frozen=True)
class Draws:
    """Points u with multipliers, such that Σ multiplier × f(u) estimates ∫ f(u) du / (2π)^(d/2)."""

    points: Floats  # [subject, dimension, draw]
    log_multipliers: Floats  # [subject, draw]
    shares: Floats  # [subject, mode, draw]: how far each draw belongs to each mode


@dataclass(frozen=True)
class Mixture:
    """The parts about the modes, for subjects that have as many modes and dimensions as each other."""

    means: Floats  # [subject, mode, dimension]
    axes: Floats  # [subject, mode, dimension, axis]: the principal axes, each one SD long, the longest first

    @classmethod
    def about_modes(cls, modes: Floats, curvatures: Floats) -> "Mixture":
        """Build the mixture whose covariances are the inverses of these curvatures."""
        sizes, directions = np.linalg.eigh(curvatures)
        return cls(modes, directions / np.sqrt(np.maximum(sizes, _LEAST_CURVATURE))[..., None, :])

    def take(self, subjects: Ints) -> "Mixture":
        """Return the mixture of the subjects at these positions."""
        return Mixture(self.means[subjects], self.axes[subjects])

    def count(self, points: int) -> int:
        """Count the draws of one replicate that has so many points about each mode."""
        return int(self.means.shape[1] * points + points // _PRIOR_SHARE)

    @np.errstate(over="ignore", divide="ignore")
    def draw(self, points: int, shifts: Floats) -> Draws:
        """Draw one replicate after another, each with its `shifts`: [subject, replicate, part, dimension] in (0, 1).

        The parts are combined by the power heuristic (Veach and Guibas, SIGGRAPH 1995): a draw from part k counts
        q_k / Σ q_j², where q is a part's density times its number of points. So the prior's few points matter only
        where no mode reaches, and do not disturb the even spacing elsewhere.
        """
        n_subjects, n_modes, n = self.means.shape
        counts = [*[points] * n_modes, points // _PRIOR_SHARE]
        means = np.concatenate([self.means, np.zeros((n_subjects, 1, n))], axis=1)[..., None]
        prior_axes = np.broadcast_to(_PRIOR_SCALE * np.eye(n), (n_subjects, 1, n, n))
        axes = np.concatenate([_logistic_scale(n) * self.axes, prior_axes], axis=1)

        parts = []
        for part, count in enumerate(counts):
            uniform = lattice(count, n)[:, None, :] + shifts[:, :, part].mT[..., None]
            uniform -= uniform >= 1
            logistic = np.log(uniform / (1 - uniform)).reshape(n_subjects, n, shifts.shape[1] * count)
            drawn = means[:, part] + axes[:, part] @ logistic
            parts.append(drawn.reshape(uniform.shape))
        source = np.tile(np.repeat(np.arange(len(counts)), counts), shifts.shape[1])
        draws = np.concatenate(parts, axis=3).reshape(n_subjects, n, len(source))

        # The logistic density is 1 / (4 cosh²(x / 2)).
        halves = (0.5 * np.linalg.inv(axes)) @ (draws[:, None] - means)
        log_heights = np.log(counts) - np.linalg.slogdet(axes)[1] + n * np.log(np.sqrt(2 * np.pi) / 4)
        log_densities = log_heights[..., None] - 2 * np.log(np.cosh(halves, out=halves).prod(axis=2))
        highest = log_densities.max(axis=1)
        squares = np.exp(np.maximum(2 * (log_densities - highest[:, None]), -500))
        own = log_densities[:, source, np.arange(len(source))]
        log_multipliers = own - 2 * highest - np.log(squares.sum(axis=1))
        return Draws(draws, log_multipliers, squares[:, :-1] / squares[:, :-1].sum(axis=1, keepdims=True))

    def adapted(self, draws: Draws, weights: Floats) -> "Mixture":
        """Move each part toward the moments of its share of the posterior, as far as so many draws can be trusted."""
        own = weights[:, None] * draws.shares + 1e-300
        own /= own.sum(axis=2, keepdims=True)
        means = own @ draws.points.mT
        centred = draws.points[:, None] - means[..., None]
        covariances = (centred * own[:, :, None]) @ centred.mT

        effective = 1 / (own**2).sum(axis=2)
        trust = (effective / (effective + 2 + means.shape[2] ** 2))[..., None]
        means = trust * means + (1 - trust) * self.means
        covariances = trust[..., None] * covariances + (1 - trust[..., None]) * (self.axes @ self.axes.mT)
        variances, directions = np.linalg.eigh(covariances)
        axes = directions * np.sqrt(np.maximum(variances, _LEAST_VARIANCE))[..., None, :]
        return Mixture(means, axes[..., ::-1])


def _logistic_scale(dimensions: int) -> float:
    """In SDs. About 0.57 is closest to a normal, but in few dimensions a wider part pays: the integrand is smoother.

    This fits the scales that gave the least error on simulated subjects with 2, 3, 4 and 12 random effects.
    """
    return 0.55 + 1.4 / max(dimensions, 2)
