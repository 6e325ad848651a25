"""--keep-last, and a look at a job while it runs."""

import os
import signal

import pytest

from hipscope.tracer.base.findings import Severity, Status
from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.objects.work import streams
from tests.agent.test_endings import hung
from tests.nullgpu.rig import TIMEOUT_S

pytestmark = pytest.mark.nullgpu


def test_the_cut_makes_no_finding(record):
    recorded = record("bulk mixed 400", options=["--keep-last", "1M"])
    report = check(recorded.run)
    assert not report.findings
    assert 2000 < len(recorded.calls) < 10_000
    assert streams(recorded.run).drop_nulls("created")["kind"].to_list() == ["non-blocking"] * 4
    assert allocations(recorded.run).filter(size_bytes=4096, kind="pinned").height == 4
    (races,) = (each for each in report.checks if each.rule == "stream-race")
    assert races.status is Status.PARTIAL
    assert "--keep-last" in races.reason
    assert sorted(path.name for path in recorded.capture.iterdir()) == ["checksums.json", "hipscope.json", "part-0"]


def test_a_race_after_the_cut_is_found(record):
    recorded = record("pipeline_threads bug 3 1500", options=["--keep-last", "1M"])
    assert "resume" in recorded.text
    assert "stream-race" in recorded.rules


def test_a_running_job_says_what_it_waits_for(start, hipscope):
    recorder, pid, recorded = hung(start)
    (finding,) = check(open_run([recorded.capture])).findings
    assert (finding.title, finding.severity) == ("A thread is in hipDeviceSynchronize", Severity.NOTE)
    assert "Not yet seen to finish: " in finding.explanation

    (records,) = recorded.capture.glob("*.rec")
    os.utime(records, (0, records.stat().st_mtime - 60))
    assert "hipDeviceSynchronize seems to hang" in hipscope("check", recorded.capture).out
    assert "Another run is recording" in hipscope("record", "--force", "-o", recorded.capture, "true").err
    assert recorder.poll() is None
    os.kill(pid, signal.SIGKILL)
    recorder.communicate(timeout=TIMEOUT_S)
    assert recorded.calls["name"][-1] == "hipDeviceSynchronize"
