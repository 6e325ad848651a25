"""Grades each unordered pair: a log shows a kernel's pointers, but not what it does with them."""

from enum import IntEnum

import polars as pl

from tracer.hip.calls import Action
from tracer.hip.signatures import parameters
from tracer.model.branches import unordered_branches
from tracer.model.gaps import gaps
from tracer.model.memory import allocations
from tracer.model.operations import is_action, operations
from tracer.model.outputs import with_inferred_outputs
from tracer.model.pointer_uses import LIBRARY_KERNELS, Use
from tracer.model.processes import processes
from tracer.model.races import BUFFER, PLACE, contested, unordered_pairs
from tracer.model.work import dispatches
from tracer.run import Run, per_run
from tracer.tables.events import KERNEL_ARGS
from tracer.tables.schema import BLOCK, GROUPS


class Grade(IntEnum):
    POSSIBLE = 0
    INFERRED_WRITE = 1
    """The write is a kernel's, through its only writable pointer or one that `outputs` singles out."""
    KNOWN_WRITE = 2
    """One side certainly writes. The other is a kernel, which is taken to use the pointer that it was given."""
    PROVEN = 3
    """Both ranges are exact."""


DOUBTS = {
    "lines": "Lines are missing from the log between the two, and the wait may be among them.",
    "mixed": "The log mixes processes or runs without telling them apart.",
    "value": "One of the streams waits on a value in memory or a semaphore, which may order them.",
    "hidden": "The address is among the bytes of a struct argument, where it may be stale padding.",
    "end": "The pointer may only mark the end of the range that the argument before it begins.",
    "no write": "Neither is known to write: a pointer that is not const may still be only read.",
    "same bytes": "Both may well write the same bytes, which does no harm.",
    "slices": "The kernel's integer arguments may be offsets that keep it to another part of the buffer.",
    "atomics": "Both kernels may write through atomics, or to different parts of the buffer.",
}
_ARGUMENT = ("event", "name", "position", *BUFFER)
_GATHERS = r"(?i)atomic|sum|hist|count|scatter|reduc|tally"


@per_run
def conflicts(run: Run) -> pl.DataFrame:
    """The unordered pairs in order, with `grade` and `doubt` (a key of `DOUBTS`, for a pair that is only possible).

    The columns of `accesses` are there twice, as `first_…` and `second_…`. A pair inside one graph has its launch
    as `replay`.
    """
    rows, pairs = contested(run), unordered_pairs(run).with_columns(replay=pl.lit(None, pl.Int64))
    if branches := unordered_branches(run, len(rows)):
        rows, pairs = pl.concat([rows, branches.rows]), pl.concat([pairs, branches.pairs])
    if pairs.is_empty():
        return pairs
    described = _described(run, rows.join(pairs.select(BUFFER).unique(), on=BUFFER, how="semi"))
    for side in ("first", "second"):
        named = described.drop(BUFFER).select(pl.all().name.prefix(f"{side}_"))
        pairs = pairs.join(named, left_on=side, right_on=f"{side}_access", maintain_order="left")
    pairs = with_inferred_outputs(run, pairs)
    pairs = pairs.with_columns(doubt=pl.coalesce(_doubt_of_order(run, pairs), _doubt_of_access()))
    # Kernels that write one buffer side by side show that the program divides it, as interior and halo kernels do.
    is_divided = ((pl.col("doubt") == "atomics") & (_first("name") != _second("name"))).any().over(PLACE)
    may_miss = ~_either("is_whole") & ~(_both("use", Use.WRITE)) & is_divided
    pairs = pairs.with_columns(pl.col("doubt").fill_null(pl.when(may_miss).then(pl.lit("slices"))))
    grade = (
        pl.when(pl.col("doubt").is_not_null())
        .then(Grade.POSSIBLE)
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


def _first_of(reasons: dict[str, pl.Expr]) -> pl.Expr:
    return pl.coalesce(pl.when(condition).then(pl.lit(reason)) for reason, condition in reasons.items())


def _doubt_of_order(run: Run, pairs: pl.DataFrame) -> pl.Expr:
    missing = gaps(run)["id"]
    gaps_before = [missing.search_sorted(pairs[f"{side}_tick"]) for side in ("first", "second")]
    mixed = [process.number for process in processes(run).values() if process.starts > 1]
    on_values = operations(run).filter(is_action(Action.UNKNOWN_WAIT))
    waiting = on_values.select(pl.struct("process", "stream")).to_series().implode()
    waits_on_value = pl.any_horizontal(
        pl.struct("process", stream=side("stream")).is_in(waiting) for side in (_first, _second)
    )
    return _first_of(
        {
            "lines": pl.lit(gaps_before[0] != gaps_before[1]),
            "mixed": pl.col("process").is_in(mixed),
            "value": waits_on_value,
        }
    )


def _doubt_of_access() -> pl.Expr:
    is_fill = [side("name").str.starts_with("hipMemset") for side in (_first, _second)]
    same_copy = (
        _both("use", Use.WRITE)
        & (_first("copied_from") == _second("copied_from"))
        & (_first("address") == _second("address"))
    )
    beside_copy = pl.any_horizontal(
        kernel("may_be_slice") & ~kernel("has_no_offset") & ~other("is_kernel") & ~other("is_whole")
        for kernel, other in ((_first, _second), (_second, _first))
    )
    other_slices = _both("may_be_slice") & (_first("integers") != _second("integers"))
    # A library owns the whole operand that it writes, so the program's kernel has no part of it to keep to.
    beside_library = _first("name").str.contains(LIBRARY_KERNELS) ^ _second("name").str.contains(LIBRARY_KERNELS)
    return _first_of(
        {
            "hidden": pl.min_horizontal(_first("use"), _second("use")) == Use.HIDDEN,
            "end": _either("may_be_end"),
            "no write": pl.max_horizontal(_first("use"), _second("use")) < Use.OUTPUT,
            "same bytes": same_copy | pl.all_horizontal(is_fill),
            "atomics": _both("use", Use.OUTPUT) & ~_both("is_elementwise") & ~beside_library,
            "slices": beside_copy | other_slices,
        }
    )


def _described(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """Adds what tells how much of its buffer an access covers."""
    sizes = allocations(run).select(*BUFFER, buffer_bytes="size_bytes")
    threads = pl.fold(pl.lit(1.0), lambda product, size: product * size, [*GROUPS, *BLOCK])
    shapes = dispatches(run).select(event="id", threads=threads, block="block_x")
    sources = operations(run).select(since="id", copied_from="src")
    declared = _declared(rows.filter("is_kernel")["name"].drop_nulls().unique())
    room = pl.col("buffer_bytes") - pl.col("buffer_offset")
    reach = pl.col("threads") * pl.col("element_bytes").fill_null(1)
    varies = pl.col("integers").n_unique().over(*PLACE, "name") > 1
    may_be_slice = (varies | (pl.col("integer_count") > 1)) & (reach < room).fill_null(True) & pl.col("role").is_null()
    is_tensor = pl.col("holds_tensors").fill_null(False)
    # Launches round up to whole workgroups, but a counter or a few bins fit in one workgroup by chance.
    one_each = reach.is_between(room, pl.min_horizontal(room + pl.col("block") * pl.col("element_bytes"), 2 * room))
    is_told_size = pl.col("counts").list.contains(room // pl.col("element_bytes")) & pl.col("is_only_pointer")
    covers = (one_each | is_told_size) & ~pl.col("name").str.contains(_GATHERS)
    # One of several integers is a size, so if the rest are 0 there is no offset. A library is given an operand's start.
    only_a_size = (pl.col("integer_count") > 1) & (pl.col("counts").list.eval(pl.element() > 0).list.sum() <= 1)
    begins = rows.select("event", "name", *BUFFER, position=pl.col("position") + 1, begin="address")
    return (
        rows.join(sizes, on=BUFFER, how="left")
        .join(shapes, on="event", how="left")
        .join(sources, on="since", how="left")
        .join(declared.drop("integer_bytes"), on=["name", "position"], how="left")
        .join(_integers(run, rows, declared), on="launch", how="left")
        .join(begins.unique(_ARGUMENT), on=_ARGUMENT, how="left")
        .with_columns(
            is_whole=((pl.col("buffer_offset") == 0) & (pl.col("size_bytes") >= room)).fill_null(False),
            may_be_slice=(may_be_slice & ~is_tensor).fill_null(False),
            has_no_offset=(only_a_size | pl.col("name").str.contains(LIBRARY_KERNELS)).fill_null(False),
            is_elementwise=covers.fill_null(False) | is_tensor,
            may_be_end=(pl.col("may_be_end") & (pl.col("begin") < pl.col("address"))).fill_null(False),
        )
        .drop("counts", "is_only_pointer", "begin")
        .drop("threads", "block", "element_bytes", "integer_count", "holds_tensors", "buffer_kind", "freed", "since")
    )


def _declared(kernels: pl.Series) -> pl.DataFrame:
    rows = []
    for kernel in kernels:
        own = parameters(kernel)
        is_only_pointer = sum(one.is_pointer or one.size_bytes is None for one in own) == 1
        has_count = any(one.is_integer for one in own)
        for position, one in enumerate(own):
            may_be_end = position > 0 and one == own[position - 1] and not has_count
            sizes = one.pointee_bytes, one.size_bytes if one.is_integer else None
            rows.append((kernel, position, *sizes, one.holds_tensors, is_only_pointer, may_be_end))
    flags = dict.fromkeys(("holds_tensors", "is_only_pointer", "may_be_end"), pl.Boolean)
    numbers = dict.fromkeys(("position", "element_bytes", "integer_bytes"), pl.Int64)
    return pl.DataFrame(rows, {"name": pl.String, **numbers, **flags}, orient="row")


def _integers(run: Run, rows: pl.DataFrame, declared: pl.DataFrame) -> pl.DataFrame:
    """For each launch, how many integer arguments could be offsets, their values, and a digest of those."""
    wide_enough = declared.lazy().filter(pl.col("integer_bytes") >= 4)
    wanted = rows.lazy().select("launch", "name").unique().join(wide_enough, on="name").select("launch", "position")
    low_half = pl.col("value") & 0xFFFFFFFF  # up to ROCm 5.7 the rest is junk
    arguments = run.recorded(KERNEL_ARGS).select("launch", "position", "value").join(wanted, on=["launch", "position"])
    per_launch = arguments.group_by("launch")
    return per_launch.agg(integers=low_half.hash().sum(), integer_count=pl.len(), counts=low_half).collect()
