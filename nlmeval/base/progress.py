"""Notes and progress, always on stderr."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from nlmeval.base.settings import settings

T = TypeVar("T")

_QUIET_SECONDS = 1.0  # quicker work needs no progress
_REDRAW_SECONDS = 0.1  # on a terminal, where the bar is drawn over itself
_LOG_SECONDS = 10.0  # elsewhere, where each update is a new line
_BAR_WIDTH = 20
_showing = threading.Lock()


def note(message: str, kind: str = "note") -> None:
    """Tell the user something that is not a result."""
    print(f"{kind}: {message}", file=sys.stderr, flush=True)


def tracked(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield the items, showing progress once they prove slow. Work inside tracked work stays silent."""
    if not label or settings().in_worker or not _showing.acquire(blocking=False):
        yield from items
        return
    terminal = sys.stderr.isatty()
    due = time.monotonic() + _QUIET_SECONDS
    drawn = False
    try:
        for done, item in enumerate(items, 1):
            yield item
            if time.monotonic() >= due:
                due = time.monotonic() + (_REDRAW_SECONDS if terminal else _LOG_SECONDS)
                drawn = terminal
                print(f"{label} {_bar(done, total)}", end="\r" if terminal else "\n", file=sys.stderr, flush=True)
    finally:
        _showing.release()
        if drawn:
            print("\x1b[K", end="", file=sys.stderr, flush=True)


def _bar(done: int, total: int | None) -> str:
    if not total:
        return f"step {done}"
    return f"[{'#' * (_BAR_WIDTH * done // total):<{_BAR_WIDTH}}] {done / total:.0%}"
