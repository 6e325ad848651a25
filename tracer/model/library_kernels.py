"""What rocBLAS's and rocSOLVER's own kernels are known to do with their pointers."""

import re

from tracer.hip.signatures import parameters

LIBRARY_KERNELS = r"rocblas|rocsolver|Cijk_"
# The kernels that take the handle's workspace, and which of their pointers it is.
_WORKSPACE_POINTERS = {
    re.compile(r"rocblas_dot_kernel_reduce<|rocblas_\w+_kernel_part2<"): 0,
    re.compile(r"rocblas_dot_kernel\w*<false"): -2,
    re.compile(r"rocblas_\w+_kernel_part1<|rocblas_gemvt_sn_(?:kernel|reduce)<"): -1,
    re.compile(r"rocblas_hemvn_kernel_(?:lower|upper)(?:_block_sum)?<"): -1,
    re.compile(
        r"rocblas_(?:trtri_trsm_kernel<|trmv[nt]_kernel<|trsv_device<|trsv_init\()|rocsolver::[\w:]*iota_n<"
    ): -1,
}
_FACTORISES = re.compile(r"\b(?:potf2_kernel_small|getf2_(?:small|panel)_kernel)<")


def workspace_position(kernel: str) -> int | None:
    """Which argument of a rocBLAS kernel is its workspace, if it is known to have one."""
    for pattern, which in _WORKSPACE_POINTERS.items():
        if pattern.search(kernel):
            return _pointer_position(kernel, which)
    return None


def factorised_position(kernel: str) -> int | None:
    """Which argument is the matrix that the kernel factorises in place. rocSOLVER marks nothing const."""
    return _pointer_position(kernel, 0) if _FACTORISES.search(kernel) else None


def _pointer_position(kernel: str, which: int) -> int | None:
    pointers = [position for position, parameter in enumerate(parameters(kernel)) if parameter.is_pointer]
    return pointers[which] if len(pointers) >= max(-which, 1) else None
