"""However a run ends, it leaves a capture that opens and says how."""

import os
import resource
import signal
import sys
import time

import pytest

from hipscope.tracer.base.findings import Status
from hipscope.tracer.check.engine import check
from hipscope.tracer.storage.capture_folder import is_capture
from hipscope.tracer.tables.events import MESSAGES
from tests.nullgpu.rig import HIPSCOPE, TIMEOUT_S

pytestmark = pytest.mark.nullgpu

HANG = {"NULLGPU_KERNEL_US": "600000000"}


@pytest.fixture(autouse=True, scope="module")
def _no_core_files():
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def hung(start):
    """A recording whose program is waiting for a kernel that does not end."""
    hipscope, recorded = start("lifecycle wait", HANG)
    pid = int(hipscope.stdout.readline())
    wait_for(lambda: b"hipDeviceSynchronize" in (recorded.capture / f"hip_{pid}.rec").read_bytes())
    return hipscope, pid, recorded


def ending(recorded):
    (process,) = recorded.processes
    return process["ending"], process["signal"] or process["exit_status"]


def test_the_programs_streams_and_status_are_its_own(nullgpu, record):
    recorded = record("lifecycle echo", stdin="hello\n")
    assert (recorded.result.returncode, recorded.result.stdout) == (3, "out: hello\n")
    own, _, report = recorded.result.stderr.partition("hipscope: ")
    assert [line for line in own.splitlines() if "Resource leak" not in line] == ["err: hello"]
    assert report.startswith("lifecycle exited with status 3.")
    assert ending(recorded) == ("exited", 3)
    assert "hello" not in recorded.text


def test_only_variables_of_rocm_are_kept(record):
    recorded = record("smoke", {"HIP_LAUNCH_BLOCKING": "1", "AMD_LICENCE": "not-for-sharing"})
    assert "HIP_LAUNCH_BLOCKING=1" in recorded.run.about
    assert "not-for-sharing" not in recorded.text + recorded.run.about


@pytest.mark.parametrize(
    ("whom", "number"), [("group", signal.SIGINT), ("hipscope", signal.SIGTERM), ("program", signal.SIGKILL)]
)
def test_a_hang_that_is_ended_by_a_signal(start, whom, number):
    hipscope, pid, recorded = hung(start)
    os.kill({"group": -hipscope.pid, "hipscope": hipscope.pid, "program": pid}[whom], number)
    hipscope.communicate(timeout=TIMEOUT_S)
    assert hipscope.returncode == -number
    assert is_capture(recorded.capture)
    assert ending(recorded) == ("signalled", number.name)
    assert recorded.calls.row(-1, named=True)["name"] == "hipDeviceSynchronize"


def test_hipscope_and_the_program_are_both_killed(start):
    hipscope, _, recorded = hung(start)
    os.killpg(hipscope.pid, signal.SIGKILL)
    hipscope.communicate(timeout=TIMEOUT_S)
    assert ending(recorded) == ("unknown", None)
    last = recorded.calls.row(-1, named=True)
    assert (last["name"], last["status"]) == ("hipDeviceSynchronize", None)
    assert last["site"].startswith("lifecycle+0x")


def test_the_program_outlives_hipscope(start):
    hipscope, recorded = start("lifecycle echo")
    wait_for(lambda: any(recorded.capture.glob("hip_*.rec")))
    os.kill(hipscope.pid, signal.SIGKILL)
    assert hipscope.communicate("still here\n", TIMEOUT_S)[0] == "out: still here\n"
    assert ending(recorded) == ("exited", 3)


def test_a_crash_inside_a_launch(record):
    recorded = record("crash_in_launch bug")
    assert recorded.result.returncode == -signal.SIGSEGV
    (process,) = recorded.processes
    assert (process["signal"], process["crash_address"]) == ("SIGSEGV", 24)
    assert "crash_in_launch.cpp:16" in process["stack"].splitlines()
    assert "host-access" not in recorded.rules


def test_a_fault_that_the_program_handles_is_no_crash(record):
    recorded = record("lifecycle handled")
    assert ending(recorded) == ("exited", 0)
    assert recorded.processes[0]["crash_address"] is None


def test_a_gpu_fault(nullgpu, record):
    recorded = record("use_after_free bug", {"NULLGPU_FAULTS": "1"})
    messages = "\n".join(recorded.run.recorded(MESSAGES).collect()["text"])
    if nullgpu.release >= (7, 0):
        assert ending(recorded) == ("exited", 1)
        assert "Memory Fault Error" in messages
    else:
        assert ending(recorded) == ("signalled", "SIGABRT")
        assert "Memory access fault by GPU" in messages
        assert "Memory access fault by GPU" in recorded.result.stderr.partition("hipscope: ")[0]
    assert recorded.rules[0] == "use-after-free"


def test_each_child_of_a_launcher_is_a_process(nullgpu, record):
    nullgpu.command("lifecycle host_read")
    script = "RANK=0 lifecycle fork & RANK=1 sh -c 'exec host_read null'; wait"
    recorded = record(["sh", "-c", script])
    ranks = [(each["rank"], each["command"], each["signal"] or each["exit_status"]) for each in recorded.processes]
    assert ranks == [(0, "lifecycle fork", 0), (1, "host_read null", "SIGSEGV")]
    assert recorded.calls.filter(process=0, name="hipLaunchKernel").height == 2


def assert_is_cut(recorded, reason):
    assert recorded.result.returncode == 0
    assert "launches" in recorded.result.stdout
    assert f"Recording stopped early ({reason})" in recorded.result.stderr
    assert ending(recorded) == ("exited", 0)
    assert recorded.findings == []
    assert Status.RAN not in {each.status for each in check(recorded.run).checks}


@pytest.mark.parametrize("layer", ["gpu", "logs"])
def test_max_size(record, layer):
    recorded = record("bulk mixed 1000", options=["--max-size", "2M", "--layer", layer])
    assert_is_cut(recorded, "--max-size was reached")
    assert sum(file.stat().st_size for file in recorded.capture.rglob("*")) < 2 << 20
    assert 500 < len(recorded.calls) < 20_000


def test_a_disk_that_fills_up(record):
    """The shim takes the disk away from the program. hipscope itself still has some."""
    recorded = record("bulk mixed 400", shim="full_disk")
    assert_is_cut(recorded, "No space left on device")


def test_logs_that_cannot_be_packed_still_open(record):
    fail = "import errno, polars; from hipscope.views.cli import main\n"
    fail += "def full(*_, **__): raise OSError(errno.ENOSPC, 'No space left on device')\n"
    fail += "polars.DataFrame.write_ipc = full; raise SystemExit(main())"
    recorded = record("lifecycle echo", launcher=[sys.executable, "-c", fail])
    assert "The logs were left as they are" in recorded.result.stderr
    assert not is_capture(recorded.capture)
    assert ending(recorded) == ("exited", 3)
    assert not list(recorded.capture.parent.glob(".*"))


def test_without_a_compiler_the_logs_are_recorded(record, tmp_path):
    recorded = record("capture_fork_join bug", {"CC": "no-such-compiler", "XDG_CACHE_HOME": str(tmp_path / "empty")})
    assert "no handle ids, call sites" in recorded.result.stderr
    assert recorded.rules == ["capture-violation"]
    assert ending(recorded) == ("exited", 1)
    assert recorded.calls["site"].count() == 0


def test_hip_python_describes_the_devices(nullgpu, record, hipscope):
    pytest.importorskip("hip")
    recorded = record("smoke", launcher=[nullgpu.python, HIPSCOPE], gpu="gfx942", devices=2)
    assert recorded.processes[0]["hip_version"].startswith(nullgpu.name.partition("-")[2])
    devices = hipscope("query", "SELECT name, memory_bytes FROM devices", recorded.capture, "--format", "csv").out
    assert devices.splitlines()[1:] == [f"AMD Instinct MI300X,{192 << 30}"] * 2
