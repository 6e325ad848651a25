"""Buffers as address ranges with lifetimes, and which buffer a pointer meant at a moment."""

from dataclasses import dataclass

import polars as pl

from tracer.hip.calls import Action
from tracer.hip.kernel_names import RUNTIME_KERNEL
from tracer.model.operations import is_action, operations
from tracer.model.processes import messages
from tracer.model.ranges import points_within
from tracer.readers.numbers import hexadecimal
from tracer.run import Run, per_run
from tracer.tables.events import DISPATCHES, KERNEL_ARGS, MEMORY_EVENTS
from tracer.tables.objects import ALLOCATIONS

_KINDS = {
    "hipMallocManaged": "managed",
    "hipMallocAsync": "pool",
    "hipMallocFromPoolAsync": "pool",
    **dict.fromkeys(("hipHostMalloc", "hipHostAlloc", "hipMallocHost", "hipMemAllocHost", "hipHostRegister"), "pinned"),
}
_STEP_COLUMNS = ("process", "at", "step", "call", "kind", "address", "size_bytes", "source", "line")


@dataclass
class _Buffer:
    process: int
    buffer: int
    kind: str
    address: int
    size_bytes: int | None
    created: int | None
    destroyed: int | None
    since: int
    source: int
    line: int | None


@per_run
def allocations(run: Run) -> pl.DataFrame:
    """The `allocations` table. Buffers whose creation is not in the source come from the ranges beside arguments."""
    lifetime = _lifetime_steps(run)
    steps = pl.concat([lifetime, _mentions(run, lifetime)], how="diagonal").sort("process", "at", maintain_order=True)
    buffers: list[_Buffer] = []
    latest: dict[tuple[int, int], _Buffer] = {}
    last_free: dict[int, int] = {}
    for process, at, step, call, kind, address, size_bytes, source, line in steps.select(_STEP_COLUMNS).iter_rows():
        known = latest.get((process, address))
        if step == "free":
            last_free[process] = at
            if known and known.destroyed is None:
                known.destroyed = call
        elif step == "reset":
            for buffer in latest.values():
                if buffer.process == process and buffer.destroyed is None:
                    buffer.destroyed = call
        elif step == "mention" and known and (known.destroyed is None or known.kind == "pool"):
            known.size_bytes = known.size_bytes or size_bytes  # the runtime still knows a block given back to a pool
        else:
            number = buffers[-1].buffer + 1 if buffers and buffers[-1].process == process else 1
            # A buffer that is only mentioned was there before, at least since the last time that memory came free.
            since = last_free.get(process, 0) if step == "mention" else at
            buffers.append(_Buffer(process, number, kind, address, size_bytes, call, None, since, source, line))
            latest[process, address] = buffers[-1]
    return pl.DataFrame([vars(buffer) for buffer in buffers], ALLOCATIONS.schema)


def _lifetime_steps(run: Run) -> pl.DataFrame:
    """`hipMalloc` counts from its return and a free from its entry, as another thread may get the address between."""
    makes = is_action(Action.ALLOCATE, Action.POOL_ALLOCATE)
    # Which buffers a reset takes is known only if the process has one device.
    resets = is_action(Action.RESET_DEVICE) & (pl.col("device").n_unique().over("process") == 1)
    calls = operations(run).filter(makes | resets | is_action(Action.FREE, Action.POOL_FREE))
    calls = _with_pool_pointers(run, calls.filter(~pl.col("failed"), pl.col("capture").is_null()))
    steps = calls.select(
        "process",
        "source",
        "line",
        size_bytes=pl.when(~pl.col("guessed")).then("size_bytes"),
        at=pl.when(is_action(Action.ALLOCATE)).then(pl.col("end_id")).fill_null(pl.col("id")),
        step=pl.when(makes).then(pl.lit("allocate")).when(resets).then(pl.lit("reset")).otherwise(pl.lit("free")),
        call="id",
        kind=pl.col("name").replace_strict(_KINDS, default="device", return_dtype=pl.String),
        address=pl.when(resets).then(0).otherwise(pl.coalesce("created", "dst")),
    ).drop_nulls("address")
    if not run.has(MEMORY_EVENTS):
        return steps
    kind = pl.when(pl.col("device").is_null()).then(pl.lit("pinned")).otherwise(pl.lit("device"))
    profiled = run.recorded(MEMORY_EVENTS).select(
        "process", "source", "line", "size_bytes", "address", "call", at="id", step="action", kind=kind
    )
    unseen = profiled.join(steps.lazy(), on="call", how="anti").with_columns(pl.col("call").fill_null(pl.col("at")))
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
    internal = run.recorded(DISPATCHES).filter(pl.col("kernel").str.starts_with(RUNTIME_KERNEL)).select(launch="id")
    frees = lifetime.lazy().filter(pl.col("step") == "free").select("process", "address", freed="at").sort("freed")
    return (
        run.recorded(KERNEL_ARGS)
        .filter(pl.col("object_end") > pl.col("object_start"))
        .join(internal, on="launch", how="anti")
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


def resolve(run: Run, pointers: pl.DataFrame, address: str = "address", at: str = "id") -> pl.DataFrame:
    """For each row of `pointers`, in order, the latest buffer that held `address` before the event `at`.

    `pointers` also needs `process`. The result has `buffer`, `buffer_offset`, `buffer_kind`, and `freed`: the call
    that had released the buffer by then, if one had. All are null for a pointer into no known buffer.
    """
    asked = pointers.select("process", address=address, at=at).with_row_index("row")
    buffers = allocations(run).lazy().drop("source", "line", "created").rename({"address": "start"})
    holders = points_within(buffers, asked.lazy().drop_nulls(), ["process"]).sort("since")
    found = (
        asked.lazy()
        .drop_nulls()
        .sort("at")
        .join_asof(holders, left_on="at", right_on="since", by=["process", "address"], check_sortedness=False)
        .select(
            "row",
            "buffer",
            buffer_offset=pl.col("address") - pl.col("start"),
            buffer_kind="kind",
            freed=pl.when(pl.col("destroyed") < pl.col("at")).then("destroyed"),
        )
    )
    return asked.lazy().select("row").join(found, on="row", how="left", maintain_order="left").drop("row").collect()
