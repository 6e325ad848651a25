"""The work that reached the GPU, placed on its streams: the `dispatches`, `copies` and `streams` tables."""

import polars as pl

from hipscope.tracer.base.frames import collect_sorted, looked_up
from hipscope.tracer.model.calls.operations import is_action, logged_streams, operations
from hipscope.tracer.model.calls.streams import StreamKind
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.objects.memory import resolve
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.tables.events import CALLS, COPIES, DISPATCHES, NULL_STREAM_KEY
from hipscope.tracer.tables.objects import STREAMS

_KEY = ["process", "stream_key"]
_SIDES = {"device": "D", "pool": "D", "pinned": "H"}
_LOGGED_DIRECTIONS = r"(Host|Device|H|D)[Tt]o(Host|Device|H|D)"


@per_run
def dispatches(run: Run) -> pl.DataFrame:
    """The `dispatches` table, by id."""
    calls = operations(run).select("guessed", call="id", call_stream="stream", call_device="device")
    shown = collect_sorted(run.recorded(DISPATCHES), "id")
    rows = shown.with_columns(looked_up(shown["call"], calls, "call")).lazy()
    rows = _with_replayed_nodes(run, _with_stream(run, rows)).with_columns(
        pl.col("device").fill_null(pl.col("call_device")),
        tick=pl.coalesce("call", "id"),
    )
    return collect_sorted(DISPATCHES.conform(rows, derived=True), "id")


def _with_replayed_nodes(run: Run, rows: pl.LazyFrame) -> pl.LazyFrame:
    """From ROCm 6.2 a replay logs no arguments. Its nth launch of a kernel is the graph's nth node with that kernel."""
    known = graphs(run)
    guessed = pl.col("guessed").fill_null(False)
    if known.launches.is_empty():
        return rows.with_columns(launch="id", given="id", guessed=guessed)
    nth = pl.int_range(pl.len())
    nodes = known.nodes.lazy().with_columns(nth=nth.over("version", "kernel"))
    return (
        rows.join(known.launches.lazy(), on="call", how="left")
        .with_columns(nth=nth.over("call", "kernel", order_by="id"))
        .join(nodes, on=["version", "kernel", "nth"], how="left")
        .with_columns(
            launch=pl.when("exact_args").then("id").otherwise(pl.coalesce("node", "id")),
            given=pl.coalesce("node", pl.when(pl.col("exact_args") & pl.col("certain")).then("version"), "id"),
            guessed=guessed | (pl.col("node").is_not_null() & ~pl.col("certain")),
        )
    )


@per_run
def copies(run: Run) -> pl.DataFrame:
    """The `copies` table, by id. A copy known from its call has the call's id."""
    calls = operations(run).filter(
        is_action(Action.COPY, Action.FILL), ~pl.col("failed"), pl.col("stream_capture").is_null()
    )
    sides = [resolve(run, calls, side)["buffer_kind"].replace_strict(_SIDES, default=None) for side in ("src", "dst")]
    # Only a copy that has a side in no known buffer needs its text.
    unclear = calls["id"].filter((calls["action"] == Action.COPY) & (sides[0].is_null() | sides[1].is_null()))
    stated = run.recorded(CALLS).filter(pl.col("id").is_in(unclear.implode()) if len(unclear) else False)
    stated = stated.select("id", stated=pl.concat_str("name", "args", ignore_nulls=True))
    stated_sides = pl.col("stated").str.extract_groups(_LOGGED_DIRECTIONS)
    src, dst = (pl.coalesce(f"side_{i}", stated_sides.struct[i].str.head(1)) for i in range(2))
    asked = (
        calls.with_columns(side_0=sides[0], side_1=sides[1])
        .lazy()
        .join(stated, on="id", how="left")
        .with_columns(
            call="id", direction=pl.when(is_action(Action.FILL)).then(pl.lit("fill")).otherwise(src + "to" + dst)
        )
    )
    asked = COPIES.conform(asked, derived=True)
    if not run.has(COPIES):
        return asked.sort("id").collect()
    streams_of_calls = operations(run).lazy().select(call="id", call_stream="stream")
    timed = _with_stream(run, run.recorded(COPIES).join(streams_of_calls, on="call", how="left"))
    timed = timed.join(asked, on="call", how="left", suffix="_asked").with_columns(
        pl.coalesce(name, f"{name}_asked") for name in ("direction", "dst", "src", "size_bytes")
    )
    untimed = asked.join(run.recorded(COPIES), on="call", how="anti")
    return pl.concat([COPIES.conform(timed, derived=True), untimed]).sort("id").collect()


def _with_stream(run: Run, rows: pl.LazyFrame) -> pl.LazyFrame:
    if _keyed_streams(run).is_empty():
        return rows.with_columns(stream="call_stream")
    keyed = _keyed_streams(run).lazy().select(*_KEY, keyed="stream")
    return rows.join(keyed, on=_KEY, how="left", maintain_order="left").with_columns(
        stream=pl.coalesce("call_stream", "keyed")
    )


@per_run
def _keyed_streams(run: Run) -> pl.DataFrame:
    """Numbers a profiler's stream ids. One that a call ties to a handle is that handle's stream, and not `new`."""
    columns = [*_KEY, "id", "call", "source", "line"]
    recorded = pl.concat(
        [run.recorded(DISPATCHES).select(*columns, "device"), run.recorded(COPIES).select(columns)], how="diagonal"
    )
    work = recorded.drop_nulls("stream_key").collect()
    if work.is_empty():
        return work.with_columns(stream=pl.lit(None, pl.Int64), new=False)
    calls = operations(run).select("stream", call="id")
    first = pl.col("id", "source", "line", "device", "stream").drop_nulls().first()
    keys = work.join(calls, on="call", how="left").sort("id").group_by(_KEY).agg(first).sort("id")
    taken = logged_streams(run).group_by("process").agg(taken=pl.col("stream").max())
    stream = pl.col("stream").fill_null(pl.when(pl.col("stream_key") == f"{NULL_STREAM_KEY}0").then(0))
    number = pl.col("taken").fill_null(0) + stream.is_null().cum_sum().over("process")
    keys = keys.join(taken, on="process", how="left", maintain_order="left").with_columns(stream.fill_null(number))
    logged = logged_streams(run).select("process", "stream", new=False)
    return keys.join(logged, on=["process", "stream"], how="left").with_columns(pl.col("new").fill_null(True))


@per_run
def streams(run: Run) -> pl.DataFrame:
    """The `streams` table."""
    is_null = pl.col("stream_key").str.starts_with(NULL_STREAM_KEY)
    kind = pl.when(is_null).then(pl.lit(StreamKind.NULL.value)).otherwise(pl.lit(StreamKind.UNKNOWN.value))
    profiled = _keyed_streams(run).filter("new").with_columns(kind=kind)
    if profiled.is_empty():
        return logged_streams(run)
    return pl.concat([logged_streams(run), STREAMS.conform(profiled.lazy()).collect()]).sort("process", "stream")
