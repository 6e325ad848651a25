"""Why the GPU faulted or hung, where that is not simply a bad index."""

import random

import pytest

from hipscope.tracer.model.failures.wraps import wrap_leading_to
from tests.support.hiplog import HipLog

pytestmark = pytest.mark.usefixtures("small_input_engine")

FAULT = "Memory access fault by GPU node-2 (Agent handle: 0x55d1c7a20e40) on address {:#x}. Reason: Unknown."
HANG = "HW Exception by GPU node-1 (Agent handle: 0x55d1c7a20e40) reason :GPU Hang"
STUCK = "amdgpu 0000:c4:00.0: amdgpu: MES failed to respond to msg=REMOVE_QUEUE"
GIB = 1 << 30


def diagnosis(log):
    (finding,) = log.findings()
    return finding, f"{finding.title} {finding.explanation} {finding.fix}"


@pytest.fixture
def paste(tmp_path):
    return HipLog(tmp_path / "paste.txt", start=False)


def test_a_signed_index_that_wraps_is_worked_out(log):
    rows = log.malloc(9 * GIB)
    log.launch("scale(float*)", rows)
    log.print(FAULT.format(rows - 8 * GIB))
    finding, said = diagnosis(log)
    assert finding.title == "scale faulted on a 32-bit index that wrapped"
    assert "4-byte elements" in said
    assert "2,147,483,648 loses 2^32 and becomes -2,147,483,648" in said


def test_an_unsigned_index_below_zero_is_worked_out(log):
    cells = log.malloc()
    log.launch("stencil(double*)", cells)
    log.print(FAULT.format(cells + 32 * GIB - 4096))
    assert "8-byte elements, -1 becomes 2^32 - 1" in diagnosis(log)[1]


@pytest.mark.parametrize(("size", "below"), [(GIB, 2 * GIB), (9 * GIB, 4096)])
def test_a_fault_that_no_wrap_reaches_is_not_called_one(log, size, below):
    rows = log.malloc(size)
    log.launch("scale(float*)", rows)
    log.print(FAULT.format(rows - below))
    assert "32-bit" not in diagnosis(log)[1]


def test_every_wrapped_index_is_found_and_leads_to_its_page():
    chance = random.Random(14)
    for _ in range(500):
        width, count = chance.choice([1, 2, 4, 8, 16]), chance.randrange(2**31 + 1, 2**32)
        page = (chance.randrange(2**31, count) - 2**32) * width // 4096 * 4096
        wrap = wrap_leading_to(page, count * width)
        assert page <= (wrap.meant - 2**32) * wrap.element_bytes < page + 4096
        assert 2**31 <= wrap.meant < count * width / wrap.element_bytes


@pytest.mark.parametrize(("enabling_device", "is_named"), [(None, True), (1, True), (0, False)])
def test_a_buffer_of_another_gpu_is_named_unless_peer_access_allows_it(log, enabling_device, is_named):
    log.call("hipSetDevice", 1)
    weights = log.malloc()
    if enabling_device is not None:
        log.call("hipSetDevice", enabling_device)
        log.call("hipDeviceEnablePeerAccess", 1 - enabling_device, 0)
    log.call("hipSetDevice", 0)
    log.launch("project(float*)", weights)
    log.print(FAULT.format(weights))
    finding, said = diagnosis(log)
    assert (finding.title == "project faulted on GPU 0, in a buffer of GPU 1") == is_named
    assert ("hipSetDevice(1)" in said) == is_named


@pytest.mark.parametrize("shows_a_wait", [False, True])
def test_in_the_tail_of_a_log_earlier_kernels_are_suspects_too(paste, shows_a_wait):
    if shows_a_wait:
        paste.sync()
    paste.enter_launch()
    paste.kernel("fill(int)")
    paste.say("HWq=0x7e4f88200000, id=1, Dispatch Header = 0xb02, grid=[256, 1, 1], rptr=100, wptr=123", level=4)
    paste.leave("hipLaunchKernel")
    paste.print(FAULT.format(0x7E48F3200000))
    finding, said = diagnosis(paste)
    assert (finding.confidence == "proven") == finding.title.startswith("fill") == shows_a_wait
    assert all((words in said) != shows_a_wait for words in ("earlier kernels", "23 packets", "debug-agent"))


WAVE = "wave_{}: pc=0x7fd4f100d0e8{} (stopped, reason: {})\n\nscalar registers:\n    s0: f520c000\n\n"
LISTING = """\
Disassembly for function gather(float*, int):
    code object: file:///work/app#offset=14309&size=31336
    loaded at: [0x7fd4f100c000-0x7fd4f100e070]

/work/gather.cpp:
41        out[i] = in[index[i]];
    0x7fd4f100d0d0 <+208>:    global_load_dword v2, v[0:1], off
42        total += out[i];
 => 0x7fd4f100d0e8 <+232>:    s_waitcnt vmcnt(0)
    0x7fd4f100d0ec <+236>:    global_store_dword v[4:5], v2, off

End of disassembly.
"""


@pytest.mark.parametrize(
    ("entry", "kernel"),
    [("", "gather"), (" (kernel_code_entry=0x7fd4f100c000 <step<4>(float*)>, kernargs=0x7ffb61f00000)", "step")],
)
def test_the_debug_agent_names_the_kernel_and_the_instruction(paste, entry, kernel):
    paste.print("".join(WAVE.format(number, entry, "MEMORY_VIOLATION") + LISTING for number in range(1, 601)))
    finding, said = diagnosis(paste)
    assert (finding.rule, finding.confidence) == ("memory-fault", "proven")
    assert finding.title.startswith(kernel)
    assert "600 waves" in said
    assert "`global_load_dword v2, v[0:1], off` (+208, gather.cpp:41)" in said
    assert "librocm-debug-agent" not in said


def test_a_trap_in_the_debug_agents_report_is_an_exception(paste):
    paste.print(WAVE.format(1, "", "ASSERT_TRAP") + LISTING)
    finding, said = diagnosis(paste)
    assert (finding.rule, finding.title) == ("gpu-exception", "gather raised an exception")
    assert "gather.cpp:42" in said


@pytest.mark.parametrize(
    "text",
    [
        f"{HANG}\nAborted (core dumped)\n[ 812.402100] {STUCK}\n[ 812.5] amdgpu: GPU reset begin!",
        f"Dec 02 10:11:12 box kernel: {STUCK}",
        "[drm:mes_v11_0_submit_pkt_and_poll_completion [amdgpu]] *ERROR* MES failed to response msg=3",
    ],
)
def test_a_stuck_scheduler_comes_before_the_program(paste, text):
    paste.print(text)
    finding, said = diagnosis(paste)
    assert finding.rule == "gpu-exception"
    assert "MES firmware" in said
    assert "cwsr_enable" in said
    assert "endless loop" not in said


def test_a_scheduler_that_stops_during_a_reset_is_only_a_symptom(paste):
    paste.print(f"amdgpu: ring gfx_0.0.0 timeout, signaled seq=1, emitted seq=3\namdgpu: GPU reset begin!\n{STUCK}")
    assert "MES" not in diagnosis(paste)[1]


@pytest.mark.parametrize(
    ("setting", "gpu", "real"),
    [
        ("HSA_OVERRIDE_GFX_VERSION:11.0.0", "library=rocm compute=gfx1036", "gfx1036"),
        ("$ HSA_OVERRIDE_GFX_VERSION=10.3.0 ./app", "  Device 0: AMD Radeon RX 5700 XT, gfx1030 (0x1030)", "RX 5700"),
        ("HSA_OVERRIDE_GFX_VERSION=10.3.0", "library=rocm compute=gfx1031", None),
        ("HSA_OVERRIDE_GFX_VERSION=11.0.0", "compute=gfx1036\ncompute=gfx1102", None),
        ("Maybe you need HSA_OVERRIDE_GFX_VERSION=11.0.0", "library=rocm compute=gfx1036", None),
    ],
)
@pytest.mark.parametrize("failure", [FAULT.format(0x7F40D1A2C000), HANG])
def test_an_override_to_another_instruction_set_is_the_cause(paste, failure, setting, gpu, real):
    paste.print(f"{setting}\n{gpu}\n{failure}")
    finding, _ = diagnosis(paste)
    assert finding.fix.startswith("Unset HSA_OVERRIDE_GFX_VERSION") == bool(real)
    assert (real or "") in finding.title
