"""Keeping what is slow to make, such as machine code, between runs. A cache that is damaged or cannot be written only
costs time."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nlmeval.base.files import replacing

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_FILE_NAME_LENGTH = 32  # hexadecimal digits: 128 bits, which will not collide


def cache_folder() -> Path:
    """Return the folder in which compiled code is kept."""
    if folder := os.environ.get("NLMEVAL_CACHE"):
        return Path(folder)
    # Path.expanduser would raise for an account without a home folder.
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(caches, "nlmeval")


def cached(identity: str, build: Callable[[], bytes]) -> bytes:
    """Return the bytes stored under `identity`, or else build and store them."""
    content = stored(identity)
    if content is None:
        store(identity, content := build())
    return content


def stored(identity: str) -> bytes | None:
    with suppress(OSError):
        found = _path(identity).read_bytes()
        content = found[_CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() == found[:_CHECKSUM_BYTES]:
            return content
    return None


def store(identity: str, content: bytes) -> None:
    with suppress(OSError), replacing(_path(identity)) as draft:
        draft.write_bytes(hashlib.sha256(content).digest() + content)


def _path(identity: str) -> Path:
    return cache_folder() / f"{hashlib.sha256(identity.encode()).hexdigest()[:_FILE_NAME_LENGTH]}.bin"
