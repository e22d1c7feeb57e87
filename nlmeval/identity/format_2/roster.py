"""A stored list of subjects: enough to recognise them again, without their IDs or values."""

import base64
import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from nlmeval.base.arrays import Ints, owners, select_lists, starts_of
from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import Dataset
from nlmeval.identity.format_2.fingerprints import (
    TOKENS_PER_LEVEL,
    Fingerprints,
    Hashes,
    coarsened,
    cohort_hash,
    distinct_tokens,
)

# The stored bytes are the salt, the cohort's hash, and then these arrays in this order.
SALT_BYTES = 16
_HEADER_BYTES = SALT_BYTES + 8
_HASH = "<u8"
_COUNT = "<u4"
_ARRAYS = {
    "names": _HASH,
    "designs": _HASH,
    "signatures": _HASH,
    "n_levels": _COUNT,
    "n_tokens": _COUNT,
    "tokens": _HASH,
}


@immutable
class Roster:
    """Some subjects' `Fingerprints`, with each subject's tokens sorted and joined in one array."""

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
        """List the data's subjects. The salt comes from the data, so that a repeated step gives the same bytes."""
        digest = hashlib.sha256(data.level[data.is_level].tobytes() + data.time.tobytes()).digest()
        salt = digest[:SALT_BYTES].hex()
        fingerprints = Fingerprints.of(data, salt)
        subject = np.repeat(owners(fingerprints.level_starts), TOKENS_PER_LEVEL)
        subject, tokens = distinct_tokens(subject, fingerprints.tokens.ravel())
        return cls(
            salt=salt,
            cohort=cohort_hash(data, salt),
            names=fingerprints.names,
            designs=fingerprints.designs,
            signatures=fingerprints.signatures,
            n_levels=fingerprints.n_levels,
            n_tokens=np.bincount(subject, minlength=data.n_subjects),
            tokens=tokens,
            coarse=cls.of(coarsened(data), with_coarse=False) if with_coarse else None,
        )

    def __len__(self) -> int:
        return len(self.names)

    def take(self, subjects: Ints) -> "Roster":
        """Keep these subjects."""
        _, own_tokens = select_lists(starts_of(self.n_tokens), subjects)
        return replace(
            self,
            names=self.names[subjects],
            designs=self.designs[subjects],
            signatures=self.signatures[subjects],
            n_levels=self.n_levels[subjects],
            n_tokens=self.n_tokens[subjects],
            tokens=self.tokens[own_tokens],
            coarse=None if self.coarse is None else self.coarse.take(subjects),
        )

    def to_json(self) -> dict[str, Any]:
        """Give the roster as it is stored, with its bytes in base 64."""
        content = {"count": len(self), "fingerprints": self._encode()}
        if self.coarse is not None:
            content["coarse"] = self.coarse._encode()
        return content

    @classmethod
    def from_json(cls, content: dict[str, Any], source: str) -> "Roster":
        """Read what `to_json` gave. `source` names the file, in case it is damaged."""
        try:
            roster = cls._decode(content["fingerprints"], content["count"])
            if "coarse" in content:
                roster = replace(roster, coarse=cls._decode(content["coarse"], content["count"]))
        except (KeyError, TypeError, ValueError):
            fault = f"{source}: its subjects' fingerprints are damaged."
            raise InputError(fault, "use the file as nlmeval wrote it.") from None
        return roster

    def _encode(self) -> str:
        header = bytes.fromhex(self.salt + self.cohort)
        arrays = b"".join(getattr(self, name).astype(kind).tobytes() for name, kind in _ARRAYS.items())
        return base64.b64encode(header + arrays).decode()

    @classmethod
    def _decode(cls, text: str, n_subjects: int) -> "Roster":
        packed = base64.b64decode(text, validate=True)
        offset = _HEADER_BYTES
        arrays: dict[str, Any] = {}
        for name, kind in _ARRAYS.items():
            count = -1 if name == "tokens" else n_subjects  # the tokens take all that is left
            array = np.frombuffer(packed, kind, count, offset)
            offset += array.nbytes
            arrays[name] = array if kind == _HASH else array.astype(np.int64)
        if arrays["n_tokens"].sum() != len(arrays["tokens"]):
            raise ValueError("the tokens do not match their counts")
        return cls(salt=packed[:SALT_BYTES].hex(), cohort=packed[SALT_BYTES:_HEADER_BYTES].hex(), **arrays)
