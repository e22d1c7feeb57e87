"""What the kernels of the likelihoods read and write."""

from nlmeval.base.arrays import Floats, Ints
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
