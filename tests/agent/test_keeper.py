"""Logs that the runtime writes by itself. A Python program stands in for it."""

import errno
import subprocess
import sys

import pytest

from hipscope.tracer.agent.keeper import Keeper

LINES = 60_000
# As the runtime does from ROCm 6.4, but with a smaller cap. It holds back at the cap, so no test depends on speed.
WRITER = f"""
import os, sys, time
with open(f"{{sys.argv[1]}}/runtime_{{os.getpid()}}", "a", buffering=1) as log:
    for number in range({LINES}):
        while os.fstat(log.fileno()).st_size > int(sys.argv[2]):
            time.sleep(0.001)
        print(f"line {{number}}", file=log)
"""


def kept_lines(folder, keeper, cap_bytes):
    with subprocess.Popen([sys.executable, "-c", WRITER, folder, str(cap_bytes)]) as writer:
        while writer.poll() is None:
            keeper.tend()
    keeper.finish()
    (log,) = folder.iterdir()
    return log.read_text().split("\n")[:-1]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_log_is_kept_below_the_runtimes_cap_and_loses_nothing(tmp_path):
    keeper = Keeper(tmp_path, limit_bytes=1 << 30, spill_bytes=50_000)
    assert kept_lines(tmp_path, keeper, cap_bytes=100_000) == [f"line {number}" for number in range(LINES)]
    assert keeper.cut is None


def test_at_the_limit_a_log_keeps_its_start(tmp_path):
    keeper = Keeper(tmp_path, limit_bytes=50_000)
    lines = kept_lines(tmp_path, keeper, cap_bytes=1 << 30)
    assert lines == [f"line {number}" for number in range(len(lines))]
    assert 49_000 < sum(len(line) + 1 for line in lines) <= 50_000
    assert keeper.cut == "--max-size was reached"


def test_once_the_disk_has_been_full_later_lines_are_dropped(tmp_path, monkeypatch):
    """Those in between are lost, and a log with a hole could show a race that is not there."""

    def full(**_options):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    keeper, log = Keeper(tmp_path, limit_bytes=1 << 30), tmp_path / "runtime_1"
    log.write_text("before\n")
    with monkeypatch.context() as patch:
        patch.setattr("tempfile.TemporaryFile", full)
        keeper.tend()
    log.write_text("before\nafter\n")
    keeper.finish()
    assert (log.read_text(), keeper.cut) == ("before\n", "No space left on device")


def test_a_log_that_cannot_be_put_together_keeps_its_start(tmp_path, monkeypatch):
    def full(*_files):
        raise OSError(errno.ENOSPC, "No space left on device")

    keeper, log = Keeper(tmp_path, limit_bytes=1 << 30), tmp_path / "runtime_1"
    (tmp_path / ".runtime_1.head").write_text("start\n")
    log.write_text("end\n")
    monkeypatch.setattr("shutil.copyfileobj", full)
    keeper.finish()
    assert (log.read_text(), keeper.cut) == ("start\n", "No space left on device")
