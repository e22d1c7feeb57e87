"""New outcomes on a dataset's design."""

import numpy as np

from nlmeval.base.arrays import Bools, Floats
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs


def measure(mean: Floats, sd: Floats, lognormal: Bools, rng: np.random.Generator) -> Floats:
    """Add residual error to [row, draw] latent values: mean + sd·ε, or mean·exp(sd·ε) where it is lognormal."""
    noise = rng.standard_normal(mean.shape)
    is_unbounded = mean == np.inf  # no error brings such a level down
    noise *= np.where(is_unbounded, 0.0, sd) if is_unbounded.any() else sd
    if not lognormal.any():
        return np.add(mean, noise, out=noise)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(lognormal[:, None], mean * np.exp(noise), mean + noise)


def draw_effects(jobs: Jobs, replicates: int, rng: np.random.Generator) -> Floats:
    """Give [job, dimension, replicate] draws for a batch of jobs. Those of one subject share theirs."""
    subjects, subject = np.unique(jobs.first, return_inverse=True)
    return rng.standard_normal((len(subjects), int(jobs.dimensions[0]), replicates))[subject]


def simulate(engine: Engine, jobs: Jobs, replicates: int, rng: np.random.Generator) -> Floats:
    """Simulate [wanted record, replicate] levels for a batch of jobs, with NaN where a solve failed."""
    solution = engine.run(jobs, draw_effects(jobs, replicates, rng), many=True)
    return measure(solution.mean, solution.sd, engine.lognormal[jobs.wanted], rng)


def stream(seed: int, purpose: str, *position: int) -> np.random.Generator:
    """Give an independent random generator for each purpose and piece of work, so threads cannot change results."""
    return np.random.Generator(np.random.SFC64([seed, int.from_bytes(purpose.encode()), *position]))
