"""Repetitions give the same bytes in this process, in other processes, and on a cluster that loses a worker."""

import os
import signal
import threading
import time

import pytest
from desk import log_cohort
from support import LOG

from nlmeval.base import executor

distributed = pytest.importorskip("distributed")
COMMANDS = {
    "bootstrap": "refit model.yaml data.csv --free all --bootstrap 200",
    "scores": "evaluate updated.yaml data.csv --folds 3",
    "ranking": "compare model.yaml other.yaml third.yaml fourth.yaml data.csv --average",
}


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as made:
        yield made


def outputs(desk, study, options):
    others = {
        name: LOG | {"name": name, "parameters": LOG["parameters"] | {"A": len(name) + 6}}
        for name in ("other", "third", "fourth")
    }
    desk.write(model=LOG, data=log_cohort(30), **others)
    desk.run(f"score-frozen model.yaml data.csv --study {study}")
    desk.run(f"refit model.yaml data.csv --free A --out updated.yaml --study {study}")
    return [
        desk.json(f"{command} --study {study} {options}").file(stem).read_bytes() for stem, command in COMMANDS.items()
    ]


def test_other_processes(desk, monkeypatch):
    monkeypatch.setattr(executor, "_WORTH_NEW_PROCESSES_SECONDS", 0)
    assert outputs(desk, "pool", "--workers 2") == outputs(desk, "alone", "--workers 1")


def test_a_cluster_that_loses_a_worker(desk, cluster):
    killed = []

    def kill_a_busy_worker():
        for _ in range(6000):
            busy = [each for each in list(cluster.scheduler.workers.values()) if each.processing and each.has_what]
            if busy:
                (nanny,) = (each for each in cluster.workers.values() if each.worker_address == busy[0].address)
                killed.append(nanny.pid)
                return os.kill(nanny.pid, signal.SIGKILL)
            time.sleep(0.005)
        return None

    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    on_cluster = outputs(desk, "cluster", f"--scheduler {cluster.scheduler_address}")
    killer.join()
    assert killed
    assert on_cluster == outputs(desk, "alone", "--workers 1")
