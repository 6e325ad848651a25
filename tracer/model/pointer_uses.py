"""What a kernel does with each pointer that it is given, as far as its name and arguments tell."""

import re
from collections.abc import Iterator
from enum import IntEnum

import polars as pl

from tracer.gemm.operands import gemm_pointers
from tracer.hip.kernel_names import RUNTIME_KERNEL
from tracer.hip.signatures import Parameter, bare_name, parameters
from tracer.model.library_kernels import factorised_position, workspace_position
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
# A kernel that prints or asserts needs no output, so its one pointer may be an input that lacks its const.
_ONLY_LOOKS = re.compile(
    r"(?:(?<![A-Za-z])(?i:print|dump|show|check|verify|validate|assert|inspect|read|peek)"
    r"|Print|Dump|Show|Check|Verify|Validate|Assert|Inspect|Read|Peek)(?![a-z])"
)
_LOWEST_POINTER = 1 << 32
_PARAMETER_SCHEMA = {
    "kernel": pl.String,
    "position": pl.Int64,
    "use": pl.Int8,
    "role": pl.String,
    "holds_tensors": pl.Boolean,
}


@per_run
def pointer_uses(run: Run) -> pl.DataFrame:
    """`launch`, `position`, `address`, `size_bytes`, `use` and `role`, for dispatches and graph nodes alike."""
    described = pl.concat([run.recorded(table).select("kernel", launch="id") for table in (DISPATCHES, GRAPH_NODES)])
    launches = described.filter(~pl.col("kernel").fill_null("").str.contains(_NOT_THE_PROGRAMS)).collect()
    uses = [row for kernel in launches["kernel"].drop_nulls().unique() for row in _declared_uses(kernel)]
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


def _declared_uses(kernel: str) -> Iterator[tuple[str, int, Use | None, str | None, bool]]:
    """A row of `_PARAMETER_SCHEMA` for each parameter."""
    declared = parameters(kernel)
    workspace, matrix = workspace_position(kernel), factorised_position(kernel)
    operands = tuple(parameter for position, parameter in enumerate(declared) if position != workspace)
    for position, parameter in enumerate(declared):
        if position == workspace:
            yield kernel, position, Use.WRITE, "workspace", False
        elif position == matrix or parameter.holds_tensors:
            yield kernel, position, Use.OUTPUT, None, parameter.holds_tensors
        else:
            yield kernel, position, _use(kernel, parameter, operands), None, False


def _use(kernel: str, parameter: Parameter, declared: tuple[Parameter, ...]) -> Use | None:
    """None for a number."""
    if not parameter.is_pointer:
        return None if parameter.size_bytes else Use.HIDDEN
    if parameter.is_read_only:
        return Use.READ
    if _ONLY_LOOKS.search(bare_name(kernel)) and sum(other.is_pointer for other in declared) == 1:
        return Use.UNKNOWN
    writable = sum(other.is_pointer and not other.is_read_only for other in declared)
    # A struct may hold the real output, unless the author is seen to mark inputs const.
    may_hide_output = any(other.size_bytes is None for other in declared) and not any(p.is_read_only for p in declared)
    return Use.OUTPUT if writable == 1 and not may_hide_output else Use.UNKNOWN
