"""Each subject's measured levels as the file has them, and how finely they are written."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nlmeval.base.arrays import Floats, Ints, owners, select_lists
from nlmeval.base.immutable import immutable
from nlmeval.data.cells import to_numbers
from nlmeval.data.dataset import Dataset
from nlmeval.identity.hashing import Hashes, leading_digits, mix

# A level is kept in 16 bits of its logarithm, from 3e-7 to 2e7, and its half step in 8 bits, from 5e-13 to 9e8.
GRID = 1 / 2048
_LOWEST_LOG = -15
_HALF_STEPS_PER_DECADE = 12
_LOWEST_HALF_STEP = 0.5e-12
_DIGITS = 5  # this many survive any re-saving, even in single precision
_FEWEST_ON_A_LATTICE = 5  # values; fewer can lie on one by chance
_OFF_THE_LATTICE = 0.12  # of its spacing: how far a second rounding may have moved a value
_MOST_MULTIPLES = 50  # these are enough to find the spacing
_PROPORTIONAL = 1e-6  # the largest difference between log ratios that arithmetic alone leaves


@immutable
class Levels:
    """Lists of positive levels, in the order of time but without times, which exports change too freely."""

    starts: Ints
    value_codes: NDArray[np.uint16]
    step_codes: NDArray[np.uint8]

    @classmethod
    def of(cls, data: Dataset) -> "Levels":
        """Take the levels before any `derive` or conversion. A censored or zero level says nothing of a person."""
        records = np.flatnonzero(data.is_level & ~data.censored)
        written = data.level[records]
        if "DV" in data.as_written:
            in_file = to_numbers(data.as_written["DV"].gather(records))
            written = written if np.isnan(in_file).all() else np.nan_to_num(in_file)
        if _are_logs(written, data.level[records], data.log_levels):
            values = np.exp(np.minimum(written, -2 * _LOWEST_LOG))
            half_steps = values * _steps(np.abs(written)) / 2
        else:
            records = records[written != 0]
            values = np.abs(written[written != 0])
            half_steps = _steps(values) / 2
        value_codes = np.round((np.log(np.maximum(values, _LOWEST_HALF_STEP)) - _LOWEST_LOG) / GRID)
        decades = np.log10(np.maximum(half_steps / _LOWEST_HALF_STEP, 1))
        step_codes = np.ceil(np.round(decades * _HALF_STEPS_PER_DECADE, 2))
        return cls(
            starts=np.searchsorted(records, data.starts),
            value_codes=np.clip(value_codes, 0, 2**16 - 1).astype(np.uint16),
            step_codes=np.clip(step_codes, 0, 2**8 - 1).astype(np.uint8),
        )

    @cached_property
    def counts(self) -> Ints:
        """Each subject's number of levels."""
        return np.diff(self.starts)

    @cached_property
    def subject(self) -> Ints:
        """Each level's subject."""
        return owners(self.starts)

    @cached_property
    def place(self) -> Ints:
        """Each level's position among its subject's, from 0."""
        return np.arange(len(self.subject)) - self.starts[self.subject]

    @cached_property
    def logs(self) -> Floats:
        """The levels' natural logarithms."""
        return self.value_codes * GRID + _LOWEST_LOG

    @cached_property
    def values(self) -> Floats:
        """The levels, to within half of GRID."""
        return np.exp(self.logs)

    @cached_property
    def half_steps(self) -> Floats:
        """How far rounding may have moved each level."""
        return np.asarray(_LOWEST_HALF_STEP * 10.0 ** (self.step_codes / _HALF_STEPS_PER_DECADE))

    @cached_property
    def signatures(self) -> Hashes:
        """One hash of all of each subject's levels."""
        sums = np.zeros(len(self.counts), np.uint64)
        np.add.at(sums, self.subject, mix(self.value_codes.astype(np.uint64) << np.uint64(32), self.place))
        return sums

    def take(self, subjects: Ints) -> "Levels":
        """Keep these subjects."""
        starts, kept = select_lists(self.starts, subjects)
        return Levels(starts, self.value_codes[kept], self.step_codes[kept])

    def joined(self, starts: Ints) -> "Levels":
        """Join consecutive lists, such as a person's courses, which `starts` divides."""
        return replace(self, starts=self.starts[starts])

    def strict(self) -> "Levels":
        """Take no level as coarser than most of its size are, so that 12.0 among tenths is not a rounded 12.3."""
        step_codes = self.step_codes.copy()
        decade = np.floor((self.logs + GRID) / np.log(10))
        for each in np.unique(decade):
            alike = decade == each
            step_codes[alike] = np.minimum(step_codes[alike], np.median(step_codes[alike]))
        return replace(self, step_codes=step_codes)


def _are_logs(written: Floats, read: Floats, stated: bool) -> bool:
    """Say whether the file holds logarithms, which a description can undo with `dv_scale` or with `derive`."""
    usable = (read > 0) & (written != 0)
    if len(np.unique(written[usable])) < 2:
        return stated
    logs = np.log(read[usable])
    if np.ptp(logs - np.log(np.abs(written[usable]))) < _PROPORTIONAL:
        return False
    return stated or bool(np.ptp(logs - written[usable]) < _PROPORTIONAL)


def _steps(values: Floats) -> Floats:
    """Give the unit that each value may have been rounded to.

    >>> _steps(np.array([12.5, 13.0, 20.0])).round(6).tolist()
    [0.1, 1.0, 1.0]
    """
    if not len(values):
        return values
    digits, unit = leading_digits(values, _DIGITS)
    n_zeros = (digits[:, None] % 10 ** np.arange(1, _DIGITS) == 0).sum(axis=1)
    steps = unit * 10.0**n_zeros
    # One digit, as in 20 or 3000, does not show where the rounding was; the longer values do.
    is_longer = n_zeros < _DIGITS - 1
    coarsest = steps[is_longer].max() if is_longer.any() else steps.min()
    return np.asarray(np.maximum(np.minimum(steps, coarsest), _lattice(values)))


def _lattice(values: Floats) -> float:
    """Give the spacing of values that were rounded and then rescaled, or else 0.

    >>> round(_lattice(np.array([1.1, 3.3, 11, 12.1, 14.3, 57.2])), 6), _lattice(np.array([1, 3.3, 11, 12.1, 14.9, 57]))
    (1.1, 0.0)
    """
    distinct = np.unique(values[values > 0])
    if not len(distinct) or len(values) < _FEWEST_ON_A_LATTICE:
        return 0.0
    smallest_gap = np.diff(distinct, prepend=0).min()
    for spacing in (smallest_gap, smallest_gap / 2):
        # Each larger multiple is found with the spacing that the smaller ones gave.
        for value in distinct[:: 1 + len(distinct) // _MOST_MULTIPLES]:
            spacing = value / np.round(value / spacing)
        multiples = distinct / spacing
        if np.abs(multiples - np.round(multiples)).max() < _OFF_THE_LATTICE:
            return float(spacing)
    return 0.0
