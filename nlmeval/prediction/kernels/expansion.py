"""F = (deviance + |u|²) / 2 and its derivatives at a point u, with the small linear algebra that they need.

The derivatives are central differences, whose points are the lanes of one solve. Matrices are flat, row by row.
"""

import math

from nlmeval.base.arrays import Floats
from nlmeval.engine.kernels.batch import deviance, level_deviance, location, select_job
from nlmeval.engine.kernels.common import finite
from nlmeval.engine.native.frames import WIDTH, Lanes
from nlmeval.engine.native.lanes import after, call, compiled, flat, greater, inlined, where
from nlmeval.prediction.layout import ABOVE, AT, SMALLEST_SD, Search

_SLOPE_STEP = 1e-4  # in prior SDs: a central difference errs by the square of this, and rounding stays smaller
_CURVATURE_STEP = 1e-3  # longer, since a second difference divides the rounding error by its square
_KINK_RATIO = 0.05  # on a smooth curve the second difference is about _SLOPE_STEP times the first, far below this
_PAIRS_PER_BLOCK = (WIDTH - 1) // 2  # beside a centre of their own, which shares their ODE steps


@compiled
def begin_job(w: Search, job: int) -> None:
    """Point the search and its solver at one job."""
    w.job = job
    w.n = w.jobs.dimensions[job]
    select_job(w.solver, w.jobs, job)


@compiled
def dot(a: Floats, b: Floats, n: int) -> float:
    """Give the inner product of two vectors."""
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@compiled
def assign(target: Floats, source: Floats, n: int) -> None:
    """Copy a vector."""
    for i in range(n):
        target[i] = source[i]


@compiled
def set_identity(matrix: Floats, n: int) -> None:
    """Overwrite a matrix with the identity."""
    for i in range(n * n):
        matrix[i] = 1.0 if i % (n + 1) == 0 else 0.0


@compiled
def cholesky(matrix: Floats, factor: Floats, n: int) -> bool:
    """Write the lower Cholesky factor, and say whether there is one: the matrix must be positive definite."""
    for i in range(n):
        for j in range(i + 1):
            rest = matrix[i * n + j] - dot(after(factor, i * n), after(factor, j * n), j)
            if j < i:
                factor[i * n + j] = rest / factor[j * n + j]
            elif 0.0 < rest < math.inf:
                factor[i * n + i] = math.sqrt(rest)
            else:
                return False
    return True


@compiled
def solve_with(factor: Floats, right: Floats, x: Floats, n: int) -> None:
    """Solve LL'x = right by forward and back substitution, where L is `factor`."""
    for i in range(n):
        x[i] = (right[i] - dot(after(factor, i * n), x, i)) / factor[i * n + i]
    for back in range(n):
        i = n - 1 - back
        x[i] /= factor[i * n + i]
        for j in range(i):
            x[j] -= factor[i * n + j] * x[i]


@compiled
def place_lanes(w: Search, point: Floats) -> Floats:
    """Put every lane at the point, and give the coordinates as [dimension, lane] for the caller to move."""
    for d in range(w.n):
        w.solver.draws[d] = point[d]
    return flat(w.solver.draws)


@compiled
def count_levels(w: Search) -> int:
    """Give the number of levels in the job's likelihood. An extra level comes last."""
    used: int = w.jobs.used_starts[w.job + 1] - w.jobs.used_starts[w.job]
    return used + w.has_extra


@compiled
def _level(w: Search, level: int) -> tuple[int, float, int]:
    """Give the record, the outcome and the side of one of the job's levels."""
    position = w.jobs.used_starts[w.job] + level
    if position == w.jobs.used_starts[w.job + 1]:
        return w.jobs.wanted[w.job], w.extra_outcomes[w.job], w.extra_sides[w.job]
    record = w.jobs.used[position]
    return record, w.solver.records.outcome[record], w.solver.records.censoring[record]


@compiled
def _extra_deviance(w: Search) -> Lanes:
    """Give the extra level's −2 log likelihood, without the 2π constant."""
    s = w.solver
    record, outcome, side = _level(w, count_levels(w) - 1)
    sd = greater(SMALLEST_SD, s.sd[record - s.first])
    term = level_deviance(outcome, location(s, record), sd, side)
    return where(finite(term), term, math.inf)


@compiled
def evaluate_lanes(w: Search) -> Lanes:
    """Solve the model, and give F in each lane."""
    call(w.solver.solve, (w.solver,))
    total = deviance(w.solver, w.jobs, w.job)
    if w.has_extra:
        total += _extra_deviance(w)
    for d in range(w.n):
        total += w.solver.draws[d] * w.solver.draws[d]
    return 0.5 * total


@compiled
def expand(w: Search, point: Floats, gradient: Floats) -> float:
    """Give F at the point, or infinity if it has no finite gradient, and write the gradient.

    Lanes 2d and 2d + 1 straddle dimension d, and lane 2n is the point. Each level's predictions and SDs are kept
    for `information`.
    """
    s = w.solver
    n = w.n
    blocks = 2 * n // WIDTH + 1
    for block in range(blocks):
        coordinates = place_lanes(w, point)
        for d in range(block * WIDTH // 2, min((block + 1) * WIDTH // 2, n)):
            coordinates[d * WIDTH + 2 * d % WIDTH] += _SLOPE_STEP
            coordinates[d * WIDTH + 2 * d % WIDTH + 1] -= _SLOPE_STEP
        w.deviances[block] = evaluate_lanes(w)
        for level in range(count_levels(w)):
            record, _, _ = _level(w, level)
            w.locations[level * blocks + block] = location(s, record)
            w.sds[level * blocks + block] = s.sd[record - s.first]
    values = flat(w.deviances)
    for d in range(n):
        gradient[d] = (values[2 * d] - values[2 * d + 1]) / (2 * _SLOPE_STEP)
    return values[2 * n] if dot(gradient, gradient, n) < math.inf else math.inf


@compiled
def _is_unbounded(locations: Floats, n_lanes: int) -> bool:
    found = False
    for lane in range(n_lanes):
        found |= locations[lane] == math.inf
    return found


@inlined
def _add_information(w: Search, level: int, blocks: int) -> None:
    """Add a level to `w.sums`, in whose row i the lanes 2j and 2j + 1 differ by element (i, j) of the information."""
    n = w.n
    _, outcome, side = _level(w, level)
    location_lanes, sd_lanes = after(w.locations, level * blocks), after(w.sds, level * blocks)
    locations, sds = flat(location_lanes), flat(sd_lanes)
    if side == ABOVE and _is_unbounded(locations, 2 * n + 1):  # the level is then certain, and says nothing
        return
    centre, sd = locations[2 * n], sds[2 * n]
    precision = 1.0 / sd
    z = (outcome - centre) * precision
    w.misfit = max(w.misfit, abs(z) if side == AT else -side * z)
    weight = (precision * (0.5 / _SLOPE_STEP)) ** 2
    if side != AT:  # rough, but with censoring this matrix only steers the search
        weight /= 1.0 + math.exp(side * z)
    for i in range(n):
        # In a kink, as where a lag ends at this sample, a difference measures only how the lanes straddle it.
        first_difference = abs(locations[2 * i] - locations[2 * i + 1])
        second_difference = abs(locations[2 * i] + locations[2 * i + 1] - 2 * centre)
        if second_difference > _KINK_RATIO * first_difference + 1e-6 * sd:
            locations[2 * i] = locations[2 * i + 1] = centre
    for block in range(blocks):
        shifts, stretches = location_lanes[block] - centre, sd_lanes[block] - sd
        for i in range(block * WIDTH // 2, n):
            slope = weight * (locations[2 * i] - locations[2 * i + 1])
            widening = 2.0 * weight * (sds[2 * i] - sds[2 * i + 1])
            w.sums[i * blocks + block] += slope * shifts + widening * stretches


@compiled
def information(w: Search, matrix: Floats) -> None:
    """Write the expected curvature of F at the last point of `expand`, and set `w.misfit`.

    It is I + Σ (∇f ∇f' + 2 ∇s ∇s') / s² over the levels, with prediction f and residual SD s, as in FOCE with
    interaction (Wang 2007, J Pharmacokinet Pharmacodyn 34:575).
    """
    n = w.n
    blocks = 2 * n // WIDTH + 1
    for i in range(n * blocks):
        w.sums[i] = 0.0
    w.misfit = 0.0
    for level in range(count_levels(w)):
        _add_information(w, level, blocks)
    set_identity(matrix, n)
    for i in range(n):
        sums = flat(after(w.sums, i * blocks))
        for j in range(i + 1):
            matrix[j * n + i] = matrix[i * n + j] = matrix[i * n + j] + sums[2 * j] - sums[2 * j + 1]


@compiled
def exact_hessian(w: Search, point: Floats, matrix: Floats) -> None:
    """Write the Hessian of F, from second differences D along each axis and each sum of two axes.

    Off the diagonal, H[i, j] = (D[i + j] − D[i] − D[j]) / 2.
    """
    n = w.n
    i, j = 0, 0  # the next entry of the lower triangle to read; (a, b) is the next to place
    while i < n:
        coordinates = place_lanes(w, point)
        a, b = i, j
        for pair in range(_PAIRS_PER_BLOCK):
            if a < n:
                for lane in range(2):
                    nudge = _CURVATURE_STEP * (1 - 2 * lane)
                    coordinates[a * WIDTH + 2 * pair + lane] = point[a] + nudge
                    coordinates[b * WIDTH + 2 * pair + lane] = point[b] + nudge
                a, b = (a + 1, 0) if a == b else (a, b + 1)
        values = evaluate_lanes(w)
        for pair in range(_PAIRS_PER_BLOCK):
            if i < n:
                second_difference = values[2 * pair] + values[2 * pair + 1] - 2 * values[WIDTH - 1]
                matrix[i * n + j] = second_difference / _CURVATURE_STEP**2
                i, j = (i + 1, 0) if i == j else (i, j + 1)
    for i in range(n):
        for j in range(i):
            matrix[i * n + j] = matrix[j * n + i] = 0.5 * (matrix[i * n + j] - matrix[i * n + i] - matrix[j * n + j])
