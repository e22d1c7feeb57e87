"""Normalised prediction distribution errors, from simulations of each subject's levels.

A subject's observed and simulated levels are decorrelated alike. A level's NPDE is then Φ⁻¹ of the share of its
simulations that lie below it, and is standard normal under the model. The NPD is the same without decorrelation.
See Brendel et al. (2006), Pharm Res 23:2036, and Comets et al. (2008), Comput Methods Programs Biomed 90:154.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nlmeval.base.arrays import Bools, Floats, Ints, Sides, owners, select_lists
from nlmeval.base.errors import NumericalError
from nlmeval.base.executor import in_threads
from nlmeval.base.immutable import immutable
from nlmeval.base.special import chdtr, ndtri, stdtr
from nlmeval.data.assay import assay_limits
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.prediction.layout import ABOVE, BELOW
from nlmeval.prediction.rescaling import Rescaling
from nlmeval.prediction.simulation import simulate, stream
from nlmeval.results.frozen import NpdeTests
from nlmeval.scoring.decorrelation import SingularCovariance, decorrelate, runs_by_length
from nlmeval.scoring.normality import FEWEST_VALUES, shapiro_wilk

SIMULATIONS = 1000  # the least that Comets et al. advise
_BLOCKS = SIMULATIONS // 8  # sizes the batches; each has its own random stream, so this affects the draws
_MOST_UNSOLVED = 0.005  # of a subject's simulations; replacing more would distort its distribution
_TINY = 1e-300  # keeps a logarithm finite
_N_TESTS = 3  # of the mean, the variance and normality


@immutable
class Replicates:
    """The population's simulations and the errors that follow from them, with a row for each level."""

    values: NDArray[np.float32]  # [level, kept replicate]
    npde: Floats  # decorrelated by the Cholesky root
    npde_symmetric: Floats  # by the symmetric root, as NONMEM does
    npd: Floats


def normal_scores(observed: Floats, simulated: Floats) -> Floats:
    """Give Φ⁻¹ of the share of the K simulations that are strictly below, kept 1 / (2K) away from 0 and 1.

    >>> normal_scores(np.array([2.5, 9.0]), np.array([[1.0, 2, 3, 4], [1, 2, 3, 4]])).round(2).tolist()
    [0.0, 1.15]
    """
    count = simulated.shape[-1]
    share = np.count_nonzero(simulated < observed[..., None], axis=-1) / count
    return np.asarray(ndtri(np.clip(share, 0.5 / count, 1 - 0.5 / count)))


def simulate_levels(engine: Engine, jobs: Jobs, rescaling: Rescaling | None, kept: int, seed: int) -> Replicates:
    """Simulate every level, compute its NPDE, and keep the first `kept` replicates.

    `jobs` are population jobs whose wanted records are the levels. `rescaling` is that of any calibration.
    """
    data = engine.data
    limits = assay_limits(data)
    n_levels = len(jobs.wanted)
    result = Replicates(
        values=np.empty((n_levels, kept), np.float32),
        npde=np.empty(n_levels),
        npde_symmetric=np.empty(n_levels),
        npd=np.empty(n_levels),
    )

    # A subject has several jobs if its covariates stop at each forecast time, but one set of random effects.
    subjects = engine.subject_jobs(wanted=data.is_level)
    job_starts = np.searchsorted(jobs.first, data.starts)
    jobs = replace(jobs, dimensions=subjects.dimensions[data.subject[jobs.first]])

    def fill_in(batch: Ints) -> None:
        rows = subjects.rows(batch)
        if not len(rows):
            return
        part = jobs.take(select_lists(job_starts, batch)[1])
        records = part.wanted
        starts = subjects.take(batch).wanted_starts
        rng = stream(seed, "replicates", int(batch[0]))
        simulated = simulate(engine, part, SIMULATIONS, rng)
        if rescaling:
            simulated = rescaling.take(rows).forward(simulated)
        usable = _replace_failures(simulated, starts)
        result.values[rows] = simulated[:, :kept]

        observed = data.level[records]
        simulated_sides = limits.take(records).sides(simulated)
        ranked = _rank_where_unbounded(observed, simulated, starts, rng)
        _impute_censored(observed, data.censoring[records], simulated, simulated_sides, rng)
        lognormal = engine.lognormal[records] & ~ranked
        for values in (observed, simulated):
            values[lognormal] = np.log(np.maximum(values[lognormal], _TINY))

        result.npd[rows] = normal_scores(observed, simulated)
        for runs in runs_by_length(starts):
            try:
                by_root = decorrelate(observed[runs], simulated[runs])
            except SingularCovariance as singular:
                place = data.place(records[runs[singular.args[0], 0]])
                fault = "the simulated levels have a singular covariance, so NPDE are undefined."
                raise NumericalError(f"{place}: {fault}", "check that the residual SD is above zero.") from None
            result.npde[rows[runs]] = normal_scores(*by_root["cholesky"])
            result.npde_symmetric[rows[runs]] = normal_scores(*by_root["symmetric"])
        for array in vars(result).values():
            array[rows[~usable]] = np.nan

    in_threads(fill_in, subjects.batches(_BLOCKS), "simulating")
    return result


def _replace_failures(simulated: Floats, starts: Ints) -> Bools:
    """Repeat a solved replicate in place of a rare unsolved one. Give the rows of the subjects where that sufficed."""
    usable = np.ones(len(simulated), np.bool_)
    failed = ~(simulated > -np.inf)
    for subject in set(owners(starts)[failed.any(axis=1)].tolist()):
        rows = slice(starts[subject], starts[subject + 1])
        unsolved = failed[rows].any(axis=0)
        if unsolved.mean() <= _MOST_UNSOLVED:
            solved = simulated[rows, ~unsolved]
            simulated[rows, unsolved] = solved[:, -unsolved.sum() :]
        else:
            usable[rows] = False
            # These placeholders let the rest of the batch be decorrelated. Their results become NaN.
            simulated[rows] = 1 + np.random.default_rng(0).random(simulated[rows].shape)
    return usable


def _rank_where_unbounded(observed: Floats, simulated: Floats, starts: Ints, rng: np.random.Generator) -> Bools:
    """In place, replace levels by the normal scores of their ranks, if a subject has an unbounded simulation.

    Its levels then have no mean or covariance to be decorrelated by, but their normal scores do. Unbounded
    simulations rank at random. The result marks the rows that were replaced.
    """
    subject = owners(starts)
    ranked = np.isin(subject, subject[np.isposinf(simulated).any(axis=1)])
    count = simulated.shape[1]
    observed[ranked] = normal_scores(observed[ranked], simulated[ranked])
    values = simulated[ranked]
    ranks = np.lexsort((rng.random(values.shape), values)).argsort(axis=1)
    simulated[ranked] = ndtri((ranks + 0.5) / count)
    return ranked


def _impute_censored(
    observed: Floats, sides: Sides, simulated: Floats, simulated_sides: Sides, rng: np.random.Generator
) -> None:
    """In place, draw each censored level from its simulations beyond the same limit, and shuffle those simulations.

    The shuffle makes the simulations lose what the drawn level has lost: its link to the subject's other levels.
    This follows Nguyen, Comets and Mentré (2012), J Pharmacokinet Pharmacodyn 39:499.
    """
    for side in (BELOW, ABOVE):
        is_beyond = simulated_sides == side
        for row in np.flatnonzero(is_beyond.any(axis=1)):
            replicates = simulated[row]
            beyond = np.flatnonzero(is_beyond[row])
            replicates[beyond] = rng.permutation(replicates[beyond])
            if sides[row] == side:
                observed[row] = rng.choice(replicates[beyond])


def npde_tests(npde: Floats) -> NpdeTests:
    """Test whether NPDE are standard normal, with the three tests of Brendel et al. (2006) and Bonferroni's correction.

    The mean has a t test, the variance s² compares (n − 1) s² with χ² on n − 1 degrees of freedom, and normality has
    the Shapiro-Wilk test. Each p-value is tripled, and the global one is the smallest.
    """
    values = npde[np.isfinite(npde)]
    n = len(values)
    if n < FEWEST_VALUES or np.ptp(values) == 0:
        return NpdeTests(n=n)
    mean = values.mean()
    variance = values.var(ddof=1)
    standardised = (values - mean) / values.std()

    t = abs(mean) / (variance / n) ** 0.5
    p_mean = _bonferroni(2 * stdtr(n - 1, -t))
    lower_tail = float(chdtr(n - 1, (n - 1) * variance))
    p_variance = _bonferroni(2 * min(lower_tail, 1 - lower_tail))
    p_normality = _bonferroni(shapiro_wilk(values))
    return NpdeTests(
        n=n,
        mean=float(mean),
        se_mean=float(variance / n) ** 0.5,
        variance=float(variance),
        se_variance=float(variance) * (2 / (n - 1)) ** 0.5,
        skewness=float(np.mean(standardised**3)),
        excess_kurtosis=float(np.mean(standardised**4)) - 3,
        p_mean_adjusted=p_mean,
        p_variance_adjusted=p_variance,
        p_normality_adjusted=p_normality,
        p_global=min(p_mean, p_variance, p_normality),
    )


def _bonferroni(p: float) -> float:
    return min(_N_TESTS * float(p), 1.0)
