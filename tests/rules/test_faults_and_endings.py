"""Runs that end badly: a GPU fault, a crash, a hang, or only a log that is cut."""

import pytest

from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run
from tests.support.hiplog import STACK, HipLog

MIB = 1 << 20
SCATTER, SCALE = "scatter(float*, float const*)", "scale(float*)"


def fault(log, address):
    log.print(
        f"Memory access fault by GPU node-2 (Agent handle: 0x55d1c7a20e40) on address {address:#x}. "
        "Reason: Page not present or supervisor privilege.\nAborted (core dumped)"
    )


def record(log, *records):
    log.print("\n".join(f"hipscope {log.pid} {log.thread:x} 3798735000000 {text}" for text in records))


@pytest.mark.parametrize(
    ("offset", "place"),
    [
        (8 * MIB, "the first page past the end of buf 1"),
        (9 * MIB, "1 MiB past the end of buf 1"),
        (-MIB, "1 MiB before the start of buf 1"),
        (MIB, "inside buf 1"),
        (1 << 44, "far from every buffer"),
    ],
)
def test_a_fault_is_placed_against_the_buffers(log, offset, place):
    output, source = log.malloc(8 * MIB), log.malloc(MIB)
    log.launch(SCALE, source)
    log.sync()
    log.launch(SCATTER, output, source)
    log.enter("hipDeviceSynchronize")
    fault(log, output + offset)
    (finding,) = log.alarms()
    assert finding.title.startswith("scatter faulted")
    assert place in finding.explanation
    assert "scale" not in finding.explanation
    assert finding.picture.address == output + offset


def test_the_same_launches_without_a_fault_are_fine(log):
    log.launch(SCATTER, log.malloc(8 * MIB), log.malloc(MIB))
    log.sync()
    assert log.findings() == []


@pytest.mark.parametrize(
    ("pointer", "address", "place"), [(0, 0x2000, "near a null"), (0x55F100002010, 0x55F100002000, "did not allocate")]
)
def test_a_fault_on_a_bad_argument_names_it(log, pointer, address, place):
    log.launch(SCALE, log.malloc(), stream=log.stream())
    log.launch(SCATTER, log.malloc(), pointer)
    fault(log, address)
    (finding,) = log.alarms()
    assert place in finding.title
    assert "argument 1 of scatter" in finding.explanation
    assert "the latest first: scatter and scale" in finding.explanation


def test_a_fault_on_stderr_is_joined_to_a_log_in_its_own_file(log, tmp_path):
    data = log.malloc(2 * MIB)
    log.launch(SCALE, data)
    log.enter("hipDeviceSynchronize")
    stderr = HipLog(tmp_path / "a-stderr.txt", start=False)
    fault(stderr, data + 2 * MIB)
    (finding,) = check(open_run([stderr.save(), log.save()])).findings
    assert finding.title == "scale faulted past the end of buf 1"


def test_a_fault_without_a_pid_goes_to_the_process_whose_buffer_it_is(log):
    data = log.malloc(2 * MIB)
    log.launch(SCALE, data)
    log.pid += 1
    log.launch(SCATTER, log.malloc(address=0x7E0000000000), 0)
    log.enter("hipDeviceSynchronize")
    fault(log, data + 2 * MIB)
    assert [finding.title for finding in log.alarms()] == ["scale faulted past the end of buf 1"]


@pytest.mark.parametrize(
    ("status", "rule"), [("hipErrorIllegalAddress", "memory-fault"), ("hipErrorLaunchFailure", "gpu-exception")]
)
def test_a_sticky_error_is_one_finding_about_the_kernel(log, status, rule):
    data = log.malloc()
    log.launch(SCALE, data)
    log.call("hipDeviceSynchronize", status=status)
    log.call("hipMemset", f"{data:#x}", 0, 64, status=status)
    log.leave("hipFree", status)
    (finding,) = log.alarms()
    assert finding.rule == rule
    assert finding.title.startswith("scale ")


@pytest.mark.parametrize(
    ("last_words", "severity", "title"),
    [
        ("Segmentation fault (core dumped)", "error", "crashed in"),
        ('Thread 1 "app" received signal SIGSEGV, Segmentation fault.', "error", "crashed in"),
        ("^C", "warning", "as in a hang"),
        ("", "warning", "The log stops inside"),
    ],
)
def test_what_follows_an_open_call_tells_how_it_ended(log, last_words, severity, title):
    stream, other = log.stream(), log.stream()
    log.launch(SCALE, log.malloc(), stream=stream)
    log.launch(SCATTER, log.malloc(), 0, stream=other)
    log.enter("hipStreamSynchronize", log.handle("stream", stream))
    log.print(last_words)
    (finding,) = log.alarms()
    assert (finding.rule, finding.severity) == ("unfinished-call", severity)
    assert title in finding.title
    assert "It waits for stream 1. Not yet seen to finish: scale." in finding.explanation


@pytest.mark.parametrize("release", ["6.4", "6.4 level 3"])
def test_a_wait_that_other_threads_outlive_is_a_hang(tmp_path, release):
    log = HipLog(tmp_path / "run.log", release)
    event = log.event()
    log.enter("hipDeviceSynchronize")
    log.thread += 0x1000
    log.call("hipEventQuery", log.handle("event", event))
    log.lines[-2:] = [line.replace(" 3798735", " 3858735") for line in log.lines[-2:]]
    assert [finding.title for finding in log.alarms()] == ["hipDeviceSynchronize seems to hang"]


def test_calls_that_log_no_return_are_not_open(log):
    stream = log.stream()
    log.enter("hipFreeAsync", f"{log.malloc():#x}", log.handle("stream", stream))
    log.enter("hipGetLastError")
    assert log.findings() == []
    log.begin_capture(stream)
    log.enter_launch(stream)
    assert log.findings() == []


def test_an_open_call_means_nothing_before_a_gap_or_while_the_log_grows(log):
    log.enter("hipDeviceSynchronize")
    assert check(open_run([log.save()], growing=True)).findings == ()
    log.print("--")
    assert log.findings() == []


def enter_heap_launch(tmp_path, release="5.6", listed="copyBuffer", level=4):
    log = HipLog(tmp_path / "run.log", release)
    data = log.malloc()
    log.enter_launch()
    for kernel in ("initHeap", listed):
        log.say(f"For Init/Fini: Kernel Name: __amd_rocclr_{kernel}")
    log.kernel("_Z5plainPi", data)
    log.say("Created hostcall buffer 0x7f9134800000 for hardware queue 0x7f92455c0000")
    for size in ("0x20000", "0x800000") if level == 4 else ():
        log.say(f"Allocate hsa device memory 0x7fdee9600000, size {size}", level=4)
    return log


@pytest.mark.parametrize(("level", "severity"), [(4, "error"), (3, "warning")])
def test_the_heap_crash_is_matched_to_its_upstream_defect(tmp_path, level, severity):
    (finding,) = enter_heap_launch(tmp_path, level=level).alarms()
    assert (finding.rule, finding.severity) == ("heap-init-crash", severity)
    assert finding.references[0].fixed == "ROCm 5.7.0"


@pytest.mark.parametrize("unaffected", [{"release": "5.7"}, {"listed": "copyImage"}])
def test_the_same_ending_elsewhere_is_not_the_heap_crash(tmp_path, unaffected):
    assert [finding.rule for finding in enter_heap_launch(tmp_path, **unaffected).alarms()] == ["unfinished-call"]


def test_a_heap_that_is_set_up_is_fine(tmp_path):
    log = enter_heap_launch(tmp_path, listed="copyImage")
    log.kernel("__amd_rocclr_initHeap")
    log.leave("hipLaunchKernel")
    assert log.findings() == []


@pytest.mark.parametrize("is_in_call", [False, True])
def test_a_recorded_crash_is_placed_inside_or_outside_hip(log, is_in_call):
    record(log, "start text=./app")
    log.malloc()
    if is_in_call:
        log.enter("hipMemcpy", STACK, "0x10", 64, "hipMemcpyDefault")
    record(log, "crash signal=11 fatal=1 address=10")
    (finding,) = log.alarms()
    assert (finding.rule, finding.severity) == ("unfinished-call" if is_in_call else "host-crash", "error")
    assert "It touched 0x10." in finding.explanation


@pytest.mark.parametrize(
    ("modules", "expected"),
    [
        (["app", "libc.so.6"], [("host-crash", "error"), ("unfinished-call", "note")]),
        (["libc.so.6", "libamdhip64.so.6", "app"], [("unfinished-call", "error")]),
        ([""], [("unfinished-call", "error")]),
    ],
)
def test_the_stack_tells_whether_a_crash_is_the_open_calls(log, modules, expected):
    record(log, "start text=./app")
    log.enter("hipDeviceSynchronize")
    frames = (f"frame at={at:x} offset=10 symbol= text={module}" for at, module in enumerate(modules, 0x1000))
    record(log, "crash signal=11 fatal=1 address=0", *frames)
    assert [(finding.rule, finding.severity) for finding in log.findings()] == expected


def test_a_recording_that_stops_inside_a_call_is_not_told_to_record(log):
    record(log, "start text=./app")
    log.enter("hipDeviceSynchronize")
    (finding,) = log.alarms()
    assert "may have been killed" in finding.explanation
    assert "record" not in finding.fix


@pytest.mark.parametrize(("direct_dispatch", "advice"), [(0, "AMD_DIRECT_DISPATCH"), (1, "--layer")])
def test_a_recording_that_lacks_kernels_gets_advice_that_fits(log, direct_dispatch, advice):
    def reasons():
        return {one.rule: one.reason for one in check(log.run()).checks}

    log.say(f"Direct Dispatch: {direct_dispatch}")
    log.launch(None)
    assert "`hipscope record`" in reasons()["use-after-free"]
    record(log, "start text=./app", "exit status=0")
    assert reasons()["use-after-free"].count(advice) == 1
    assert not any("`hipscope record`" in reason for reason in reasons().values())


def test_a_recorded_exit_is_fine(log):
    record(log, "start text=./app")
    log.malloc()
    record(log, "exit status=0")
    assert log.findings() == []


def test_a_wait_that_a_capture_refuses_without_a_return_is_no_hang(tmp_path):
    log = HipLog(tmp_path / "run.log", "6.3")
    stream = log.stream()
    log.begin_capture(stream)
    log.enter("hipDeviceSynchronize")
    log.call("hipStreamEndCapture", log.handle("stream", stream), 0, status="hipErrorStreamCaptureInvalidated")
    assert [finding.rule for finding in log.alarms()] == ["capture-violation"]


@pytest.mark.parametrize(("hip", "is_idle"), [("7.2", True), ("7.15", True), ("7.15", False)])
def test_a_fault_that_overtook_the_log_comes_after_the_calls_that_led_to_it(log, hip, is_idle):
    log.say(f"HIP Version: {hip}.60850.1, Direct Dispatch: 1")
    data = log.malloc(MIB)
    log.launch(SCALE, data)
    if is_idle:
        log.sync()
    fault(log, data)
    log.free(data)
    log.launch(SCALE, data)
    assert [(finding.rule, finding.confidence) for finding in log.alarms()] == [("use-after-free", "proven")]


@pytest.mark.parametrize(("hip", "is_advised"), [("7.2", False), ("7.13", True)])
def test_a_rerun_keeps_the_log_in_step_where_it_would_be_late(log, hip, is_advised):
    log.say(f"HIP Version: {hip}.60850.1, Direct Dispatch: 1")
    fault(log, 0x7F0000000000)
    (finding,) = log.alarms()
    assert ("AMD_LOG_ASYNC=0" in finding.reproduce) == is_advised
