"""What a program calls its kernels, types and namespaces decides no finding."""

import pytest

from hipscope.tracer.rocm.kernels import Origin, classify
from tests.support.hiplog import HipLog, Value

PLAIN = ("app", "step", "Cell")
RENAMED = [
    ("heat", "resume", "rocblas_half"),
    ("my_rocblas", "count_atomic_histogram", "rocsolver_int"),
    ("format", "check_and_print", "Cijk_Tile"),
    ("ncclish", "nccl_prepare", "rocprim_pair"),
    ("app", "rocblas_dot_kernel_reduce", "at"),
    ("app", "potf2_kernel_small", "__amd_rocclr_thing"),
]


def update_twice(log, kernel, _type):
    data = log.malloc(4096)
    for stream in (log.stream(), log.stream()):
        log.launch(f"{kernel}(float*, int)", data, Value(1024), stream=stream)


def download_early(log, kernel, type_):
    data = log.malloc(4096)
    log.launch(f"void {kernel}<{type_}>({type_}*)", data, stream=log.stream())
    log.copy(log.pinned(), data, stream=log.stream())


def slice_beside_upload(log, kernel, type_):
    data = log.malloc(1 << 20)
    log.launch(f"{kernel}({type_}*, int, int)", data, Value(4096), Value(1024), stream=log.stream())
    log.copy(data, log.pinned(), stream=log.stream())


def output_among_several(log, kernel, type_):
    left, right = log.malloc(), log.malloc()
    log.launch(f"{kernel}({type_}*, float*, {type_} const*)", left, right, log.malloc(), stream=log.stream())
    log.copy(log.pinned(), right, stream=log.stream())


def hang(log, kernel, type_):
    log.launch(f"{kernel}({type_}*)", log.malloc())
    log.enter("hipDeviceSynchronize")


@pytest.mark.parametrize("in_namespace", [False, True])
@pytest.mark.parametrize("program", [update_twice, download_early, slice_beside_upload, output_among_several, hang])
def test_renaming_changes_no_finding(tmp_path, program, in_namespace):
    def findings(namespace, kernel, type_):
        log = HipLog(tmp_path / "run.log")
        program(log, f"{namespace}::{kernel}" if in_namespace else kernel, type_)
        return [
            (one.rule, one.severity, one.confidence, one.explanation.replace(f"{namespace}::", "").replace(kernel, "K"))
            for one in log.findings()
        ]

    plain = findings(*PLAIN)
    assert plain
    for names in RENAMED if in_namespace else RENAMED[:4]:  # outside a namespace, the last two are a library's names
        assert findings(*names) == plain, names


@pytest.mark.parametrize(
    ("kernel", "origin"),
    [
        ("__amd_rocclr_copyBuffer", Origin.RUNTIME),
        ("Cijk_Ailk_Bljk_SB_MT64x32x8_SN", Origin.TENSILE),
        ("void (anonymous namespace)::rocblas_sscal_2_kernel<256>(int, float*)", Origin.BLAS),
        ("std::enable_if<!is_array<float*>, void>::type rocblas_axpy_kernel<256>(int, float*)", Origin.BLAS),
        ("void rocsolver::v32802::reset_info<int, int>(int*, int, int)", Origin.BLAS),
        ("void at::native::reduce_kernel<512, 1>(at::native::ReduceOp<float>)", Origin.TEMPLATES),
        ("ncclDevKernel_Generic(ncclDevKernelArgsStorage<4096ul>)", Origin.COLLECTIVE),
        ("void scale<at::Half>(at::Half*)", Origin.PROGRAM),
    ],
)
def test_a_librarys_kernel_is_known_by_its_own_name(kernel, origin):
    assert classify(kernel).origin is origin
