"""Grades each unordered pair: a log shows a kernel's pointers, but not what it does with them."""

from collections.abc import Callable
from enum import Enum, IntEnum

import polars as pl

from tracer.hip.calls import Action
from tracer.model.accesses import BUFFER, PLACE
from tracer.model.branches import unordered_branches
from tracer.model.extents import with_extents
from tracer.model.gaps import gaps
from tracer.model.graph_edits import streams_ordered_by_nodes
from tracer.model.library_kernels import LIBRARY_KERNELS
from tracer.model.operations import is_action, operations
from tracer.model.outputs import with_inferred_outputs
from tracer.model.pointer_uses import Use
from tracer.model.processes import processes
from tracer.model.races import contested, unordered_pairs
from tracer.run import Run, per_run


class Grade(IntEnum):
    POSSIBLE = 0
    INFERRED_EXTENT = 1
    """They meet only because a kernel has a thread for each element of the buffer."""
    INFERRED_WRITE = 2
    """The write is a kernel's, through its only writable pointer or one that `outputs` singles out."""
    KNOWN_WRITE = 3
    """One side certainly writes. The other is a kernel, which is taken to use the pointer that it was given."""
    PROVEN = 4
    """Both ranges are exact."""


class Doubt(Enum):
    """Why a pair is only a possible race. A table holds the name; the value is for the report."""

    MISSING_LINES = "Lines are missing from the log between the two, and the wait may be among them."
    MIXED_PROCESSES = "The log mixes processes or runs without telling them apart."
    WAITS_ON_VALUE = "One of the streams waits on a value in memory or a semaphore, which may order them."
    GRAPH_NODES = "One of the streams launches a graph whose event, host or wait nodes may order them."
    HOST_FUNCTION = "A host function runs after the first. They are ordered if the host waits for a signal from it."
    IN_STRUCT = "The address is among the bytes of a struct argument, where it may be stale padding."
    END_POINTER = "The pointer may only mark the end of the range that the argument before it begins."
    NO_WRITE = "Neither is known to write: a pointer that is not const may still be only read."
    SAME_BYTES = "Both may well write the same bytes, which does no harm."
    SLICES = "The kernel's integer arguments may be offsets that keep it to another part of the buffer."
    MASKED = "The kernel's bounds, flags, mask or indices may keep it from that part of the buffer."
    HALO = "So small a part at the start of the buffer may be a halo, which the kernel leaves to another."
    ATOMICS = "Both kernels may write through atomics, or to different parts of the buffer."


@per_run
def conflicts(run: Run) -> pl.DataFrame:
    """The unordered pairs in order, with `grade` and `doubt` (a `Doubt`'s name, for a pair that is only possible).

    The columns of `accesses` are there twice, as `first_…` and `second_…`. A pair inside one graph has its launch
    as `replay`.
    """
    rows, pairs = contested(run), unordered_pairs(run).with_columns(replay=pl.lit(None, pl.Int64))
    if branches := unordered_branches(run, len(rows)):
        rows, pairs = pl.concat([rows, branches.rows]), pl.concat([pairs, branches.pairs])
    if pairs.is_empty():
        return pairs
    described = with_extents(run, rows.join(pairs.select(BUFFER).unique(), on=BUFFER, how="semi"))
    for side in ("first", "second"):
        named = described.drop(*BUFFER, "buffer_kind", "freed", "since").select(pl.all().name.prefix(f"{side}_"))
        pairs = pairs.join(named, left_on=side, right_on=f"{side}_access", maintain_order="left")
    pairs = with_inferred_outputs(run, pairs)
    pairs = pairs.with_columns(doubt=pl.coalesce(_doubt_of_order(run, pairs), _doubt_of_access()))
    # Kernels that write one buffer side by side show that the program divides it, as interior and halo kernels do.
    is_divided = ((pl.col("doubt") == Doubt.ATOMICS.name) & (_first("name") != _second("name"))).any().over(PLACE)
    may_miss = ~_either("is_whole") & ~(_both("use", Use.WRITE)) & is_divided
    pairs = pairs.with_columns(pl.col("doubt").fill_null(pl.when(may_miss).then(pl.lit(Doubt.SLICES.name))))
    grade = (
        pl.when(pl.col("doubt").is_not_null())
        .then(Grade.POSSIBLE)
        .when(_is_spanned(_first) | _is_spanned(_second))
        .then(Grade.INFERRED_EXTENT)
        .when(~_either("is_kernel"))
        .then(Grade.PROVEN)
        .when(pl.max_horizontal(_first("use"), _second("use")) == Use.WRITE)
        .then(Grade.KNOWN_WRITE)
        .otherwise(Grade.INFERRED_WRITE)
    )
    return pairs.with_columns(grade=grade)


def _first(name: str) -> pl.Expr:
    return pl.col(f"first_{name}")


def _second(name: str) -> pl.Expr:
    return pl.col(f"second_{name}")


def _either(name: str) -> pl.Expr:
    return _first(name) | _second(name)


def _both(name: str, value: object = True) -> pl.Expr:
    return (_first(name) == value) & (_second(name) == value)


def _is_spanned(side: Callable[[str], pl.Expr]) -> pl.Expr:
    """The side is a kernel that meets the other beyond its pointer."""
    return side("spans_buffer") & side("size_bytes").is_null() & (side("address") < pl.col("address"))


def _is_on(streams: pl.DataFrame) -> pl.Expr:
    listed = streams.select(pl.struct("process", "stream")).to_series().implode()
    return pl.any_horizontal(pl.struct("process", stream=side("stream")).is_in(listed) for side in (_first, _second))


def _first_of(reasons: dict[Doubt, pl.Expr]) -> pl.Expr:
    return pl.coalesce(pl.when(condition).then(pl.lit(reason.name)) for reason, condition in reasons.items())


def _doubt_of_order(run: Run, pairs: pl.DataFrame) -> pl.Expr:
    missing = gaps(run)["id"]
    gaps_before = [missing.search_sorted(pairs[f"{side}_tick"]) for side in ("first", "second")]
    mixed = [process.number for process in processes(run).values() if process.starts > 1]
    return _first_of(
        {
            Doubt.MISSING_LINES: pl.lit(gaps_before[0] != gaps_before[1]),
            Doubt.MIXED_PROCESSES: pl.col("process").is_in(mixed),
            Doubt.WAITS_ON_VALUE: _is_on(operations(run).filter(is_action(Action.UNKNOWN_WAIT))),
            Doubt.GRAPH_NODES: _is_on(streams_ordered_by_nodes(run)) & pl.col("replay").is_null(),
            Doubt.HOST_FUNCTION: pl.col("may_be_signalled"),
        }
    )


def _doubt_of_access() -> pl.Expr:
    is_fill = [side("name").str.starts_with("hipMemset") for side in (_first, _second)]
    same_copy = (
        _both("use", Use.WRITE)
        & (_first("copied_from") == _second("copied_from"))
        & (_first("address") == _second("address"))
    )
    both_ways = ((_first, _second), (_second, _first))
    beside_copy = pl.any_horizontal(
        kernel("may_be_slice") & ~kernel("has_no_offset") & ~other("is_kernel") & ~other("is_whole")
        for kernel, other in both_ways
    )
    masked = pl.any_horizontal(
        kernel("may_skip_part") & ~other("is_whole") & (~other("is_kernel") | _is_spanned(kernel))
        for kernel, other in both_ways
    )
    beside_halo = pl.any_horizontal(
        kernel("covers_most") & other("is_sliver") & ~other("is_kernel") & (other("use") == Use.WRITE)
        for kernel, other in both_ways
    )
    other_slices = _both("may_be_slice") & (_first("integers") != _second("integers"))
    # A library owns the whole operand that it writes, so the program's kernel has no part of it to keep to.
    beside_library = _first("name").str.contains(LIBRARY_KERNELS) ^ _second("name").str.contains(LIBRARY_KERNELS)
    return _first_of(
        {
            Doubt.IN_STRUCT: pl.min_horizontal(_first("use"), _second("use")) == Use.HIDDEN,
            Doubt.END_POINTER: _either("may_be_end"),
            Doubt.NO_WRITE: pl.max_horizontal(_first("use"), _second("use")) < Use.OUTPUT,
            Doubt.SAME_BYTES: same_copy | pl.all_horizontal(is_fill),
            Doubt.ATOMICS: _both("use", Use.OUTPUT) & ~_both("is_elementwise") & ~beside_library,
            Doubt.SLICES: beside_copy | other_slices,
            Doubt.MASKED: masked,
            Doubt.HALO: beside_halo,
        }
    )
