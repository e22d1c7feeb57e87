"""Load machine code from a cache, and have it compiled if it is not there.

This process never imports numba: that would be half of a short run, and would mix numba's settings with the caller's.
"""

import contextlib
import hashlib
import os
import threading
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite

import nlmeval
from nlmeval.base.cache import cache_folder, cached, stored
from nlmeval.base.progress import note
from nlmeval.base.settings import settings
from nlmeval.engine.native import machine
from nlmeval.engine.native.frames import Routine

_PACKAGE = Path(__file__).parents[2]
# Every file that machine code is made from. A kernel must take its constants from these files alone.
_SOURCES = (
    "*/kernels/*.py",
    "*/layout.py",
    "engine/native/*.py",
    "engine/emitters/*.py",
    "engine/codegen.py",
    "engine/pattern.py",
    "engine/routines.py",
)

_libraries: dict[str, Any] = {}  # kept for good, since their addresses are in use
_loading = threading.RLock()
if os.name == "posix":  # a fork waits for other threads, so that it inherits neither a held lock nor half a library
    os.register_at_fork(before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release)


@cache
def kernel(module: str, function: str) -> Routine:
    """Return the address of a kernel, which is a function of one frame."""
    library = _library(f"{module}.{function}", partial(_compiled, module, function))
    address: Routine = library.get_function_address(machine.ENTRY)
    return address


def _compiled(module: str, function: str) -> bytes:
    """Give a kernel's machine code from the cache, where the second compiler may be about to put it."""
    if code := stored(_key(module, function)):
        return code
    from nlmeval.engine.native import ahead, compiler  # spares a warm run the import of subprocess

    _announce_compilation()
    with ahead.turn_for((module, function)):
        # A host program would not expect work to go on after its call.
        if settings().on_command_line and settings().workers > 1 and _can_keep_code():
            ahead.start(lambda name, build: cached(_key(*name), build))
        return cached(_key(module, function), partial(compiler.compile_kernel, module, function))


def _can_keep_code() -> bool:
    with contextlib.suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
    return os.access(cache_folder(), os.W_OK)


def routines(identity: str, assembly: Callable[[], str], names: tuple[str, ...]) -> list[Routine]:
    """Return the addresses of named functions in LLVM assembly, which is only asked for if `identity` is not cached."""
    library = _library(identity, lambda: cached(_key(identity), lambda: machine.assemble(assembly(), names)))
    return [library.get_function_address(name) for name in names]


def _library(identity: str, code: Callable[[], bytes]) -> Any:
    with _loading:
        if identity not in _libraries:
            _libraries[identity] = machine.load(code())
        return _libraries[identity]


def _key(*names: str) -> str:
    return " ".join([_toolchain(), *names])


@cache
def _announce_compilation() -> None:
    note(f"compiling the engine; this takes some seconds, once, and is kept in {cache_folder()}")


@cache
def _toolchain() -> str:
    """Describe all else that machine code depends on: our sources, the compilers and the processor."""
    sources = sorted(path for pattern in _SOURCES for path in _PACKAGE.glob(pattern))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return repr((digest, nlmeval.__version__, _numba_release(), llvmlite.__version__, machine.processor()))


def _numba_release() -> str:
    """Return the text of numba's version file, which is far quicker than importing numba or importlib.metadata."""
    spec = find_spec("numba")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("nlmeval needs numba, which is not installed.", name="numba")
    return Path(spec.origin).with_name("_version.py").read_text("utf-8")
