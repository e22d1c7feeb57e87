"""The API leaves the process that it runs in as it found it."""

import os
import subprocess
import sys
from pathlib import Path

from desk import log_cohort
from support import LOG

import nlmeval


def run_script(text):
    Path("script.py").write_text(text)
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, env=environment, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_importing_imports_nothing_else(desk):
    script = "import sys; before = set(sys.modules); import nlmeval; print(*set(sys.modules) - before)"
    assert run_script(script).split() == ["nlmeval"]


def test_every_public_name_resolves():
    assert {name for names in nlmeval._MODULES.values() for name in names} == set(nlmeval.__all__)
    assert all(getattr(nlmeval, name).__doc__ for name in nlmeval.__all__)
    assert (Path(nlmeval.__file__).parent / "py.typed").exists()


def test_a_study_changes_no_setting_and_does_not_run_the_script_again(desk):
    desk.write(model=LOG, data=log_cohort(30))
    script = """
import gc, os, sys, threading, warnings
import matplotlib, numpy as np, polars as pl, scipy.optimize, scipy.special, scipy.stats, threadpoolctl
import nlmeval
from nlmeval.base import executor

def state():
    blas = [each["num_threads"] for each in threadpoolctl.threadpool_info()]
    random = np.random.get_state()[1].tolist()
    return dict(os.environ), dict(matplotlib.rcParams), np.geterr(), gc.get_threshold(), blas, random

print("started")
executor._WORTH_NEW_PROCESSES_SECONDS = 0
matplotlib.rcParams["font.size"] = 21
before = state()
study = nlmeval.Study(workers=2)
study.score_frozen("model.yaml", "data.csv")
study.refit("model.yaml", "data.csv", free="A", bootstrap=20)
study.report()
assert state() == before
assert "numba" not in sys.modules and "loky" in sys.modules
assert not [each for each in threading.enumerate() if "ThreadPool" in each.name]
"""
    assert run_script(script).split() == ["started"]
