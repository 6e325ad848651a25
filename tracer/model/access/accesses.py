"""Every access to device-visible memory that the sources show, with how much each proves."""

from collections.abc import Iterator

import polars as pl

from hipscope.tracer.base.frames import collect_sorted
from hipscope.tracer.model.access.arguments import argument_accesses
from hipscope.tracer.model.access.collectives import collective_accesses
from hipscope.tracer.model.access.terms import ACCESS, Basis, Direction
from hipscope.tracer.model.access.workspaces import with_handle_workspaces
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects.graph_edits import builders_with_unedited_moves
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.objects.memory import allocations, resolve
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action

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
        **dict.fromkeys(("rows", "stride_bytes", "layers", "layer_bytes", "shape", "offset"), pl.Int64()),
        "direction": pl.Int8(),
        "basis": pl.Int8(),
        "origin": pl.Int8(),
        "role": pl.String(),
        "since": pl.Int64(),
    }
)


@per_run
def accesses(run: Run) -> pl.DataFrame:
    """One row per pointer that real work was given, by `tick`.

    - `event`: the dispatch, or the call of a copy, fill, pool operation or graph launch. `name`: its kernel or call.
      A collective has the dispatch of RCCL's kernel, and the name of the program's call, which is its `since`.
    - `launch`, `position`: the argument in `kernel_args`, for a kernel.
    - `size_bytes`: the bytes certainly touched from `address`. Null if only the pointer is known.
    - `rows`, `stride_bytes`, `layers`, `layer_bytes`: how that range repeats. Null unless that is all that it touches.
    - `shape`, `offset`: if its bytes can be had from code, that of `shapes`, and the pointer's place in the arguments.
    - `direction`, `basis`: a `Direction` and a `Basis`. `origin`: the kernel's `Origin`.
    - `role`: `workspace`, `synchronizer`, a GEMM operand's letter, or null.
    - `since`: when the program gave the pointer. Before `tick` in a graph's replay.
    - `buffer`, `buffer_offset`, `buffer_kind`, `segment`, `freed`: of the innermost buffer, at `event`.
    """
    rows = collect_sorted(
        pl.concat([_shaped(part) for part in (_of_kernels(run), *_of_collectives(run), *_of_calls(run))]),
        "tick",
        "event",
    )
    rows = rows.with_columns(_buffers(run, rows))
    is_real = pl.col("buffer").is_not_null() | ~ACCESS.is_lookalike
    return with_handle_workspaces(run, rows.filter(is_real))


def _buffers(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """A graph keeps a pointer beyond its block's life. It then means HIP's buffer, whoever has those bytes now."""
    innermost = resolve(run, rows, at="event", blocks=True)
    if not allocations(run)["parent"].count() or graphs(run).launches.is_empty():
        return innermost
    meant = resolve(run, rows, at="since", blocks=True)["buffer"]
    is_replayed = rows["tick"].is_in(graphs(run).launches["call"].implode())
    has_lost_block = is_replayed & (innermost["freed"].is_not_null() | meant.ne_missing(innermost["buffer"]))
    return pl.DataFrame(
        of_hip.zip_with(has_lost_block, innermost[of_hip.name]) for of_hip in resolve(run, rows, at="event")
    )


def _shaped(rows: pl.LazyFrame) -> pl.LazyFrame:
    present = rows.collect_schema()
    return rows.filter(pl.col("address") != 0).select(
        (pl.col(name) if name in present else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in _ACCESS_SCHEMA.items()
    )


def _of_kernels(run: Run) -> pl.LazyFrame:
    return kernels_run(run).join(argument_accesses(run).lazy(), on="launch").with_columns(is_kernel=True)


def _of_collectives(run: Run) -> Iterator[pl.LazyFrame]:
    if not (ranges := collective_accesses(run).filter(pl.col("size_bytes") > 0)).is_empty():
        ran = kernels_run(run).drop("name").join(ranges.lazy(), on="event")
        yield ran.with_columns(since="collective", is_kernel=False, basis=Basis.CALL.column, rows=1, layers=1)


def kernels_run(run: Run) -> pl.LazyFrame:
    """The columns of `accesses` up to `launch`, and `since`, for each kernel that surely had its arguments."""
    shown = dispatches(run).lazy()
    ran = shown.filter(~pl.col("guessed"))
    ran = ran.select("process", "tick", "stream", "launch", event="id", name="kernel", since="given")
    # Below level 5, ROCm 7.2 logs no kernel in a replay.
    silent = _replays(run).join(shown.select(tick="call"), on="tick", how="anti")
    replayed = silent.join(graphs(run).nodes.lazy(), on="version")
    replayed = replayed.select("process", "tick", "stream", launch="node", event="event", name="kernel", since="node")
    return pl.concat([ran, replayed])


def _replays(run: Run) -> pl.LazyFrame:
    calls = operations(run).lazy().select("process", "stream", call="id")
    launches = graphs(run).launches.lazy().filter("certain").join(calls, on="call")
    return launches.select("process", "stream", "version", tick="call", event="call")


def _of_calls(run: Run) -> list[pl.LazyFrame]:
    calls = operations(run).lazy().filter(~pl.col("failed"))
    size_bytes = pl.coalesce("row_bytes", "size_bytes")
    moves = calls.filter(is_action(Action.COPY, Action.FILL), size_bytes > 0).with_columns(
        size_bytes=size_bytes, rows=pl.col("size_bytes") // size_bytes, since="id"
    )
    direct = moves.filter(pl.col("stream_capture").is_null()).with_columns(tick="id", event="id")
    captured = moves.select(
        "name", "dst", "src", "size_bytes", "rows", "since", pl.col("^.*_pitch_bytes$"), builder="id"
    )
    replayed = _replays(run).join(builders_with_unedited_moves(run).lazy(), on="version").join(captured, on="builder")
    work = pl.concat([direct, replayed], how="diagonal")
    ways = {"src": Direction.READ, "dst": Direction.WRITE}
    sides = [_side(work, side).with_columns(direction=direction.column) for side, direction in ways.items()]

    # ROCm 5.2 does not log which block a pool gives. In a whole log, any other buffer's creation would be there.
    whole = [process.number for process in processes(run).values() if process.is_whole]
    is_block = (pl.col("kind") == "pool") | ((pl.col("kind") == "unknown") & pl.col("process").is_in(whole))
    blocks = allocations(run).lazy().filter(is_block)
    lifetime = pl.concat([blocks.select("address", "size_bytes", id=end) for end in ("created", "destroyed")])
    pooled = calls.filter(is_action(Action.POOL_ALLOCATE, Action.POOL_FREE)).drop("size_bytes").join(lifetime, on="id")
    pooled = pooled.with_columns(tick="id", event="id", since="id", direction=Direction.WRITE.column)
    pooled = pooled.with_columns(rows=pl.when(pl.col("size_bytes") > 0).then(1))
    return [part.with_columns(is_kernel=False, basis=Basis.CALL.column, layers=1) for part in (*sides, pooled)]


def _side(moves: pl.LazyFrame, side: str) -> pl.LazyFrame:
    rows, pitch = pl.col("rows"), pl.col(f"{side}_pitch_bytes")
    is_unbroken = (rows == 1) | (pitch == pl.col("size_bytes"))
    return moves.with_columns(
        address=side,
        size_bytes=pl.when(is_unbroken).then(rows * pl.col("size_bytes")).otherwise("size_bytes"),
        rows=pl.when(is_unbroken).then(1).when(pitch > 0).then(rows),
        stride_bytes=pitch,
    )
