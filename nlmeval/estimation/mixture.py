"""Where the draws for a subject's likelihood go: about each posterior mode, and across the prior.

Each part of the mixture is a product of logistic distributions. Their tails are heavier than a posterior's, so the
weights fade smoothly to zero at the faces of the unit cube. That makes the integrand periodic, as a lattice needs.
"""

import math

import numpy as np

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.immutable import immutable
from nlmeval.engine.native.frames import WIDTH, lane_array, whole_blocks
from nlmeval.engine.native.loader import kernel
from nlmeval.estimation.lattice import lattice
from nlmeval.estimation.layout import Drawing

_PRIOR_SHARE = 4  # the prior has one point for this many about a mode
_PRIOR_SCALE = 0.65  # of its logistic distribution, which is then a fifth wider than the prior
_LEAST_CURVATURE = 0.5  # a nearly flat mode must not send draws much further than the prior would
_LEAST_VARIANCE = 1e-14  # below this, an eigenvalue is lost in rounding


@immutable
class Draws:
    """Points u with multipliers, such that Σ multiplier × f(u) estimates ∫ f(u) du / (2π)^(d/2)."""

    points: Floats  # [subject, dimension, draw]
    log_multipliers: Floats  # [subject, draw]
    shares: Floats  # [subject, mode, draw]: how far each draw belongs to each mode

    def take(self, subjects: Ints) -> "Draws":
        """Return the draws of the subjects at these positions."""
        return Draws(self.points[subjects], self.log_multipliers[subjects], self.shares[subjects])


@immutable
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

    @property
    def maps(self) -> Floats:
        """The same by [subject, mode], as affine maps of standard coordinates."""
        return np.concatenate([self.means[..., None], self.axes], axis=3)

    def count(self, points: int) -> int:
        """Count the draws of one replicate that has so many points about each mode."""
        return int(self.means.shape[1] * points + _prior_points(points))

    def draw(self, points: int, shifts: Floats) -> Draws:
        """Draw one replicate after another, each with its `shifts`: [subject, replicate, part, dimension] in (0, 1).

        The parts are combined by the power heuristic (Veach and Guibas, SIGGRAPH 1995): a draw from part k counts
        q_k / Σ q_j², where q is a part's density times its number of points. So the prior's few points matter only
        where no mode reaches, and do not disturb the even spacing elsewhere.
        """
        n_subjects, n_modes, n = self.means.shape
        counts = np.array([*[points] * n_modes, _prior_points(points)])
        of_prior = np.broadcast_to(_PRIOR_SCALE * np.eye(n, 1 + n, 1), (n_subjects, 1, n, 1 + n))
        maps = np.concatenate([self.maps * [1, *[_logistic_scale(n, points)] * n], of_prior], axis=1)
        n_draws = shifts.shape[1] * self.count(points)
        drawing = Drawing(
            n_jobs=n_subjects,
            n=n,
            n_parts=len(counts),
            n_replicates=shifts.shape[1],
            n_blocks=self.count(points) // WIDTH,
            sources=np.repeat(np.arange(len(counts)), counts // WIDTH),
            lattices=np.hstack([lattice(count, n) for count in counts.tolist()]),
            shifts=shifts,
            maps=maps,
            inverse_maps=inverse_maps(maps),
            log_heights=np.log(counts) - np.linalg.slogdet(maps[..., 1:])[1] + n / 2 * np.log(2 * np.pi),
            standard=lane_array(n),
            point=lane_array(n),
            log_densities=lane_array(len(counts)),
            points=np.empty((n_subjects, n, n_draws)),
            log_multipliers=np.empty((n_subjects, n_draws)),
            shares=np.empty((n_subjects, n_modes, n_draws)),
        )
        drawing.run(kernel("nlmeval.estimation.kernels.draws", "draw"))
        return Draws(*(np.asarray(each) for each in (drawing.points, drawing.log_multipliers, drawing.shares)))

    def adapted(self, draws: Draws, weights: Floats) -> "Mixture":
        """Move each part toward the moments of its share of the posterior, as far as so many draws can be trusted."""
        own = weights[:, None] * draws.shares + 1e-300
        own /= own.sum(axis=2, keepdims=True)
        means, covariances = moments(draws.points[:, None], own)

        effective = 1 / (own**2).sum(axis=2)
        trust = (effective / (effective + 2 + means.shape[2] ** 2))[..., None]
        means = trust * means + (1 - trust) * self.means
        covariances = trust[..., None] * covariances + (1 - trust[..., None]) * (self.axes @ self.axes.mT)
        variances, directions = np.linalg.eigh(covariances)
        axes = directions * np.sqrt(np.maximum(variances, _LEAST_VARIANCE))[..., None, :]
        return Mixture(means, axes[..., ::-1])


def moments(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the mean and covariance of [..., dimension, draw] points, whose [..., draw] weights add up to 1."""
    means = points @ weights[..., None]
    centred = points - means
    return means[..., 0], (centred * weights[..., None, :]) @ centred.mT


def inverse_maps(maps: Floats) -> Floats:
    """Invert affine maps, which are stored as [..., dimension, 1 + dimension]: the offset, and then the matrix."""
    matrices = np.linalg.inv(maps[..., 1:])
    return np.concatenate([-matrices @ maps[..., :1], matrices], axis=-1)


def _prior_points(points: int) -> int:
    return WIDTH * whole_blocks(points // _PRIOR_SHARE)


def _logistic_scale(dimensions: int, points: int) -> float:
    """In SDs. About 0.57 is closest to a normal, but with many points to a dimension, a wider part pays.

    The integrand is then smoother. This fits the scales that gave the least error on simulated subjects with 2 to 12
    random effects.
    """
    return 0.55 + 0.28 * math.log2(min(max(points, 32), 512) / 4) / max(dimensions, 2)
