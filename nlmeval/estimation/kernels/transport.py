"""The least-squares steps by which a `Transport` follows each subject's posterior."""

import math

from nlmeval.base.arrays import Floats
from nlmeval.engine.kernels.batch import select_job
from nlmeval.engine.native.lanes import after, call, compiled, flat, log
from nlmeval.estimation.kernels.draws import mapped
from nlmeval.estimation.layout import Following
from nlmeval.prediction.kernels.expansion import cholesky, dot, solve_with

_LONG_STEP = 3.0  # posterior SDs; a linearisation is not trusted beyond that
_RIDGE = 1e-14  # keeps H invertible at absurd parameters, which a search may try


@compiled
def _linearise(f: Following, job: int, parameter_set: int, frame: Floats) -> None:
    """Store the job's `lines`. Differences a whole SD to either side are not misled by a kink at the mode."""
    solver = f.solver
    n = f.n
    first_row = f.jobs.wanted_starts[job]
    n_rows = f.jobs.wanted_starts[job + 1] - first_row
    select_job(solver, f.jobs, job)
    solver.parameters = after(f.jobs.parameters, parameter_set * f.set_size)
    for block in range(f.n_blocks):
        for i in range(n):
            solver.draws[i] = mapped(after(frame, i * (n + 1)), after(f.probes, block), f.n_blocks, n)
        call(solver.solve, (solver,))
        for k in range(n_rows):
            position = f.jobs.wanted[first_row + k] - solver.first
            mean = solver.mean[position]
            f.locations[k * f.n_blocks + block] = log(mean) if f.logged[first_row + k] else mean
            f.sds[k * f.n_blocks + block] = solver.sd[position]
    for k in range(n_rows):
        locations = flat(after(f.locations, k * f.n_blocks))
        sds = flat(after(f.sds, k * f.n_blocks))
        line = after(f.lines, (first_row + k) * (n + 2))
        line[0] = 0.0
        for i in range(n):
            line[0] += (locations[i] + locations[n + i]) / (2 * n)
            line[2 + i] = (locations[i] - locations[n + i]) / 2
        line[1] = f.fixed_sds[first_row + k] or math.sqrt(dot(sds, sds, 2 * n) / (2 * n))


def linearise(f: Following) -> None:
    """Store every job's `lines`, for one set of parameters."""
    for job in range(f.jobs.n_jobs):
        _linearise(f, job, 0, after(f.frames, job * f.n * (f.n + 1)))


@compiled
def _add_row(f: Following, slopes: Floats, residual: float, scale: float, targets: Floats) -> None:
    """Add to the normal equations a row that asks for scale × (slopes · z − residual) to equal its target."""
    n = f.n
    for i in range(n):
        slope = scale * slopes[i]
        for j in range(i + 1):
            f.curvature[i * n + j] += slope * scale * slopes[j]
        f.sums[i] += slope * scale * residual
        for column in range(n + 1):
            f.sums[column * n + i] += slope * targets[column]


@compiled
def _solve_step(f: Following, job: int, stage: int, frame: Floats) -> None:
    """Store the map from z₀ to z in `f.step`, column by column. A row that cannot be predicted has no say."""
    n = f.n
    for k in range(n * (n + 1)):
        f.curvature[k] = f.sums[k] = 0.0
    for i in range(n):
        own = after(frame, i * (n + 1))
        _add_row(f, after(own, 1), -own[0], 1.0, after(f.prior_targets, ((job * f.n_stages + stage) * n + i) * (n + 1)))
    for row in range(f.jobs.wanted_starts[job], f.jobs.wanted_starts[job + 1]):
        line = after(f.lines, row * (n + 2))
        scale = f.weights[row * f.n_stages + stage] / line[1]
        residual = f.outcomes[row] - line[0]
        if math.isfinite(scale * residual):
            _add_row(f, after(line, 2), residual, scale, after(f.row_targets, (row * f.n_stages + stage) * (n + 1)))
    for i in range(n):
        f.curvature[i * n + i] *= 1.0 + _RIDGE
    if not cholesky(f.curvature, f.factor, n):
        f.factor[0] = math.nan
    for column in range(n + 1):
        solve_with(f.factor, after(f.sums, column * n), after(f.step, column * n), n)


@compiled
def _take_step(f: Following, frame: Floats) -> bool:
    """Compose the frame with `f.step`, and say whether that was a long one."""
    n = f.n
    is_long = False
    for i in range(n):
        own = after(frame, i * (n + 1))
        for column in range(n + 1):
            f.sums[column] = dot(after(own, 1), after(f.step, column * n), n)
        f.sums[0] += own[0]
        for column in range(n + 1):
            own[column] = f.sums[column]
        is_long |= abs(f.step[i]) > _LONG_STEP
    return is_long


def follow(f: Following) -> None:
    """Move each job's frame to suit each set of parameters: by a step for each stage, and more while they are long."""
    last_stage = f.n_stages - 1
    for job in range(f.jobs.n_jobs):
        for parameter_set in range(f.n_sets):
            frame = after(f.frames, (parameter_set * f.jobs.n_jobs + job) * f.n * (f.n + 1))
            for step in range(f.most_steps):
                _linearise(f, job, parameter_set, frame)
                _solve_step(f, job, min(step, last_stage), frame)
                if not _take_step(f, frame) and step >= last_stage:
                    break
