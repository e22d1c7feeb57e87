"""Integrals over a posterior or the prior, by importance sampling that measures its own error."""

from dataclasses import dataclass

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, batches, owners
from nlmeval.engine.bound import Engine, Solution
from nlmeval.engine.jobs import Jobs
from nlmeval.engine.native.frames import WIDTH
from nlmeval.prediction.modes import Modes
from nlmeval.prediction.predictive import Predictive, tabulate
from nlmeval.prediction.proposal import SCRAMBLES, Proposal, moments
from nlmeval.prediction.simulation import measure, stream

PILOT_DRAWS = 256
# A row is taken from the first round whose relative error meets the goal.
ROUNDS = ((1024, 0.0015), (4096, 0.0025), (16384, 0.005), (65536, np.inf))
UNSTABLE_ERROR = 0.02
_IGNORABLE_WEIGHT = 1e-3  # on draws for which the model has no solution
_RIVAL_MODE = 12.0  # a mode this much higher in F holds no weight worth drawing for
_DRAWS_AT_ONCE = 4_000_000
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
                self._refine(batch[chosen], Proposal(modes.points[chosen, :n_modes], covariances), 0, None)

    @np.errstate(all="ignore")
    def _weigh(self, jobs: Jobs, proposal: Proposal, count: int) -> tuple[Floats, Floats, Floats, Solution, Proposal]:
        """Draws, their weights, the log evidence, the solution, and a better proposal."""
        if jobs.dimensions[0] == 0:
            draws, log_ratio, shares = np.zeros((len(jobs), 0, WIDTH)), np.zeros(1), np.zeros(0)
        else:
            draws, log_ratio, shares = proposal.draw(count, self.seed)
        solution = self.engine.run(jobs, draws, many=True)
        log_weights = log_ratio - 0.5 * solution.deviance
        highest = log_weights.max(axis=1, keepdims=True)
        weights = np.nan_to_num(np.exp(log_weights - highest))
        weights[weights < 1e-30] = 0.0
        total = weights.sum(axis=1, keepdims=True)
        weights /= np.maximum(total, 1.0)
        log_evidence = (highest + np.log(total / draws.shape[2]))[:, 0]
        return draws, weights, log_evidence, solution, proposal.adapted(draws, weights, shares)

    def _refine(self, batch: Ints, proposal: Proposal, round_: int, waiting: Bools | None) -> None:
        jobs, (count, goal) = self.jobs.take(batch), ROUNDS[round_]
        if jobs.dimensions[0] == 1 and round_ == 0:
            count *= 4  # in one dimension, that buys eight times the precision
        if waiting is None:
            proposal, waiting = self._weigh(jobs, proposal, PILOT_DRAWS)[-1], np.ones(len(jobs.wanted), np.bool_)
        draws, weights, self.out.log_evidence[batch], solution, proposal = self._weigh(jobs, proposal, count)
        mean, covariance = moments(draws, weights)
        loadings = self.engine.effects.loadings(self.engine.data.subject[jobs.first], draws.shape[1])
        where = self.jobs.coordinates(batch)
        self.out.effect_means[where] = (loadings @ mean[:, :, None])[:, :, 0]
        self.out.effect_sds[where] = np.sqrt(((loadings @ covariance) * loadings).sum(axis=2))
        at_mean = self.engine.run(jobs, mean[:, :, None]).mean[:, 0]

        job, rows = owners(jobs.wanted_starts), self.jobs.rows(batch)
        if self.out.samples.shape[1]:
            self._sample(batch, weights, job, solution)
        imprecise = _scramble_error(weights) > 10 * goal
        for part in batches(waiting * draws.shape[2], _DRAWS_AT_ONCE / 8):
            part = part[waiting[part]]
            if len(part):
                self.out.rows["eta_mean"][rows[part]] = at_mean[part]
                error = self._summarise(rows[part], weights[job[part]], solution.mean[part], solution.sd[part], goal)
                waiting[part] = error > goal
        again = np.union1d(job[waiting], np.flatnonzero(imprecise))
        if round_ + 1 < len(ROUNDS):
            sizes = (np.diff(jobs.wanted_starts) + 3 * jobs.dimensions + 8)[again] * ROUNDS[round_ + 1][0]
            for part in batches(sizes, _DRAWS_AT_ONCE):
                self._refine(
                    batch[again[part]], proposal.take(again[part]), round_ + 1, waiting[jobs.rows(again[part])]
                )

    @np.errstate(all="ignore")
    def _summarise(self, rows: Ints, weights: Floats, means: Floats, sds: Floats, goal: float) -> Floats:
        """Store the rows whose error meets the goal; give every row's relative error."""
        lognormal = self.out.predictive.lognormal[rows]
        solved = np.isfinite(means + sds)
        if not solved.all():
            weights, means, sds = (np.where(solved, values, 0.0) for values in (weights, means, sds))
        kept = weights.sum(axis=1)
        weights = weights / np.where(kept > 1 - _IGNORABLE_WEIGHT, kept, np.nan)[:, None]
        latent, typical_sd = _dot(weights, means), _dot(weights, sds)
        mc_error = _scramble_error(weights * (means - latent[:, None]))
        # Far below the assay's noise, more relative precision is of no use.
        scale = np.maximum(np.abs(latent), np.where(lognormal, 0.0, 0.1 * typical_sd))
        error = mc_error / np.maximum(scale, 1e-300)
        done = np.flatnonzero(error <= goal)
        if len(done) < len(rows):
            weights, means, sds = weights[done], means[done], sds[done]
        rows, lognormal = rows[done], lognormal[done]
        tail = (1 - self.level) / 2
        lower, low, median, high, upper = _quantiles(means, weights, (tail, 0.16, 0.5, 0.84, 1 - tail))
        measured = latent[done]
        measured[lognormal] = _dot(weights[lognormal], means[lognormal] * np.exp(0.5 * sds[lognormal] ** 2))
        for name, values in zip(
            ROW_VALUES, (latent[done], median, measured, mc_error[done], lower, upper), strict=False
        ):
            self.out.rows[name][rows] = values
        self.out.unstable[rows] = error[done] > UNSTABLE_ERROR
        centres = np.column_stack([low, median, high])
        for values in (means, centres):
            values[lognormal] = np.log(np.maximum(values[lognormal], 1e-300))
        spread = np.hypot((centres[:, 2] - centres[:, 0]) / 2, typical_sd[done])
        self.out.predictive.fill(rows, *tabulate(weights, np.arange(len(rows)), means, sds, centres[:, 1], spread))
        return np.asarray(error)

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


def _dot(weights: Floats, values: Floats) -> Floats:
    return np.asarray(np.einsum("rn,rn->r", weights, values))


def _scramble_error(terms: Floats) -> Floats:
    """The standard error of each row's sum."""
    parts = np.ones(terms.shape[1] // SCRAMBLES) @ terms.reshape(len(terms), -1, SCRAMBLES)
    return np.asarray(parts.std(axis=1, ddof=1) * SCRAMBLES**0.5)


def _quantiles(values: Floats, weights: Floats, probabilities: tuple[float, ...]) -> list[Floats]:
    """Each is the mean over a narrow band of probability, which smooths away the steps between draws."""
    order = np.argsort(values, axis=1)
    values, weights = (np.take_along_axis(each, order, axis=1) for each in (values, weights))
    mass, area, row = np.cumsum(weights, axis=1), np.cumsum(weights * values, axis=1), np.arange(len(values))

    def area_below(probability: float) -> Floats:
        last = np.minimum((mass < probability).sum(axis=1), values.shape[1] - 1)
        return np.asarray(area[row, last] - (mass[row, last] - probability) * values[row, last])

    bands = ((p, 0.06 * min(p, 1 - p)) for p in probabilities)
    return [(area_below(p + half) - area_below(p - half)) / (2 * half) for p, half in bands]
