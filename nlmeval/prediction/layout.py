"""What the statistical kernels read and write."""

from nlmeval.base.arrays import Floats, Ints
from nlmeval.engine.layout import JobList, Solver
from nlmeval.engine.native.frames import Frame, LaneArray

KEPT_MODES = 3  # the best two are integrated over; a third spares restarts that would find it again
KNOTS = 27  # of a predictive distribution: about half a normal score apart in its body, and further in its tails
# What is known of a level: its value, or only the side of a value on which it lies. With a standardised residual z,
# the probability of a side is Φ(side · z). These are also the codes of `Dataset.censoring`.
AT, BELOW, ABOVE = 0, 1, -1

# A smaller share of unboundedly high draws lies further out than the draws reach reliably, and counts as none.
LEAST_UNBOUNDED = 1e-6
CELL_SLOTS = 2048  # for looking up the cells in which draws are merged: several times as many as a row has
SMALLEST_SD = 1e-100  # stands for an SD of zero, and leaves the square of a standardised residual finite


class Search(Frame):
    """The state of a search for minima of F = (deviance + |u|²) / 2, u being a job's standard normal coordinates."""

    solver: Solver
    jobs: JobList
    job: int
    n: int  # the job's dimensions
    misfit: float  # the largest standardised residual at the last expansion
    decrement: float  # twice the fall in F that the last descent still expected
    # With `has_extra`, each job's likelihood takes one more level, at its one wanted record.
    has_extra: int
    extra_outcomes: Floats  # [job], on the scale of the error
    extra_sides: Ints  # [job]
    # Modes for `find_modes` to follow. A job that has none is searched in full.
    starts: Floats  # [job, KEPT_MODES, n]
    n_starts: Ints  # [job]
    # Working memory
    deviances: LaneArray
    locations: LaneArray  # [level, block]
    sds: LaneArray
    sums: LaneArray  # [dimension, block]
    point: Floats
    centre: Floats
    gradient: Floats
    trial: Floats
    trial_gradient: Floats
    step: Floats
    work: Floats
    metric: Floats
    hessian: Floats
    exact: Floats
    factor: Floats
    # Results of `find_modes`, unsorted
    modes: Floats  # [job, KEPT_MODES, n]
    values: Floats  # [job, KEPT_MODES]; infinite where there is none
    curvatures: Floats  # [job, KEPT_MODES, n, n]
    smooth: Ints  # [job, KEPT_MODES]; 0 at a kink


class RowDraws(Frame):
    """The weighted draws of each row's prediction and residual SD."""

    n_rows: int
    n_blocks: int
    job: Ints  # [row]: its place among the weights
    source: Ints  # [row]: its place among the solved records
    lognormal: Ints
    job_weights: LaneArray  # [job, block]
    solved_means: LaneArray  # [record, block]
    solved_sds: LaneArray
    # Working memory, for one row
    weights: LaneArray
    means: LaneArray
    sds: LaneArray


class Components(Frame):
    """Working memory for one row's mixture of normal distributions. Each array has room for all its draws."""

    n_blocks: int
    weights: LaneArray
    squared_weights: LaneArray  # summed over a component's draws
    locations: LaneArray
    precisions: LaneArray  # 1 / SD
    # For merging: each draw's cell, and then each component's
    levels: LaneArray
    corners: LaneArray
    slots: LaneArray
    own_levels: Floats
    shifts: LaneArray
    in_slot: Ints  # [CELL_SLOTS]


class Mixtures(Frame):
    """Weighted mixtures of normal distributions, one for each row, to be tabulated and read at a level."""

    draws: RowDraws
    components: Components
    chosen: Ints  # the rows to tabulate
    centre: Floats
    spread: Floats
    knots: Floats  # [row, KNOTS]
    tails: Floats  # the probability below a knot or, with a minus sign, above it: whichever is smaller
    densities: Floats
    edges: Ints  # [row, 2]: the lowest and highest knot that were placed
    negative_values: Floats  # [row]: below zero, or NaN where the table holds logarithms
    negative_tails: Floats  # [row, 2]: the probability below zero and below that value, if the knots end above zero
    # For `locate`
    outcomes: Floats  # [row]; NaN where there is none
    below: LaneArray  # [row]: each lane's part of the probability below the outcome
    above: LaneArray
    density: LaneArray
    density_draws: Floats  # [row]: the effective number of draws behind the density


class Draws(Frame):
    """Draws from each job's mixture of normal distributions: the widened prior, then two parts for each mode."""

    n_jobs: int
    n: int
    n_parts: int
    part_starts: Ints  # in blocks
    means: Floats  # [job, part, n]
    factors: Floats  # [job, part, n, n], lower triangular
    log_heights: Floats  # [job, part]
    normals: LaneArray  # [set, n, block]
    point_set: Ints  # [job]
    standard: LaneArray  # working memory
    logs: LaneArray
    draws: LaneArray  # [job, n, block]
    log_ratios: LaneArray  # [job, block]: prior over proposal
    first_mode_shares: LaneArray


class Weighing(Frame):
    """Solved draws, and the jobs that weight them, each by the solve's own levels and perhaps by further ones."""

    n_jobs: int
    n_blocks: int
    solve: Ints  # [job]
    log_ratios: LaneArray  # [solve, block]
    deviances: LaneArray
    means: LaneArray  # [record, block]
    sds: LaneArray
    lognormal: Ints  # [record]
    starts: Ints  # [job]: of its further levels, which the next three describe
    rows: Ints
    outcomes: Floats
    sides: Ints
    logs: LaneArray  # working memory
    weights: LaneArray  # [job, block]
    log_totals: Floats
    by_lane: LaneArray  # [job]: each lane's share of the weight
    heaviest: Floats


class Moments(Frame):
    """Weighted draws, and the mean and covariance of each job's."""

    n_jobs: int
    n: int
    n_blocks: int
    solve: Ints  # [job]
    draws: LaneArray  # [solve, n, block]
    weights: LaneArray  # [job, block]
    means: Floats
    covariances: Floats


class Summaries(Frame):
    """The means and quantiles that each row's draws give."""

    draws: RowDraws
    chosen: Ints  # the rows to summarise
    n_quantiles: int
    probabilities: Floats  # the first is a half
    solved: Floats  # the weight on draws that could be solved
    unbounded: Floats  # the share of that on unboundedly high draws, which the means leave out
    latent_mean: Floats
    measured_mean: Floats
    mean_sd: Floats
    lane_errors: LaneArray  # [row]: each lane's part in the latent mean's error; see `_find_median_errors`
    quantiles: Floats  # [row, probability]
    centre: Floats  # where to start tabulating, and with what step
    spread: Floats
    least_sd: Floats
    leverage: Floats  # how far the draws differ in mean and SD, in residual SDs


class Curves(Frame):
    """For each row, an ascending curve of normal score against value, and the places at which to read it."""

    n_rows: int
    n_columns: int
    inverse: int  # whether x is a score rather than a value
    knots: Floats
    scores: Floats
    slopes: Floats
    x: Floats  # [row, column]
    y: Floats
    derivative: Floats  # of a score
    room: LaneArray  # working memory


class RankedScores(Frame):
    """For each row, a distribution's quantiles at evenly spaced normal scores, and values to be given their CRPS."""

    n_rows: int
    n_columns: int
    n_quantiles: int
    grid: Floats  # [quantile]: the normal scores
    below: Floats  # [quantile]: the probability below each
    below_middles: Floats  # and below the score that is halfway to the next
    quantiles: Floats  # [row, quantile]
    values: Floats  # [row, column]
    scores: Floats
    crps: Floats
    # Working memory
    at_quantiles: Floats
    room: LaneArray


class Tails(Frame):
    """Tables whose knots beyond `edges` are to be filled in by extrapolation."""

    n_rows: int
    lognormal: Ints
    least_sd: Floats
    zero_score: Floats  # see `Predictive`
    negative_width: Floats
    edges: Ints  # [row, 2]
    knots: Floats  # [row, KNOTS]
    scores: Floats
    slopes: Floats
