"""Faulty programs and their twins on real ROCm, mostly from the plain log. `NULLGPU_STACK` picks the release."""

import pytest

from hipscope.tracer.base.findings import Severity
from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run
from tests.nullgpu.rig import HIPSCOPE

pytestmark = pytest.mark.nullgpu

CASES = {
    "stale_graph ok": None,
    "stale_graph kernel": "graph-stale-pointer",
    "stale_graph copy": "graph-stale-pointer",
    "released_objects ok": None,
    **{f"released_objects {what}": "use-after-free" for what in ("stream", "event", "graph", "copy", "twice", "pool")},
    "busy_capture ok": None,
    **{f"busy_capture {call}": "capture-violation" for call in ("malloc", "sync", "copy")},
    "stuck_stream ok": None,
    "stuck_stream bug": "unfinished-call",
    "device_probe ok": None,
    "device_probe bug": "api-error",
    "past_the_end ok": None,
    "past_the_end copy": "api-error",
    "past_the_end kernel": "memory-fault",
    "missing_waits memset ok": None,
    "missing_waits memset bug": "null-stream-race",
    "missing_waits handover bug": "stream-race",
    "missing_waits rerecord bug": "stream-race",
}


@pytest.mark.parametrize(("command", "rule"), CASES.items())
def test_a_program_gets_the_one_alarm_that_it_deserves(nullgpu, tmp_path, command, rule):
    if nullgpu.release < (5, 7):
        pytest.skip("these programs have been tried from ROCm 5.7")
    faults = str(int(command.startswith("past_the_end")))
    result = nullgpu.run(command, {"AMD_LOG_LEVEL": "5", "DEBUG_HIP_MEM_POOL_VMHEAP": "0", "NULLGPU_FAULTS": faults})
    (tmp_path / "run.log").write_text(result.stderr)
    findings = check(open_run([tmp_path / "run.log"])).findings
    assert [finding.rule for finding in findings if finding.severity is not Severity.NOTE] == ([rule] if rule else [])


@pytest.mark.parametrize(
    ("command", "rules"),
    [("early_exit exit", []), ("timeout 60 early_exit exit", []), ("early_exit crash", ["host-crash"])],
    ids=["exit", "exit of a child", "crash"],
)
def test_a_recording_does_not_blame_a_waiting_thread_for_the_end(nullgpu, tmp_path, command, rules):
    nullgpu.run(f"{HIPSCOPE} record -o {tmp_path / 'capture'} -- {command}")
    findings = check(open_run([tmp_path / "capture"])).findings
    assert [finding.rule for finding in findings if finding.severity is not Severity.NOTE] == rules
