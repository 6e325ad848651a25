"""What the sources say about buffers, as steps in order: allocations, frees, resets, and mentions beside arguments."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from hipscope.tracer.base.numbers import hexadecimal
from hipscope.tracer.model.calls.operations import is_action, logged_streams, operations
from hipscope.tracer.model.calls.processes import messages
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import HOST_MEMORY, Action
from hipscope.tracer.rocm.kernels import is_runtime_kernel
from hipscope.tracer.tables.events import DISPATCHES, KERNEL_ARGS, MEMORY_EVENTS

_KINDS = HOST_MEMORY | {"hipMallocAsync": "pool", "hipMallocFromPoolAsync": "pool"}
_OF_BLOCKS = ("allocator", "site", "stream_address", "text")
_NO_BLOCKS = pl.DataFrame(schema=MEMORY_EVENTS.schema).select(_OF_BLOCKS)


class Step(NamedTuple):
    process: int
    at: int
    step: str
    """`allocate`, `free`, `reset`, `mention`, `describe` or `name`."""
    call: int | None
    kind: str
    address: int
    size_bytes: int | None
    device: int | None
    is_block: bool | None
    """An allocator carves it out of a buffer, or gives it back."""
    is_mapping: bool | None
    """It is virtual memory, which the program may map side by side."""
    source: int
    line: int | None
    allocator: str | None
    site: str | None
    stream_address: int | None
    text: str | None


def memory_steps(run: Run) -> Iterator[Step]:
    """By process, in order."""
    lifetime = _lifetime_steps(run)
    steps = pl.concat([lifetime, _mentions(run, lifetime), _NO_BLOCKS], how="diagonal")
    steps = steps.sort("process", "at", maintain_order=True)
    return map(Step._make, steps.select(Step._fields).iter_rows())


def _lifetime_steps(run: Run) -> pl.DataFrame:
    """`hipMalloc` counts from its return and a free from its entry, as another thread may get the address between."""
    makes = is_action(Action.ALLOCATE, Action.POOL_ALLOCATE)
    # Which buffers a reset takes is known only if the process has one device.
    resets = is_action(Action.RESET_DEVICE) & (pl.col("device").n_unique().over("process") == 1)
    calls = operations(run).filter(makes | resets | is_action(Action.FREE, Action.POOL_FREE))
    calls = _with_pool_pointers(run, calls.filter(~pl.col("failed"), pl.col("stream_capture").is_null()))
    of_stream = logged_streams(run).select("process", "stream", stream_device="device")
    kind = pl.col("name").replace_strict(_KINDS, default="device", return_dtype=pl.String)
    steps = (
        calls.join(of_stream, on=["process", "stream"], how="left", maintain_order="left")
        .select(
            "process",
            "source",
            "line",
            size_bytes=pl.when(~pl.col("guessed")).then("size_bytes"),
            at=pl.when(is_action(Action.ALLOCATE)).then(pl.col("end_id")).fill_null(pl.col("id")),
            step=pl.when(makes).then(pl.lit("allocate")).when(resets).then(pl.lit("reset")).otherwise(pl.lit("free")),
            call="id",
            kind=kind,
            device=pl.when(kind != "pinned").then(pl.coalesce("stream_device", "device")),
            is_block=False,
            is_mapping=pl.col("name") == "hipMemMap",
            address=pl.when(resets).then(0).otherwise(pl.coalesce("created", "dst")),
        )
        .drop_nulls("address")
    )
    if not run.has(MEMORY_EVENTS):
        return steps
    is_block = pl.col("allocator").is_not_null()
    kind = pl.when(pl.col("device").is_null()).then(pl.lit("pinned")).otherwise(pl.lit("device"))
    disowned = run.recorded(MEMORY_EVENTS).filter(action="disown")
    events = run.recorded(MEMORY_EVENTS).join(disowned, on=["process", "allocator"], how="anti")
    profiled = events.select(
        "process",
        "source",
        "line",
        "size_bytes",
        "address",
        "call",
        "device",
        *_OF_BLOCKS,
        at="id",
        step="action",
        kind=pl.when(is_block).then(pl.lit("unknown")).otherwise(kind),
        is_block=is_block,
    )
    unseen = profiled.join(steps.lazy(), on=["call", "is_block"], how="anti")
    unseen = unseen.with_columns(pl.col("call").fill_null(pl.col("at")))
    return pl.concat([steps, unseen.drop_nulls("address").collect()], how="diagonal")


def _with_pool_pointers(run: Run, calls: pl.DataFrame) -> pl.DataFrame:
    """`hipMallocAsync` does not log its result, but the pool logs a line of its own inside the call."""
    asking = calls.filter(is_action(Action.POOL_ALLOCATE), pl.col("created").is_null())
    if asking.is_empty():
        return calls
    address = hexadecimal(pl.col("text").str.extract(r"^Pool AllocMem: (?:0x)?([0-9a-fA-F]+),"))
    thread = pl.col("thread").fill_null(0)
    given = messages(run).select("process", thread, given_at="id", given=address).drop_nulls("given")
    answered = (
        asking.select("id", "end_id", "process", thread)
        .join_asof(
            given,
            left_on="id",
            right_on="given_at",
            by=["process", "thread"],
            strategy="forward",
            check_sortedness=False,
        )
        .filter(pl.col("given_at") < pl.col("end_id"))
    )
    calls = calls.join(answered.select("id", "given"), on="id", how="left", maintain_order="left")
    return calls.with_columns(pl.col("created").fill_null(pl.col("given")))


def _mentions(run: Run, lifetime: pl.DataFrame) -> pl.DataFrame:
    """Each allocation that the runtime printed beside an argument, once for each time its address was free."""
    internal = run.recorded(DISPATCHES).filter(is_runtime_kernel(pl.col("kernel"))).select(launch="id")
    frees = lifetime.lazy().filter(step="free", is_block=False).select("process", "address", freed="at").sort("freed")
    shown = (
        run.recorded(KERNEL_ARGS)
        .filter(pl.col("object_end") > pl.col("object_start"))
        .select("process", "source", "line", "launch", "position", "object_start", "object_end")
        .join(internal, on="launch", how="anti", maintain_order="left")
        .collect()
    )
    # Between two frees, only the first launch that mentions an address can say anything new.
    frees_before = lifetime.filter(step="free")["at"].sort().search_sorted(shown["launch"], "right")
    is_first = pl.col("launch") == pl.col("launch").min().over("process", "object_start", "frees_before")
    return (
        shown.with_columns(frees_before=frees_before)
        .filter(is_first)
        .lazy()
        .sort("launch", "position")  # buffers are numbered in this order
        .select(
            "process",
            "source",
            "line",
            at="launch",
            address="object_start",
            size_bytes=pl.col("object_end") - pl.col("object_start"),
        )
        .join_asof(frees, left_on="at", right_on="freed", by=["process", "address"], check_sortedness=False)
        .unique(["process", "address", "freed"], keep="first", maintain_order=True)
        .with_columns(step=pl.lit("mention"), kind=pl.lit("unknown"))
        .drop("freed")
        .collect()
    )
