"""Have kernels compiled by a child process, so that numba and its settings stay out of the caller's.

Starting numba takes about a second, so one child serves request after request. It is stopped when it has been idle
for a while or this process exits, and it ends by itself when its input closes, as it does if this process is killed.
"""

import atexit
import contextlib
import io
import os
import subprocess
import sys
import threading
from pathlib import Path

from nlmeval.engine.native.compiler_process import REPLY

IDLE_SECONDS = 30.0  # a run that pauses for longer loses a few per cent to the restart

_HERE = Path(__file__).parent
_IMPORT_ROOT = _HERE.parents[2]  # the folder that holds this copy of nlmeval


class CompilationError(RuntimeError):
    """A kernel could not be compiled. The message holds all that the compiler printed."""


class Compiler:
    """The child process, which is started on demand and takes one request at a time."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._idle_timer: threading.Timer | None = None
        atexit.register(self.stop_if_idle)
        if os.name == "posix":
            os.register_at_fork(after_in_child=self.disown)

    def compile(self, module: str, function: str) -> bytes:
        with self._lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            try:
                if self._process is None or self._process.poll() is not None:
                    self.stop()
                    self._process = _start()
                code = _request(self._process, module, function)
            except BaseException:  # also after an interrupt, or the late reply would answer the next request
                self.stop()
                raise
            self._idle_timer = threading.Timer(IDLE_SECONDS, self.stop)
            self._idle_timer.daemon = True
            self._idle_timer.start()
            return code

    def stop(self) -> None:
        with self._lock:
            process = self._process
            self._process = None
            if process:
                process.kill()  # it writes no files, so it has nothing to finish
                process.wait()
                _close_pipes(process)

    def stop_if_idle(self) -> None:
        """Do not wait for a background thread's request: a busy child ends once it finds its pipes closed."""
        if self._lock.acquire(blocking=False):
            self.stop()
            self._lock.release()

    def disown(self) -> None:
        """In a fork, leave the child to the original process, and do not keep it alive by holding its input open."""
        if self._process:
            for pipe in (self._process.stdin, self._process.stdout):
                assert isinstance(pipe, io.BufferedReader | io.BufferedWriter)
                pipe.raw.close()  # a thread that the fork lacks may hold the lock of the buffer
            self._process.poll()  # finds that it is not our child, and so will not warn that it still runs
        self._lock = threading.RLock()
        self._process = None
        self._idle_timer = None


_compiler = Compiler()


def compile_kernel(module: str, function: str) -> bytes:
    """Return a kernel as an object file, or raise CompilationError."""
    return _compiler.compile(module, function)


def _start() -> "subprocess.Popen[bytes]":
    # -P keeps the working folder off the import path. The caller's warning filters must not fail a compilation.
    command = [sys.executable, "-P", "-W", "ignore", "-m", "nlmeval.engine.native.compiler_process"]
    try:
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=_environment(),
            cwd=_HERE,  # numba would obey a .numba_config.yaml in the caller's folder
            start_new_session=True,  # Ctrl-C is for the caller alone
        )
    except OSError as error:
        raise CompilationError(f"cannot start {sys.executable} to compile the engine: {error.strerror}.") from error


def _environment() -> dict[str, str]:
    """Return the caller's environment and import path, with our own settings for numba in place of the caller's."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment["NUMBA_OPT"] = "0"  # the finished kernel is optimised once, by `machine.object_file`
    environment["OPENBLAS_NUM_THREADS"] = "1"  # starting threads would only take time
    # An empty entry means the working folder, which may have changed since nlmeval was imported from it.
    folders = [Path(entry).absolute() if entry else _IMPORT_ROOT for entry in sys.path]
    environment["PYTHONPATH"] = os.pathsep.join(map(str, [*folders, _IMPORT_ROOT]))
    return environment


def _request(process: "subprocess.Popen[bytes]", module: str, function: str) -> bytes:
    assert process.stdin
    assert process.stdout
    with contextlib.suppress(OSError):  # if the child has ended, its output says why
        process.stdin.write(f"{module} {function}\n".encode())
        process.stdin.flush()
    printed = []
    for raw_line in process.stdout:
        line = raw_line.decode(errors="replace")
        if not line.startswith(REPLY):
            printed.append(line)
        elif line.endswith("\n"):  # otherwise it was cut short
            return bytes.fromhex(line.removeprefix(REPLY))
    fault = f"cannot compile {module}.{function}; the compiler ended with status {process.wait()}."
    raise CompilationError(f"{fault}\n{''.join(printed)}".rstrip())


def _close_pipes(process: "subprocess.Popen[bytes]") -> None:
    for pipe in filter(None, (process.stdin, process.stdout)):
        with contextlib.suppress(OSError):  # a request that was never read cannot be flushed
            pipe.close()
