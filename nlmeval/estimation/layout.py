"""What the kernels of the likelihoods read and write.

An affine map is stored as [dimension, 1 + dimension]: its offset, and then its matrix.
"""

from nlmeval.base.arrays import Floats, Ints
from nlmeval.engine.layout import JobList, Solver
from nlmeval.engine.native.frames import Frame, LaneArray
from nlmeval.prediction.layout import Search


class Approximation(Frame):
    """Each job's FOCEI or Laplace objective at a first set of parameters, and at others.

    The sets stand end to end in the jobs' `parameters`. Those after the first are all `bracketing`, or all followed.
    """

    search: Search
    laplace: int
    n_sets: int
    set_size: int
    bracketing: int  # whether the later sets are so near that only their first-order change is wanted
    n_own: int  # the subject's own random effects, which come before any occasion's
    coordinate_starts: Ints  # [job]
    starts: Floats  # where the searches for modes start, end to end
    # A followed set is either a guide, or has a mode that those of the earlier guides predict.
    n_guides: int
    guides: Ints  # [guide]: its set
    mixes: Floats  # [set, guide]: the shares of their moves that make up its own
    # Working memory
    guide_moves: Floats  # [dimension, guide]
    adjoint: Floats
    mode_factor: Floats  # the Cholesky factor of F'' at the first set's mode
    mode_locations: Floats  # [level]
    mode_sds: Floats
    sides: LaneArray  # −1, 0 and 1, in the first lanes
    # Results
    modes: Floats  # at the first set, end to end
    values: Floats  # [job, set]: the objective, or its change from the first set to a bracketing one
    stretch_scores: Floats  # [job, own effect, own effect]: the derivatives in E, as the factor L becomes L (I + E)


class Drawing(Frame):
    """Draws from each job's `Mixture`. Its parts are those about the modes, and then the prior's."""

    n_jobs: int
    n: int
    n_parts: int
    n_replicates: int
    n_blocks: int  # in one replicate
    sources: Ints  # [block]: the part that it is drawn from
    lattices: LaneArray  # [dimension, block]
    shifts: Floats  # [job, replicate, part, dimension]
    maps: Floats  # [job, part]: from standard logistic numbers to draws
    inverse_maps: Floats
    log_heights: Floats  # [job, part]: of the factor on the standard density, with the part's number of points
    # Working memory
    standard: LaneArray
    point: LaneArray
    log_densities: LaneArray
    # Results; see `Draws`
    points: LaneArray
    log_multipliers: LaneArray
    shares: LaneArray


class Weighing(Frame):
    """Each job's likelihood at several sets of parameters, from draws that are moved to suit each set."""

    solver: Solver
    jobs: JobList  # its parameters are [set, parameter]
    n_sets: int
    set_size: int
    n: int
    n_blocks: int
    points: LaneArray  # [job, dimension, block]
    log_multipliers: LaneArray  # [job, block]
    maps: Floats  # [set, job]
    # Results; see `Weights`
    weights: LaneArray
    log_totals: Floats
    squares: Floats


class Following(Frame):
    """The linearised posteriors of a `Transport`. A row is one of the jobs' wanted records."""

    solver: Solver
    jobs: JobList  # its parameters are [set, parameter]
    n_sets: int
    set_size: int
    n: int
    frames: Floats  # [set, job]: the map from z to u, which the kernel moves
    logged: Ints  # [row]
    fixed_sds: Floats  # [row]: 0 for a level, whose SD is the model's
    n_blocks: int
    probes: LaneArray  # [dimension, block]: in z, a step up each axis and then a step down each
    lines: Floats  # [row, 2 + dimension]: the location, the SD and the slopes, from the last linearisation
    # For `follow`
    n_stages: int
    most_steps: int  # those beyond the stages repeat the last one
    outcomes: Floats  # [row]
    weights: Floats  # [row, stage]
    row_targets: Floats  # [row, stage, 1 + dimension]: J₀ (z₀ − m₀), as a map of z₀
    prior_targets: Floats  # [job, stage]: S₀ (z₀ − m₀)
    # Working memory
    locations: LaneArray  # [row of one job, block]
    sds: LaneArray
    curvature: Floats
    factor: Floats
    sums: Floats  # [1 + dimension, dimension]
    step: Floats
