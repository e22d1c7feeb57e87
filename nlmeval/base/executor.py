"""Where work runs: threads for compiled batches; processes or a cluster for whole repetitions.

Every task is a pure function of its item, so results depend on neither the place nor the number of workers.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from ctypes import c_int64
from dataclasses import replace
from threading import Semaphore
from time import monotonic
from typing import Generic, TypeVar

from nlmeval.base import interruption, spelling
from nlmeval.base.blas import one_blas_thread
from nlmeval.base.errors import NumericalError
from nlmeval.base.immutable import immutable
from nlmeval.base.progress import tracked
from nlmeval.base.settings import Settings, adopt, settings, usable_cores, using

T = TypeVar("T")
R = TypeVar("R")
S = TypeVar("S")

_WORTH_NEW_PROCESSES_SECONDS = 1.5  # starting them, with their imports, takes about half of this
_REPETITIONS_IN_FLIGHT = 256  # enough to keep a large cluster busy
_UNFINISHED_PER_WORKER = 2  # keeps the threads busy, and lets work that runs side by side take turns
_WAKE_SECONDS = 0.2  # a wait without an end cannot be interrupted on Windows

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


@contextmanager
def _new_threads() -> Iterator[Executor]:
    """Yield a pool of threads. If the block fails or is interrupted, they are told to stop and are not waited for."""
    stop = c_int64(0)
    pool = ThreadPoolExecutor(settings().workers, initializer=_start_thread, initargs=(settings().for_worker(), stop))
    try:
        yield pool
    except BaseException:
        stop.value = 1
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown()


def _start_thread(own: Settings, stop: c_int64) -> None:
    adopt(own)
    interruption.obey(stop)


def streamed(task: Callable[[T], R], items: Sequence[T], label: str = "", ahead: int = 1) -> Iterator[R]:
    """Yield results in order, from threads that stay at most `ahead` items each in front of the reader."""
    # A thread that is in compiled code cannot hear Ctrl-C, so a call hands even a single item to its threads.
    if _threads.get() is None and (len(items) < 2 or settings().workers == 1):
        return tracked(map(task, items), label, len(items))
    return tracked(_on_threads(task, items, ahead * settings().workers), label, len(items))


def in_threads(task: Callable[[T], R], items: Sequence[T], label: str = "") -> list[R]:
    """Run the task on each item, on all threads."""
    return list(streamed(task, items, label, ahead=len(items)))


def side_by_side(first: Callable[[], R], second: Callable[[], S]) -> tuple[R, S]:
    """Make two independent calls at once. They share the threads, so each uses them while the other's Python runs.

    If both fail, the error is the first one's, as it is with one worker.
    """
    if settings().workers == 1:
        return first(), second()
    thread = ThreadPoolExecutor(1)
    future = thread.submit(copy_context().run, second)
    thread.shutdown(wait=False)  # after an error, it ends when the threads that it shares refuse more work
    return first(), _awaited(future)


def _on_threads(task: Callable[[T], R], items: Sequence[T], ahead: int) -> Iterator[R]:
    if pool := _threads.get():
        yield from _in_order(pool, task, items, ahead)
        return
    with _new_threads() as pool:
        yield from _in_order(pool, task, items, ahead)


def _in_order(pool: Executor, task: Callable[[T], R], items: Sequence[T], ahead: int) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    room = Semaphore(_UNFINISHED_PER_WORKER * settings().workers)
    try:
        for item in items:
            while not room.acquire(timeout=_WAKE_SECONDS):
                continue
            pending.append(pool.submit(task, item))
            pending[-1].add_done_callback(lambda _: room.release())
            while pending and (len(pending) > ahead or pending[0].done()):
                yield _awaited(pending.popleft())
        while pending:
            yield _awaited(pending.popleft())
    finally:
        for future in pending:
            future.cancel()


def _awaited(future: Future[R]) -> R:
    while True:
        try:
            future.exception(_WAKE_SECONDS)
        except TimeoutError:
            continue
        return future.result()


@immutable
class _InWorker(Generic[T, R]):
    task: Callable[[T], R]
    settings: Settings

    def __call__(self, item: T) -> R:
        with using(self.settings):
            return self.task(item)


def lost_worker() -> NumericalError:
    """Make the error for a pool of processes that has broken."""
    hint = f"if memory ran out, use fewer {spelling.option('workers')}."
    return NumericalError("a worker process was killed, so its work is lost.", hint)


def repetitions(task: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
    """Run a picklable task on each item: on the cluster if one is named, else in processes if that pays."""
    if scheduler := settings().scheduler:
        from nlmeval.base.cluster import connected

        with connected(scheduler) as cluster:
            results = cluster.in_order(_InWorker(task, settings().for_worker()), items, _REPETITIONS_IN_FLIGHT)
            return list(tracked(results, label, len(items)))
    return list(tracked(_on_this_machine(task, items), label, len(items)))


def _on_this_machine(task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    if settings().workers == 1:
        yield from map(task, items)
        return
    done = 0
    started = monotonic()
    while done < len(items):
        yield task(items[done])
        done += 1
        left = len(items) - done
        seconds_left = (monotonic() - started) / done * left
        if done > 1 and left > 1 and seconds_left > _WORTH_NEW_PROCESSES_SECONDS:
            break
    if done < len(items):
        from nlmeval.base.processes import new_processes

        # Each process takes some hundreds of megabytes, and more of them than cores would gain nothing.
        with new_processes(min(settings().workers, usable_cores(), len(items) - done)) as pool:
            # None is ever cancelled: loky would then fail to kill its workers.
            futures = [pool.submit(_InWorker(task, settings().for_worker()), item) for item in items[done:]]
            yield from map(_awaited, futures)
