"""Compares the steps that were lined up, field by field."""

from dataclasses import dataclass
from enum import StrEnum

import polars as pl

from hipscope.tracer.base.frames import lean
from hipscope.tracer.base.strings import map_distinct
from hipscope.tracer.diff import objects
from hipscope.tracer.diff.alignment import Alignment
from hipscope.tracer.diff.arguments import may_be_pointers, numbers_differ
from hipscope.tracer.diff.sides import Side
from hipscope.tracer.diff.steps import SHAPE, UNFINISHED, StepKind
from hipscope.tracer.model.calls.operations import is_action
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.rocm.calls import SUCCESS, Action
from hipscope.tracer.rocm.signatures import bare_name, parameters, short_name
from hipscope.tracer.tables.schema import BLOCK, GROUPS


class Field(StrEnum):
    """In the order in which to report them, should one step differ in several."""

    KERNEL = "kernel"
    CALL = "call"
    GRID = "grid"
    BLOCK = "block"
    SHARED_MEMORY = "shared memory"
    SIZE = "size"
    FILL_VALUE = "fill value"
    DEVICE = "device"
    STREAM_KIND = "stream kind"
    STREAM = "stream"
    ARGUMENT = "argument"
    ARGUMENT_LIST = "argument list"
    DESTINATION = "destination"
    SOURCE = "source"
    EVENT = "event"
    STATUS = "status"


_CARRIED = (
    *("id", "kind", "name", "kernel", "key", "signature", "action", "status", "launch", "text", "guessed"),
    *(*SHAPE, "shared_bytes", "size_bytes", "fill_value", "device", "stream_kind", "waited", "record"),
    *(f"{side}{part}" for side in ("dst", "src") for part in ("", "_buffer", "_offset", "_freed")),
)
_LAUNCHES_AT_ONCE = 100_000  # a join holds several copies of their words
_WORD = ["row", "position", "word"]


@dataclass(frozen=True)
class ComparedFields:
    rows: pl.DataFrame
    """By `row`: `lane`, the good step's columns, the bad step's with `_bad`, and the `flag` of each `Field`.

    That is true if the field differs, false if it is equal or the step has no such field, and null if a side hides it.
    """
    words: pl.DataFrame
    """The argument words that differ, likewise side by side."""


def flag(field: Field) -> str:
    return f"{field} differs"


def compare_fields(good: Side, bad: Side, alignment: Alignment) -> ComparedFields:
    rows = _side_by_side(good, bad, alignment)
    words = _words(good, bad, rows)
    if not (good.knows_pool_blocks and bad.knows_pool_blocks):
        rows = _without_pool_blocks(good, bad, rows, "dst_buffer", "src_buffer")
        words = _without_pool_blocks(good, bad, words, "buffer")
    buffers = _buffer_counterparts(good, bad, rows, words)
    knows_buffers = good.knows_buffers and bad.knows_buffers
    words = words.with_columns(paired=objects.are_paired(words, "buffer", buffers))
    pointers_differ = _pointers_differ("value", "buffer", "offset", "freed", pl.col("paired"), knows_buffers)
    words = words.with_columns(differs=pl.when("points").then(pointers_differ).otherwise(numbers_differ()))
    streams = _stream_counterparts(rows)
    records = objects.counterparts(objects.uses(rows.lazy(), "record"))
    rows = _with_argument_verdicts(rows, words).with_columns(
        dst_paired=objects.are_paired(rows, "dst_buffer", buffers),
        src_paired=objects.are_paired(rows, "src_buffer", buffers),
        stream_paired=objects.are_paired(rows, "stream", streams),
        waited_paired=objects.are_paired(rows, "waited", streams),
        record_paired=objects.are_paired(rows, "record", records),
    )
    if good.lacks_lines or bad.lacks_lines:  # the record that a wait really met may be among those lines
        doubtful = pl.col("waited_paired", "record_paired")
        rows = rows.with_columns(pl.when(doubtful).then(doubtful))
    flags = _flags(rows, knows_buffers, alignment.by_stream)
    return ComparedFields(pl.concat([rows, flags], how="horizontal"), words.filter("differs"))


def _side_by_side(good: Side, bad: Side, alignment: Alignment) -> pl.DataFrame:
    """The result is wide and may have millions of rows. Filter it lazily, so that only the columns used are copied."""
    rows = alignment.rows
    if rows["lane"].n_unique() > 1:
        order = pl.col("order").forward_fill().backward_fill().over("lane").cum_max().over("lane")
        rows = rows.with_columns(order=bad.steps["id"].gather(rows["step_bad"]))
        rows = rows.sort(order, maintain_order=True, nulls_last=True)
    columns = _step_columns(good, rows["step"], ""), _step_columns(bad, rows["step_bad"], "_bad")
    both = pl.concat([rows.select("lane", "stream", "stream_bad", "hidden", "hidden_bad"), *columns], how="horizontal")
    # Like streams cannot be told apart, so then objects are matched within each.
    scope = pl.col("lane") if alignment.by_stream else pl.lit(0, pl.Int64)
    matched = pl.col("id").is_not_null() & pl.col("id_bad").is_not_null()
    return both.with_row_index("row").with_columns(scope=scope, matched=matched)


def _step_columns(side: Side, steps: pl.Series, suffix: str) -> pl.DataFrame:
    """Most logs leave several columns empty, and those stay literals."""
    carried = side.steps.select(_CARRIED)
    empty = [count.name for count in carried.count() if not count.item()]
    gathered = carried.drop(empty)[steps].with_columns(pl.lit(None, carried.schema[name]).alias(name) for name in empty)
    return gathered.select(pl.all().name.suffix(suffix))


def _words(good: Side, bad: Side, rows: pl.DataFrame) -> pl.DataFrame:
    """The arguments of each pair of launches whose kernels take the same."""
    sure = ~pl.col("guessed") & ~pl.col("guessed_bad")
    alike = rows.lazy().filter(pl.col("signature") == pl.col("signature_bad"), sure)
    has_launch = pl.col("launch").is_not_null() | pl.col("launch_bad").is_not_null()
    launches = alike.select("row", "scope", "launch", "launch_bad").filter(has_launch).collect()

    def of(some: pl.DataFrame, side: Side, launch: str) -> pl.LazyFrame:
        own = some.lazy().select("row", "scope", launch=launch)
        return own.join(side.arguments.lazy().drop("process"), on="launch").drop("launch")

    pairs = (
        of(some, good, "launch").join(
            of(some, bad, "launch_bad"), on=[*_WORD, "scope"], how="full", suffix="_bad", coalesce=True
        )
        for some in list(launches.iter_slices(_LAUNCHES_AT_ONCE)) or [launches]
    )
    return pl.concat(lean(both.with_columns(points=may_be_pointers().fill_null(False)).collect()) for both in pairs)


def _without_pool_blocks(good: Side, bad: Side, rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """One side cannot tell a block from the next at the same address, so which block a pointer means is left open."""
    for side, suffix in ((good, ""), (bad, "_bad")):
        own = allocations(side.run).filter(pl.col("kind").is_in(["pool", "unknown"]), process=side.process.number)
        buffer = pl.col(column + suffix for column in columns)
        rows = rows.with_columns(pl.when(~buffer.is_in(own["buffer"].implode())).then(buffer))
    return rows


def _unambiguous(rows: pl.DataFrame, making: pl.Expr, making_bad: pl.Expr, likeness: str) -> pl.LazyFrame:
    """The pairs of calls that made an object, but for those that a like call without a partner could belong to."""
    alone = rows.filter(~pl.col("matched"), making | making_bad).select(pl.coalesce(likeness, f"{likeness}_bad"))
    sure = ~pl.col("guessed") & ~pl.col("guessed_bad") & (pl.col(likeness) == pl.col(f"{likeness}_bad"))
    return rows.lazy().filter("matched", making, sure, ~pl.col(likeness).is_in(alone.to_series().implode()))


def _buffer_counterparts(good: Side, bad: Side, rows: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    used = rows.lazy().filter(pl.col("kind") != StepKind.FREE)
    # The free of a buffer says less of which it is than any use does.
    freed = objects.uses(rows.lazy().filter(kind=StepKind.FREE), "dst_buffer").with_columns(pl.col("row") + rows.height)
    return objects.counterparts(
        _made_buffers(good, bad, rows),
        objects.uses(used, "dst_buffer"),
        objects.uses(used, "src_buffer"),
        objects.uses(words.lazy().filter("points"), "buffer"),
        freed,
    )


def _made_buffers(good: Side, bad: Side, rows: pl.DataFrame) -> pl.LazyFrame:
    made = _unambiguous(
        rows, pl.col("kind") == StepKind.ALLOCATION, pl.col("kind_bad") == StepKind.ALLOCATION, "size_bytes"
    )
    return (
        made.select("scope", "row", "id", "id_bad")
        .join(allocations(good.run).lazy().select(id="created", good="buffer"), on="id")
        .join(allocations(bad.run).lazy().select(id_bad="created", bad="buffer"), on="id_bad")
        .drop("id", "id_bad")
    )


def _stream_counterparts(rows: pl.DataFrame) -> pl.DataFrame:
    creates = int(Action.CREATE_STREAM)
    made = _unambiguous(rows, pl.col("action") == creates, pl.col("action_bad") == creates, "key")
    # Work says best which stream is which. The null stream is itself, so work that leaves it claims no other.
    same_sort = (pl.col("stream_kind") == "null").eq(pl.col("stream_kind_bad") == "null").fill_null(True)
    used = rows.lazy().filter(pl.col("kind") != StepKind.STREAM, same_sort)
    is_work = pl.col("kind").is_in([StepKind.KERNEL, StepKind.COPY, StepKind.FILL])
    used = used.with_columns(pl.col("row") + (~is_work).cast(pl.UInt32) * rows.height)
    return objects.counterparts(
        objects.uses(made, "stream"), objects.uses(used, "stream"), objects.uses(used, "waited")
    )


def _pointers_differ(value: str, buffer: str, offset: str, freed: str, paired: pl.Expr, knows_buffers: bool) -> pl.Expr:
    """Two addresses outside every known buffer cannot be compared, and give null."""
    good, bad = pl.col(value), pl.col(f"{value}_bad")
    one_in_buffer = pl.col(buffer).is_null() != pl.col(f"{buffer}_bad").is_null()
    return (
        pl.when(good.is_null() | bad.is_null())
        .then(None)
        .when((good == 0) | (bad == 0))
        .then(good != bad)
        .when(paired.is_not_null())
        .then(~paired | _differ(offset) | (_differ(freed) & knows_buffers))
        .when(one_in_buffer & knows_buffers)
        .then(True)
    )


def _with_argument_verdicts(rows: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    found = words.group_by("row").agg(
        words_differ=pl.col("differs").any(),
        words_hidden=pl.col("differs").null_count() > 0,
        shown=(pl.col("word") == 0).sum(),
    )
    declared = map_distinct(
        rows["kernel"].cast(pl.String), lambda name: len(parameters(name)) if name.endswith(")") else 1, pl.Int64
    )
    is_whole = (pl.col("shown").fill_null(0) >= declared.fill_null(1)) & ~pl.col("words_hidden").fill_null(False)
    verdict = pl.when("words_differ").then(True).when(is_whole).then(False)
    launches = rows.select("row").join(found, on="row", how="left", maintain_order="left")
    return rows.with_columns(launches.select(arguments_differ=verdict))


def _differ(*columns: str) -> pl.Expr:
    return pl.any_horizontal(pl.col(column) != pl.col(f"{column}_bad") for column in columns)


def _kernels_differ(rows: pl.DataFrame) -> pl.Expr:
    """A name that a profiler cut down to its stem, or that is too long to demangle, may be the other's."""
    unlike = rows.lazy().filter(_differ("key")).select("kernel", "kernel_bad").drop_nulls().unique().collect()
    unclear = [
        f"{one}\n{other}"
        for one, other in unlike.iter_rows()
        if one.startswith("_Z") != other.startswith("_Z") or _is_stem(one, other) or _is_stem(other, one)
    ]
    named = pl.col("kernel").is_not_null() & pl.col("kernel_bad").is_not_null()
    if unclear:
        named &= ~pl.concat_str("kernel", "kernel_bad", separator="\n").is_in(unclear)
    return pl.when(named).then(_differ("key"))


def _is_stem(stem: str, kernel: str) -> bool:
    return kernel.endswith(")") and stem in (short_name(kernel), bare_name(kernel))


def _flags(rows: pl.DataFrame, knows_buffers: bool, by_stream: bool) -> pl.DataFrame:
    """The `flag` of each field, from the steps that have it and the test of whether it differs."""

    def of(*kinds: StepKind) -> pl.Expr:
        return pl.col("kind").is_in(kinds)

    def named(column: str) -> pl.Expr:
        return pl.col(column).is_not_null() | pl.col(f"{column}_bad").is_not_null()

    def operand(side: str) -> pl.Expr:
        found = _pointers_differ(
            side, f"{side}_buffer", f"{side}_offset", f"{side}_freed", pl.col(f"{side}_paired"), knows_buffers
        )
        is_host_memory = pl.col(side, f"{side}_bad").is_not_null() & knows_buffers
        return found.fill_null(pl.when(pl.all_horizontal(is_host_memory)).then(False))

    launches = of(StepKind.KERNEL, StepKind.CAPTURED_KERNEL)
    statuses = pl.col("status", "status_bad")
    went_wrong = pl.any_horizontal((statuses != SUCCESS) & (statuses != UNFINISHED))
    is_same_stream = pl.col("stream_paired").fill_null(False) & named("stream_kind")
    first_use = is_same_stream & pl.struct("scope", "stream", "stream_bad").is_first_distinct()
    fields = {
        Field.KERNEL: (of(StepKind.KERNEL), _kernels_differ(rows)),
        Field.CALL: (~launches, _differ("key")),
        Field.GRID: (launches, _differ(*GROUPS)),
        Field.BLOCK: (launches, _differ(*BLOCK)),
        Field.SHARED_MEMORY: (launches & named("shared_bytes"), _differ("shared_bytes")),
        Field.SIZE: (of(StepKind.COPY, StepKind.FILL, StepKind.ALLOCATION), _differ("size_bytes")),
        Field.FILL_VALUE: (of(StepKind.FILL), _differ("fill_value")),
        # Each rank of a job has a device of its own, and a profiler numbers devices in its own way.
        Field.DEVICE: (of(StepKind.KERNEL, StepKind.ALLOCATION) & _uses_several_devices(), _differ("device")),
        Field.STREAM_KIND: (first_use & ~(of(StepKind.STREAM) & by_stream), _differ("stream_kind")),
        Field.STREAM: (~of(StepKind.STREAM) & (named("stream") | launches), ~pl.col("stream_paired")),
        Field.ARGUMENT: (of(StepKind.KERNEL), pl.col("arguments_differ")),
        # Equal lists may still differ in their addresses, and lists of unlike length come from unlike kinds of log.
        Field.ARGUMENT_LIST: (of(StepKind.LIBRARY), pl.when(_differ("text") & _are_lists_alike()).then(True)),
        Field.DESTINATION: (of(StepKind.COPY, StepKind.FILL) | (of(StepKind.FREE) & (not by_stream)), operand("dst")),
        Field.SOURCE: (of(StepKind.COPY), operand("src")),
        Field.EVENT: (
            is_action(Action.WAIT_EVENT, Action.SYNC_EVENT) & named("waited"),
            ~pl.col("waited_paired") | (~pl.col("record_paired").fill_null(True) & (not by_stream)),
        ),
        Field.STATUS: (went_wrong | _differ("status"), _differ("status")),
    }
    return rows.select(
        pl.when(pl.col("matched") & applies).then(differs).otherwise(False).alias(flag(field))
        for field, (applies, differs) in fields.items()
    )


def _are_lists_alike() -> pl.Expr:
    good, bad = (pl.col(name).str.count_matches("[, ]") for name in ("text", "text_bad"))
    return good == bad


def _uses_several_devices() -> pl.Expr:
    return pl.any_horizontal(pl.col(name).drop_nulls().n_unique() > 1 for name in ("device", "device_bad"))
