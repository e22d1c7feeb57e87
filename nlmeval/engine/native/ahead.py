"""On a first run, a second compiler fills the cache with the kernels that will soon be wanted."""

import contextlib
import os
import threading
from collections.abc import Callable
from functools import partial

from nlmeval.engine.native.compiler import CompilationError, Compiler

Kernel = tuple[str, str]  # a module and a function
Store = Callable[[Kernel, Callable[[], bytes]], bytes]  # gives a kernel from the cache, or builds and stores it

# Every run needs the first. The rest start with what a score needs last, so that the caller seldom waits for one.
_USUAL = (
    ("nlmeval.engine.kernels.events", "solve"),
    ("nlmeval.estimation.kernels.focei", "contribute"),
    ("nlmeval.prediction.kernels.mixture", "tabulate"),
    ("nlmeval.prediction.kernels.summaries", "summarise"),
    ("nlmeval.estimation.kernels.transport", "follow"),
    ("nlmeval.scoring.kernels.medians", "medians"),
    ("nlmeval.prediction.kernels.interpolation", "interpolate"),
    ("nlmeval.prediction.kernels.extrapolation", "extrapolate"),
    ("nlmeval.prediction.kernels.modes", "find_modes"),
)

_compiler = Compiler()
_thread: threading.Thread | None = None
_building: dict[Kernel, threading.Lock] = {}  # held by whichever compiler is at work on a kernel
if os.name == "posix":
    os.register_at_fork(after_in_child=_building.clear)


def start(store: Store) -> None:
    """Start the second compiler, unless this process has had one. Nothing waits for it to finish."""
    global _thread
    if _thread is None:
        _thread = threading.Thread(target=_fill, args=(store,), daemon=True)
        _thread.start()


def turn_for(kernel: Kernel) -> threading.Lock:
    """Give the lock to hold while a kernel is built, so that the two compilers never build the same."""
    return _building.setdefault(kernel, threading.Lock())


def _fill(store: Store) -> None:
    with contextlib.suppress(CompilationError):  # the caller meets the same fault, and reports it
        for kernel in _USUAL:
            if (turn := turn_for(kernel)).acquire(blocking=False):
                try:
                    store(kernel, partial(_compiler.compile, *kernel))
                finally:
                    turn.release()
    _compiler.stop()
