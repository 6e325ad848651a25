"""The ordering rules against what the runtime really does, by the null GPU's truth file."""

import pytest

from hipscope.tracer.base.findings import Severity, Status
from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run
from tests.nullgpu.rig import read_truth

pytestmark = pytest.mark.nullgpu

# With the first release that can be asked to do it.
PROGRAMS = {
    "sync-null blocking": (5, 0),
    "free-far two-devices": (5, 3),
    "copy-near blocking two-devices": (5, 0),
    "download-nothing blocking": (5, 0),
    "sync-legacy blocking": (6, 3),
    "nothing launch-ex": (7, 0),
    "sync-null launch-ex null": (7, 0),
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_there_is_an_alarm_just_where_the_kernels_overlap(nullgpu, tmp_path, program):
    if nullgpu.release < PROGRAMS[program]:
        pytest.skip("This release lacks the call")
    truth, log = tmp_path / "truth.jsonl", tmp_path / "run.log"
    variables = {"AMD_LOG_LEVEL": "5", "NULLGPU_KERNEL_US": "200000", "NULLGPU_TRUTH": str(truth)}
    log.write_text(nullgpu.run(f"ordering {program}", variables, devices=2).stderr)
    kernels = read_truth(truth)
    produce, consume = (next(row for row in kernels if name in row["kernel"]) for name in ("produce", "consume"))
    report = check(open_run([log]))
    alarms = [finding.rule for finding in report.findings if finding.severity is not Severity.NOTE]
    assert alarms == (["stream-race"] if consume["start_ns"] < produce["end_ns"] else [])
    assert {one.status for one in report.checks if one.rule == "stream-race"} == {Status.RAN}
