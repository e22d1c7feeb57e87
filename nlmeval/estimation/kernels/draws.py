"""Making the draws for each subject's likelihood, and weighing them."""

import math

from nlmeval.base.arrays import Floats
from nlmeval.engine.kernels.batch import deviance, select_job
from nlmeval.engine.kernels.common import total
from nlmeval.engine.native.frames import WIDTH, LaneArray, Lanes
from nlmeval.engine.native.lanes import after, call, compiled, exp, greater, inlined, log, splat, where
from nlmeval.estimation.layout import Drawing, Weighing

_NEGLIGIBLE = -300.0  # a floor on logarithms of ratios, whose squares would else be subnormal numbers, and slow


@inlined
def mapped(row: Floats, point: LaneArray, stride: int, n: int) -> Lanes:
    """Apply one row of an affine map to a point whose coordinates lie `stride` apart."""
    value = splat(row[0])
    for j in range(n):
        value += row[1 + j] * point[j * stride]
    return value


@inlined
def _log_density(d: Drawing, part: int) -> Lanes:
    """Of one part at `d.point`. The standard logistic density is e / (1 + e)², where e = exp(−|x|)."""
    n = d.n
    result = splat(d.log_heights[part])
    product = splat(1.0)
    for i in range(n):
        distance = abs(mapped(after(d.inverse_maps, (part * n + i) * (n + 1)), d.point, 1, n))
        result -= distance
        product *= 1.0 + exp(greater(-distance, _NEGLIGIBLE))
    return result - 2.0 * log(product)


@inlined
def _combine_parts(d: Drawing, job: int, source: int, column: int) -> None:
    """Store the multiplier of `d.point`, and each mode's share of it."""
    n_columns = d.n_replicates * d.n_blocks
    n_modes = d.n_parts - 1
    highest = splat(-math.inf)
    for part in range(d.n_parts):
        d.log_densities[part] = _log_density(d, job * d.n_parts + part)
        highest = greater(d.log_densities[part], highest)
    shares = after(d.shares, job * n_modes * n_columns + column)
    of_modes = splat(0.0)
    for mode in range(n_modes):
        shares[mode * n_columns] = exp(2.0 * greater(d.log_densities[mode] - highest, _NEGLIGIBLE))
        of_modes += shares[mode * n_columns]
    for mode in range(n_modes):
        shares[mode * n_columns] /= of_modes
    squares = of_modes + exp(2.0 * greater(d.log_densities[n_modes] - highest, _NEGLIGIBLE))
    d.log_multipliers[job * n_columns + column] = d.log_densities[source] - 2.0 * highest - log(squares)


def draw(d: Drawing) -> None:
    """Shift each part's lattice, and take it through the logistic quantile function and the part's map."""
    n = d.n
    n_columns = d.n_replicates * d.n_blocks
    for job in range(d.n_jobs):
        for column in range(n_columns):
            replicate, block = divmod(column, d.n_blocks)
            source = d.sources[block]
            shifts = after(d.shifts, ((job * d.n_replicates + replicate) * d.n_parts + source) * n)
            for i in range(n):
                uniform = d.lattices[i * d.n_blocks + block] + shifts[i]
                uniform -= where(uniform >= 1.0, 1.0, 0.0)
                d.standard[i] = log(uniform / (1.0 - uniform))
            for i in range(n):
                d.point[i] = mapped(after(d.maps, ((job * d.n_parts + source) * n + i) * (n + 1)), d.standard, 1, n)
                d.points[(job * n + i) * n_columns + column] = d.point[i]
            _combine_parts(d, job, source, column)


@compiled
def _normalise(w: Weighing, weights: LaneArray, highest: Lanes, result: int) -> None:
    """Turn logarithms into weights that add up to 1, or into zeros if no draw has any weight."""
    top = -math.inf
    for lane in range(WIDTH):
        top = max(top, highest[lane])
    sums = squares = splat(0.0)
    for block in range(w.n_blocks):
        relative = weights[block] - top
        weights[block] = where(relative > _NEGLIGIBLE, exp(greater(relative, _NEGLIGIBLE)), 0.0)
        sums += weights[block]
        squares += weights[block] * weights[block]
    scale = 1.0 / max(total(sums), 1.0)
    for block in range(w.n_blocks):
        weights[block] *= scale
    w.log_totals[result] = top - math.log(scale)
    w.squares[result] = total(squares) * scale**2


def weigh(w: Weighing) -> None:
    """Solve each job's draws at each set of parameters. A draw that cannot be solved has no weight."""
    solver = w.solver
    jobs = w.jobs
    n = w.n
    blocks = w.n_blocks
    for job in range(jobs.n_jobs):
        weights = after(w.weights, job * blocks)
        for parameter_set in range(w.n_sets):
            select_job(solver, jobs, job)
            solver.parameters = after(jobs.parameters, parameter_set * w.set_size)
            result = parameter_set * jobs.n_jobs + job
            highest = splat(-math.inf)
            for block in range(blocks):
                point = after(w.points, job * n * blocks + block)
                squares = splat(0.0)
                for i in range(n):
                    solver.draws[i] = mapped(after(w.maps, (result * n + i) * (n + 1)), point, blocks, n)
                    squares += solver.draws[i] * solver.draws[i]
                call(solver.solve, (solver,))
                weights[block] = w.log_multipliers[job * blocks + block] - 0.5 * (deviance(solver, jobs, job) + squares)
                highest = greater(weights[block], highest)
            _normalise(w, weights, highest, result)
