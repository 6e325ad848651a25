"""Failed calls of the maths libraries: recorded ones, and those that a program prints."""

import pytest

from tests.support.hiplog import HipLog

pytestmark = pytest.mark.usefixtures("small_input_engine")

HOST = 0x55F0AAAA0000
NOT_IMPLEMENTED, INVALID_SIZE, SIZE_INCREASED = 2, 4, 9


def library_call(log, name, status=0, *, site=0x1000, depth=0, inside=lambda: None):
    def record(fields):
        log.print(f"hipscope {log.pid} {log.thread:x} {(3798735000 + len(log.lines)) * 1000} {fields}")

    record(f"enter name={name} depth={depth} at={site:x} handle=55b3d5e01b70")
    inside()
    record(f"leave depth={depth} status={status}")


def multiply(log, name, buffer, **options):
    library_call(log, name, inside=lambda: log.launch("multiply(float*)", buffer), **options)


def grades(log):
    return [(finding.rule, finding.severity) for finding in log.findings()]


def test_a_refused_product_whose_output_is_downloaded_is_an_error(log):
    c = log.malloc()
    for _ in range(3):
        library_call(log, "rocblas_gemm_ex", NOT_IMPLEMENTED)
        log.call("hipMemcpy", f"{HOST:#x}", f"{c:#x}", 4096, "hipMemcpyDeviceToHost")
    (finding,) = log.findings()
    assert (finding.rule, finding.severity, finding.count) == ("library-error", "error", 3)
    assert finding.title == "rocblas_gemm_ex failed with rocblas_status_not_implemented"
    assert "hipMemcpy" in finding.explanation


def test_the_trace_of_rocblas_gives_the_argument_at_fault(log):
    trace = "rocblas_sgemm,N,N,64,64,64,1,0x7f1000000000,32,0x7f1000400000,64,0,0x7f1000800000,64,atomics_allowed"
    log.print(f"{trace.replace(',32,', ',64,')}\n{trace}")
    (finding,) = log.findings()
    assert (finding.rule, finding.severity, finding.evidence[0].text) == ("library-error", "warning", trace)
    assert "lda is 32, where A has 64 rows." in finding.explanation


def test_other_work_after_a_refusal_is_a_warning(log):
    library_call(log, "rocsolver_dpotrf", INVALID_SIZE)
    multiply(log, "rocblas_dtrsm", log.malloc())
    assert grades(log) == [("library-error", "warning")]


def test_a_fallback_to_another_product_is_a_note(log):
    library_call(log, "rocblas_gemm_ex", NOT_IMPLEMENTED)
    multiply(log, "rocblas_sgemm", log.malloc(), site=0x2000)
    assert grades(log) == [("library-error", "note")]


def test_a_question_about_support_is_a_note(log):
    library_call(log, "rocblas_gemm_ex", NOT_IMPLEMENTED)
    assert grades(log) == [("library-error", "note")]


def test_size_queries_and_a_librarys_own_tries_are_silent(log):
    library_call(log, "rocblas_strsm", SIZE_INCREASED)
    library_call(log, "rocblas_sgemm", inside=lambda: library_call(log, "hipblasLtMatmul", 7, depth=1))
    log.launch("consume(float*)", log.malloc())
    assert grades(log) == []


def test_an_abort_after_a_refusal_is_no_second_error(log):
    library_call(log, "rocblas_gemm_ex", NOT_IMPLEMENTED)
    log.print(f"hipscope {log.pid} {log.thread:x} 3798799000000 crash signal=6 fatal=1")
    assert grades(log) == [("library-error", "error")]


def test_a_status_that_passes_on_a_failed_launch_is_left_to_that(log):
    library_call(log, "rocblas_sdot", 6, inside=lambda: log.launch(None, status="hipErrorInvalidDeviceFunction"))
    assert grades(log) == [("missing-code-object", "error")]


LLAMA = """\
ggml_cuda_init: found 1 ROCm devices:
rocBLAS error: Tensile solution found, but exception thrown for { a_type: "f16_r", M: 512, N: 7, K: 256, alpha: 1 }
Alpha value 0.5 doesn't match that set in problem: 1
ROCm error: CUBLAS_STATUS_INTERNAL_ERROR
  current device: 0, in function multiply at ggml-cuda.cu:1261
  hipblasGemmEx(handle, HIPBLAS_OP_T, HIPBLAS_OP_N, rows, columns)
Aborted (core dumped)
"""
MIOPEN = """\
MIOpen(HIP): Error [BuildHip] HIPRTC status = HIPRTC_ERROR_COMPILATION (6), source file: Pool.cpp
MIOpen(HIP): Warning [BuildHip] In file included from /tmp/comgr-1/input/Pool.cpp:8:
C:\\Temp\\comgr-1\\include\\traits.hpp:14:10: fatal error: 'limits' file not found
/tmp/comgr-1/include/other.hpp:2:1: error: unknown type name 'later'
MIOpen Error: box:/src/hipoc_program.cpp:204: Code object build failed. Source: Pool.cpp
[rank0]: RuntimeError: miopenStatusUnknownError
"""
PRINTED = [
    (LLAMA, ["hipblasGemmEx failed with CUBLAS_STATUS_INTERNAL_ERROR", "512×7×256", "Alpha value 0.5"]),
    (MIOPEN, ["build its kernel Pool.cpp", "at traits.hpp:14,", "'limits' file not found", "C++ standard headers"]),
    (
        "RuntimeError: CUDA error: HIPBLAS_STATUS_ALLOC_FAILED when calling `hipblasCreate(handle)`",
        ["hipblasCreate failed", "device memory"],
    ),
    (
        "RuntimeError: CUDA error: HIPBLAS_STATUS_INVALID_VALUE when calling `hipblasLtMatmulAlgoGetHeuristic( lt)`",
        ["TORCH_BLAS_PREFER_HIPBLASLT=0"],
    ),
    (
        "MIOpen Error: /src/sqlite_db.cpp:209: Cannot open database file:/home/x/gfx90a.ukdb\n"
        "RuntimeError: miopenStatusInternalError",
        ["Cannot open database", "MIOPEN_USER_DB_PATH"],
    ),
]


def pasted(tmp_path, text):
    log = HipLog(tmp_path / "paste.txt", start=False)
    log.print(text)
    return log


@pytest.mark.parametrize(("text", "mentions"), PRINTED, ids=[case[1][0] for case in PRINTED])
def test_a_printed_status_is_one_error(tmp_path, text, mentions):
    (finding,) = pasted(tmp_path, text).findings()
    assert (finding.rule, finding.severity) == ("library-error", "error")
    assert [word for word in mentions if word not in f"{finding.title} {finding.explanation} {finding.fix}"] == []


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("missing-library", "rocblaslt error: Could not load /opt/rocm/lib/TensileLibrary_lazy_gfx1032.dat"),
        ("missing-code-object", "rocBLAS error from hip error code: 'hipErrorInvalidDeviceFunction':98"),
    ],
)
def test_a_status_that_follows_from_another_cause_is_left_out(tmp_path, rule, cause):
    text = f"{cause}\nRuntimeError: CUDA error: HIPBLAS_STATUS_INTERNAL_ERROR when calling `hipblasSgemm(handle)`"
    assert grades(pasted(tmp_path, text)) == [(rule, "error")]


@pytest.mark.parametrize(
    "text",
    [
        "hipblasLtMatmul gave HIPBLAS_STATUS_NOT_SUPPORTED, falling back",
        "    if (status == rocblas_status_invalid_size) fail();",
        "rocblas_sgemm: error code rocblas_status_success",
        "MIOpen(HIP): Error [EvaluateInvokers] this solver is not applicable",
    ],
)
def test_a_status_that_is_only_mentioned_is_no_alarm(tmp_path, text):
    assert pasted(tmp_path, text).alarms() == []
