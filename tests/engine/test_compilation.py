"""Kernels are compiled by a child process and cached. Each test runs a script as the host, with an empty cache."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import ROOT

from nlmeval.base.cache import cached
from nlmeval.data import dataset
from nlmeval.engine import layout

FRAME = """
from nlmeval.engine.native.frames import Frame

class Number(Frame):
    value: float
"""
KERNELS = """
import numpy as np
from small_frame import Number

print("noise that is not an answer", end="")

def double(number: Number):
    number.value *= 2

def triple(number: Number):
    number.value *= 3

def misspelt(number: Number):
    number.value = number.valeu
"""
HOST = """
import os, sys
from pathlib import Path
from small_frame import Number
from nlmeval.engine.native import compiler, loader

def on_seven(name):
    number = Number(value=7.0)
    number.run(loader.kernel("small_kernels", name))
    return number._words.view(float)[0]

def child():
    return compiler._compiler._process
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


@pytest.fixture
def host(tmp_path):
    """Run a script after the lines of HOST. It has no __main__ guard, so it must not be imported again."""
    (tmp_path / "small_frame.py").write_text(FRAME)
    (tmp_path / "small_kernels.py").write_text(KERNELS)

    def run(script, **variables):
        (tmp_path / "host.py").write_text(HOST + textwrap.dedent(script))
        environment = os.environ | {"NLMEVAL_CACHE": str(tmp_path / "cache"), "PYTHONPATH": str(ROOT)} | variables
        command = [sys.executable, "-W", "error::ResourceWarning", "host.py"]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        assert "Warning: subprocess" not in result.stderr
        return result

    return run


def test_a_cold_engine_leaves_the_host_alone(host):
    script = """
        import polars  # its import sets variables of its own

        before = dict(os.environ)
        from support import IV, typical

        print(round(typical(IV, "TIME,AMT,DV 0,100,. 10,0,1")[0], 6))
        assert dict(os.environ) == before
        assert "numba" not in sys.modules
    """
    result = host(script, PYTHONPATH=os.pathsep.join([str(ROOT), str(ROOT / "tests")]))
    assert result.stdout == "1.839397\n"  # 5 exp(−1)
    assert result.stderr.count("compiling the engine") == 1


def test_the_hosts_numba_and_ours_do_not_meet(host, tmp_path):
    (tmp_path / ".numba_config.yaml").write_text("disable_jit: 1")
    script = """
        import numba

        assert on_seven("double") == 14
        assert numba.config.DISABLE_JIT
        assert "nlmeval.engine.native.lanes" not in sys.modules
    """
    host(script, NUMBA_DISABLE_JIT="1")


def test_threads_share_one_child_without_a_writable_cache(host, tmp_path):
    script = """
        from concurrent.futures import ThreadPoolExecutor

        results = list(ThreadPoolExecutor(4).map(lambda name: (on_seven(name), child().pid), ["double", "triple"] * 2))
        assert [value for value, _ in results] == [14, 21, 14, 21]
        assert len({pid for _, pid in results}) == 1
    """
    host(script, NLMEVAL_CACHE=str(tmp_path / "small_frame.py" / "beneath a file"))


def test_an_error_is_readable_and_the_next_kernel_compiles(host):
    script = """
        try:
            on_seven("misspelt")
        except compiler.CompilationError as error:
            print(error)
        assert on_seven("double") == 14
    """
    message = host(script).stdout
    assert message.startswith("cannot compile small_kernels.misspelt")
    assert "number.value = number.valeu" in message


def test_an_idle_child_is_stopped_and_replaced_when_needed(host):
    host("""
        compiler.IDLE_SECONDS = 0.5
        start, children = compiler._start, []
        compiler._start = lambda: children.append(start()) or children[-1]
        on_seven("double")
        children[0].wait(timeout=60)
        assert on_seven("triple") == 21
        assert len(children) == 2
    """)


@posix_only
def test_a_fork_has_its_own_child_and_does_not_keep_the_originals_alive(host):
    host("""
        on_seven("double")
        original = child()
        released, release = os.pipe()
        if (fork := os.fork()) == 0:
            os.close(release)
            works = on_seven("triple") == 21 and child().pid != original.pid
            os.read(released, 1)
            sys.exit(not works)
        assert compiler.compile_kernel("small_kernels", "triple")
        assert child() is original
        original.stdin.close()  # as the system does when a host is killed
        assert original.wait(timeout=60) == 0
        os.close(release)
        assert os.waitpid(fork, 0)[1] == 0
    """)


@posix_only
def test_a_fork_does_not_wait_for_a_thread_that_was_awaiting_a_kernel(host):
    host("""
        import signal, threading, time
        on_seven("double")
        threading.Thread(target=child().stdout.readline, daemon=True).start()
        time.sleep(0.2)
        if (fork := os.fork()) == 0:
            os._exit(0)
        threading.Timer(20, os.kill, (fork, signal.SIGKILL)).start()
        os._exit(os.waitpid(fork, 0)[1])
    """)


@posix_only
def test_the_child_is_gone_when_the_host_has_exited(host):
    pid = int(host("on_seven('double'); print(child().pid)").stdout)
    with pytest.raises(ProcessLookupError):
        os.getpgid(pid)


def test_a_daemonic_worker_can_compile(host):
    """Dask's workers are daemonic, and so may not start children through multiprocessing."""
    host("""
        from multiprocessing import get_context

        if __name__ == "__main__":
            with get_context("spawn").Pool(1) as pool:
                assert pool.apply(on_seven, ["double"]) == 14
    """)


def test_a_kernel_is_compiled_once_and_again_if_damaged(host, tmp_path):
    script = "print(on_seven('double'), child() is not None)"
    assert host(script).stdout == "14.0 True\n"
    assert host(script).stdout == "14.0 False\n"
    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(file.read_bytes()[:-10])
    assert host(script).stdout == "14.0 True\n"


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_replaced(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("NLMEVAL_CACHE", str(tmp_path))
    assert cached("key", lambda: b"first") == b"first"
    assert cached("key", lambda: b"second") == b"first"
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert cached("key", lambda: b"third") == b"third"
    assert cached("key", lambda: b"fourth") == b"third"


def test_the_key_follows_sources_and_versions(host, tmp_path):
    shutil.copytree(ROOT / "nlmeval", tmp_path / "nlmeval")  # beside the script, so found first
    (tmp_path / "numba").mkdir()
    (tmp_path / "numba/__init__.py").write_text("raise ImportError('the key must not import numba')")
    (tmp_path / "numba/_version.py").write_text("version = '1'")
    script = """
        def assembly():
            print("compiled")
            return "define void @f() { ret void }"

        loader.routines("nothing", assembly, ("f",))
    """

    def compiles_after_adding(line, file):
        with Path(tmp_path, file).open("a") as source:
            source.write(f"\n{line}\n")
        return host(script).stdout == "compiled\n"

    assert host(script).stdout == "compiled\n"
    assert not compiles_after_adding("# edited", "nlmeval/engine/core.py")
    assert compiles_after_adding("# edited", "nlmeval/engine/codegen.py")
    assert compiles_after_adding("# edited", "nlmeval/engine/emitters/values.py")
    assert compiles_after_adding("# edited", "nlmeval/engine/kernels/events.py")
    assert compiles_after_adding("__version__ = '99'", "nlmeval/__init__.py")
    assert compiles_after_adding("version = '2'", "numba/_version.py")


@pytest.mark.parametrize("code", ["DOSE", "RESET", "RESET_AND_DOSE", "MODELLED_RATE", "MODELLED_DURATION"])
def test_kernels_and_data_agree_on_the_codes(code):
    assert getattr(layout, code) == getattr(dataset, code)
