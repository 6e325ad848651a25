"""Calls that the runtime refused, and the answers that only look like refusals."""

import pytest

from tests.support.hiplog import STACK, HipLog

KERNEL = "blur(float*)"
GEMM = "Cijk_Ailk_Bljk_SB_MT128x96x16_MI32x32x2x1_SN"
ISA = "amdgcn-amd-amdhsa--"


def only_alarm(log, rule, severity="error"):
    (finding,) = log.alarms()
    assert (finding.rule, finding.severity) == (rule, severity)
    return finding


def fail(log, name, *arguments, status, because=None):
    log.enter(name, *arguments)
    if because:
        log.say(because, level=1)
    log.leave(name, status)


@pytest.mark.parametrize(
    ("shape", "status", "arithmetic"),
    [
        ({"block": (64, 32, 1)}, "hipErrorInvalidValue", "2048 work-items, and the limit is 1024"),
        ({"grid": (0, 1, 1)}, "hipErrorInvalidConfiguration", "at least 1"),
        ({"grid": (1 << 24, 1, 1)}, "hipErrorInvalidConfiguration", "4294967296 work-items"),
        ({"grid": (2**32 - 5, 1, 1)}, "hipErrorInvalidConfiguration", "is -5"),
        ({"grid": (1, 1, 70000)}, "hipErrorInvalidValue", "70000 blocks in z"),
        ({"shared": 1 << 17}, "hipErrorOutOfMemory", "128 KiB of shared memory"),
    ],
)
def test_a_refused_launch_gets_its_arithmetic_and_its_kernel(log, shape, status, arithmetic):
    log.launch(KERNEL, log.malloc())
    log.launch(None, status=status, **shape)
    log.call("hipPeekAtLastError", status=status)
    finding = only_alarm(log, "invalid-launch")
    assert arithmetic in finding.explanation
    assert "blur" in finding.title


def test_a_large_launch_that_is_accepted_is_fine(log):
    log.launch(KERNEL, log.malloc(), grid=(1, 70000, 1))
    assert log.findings() == []


def test_refusals_for_one_reason_are_one_finding(log):
    for blocks in (1, 2, 2):
        log.launch(None, grid=(blocks, 1, 1), block=(2048, 1, 1), status="hipErrorInvalidValue")
    assert only_alarm(log, "invalid-launch").count == 3


def run_out(log, size=8 << 30):
    numbers = f"Allocation failed : Device memory : required :{size} | free :{1 << 30} | total :{16 << 30}"
    fail(log, "hipMalloc", STACK, size, status="hipErrorOutOfMemory", because=numbers)


def test_a_failed_allocation_explains_the_use_of_its_null_pointer(log):
    run_out(log)
    fail(log, "hipMemset", "char array:<null>", 0, 64, status="hipErrorInvalidValue")
    finding = only_alarm(log, "out-of-memory")
    assert "8 GiB (8,589,934,592 bytes) failed: 1 GiB (1,073,741,824 bytes) was free" in finding.explanation


def test_an_allocation_that_succeeds_after_the_cache_is_emptied_is_a_note(log):
    cached = log.malloc(8 << 30)
    run_out(log)
    log.free(cached)
    log.launch(KERNEL, log.malloc(8 << 30))
    assert [(finding.rule, finding.severity) for finding in log.findings()] == [("out-of-memory", "note")]


@pytest.mark.parametrize(
    ("name", "size", "words"), [("hipHostMalloc", 1 << 40, "pinned"), ("hipMalloc", 2**62, "absurdly large")]
)
def test_out_of_memory_says_what_ran_out(log, name, size, words):
    fail(log, name, STACK, size, status="hipErrorOutOfMemory")
    assert words in only_alarm(log, "out-of-memory", "warning").title


def test_a_link_failure_is_not_called_a_shortage_of_memory(log):
    log.enter("hipStreamCreate", STACK)
    log.print("ld.lld: error: undefined hidden symbol: __amd_fillBufferAligned2D")
    log.say("Couldn't create blit kernels!", level=1)
    log.leave("hipStreamCreate", "hipErrorOutOfMemory")
    fail(log, "hipMemset", "0x7f1000000000", 0, 64, status="hipErrorOutOfMemory")
    log.print("RuntimeError: HIP error: out of memory")
    assert "__amd_fillBufferAligned2D" in only_alarm(log, "init-failure").explanation


def test_counting_no_gpus_is_only_a_warning(log):
    fail(log, "hipGetDeviceCount", STACK, status="hipErrorNoDevice")
    only_alarm(log, "init-failure", "warning")


def test_a_runtime_that_starts_and_makes_a_stream_is_fine(log):
    log.call("hipGetDeviceCount", STACK)
    log.stream()
    assert log.findings() == []


@pytest.mark.parametrize("has_atomics", [False, True])
def test_hostcall_needs_atomics(log, has_atomics):
    data = log.malloc()
    log.enter_launch()
    log.kernel(KERNEL, data)
    if has_atomics:
        log.say("Created hostcall buffer 0x7f9134800000 for hardware queue 0x7f92455c0000")
        log.leave("hipLaunchKernel")
        assert log.findings() == []
    else:
        log.say("Pcie atomics not enabled, hostcall not supported", level=1)
        log.leave("hipLaunchKernel", "hipErrorIllegalState")
        assert only_alarm(log, "hostcall-unsupported").title.startswith("blur needs")


@pytest.mark.parametrize(("status", "severity"), [("hipErrorInvalidDeviceFunction", "error"), ("hipSuccess", "note")])
def test_a_library_without_the_target_matters_once_a_launch_fails(log, status, severity):
    log.say(f"Cannot find CO in the bundle /opt/gfx906/libsolver.so for ISA: {ISA}gfx90a:xnack-", level=1)
    log.launch(None, status=status)
    (finding,) = log.findings()
    assert (finding.rule, finding.severity) == ("missing-code-object", severity)
    assert "no code for gfx90a in libsolver.so" in finding.explanation


@pytest.mark.parametrize(("program", "rules"), [("gfx908:xnack-", ["missing-code-object"]), ("gfx90a:xnack+", [])])
def test_code_for_another_gpu_is_a_fault_and_another_xnack_variant_is_not(log, program, rules):
    mismatch = f"Error: The program ISA {ISA}{program} is not compatible with the device ISA {ISA}gfx90a:xnack-"
    fail(log, "hipModuleLoadData", STACK, "0x55b8d41e78b0", status="hipErrorSharedObjectInitFailed", because=mismatch)
    assert [finding.rule for finding in log.findings()] == rules


@pytest.mark.parametrize(("kernel", "rule"), [(GEMM, "missing-library"), ("my_kernel", "api-error")])
@pytest.mark.parametrize("is_found", [False, True])
def test_a_lookup_that_misses_matters_only_if_no_module_answers(log, kernel, rule, is_found):
    fail(log, "hipModuleGetFunction", STACK, "0x55e14a1b2e70", kernel, status="hipErrorNotFound")
    log.call(
        "hipModuleGetFunction", STACK, "0x55e14b90c410", kernel, status="hipSuccess" if is_found else "hipErrorNotFound"
    )
    log.sync()
    assert [finding.rule for finding in log.findings()] == ([] if is_found else [rule])


@pytest.mark.parametrize("is_inside", [True, False])
def test_the_first_call_to_break_a_capture_is_blamed(log, is_inside):
    stream = log.stream()
    if not is_inside:
        log.malloc()
    log.begin_capture(stream)
    if is_inside:
        log.thread += 0x1000
        fail(log, "hipMalloc", STACK, 64, status="hipErrorStreamCaptureUnsupported")
        log.thread -= 0x1000
    status = "hipErrorStreamCaptureInvalidated" if is_inside else "hipSuccess"
    log.launch(None, stream=stream, status=status)
    log.call("hipStreamEndCapture", log.handle("stream", stream), STACK, status=status)
    if is_inside:
        finding = only_alarm(log, "capture-violation")
        assert finding.title.startswith("hipMalloc ")
        assert "restricts every thread" in finding.explanation
    else:
        assert log.findings() == []


def test_an_unjoined_capture_names_the_loose_stream(log):
    origin, joined, loose = log.stream(), log.stream(), log.stream()
    log.begin_capture(origin)
    for side in (joined, loose):
        log.order(origin, side)
        log.launch(None, stream=side)
    log.order(joined, origin)
    fail(log, "hipStreamEndCapture", log.handle("stream", origin), STACK, status="hipErrorStreamCaptureUnjoined")
    assert f"Here that is stream 3 ({loose:#x})." in only_alarm(log, "capture-violation").explanation


@pytest.mark.parametrize("size", [4096, 3072])
def test_a_fill_beyond_its_buffer_says_by_how_much(log, size):
    status = "hipErrorInvalidValue" if size == 4096 else "hipSuccess"
    log.call("hipMemset", f"{log.malloc(4096) + 1024:#x}", 0, size, status=status)
    if size == 4096:
        finding = only_alarm(log, "api-error")
        assert "1 KiB past the end" in finding.explanation
        assert finding.picture.allowed_bytes == 3072
    else:
        assert log.findings() == []


def test_the_runtimes_reason_is_quoted_and_its_code_decoded(log):
    because = "Failed to create memory for IPC, failed with hsa_status: 4097"
    fail(log, "hipIpcGetMemHandle", STACK, "0x7f1000000000", status="hipErrorInvalidValue", because=because)
    explanation = only_alarm(log, "api-error", "warning").explanation
    assert because in explanation
    assert "HSA_STATUS_ERROR_INVALID_ARGUMENT" in explanation


def test_a_return_whose_entry_was_cut_off_is_still_a_failure(tmp_path):
    log = HipLog(tmp_path / "tail.log", start=False)
    log.leave("hipStreamWaitEvent", "hipErrorInvalidHandle")
    assert only_alarm(log, "api-error").title.startswith("hipStreamWaitEvent failed")


@pytest.mark.parametrize(
    ("name", "status", "wording"),
    [
        ("hipPointerGetAttributes", "hipErrorInvalidValue", "invalid argument"),
        ("hipDeviceEnablePeerAccess", "hipErrorPeerAccessAlreadyEnabled", "peer access is already enabled"),
        ("hipEventQuery", "hipErrorNotReady", "device not ready"),
    ],
)
def test_an_answer_is_harmless_until_the_program_trips_over_it(log, name, status, wording):
    fail(log, name, STACK, status=status)
    log.launch(KERNEL, log.malloc())
    assert log.findings() == []
    log.print(f"RuntimeError: HIP error: {wording}")
    assert f"{name} left behind" in only_alarm(log, "api-error").title


@pytest.mark.parametrize("seconds", [3, 0])
def test_a_slow_wait_is_a_note_that_names_the_work_before_it(log, seconds):
    log.launch(KERNEL, log.malloc())
    log.sync()
    log.lines[-1] = log.lines[-1].replace(" 3798735", f" {3798735 + 1000 * seconds}")
    findings = log.findings()
    assert [(finding.rule, finding.severity) for finding in findings] == [("slow-call", "note")] * bool(seconds)
    assert all("blur" in finding.explanation and "took 3 s" in finding.title for finding in findings)


@pytest.mark.parametrize(("last_words", "severity"), [("Segmentation fault", "error"), ("", "warning")])
def test_a_launch_that_dies_for_lack_of_code_is_not_a_mere_crash(log, last_words, severity):
    log.enter_launch()
    log.say("No compatible code objects found for: gfx1100, value of HIP_FORCE_SPIRV_CODEOBJECT: 0", level=1)
    log.print(last_words)
    assert "--offload-arch=gfx1100" in only_alarm(log, "missing-code-object", severity).fix


def test_a_refused_host_function_is_matched_to_its_upstream_defect(log):
    stream = log.stream()
    log.begin_capture(stream)
    fail(log, "hipLaunchHostFunc", log.handle("stream", stream), STACK, status="hipErrorStreamCaptureUnsupported")
    assert only_alarm(log, "capture-violation").references[0].affected == "ROCm 7.0.0"


@pytest.mark.parametrize(
    ("steps", "severity"),
    [
        ("fail select work", "note"),
        ("fail fail select work", "note"),
        ("fail clear work", "note"),
        ("fail work select work", "warning"),
        ("fail work clear work", "warning"),
        ("fail select work fail work", "warning"),
        ("fail clear", "warning"),
        ("fail elsewhere work", "warning"),
        ("fail select work complain", "error"),
    ],
)
@pytest.mark.usefixtures("small_input_engine")
def test_a_failed_choice_of_gpu_is_a_note_if_the_thread_deals_with_it(log, steps, severity):
    def select_on_another_thread():
        log.thread += 0x1000
        log.call("hipSetDevice", 0)
        log.thread -= 0x1000

    actions = {
        "fail": lambda: fail(log, "hipSetDevice", 8, status="hipErrorInvalidDevice"),
        "select": lambda: log.call("hipSetDevice", 0),
        "elsewhere": select_on_another_thread,
        "clear": lambda: log.enter("hipGetLastError"),
        "work": lambda: log.launch(KERNEL, log.malloc()),
        "complain": lambda: log.print("RuntimeError: HIP error: invalid device ordinal"),
    }
    for step in steps.split():
        actions[step]()
    assert [(finding.rule, finding.severity) for finding in log.findings()] == [("api-error", severity)]


def test_a_lost_tensile_kernel_is_judged_in_each_process_by_itself(log):
    def look_up(kernel, status):
        log.call("hipModuleGetFunction", STACK, "0x55e14a1b2e70", kernel, status=status)
        log.sync()

    for variant in range(10):  # more than are reported for one process
        look_up(f"{GEMM}_{variant}", "hipErrorNotFound")
    look_up(GEMM, "hipSuccess")
    log.pid += 1
    look_up(GEMM, "hipErrorNotFound")
    (finding,) = log.alarms()
    assert (finding.rule, finding.processes, finding.count) == ("missing-library", (0, 1), 8 + 1)


def test_an_unreadable_library_is_reported_with_each_processes_own_target(log):
    for target in ("gfx1032", "gfx1103"):
        log.malloc()
        log.print(f"rocBLAS error: Cannot read TensileLibrary.dat: No such file or directory for GPU arch : {target}")
        log.pid += 1
    found = [(finding.processes, finding.title.split()[-1]) for finding in log.alarms()]
    assert found == [((0,), "gfx1032"), ((1,), "gfx1103")]
