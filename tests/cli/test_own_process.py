"""What the command line may do because the process is its own."""

import collections
import dataclasses
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from nlmeval.base import forks
from nlmeval.base.errors import NumericalError
from nlmeval.base.settings import Settings, using
from nlmeval.cli import generated_code

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="forks only on Linux")


def define(default):
    point = dataclasses.make_dataclass("Point", ["x", ("y", int, default)], frozen=True)
    return point(1), collections.namedtuple("Pair", "a b", defaults=[default])(1)


def test_cached_bytecode_holds_no_values_and_leaves_no_trace(tmp_path, monkeypatch):
    monkeypatch.setenv("NLMEVAL_CACHE", str(tmp_path))
    with generated_code.compiled_once():
        define(2)
    (file,) = tmp_path.iterdir()
    monkeypatch.setattr(generated_code, "compile", None, raising=False)
    with generated_code.compiled_once():
        point, pair = define(3)
    assert (repr(point), repr(pair)) == ("Point(x=1, y=3)", "Pair(a=1, b=3)")
    assert "exec" not in vars(dataclasses) and "eval" not in vars(collections)

    monkeypatch.delattr(generated_code, "compile")
    whole = file.read_bytes()
    file.write_bytes(whole[:-5])
    with generated_code.compiled_once():
        assert define(4)[1] == (1, 4)
    assert len(file.read_bytes()) == len(whole)


@pytest.fixture
def on_command_line(monkeypatch):
    monkeypatch.setattr(forks, "usable_cores", lambda: 2)
    with using(Settings(workers=2, on_command_line=True)):
        yield


@linux_only
@pytest.mark.usefixtures("on_command_line")
def test_forks_keep_the_order_of_items_that_cannot_be_pickled():
    items = [lambda n=n: n for n in range(9)]
    numbers, processes = zip(*forks.in_forks(lambda item: (item(), os.getpid()), items, ""), strict=True)
    assert numbers == tuple(range(9)) and os.getpid() not in processes


@linux_only
@pytest.mark.usefixtures("on_command_line")
def test_a_failure_in_a_fork_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        forks.in_forks(lambda n: 1 / n, range(9), "")
    with pytest.raises(NumericalError, match="a worker process was killed"):
        forks.in_forks(lambda n: os.kill(os.getpid(), signal.SIGKILL), range(9), "")


def test_a_host_program_is_never_forked():
    with using(Settings(workers=2)):
        assert set(forks.in_forks(lambda _: os.getpid(), range(9), "")) == {os.getpid()}


WAITING_FORKS = """
import os, time
from nlmeval.base import forks, settings
forks.usable_cores = lambda: 2
settings.adopt(settings.Settings(workers=2, on_command_line=True))
forks.in_forks(lambda _: (os.write(1, b"%d\\n" % os.getpid()), time.sleep(600)), range(9), "")
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


@linux_only
def test_forks_end_when_the_program_is_killed():
    with subprocess.Popen([sys.executable, "-c", WAITING_FORKS], stdout=subprocess.PIPE) as program:
        copies = [int(program.stdout.readline()) for _ in range(2)]
        program.kill()
    deadline = time.monotonic() + 30
    while any(map(is_running, copies)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not any(map(is_running, copies))


def test_help_lists_commands_and_options_under_headings(desk):
    overview = desk.run("--help").stdout
    assert overview.index("Steps, in order:") < overview.index("  refit ") < overview.index("Models and data:")
    refit = desk.run("refit --help").stdout
    assert refit.index("--free A,B") < refit.index("Files and resources:") < refit.index("--study DIR")
    assert "Did you mean 'refit'?" in desk.run("refi", 2).stderr
