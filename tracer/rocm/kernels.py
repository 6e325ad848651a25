"""Whose a kernel is, and what a library's kernel is known to do with its pointers.

This is the one place that reads a meaning into a kernel's name. It looks only at the outermost namespace and at the
start of the kernel's own name, so that no word in a program's kernels, types or namespaces changes a verdict.
"""

import re
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import lru_cache

import polars as pl

from hipscope.tracer.rocm.kernel_names import RUNTIME_KERNEL
from hipscope.tracer.rocm.signatures import Parameter, parameters, qualified_name
from hipscope.tracer.rocm.tensile.names import TENSILE_KERNEL


class Origin(IntEnum):
    PROGRAM = auto()
    RUNTIME = auto()
    """It serves a copy, a fill or another call."""
    TENSILE = auto()
    BLAS = auto()
    """rocBLAS or rocSOLVER."""
    TEMPLATES = auto()
    """rocSPARSE, rocPRIM or PyTorch."""
    COLLECTIVE = auto()
    """RCCL. Its kernels take queues of work, and synchronise through them."""


_BY_NAMESPACE = {"rocsolver": Origin.BLAS, **dict.fromkeys(("rocsparse", "rocprim", "at"), Origin.TEMPLATES)}
_BY_GLOBAL_NAME = {
    RUNTIME_KERNEL: Origin.RUNTIME,
    TENSILE_KERNEL: Origin.TENSILE,
    r"rocblas_|rocsolver_": Origin.BLAS,
    r"nccl(?:Sym\w*)?(?:Dev)?Kernel(?:Debug)?(?:_|$)": Origin.COLLECTIVE,
    r"rccl_main_kernel|rcclGenericKernel|mscclKernel_": Origin.COLLECTIVE,
}
# The kernels that take the handle's workspace, and which of their pointers it is.
_WORKSPACE_POINTERS = {
    r"rocblas_dot_kernel_reduce|rocblas_\w+_kernel_part2": 0,
    r"rocblas_\w+_kernel_part1|rocblas_gemvt_sn_(?:kernel|reduce)": -1,
    r"rocblas_hemvn_kernel_(?:lower|upper)(?:_block_sum)?": -1,
    r"rocblas_(?:trtri_trsm_kernel|trmv[nt]_kernel|trsv_device|trsv_init)|iota_n": -1,
}
_FACTORISES = ("potf2_kernel_small", "getf2_small_kernel", "getf2_panel_kernel")


@dataclass(frozen=True)
class Kernel:
    origin: Origin
    parameters: tuple[Parameter, ...]
    workspace_position: int | None = None
    """Which argument is its handle's workspace."""
    factorised_position: int | None = None
    """Which argument is the matrix that it factorises in place. rocSOLVER marks nothing const."""


@lru_cache(maxsize=1 << 14)
def classify(kernel: str) -> Kernel:
    *namespaces, name = qualified_name(kernel)
    declared = parameters(kernel)
    if namespaces:
        origin = _BY_NAMESPACE.get(namespaces[0], Origin.PROGRAM)
    elif name in _FACTORISES:  # older releases of rocSOLVER have no namespace
        origin = Origin.BLAS
    else:
        origin = next((whose for start, whose in _BY_GLOBAL_NAME.items() if re.match(start, name)), Origin.PROGRAM)
    if origin is not Origin.BLAS:
        return Kernel(origin, declared)
    which = next((which for pattern, which in _WORKSPACE_POINTERS.items() if re.fullmatch(pattern, name)), None)
    if name.startswith("rocblas_dot_kernel") and f"{name}<false" in kernel:  # with one block it needs none
        which = -2
    return Kernel(origin, declared, _pointer(declared, which), _pointer(declared, 0 if name in _FACTORISES else None))


def is_from(kernel: str | None, origin: Origin) -> bool:
    return kernel is not None and classify(kernel).origin is origin


def is_runtime_kernel(name: pl.Expr) -> pl.Expr:
    """`Origin.RUNTIME`, for a column of names or symbols."""
    return name.str.starts_with(RUNTIME_KERNEL)


def is_tensile_kernel(name: pl.Expr) -> pl.Expr:
    """`Origin.TENSILE`, for a column of names."""
    return name.str.contains(TENSILE_KERNEL)


def _pointer(declared: tuple[Parameter, ...], which: int | None) -> int | None:
    pointers = [position for position, parameter in enumerate(declared) if parameter.is_pointer]
    return pointers[which] if which is not None and len(pointers) >= max(-which, 1) else None
