"""Integrals over a posterior or the prior, by importance sampling that measures its own error."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, batches, owners
from nlmeval.engine.core import Engine, Solution
from nlmeval.engine.jobs import Jobs
from nlmeval.engine.native.frames import WIDTH
from nlmeval.engine.native.loader import kernel
from nlmeval.prediction.layout import Summaries
from nlmeval.prediction.modes import Modes
from nlmeval.prediction.predictive import Predictive, tabulate
from nlmeval.prediction.proposal import EIGHTHS, Proposal, moments, standard_error
from nlmeval.prediction.simulation import measure, stream

# Draws, and the relative error that a row must meet. Each round's draws also place the next round's.
ROUNDS = ((1024, 0.002), (4096, 0.0025), (16384, 0.005), (65536, np.inf))
_PILOT_DRAWS = 256
UNSTABLE_ERROR = 0.02
_IGNORABLE_WEIGHT = 1e-3  # on draws for which the model has no solution
_RIVAL_MODE = 12.0  # a mode this much higher in F holds no weight worth drawing for
_NUMBERS_AT_ONCE = 2_000_000
ROW_VALUES = ("latent_mean", "latent_median", "measured_mean", "mc_error", "latent_lower", "latent_upper", "eta_mean")


@dataclass(frozen=True)
class Integrals:
    """Filled batch by batch; NaN stays where an integral is not finite."""

    rows: dict[str, Floats]  # ROW_VALUES
    unstable: Bools
    predictive: Predictive
    samples: np.ndarray[tuple[int, ...], np.dtype[np.float32]]  # [row, replicate]: joint within a job
    log_evidence: Floats  # [job], without the 2π constant
    effect_means: Floats  # end to end, as the jobs' coordinates
    effect_sds: Floats

    @classmethod
    def blank(cls, engine: Engine, jobs: Jobs, replicates: int) -> "Integrals":
        n = len(jobs.wanted)
        means, sds = np.full((2, jobs.dimensions.sum()), np.nan)
        return cls(
            {name: np.full(n, np.nan) for name in ROW_VALUES},
            np.zeros(n, np.bool_),
            Predictive.blank(engine.lognormal[jobs.wanted]),
            np.full((n, replicates), np.nan, np.float32),
            np.full(len(jobs), np.nan),
            means,
            sds,
        )


class _Weighted(NamedTuple):
    draws: Floats
    weights: Floats
    first_mode_shares: Floats
    log_evidence: Floats
    solution: Solution


@dataclass(frozen=True)
class Integrator:
    engine: Engine
    jobs: Jobs
    out: Integrals
    seed: int
    level: float

    def integrate(self, batch: Ints, modes: Modes) -> None:
        rival = modes.values[:, 1] < modes.values[:, 0] + _RIVAL_MODE
        for n_modes, chosen in ((1, modes.found & ~rival), (2, rival)):
            if chosen.any():
                # A nearly flat mode must not send the draws further than the prior could.
                sizes, axes = np.linalg.eigh(modes.curvatures[chosen, :n_modes])
                covariances = (axes / np.clip(sizes, 0.5, 1e12)[..., None, :]) @ np.swapaxes(axes, -1, -2)
                proposal, jobs = Proposal(modes.points[chosen, :n_modes], covariances), self.jobs.take(batch[chosen])
                if len(informed := np.flatnonzero(np.diff(jobs.used_starts))):
                    pilot = proposal.take(informed)
                    pilot = pilot.adapted(*self._weigh(jobs.take(informed), pilot, _PILOT_DRAWS)[:3])
                    proposal.means[informed], proposal.covariances[informed] = pilot.means, pilot.covariances
                self._refine(batch[chosen], proposal, 0, np.ones(len(jobs.wanted), np.bool_))

    @np.errstate(all="ignore")
    def _weigh(self, jobs: Jobs, proposal: Proposal, count: int) -> _Weighted:
        if jobs.dimensions[0] == 0:
            draws, log_weights, shares = np.zeros((len(jobs), 0, WIDTH)), *np.zeros((2, len(jobs), WIDTH))
        else:
            drawn = proposal.draw(count, self.seed)
            draws, log_weights, shares = (
                np.asarray(each) for each in (drawn.draws, drawn.log_ratios, drawn.first_mode_shares)
            )
        solution = self.engine.run(jobs, draws, many=True)
        log_weights -= 0.5 * solution.deviance
        highest = np.maximum(log_weights.max(axis=1, keepdims=True), -1e300)
        weights = np.exp(np.maximum(log_weights - highest, -70.0, out=log_weights), out=log_weights)
        weights[weights < 1e-30] = 0.0
        total = weights.sum(axis=1, keepdims=True)
        weights /= np.maximum(total, 1.0)
        return _Weighted(draws, weights, shares, (highest + np.log(total / draws.shape[2]))[:, 0], solution)

    def _refine(self, batch: Ints, proposal: Proposal, round_: int, waiting: Bools) -> None:
        jobs, (count, goal) = self.jobs.take(batch), ROUNDS[round_]
        draws, weights, shares, self.out.log_evidence[batch], solution = self._weigh(jobs, proposal, count)
        mean, covariance = moments(draws, weights)
        loadings = self.engine.effects.loadings(self.engine.data.subject[jobs.first], draws.shape[1])
        where = self.jobs.coordinates(batch)
        self.out.effect_means[where] = (loadings @ mean[:, :, None])[:, :, 0]
        self.out.effect_sds[where] = np.sqrt(((loadings @ covariance) * loadings).sum(axis=2))

        job, rows = owners(jobs.wanted_starts), self.jobs.rows(batch)
        imprecise = standard_error(weights.reshape(len(jobs), -1, EIGHTHS).sum(axis=1), draws.shape[1]) > 10 * goal
        if waiting.any():
            if self.out.samples.shape[1]:
                self._sample(batch, weights, job, solution)
            self.out.rows["eta_mean"][rows[waiting]] = self.engine.run(jobs, mean[:, :, None]).mean[waiting, 0]
            waiting = self._summarise(rows, jobs, weights, solution, waiting & ~imprecise[job], goal) | (
                waiting & imprecise[job]
            )
        again = np.union1d(job[waiting], np.flatnonzero(imprecise & (np.diff(jobs.wanted_starts) == 0)))
        if len(again) and round_ + 1 < len(ROUNDS):
            proposal = proposal.take(again).adapted(draws[again], weights[again], shares[again])
            sizes = (3 * np.diff(jobs.wanted_starts) + 3 * jobs.dimensions + 8)[again] * ROUNDS[round_ + 1][0]
            for part in batches(sizes, _NUMBERS_AT_ONCE):
                self._refine(batch[again[part]], proposal.take(part), round_ + 1, waiting[jobs.rows(again[part])])

    @np.errstate(all="ignore")
    def _summarise(
        self, rows: Ints, jobs: Jobs, weights: Floats, solution: Solution, wanted: Bools, goal: float
    ) -> Bools:
        """Store the wanted rows whose error meets the goal; give those that need more draws. Uses up `solution`."""
        lognormal, tail = self.out.predictive.lognormal[rows], (1 - self.level) / 2
        probabilities = np.array([0.5, tail, 1 - tail] if self.engine.window[1] > self.engine.window[0] else [0.5])
        s = Summaries(
            n_rows=len(rows),
            n_blocks=weights.shape[1] // WIDTH,
            n_quantiles=len(probabilities),
            probabilities=probabilities,
            job=owners(jobs.wanted_starts),
            lognormal=lognormal,
            job_weights=weights,
            weights=np.empty_like(solution.mean),
            means=solution.mean,
            sds=solution.sd,
            lane_errors=np.empty((len(rows), EIGHTHS)),
            quantiles=np.empty((len(rows), len(probabilities))),
            **{
                name: np.empty(len(rows))
                for name in ("kept", "latent_mean", "measured_mean", "mean_sd", "centre", "spread")
            },
        )
        s.run(kernel("nlmeval.prediction.kernels.sampling", "summarise"))
        mc_error = standard_error(np.asarray(s.lane_errors), int(jobs.dimensions[0]))
        # Far below the assay's noise, more relative precision is of no use.
        error = mc_error / np.maximum(np.abs(s.latent_mean), np.where(lognormal, 1e-300, 0.1 * s.mean_sd + 1e-300))
        wanted = wanted & (s.kept > 1 - _IGNORABLE_WEIGHT)
        done = wanted & (error <= goal)
        found = {"latent_mean": s.latent_mean, "measured_mean": s.measured_mean, "mc_error": mc_error}
        found |= zip(("latent_median", "latent_lower", "latent_upper"), s.quantiles.T, strict=False)
        for name, values in found.items():
            self.out.rows[name][rows[done]] = values[done]
        self.out.unstable[rows[done]] = error[done] > UNSTABLE_ERROR
        self.out.predictive.fill(rows[done], *tabulate(s, done))
        return wanted & (error > goal)

    def _sample(self, batch: Ints, weights: Floats, job: Ints, solution: Solution) -> None:
        rows, (n_jobs, count) = self.jobs.rows(batch), weights.shape
        rng = stream(self.seed, "resampling", int(batch[0]), count)
        offsets = np.arange(n_jobs)[:, None]
        ladder = np.minimum(np.cumsum(weights, axis=1), 1.0) + offsets
        chosen = np.searchsorted(ladder.ravel(), rng.random((n_jobs, self.out.samples.shape[1])) + offsets)
        chosen = np.clip(chosen - offsets * count, 0, count - 1)[job]
        mean, sd = (np.take_along_axis(values, chosen, axis=1) for values in (solution.mean, solution.sd))
        with np.errstate(over="ignore"):
            self.out.samples[rows] = measure(mean, sd, self.out.predictive.lognormal[rows], rng)
