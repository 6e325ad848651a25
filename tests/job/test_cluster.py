"""Against a real scheduler and workers, which listen on loopback only."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hipscope.tracer.api.plugins import default_settings
from hipscope.tracer.job import cluster
from tests.support.collectives import write_logs
from tests.support.jobs import with_race_in, write_job

# Makes the first worker that is given rank 3 die in the middle of it, once the test has asked for that.
DYING_PLUGIN = """
import os, signal, hipscope

def check(run):
    if run.table("processes")["rank"].to_list() == [3] and os.path.exists(os.environ["KILL_SWITCH"]):
        os.remove(os.environ["KILL_SWITCH"])
        os.kill(os.getpid(), signal.SIGKILL)
    return hipscope.Outcome()

RULE = hipscope.Rule(id="dying", summary="Dies", check=check)
"""


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "the cluster did not get there"
        time.sleep(0.1)


@pytest.fixture
def dask(tmp_path, monkeypatch):
    """The scheduler's address, and the two workers. They run in another folder than the command."""
    distributed = pytest.importorskip("distributed")
    folder = tmp_path / "cluster"
    (folder / "dying-1.dist-info").mkdir(parents=True)
    (folder / "dying-1.dist-info/METADATA").write_text("Name: dying\nVersion: 1\n")
    (folder / "dying-1.dist-info/entry_points.txt").write_text("[hipscope.rules]\ndying = dying:RULE\n")
    (folder / "dying.py").write_text(DYING_PLUGIN)
    environment = os.environ | {"PYTHONPATH": str(folder), "KILL_SWITCH": str(tmp_path / "kill")}
    started = []
    monkeypatch.syspath_prepend(folder)
    default_settings.cache_clear()

    def start(role, *options):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", role, *local, *options]
        with (folder / f"{len(started)}.out").open("w") as output:
            started.append(subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        file = folder / "scheduler.json"
        until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            start("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", str(folder))
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, started[1:]
    finally:
        default_settings.cache_clear()
        for process in started:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_a_cluster_finds_the_same_even_when_a_worker_is_killed(hipscope, dask, tmp_path, monkeypatch):
    address, workers = dask
    monkeypatch.chdir(tmp_path)
    write_job(Path("logs"), 6, with_race_in(3))

    def report(*options, folder="logs"):
        result = hipscope("check", folder, "--format", "json", *options)
        assert result.status != 2, result.err
        return json.loads(result.out)

    monkeypatch.setenv("KILL_SWITCH", "never")
    local = report()
    assert local["suspect"]["process"] == 3
    assert report("--scheduler", address) == local

    Path("hung").mkdir()
    write_logs(Path("hung"), 3, lambda own: own.call(times=2 if own.rank == 1 else 3).destroy())
    hung = report("--scheduler", address, folder="hung")
    assert hung == report(folder="hung")
    assert hung["findings"][0]["title"] == "AllReduce hangs at step 3: rank 1 never arrived"

    Path("kill").touch()
    assert report("--scheduler", address) == local
    until(lambda: sum(worker.poll() is not None for worker in workers) == 1)


def test_a_scheduler_that_is_not_there(hipscope, log, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = hipscope("check", log.save(), "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert result.status == 2
    assert "Cannot reach a Dask scheduler" in result.err


def test_without_dask_the_message_names_the_extra(hipscope, log, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = hipscope("check", log.save(), "--scheduler", "unused")
    assert result.status == 2
    assert "hipscope[dask]" in result.err
