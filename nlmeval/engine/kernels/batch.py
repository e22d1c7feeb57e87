"""For each job and draw, compute the mean and SD of the wanted records and the deviance of the used ones."""

import math

from nlmeval.engine.kernels.common import finite, log_normal_cdf
from nlmeval.engine.layout import Batch, JobList, Solver
from nlmeval.engine.native.frames import Lanes
from nlmeval.engine.native.lanes import anywhere, call, compiled, inlined, log, splat, where

_LARGEST_PRODUCT = 1e50  # of SDs; one more can then be anywhere from 1e-250 to 1e250


@compiled
def select_job(solver: Solver, jobs: JobList, job: int) -> None:
    """Point the solver at a job's records and parameters."""
    solver.first = jobs.first[job]
    solver.last = jobs.last[job]
    solver.cutoff = jobs.cutoff[job]
    solver.parameters = jobs.parameters


@compiled
def location(solver: Solver, record: int) -> Lanes:
    """Return the prediction on the scale of its error, which is its logarithm for a lognormal endpoint."""
    mean = solver.mean[record - solver.first]
    return log(mean) if solver.model.lognormal[solver.records.endpoint[record]] else mean


@inlined
def _misfit(outcome: float, prediction: Lanes, sd: Lanes, side: int) -> Lanes:
    z = (outcome - prediction) / sd
    if side == 0:
        return z * z
    return -2.0 * log_normal_cdf(side * where(prediction >= math.inf, -math.inf, z))


@inlined
def level_deviance(outcome: float, prediction: Lanes, sd: Lanes, side: int) -> Lanes:
    """Return one level's −2 log likelihood, without the 2π constant. `side` is its `censoring`.

    With z = (outcome − prediction) / sd, it is z² + 2 log sd. Below a limit it is −2 log Φ(z), which is method M3 of
    Beal (2001), J Pharmacokinet Pharmacodyn 28:481, and above one −2 log Φ(−z).
    """
    misfit = _misfit(outcome, prediction, sd, side)
    return misfit + 2.0 * log(sd) if side == 0 else misfit


@compiled
def deviance(solver: Solver, jobs: JobList, job: int) -> Lanes:
    """Return the sum of `level_deviance` over the job's levels, which is infinite where they are impossible."""
    records = solver.records
    total = splat(0.0)
    sds = splat(1.0)  # their product takes one logarithm for many levels
    for position in range(jobs.used_starts[job], jobs.used_starts[job + 1]):
        record = jobs.used[position]
        sd = solver.sd[record - solver.first]
        total += _misfit(records.outcome[record], location(solver, record), sd, records.censoring[record])
        if records.censoring[record] == 0:
            if anywhere((sds < 1.0 / _LARGEST_PRODUCT) | (sds > _LARGEST_PRODUCT)):
                total += 2.0 * log(sds)
                sds = splat(1.0)
            sds *= sd
    total += 2.0 * log(sds)
    return where(finite(total), total, math.inf)


def run(batch: Batch) -> None:
    """Solve every job for every block of draws."""
    solver = batch.solver
    jobs = batch.jobs
    blocks = batch.n_blocks
    for job in range(jobs.n_jobs):
        select_job(solver, jobs, job)
        for block in range(blocks):
            for dimension in range(jobs.dimensions[job]):
                solver.draws[dimension] = batch.draws[job * batch.draws_per_job + dimension * blocks + block]
            call(solver.solve, (solver,))
            batch.deviance[job * blocks + block] = deviance(solver, jobs, job)
            for row in range(jobs.wanted_starts[job], jobs.wanted_starts[job + 1]):
                position = jobs.wanted[row] - solver.first
                batch.mean[row * blocks + block] = solver.mean[position]
                batch.sd[row * blocks + block] = solver.sd[position]
                batch.tied[row] = solver.tied[position]
            if solver.failure:
                batch.failure[job] = solver.failure
                batch.failed_record[job] = solver.failed_record
