"""Every event of a run in one list, in the order of ids, from which any row can be had at once."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import polars as pl

from hipscope.tracer.browse.integers import integers
from hipscope.tracer.rocm.kernel_labels import kernel_labels

_LINE_BITS = 36
"""A place in the input is one sortable number: the source above these bits, and the line in them."""
_NEARBY_ROWS = 1000
_MOST_LAUNCHED = 4


class EventKind(StrEnum):
    CALL = "call"
    KERNEL = "kernel"
    COPY = "copy"
    NODE = "node"
    """A kernel that is put in a graph, and does not run yet."""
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
    """Hidden unless asked for: a call that only asks or registers, or the runtime's chatter."""
    thread: int | None
    stream: int | None
    queue: int | None
    call: int | None
    """The call that issued it."""
    parent: int | None
    """The library call that a call was made inside."""
    launch: int | None
    """What its rows of `kernel_args` are filed under."""
    graph: int | None
    handle: int | None
    """The library handle that a call names."""
    site: str | None
    stack: int | None
    operator: str | None
    """The one that XLA compiled a kernel from. Others are in the stack."""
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
        """The event's place in its stream's order."""
        return self.call or self.id


class EventList:
    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame
        """The columns of `Event`."""
        self.ids = integers(frame["id"])
        names = frame.lazy().select("kind", "name").unique().collect().cast(pl.String)
        self.names = names["name"].unique()
        self.labels = kernel_labels(names.filter(pl.col("kind").is_in([EventKind.KERNEL, EventKind.NODE]))["name"])
        self.has_gpu_times = frame.select(pl.col("gpu_ns").count()).item() > 0
        times = frame.select(pl.min_horizontal(pl.col("host_ns").min(), pl.col("gpu_ns").min()))
        self.first_ns: int = times.item() or 0
        place = pl.col("source").cast(pl.Int64) * (1 << _LINE_BITS) + pl.col("line")
        places = frame.select("id", "routine", place=place)
        if places["place"].has_nulls() or not places["place"].is_sorted():
            places = places.drop_nulls("place").sort("place", maintain_order=True)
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
        call = event if event.call == event.id or event.kind == EventKind.CALL else self.get(event.call)
        return self.get(call.parent) if call else None

    def launched_by(self, call: Event) -> list[Event]:
        """The first few kernels of a launch call. In a log they follow it closely, so nothing else is looked at."""
        if call.kind != EventKind.CALL or "Launch" not in call.name:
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


class FilteredEvents:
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

    def __contains__(self, event: int) -> bool:
        return len(self) > 0 and self.id_at(self.position(event)) == event

    def id_at(self, position: int) -> int:
        return self.events.ids[self.rows[position]]

    def position(self, event: int) -> int:
        """Where the event is, or else the nearest one after it."""
        return max(min(bisect_left(self.rows, bisect_left(self.events.ids, event)), len(self) - 1), 0)

    def next_match(self, wanted: pl.Expr, after: int, *, backwards: bool = False) -> int | None:
        """The id of the next event that is `wanted`, going round at the end."""
        ids = self.events.frame["id"].filter(self.mask & FilteredEvents(self.events, wanted).mask)
        if ids.is_empty():
            return None
        found = integers(ids)
        return found[bisect_left(found, after) - 1 if backwards else bisect_right(found, after) % len(found)]
