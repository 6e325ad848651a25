"""Pointers that may only mark the end of a range, as in `kernel(begin, end)`, and so touch nothing where they point."""

from itertools import pairwise

import polars as pl

from hipscope.tracer.model.access.terms import BUFFER
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.signatures import parameters

_PARAMETER = ["name", "position"]


def may_be_an_end(run: Run, accesses: pl.DataFrame, use: Row) -> bool:
    """Whether a pointer into a freed buffer may be the `end` of its live neighbour. `use` is a row of `accesses`."""
    own = accesses.filter(process=use["process"], name=use["name"])
    if use["buffer_offset"] == 0 and len(end_pointers(run, own).filter(event=use["event"], position=use["position"])):
        return True
    live = own.filter(pl.col("freed").is_null())
    before = live.filter(event=use["event"], position=use["position"] - 1)
    ends = allocations(run).filter(pl.col("address") + pl.col("size_bytes") == use["address"], process=use["process"])
    return bool(before["buffer"].is_in(ends["buffer"].implode()).any()) and use["buffer"] not in live["buffer"]


def end_pointers(run: Run, accesses: pl.DataFrame) -> pl.DataFrame:
    """`event`, `name` and `position` of those that lie after the argument before, in its buffer or just at its end.

    The end of a buffer is often the start of the next, as it is for two operands that were allocated in turn. So that
    counts only if every launch of the kernel fits, and one of them does not look like two operands of one size.
    """
    kernels = accesses.filter("is_kernel")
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
