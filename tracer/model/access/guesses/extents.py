"""How much of its buffer an access covers. For a kernel, only its grid and its integer arguments hint at that."""

import polars as pl

from hipscope.tracer.model.access.terms import BUFFER, PLACE
from hipscope.tracer.model.objects.kernels import is_origin
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.kernels import Origin
from hipscope.tracer.rocm.signatures import Parameter, parameters
from hipscope.tracer.tables.events import KERNEL_ARGS
from hipscope.tracer.tables.schema import BLOCK, GROUPS

_IS_LIBRARYS = is_origin(Origin.BLAS, Origin.TENSILE)
_PARAMETER_SCHEMA = {
    "name": pl.String,
    "position": pl.Int64,
    "element_bytes": pl.Int64,
    "integer_bytes": pl.Int64,
    "holds_tensors": pl.Boolean,
    "is_only_pointer": pl.Boolean,
    "has_selector": pl.Boolean,
    "may_be_tally": pl.Boolean,
}
_LEAST_SHARE = 1 / 16
_ROOM_BYTES = pl.col("buffer_bytes") - pl.col("buffer_offset")
_REACH_BYTES = pl.col("threads") * pl.col("element_bytes").fill_null(1)
"""How far a kernel gets with one element for each thread."""


def with_extents(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """Adds these columns to rows of `accesses`.

    - `is_whole`: it covers all of its buffer.
    - `is_elementwise`: a kernel with a thread for each element up to the buffer's end.
    - `spans_buffer`: such a kernel, from the buffer's start, with no integer but the number of elements.
    - `may_be_slice`: the kernel's integers may keep it to a part. `has_no_offset`: that part starts at its pointer.
    - `covers_most`: the program's kernel, with threads for most of its buffer from the start.
    - `may_skip_part`: such a kernel, whose other arguments may leave some of those threads idle.
    - `is_sliver`: see the function of that name.
    - `integers`: a digest of the kernel's integer arguments.
    """
    declared = _declared(rows.filter("is_kernel")["name"].drop_nulls().unique())
    threads = pl.fold(pl.lit(1.0), lambda product, size: product * size, [*GROUPS, *BLOCK])
    extents = {
        "is_whole": (pl.col("buffer_offset") == 0) & (pl.col("size_bytes") >= _ROOM_BYTES),
        "is_elementwise": _is_elementwise(),
        "spans_buffer": _spans_buffer(),
        "may_be_slice": _may_be_slice(),
        "has_no_offset": _has_no_offset(),
        "covers_most": _covers_most(),
        "may_skip_part": _may_skip_part(),
        "is_sliver": is_sliver(),
    }
    return (
        rows.join(allocations(run).select(*BUFFER, buffer_bytes="size_bytes"), on=BUFFER, how="left")
        .join(dispatches(run).select(event="id", threads=threads, block="block_x"), on="event", how="left")
        .join(declared, on=["name", "position"], how="left")
        .join(_integers(run, rows, declared), on="launch", how="left")
        .with_columns(is_so.fill_null(False).alias(name) for name, is_so in extents.items())
        .select(*rows.columns, "integers", *extents)
    )


def is_sliver() -> pl.Expr:
    """A small range, such as a halo or a padding, unless it is one of many like chunks. Needs `buffer_bytes`."""
    share = pl.col("size_bytes") / pl.col("buffer_bytes")
    chunks = pl.col("address").n_unique().over(*BUFFER, "size_bytes")
    return (share < _LEAST_SHARE) & (share * chunks < 1 / 2)


def _has_a_thread_each() -> pl.Expr:
    """Launches round up to whole workgroups, but a counter or a few bins fit in one workgroup by chance."""
    rounded_up = pl.min_horizontal(_ROOM_BYTES + pl.col("block") * pl.col("element_bytes"), 2 * _ROOM_BYTES)
    return _REACH_BYTES.is_between(_ROOM_BYTES, rounded_up)


def _is_told_size() -> pl.Expr:
    return pl.col("values").list.contains(_ROOM_BYTES // pl.col("element_bytes"))


def _is_elementwise() -> pl.Expr:
    covers = _has_a_thread_each() | (_is_told_size() & pl.col("is_only_pointer"))
    return (covers & ~pl.col("has_selector") & ~pl.col("may_be_tally")) | pl.col("holds_tensors")


def _spans_buffer() -> pl.Expr:
    is_told_only_size = _is_told_size() & (pl.col("values").list.len() == 1)
    return (pl.col("buffer_offset") == 0) & _has_a_thread_each() & is_told_only_size


def _integers_vary() -> pl.Expr:
    return pl.col("integers").n_unique().over(*PLACE, "name") > 1


def _is_plain() -> pl.Expr:
    return pl.col("role").is_null() & ~pl.col("holds_tensors").fill_null(False)


def _covers_most() -> pl.Expr:
    is_own = _is_plain() & ~_IS_LIBRARYS
    return is_own & (pl.col("buffer_offset") == 0) & (2 * _REACH_BYTES > _ROOM_BYTES)


def _may_skip_part() -> pl.Expr:
    """Two integers that never change are taken for a width and a height."""
    may_be_bounds = (_integers_vary() | (pl.col("values").list.len() > 2)) & ~_has_no_offset()
    return _covers_most() & (pl.col("has_selector") | may_be_bounds)


def _may_be_slice() -> pl.Expr:
    falls_short = (_REACH_BYTES < _ROOM_BYTES).fill_null(True)
    return (_integers_vary() | (pl.col("values").list.len() > 1)) & falls_short & _is_plain()


def _has_no_offset() -> pl.Expr:
    """One of several integers is a size, so if the rest are 0 there is no offset. A library gets an operand's start."""
    values = pl.col("values").list
    only_a_size = (values.len() > 1) & (values.eval(pl.element() > 0).list.sum() <= 1)
    return only_a_size | _IS_LIBRARYS


def _declared(kernels: pl.Series) -> pl.DataFrame:
    rows = []
    for kernel in kernels:
        own = parameters(kernel)
        is_only_pointer = sum(one.is_pointer or one.size_bytes is None for one in own) == 1
        for position, one in enumerate(own):
            sizes = one.pointee_bytes, one.size_bytes if one.is_integer else None
            has_selector = any(_may_select(other, one) for other in own)
            # Integers that a kernel makes from another input are often counts, which it adds up with atomics.
            may_be_tally = bool(one.pointee and one.pointee.is_integer) and not is_only_pointer
            rows.append((kernel, position, *sizes, one.holds_tensors, is_only_pointer, has_selector, may_be_tally))
    return pl.DataFrame(rows, _PARAMETER_SCHEMA, orient="row")


def _may_select(parameter: Parameter, data: Parameter) -> bool:
    """A flag, a mask or a list of indices may choose among the elements of `data`."""
    if parameter.pointee is None:
        return parameter.is_integer and parameter.size_bytes == 1
    return parameter.pointee.is_integer and parameter.pointee != data.pointee


def _integers(run: Run, rows: pl.DataFrame, declared: pl.DataFrame) -> pl.DataFrame:
    """For each launch, the `values` of the integer arguments that could be offsets, and `integers`: their digest."""
    wide_enough = declared.lazy().filter(pl.col("integer_bytes") >= 4)
    wanted = rows.lazy().select("launch", "name").unique().join(wide_enough, on="name").select("launch", "position")
    low_half = pl.col("value") & 0xFFFFFFFF  # up to ROCm 5.7 the rest is junk
    arguments = run.recorded(KERNEL_ARGS).select("launch", "position", "value").join(wanted, on=["launch", "position"])
    return arguments.group_by("launch").agg(integers=low_half.hash().sum(), values=low_half).collect()
