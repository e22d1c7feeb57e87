"""Salted fingerprints of subjects: enough to recognise them again, without their IDs or values."""

import base64
import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nlmeval.base.arrays import Floats, Ints, owners, select_lists, starts_of
from nlmeval.base.errors import InputError
from nlmeval.data.dataset import Dataset

Hashes = NDArray[np.uint64]
DIGITS = 5  # of a value; what survives any re-saving
TIME_BITS = np.uint64(2**18 - 1)  # these bits of a level's token depend on its time alone
_ARRAYS = {"names": "<u8", "designs": "<u8", "signatures": "<u8", "n_levels": "<u4", "n_tokens": "<u4", "tokens": "<u8"}


def _mix(state: Hashes, values: Floats | Ints) -> Hashes:
    """One round of SplitMix64's finaliser."""
    state = (state ^ values.astype(np.int64).view(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return state ^ (state >> np.uint64(31))


def significant(values: Floats) -> tuple[Floats, Floats]:
    """The first DIGITS digits as a whole number, and its power of ten. The nudges keep round numbers off the edges."""
    power = np.floor(np.log10(np.maximum(np.abs(values), 1e-300)) + 1e-6) - (DIGITS - 1)
    return np.floor(values / 10.0**power + 0.5137), power


def _mix_value(state: Hashes, values: Floats) -> Hashes:
    digits, power = significant(values)
    return _mix(_mix(state, digits), power)


def _distinct(owner: Ints, tokens: Hashes) -> tuple[Ints, Hashes]:
    order = np.lexsort((tokens, owner))
    owner, tokens, new = owner[order], tokens[order], np.ones(len(order), np.bool_)
    new[1:] = (owner[1:] != owner[:-1]) | (tokens[1:] != tokens[:-1])
    return owner[new], tokens[new]


def cohort_hash(data: Dataset, salt: str) -> str:
    return hashlib.sha256(repr((salt, data.cohort)).encode()).hexdigest()[:16]


def coarsened(data: Dataset) -> Dataset:
    """To two digits and whole units of time: what is left of a file that was exported again with less precision."""
    digits, power = significant(data.level)
    return replace(
        data, level=np.floor(digits / 1000 + 0.4563) * 10.0 ** (power + 3), time=np.floor(data.time + 0.3863)
    )


def level_times(data: Dataset) -> tuple[Floats, Floats]:
    """In hundredths, as recorded and since the subject's first dose: one survives a new time origin, one new doses."""
    doses, origin = np.flatnonzero(data.is_dose)[::-1], np.zeros(data.n_subjects)
    origin[data.subject[doses]] = data.time[doses]
    times = data.time[data.is_level]
    recorded, since = (np.floor(100 * each + 0.5137) for each in (times, times - origin[data.subject[data.is_level]]))
    return recorded, since


@dataclass(frozen=True)
class Fingerprints:
    """One dataset's subjects under one salt."""

    names: Hashes
    designs: Hashes  # the first dose and the first covariates
    signatures: Hashes  # all levels together
    level_starts: Ints
    n_levels: Ints  # distinct ones
    tokens: Hashes  # [level, clock]

    @classmethod
    def of(cls, data: Dataset, salt: str, levels: Floats | None = None) -> "Fingerprints":
        key = bytes.fromhex(salt)
        seed = np.frombuffer(key[:8], "<u8")
        names = b"".join(hashlib.blake2b(each.encode(), digest_size=8, key=key).digest() for each in data.ids)
        doses, first_dose = np.flatnonzero(data.is_dose)[::-1], np.zeros(data.n_subjects)
        first_dose[data.subject[doses]] = data.amount[doses]
        designs = _mix_value(seed, first_dose)
        for column in data.covariates[data.starts[:-1]].T:
            designs = designs + _mix_value(~seed, column)
        values = _mix(
            _mix_value(seed, data.level[data.is_level] if levels is None else levels),
            data.censored[data.is_level].astype(np.int64),
        )
        tokens = np.column_stack(
            [(_mix(values, at) & ~TIME_BITS) | (_mix(seed, at) & TIME_BITS) for at in level_times(data)]
        )
        signatures, (owner, distinct) = (
            np.zeros(data.n_subjects, np.uint64),
            _distinct(data.subject[data.is_level], tokens[:, 1]),
        )
        np.add.at(signatures, owner, distinct)
        starts = np.searchsorted(np.flatnonzero(data.is_level), data.starts)
        return cls(
            np.frombuffer(names, "<u8"),
            designs,
            signatures,
            starts,
            np.bincount(owner, minlength=data.n_subjects),
            tokens,
        )


@dataclass(frozen=True)
class Roster:
    salt: str
    cohort: str  # a hash of its name
    names: Hashes
    designs: Hashes
    signatures: Hashes
    n_levels: Ints
    n_tokens: Ints
    tokens: Hashes
    coarse: "Roster | None" = None  # of `coarsened` data

    @classmethod
    def of(cls, data: Dataset, with_coarse: bool = True) -> "Roster":
        """The salt comes from the data, so that a repeated step gives the same bytes."""
        salt = hashlib.sha256(data.level[data.is_level].tobytes() + data.time.tobytes()).hexdigest()[:32]
        fingerprints = Fingerprints.of(data, salt)
        owner, tokens = _distinct(np.repeat(owners(fingerprints.level_starts), 2), fingerprints.tokens.ravel())
        n_tokens = np.bincount(owner, minlength=data.n_subjects)
        hashes, coarse = (
            (fingerprints.names, fingerprints.designs, fingerprints.signatures),
            cls.of(coarsened(data), False) if with_coarse else None,
        )
        return cls(salt, cohort_hash(data, salt), *hashes, fingerprints.n_levels, n_tokens, tokens, coarse)

    def __len__(self) -> int:
        return len(self.names)

    def take(self, subjects: Ints) -> "Roster":
        tokens = self.tokens[select_lists(starts_of(self.n_tokens), subjects)[1]]
        hashes = (self.names[subjects], self.designs[subjects], self.signatures[subjects])
        coarse = None if self.coarse is None else self.coarse.take(subjects)
        return Roster(self.salt, self.cohort, *hashes, self.n_levels[subjects], self.n_tokens[subjects], tokens, coarse)

    def to_json(self) -> dict[str, Any]:
        packed = b"".join(getattr(self, name).astype(kind).tobytes() for name, kind in _ARRAYS.items())
        content = {
            "count": len(self),
            "fingerprints": base64.b64encode(bytes.fromhex(self.salt + self.cohort) + packed).decode(),
        }
        return content | ({} if self.coarse is None else {"coarse": self.coarse.to_json()["fingerprints"]})

    @classmethod
    def from_json(cls, content: dict[str, Any], source: str) -> "Roster":
        try:
            packed, offset = base64.b64decode(content["fingerprints"], validate=True), 24
            arrays: dict[str, Any] = {}
            for name, kind in _ARRAYS.items():
                array = np.frombuffer(packed, kind, -1 if name == "tokens" else content["count"], offset)
                arrays[name], offset = array if kind == "<u8" else array.astype(np.int64), offset + array.nbytes
            if arrays["n_tokens"].sum() == len(arrays["tokens"]):
                if "coarse" in content:
                    arrays["coarse"] = cls.from_json(
                        {"count": content["count"], "fingerprints": content["coarse"]}, source
                    )
                return cls(packed[:16].hex(), packed[16:24].hex(), **arrays)
        except (KeyError, TypeError, ValueError):
            pass
        raise InputError(f"{source}: its subjects' fingerprints are damaged.", "use the file as nlmeval wrote it.")
