"""A stored list of subjects: enough to recognise them again. docs/identity.md says what it reveals."""

import base64
import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nlmeval.base.arrays import Ints, starts_of
from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.identity.courses import CourseHashes
from nlmeval.identity.covariates import CovariateHashes
from nlmeval.identity.format_2.roster import Roster as OldRoster
from nlmeval.identity.hashing import Hashes, hash_texts
from nlmeval.identity.levels import Levels
from nlmeval.identity.traits import SALT_BYTES, SubjectTraits

_PREFIX = "3:"  # the format; earlier ones are base 64 alone, which has no colon


@immutable
class Roster:
    """Some subjects' `SubjectTraits` under one salt."""

    salt: bytes
    cohort: int  # a hash of its name
    names: Hashes  # of the IDs
    numbers: NDArray[np.uint32]  # hashes of the IDs' numbers
    endings: NDArray[np.uint16]  # hashes of their last two digits, which survive adding 100 or 1000
    positions: Ints  # in their dataset
    levels: Levels
    covariates: CovariateHashes
    courses: CourseHashes | None  # for data with dates or episodes; release 0.3.0 stored none

    @classmethod
    def of(cls, traits: SubjectTraits, salt: bytes | None = None) -> "Roster":
        """List the subjects, under their own salt or that of a roster that they are to be compared with."""
        salt = salt or traits.salt
        return cls(
            salt=salt,
            cohort=int(hash_texts([repr(traits.data.cohort)], salt)[0]),
            names=hash_texts(traits.data.ids, salt),
            numbers=hash_texts(traits.numbers, salt).astype(np.uint32),
            endings=hash_texts((each[-2:].zfill(2) for each in traits.numbers), salt).astype(np.uint16),
            positions=np.arange(traits.data.n_subjects),
            levels=traits.levels,
            covariates=traits.covariates.hashed(salt),
            courses=traits.courses.hashed(salt) if traits.courses else None,
        )

    def __len__(self) -> int:
        return len(self.names)

    def take(self, subjects: Ints) -> "Roster":
        """Keep these subjects."""
        return replace(
            self,
            names=self.names[subjects],
            numbers=self.numbers[subjects],
            endings=self.endings[subjects],
            positions=self.positions[subjects],
            levels=self.levels.take(subjects),
            covariates=self.covariates.take(subjects),
            courses=self.courses.take(subjects) if self.courses else None,
        )

    def to_json(self) -> dict[str, int | str]:
        """Give the roster as it is stored: the salt, and then these arrays, masked by it."""
        arrays: list[tuple[np.ndarray, str]] = [
            (np.array([self.cohort, len(self.covariates.names)], np.uint64), "<u8"),
            (self.names, "<u8"),
            (self.numbers, "<u4"),
            (self.endings, "<u2"),
            (self.positions, "<u4"),
            (self.levels.counts, "<u4"),
            (self.levels.value_codes, "<u2"),
            (self.levels.step_codes, "u1"),
            (self.covariates.names, "<u8"),
            (self.covariates.cells, "u1"),
        ]
        if courses := self.courses:
            arrays += [(np.diff(courses.starts), "<u4"), (courses.episodes, "<u2"), (courses.months, "<u2")]
        packed = b"".join(array.astype(kind).tobytes() for array, kind in arrays)
        packed += zlib.crc32(packed).to_bytes(4, "little")
        text = base64.b64encode(self.salt + _masked(packed, self.salt)).decode()
        return {"count": len(self), "fingerprints": _PREFIX + text}


AnyRoster = Roster | OldRoster


def read_roster(content: Mapping[str, object], source: str) -> AnyRoster:
    """Read a stored roster of any format. `source` names the file, in case it is damaged."""
    text = content.get("fingerprints")
    count = content.get("count")
    if not (isinstance(text, str) and text.startswith(_PREFIX) and isinstance(count, int)):
        return OldRoster.from_json(dict(content), source)
    try:
        return _decoded(base64.b64decode(text.removeprefix(_PREFIX), validate=True), count)
    except (ValueError, OverflowError):
        fault = f"{source}: its subjects' fingerprints are damaged."
        raise InputError(fault, "use the file as nlmeval wrote it.") from None


def _masked(content: bytes, salt: bytes) -> bytes:
    """Mask bytes, or unmask them. This is no encryption, since the salt is stored with them."""
    mask = hashlib.shake_128(salt).digest(len(content))
    return bytes(np.frombuffer(content, np.uint8) ^ np.frombuffer(mask, np.uint8))


def _decoded(stored: bytes, n_subjects: int) -> Roster:
    salt = stored[:SALT_BYTES]
    packed = _masked(stored[SALT_BYTES:], salt)
    if n_subjects < 0 or zlib.crc32(packed[:-4]).to_bytes(4, "little") != packed[-4:]:
        raise ValueError("the checksum differs")
    offset = 0

    def read(kind: type[np.unsignedinteger], count: int) -> np.ndarray:
        nonlocal offset
        array = np.frombuffer(packed, np.dtype(kind).newbyteorder("<"), count, offset)
        offset += array.nbytes
        return array

    cohort, n_columns = read(np.uint64, 2).tolist()
    names = read(np.uint64, n_subjects)
    numbers = read(np.uint32, n_subjects)
    endings = read(np.uint16, n_subjects)
    positions = read(np.uint32, n_subjects).astype(np.int64)
    counts = read(np.uint32, n_subjects).astype(np.int64)
    levels = Levels(starts_of(counts), read(np.uint16, counts.sum()), read(np.uint8, counts.sum()))
    columns = read(np.uint64, n_columns)
    cells = read(np.uint8, n_subjects * n_columns * 2).reshape(n_subjects, n_columns, 2)
    courses = None
    if offset < len(packed) - 4:
        starts = starts_of(read(np.uint32, n_subjects).astype(np.int64))
        courses = CourseHashes(starts, read(np.uint16, starts[-1]), read(np.uint16, starts[-1]))
    if offset != len(packed) - 4:
        raise ValueError("the count differs")
    return Roster(salt, cohort, names, numbers, endings, positions, levels, CovariateHashes(columns, cells), courses)
