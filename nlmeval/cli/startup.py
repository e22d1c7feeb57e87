"""What spares the program time at its start and end. The process is its own, so unlike the API it may tune that."""

import atexit
import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path

from nlmeval.base.settings import usable_cores

_MEGABYTE = 2**20
_BLOCK_BYTES = 7 * _MEGABYTE  # a larger block would not come from the heap
_USUAL_BLOCKS = 4  # what a small analysis takes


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
    if glibc := _glibc():
        glibc.mallopt(-1, 128 * _MEGABYTE)  # M_TRIM_THRESHOLD
        glibc.mallopt(-2, 32 * _MEGABYTE)  # M_TOP_PAD
        glibc.mallopt(-3, 8 * _MEGABYTE)  # M_MMAP_THRESHOLD
        glibc.mallopt(-8, 1)  # M_ARENA_MAX: so that what one thread has freed serves the others


def prepare_for_the_engine() -> None:
    """While Python imports on one core, let another do what needs no Python: fault in the heap, and open LLVM."""
    glibc = _glibc()
    llvmlite = find_spec("llvmlite")
    if not (glibc and llvmlite and llvmlite.origin and usable_cores() > 1):
        return
    library = Path(llvmlite.origin).parent / "binding" / "libllvmlite.so"
    glibc.malloc.restype = ctypes.c_void_p

    def prepare() -> None:
        glibc.dlopen(bytes(library), os.RTLD_NOW)  # unlike `ctypes.CDLL`, this lets other threads run
        blocks = [ctypes.c_void_p(glibc.malloc(_BLOCK_BYTES)) for _ in range(_USUAL_BLOCKS)]
        for block in filter(None, blocks):
            ctypes.memset(block, 0, _BLOCK_BYTES)
            glibc.free(block)

    threading.Thread(target=prepare, daemon=True).start()


def _glibc() -> ctypes.CDLL | None:
    library = ctypes.CDLL(None) if sys.platform == "linux" else None
    return library if hasattr(library, "mallopt") else None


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
