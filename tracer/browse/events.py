"""Every event of a run in one list, in the order of ids, from which any row can be had at once."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import polars as pl

from tracer import catalog
from tracer.browse.integers import integers
from tracer.browse.labels import labels
from tracer.run import Run, per_run
from tracer.tables.events import GRAPH_NODES, MEMORY_EVENTS
from tracer.tables.schema import BLOCK, GROUPS

_LINE_BITS = 36
# Calls that only ask or register. A library makes dozens of them for each launch.
_ROUTINE_CALLS = (
    r"^__hip|^hip(?:GetDevice|DeviceGet|GetLastError|PeekAtLastError|GetError|Ctx|DevicePrimaryCtx|PointerGet"
    r"|StreamIsCapturing|StreamGet|RuntimeGetVersion|DriverGetVersion|FuncGetAttribute|KernelNameRef|GetProcAddress"
    r"|ThreadExchangeStreamCaptureMode|\w*Occupancy|SetDevice$)"
)
_FAILURE = r"(?i)error|invalid|fail"
_CHATTY_LEVEL = 3
_NEARBY_ROWS = 1000
_MOST_LAUNCHED = 4


class Kind(StrEnum):
    CALL = "call"
    KERNEL = "kernel"
    COPY = "copy"
    NODE = "node"
    MARKER = "marker"
    MEMORY = "memory"
    MESSAGE = "message"


class Event(NamedTuple):
    id: int
    process: int
    kind: str
    name: str
    text: str | None
    """A call's arguments, a copy's direction or a message."""
    status: str | None
    failed: bool
    routine: bool
    thread: int | None
    stream: int | None
    queue: int | None
    call: int | None
    """The call that issued it."""
    parent: int | None
    """The library call that a call was made inside."""
    launch: int | None
    graph: int | None
    handle: int | None
    """The library handle that a call names."""
    site: str | None
    host_ns: int | None
    duration_ns: int | None
    """On the GPU if there is a `gpu_ns`, else on the host."""
    gpu_ns: int | None
    size_bytes: int | None
    groups_x: int | None
    groups_y: int | None
    groups_z: int | None
    block_x: int | None
    block_y: int | None
    block_z: int | None
    source: int
    line: int | None

    @property
    def groups(self) -> tuple[int | None, ...]:
        return self.groups_x, self.groups_y, self.groups_z

    @property
    def block(self) -> tuple[int | None, ...]:
        return self.block_x, self.block_y, self.block_z

    @property
    def tick(self) -> int:
        """Its place in its stream's order."""
        return self.call or self.id


_SCHEMA: dict[str, pl.DataType] = {
    **dict.fromkeys(Event._fields, pl.Int64()),
    **dict.fromkeys(("process", "stream", "graph", "handle", "source", *BLOCK), pl.Int32()),
    **dict.fromkeys(GROUPS, pl.UInt32()),
    **dict.fromkeys(("name", "status", "site"), pl.Categorical()),
    **dict.fromkeys(("failed", "routine"), pl.Boolean()),
    "kind": pl.Enum([kind.value for kind in Kind]),
    "text": pl.String(),
}


class EventList:
    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame
        """The columns of `Event`."""
        self.ids = integers(frame["id"])
        names = frame.select("kind", "name").unique().cast(pl.String)
        self.names = names["name"].unique()
        self.labels = labels(names.filter(pl.col("kind").is_in([Kind.KERNEL, Kind.NODE]))["name"])
        self.has_gpu_times = frame["gpu_ns"].null_count() < len(frame)
        times = frame.select(pl.min_horizontal(pl.col("host_ns").min(), pl.col("gpu_ns").min()))
        self.first_ns: int = times.item() or 0
        place = pl.col("source").cast(pl.Int64) * (1 << _LINE_BITS) + pl.col("line")
        places = frame.select("id", "routine", place=place).drop_nulls("place").sort("place", maintain_order=True)
        self._places, self._placed_ids = integers(places["place"]), integers(places["id"])
        self._notable_places = integers(places["place"].filter(~places["routine"]))

    def __len__(self) -> int:
        return len(self.ids)

    def get(self, event: int | None) -> Event | None:
        row = bisect_left(self.ids, event or 0)
        return Event._make(self.frame.row(row)) if row < len(self) and self.ids[row] == event else None

    def at(self, rows: Sequence[int] | pl.Series) -> list[Event]:
        return [Event._make(self.frame.row(row)) for row in rows]

    def label(self, event: Event) -> str:
        return self.labels.get(event.name, event.name)

    def library_call(self, event: Event) -> Event | None:
        """The rocBLAS or other library call that the event is a part of."""
        call = event if event.call == event.id or event.kind == Kind.CALL else self.get(event.call)
        return self.get(call.parent) if call else None

    def launched_by(self, call: Event) -> list[Event]:
        """The first few kernels of a launch call. In a log they follow it closely, so nothing else is looked at."""
        if call.kind != Kind.CALL or "Launch" not in call.name:
            return []
        row = bisect_left(self.ids, call.id)
        near = self.frame["call"].slice(row, len(self) if self.has_gpu_times else _NEARBY_ROWS)
        return self.at([row + found for found in (near == call.id).arg_true().head(_MOST_LAUNCHED)])

    def counterpart(self, event: Event, process: int) -> Event | None:
        """The other process's event of the same name and turn, as ranks mostly do alike; else its last."""
        rows = (
            self.frame.lazy().select("id", "process", "name").filter(pl.col("process").is_in([event.process, process]))
        )
        alike = rows.filter(name=event.name).collect()
        turn = len(alike.filter(pl.col("id") < event.id, process=event.process))
        ids = alike.filter(process=process)["id"]
        if ids.is_empty():
            ids = rows.filter(process=process).select("id").tail(1).collect()["id"]
        return self.get(ids[min(turn, len(ids) - 1)]) if len(ids) else None

    def at_line(self, source: int, line: int) -> int | None:
        """The event of that line, or else the last one before it in the file."""
        index = bisect_right(self._places, (source << _LINE_BITS) + line) - 1
        return self._placed_ids[index] if index >= 0 and self._places[index] >> _LINE_BITS == source else None

    def notable_line(self, source: int, line: int, *, backwards: bool = False) -> int | None:
        """The nearest line after this one, or before it, that has an event which is not routine."""
        place, places = (source << _LINE_BITS) + line, self._notable_places
        index = bisect_left(places, place) - 1 if backwards else bisect_right(places, place)
        if 0 <= index < len(places) and places[index] >> _LINE_BITS == source:
            return places[index] - (source << _LINE_BITS)
        return None


class Subset:
    """The events that pass a filter. It holds their row numbers, not a copy of them."""

    def __init__(self, events: EventList, keep: pl.Expr) -> None:
        self.events = events
        self.mask = events.frame.lazy().with_columns(keep=keep.fill_null(False)).select("keep").collect().to_series()
        self.rows = integers(self.mask.arg_true())

    def __len__(self) -> int:
        return len(self.rows)

    def columns(self, *names: str) -> pl.DataFrame:
        return self.events.frame.select(names).filter(self.mask)

    def between(self, start: int, stop: int) -> list[Event]:
        return self.events.at(self.rows[start:stop])

    def id_at(self, position: int) -> int:
        return self.events.ids[self.rows[position]]

    def position(self, event: int) -> int:
        """Where the event is, or else the nearest one after it."""
        return max(min(bisect_left(self.rows, bisect_left(self.events.ids, event)), len(self) - 1), 0)

    def next_match(self, wanted: pl.Expr, after: int, *, backwards: bool = False) -> int | None:
        """The id of the next event that is `wanted`, going round at the end."""
        ids = self.events.frame["id"].filter(self.mask & Subset(self.events, wanted).mask)
        if ids.is_empty():
            return None
        found = integers(ids)
        return found[bisect_left(found, after) - 1 if backwards else bisect_right(found, after) % len(found)]


@per_run
def event_list(run: Run) -> EventList:
    parts = [_calls(run), _kernels(run), _timed_copies(run), _markers(run), _messages(run), *_rarer_kinds(run)]
    return EventList(pl.concat([_shaped(part) for part in parts]).collect().sort("id").rechunk())


def _shaped(rows: pl.LazyFrame) -> pl.LazyFrame:
    present = rows.collect_schema()
    defaults = {"failed": False, "routine": False, "process": 0, "source": 0, "name": "(unnamed)"}
    columns = {name: pl.col(name) if name in present else pl.lit(None) for name in _SCHEMA}
    columns |= {name: columns[name].fill_null(value) for name, value in defaults.items()}
    return rows.select(columns[name].cast(dtype, strict=False).alias(name) for name, dtype in _SCHEMA.items())


def _table(run: Run, name: str) -> pl.LazyFrame:
    return catalog.table(run, name, internal=True)


_DURATION = pl.col("end_ns") - pl.col("start_ns")


def _calls(run: Run) -> pl.LazyFrame:
    """A copy that is known only from its call is that call."""
    copies = _table(run, "copies").filter(pl.col("id") == pl.col("call")).select("id", is_copy=True)
    status = pl.col("status")
    failed = status.str.contains(_FAILURE) & ~status.str.contains("NotReady", literal=True)
    return (
        _with_handles(run, _table(run, "calls"))
        .join(copies, on="id", how="left")
        .with_columns(
            kind=pl.when("is_copy").then(pl.lit(Kind.COPY.value)).otherwise(pl.lit(Kind.CALL.value)),
            text="args",
            call=pl.when("is_copy").then("id"),
            failed=failed,
            routine=pl.col("name").str.contains(_ROUTINE_CALLS) & ~failed.fill_null(False),
            host_ns="start_ns",
            duration_ns=_DURATION,
        )
    )


def _with_handles(run: Run, calls: pl.LazyFrame) -> pl.LazyFrame:
    named = _table(run, "handles").drop_nulls("address").select("process", "handle", "created", "address").collect()
    if named.is_empty():
        return calls
    since = named.lazy().select("process", "handle", handle_address="address", id=pl.col("created").fill_null(0))
    return calls.join_asof(since.sort("id"), on="id", by=["process", "handle_address"], check_sortedness=False)


def _kernels(run: Run) -> pl.LazyFrame:
    return _table(run, "dispatches").with_columns(
        kind=pl.lit(Kind.KERNEL.value), name="kernel", host_ns="issued_ns", gpu_ns="start_ns", duration_ns=_DURATION
    )


def _timed_copies(run: Run) -> pl.LazyFrame:
    direction = pl.col("direction")
    return (
        _table(run, "copies")
        .filter(pl.col("id").ne_missing(pl.col("call")))
        .with_columns(
            kind=pl.lit(Kind.COPY.value),
            name=pl.when(direction == "fill").then(direction).otherwise(("copy " + direction).fill_null("copy")),
            gpu_ns="start_ns",
            duration_ns=_DURATION,
        )
    )


def _markers(run: Run) -> pl.LazyFrame:
    rows = _table(run, "markers").rename({"text": "name"})
    return rows.with_columns(kind=pl.lit(Kind.MARKER.value), host_ns="start_ns", duration_ns=_DURATION)


def _messages(run: Run) -> pl.LazyFrame:
    origin = pl.col("origin")
    return _table(run, "messages").with_columns(
        kind=pl.lit(Kind.MESSAGE.value),
        name=pl.when(origin == "unknown").then(pl.lit("output")).otherwise(origin),
        routine=pl.col("level") >= _CHATTY_LEVEL,
        host_ns="time_ns",
    )


def _rarer_kinds(run: Run) -> list[pl.LazyFrame]:
    nodes = run.recorded(GRAPH_NODES).with_columns(
        kind=pl.lit(Kind.NODE.value), name="kernel", text="role", launch="id"
    )
    return [nodes, run.recorded(MEMORY_EVENTS).with_columns(kind=pl.lit(Kind.MEMORY.value), name="action")]
