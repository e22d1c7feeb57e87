"""Moving a subject's draws with its posterior, when the parameters change.

Rich data pin a subject's own parameters down, so draws that stay put miss the posterior as soon as a typical value
moves. Here they follow it by an affine map, found from the model linearised across the posterior. Any such map leaves
the integral unbiased, once its Jacobian is counted. This one is exact for a linear model with normal errors, and near
enough for others that differences between parameter sets are precise.

With u = c + S z, let J hold the levels' slopes in z and r their residuals, both in SDs. The linearised posterior has
the curvature H = SᵀS + JᵀJ and the mode m = H⁻¹ (Jᵀr − Sᵀc). A draw z₀, made when these were S₀, J₀ and m₀, moves to
z = m + H⁻¹ (SᵀS₀ + JᵀJ₀) (z₀ − m₀). About the mode, that keeps both its u and its predictions as they were, in the
sense of least squares.
"""

from typing import Any

import numpy as np

from nlmeval.base.arrays import Floats, owners
from nlmeval.engine.core import FOR_MANY_DRAWS, Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.engine.native.frames import WIDTH, lane_array, whole_blocks
from nlmeval.engine.native.loader import kernel
from nlmeval.estimation.layout import Following
from nlmeval.estimation.mixture import inverse_maps

# A level near zero makes a cliff in the likelihood where a lag passes its time, and a draw that crossed it would
# swamp a score. So each dose's lag is held in place, as if it had been measured with this SD on the log scale.
_LAG_SD = 0.005
_MOST_MORE_STEPS = 3
_KERNELS = "nlmeval.estimation.kernels.transport"


def has_lag(engine: Engine) -> bool:
    """Say whether any dose can have a lag."""
    return any(dosing.lag for dosing in engine.model.spec.dosing.values())


def guiding_jobs(engine: Engine) -> Jobs:
    """Return each subject's job for a `Transport`: it wants the levels, and the doses too if any can have a lag."""
    return engine.subject_jobs(wanted=engine.data.is_level | (engine.data.is_dose & has_lag(engine)))


class Transport:
    """The maps for subjects that all have levels, and as many dimensions as each other."""

    @np.errstate(all="ignore")
    def __init__(self, engine: Engine, jobs: Jobs, posterior: Floats, origin: Floats) -> None:
        """`jobs` come from `guiding_jobs`. `posterior` holds each one's c and S at the parameters `origin`."""
        self._engine = engine
        self._jobs = jobs
        self._posterior = posterior
        self._to_z = inverse_maps(posterior)
        is_lag = engine.data.is_dose[jobs.wanted]
        self._logged = (engine.lognormal[jobs.wanted] | is_lag).astype(np.int64)
        self._fixed_sds = _LAG_SD * is_lag
        lines = self._run("linearise", origin[None]).lines
        locations, sds, slopes = lines[:, 0], lines[:, 1], lines[:, 2:]

        levels = engine.data.level[jobs.wanted]
        outcomes = np.where(self._logged, np.log(levels), levels)
        # A censored level holds its prediction in place, unless that is well beyond the limit.
        censored = engine.data.censored[jobs.wanted]
        room = engine.data.censoring[jobs.wanted] * (outcomes - locations) / sds
        self._outcomes = np.where(censored | is_lag, locations, outcomes)
        standardised = np.column_stack([self._outcomes - locations, slopes]) / sds[:, None]
        usable = np.isfinite(standardised.sum(axis=1) + sds)
        standardised[~usable] = 0.0
        weights = np.where(usable, np.where(censored, (1 + np.exp(room)) ** -0.5, 1.0), 0.0)
        # The lags alone go first, so that the levels are then linearised on the same side of each cliff as before.
        stages = [weights * is_lag, weights] if is_lag.any() else [weights]
        self._weights = np.column_stack(stages)
        targets = [self._targets(stage[:, None] * standardised) for stage in stages]
        self._row_targets, self._prior_targets = (np.stack(each, axis=1) for each in zip(*targets, strict=True))

    @np.errstate(all="ignore")
    def to(self, parameter_sets: Floats, far: bool = False) -> Floats:
        """Return, by [set, subject], the map that takes the draws to where those parameters need them.

        It is smooth in the parameters unless they may be `far` off, when it goes on while its steps are long.
        """
        n_stages = self._weights.shape[1]
        frames = self._run(
            "follow",
            parameter_sets,
            n_stages=n_stages,
            most_steps=n_stages + (_MOST_MORE_STEPS if far else 0),
            outcomes=self._outcomes,
            weights=self._weights,
            row_targets=self._row_targets,
            prior_targets=self._prior_targets,
        ).frames
        maps = frames[..., 1:] @ self._to_z
        maps[..., 0] += frames[..., 0]
        return maps

    def _targets(self, rows: Floats) -> tuple[Floats, Floats]:
        """From rows of r₀ and then J₀, give J₀ (z₀ − m₀) and S₀ (z₀ − m₀) as maps of z₀."""
        centre, axes = self._posterior[..., :1], self._posterior[..., 1:]
        slopes = rows[:, 1:]
        sums = np.add.reduceat(slopes[:, :, None] * rows[:, None, :], self._jobs.wanted_starts[:-1])
        sums += axes.mT @ np.concatenate([-centre, axes], axis=2)
        mode = np.linalg.solve(sums[..., 1:], sums[..., :1])
        at_mode = (slopes * mode[owners(self._jobs.wanted_starts), :, 0]).sum(axis=1)
        return np.column_stack([-at_mode, slopes]), np.concatenate([-axes @ mode, axes], axis=2)

    def _run(self, name: str, parameter_sets: Floats, **fields: Any) -> Following:
        jobs = self._jobs
        n = self._posterior.shape[1]
        blocks = whole_blocks(2 * n)
        most_rows = int(np.diff(jobs.wanted_starts).max())
        following = Following(
            solver=self._engine.solver(FOR_MANY_DRAWS),
            jobs=self._engine.job_list(jobs, parameter_sets),
            n_sets=len(parameter_sets),
            set_size=parameter_sets.shape[1],
            n=n,
            frames=np.tile(self._posterior, (len(parameter_sets), 1, 1, 1)),
            logged=self._logged,
            fixed_sds=self._fixed_sds,
            n_blocks=blocks,
            probes=np.eye(n, blocks * WIDTH) - np.eye(n, blocks * WIDTH, n),
            lines=np.empty((len(jobs.wanted), 2 + n)),
            locations=lane_array(most_rows * blocks),
            sds=lane_array(most_rows * blocks),
            **{field: np.zeros(n * (n + 1)) for field in ("curvature", "factor", "sums", "step")},
            **fields,
        )
        following.run(kernel(_KERNELS, name))
        return following
