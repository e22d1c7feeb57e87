"""Whole-process time and peak memory."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

NLMEVAL = str(Path(sys.executable).with_name("nlmeval"))


@dataclass
class Timing:
    seconds: float
    cpu_seconds: float
    megabytes: float
    stdout: str
    stderr: str


# A child starts with its parent's peak memory, so a small process has to stand between.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def timed(*command, cwd=None, env=None, exits=(0,)):
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    result = subprocess.run(launcher, capture_output=True, text=True, cwd=cwd, env=env)
    if result.returncode not in exits:
        raise RuntimeError(f"{command} exited {result.returncode}:\n{result.stderr[-2000:]}")
    return Timing(*map(float, result.stderr.split()[-3:]), result.stdout, result.stderr)
