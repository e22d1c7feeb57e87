"""What the kernels of `scoring` read and write."""

from nlmeval.base.arrays import Bytes, Floats, Ints
from nlmeval.engine.native.frames import Frame, LaneArray

# A median is sought just short of half the weight and just past it, so that rounding error decides nothing.
MEDIAN_SIDES = (1 - 1e-9, 1 + 1e-9)


class Medians(Frame):
    """Cohorts of the same weighted rows, of which some count towards each cohort's median."""

    n_cohorts: int
    n_rows: int
    n_members: int
    values: Floats  # [cohort, row]
    weights: Floats  # [row]
    members: Ints
    medians: Floats  # [cohort]
    # Working memory: the members that may still be the median
    candidates: LaneArray
    candidate_weights: LaneArray


class ResampledMedians(Frame):
    """Rows in the order of their values, each of which counts as often as a resample has its subject."""

    n_resamples: int
    n_rows: int
    middle: int  # the row that holds the cohort's own median
    counts: Bytes  # [subject, resample]
    subject: Ints  # [row]
    values: Floats
    weights: Floats
    before: Floats  # [resample]: the weight of the rows before the middle one
    rest: Floats  # and of the others
    medians: Floats
