"""Merges the tables of a run into one list of events."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import chain

import polars as pl

from hipscope.tracer.base.frames import collect_sorted, lean, looked_up
from hipscope.tracer.browse.events import Event, EventKind, EventList
from hipscope.tracer.browse.uses import named_touches
from hipscope.tracer.condensing import Stretch
from hipscope.tracer.model.calls.operations import operations
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.query import catalog
from hipscope.tracer.tables.events import CALLS, GRAPH_NODES, MEMORY_EVENTS
from hipscope.tracer.tables.host import TOUCHES
from hipscope.tracer.tables.schema import BLOCK, GROUPS

# Calls that only ask or register. A library makes dozens of them for each launch.
_ROUTINE_CALLS = (
    r"^__hip|^hip(?:GetDevice|DeviceGet|GetLastError|PeekAtLastError|GetError|Ctx|DevicePrimaryCtx|PointerGet"
    r"|StreamIsCapturing|StreamGet|RuntimeGetVersion|DriverGetVersion|FuncGetAttribute|KernelNameRef|GetProcAddress"
    r"|ThreadExchangeStreamCaptureMode|\w*Occupancy|SetDevice$)"
)
_FAILURE = r"(?i)error|invalid|fail"
_CHATTY_LEVEL = 3
_DURATION = pl.col("end_ns") - pl.col("start_ns")
_SCHEMA: dict[str, pl.DataType] = {
    **dict.fromkeys(Event._fields, pl.Int64()),
    **dict.fromkeys(("process", "stream", "graph", "handle", "stack", "source", *BLOCK), pl.Int32()),
    **dict.fromkeys(GROUPS, pl.UInt32()),
    **dict.fromkeys(("name", "status", "site", "operator"), pl.Categorical()),
    **dict.fromkeys(("failed", "routine"), pl.Boolean()),
    "kind": pl.Enum([kind.value for kind in EventKind]),
    "text": pl.Categorical(pl.Categories("texts of events")),
}


@per_run
def event_list(run: Run) -> EventList:
    parts = [_calls(run), _kernels(run), _timed_copies(run), _markers(run), _messages(run), *_rarer_kinds(run)]
    return EventList(collect_sorted(pl.concat([_shaped(part) for part in parts]), "id"))


def spliced(older: EventList, recent: EventList, stretches: Iterable[Stretch]) -> EventList:
    """Of each stretch, the older list's events up to the seam and then the recent one's."""

    def between(events: EventList, start: int, stop: int) -> pl.DataFrame:
        return events.frame[bisect_left(events.ids, start) : bisect_left(events.ids, stop)]

    pairs = ((between(older, one.start, one.seam), between(recent, one.seam, one.stop)) for one in stretches)
    return EventList(pl.concat(chain.from_iterable(pairs)))


def _shaped(rows: pl.LazyFrame) -> pl.LazyFrame:
    present = rows.collect_schema()
    defaults = {"failed": False, "routine": False, "process": 0, "source": 0, "name": "(unnamed)"}
    columns = {name: pl.col(name) if name in present else pl.lit(None) for name in _SCHEMA}
    columns |= {name: columns[name].fill_null(value) for name, value in defaults.items()}
    return rows.select(columns[name].cast(dtype, strict=False).alias(name) for name, dtype in _SCHEMA.items())


def _table(run: Run, name: str) -> pl.LazyFrame:
    return catalog.table(run, name, internal=True)


def _calls(run: Run) -> pl.LazyFrame:
    """A copy that is known only from its call is that call."""
    copies = _table(run, "copies").filter(pl.col("id") == pl.col("call")).select("id").collect()["id"]
    is_copy = pl.col("id").is_in(copies.implode())
    kind = pl.when(is_copy).then(_kind(EventKind.COPY)).otherwise(_kind(EventKind.CALL))
    described = run.recorded(CALLS).with_columns(
        kind=kind, text="args", call=pl.when(is_copy).then("id"), host_ns="start_ns", duration_ns=_DURATION
    )
    rows = lean(_shaped(described).collect())
    names, statuses = (rows[name].unique().drop_nulls().cast(pl.String) for name in ("name", "status"))
    failures = statuses.filter(statuses.str.contains(_FAILURE) & ~statuses.str.contains("NotReady", literal=True))
    failed = pl.col("status").is_in(failures.to_list()).fill_null(False)
    return rows.with_columns(
        *looked_up(rows["id"], operations(run).select("id", pl.col("stream").cast(pl.Int32)), "id"),
        *looked_up(rows["id"], _handles_of_calls(run), "id"),
        failed=failed,
        routine=pl.col("name").is_in(names.filter(names.str.contains(_ROUTINE_CALLS)).to_list()) & ~failed,
    ).lazy()


def _kind(kind: EventKind) -> pl.Expr:
    return pl.lit(kind.value, _SCHEMA["kind"])


def _handles_of_calls(run: Run) -> pl.DataFrame:
    named = _table(run, "handles").drop_nulls("address").select("process", "handle", "created", "address").collect()
    since = named.lazy().select("process", "handle", handle_address="address", id=pl.col("created").fill_null(0))
    calls = run.recorded(CALLS).select("id", "process", "handle_address").drop_nulls().sort("id")
    found = calls.join_asof(since.sort("id"), on="id", by=["process", "handle_address"], check_sortedness=False)
    return found.select("id", pl.col("handle").cast(pl.Int32)).collect()


def _kernels(run: Run) -> pl.LazyFrame:
    return _table(run, "dispatches").with_columns(
        kind=pl.lit(EventKind.KERNEL.value),
        name="kernel",
        host_ns="issued_ns",
        gpu_ns="start_ns",
        duration_ns=_DURATION,
    )


def _timed_copies(run: Run) -> pl.LazyFrame:
    direction = pl.col("direction")
    return (
        _table(run, "copies")
        .filter(pl.col("id").ne_missing(pl.col("call")))
        .with_columns(
            kind=pl.lit(EventKind.COPY.value),
            name=pl.when(direction == "fill").then(direction).otherwise(("copy " + direction).fill_null("copy")),
            gpu_ns="start_ns",
            duration_ns=_DURATION,
        )
    )


def _markers(run: Run) -> pl.LazyFrame:
    rows = _table(run, "markers").rename({"text": "name"})
    return rows.with_columns(kind=pl.lit(EventKind.MARKER.value), host_ns="start_ns", duration_ns=_DURATION)


def _messages(run: Run) -> pl.LazyFrame:
    origin = pl.col("origin")
    return _table(run, "messages").with_columns(
        kind=pl.lit(EventKind.MESSAGE.value),
        name=pl.when(origin == "unknown").then(pl.lit("output")).otherwise(origin),
        routine=pl.col("level") >= _CHATTY_LEVEL,
        host_ns="time_ns",
    )


def _rarer_kinds(run: Run) -> list[pl.LazyFrame]:
    nodes = run.recorded(GRAPH_NODES).with_columns(
        kind=pl.lit(EventKind.NODE.value), name="kernel", text="role", launch="id"
    )
    is_note = ~pl.col("action").is_in(["allocate", "free"])
    memory = run.recorded(MEMORY_EVENTS).with_columns(
        kind=pl.lit(EventKind.MEMORY.value),
        name=pl.concat_str(pl.col("allocator").replace("", "block"), "action", separator=" ", ignore_nulls=True),
        text=pl.when(is_note).then("text"),
        routine=is_note,
    )
    touches = named_touches(run.recorded(TOUCHES)).drop("call", "size_bytes")
    return [nodes, memory, touches.with_columns(kind=pl.lit(EventKind.MEMORY.value))]
