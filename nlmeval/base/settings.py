"""How the current call runs. Settings belong to a call, not to the process, so calls cannot disturb each other."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nlmeval.base.immutable import immutable


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@immutable
class Settings:
    """The resources of one call, and how its messages are worded."""

    workers: int = usable_cores()
    scheduler: str | None = None  # the address of a Dask cluster
    on_command_line: bool = False  # whether messages name options as flags, or as Python's keywords
    in_worker: bool = False  # a worker hands out no work of its own, and shows no progress

    def for_worker(self) -> "Settings":
        """The settings of a thread or process that does part of this call's work."""
        return Settings(workers=1, on_command_line=self.on_command_line, in_worker=True)


_current: ContextVar[Settings] = ContextVar("nlmeval_settings", default=Settings())  # noqa: B039  (it is immutable)


def settings() -> Settings:
    """The settings of the call that is running."""
    return _current.get()


def adopt(new: Settings) -> None:
    """Use these settings for the rest of this thread's life."""
    _current.set(new)


@contextmanager
def using(new: Settings) -> Iterator[None]:
    """Use these settings inside the block."""
    token = _current.set(new)
    try:
        yield
    finally:
        _current.reset(token)
