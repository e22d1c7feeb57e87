import gc
import math
import os
from contextvars import ContextVar
from dataclasses import replace

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command line does

import pytest
from desk import Desk
from hypothesis import settings

from nlmeval.prediction.accuracy import SCREENING

ROUGH = replace(SCREENING, means=((256, math.inf),))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Collecting garbage less often, and never among the imports, saves time, as it does on the command line."""
    gc.freeze()
    gc.set_threshold(200_000)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """A folder to work in, from which commands run as a user would run them."""
    monkeypatch.chdir(tmp_path)
    return Desk(tmp_path)


@pytest.fixture
def bare_reports(monkeypatch):
    """Reports have their title and answers alone, for tests that read no more: figures would be most of their time."""
    monkeypatch.setattr("nlmeval.report.contents._SECTIONS", [])


@pytest.fixture
def lean_scores(monkeypatch):
    """Scores are rough, and lack curves, earlier levels and an update's diagnostics, for tests of other things."""
    monkeypatch.setattr("nlmeval.prediction.accuracy._current", ContextVar("rough", default=ROUGH))
    monkeypatch.setattr("nlmeval.scoring.assessment.SIMULATIONS", 80)
    monkeypatch.setattr("nlmeval.analyses.evaluate.diagnose", lambda _: None)
    monkeypatch.setattr("nlmeval.analyses.curves.forecast_curves", lambda *_: None)
    monkeypatch.setattr("nlmeval.analyses.model_scores.with_usual_earlier_levels", lambda scores, *_: scores)
    monkeypatch.setattr("nlmeval.scoring.bootstrap._RESAMPLES", 200)
