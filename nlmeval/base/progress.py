"""Notes and progress, always on stderr."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 1.0
_LOG_SECONDS = 10.0
_showing = threading.Lock()


def note(message: str, kind: str = "note") -> None:
    print(f"{kind}: {message}", file=sys.stderr, flush=True)


def tracked(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield the items, showing progress once they prove slow. Work inside tracked work stays silent."""
    if not label or not _showing.acquire(blocking=False):
        yield from items
        return
    terminal = sys.stderr.isatty()
    due, drawn = time.monotonic() + _QUIET_SECONDS, False
    try:
        for done, item in enumerate(items, 1):
            yield item
            if time.monotonic() >= due:
                due, drawn = time.monotonic() + (0.1 if terminal else _LOG_SECONDS), terminal
                bar = f"[{'#' * (20 * done // total):<20}] {done / total:.0%}" if total else f"step {done}"
                print(f"{label} {bar}", end="\r" if terminal else "\n", file=sys.stderr, flush=True)
    finally:
        _showing.release()
        if drawn:
            print("\x1b[K", end="", file=sys.stderr, flush=True)


def silence() -> None:
    """Show no progress from this process, which works for another."""
    _showing.acquire(blocking=False)
