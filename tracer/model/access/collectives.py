"""The bytes that each recorded call to RCCL reads and writes, and the kernel that does it."""

from collections.abc import Iterator

import polars as pl

from hipscope.tracer.model.access.terms import Direction
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.objects.collectives import collectives
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.objects.kernels import is_origin, kernels
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import PER_THREAD_STREAM, Action
from hipscope.tracer.rocm.collectives import GROUP_EDGES, GROUP_END, IN_PROGRESS, REDUCING, TYPE_BYTES, Operation
from hipscope.tracer.rocm.kernels import Origin
from hipscope.tracer.tables.collectives import COLLECTIVES
from hipscope.tracer.tables.events import CALLS, DISPATCHES, GRAPH_NODES, KERNEL_ARGS

_SCHEMA = {
    **dict.fromkeys(("event", "collective", "address", "size_bytes"), pl.Int64),
    "name": pl.String,
    "direction": pl.Int8,
    "is_whole": pl.Boolean,
}
_OPERATION, _ONE = pl.col("operation"), pl.col("size_bytes")
_OF_ALL_RANKS = {
    "src": (Operation.REDUCE_SCATTER, Operation.ALL_TO_ALL, Operation.SCATTER),
    "dst": (Operation.ALL_GATHER, Operation.ALL_TO_ALL, Operation.GATHER),
}
_ON_ROOT_ALONE = {"src": (Operation.BROADCAST, Operation.SCATTER), "dst": (Operation.REDUCE, Operation.GATHER)}
_THREAD = ("process", "thread")
# The default streams have the same handles on every device.
_QUEUE = ("process", "stream_address", "own_device")
_OWN_DEVICE = pl.when(pl.col("stream_address") <= PER_THREAD_STREAM).then("device").otherwise(-1)


@per_run
def collective_accesses(run: Run) -> pl.DataFrame:
    """`address`, `size_bytes` and `direction`, with the `name` and id of the `collective`.

    `event` is the dispatch that does the work. `is_whole`: it uses no other bytes of the program's.
    """
    if not run.has(COLLECTIVES) or (recorded := collectives(run).drop_nulls("call")).is_empty():
        return pl.DataFrame(schema=_SCHEMA)
    calls = run.recorded(CALLS).filter(domain="rccl").sort("id").collect()
    asked = recorded.join(calls.select("id", "thread", "src", "dst", "stream_address"), on="id", maintain_order="left")
    launched = _with_launches(run, _with_senders(asked, calls))
    ranges = pl.concat(_ranges(launched.rename({"id": "collective"})))
    is_known = (pl.col("size_bytes") >= 0).fill_null(False) & ~pl.col("name").str.ends_with("WithBias")
    return ranges.with_columns(is_whole=is_known.all().over("event")).select(*_SCHEMA)


def _with_senders(asked: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """The `sender` launches a call's work: the end of its group, or else the call itself. It does so by `deadline`."""
    edges = calls.filter(pl.col("name").is_in(GROUP_EDGES)).select(
        *_THREAD, edge="id", end=pl.when(name=GROUP_END).then("id")
    )
    deadlines = calls.select(sender="id", deadline=pl.when(pl.col("status") != IN_PROGRESS).then("end_id"))
    return (
        asked.join_asof(edges, left_on="id", right_on="edge", by=_THREAD, strategy="forward", check_sortedness=False)
        .with_columns(sender=pl.coalesce("end", "id"))
        .join(deadlines, on="sender")
    )


def _with_launches(run: Run, asked: pl.DataFrame) -> pl.DataFrame:
    """One kernel does all that a group asks of a communicator, on one of the calls' streams, and the others wait."""
    doers = _doers(run)
    launches = operations(run).filter(is_action(Action.LAUNCH), pl.col("id").is_in(doers["launch"].implode()))
    return (
        asked.with_columns(own_device=_OWN_DEVICE)
        .sort("sender")
        .join_asof(
            launches.with_columns(own_device=_OWN_DEVICE).select(*_QUEUE, launch="id").sort("launch"),
            left_on="sender",
            right_on="launch",
            by=_QUEUE,
            strategy="forward",
            check_sortedness=False,
        )
        .with_columns(launch=pl.when((pl.col("launch") < pl.col("deadline")).fill_null(True)).then("launch"))
        .with_columns(pl.col("launch").min().over("sender", "handle"))
        .join(doers, on="launch")
    )


def rccl_kernels(run: Run) -> pl.Series:
    return kernels(run).filter(is_origin(Origin.COLLECTIVE))["kernel"]


def _doers(run: Run) -> pl.DataFrame:
    """Each dispatch of RCCL's, as `event`, and the `launch` that sent or captured it. A replay keeps its arguments."""
    is_rccls = pl.col("kernel").is_in(rccl_kernels(run).implode())
    ran, nodes = (run.recorded(table).filter(is_rccls).select("id", "call") for table in (DISPATCHES, GRAPH_NODES))
    direct = ran.select(event="id", launch="call").collect()
    replays = graphs(run).launches.lazy().filter("certain").select("call", "version")
    if graphs(run).launches.is_empty():
        return direct

    def keyed(rows: pl.LazyFrame, within: str) -> pl.LazyFrame:
        given = run.recorded(KERNEL_ARGS).join(rows, left_on="launch", right_on="id", how="semi")
        digests = given.group_by(id="launch").agg(digest=pl.struct("position", "value", "data").hash().bitwise_xor())
        return rows.join(digests, on="id").with_columns(nth=pl.col("id").rank().over(within, "digest"))

    captured = keyed(nodes.join(graphs(run).builders.lazy(), left_on="call", right_on="builder"), "version")
    replayed = keyed(ran.join(replays, on="call"), "call").join(captured, on=["version", "digest", "nth"])
    return pl.concat([direct, replayed.select(event="id", launch="call_right").collect()])


def _ranges(asked: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """In place, a rank's own share of what is only moved stays as it is."""
    (src, src_bytes, own_src), (dst, dst_bytes, own_dst) = _side("src"), _side("dst")
    is_kept = ((own_src == own_dst) & ~_OPERATION.is_in(REDUCING) & (src_bytes > 0) & (dst_bytes > 0)).fill_null(False)
    pieces = (
        (src, src_bytes, Direction.READ),
        (dst, pl.when(is_kept).then(own_dst - dst).otherwise(dst_bytes), Direction.WRITE),
        (own_dst + _ONE, pl.when(is_kept).then(dst + dst_bytes - own_dst - _ONE).otherwise(0), Direction.WRITE),
    )
    for address, size_bytes, direction in pieces:
        yield asked.select(
            "event", "collective", "name", address=address, size_bytes=size_bytes, direction=direction.column
        )


def _side(side: str) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    """Its address, its size, and the address of the rank's own share."""
    element_bytes = pl.col("datatype").replace_strict(TYPE_BYTES, default=None)
    pointer = pl.coalesce(side, pl.when(_OPERATION == Operation.BROADCAST).then("dst"))
    address = pointer + pl.col(f"{side}_first").fill_null(0) * element_bytes
    has_all = _OPERATION.is_in(_OF_ALL_RANKS[side])
    is_unused = pointer.is_null() | (_OPERATION.is_in(_ON_ROOT_ALONE[side]) & (pl.col("rank") != pl.col("root")))
    size_bytes = (
        pl.when(is_unused)
        .then(0)
        .when(has_all)
        .then(_ONE * pl.col("ranks"))
        .otherwise(pl.coalesce(pl.col(f"{side}_count") * element_bytes, _ONE))
    )
    return address, size_bytes, address + _ONE * pl.col("rank") * has_all
