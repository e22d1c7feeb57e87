"""Worker processes on this machine, which never outlive the process that started them."""

import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

# Unlike the standard library's, loky's processes do not run the user's script again as they start.
from loky import ProcessPoolExecutor

from nlmeval.base.blas import ONE_THREAD
from nlmeval.base.executor import lost_worker


@contextmanager
def new_processes(count: int) -> Iterator[Executor]:
    """Yield a pool of processes. They are killed if the block fails, and end by themselves if this process dies."""
    # Nothing is ever sent. The system closes our end however we die, and the workers see that.
    their_end, our_end = Pipe(duplex=False)
    with their_end, our_end:
        pool = ProcessPoolExecutor(count, env=ONE_THREAD, initializer=_start_worker, initargs=(their_end,))
        try:
            yield pool
        except BrokenExecutor:
            raise lost_worker() from None
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        pool.shutdown()


def _start_worker(parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends Ctrl-C to us too, but it is the parent's to handle
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: Connection) -> None:
    with suppress(EOFError, OSError):
        parent.recv_bytes()
    os._exit(1)
