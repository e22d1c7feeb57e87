"""The primitive: for each job and draw, the mean and SD of the wanted records and the deviance of the used ones."""

import math

from nlmeval.engine.kernels.common import finite, log_normal_cdf
from nlmeval.engine.layout import Batch, JobList, Solver
from nlmeval.engine.native.frames import Lanes
from nlmeval.engine.native.lanes import call, compiled, log, splat, where


@compiled
def select_job(s: Solver, jobs: JobList, job: int) -> None:
    s.first, s.last, s.cutoff = jobs.first[job], jobs.last[job], jobs.cutoff[job]
    s.parameters = jobs.parameters


@compiled
def location(s: Solver, record: int) -> Lanes:
    """The prediction on the scale of its error."""
    mean = s.mean[record - s.first]
    return log(mean) if s.model.lognormal[s.records.endpoint[record]] else mean


@compiled
def deviance(s: Solver, jobs: JobList, job: int) -> Lanes:
    """−2 log likelihood of the job's levels without the 2π constant; infinite where they are impossible."""
    total = splat(0.0)
    for position in range(jobs.used_starts[job], jobs.used_starts[job + 1]):
        record = jobs.used[position]
        sd = s.sd[record - s.first]
        z = (s.records.outcome[record] - location(s, record)) / sd
        total += -2.0 * log_normal_cdf(z) if s.records.censored[record] else z * z + 2.0 * log(sd)
    return where(finite(total), total, math.inf)


def run(batch: Batch) -> None:
    s, jobs, blocks = batch.solver, batch.jobs, batch.n_blocks
    for job in range(jobs.n_jobs):
        select_job(s, jobs, job)
        for block in range(blocks):
            for d in range(jobs.dimensions[job]):
                s.draws[d] = batch.draws[job * batch.draws_per_job + d * blocks + block]
            call(s.solve, (s,))
            batch.deviance[job * blocks + block] = deviance(s, jobs, job)
            for row in range(jobs.wanted_starts[job], jobs.wanted_starts[job + 1]):
                position = jobs.wanted[row] - s.first
                batch.mean[row * blocks + block] = s.mean[position]
                batch.sd[row * blocks + block] = s.sd[position]
                batch.tied[row] = s.tied[position]
            if s.failure:
                batch.failure[job], batch.failed_record[job] = s.failure, s.failed_record
