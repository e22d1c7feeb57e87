"""Bytecode for the source that `dataclass` and `namedtuple` write while classes are defined.

Python keeps the bytecode of files, but compiles this anew in every process. With our libraries' classes, that comes
to a twentieth of a short run.
"""

import collections
import dataclasses
import marshal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nlmeval import __version__
from nlmeval.base import cache

_IDENTITY = f"generated code {__version__} {sys.version}"  # so that earlier releases' classes do not pile up


@contextmanager
def compiled_once() -> Iterator[None]:
    """Inside the block, those two take their bytecode from the cache, and add to it what it lacks."""
    stored = cache.stored(_IDENTITY)
    known: dict[tuple[str, str], bytes] = marshal.loads(stored) if stored else {}
    n_stored = len(known)

    def bytecode(source: str, mode: str) -> Any:
        if (source, mode) not in known:
            known[source, mode] = marshal.dumps(compile(source, "<string>", mode, dont_inherit=True))
        return marshal.loads(known[source, mode])

    # A module's own names come before the built-in ones, so no other code is affected.
    vars(dataclasses)["exec"] = lambda source, *names: exec(bytecode(source, "exec"), *names)
    vars(collections)["eval"] = lambda source, *names: eval(bytecode(source, "eval"), *names)
    try:
        yield
    finally:
        del vars(dataclasses)["exec"], vars(collections)["eval"]
        if len(known) > n_stored:
            cache.store(_IDENTITY, marshal.dumps(known))
