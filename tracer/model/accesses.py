"""Every access to device-visible memory that the sources show, with how much each proves."""

import polars as pl

from tracer.hip.calls import Action
from tracer.model.graph_edits import builders_with_unedited_moves
from tracer.model.graphs import graphs
from tracer.model.handles import handles
from tracer.model.memory import allocations, resolve
from tracer.model.operations import is_action, operations
from tracer.model.pointer_uses import Use, pointer_uses
from tracer.model.processes import processes
from tracer.model.work import dispatches
from tracer.run import Run, per_run
from tracer.tables.events import CALLS

BUFFER = ("process", "buffer")
PLACE = (*BUFFER, "address")
_ACCESS_SCHEMA = pl.Schema(
    {
        "process": pl.Int64(),
        "event": pl.Int64(),
        "tick": pl.Int64(),
        "stream": pl.Int64(),
        "name": pl.String(),
        "is_kernel": pl.Boolean(),
        "launch": pl.Int64(),
        "position": pl.Int64(),
        "address": pl.Int64(),
        "size_bytes": pl.Int64(),
        "use": pl.Int8(),
        "role": pl.String(),
        "since": pl.Int64(),
    }
)


@per_run
def accesses(run: Run) -> pl.DataFrame:
    """One row per pointer that real work was given, by `tick`.

    - `event`: the dispatch, or the call of a copy, fill, pool operation or graph launch. `name`: its kernel or call.
    - `launch`, `position`: the argument in `kernel_args`, for a kernel.
    - `size_bytes`: the bytes certainly touched from `address`. Null if only the pointer is known.
    - `use`: a `Use`. `role`: `workspace`, `synchronizer`, a GEMM operand's letter, or null.
    - `since`: when the program gave the pointer. Before `tick` in a graph's replay.
    - `buffer`, `buffer_offset`, `buffer_kind`, `freed`: as `memory.resolve` gives them at `event`.
    """
    rows = pl.concat([_shaped(part) for part in (*_of_kernels(run), *_of_calls(run))]).sort("tick", "event").collect()
    rows = rows.with_columns(resolve(run, rows, at="event"))
    is_real = pl.col("buffer").is_not_null() | (pl.col("use") != Use.HIDDEN)
    return _with_handle_buffers(run, rows.filter(is_real))


def _shaped(rows: pl.LazyFrame) -> pl.LazyFrame:
    present = rows.collect_schema()
    return rows.filter(pl.col("address") != 0).select(
        (pl.col(name) if name in present else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in _ACCESS_SCHEMA.items()
    )


def _of_kernels(run: Run) -> list[pl.LazyFrame]:
    shown = dispatches(run).lazy()
    ran = shown.filter(~pl.col("guessed"))
    ran = ran.select("process", "tick", "stream", "launch", event="id", name="kernel", since="given")
    # Below level 5, ROCm 7.2 logs no kernel in a replay.
    silent = _replays(run).join(shown.select(tick="call"), on="tick", how="anti")
    replayed = silent.join(graphs(run).nodes.lazy().rename({"node": "launch", "kernel": "name"}), on="version")
    replayed = replayed.with_columns(since="launch")
    uses = pointer_uses(run).lazy()
    return [work.join(uses, on="launch").with_columns(is_kernel=True) for work in (ran, replayed)]


def _replays(run: Run) -> pl.LazyFrame:
    calls = operations(run).lazy().select("process", "stream", call="id")
    launches = graphs(run).launches.lazy().filter("certain").join(calls, on="call")
    return launches.select("process", "stream", "version", tick="call", event="call")


def _of_calls(run: Run) -> list[pl.LazyFrame]:
    calls = operations(run).lazy().filter(~pl.col("failed"))
    size_bytes = pl.coalesce("row_bytes", "size_bytes")
    moves = calls.filter(is_action(Action.COPY, Action.FILL), size_bytes > 0).with_columns(
        size_bytes=size_bytes, since="id"
    )
    direct = moves.filter(pl.col("capture").is_null()).with_columns(tick="id", event="id")
    captured = moves.select("name", "dst", "src", "size_bytes", "since", builder="id")
    replayed = _replays(run).join(builders_with_unedited_moves(run).lazy(), on="version").join(captured, on="builder")
    work = pl.concat([direct, replayed], how="diagonal")
    sides = [work.with_columns(address=side, use=int(use)) for side, use in (("src", Use.READ), ("dst", Use.WRITE))]

    # ROCm 5.2 does not log which block a pool gives. In a whole log, any other buffer's creation would be there.
    whole = [process.number for process in processes(run).values() if process.starts == 1]
    is_block = (pl.col("kind") == "pool") | ((pl.col("kind") == "unknown") & pl.col("process").is_in(whole))
    blocks = allocations(run).lazy().filter(is_block)
    lifetime = pl.concat([blocks.select("address", "size_bytes", id=end) for end in ("created", "destroyed")])
    pooled = calls.filter(is_action(Action.POOL_ALLOCATE, Action.POOL_FREE)).drop("size_bytes").join(lifetime, on="id")
    pooled = pooled.with_columns(tick="id", event="id", since="id", use=int(Use.WRITE))
    return [part.with_columns(is_kernel=False) for part in (*sides, pooled)]


def _with_handle_buffers(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """A kernel writes what it is given of a handle's workspace, unless the parameter is const."""
    owned = handles(run).filter(library="rocblas").select("process", "buffer", owned=True).unique()
    if owned.is_empty():
        return rows
    is_lent = (pl.col("address") - pl.col("lent")).is_between(0, pl.col("lent_bytes"), closed="left")
    in_workspace = (pl.col("owned").is_not_null() | is_lent) & pl.col("is_kernel")
    return (
        rows.join(owned, on=["process", "buffer"], how="left", maintain_order="left")
        .join(_lent_workspaces(run), on="tick", how="left", maintain_order="left")
        .with_columns(
            role=pl.when(in_workspace).then(pl.lit("workspace")).otherwise("role"),
            use=pl.when(in_workspace & (pl.col("use") > Use.READ))
            .then(pl.lit(int(Use.WRITE), pl.Int8))
            .otherwise("use"),
        )
        .drop("owned", "lent", "lent_bytes")
    )


def _lent_workspaces(run: Run) -> pl.DataFrame:
    """For each call inside a routine, the range that rocblas_set_workspace had given its handle."""
    calls = run.recorded(CALLS)
    routines = calls.filter(pl.col("domain").is_in(["rocblas", "rocsolver"]), pl.col("dst").is_not_null())
    lent = routines.select(parent="id", lent="dst", lent_bytes="size_bytes")
    return calls.select("parent", tick="id").join(lent, on="parent").drop("parent").collect()
