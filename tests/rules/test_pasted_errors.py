"""What people paste with no log level set: ROCm's own error texts, and their programs' wording."""

import pytest

from tests.support.hiplog import HipLog

pytestmark = pytest.mark.usefixtures("small_input_engine")

TORCH = """\
Traceback (most recent call last):
  File "train.py", line 70, in <module>
RuntimeError: HIP error: {}
HIP kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be incorrect.
For debugging consider passing AMD_SERIALIZE_KERNEL=3
Compile with `TORCH_USE_HIP_DSA` to enable device-side assertions.
"""
FAULT = "Memory access fault by GPU node-2 (Agent handle: 0x55d1c7a20e40) on address {}. Reason: Unknown."
ABORT = ":0:rocdevice.cpp            :2984: 812004417004 us:  Callback: Queue 0x14a4a6300000 aborting with error : {}"
TENSILE = "/opt/rocm/lib/rocblas/library/TensileLibrary"

FAILURES = [
    ("memory-fault", "GPU node-2", FAULT.format("0x1000")),
    ("missing-library", "Cijk_Ailk_Bljk_SB", "Kernel Cijk_Ailk_Bljk_SB_MT64x32x8 not found in any loaded module."),
    (
        "invalid-launch",
        "Configuration",
        "MIOpen Error: k.cpp:9: Failed to launch kernel: invalid configuration argument",
    ),
    (
        "out-of-memory",
        "3,221,225,472 bytes",
        "Allocation failed : Device memory : required :3221225472 | free :9000000000 | total :9900000000",
    ),
    ("missing-code-object", "rocminfo", TORCH.format("invalid device function")),
    ("missing-code-object", "rocminfo", TORCH.format("no kernel image is available for execution on the device")),
    (
        "missing-code-object",
        "hipErrorNoBinaryForGpu",
        '"hipErrorNoBinaryForGpu: Unable to find code object for all current devices!"',
    ),
    (
        "missing-code-object",
        "hipErrorInvalidDeviceFunction",
        "rccl.cc:90 NCCL WARN HIP failure 'invalid device function'",
    ),
    ("missing-code-object", "hipErrorNoBinaryForGpu", "RuntimeError: Triton Error [HIP]:  Code: 209"),
    ("memory-fault", "earlier kernel", TORCH.format("an illegal memory access was encountered")),
    ("memory-fault", "null pointer", FAULT.format("(nil)") + "\nAborted (core dumped)"),
    ("memory-fault", "0x7f28c5200000", FAULT.format("0x7f28c5200000(may not be exact address)")),
    ("memory-fault", "0xfffffffffffff000", FAULT.format("0xfffffffffffff000")),
    (
        "memory-fault",
        "aperture",
        ABORT.format("HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION: The agent attempted to access memory. code: 0x29\n")
        + TORCH.format("unspecified launch failure"),
    ),
    (
        "memory-fault",
        "0x7f0a12c00000",
        "[ 911.2] amdgpu 0000:03:00.0: amdgpu: [gfxhub] page fault (src_id:0 ring:24 vmid:8 pasid:32771)\n"
        "[ 911.2] amdgpu 0000:03:00.0: amdgpu:   in page starting at address 0x00007f0a12c00000 from client 10\n"
        "[ 921.5] amdgpu 0000:03:00.0: amdgpu: GPU reset begin!",
    ),
    ("gpu-exception", "reset", "HW Exception by GPU node-1 (Agent handle: 0x55d1c7a20e40) reason :GPU Hang"),
    ("gpu-exception", "corrupt", "HW Exception by GPU node-1 (Agent handle: 0x55d1c7a20e40) reason :ECC"),
    ("gpu-exception", "illegal instruction", ABORT.format("HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION: Bad. code: 0x2a")),
    ("gpu-exception", "INVALID_ISA (0x100f)", "VirtualGPU::callbackQueue aborting with status: 0x100f"),
    ("gpu-exception", "trap", TORCH.format("unspecified launch failure")),
    (
        "gpu-exception",
        "`row < rows` at gather.h:31",
        "gather.h:31: void gather(int *): Device-side assertion `row < rows' failed.\n"
        + ABORT.format("HSA_STATUS_ERROR_EXCEPTION: An HSAIL operation resulted in an exception. code: 0x1016\n")
        + TORCH.format("unspecified launch failure"),
    ),
    (
        "out-of-memory",
        "expandable_segments",
        "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 15.98 "
        "GiB of which 1.40 GiB is free. Of the allocated memory 9.26 GiB is allocated by PyTorch, and 4.50 GiB is "
        "reserved by PyTorch but unallocated.",
    ),
    ("out-of-memory", "device memory", "ROCm error: out of memory\n  current device: 0, in function alloc"),
    (
        "out-of-memory",
        "120 MB",
        ABORT.format("HSA_STATUS_ERROR_OUT_OF_RESOURCES: Code: 0x1008 Available Free mem : 120 MB"),
    ),
    ("invalid-launch", "zero dimension", TORCH.format("invalid configuration argument")),
    ("invalid-launch", "hipErrorInvalidConfiguration", "INTERNAL: Failed to add kernel node: hipError_t(9)"),
    (
        "invalid-launch",
        "at most 256",
        "Launch params (32, 32, 1) are larger than launch bounds (256) for kernel _Z4blurPf\n"
        + TORCH.format("unspecified launch failure"),
    ),
    (
        "capture-violation",
        "before capturing",
        TORCH.format("operation not permitted when stream is capturing")
        + TORCH.format("operation failed due to a previous error during capture"),
    ),
    (
        "hostcall-unsupported",
        "atomics",
        ":1:rocvirtual.cpp           :2902: 1550313166 us: 7740 : [tid:0x7f5681dfb6c0] Pcie atomics not enabled, "
        "hostcall not supported\n[rank0]: HIP error: the operation cannot be performed in the present state",
    ),
    ("init-failure", "/dev/kfd", "RuntimeError: No HIP GPUs are available"),
    ("init-failure", "/dev/kfd", "ggml_cuda_init: failed to initialize ROCm: no ROCm-capable device is detected"),
    ("init-failure", "/dev/kfd", "rocBLAS error: Could not initialize Tensile host: No devices found"),
    (
        "init-failure",
        "OUT_OF_RESOURCES",
        ":1:rocdevice.cpp            :451 : 1550313166 us:  hsa_init failed with 1008",
    ),
    (
        "init-failure",
        "Permission denied",
        "Unable to open /dev/kfd read-write: Permission denied\nCall returned HSA_STATUS_ERROR_OUT_OF_RESOURCES",
    ),
    (
        "missing-library",
        "HSA_OVERRIDE_GFX_VERSION=10.3.0",
        f"rocBLAS error: Cannot read {TENSILE}.dat: No such file or directory for GPU arch : gfx1032\n"
        f' List of available TensileLibrary Files :\n"{TENSILE}_lazy_gfx1030.dat"\n"{TENSILE}_lazy_gfx90a.dat"',
    ),
    (
        "missing-library",
        "gfx1103",
        f"rocBLAS error: Could not load {TENSILE}_lazy_gfx1103.dat\nrocBLAS error: Could not initialize Tensile",
    ),
    (
        "missing-library",
        "incomplete",
        "rocBLAS error: Tensile solution found, but kernel not found in any loaded module",
    ),
    (
        "missing-code-object",
        "looks up a kernel's code",
        'Thread 2 "app" received signal SIGSEGV, Segmentation fault.\n'
        "#0  0x00007fffae2b40a7 in hip::FatBinaryInfo::AddDevProgram(int) () from /opt/rocm/lib/libamdhip64.so",
    ),
    (
        "library-error",
        "build its kernel conv.cpp",
        "terminate called after throwing an instance of 'miopen::Exception'\n"
        "  what():  /src/hipoc_program.cpp:300: Code object build failed. Source: conv.cpp\nAborted (core dumped)",
    ),
    ("gpu-exception", "linux-firmware", "amdgpu: HIQ MQD's queue_doorbell_id0 is not 0, Queue preemption time out"),
    (
        "memory-fault",
        "refused to free",
        "Memory critical error by agent node-0 (Agent handle: 0x55d1c7a20e40) on address 0x7f28c5200000. Reason: "
        "Memory in use.",
    ),
    (
        "api-error",
        "amdgpu driver as new",
        ":1:rocdevice.cpp :1824: 3852921762 us: HSA_AMD_AGENT_INFO_MEMORY_AVAIL query failed.\n"
        + TORCH.format("invalid argument"),
    ),
    ("api-error", "HIP_VISIBLE_DEVICES", TORCH.format("invalid device ordinal")),
    (
        "api-error",
        "hipErrorInvalidValue",
        "CUDA error: invalid argument\nSearch for `hipErrorInvalidValue' in the docs.",
    ),
]

HARMLESS = [
    "rocBLAS info: maximum library size per device is 0.35 GB.",
    "hipModuleLoad failed: /opt/rocm/lib/hipblaslt/library/Kernels.so-000-gfx950.hsaco\n error: file not found",
    "rocBLAS warning: No hipBLASLt solution found\nrocBLAS warning: hipBlasLT failed, falling back to tensile.",
    "    if (status != hipErrorNotReady) fail(status);",
    "polling gave hipErrorNotReady, trying again",
    "HIP error: no error",
    "hipDeviceSynchronize finished with no error",
    "hipMemcpy test: 0 failed, 12 passed (invalid argument cases included)",
    "Cannot find CO in the bundle /opt/rocm/lib/libhipblaslt.so for ISA: amdgcn-amd-amdhsa--gfx1100",
]


def pasted(tmp_path, text):
    log = HipLog(tmp_path / "paste.txt", start=False)
    log.print(text)
    return log


@pytest.mark.parametrize(("rule", "mention", "text"), FAILURES, ids=[f"{case[0]}-{case[1]}" for case in FAILURES])
def test_a_paste_gets_one_diagnosis(tmp_path, rule, mention, text):
    (finding,) = pasted(tmp_path, text).alarms()
    assert (finding.rule, finding.severity) == (rule, "error")
    assert mention in f"{finding.title} {finding.explanation} {finding.fix}"
    assert all(item.line for item in finding.evidence)


@pytest.mark.parametrize("text", HARMLESS)
def test_a_harmless_line_is_no_alarm(tmp_path, text):
    assert pasted(tmp_path, text).alarms() == []


def test_a_fallback_that_rocblas_calls_an_error_is_no_alarm(tmp_path):
    assert pasted(tmp_path, "rocBLAS error: No hipBLASLt solution found").alarms() == []


def test_a_fault_with_no_log_comes_with_the_command_for_a_rerun(tmp_path):
    (finding,) = pasted(tmp_path, FAULT.format("0x7f28c5200000")).alarms()
    assert finding.reproduce.startswith("AMD_LOG_LEVEL=5 AMD_SERIALIZE_KERNEL=3 ")


def test_the_same_error_on_every_rank_is_one_finding(tmp_path):
    text = "\n".join(f"[rank{rank}]: RuntimeError: HIP error: invalid device function" for rank in range(4))
    (finding,) = pasted(tmp_path, text).alarms()
    assert (finding.count, len(finding.processes)) == (4, 4)


def test_a_missing_hipblaslt_library_alone_is_a_warning_as_callers_fall_back(tmp_path):
    text = "rocblaslt error: Could not load /opt/rocm/lib/hipblaslt/library/TensileLibrary_lazy_gfx1032.dat"
    (finding,) = pasted(tmp_path, text).alarms()
    assert (finding.rule, finding.severity) == ("missing-library", "warning")
    assert "HIPBLASLT_TENSILE_LIBPATH" in finding.fix
    assert "TENSILE_DB=0x1000" in finding.reproduce


def test_a_paste_from_a_web_page_may_have_no_break_spaces(tmp_path):
    (finding,) = pasted(tmp_path, TORCH.format("invalid device function").replace(" ", "\xa0")).alarms()
    assert finding.rule == "missing-code-object"


LLAMA = """\
  Device 0: AMD Radeon RX 7600, gfx1102 (0x1102), VMM: no, Wave Size: 32
  Device 1: AMD Radeon Graphics, gfx1036 (0x1036), VMM: no, Wave Size: 32
CUDA error: invalid device function
  current device: 1, in function ggml_cuda_compute_forward at ggml-cuda.cu:2326
"""


def test_a_hip_error_that_is_worded_as_cudas_gets_its_rule_and_its_gpu(tmp_path):
    (finding,) = pasted(tmp_path, LLAMA).findings()
    assert (finding.rule, finding.title) == ("missing-code-object", "There is no GPU code for gfx1036")


@pytest.mark.parametrize("sign", ["Device 0: NVIDIA GeForce RTX 3060", "Compile with `TORCH_USE_CUDA_DSA` to enable"])
def test_a_run_on_an_nvidia_gpu_is_told_so(tmp_path, hipscope, sign):
    path = pasted(tmp_path, f"{sign}\nCUDA error: invalid device function").save()
    result = hipscope("check", path)
    assert result.status == 2
    assert "from an NVIDIA GPU" in result.err
    assert hipscope("check", path, HipLog(tmp_path / "hip.log").save()).status == 0


@pytest.mark.parametrize(
    "prose",
    [
        "At first I thought this was a Memory access fault by GPU node-1, like last week.",
        "## Memory access fault by GPU after the upgrade",
        "Could the cause be hipErrorOutOfMemory?",
        "HSA_STATUS_ERROR_EXCEPTION usually means that a kernel asserted.",
        "The old release failed with `HIP error: out of memory` on every start.",
        "Note: we never saw HW Exception by GPU on the other node.",
    ],
)
def test_prose_about_a_fault_is_not_the_fault(tmp_path, prose):
    (finding,) = pasted(tmp_path, f"{prose}\n```\n{TORCH.format('invalid device function')}```").findings()
    assert finding.rule == "missing-code-object"


@pytest.mark.parametrize("quoted", [f"I get {FAULT.format('0x7f28c5200000')}", "I get: HIP error: out of memory"])
def test_a_message_that_prose_quotes_counts(tmp_path, quoted):
    assert len(pasted(tmp_path, quoted).alarms()) == 1


@pytest.mark.parametrize(
    "text",
    [
        "k.h:3: void k(): Device-side assertion `mean > 0' failed.",
        "hipMalloc(&mean, n) failed (hipErrorOutOfMemory)",
    ],
)
def test_a_programs_own_names_do_not_make_its_message_prose(tmp_path, text):
    assert len(pasted(tmp_path, text).alarms()) == 1
