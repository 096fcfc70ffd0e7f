import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from bayescl import Run, grid, sweep
from bayescl.experiments.workers import Failure, run_on_cluster

dask = pytest.importorskip("dask")
pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def read_when_written(path):
    deadline = time.monotonic() + 300
    while not (path.exists() and path.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return path.read_text()


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address and process, and two workers that start in another folder."""
    home, processes = tmp_path / "cluster", []
    home.mkdir()
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}

    def start(*words):
        command = [sys.executable, "-m", "dask", *words, *LOOPBACK]
        processes.append(subprocess.Popen(command, cwd=home, env=env))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        address = json.loads(read_when_written(home / "scheduler.json"))["address"]
        for _ in range(2):
            start("worker", address, "--nthreads", "1", "--no-nanny", "--memory-limit", "0")
        yield address, processes[0], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_local_results(cluster, tmp_path, monkeypatch):
    address, _, workers = cluster
    victim = tmp_path / "victim"

    def hang_once(learner, scenario, task):
        if task == 1 and not victim.exists():
            victim.write_text(str(os.getpid()))
            time.sleep(600)

    def kill_victim():
        pid = int(read_when_written(victim))
        next(worker for worker in workers if worker.pid == pid).kill()

    runs = grid(Run("replay", "ring", {"steps": 5}), seeds=3, hidden=[(4,), (8,)])
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(1) as thread:
        killing = thread.submit(kill_victim)
        risky = [*runs[:3], replace(runs[3], recorder=hang_once), *runs[4:]]
        remote = sweep(risky, "remote", scheduler=address)
        killing.result()
    local = sweep(runs, "local", jobs=2)

    def outcome(result):
        return replace(result, seconds=0, train_seconds=0, extras={}, hardware={})

    assert sum(worker.poll() is None for worker in workers) == 1
    assert list(map(outcome, remote)) == list(map(outcome, local))
    assert sorted(os.listdir("remote")) == sorted(os.listdir("local"))
    assert len(local) == 6


def test_losing_the_scheduler_fails_what_is_left(cluster):
    address, scheduler, _ = cluster
    jobs = {"quick": partial(pow, 2, 3), "slow": partial(time.sleep, 600)}
    with dask.config.set({"distributed.comm.timeouts.connect": "10s"}):
        outcomes = run_on_cluster(jobs.items(), address)
        assert next(outcomes) == ("quick", 8)
        scheduler.kill()
        [(name, outcome)] = outcomes
    assert name == "slow"
    assert isinstance(outcome, Failure)


def test_a_cluster_with_no_workers_left_says_so(cluster, capsys, monkeypatch):
    address, scheduler, workers = cluster
    monkeypatch.setattr("bayescl.experiments.workers._PATIENCE", 0.1)
    for worker in workers:
        worker.kill()
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),
        ThreadPoolExecutor(1) as pool,
    ):
        outcomes = pool.submit(list, run_on_cluster({"job": partial(pow, 2, 3)}.items(), address))
        deadline = time.monotonic() + 120
        try:
            while "has no workers" not in capsys.readouterr().err:
                assert time.monotonic() < deadline
                time.sleep(0.1)
        finally:
            scheduler.kill()
        assert isinstance(outcomes.result()[0][1], Failure)


def test_an_address_with_no_scheduler(tmp_path):
    with socket.socket() as reserved, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ConnectionError, match="Cannot reach a Dask scheduler"):
            sweep(Run("finetune", "ring"), tmp_path, scheduler=address)
