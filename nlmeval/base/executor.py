"""Where work runs: threads for compiled batches; processes or a cluster for whole repetitions.

Every task is a pure function of its item, so results depend on neither the place nor the number of workers.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from time import monotonic
from typing import Generic, TypeVar

from nlmeval.base import spelling
from nlmeval.base.blas import ONE_THREAD, one_blas_thread
from nlmeval.base.errors import InputError
from nlmeval.base.progress import tracked
from nlmeval.base.settings import Settings, adopt, settings, using

T = TypeVar("T")
R = TypeVar("R")

_WORTH_NEW_PROCESSES_SECONDS = 1.5  # starting them, with their imports, takes about half of this
_REPETITIONS_IN_FLIGHT = 256  # enough to keep a large cluster busy

# The engine keeps working memory for each thread, so a call's threads last as long as the call does.
_threads: ContextVar[Executor | None] = ContextVar("nlmeval_threads", default=None)


@contextmanager
def workers(count: int | None = None, scheduler: str | None = None) -> Iterator[None]:
    """Run the block's parallel work on so many workers, and its repetitions on the cluster if one is named."""
    chosen = replace(settings(), workers=count or settings().workers, scheduler=scheduler)
    with using(chosen), one_blas_thread(), _new_threads() as pool:
        token = _threads.set(pool)
        try:
            yield
        finally:
            _threads.reset(token)


def _new_threads() -> Executor:
    return ThreadPoolExecutor(settings().workers, initializer=adopt, initargs=(settings().for_worker(),))


def streamed(task: Callable[[T], R], items: Sequence[T], label: str = "", ahead: int = 1) -> Iterator[R]:
    """Results in order, from threads that stay at most `ahead` items each in front of the reader."""
    if len(items) < 2 or settings().workers == 1:
        return tracked(map(task, items), label, len(items))
    return tracked(_on_threads(task, items, ahead * settings().workers), label, len(items))


def in_threads(task: Callable[[T], R], items: Sequence[T], label: str = "") -> list[R]:
    """Run the task on each item, on all threads."""
    return list(streamed(task, items, label, ahead=len(items)))


def _on_threads(task: Callable[[T], R], items: Sequence[T], ahead: int) -> Iterator[R]:
    if pool := _threads.get():
        yield from _in_order(pool, task, items, ahead)
        return
    with _new_threads() as pool:
        yield from _in_order(pool, task, items, ahead)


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


@dataclass(frozen=True)
class _InWorker(Generic[T, R]):
    task: Callable[[T], R]
    settings: Settings

    def __call__(self, item: T) -> R:
        with using(self.settings):
            return self.task(item)


def repetitions(task: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
    """Run a picklable task on each item: on the cluster if one is named, else in processes if that pays."""
    return list(tracked(_repetitions(task, items), label, len(items)))


def _repetitions(task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    if settings().workers == 1 and not settings().scheduler:
        yield from map(task, items)
        return
    done = 0
    started = monotonic()
    while not settings().scheduler and done < len(items):
        yield task(items[done])
        done += 1
        left = len(items) - done
        seconds_left = (monotonic() - started) / done * left
        if done > 1 and left > 1 and seconds_left > _WORTH_NEW_PROCESSES_SECONDS:
            break
    if done < len(items):
        with _other_processes() as pool:
            yield from _in_order(pool, _InWorker(task, settings().for_worker()), items[done:], _REPETITIONS_IN_FLIGHT)


@contextmanager
def _other_processes() -> Iterator[Executor]:
    scheduler = settings().scheduler
    if scheduler is None:
        # Unlike the standard library's, these processes do not run the user's script again as they start.
        from loky import ProcessPoolExecutor

        with ProcessPoolExecutor(settings().workers, env=ONE_THREAD) as pool:
            yield pool
        return
    try:
        from distributed import Client

        client = Client(scheduler, timeout=10, set_as_default=False)
    except ImportError:
        fault = f"{spelling.option('scheduler')} needs Dask."
        raise InputError(fault, "install nlmeval with its `cluster` extra.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{spelling.option('scheduler', scheduler)}: {error}", "check that it is running.") from None
    with client:
        yield client.get_executor(pure=False)
