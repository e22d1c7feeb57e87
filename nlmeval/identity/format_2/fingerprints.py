"""Salted hashes of subjects' IDs, designs and levels.

Stored studies hold these hashes, so no constant or step here may change.
"""

import hashlib
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import Dataset

Hashes = NDArray[np.uint64]

DIGITS = 5  # of a value; this many survive any re-saving, even in single precision
TIME_BITS = np.uint64(2**18 - 1)  # these bits of a level's token depend on its time alone
TOKENS_PER_LEVEL = 2  # one for each of `level_times`
TINY = 1e-300  # keeps zero out of logarithms and divisors
_COARSE_DIGITS = 2  # about the fewest that an export keeps
_TICKS_PER_TIME_UNIT = 100  # exports seldom keep fewer than two decimals of a time

# Values are rounded as floor(value + offset). These offsets are not round numbers, so no recorded value lies on an
# edge, where the slightest error would tip it over.
_ROUNDING_OFFSET = 0.5137
_COARSE_LEVEL_OFFSET = 0.4563
_COARSE_TIME_OFFSET = 0.3863
_POWER_OFFSET = 1e-6  # so that 9.9999999 has the same power of ten as 10


def _mix(state: Hashes, values: Floats | Ints) -> Hashes:
    """Mix whole numbers into hashes by one round of SplitMix64, whose published constants these are."""
    state = (state ^ values.astype(np.int64).view(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def _mix_value(state: Hashes, values: Floats) -> Hashes:
    digits, power = significant(values)
    return _mix(_mix(state, digits), power)


def significant(values: Floats) -> tuple[Floats, Floats]:
    """Give each value's first DIGITS digits as a whole number, and the power of ten that scales them back.

    >>> significant(np.array([12.3456]))
    (array([12346.]), array([-3.]))
    """
    magnitude = np.floor(np.log10(np.maximum(np.abs(values), TINY)) + _POWER_OFFSET)
    power = magnitude - (DIGITS - 1)
    return np.floor(values / 10.0**power + _ROUNDING_OFFSET), power


def distinct_tokens(subject: Ints, tokens: Hashes) -> tuple[Ints, Hashes]:
    """Sort pairs of a subject and a token, and drop the repeats."""
    order = np.lexsort((tokens, subject))
    subject = subject[order]
    tokens = tokens[order]
    is_new = np.ones(len(order), np.bool_)
    is_new[1:] = (subject[1:] != subject[:-1]) | (tokens[1:] != tokens[:-1])
    return subject[is_new], tokens[is_new]


def cohort_hash(data: Dataset, salt: str) -> str:
    """Hash the name of the data's cohort to eight bytes, in hexadecimal."""
    return hashlib.sha256(repr((salt, data.cohort)).encode()).hexdigest()[:16]


def coarsened(data: Dataset) -> Dataset:
    """Round levels to two digits and times to whole units, which survive an export with less precision."""
    digits, power = significant(data.level)
    dropped = DIGITS - _COARSE_DIGITS
    level = np.floor(digits / 10**dropped + _COARSE_LEVEL_OFFSET) * 10.0 ** (power + dropped)
    return replace(data, level=level, time=np.floor(data.time + _COARSE_TIME_OFFSET))


def level_times(data: Dataset) -> tuple[Floats, Floats]:
    """Give each level's time in hundredths, as recorded and since the subject's first dose.

    The first survives a change to the doses, and the second a new time origin.
    """
    recorded = data.time[data.is_level]
    since_first_dose = recorded - _at_first_dose(data, data.time)[data.subject[data.is_level]]
    return _ticks(recorded), _ticks(since_first_dose)


def _ticks(times: Floats) -> Floats:
    return np.floor(_TICKS_PER_TIME_UNIT * times + _ROUNDING_OFFSET)


def _at_first_dose(data: Dataset, column: Floats) -> Floats:
    """Give a column's value at each subject's first dose, or 0 for a subject without one."""
    doses = np.flatnonzero(data.is_dose)[::-1]  # backwards, since the last assignment stands
    values = np.zeros(data.n_subjects)
    values[data.subject[doses]] = column[doses]
    return values


@immutable
class Fingerprints:
    """One dataset's subjects under one salt. A token is the hash of one level's value, censoring and time."""

    names: Hashes  # of the IDs
    designs: Hashes  # of the first dose and the first covariates
    signatures: Hashes  # of all of a subject's levels together
    level_starts: Ints
    n_levels: Ints  # distinct ones
    tokens: Hashes  # [level, each of `level_times`]

    @classmethod
    def of(cls, data: Dataset, salt: str, levels: Floats | None = None) -> "Fingerprints":
        """Hash the data's subjects. `levels` can stand in for the values of their levels."""
        key = bytes.fromhex(salt)
        seed = np.frombuffer(key[:8], "<u8")
        names = b"".join(hashlib.blake2b(each.encode(), digest_size=8, key=key).digest() for each in data.ids)

        # Hashes are added where the order of columns or levels must not matter.
        designs = _mix_value(seed, _at_first_dose(data, data.amount))
        for covariate in data.covariates[data.starts[:-1]].T:
            designs = designs + _mix_value(~seed, covariate)

        if levels is None:
            levels = data.level[data.is_level]
        outcomes = _mix(_mix_value(seed, levels), data.censored[data.is_level].astype(np.int64))
        tokens = np.column_stack(
            [(_mix(outcomes, times) & ~TIME_BITS) | (_mix(seed, times) & TIME_BITS) for times in level_times(data)]
        )
        subject, distinct = distinct_tokens(data.subject[data.is_level], tokens[:, 1])
        signatures = np.zeros(data.n_subjects, np.uint64)
        np.add.at(signatures, subject, distinct)
        return cls(
            names=np.frombuffer(names, "<u8"),
            designs=designs,
            signatures=signatures,
            level_starts=np.searchsorted(data.level_records, data.starts),
            n_levels=np.bincount(subject, minlength=data.n_subjects),
            tokens=tokens,
        )
