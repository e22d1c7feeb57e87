"""Our own threads fill the cores. BLAS's would only contend with them, and make sums depend on their number."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

# For a process of our own, which can set these before NumPy is imported.
ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@lru_cache(maxsize=1)
def _controller(n_modules: int) -> Any:
    """Finding the loaded libraries takes milliseconds, so it is repeated only when more has been imported."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _SharedLimit:
    """The limit is the whole process's, so of several calls at once the first sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._undo.enter_context(_controller(len(sys.modules)).limit(limits=1, user_api="blas"))
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._undo.close()


_limit = _SharedLimit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread inside the block, and leave the host's setting as it was afterwards."""
    if ONE_THREAD.items() <= os.environ.items():
        yield
        return
    with _limit:
        yield
