"""Pointers that may only mark the end of a range, as in `kernel(begin, end)`, and so touch nothing where they point."""

from itertools import pairwise

import polars as pl

from tracer.hip.signatures import parameters
from tracer.model.accesses import BUFFER, accesses
from tracer.model.memory import allocations
from tracer.run import Run, per_run

_PARAMETER = ["name", "position"]


@per_run
def end_pointers(run: Run) -> pl.DataFrame:
    """`event`, `name` and `position` of those that lie after the argument before, in its buffer or just at its end.

    The end of a buffer is often the start of the next, as it is for two operands that were allocated in turn. So that
    counts only if every launch of the kernel fits, and one of them does not look like two operands of one size.
    """
    kernels = accesses(run).filter("is_kernel")
    buffers = allocations(run).lazy().select(*BUFFER, buffer_bytes="size_bytes")
    pointers = kernels.lazy().join(buffers, on=BUFFER, how="left")
    begins = pointers.select(
        "event",
        "name",
        position=pl.col("position") + 1,
        begin="address",
        begin_buffer="buffer",
        begin_buffer_bytes="buffer_bytes",
        limit=pl.col("address") - pl.col("buffer_offset") + pl.col("buffer_bytes"),
    )
    in_same_buffer = (pl.col("buffer") == pl.col("begin_buffer")) & (pl.col("begin") < pl.col("address"))
    is_unlogged = pl.col("address").is_null()  # up to ROCm 6.3, a pointer into no buffer has no line
    fits = (in_same_buffer | is_unlogged | (pl.col("address") == pl.col("limit"))).fill_null(False)
    is_like_operand = ~in_same_buffer & (pl.col("buffer_bytes") == pl.col("begin_buffer_bytes"))
    always_ends = (fits.all() & ~is_like_operand.fill_null(False).all()).over(_PARAMETER)
    return (
        begins.join(_possible_parameters(kernels["name"].drop_nulls().unique()), on=_PARAMETER)
        .join(pointers, on=["event", *_PARAMETER], how="left")
        .filter(in_same_buffer | always_ends)
        .select("event", *_PARAMETER)
        .unique()
        .collect()
    )


def _possible_parameters(kernels: pl.Series) -> pl.LazyFrame:
    """An end has the type of the parameter before it, in a kernel that takes no count."""
    rows = [
        (kernel, position)
        for kernel in kernels
        if not any(one.is_integer for one in parameters(kernel))
        for position, (before, one) in enumerate(pairwise(parameters(kernel)), 1)
        if one == before
    ]
    return pl.LazyFrame(rows, {"name": pl.String, "position": pl.Int64}, orient="row")
