"""A large file is copied to `--out` while the study hashes it, and appears there only with its step."""

import shutil
from pathlib import Path

import pytest
from desk import log_cohort
from support import LOG

from nlmeval.study import store

SIMULATE = "simulate model.yaml data.csv --replicates 3 --out new.csv"


@pytest.fixture(autouse=True)
def every_file_is_large(desk, monkeypatch):
    monkeypatch.setattr(store, "_LARGE_BYTES", 0)
    desk.write(model=LOG, data=log_cohort(5))


def drafts():
    return list(Path().rglob(".draft-*"))


@pytest.mark.parametrize("workers", [1, 2])
def test_the_copy_is_the_steps_file_also_when_the_step_exists(desk, workers):
    for _ in range(2):
        stored = desk.json(f"{SIMULATE} --workers {workers}").file("simulations")
        assert Path("new.csv").read_bytes() == stored.read_bytes()
        Path("new.csv").unlink()
    assert not drafts()
    desk.run("verify")


def test_a_step_that_fails_leaves_the_earlier_copy(desk, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    Path("new.csv").write_text("earlier")
    monkeypatch.setattr(store.Store, "_staged", fail)
    assert "No space left" in desk.run(SIMULATE, 2).stderr
    assert Path("new.csv").read_text() == "earlier"
    assert not drafts()


def test_a_copy_that_fails_is_reported_and_leaves_the_step(desk, monkeypatch):
    def fail(source, draft):
        draft.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", fail)
    assert "new.csv" in desk.run(SIMULATE, 2).stderr
    assert not Path("new.csv").exists()
    assert not drafts()
    assert Path("nlmeval-study/001-simulate/simulations.csv").exists()
    desk.run("verify")
