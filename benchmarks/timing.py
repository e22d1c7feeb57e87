"""Whole-process time and peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

NLMEVAL = str(Path(sys.executable).with_name("nlmeval"))


@dataclass
class Timing:
    seconds: float
    megabytes: float
    stdout: str


def timed(*command, cwd=None, env=None):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=out, stderr=err, cwd=cwd, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} exited {process.returncode}:\n{err.read()[-2000:]}")
        return Timing(seconds, usage.ru_maxrss / 1024, out.read())
