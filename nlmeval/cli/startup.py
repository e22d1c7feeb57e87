"""What spares the program time at its start and end. The process is its own, so unlike the API it may tune that."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec, module_from_spec


def load_special_functions() -> None:
    """Load the compiled part of `scipy.special` for `base.special`. The rest of it would be a sixth of a short run.

    An empty package stands in meanwhile, so this must come before any thread that may import the real one.
    """
    package = "scipy.special"
    if package in sys.modules or not (spec := find_spec(package)):
        return
    sys.modules[package] = module_from_spec(spec)
    with suppress(Exception):  # if SciPy has been rearranged, the whole package serves
        import_module(f"{package}._ufuncs")
    del sys.modules[package]


def keep_freed_memory() -> None:
    """glibc hands each batch's arrays back to the system, and faulting them in again is a quarter of a long run."""
    import ctypes

    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt:
        megabyte = 2**20
        mallopt(-1, 128 * megabyte)  # M_TRIM_THRESHOLD
        mallopt(-2, 32 * megabyte)  # M_TOP_PAD
        mallopt(-3, 8 * megabyte)  # M_MMAP_THRESHOLD
        mallopt(-8, 1)  # M_ARENA_MAX: so that what one thread has freed serves the others


@contextmanager
def without_teardown() -> Iterator[None]:
    """If the block exits the program, let threads and exit handlers finish, but do not free the objects one by one."""
    code: object = None

    @atexit.register  # handlers run in reverse, so those that the command's libraries add come first
    def end() -> None:
        if isinstance(code, int):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)

    try:
        yield
    except SystemExit as request:
        code = request.code
        raise
