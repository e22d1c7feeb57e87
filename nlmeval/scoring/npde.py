"""Normalised prediction distribution errors, from simulations of each subject's levels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from nlmeval.base.arrays import Floats, Ints, owners, select_lists
from nlmeval.base.errors import NumericalError
from nlmeval.base.executor import in_threads
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.prediction.predictive import Predictive
from nlmeval.prediction.simulation import simulate, stream
from nlmeval.results.frozen import NpdeTests
from nlmeval.scoring.rows import assay_limits

SIMULATIONS = 1000
LONGEST_RUN = 200  # more levels than this cannot be decorrelated together from SIMULATIONS replicates
Root = Literal["cholesky", "symmetric"]


class SingularCovariance(Exception):
    """Its argument is the position of the run of levels."""


@dataclass(frozen=True)
class Replicates:
    """A row for each level, and the replicates that are kept."""

    values: NDArray[np.float32]
    npde: Floats
    npde_symmetric: Floats
    npd: Floats
    simulated_npde: NDArray[np.float16]


def runs_by_length(starts: Ints) -> Iterator[Ints]:
    """[run, level] positions: each list cut into runs of at most LONGEST_RUN, and runs of one length together."""
    within = np.arange(starts[-1]) - starts[owners(starts)]
    first = np.flatnonzero(within % LONGEST_RUN == 0)
    lengths = np.diff(first, append=starts[-1])
    for length in sorted(set(lengths.tolist())):
        yield first[lengths == length, None] + np.arange(length)


def inverse_root(covariance: Floats, root: Root) -> Floats:
    if root == "cholesky":
        return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)), np.float64)
    sizes, axes = np.linalg.eigh(covariance)
    sizes = np.maximum(sizes, 1e-15 * sizes[:, -1:])
    return np.asarray((axes / np.sqrt(sizes)[:, None, :]) @ axes.transpose(0, 2, 1))


def decorrelate(observed: Floats, simulated: Floats, root: Root) -> tuple[Floats, Floats]:
    """[run, level] and [run, level, replicate], with the simulations' own mean and covariance."""
    mean = simulated.mean(axis=2, keepdims=True)
    centred = simulated - mean
    covariance = centred @ centred.transpose(0, 2, 1) / (simulated.shape[2] - 1)
    scale = np.sqrt(np.einsum("rii->ri", covariance)) + 1e-300
    smallest = np.linalg.eigvalsh(covariance / scale[:, :, None] / scale[:, None, :])[:, 0]
    if (smallest < 1e-13).any():
        raise SingularCovariance(int(smallest.argmin()))
    whitening = inverse_root(covariance, root)
    return (whitening @ (observed[:, :, None] - mean))[:, :, 0], whitening @ centred


def normal_scores(observed: Floats, simulated: Floats) -> Floats:
    """From the share of simulations strictly below, kept 1 / (2K) away from 0 and 1."""
    count = simulated.shape[-1]
    share = np.count_nonzero(simulated < observed[..., None], axis=-1) / count
    return np.asarray(ndtri(np.clip(share, 0.5 / count, 1 - 0.5 / count)))


def simulate_levels(engine: Engine, jobs: Jobs, predictive: Predictive, kept: int, seed: int) -> Replicates:
    """For population jobs whose wanted records are the levels; `predictive` brings any calibration."""
    data, n, limits = engine.data, len(jobs.wanted), assay_limits(engine.data)
    values, simulated_npde = np.empty((n, kept), np.float32), np.empty((n, kept), np.float16)
    npde, npde_symmetric, npd = np.empty((3, n))
    scores_by_rank = ndtri((np.arange(kept) + 0.5) / kept)

    # A subject has several jobs if its covariates stop at each forecast time, but one set of random effects.
    subjects = engine.subject_jobs(wanted=data.is_level)
    job_starts = np.searchsorted(jobs.first, data.starts)
    jobs = replace(jobs, dimensions=subjects.dimensions[data.subject[jobs.first]])

    def work(batch: Ints) -> None:
        part, rows = jobs.take(select_lists(job_starts, batch)[1]), subjects.rows(batch)
        starts, rng = subjects.take(batch).wanted_starts, stream(seed, "replicates", int(batch[0]))
        if not len(rows):
            return
        simulated = predictive.take(rows).calibrate(simulate(engine, part, SIMULATIONS, rng)[0])
        usable = _replace_failures(simulated, starts)
        values[rows] = simulated[:, :kept]
        observed = data.level[part.wanted].copy()
        for row in np.flatnonzero(data.censored[part.wanted] | (simulated < limits[part.wanted, None]).any(axis=1)):
            observed[row] = _impute(
                simulated[row], limits[part.wanted[row]], data.censored[part.wanted[row]], observed[row], rng
            )
        logged = engine.lognormal[part.wanted]
        for each in (observed, simulated):
            each[logged] = np.log(np.maximum(each[logged], 1e-300))
        npd[rows] = normal_scores(observed, simulated)
        for runs in runs_by_length(starts):
            try:
                whitened = decorrelate(observed[runs], simulated[runs], "cholesky")
            except SingularCovariance as singular:
                place = data.place(part.wanted[runs[singular.args[0], 0]])
                fault = "the simulated levels have a singular covariance, so NPDE are undefined."
                raise NumericalError(f"{place}: {fault}", "check that the residual SD is above zero.") from None
            npde[rows[runs]] = normal_scores(*whitened)
            npde_symmetric[rows[runs]] = normal_scores(*decorrelate(observed[runs], simulated[runs], "symmetric"))
            ranked = np.empty((*runs.shape, kept))
            np.put_along_axis(ranked, np.argsort(whitened[1][:, :, :kept]), scores_by_rank, axis=2)
            simulated_npde[rows[runs]] = ranked
        for result in (values, npde, npde_symmetric, npd, simulated_npde):
            result[rows[~usable]] = np.nan

    in_threads(work, subjects.batches(SIMULATIONS // 8), "simulating")
    return Replicates(values, npde, npde_symmetric, npd, simulated_npde)


def _replace_failures(simulated: Floats, starts: Ints) -> NDArray[np.bool_]:
    """Repeat a solved replicate in place of a rare unsolved one. Gives the rows of jobs where that sufficed."""
    usable, failed = np.ones(len(simulated), np.bool_), ~np.isfinite(simulated)
    for job in set(owners(starts)[failed.any(axis=1)].tolist()):
        rows = slice(starts[job], starts[job + 1])
        unsolved = failed[rows].any(axis=0)
        if unsolved.mean() <= 0.005:
            simulated[rows, unsolved] = simulated[rows, ~unsolved][:, -unsolved.sum() :]
        else:
            usable[rows] = False
            simulated[rows] = 1 + np.random.default_rng(0).random(simulated[rows].shape)  # placeholders, blanked after
    return usable


def _impute(simulated: Floats, limit: float, censored: bool, observed: float, rng: np.random.Generator) -> float:
    """Shuffle the simulations below the limit, and draw a censored level from them, so both sides are alike."""
    below = np.flatnonzero(simulated < limit)
    simulated[below] = rng.permutation(simulated[below])
    return float(rng.choice(simulated[below])) if censored and len(below) else observed


def npde_tests(npde: Floats) -> NpdeTests:
    """Mean 0, variance 1 and normality; each p-value is tripled for the three tests."""
    from scipy import stats

    values = npde[np.isfinite(npde)]
    n = len(values)
    if n < 3 or np.ptp(values) == 0:
        return NpdeTests(n=n)
    mean, variance = values.mean(), values.var(ddof=1)
    standard, chi = (values - mean) / values.std(), stats.chi2.cdf((n - 1) * variance, n - 1)
    thinned = values[:: -(-n // 5000)]  # Shapiro-Wilk's p-value holds up to 5,000
    p = {
        "p_mean_adjusted": 2 * stats.t.sf(abs(mean) / (variance / n) ** 0.5, n - 1),
        "p_variance_adjusted": 2 * min(chi, 1 - chi),
        "p_normality_adjusted": stats.shapiro(thinned).pvalue,
    }
    adjusted = {name: min(3 * float(value), 1.0) for name, value in p.items()}
    return NpdeTests.model_validate(
        {
            "n": n,
            "mean": float(mean),
            "se_mean": float(variance / n) ** 0.5,
            "variance": float(variance),
            "se_variance": float(variance) * (2 / (n - 1)) ** 0.5,
            "skewness": float(np.mean(standard**3)),
            "excess_kurtosis": float(np.mean(standard**4)) - 3,
            **adjusted,
            "p_global": min(adjusted.values()),
        }
    )
