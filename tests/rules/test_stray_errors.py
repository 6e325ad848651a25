"""Error lines that no rule knows, and ends that nothing explains."""

import pytest

from tests.support.hiplog import HipLog

pytestmark = pytest.mark.usefixtures("small_input_engine")


def grades(log):
    return [(finding.rule, finding.severity) for finding in log.findings()]


def test_an_unknown_error_line_is_quoted_in_a_note(log):
    for _ in range(3):
        log.say("Failed hsa_amd_something_new with status: 4097", level=1)
    log.launch("step(float*)", log.malloc())
    log.sync()
    (note,) = log.findings()
    assert (note.rule, note.severity, note.count) == ("api-error", "note", 3)
    assert "hsa_amd_something_new" in note.title
    assert "HSA_STATUS_ERROR_INVALID_ARGUMENT" in note.explanation


@pytest.mark.parametrize("end", ["Aborted (core dumped)", "[rank0]: RuntimeError: NCCL Error 1: unhandled cuda error"])
def test_it_is_a_warning_if_the_run_then_failed(log, end):
    log.say("Something new went wrong", level=1)
    log.print(end)
    assert grades(log) == [("api-error", "warning")]


def test_dropped_work_is_an_error(log):
    log.say("Hash value collision detected, printf buffer ill formed", level=1)
    log.say("AQL dispatch failed!", level=1)
    (finding,) = log.findings()
    assert (finding.rule, finding.severity) == ("api-error", "error")
    assert '"AQL dispatch failed!"' in finding.explanation
    assert "printf" in finding.fix


def test_lines_that_another_finding_tells_of_are_not_repeated(log):
    log.say("Pcie atomics not enabled, hostcall not supported", level=1)
    log.say("AQL dispatch failed!", level=1)
    assert grades(log) == [("hostcall-unsupported", "error")]


@pytest.mark.parametrize(
    "text",
    ["Unknown Event Type", "Cannot get amd_mem_obj for ptr: 0x7ffc9370a910", "DMA buffer failed with code 4097"],
)
def test_a_harmless_line_is_silent(log, text):
    log.say(text, level=1)
    assert grades(log) == []


@pytest.mark.parametrize(
    "end",
    ["Aborted (core dumped)", "run.sh: line 3:  4242 Segmentation fault      ./app", "terminate called recursively"],
)
def test_a_run_that_died_never_has_no_findings(log, end):
    log.malloc()
    log.print(end)
    assert grades(log) == [("host-crash", "warning")]


@pytest.mark.parametrize(
    "text", ["Installed a handler for SIGSEGV", "Request 7 Aborted by the client", "I saw (core dumped)"]
)
def test_talk_of_a_crash_is_none(log, text):
    log.malloc()
    log.print(text)
    assert grades(log) == []


def test_a_childs_crash_that_the_run_outlived_is_none_of_its_own(log):
    log.print("Segmentation fault (core dumped)")
    log.malloc()
    assert grades(log) == []


@pytest.mark.parametrize(
    "abort", ["Aborted (core dumped)", "hipscope 4242 7f51a27fe6c0 3798799000000 crash signal=6 fatal=1"]
)
def test_an_abort_after_a_failed_call_makes_that_the_one_error(log, abort):
    log.call("hipMalloc", "0x7ffc9370a910", 1 << 40, status="hipErrorOutOfMemory")
    log.call("hipGetDevice", "0x7ffc9370a910")
    log.print(abort)
    assert grades(log) == [("out-of-memory", "error")]


def test_an_abort_after_more_work_is_not_put_down_to_an_earlier_failure(log):
    log.call("hipMemAdvise", "0x7f1000000000", 4096, 1, 0, status="hipErrorInvalidValue")
    log.launch("step(float*)", log.malloc())
    log.print("Aborted (core dumped)")
    assert grades(log) == [("host-crash", "warning"), ("api-error", "note")]


@pytest.mark.parametrize("is_logged", [True, False])
def test_a_crash_after_the_runtime_failed_to_allocate_is_a_lack_of_memory(tmp_path, is_logged):
    log = HipLog(tmp_path / "run.log", start=is_logged)
    if is_logged:
        log.enter("hipGraphExecKernelNodeSetParams", "0x70a1c8211040", "0x70a1d40c3100", "0x70ac0bffa708")
    log.say("Fail allocation local memory", level=1)
    log.print("Segmentation fault (core dumped)")
    (finding,) = log.findings()
    assert (finding.rule, finding.severity) == ("out-of-memory", "error")
    assert ("hipGraphExecKernelNodeSetParams" in finding.title) == is_logged


def test_a_failed_reservation_is_not_a_full_gpu(log):
    log.enter("hipMallocManaged", "0x7ffc9370a910", 1024, 1)
    log.say("Fail to reserve memory", level=1)
    log.leave("hipMallocManaged", "hipErrorOutOfMemory")
    (finding,) = log.findings()
    assert finding.title == "The runtime could not reserve addresses for 1 KiB"


def test_an_unknown_line_stays_a_note_when_another_finding_explains_the_end(log):
    log.say("Something new went wrong", level=1)
    log.print("step\n" * 20 + "HW Exception by GPU node-1 (Agent handle: 0x55d1c7a20e40) reason :GPU Hang\nAborted")
    assert grades(log) == [("gpu-exception", "error"), ("api-error", "note")]


def test_a_driver_without_queues_is_a_lack_of_resources(log):
    log.print("amdgpu 0000:c5:00.0: amdgpu: No more SDMA queue to allocate")
    log.print("amdgpu: process pid 7 DQM create queue type 1 failed. ret -12")
    assert [finding.title for finding in log.findings()] == ["The driver ran out of queues"]


def test_an_abort_on_reading_the_last_error_follows_from_the_call_that_set_it(log):
    log.launch(None, status="hipErrorInvalidDeviceFunction")
    log.memset(log.malloc())
    log.enter("hipGetLastError")
    log.print("Aborted (core dumped)")
    assert grades(log) == [("missing-code-object", "error")]
