"""New outcomes on a dataset's design."""

import numpy as np

from nlmeval.base.arrays import Bools, Floats
from nlmeval.engine.core import Engine, Solution
from nlmeval.engine.jobs import Jobs


def measure(mean: Floats, sd: Floats, lognormal: Bools, rng: np.random.Generator) -> Floats:
    """[row, draw] measurements about latent values."""
    noise = rng.standard_normal(mean.shape)
    noise *= sd
    if not lognormal.any():
        return np.add(mean, noise, out=noise)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(lognormal[:, None], mean * np.exp(noise), mean + noise)


def simulate(engine: Engine, jobs: Jobs, replicates: int, rng: np.random.Generator) -> tuple[Floats, Solution]:
    """[wanted record, replicate] for a batch of jobs, with fresh effects for each subject; NaN where a solve failed."""
    subjects, subject = np.unique(jobs.first, return_inverse=True)
    draws = rng.standard_normal((len(subjects), int(jobs.dimensions[0]), replicates))[subject]
    solution = engine.run(jobs, draws, many=True)
    return measure(solution.mean, solution.sd, engine.lognormal[jobs.wanted], rng), solution


def stream(seed: int, purpose: str, *position: int) -> np.random.Generator:
    """Random numbers of their own for each purpose and each piece of work."""
    return np.random.Generator(np.random.SFC64([seed, int.from_bytes(purpose.encode()), *position]))
