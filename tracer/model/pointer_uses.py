"""What a kernel does with each pointer that it is given, as far as its name and arguments tell."""

import re
from enum import IntEnum

import polars as pl

from tracer.gemm.operands import gemm_pointers
from tracer.hip.kernel_names import RUNTIME_KERNEL
from tracer.hip.signatures import Parameter, parameters
from tracer.readers.numbers import little_endian
from tracer.run import Run, per_run
from tracer.tables.events import DISPATCHES, GRAPH_NODES, KERNEL_ARGS


class Use(IntEnum):
    HIDDEN = 0
    """Bytes of a struct or an untyped value that look like a pointer. They may be padding."""
    READ = 1
    UNKNOWN = 2
    """A pointer that is not const, which is no evidence of a write."""
    OUTPUT = 3
    """The only pointer through which the kernel could write anything."""
    WRITE = 4


# The runtime's own kernels count as the call that they serve. RCCL's take work queues and synchronise through them.
_NOT_THE_PROGRAMS = rf"^{RUNTIME_KERNEL}|^(?:void )?(?:nccl|rccl|mscc)"
# rocBLAS and rocSOLVER kernels that are known to take the handle's workspace, and which of their pointers it is.
_WORKSPACE_POINTERS = {
    re.compile(r"rocblas_dot_kernel_reduce<|rocblas_\w+_kernel_part2<"): 0,
    re.compile(r"rocblas_dot_kernel\w*<false"): -2,
    re.compile(r"rocblas_\w+_kernel_part1<|rocblas_gemvt_sn_(?:kernel|reduce)<"): -1,
    re.compile(r"rocblas_hemvn_kernel_(?:lower|upper)(?:_block_sum)?<"): -1,
    re.compile(
        r"rocblas_(?:trtri_trsm_kernel<|trmv[nt]_kernel<|trsv_device<|trsv_init\()|rocsolver::[\w:]*iota_n<"
    ): -1,
}
# rocSOLVER marks nothing const. These factorise in place the matrix that is their first pointer.
_FACTORISES = re.compile(r"\b(?:potf2_kernel_small|getf2_(?:small|panel)_kernel)<")
LIBRARY_KERNELS = r"rocblas|rocsolver|Cijk_"
_LOWEST_POINTER = 1 << 32
_PARAMETER_SCHEMA = {
    "kernel": pl.String,
    "position": pl.Int64,
    "use": pl.Int8,
    "role": pl.String,
    "holds_tensors": pl.Boolean,
}


def workspace_position(kernel: str) -> int | None:
    """Which argument of a rocBLAS kernel is its workspace, if it is known to have one."""
    pointers = [position for position, parameter in enumerate(parameters(kernel)) if parameter.is_pointer]
    for pattern, which in _WORKSPACE_POINTERS.items():
        if pattern.search(kernel):
            return pointers[which] if len(pointers) >= max(-which, 1) else None
    return None


@per_run
def pointer_uses(run: Run) -> pl.DataFrame:
    """`launch`, `position`, `address`, `size_bytes`, `use` and `role`, for dispatches and graph nodes alike."""
    described = pl.concat([run.recorded(table).select("kernel", launch="id") for table in (DISPATCHES, GRAPH_NODES)])
    launches = described.filter(~pl.col("kernel").fill_null("").str.contains(_NOT_THE_PROGRAMS)).collect()
    uses = [row for kernel in launches["kernel"].drop_nulls().unique() for row in _described(kernel)]
    may_point = pl.col("is_pointer") | pl.col("data").is_not_null() | (pl.col("value") >= _LOWEST_POINTER)
    arguments = (
        run.recorded(KERNEL_ARGS)
        .filter(may_point)
        .select("launch", "position", "value", "data", "is_pointer")
        .join(launches.lazy(), on="launch")
        .join(pl.LazyFrame(uses, _PARAMETER_SCHEMA, orient="row"), on=["kernel", "position"], how="left")
        .drop("kernel")
        .collect()
    )
    is_scalar = pl.col("holds_tensors").is_not_null() & pl.col("use").is_null()
    untyped = pl.when("is_pointer").then(int(Use.UNKNOWN)).otherwise(int(Use.HIDDEN))
    plain = arguments.filter(pl.col("data").is_null(), ~is_scalar).select(
        "launch", "position", "role", address="value", use=pl.col("use").fill_null(untyped).cast(pl.Int8)
    )
    found = pl.concat([plain, _in_structs(arguments.filter(pl.col("data").is_not_null()))])
    return _with_gemm_operands(run, found.with_columns(size_bytes=pl.lit(None, pl.Int64)))


def _with_gemm_operands(run: Run, found: pl.DataFrame) -> pl.DataFrame:
    """What a Tensile kernel does with each pointer is known exactly."""
    if (gemm := gemm_pointers(run)) is None:
        return found
    understood, operands = gemm
    use = pl.when("is_written").then(int(Use.WRITE)).otherwise(int(Use.READ)).cast(pl.Int8)
    others = found.filter(~pl.col("launch").is_in(understood.implode()))
    return pl.concat([others, operands.with_columns(use=use).drop("is_written")], how="diagonal")


def _in_structs(arguments: pl.DataFrame) -> pl.DataFrame:
    words = arguments.with_columns(word=pl.int_ranges(pl.col("data").str.len_bytes() // 16)).explode("word")
    tensor_use = pl.when(pl.col("word") == 0).then(int(Use.OUTPUT)).otherwise(int(Use.READ))
    return words.select(
        "launch",
        "position",
        "role",
        address=little_endian(pl.col("data").str.slice(pl.col("word") * 16, 16)),
        use=pl.when("holds_tensors").then(tensor_use).otherwise(int(Use.HIDDEN)).cast(pl.Int8),
    ).filter(pl.col("address") >= _LOWEST_POINTER)


def _described(kernel: str) -> list[tuple[str, int, int | None, str | None, bool]]:
    declared = parameters(kernel)
    workspace = workspace_position(kernel)
    operands = tuple(parameter for position, parameter in enumerate(declared) if position != workspace)
    matrix = next((at for at, one in enumerate(declared) if one.is_pointer and _FACTORISES.search(kernel)), None)
    rows = []
    for position, parameter in enumerate(declared):
        holds_tensors = parameter.holds_tensors
        is_output = holds_tensors or position == matrix
        use = Use.WRITE if position == workspace else Use.OUTPUT if is_output else _use(parameter, operands)
        rows.append((kernel, position, use and int(use), "workspace" if position == workspace else None, holds_tensors))
    return rows


def _use(parameter: Parameter, declared: tuple[Parameter, ...]) -> Use | None:
    """None for a number."""
    if not parameter.is_pointer:
        return None if parameter.size_bytes else Use.HIDDEN
    if parameter.is_read_only:
        return Use.READ
    writable = sum(other.is_pointer and not other.is_read_only for other in declared)
    # A struct may hold the real output, unless the author is seen to mark inputs const.
    may_hide_output = any(other.size_bytes is None for other in declared) and not any(p.is_read_only for p in declared)
    return Use.OUTPUT if writable == 1 and not may_hide_output else Use.UNKNOWN
