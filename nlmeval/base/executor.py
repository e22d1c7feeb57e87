"""Where work runs: threads for compiled batches; processes or a cluster for whole repetitions.

Every task is a pure function of its item, so results depend on neither the place nor the number of workers.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from time import monotonic
from typing import Generic, TypeVar

from nlmeval.base.errors import InputError
from nlmeval.base.progress import silence, tracked

T = TypeVar("T")
R = TypeVar("R")

_WORTH_NEW_PROCESSES_SECONDS = 1.5


@dataclass
class Resources:
    workers: int = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    scheduler: str | None = None


resources = Resources()
_this_thread = threading.local()


def _work_alone() -> None:
    _this_thread.alone = True


@cache
def _threads(workers: int) -> Executor:
    return ThreadPoolExecutor(workers, initializer=_work_alone)


def _in_order(pool: Executor, task: Callable[[T], R], items: Sequence[T], ahead: int) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(task, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def streamed(task: Callable[[T], R], items: Sequence[T], label: str = "", ahead: int = 1) -> Iterator[R]:
    """Results in order, from threads that stay at most `ahead` items each in front of the reader."""
    if len(items) < 2 or resources.workers == 1 or getattr(_this_thread, "alone", False):
        return tracked(map(task, items), label, len(items))
    results = _in_order(_threads(resources.workers), task, items, ahead * resources.workers)
    return tracked(results, label, len(items))


def in_threads(task: Callable[[T], R], items: Sequence[T], label: str = "") -> list[R]:
    return list(streamed(task, items, label, ahead=len(items)))


@dataclass(frozen=True)
class _InWorker(Generic[T, R]):
    task: Callable[[T], R]

    def __call__(self, item: T) -> R:
        _work_alone()
        silence()
        return self.task(item)


def repetitions(task: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
    """Run a picklable task on each item: on the cluster if one is named, else in processes if that pays."""
    return list(tracked(_repetitions(task, items), label, len(items)))


def _repetitions(task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    if getattr(_this_thread, "alone", False) or (resources.workers == 1 and not resources.scheduler):
        yield from map(task, items)
        return
    done, started = 0, monotonic()
    while not resources.scheduler and done < len(items):
        yield task(items[done])
        done += 1
        left = len(items) - done
        if done > 1 and left > 1 and (monotonic() - started) / done * left > _WORTH_NEW_PROCESSES_SECONDS:
            break
    if done < len(items):
        with _other_processes() as pool:
            yield from _in_order(pool, _InWorker(task), items[done:], ahead=256)


@contextmanager
def _other_processes() -> Iterator[Executor]:
    if resources.scheduler is None:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        with ProcessPoolExecutor(resources.workers, get_context("spawn")) as pool:
            yield pool
        return
    try:
        from distributed import Client

        client = Client(resources.scheduler, timeout=10, set_as_default=False)
    except ImportError:
        raise InputError("--scheduler needs Dask.", "install nlmeval with its `cluster` extra.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {resources.scheduler}: {error}", "check that it is running.") from None
    with client:
        yield client.get_executor(pure=False)
