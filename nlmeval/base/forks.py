"""Copies of the program, for Python's own work on objects that are slow to send to another process.

A copy has none of the threads, so its task must use neither polars nor the executor.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any, TypeVar

from nlmeval.base.executor import in_threads, lost_worker
from nlmeval.base.progress import tracked
from nlmeval.base.settings import settings, usable_cores

T = TypeVar("T")
R = TypeVar("R")

_FEWEST_ITEMS_EACH = 3  # fewer would not pay for the copy

_work: tuple[Callable[[Any], Any], Sequence[Any]]  # in a copy: the task and the items


def in_forks(task: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
    """Run the task on each item. Threads serve instead where forking is unsafe: in a host program, or off Linux."""
    count = min(settings().workers, usable_cores(), len(items) // _FEWEST_ITEMS_EACH)
    if count < 2 or not settings().on_command_line or sys.platform != "linux":
        return in_threads(task, items, label)
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(count, get_context("fork"), _start, (task, items))
    try:
        return list(tracked(pool.map(_run, range(len(items))), label, len(items)))
    except BrokenExecutor:
        raise lost_worker() from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(task: Callable[[Any], Any], items: Sequence[Any]) -> None:
    global _work
    _work = task, items
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends Ctrl-C to us too, but it is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _run(position: int) -> Any:
    task, items = _work
    return task(items[position])


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
    os._exit(1)
