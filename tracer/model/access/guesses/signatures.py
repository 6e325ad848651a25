"""Which of a kernel's arguments are pointers, and which of those it may write, as far as its signature tells."""

from collections.abc import Iterator

import polars as pl

from hipscope.tracer.base.numbers import little_endian
from hipscope.tracer.model.access.terms import Basis, Direction
from hipscope.tracer.rocm.kernels import classify
from hipscope.tracer.rocm.signatures import Parameter

_LOWEST_POINTER = 1 << 32
_PARAMETER_SCHEMA = {
    "kernel": pl.String,
    "position": pl.Int64,
    "is_number": pl.Boolean,
    "holds_tensors": pl.Boolean,
    "direction": pl.Int8,
}


def guessed_accesses(launches: pl.DataFrame, arguments: pl.LazyFrame) -> pl.DataFrame:
    """`launch`, `position`, `address`, `direction` and `basis`, for `launches` (`launch`, `kernel`)."""
    declared = [row for kernel in launches["kernel"].drop_nulls().unique() for row in _declared(kernel)]
    may_point = pl.col("is_pointer") | pl.col("data").is_not_null() | (pl.col("value") >= _LOWEST_POINTER)
    given = (
        arguments.filter(may_point)
        .select("launch", "position", "value", "data", "is_pointer")
        .join(launches.lazy().select("launch", "kernel"), on="launch")
        .join(pl.LazyFrame(declared, _PARAMETER_SCHEMA, orient="row"), on=["kernel", "position"], how="left")
        .drop("kernel")
        .collect()
    )
    is_pointer = pl.col("direction").is_not_null() | (pl.col("is_number").is_null() & pl.col("is_pointer"))
    plain = given.filter(pl.col("data").is_null(), pl.col("is_number").ne_missing(True)).select(
        "launch",
        "position",
        address="value",
        direction=pl.col("direction").fill_null(Direction.UNKNOWN.column),
        basis=pl.when(is_pointer).then(Basis.GUESS.column).otherwise(Basis.LOOKALIKE.column),
    )
    return pl.concat([plain, _in_structs(given.filter(pl.col("data").is_not_null()))])


def _in_structs(arguments: pl.DataFrame) -> pl.DataFrame:
    words = arguments.with_columns(word=pl.int_ranges(pl.col("data").str.len_bytes() // 16)).explode("word")
    of_tensor = pl.when(pl.col("word") == 0).then(Direction.WRITE.column).otherwise(Direction.READ.column)
    return words.select(
        "launch",
        "position",
        address=little_endian(pl.col("data").str.slice(pl.col("word") * 16, 16)),
        direction=pl.when("holds_tensors").then(of_tensor).otherwise(Direction.UNKNOWN.column),
        basis=pl.when("holds_tensors").then(Basis.GUESS.column).otherwise(Basis.LOOKALIKE.column),
    ).filter(pl.col("address") >= _LOWEST_POINTER)


def _declared(name: str) -> Iterator[tuple[str, int, bool, bool, Direction | None]]:
    """A row of `_PARAMETER_SCHEMA` for each parameter."""
    kernel = classify(name)
    operands = [one for position, one in enumerate(kernel.parameters) if position != kernel.workspace_position]
    for position, one in enumerate(kernel.parameters):
        is_output = position == kernel.factorised_position or one.holds_tensors
        direction = Direction.WRITE if is_output else _direction(one, operands) if one.is_pointer else None
        yield name, position, not one.is_pointer and one.size_bytes is not None, one.holds_tensors, direction


def _direction(pointer: Parameter, declared: list[Parameter]) -> Direction:
    """That a pointer is not const is no evidence of a write, unless the kernel could write through no other."""
    if pointer.is_read_only:
        return Direction.READ
    writable = sum(other.is_pointer and not other.is_read_only for other in declared)
    # A struct may hold the real output, unless the author is seen to mark inputs const.
    may_hide_output = any(other.size_bytes is None for other in declared) and not any(p.is_read_only for p in declared)
    return Direction.WRITE if writable == 1 and not may_hide_output else Direction.UNKNOWN
