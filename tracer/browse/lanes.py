"""The shown events on lanes, along issue order or time, indexed so that any window of them costs the same to draw."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from hipscope.tracer.browse.events import Event, EventKind, FilteredEvents
from hipscope.tracer.browse.integers import integers
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.order.clocks import finished_at, ordering
from hipscope.tracer.model.order.waits import HOST, WaitCause
from hipscope.tracer.model.run import Run

_DEEPEST = 3


class LaneRole(IntEnum):
    MARKERS = 0
    THREAD = 1
    STREAM = 2
    QUEUE = 3
    """Work whose stream the source does not give."""


class _LaneKey(NamedTuple):
    """What the events of a lane have in common."""

    process: int
    role: LaneRole
    key: int | None
    depth: int


class Lane(NamedTuple):
    """The events of one thread, stream or queue, by start."""

    process: int
    role: LaneRole
    key: int | None
    """The number of its stream, queue or thread."""
    depth: int
    """How many markers its own are inside."""
    ids: Sequence[int]
    starts: Sequence[int]
    ends: Sequence[int]
    reach: Sequence[int]
    """The latest end so far, as calls and markers nest."""
    busy: Sequence[int]
    """The running sum of lengths."""
    done: Sequence[int]
    """In issue order, where the host first knew the work finished. 0 where that does not apply."""

    def covering(self, at: float) -> int | None:
        """The event that began last if it lasts till `at`, else the outermost one that does."""
        index = bisect_left(self.starts, at) - 1
        if index < 0 or self.reach[index] <= at:
            return None
        return index if self.ends[index] > at else bisect_right(self.reach, at)

    def nearest(self, at: float) -> int:
        after = min(bisect_left(self.starts, at), len(self.ids) - 1)
        before = max(after - 1, 0)
        return before if at - self.ends[before] < self.starts[after] - at else after


@dataclass(frozen=True)
class LanePosition:
    """Where an event is: the number of its lane, and its place on it."""

    lane: int
    index: int


class WaitLink(NamedTuple):
    """From the end of the work waited for, to what waits."""

    to_at: int
    to_lane: int
    from_at: int
    from_lane: int


class Lanes:
    def __init__(self, run: Run, shown: FilteredEvents, *, timed: bool) -> None:
        self.timed, self.events = timed, shown.events
        placed = _placed(shown, timed=timed)
        self.untimed = placed["start"].null_count()
        """Events that are left out because the source gives no time for them."""
        placed = placed.drop_nulls("start") if self.untimed else placed
        placed = _with_depths(placed) if timed else placed
        self.end: int = placed["end"].max() or 1  # type: ignore[assignment]
        self.start: int = placed["start"].min() or 0  # type: ignore[assignment]
        self._ids, self._starts = integers(placed["id"]), integers(placed["start"])
        # A thread's markers go just above its calls, so the two roles sort as one.
        keys = placed.select(_LaneKey._fields).unique().sort("process", pl.col("role").clip(1), "key", "role", "depth")
        keys = keys.with_columns(lane=pl.int_range(pl.len()))
        placed = placed.join(keys, on=_LaneKey._fields, nulls_equal=True, maintain_order="left")
        self._numbers = integers(placed["lane"])
        self.lanes = _lanes(keys, placed if timed else _with_done(run, placed, self.end))
        self.rows = _spaced(self.lanes)
        """The lane on each row. Above each stream is a gutter, None, for the links."""
        self.row_of = [row for row, lane in enumerate(self.rows) if lane is not None]
        self._links = _links(run, placed)
        self._link_places = integers(self._links["to_at"])

    def spot(self, event: Event | None) -> LanePosition | None:
        row = bisect_left(self._ids, event.id) if event else len(self._ids)
        if event is None or row == len(self._ids) or self._ids[row] != event.id:
            return None
        number = self._numbers[row]
        lane = self.lanes[number]
        first = bisect_left(lane.starts, self._starts[row])
        return LanePosition(number, next(index for index in range(first, len(lane.ids)) if lane.ids[index] == event.id))

    def nearest_event(self, event: int) -> int:
        return self._ids[min(bisect_left(self._ids, event), len(self._ids) - 1)]

    def count_links(self, start: float, end: float) -> int:
        return bisect_right(self._link_places, end) - bisect_left(self._link_places, start)

    def links(self, start: float, end: float) -> Iterator[WaitLink]:
        rows = self._links.slice(bisect_left(self._link_places, start), self.count_links(start, end))
        return map(WaitLink._make, rows.iter_rows())


def _spaced(lanes: Sequence[Lane]) -> list[int | None]:
    rows: list[int | None] = [0] if lanes else []
    for number, (before, lane) in enumerate(pairwise(lanes), 1):
        if LaneRole.STREAM in (lane.role, before.role) or lane.process != before.process:
            rows.append(None)
        rows.append(number)
    return rows


def _with_depths(placed: pl.DataFrame) -> pl.DataFrame:
    """A marker inside another goes on a lane below it."""
    markers = placed.filter(role=int(LaneRole.MARKERS)).sort("start", "end", descending=[False, True])
    if markers.is_empty():
        return placed
    open_before = pl.int_range(pl.len()) - pl.col("end").sort().search_sorted(pl.col("start"), side="right")
    depths = markers.select("id", nested=open_before.over("process", "key").clip(0, _DEEPEST))
    placed = placed.join(depths, on="id", how="left", maintain_order="left")
    return placed.with_columns(depth=pl.coalesce("nested", "depth")).drop("nested")


def _placed(shown: FilteredEvents, *, timed: bool) -> pl.DataFrame:
    """`id`, `tick`, the lane's key, `start` and `end`, by id."""
    kind, has_stream = pl.col("kind"), pl.col("stream").is_not_null()
    is_work = kind.is_in([EventKind.KERNEL, EventKind.COPY])
    if timed and shown.events.has_gpu_times:  # of a copy that is known only from its call, the call can be placed
        is_work &= pl.col("id").ne_missing(pl.col("call")) | pl.col("gpu_ns").is_not_null()
    role = pl.when(is_work & has_stream).then(int(LaneRole.STREAM)).when(is_work).then(int(LaneRole.QUEUE))
    # In issue order, a kernel stands under the call that launched it.
    follows_its_call = (is_work & (pl.col("call") == pl.col("id").shift())).fill_null(False)
    start = ((~follows_its_call).cast(pl.Int64).cum_sum() - 1).over("process")
    length = pl.lit(1)
    if timed:
        # Among GPU times, the moment that work was issued would pass for the moment that it ran.
        start = (
            pl.when(is_work).then("gpu_ns").otherwise("host_ns") if shown.events.has_gpu_times else pl.col("host_ns")
        )
        start, length = start - shown.events.first_ns, pl.col("duration_ns").fill_null(0).clip(1)
    return (
        shown.events.frame.lazy()
        .filter(pl.lit(shown.mask), kind.is_in([EventKind.KERNEL, EventKind.COPY, EventKind.CALL, EventKind.MARKER]))
        .select(
            "id",
            pl.col("process").cast(pl.Int64),
            tick=pl.coalesce("call", "id"),
            role=role.when(kind == EventKind.MARKER).then(int(LaneRole.MARKERS)).otherwise(int(LaneRole.THREAD)),
            key=pl.when(is_work).then(pl.coalesce("stream", "queue")).otherwise("thread"),
            depth=pl.lit(0, pl.Int8),
            start=start,
            length=length,
        )
        .with_columns(end=pl.col("start") + pl.col("length"))
        .drop("length")
        .collect()
    )


def _lanes(keys: pl.DataFrame, placed: pl.DataFrame) -> list[Lane]:
    """Each is a stretch of the same columns, since a query for each of thousands of lanes takes seconds."""
    start, end = pl.col("start"), pl.col("end")
    rows = placed.select("lane", "id", start, end, done="done" if "done" in placed else 0)
    rows = rows.sort("lane", "start", maintain_order=True)
    running = {"reach": end.cum_max().over("lane"), "busy": (end - start).cum_sum().over("lane")}
    columns = [integers(column) for column in rows.select("id", start, end, **running, done="done")]
    bounds = pairwise([0, *rows["lane"].unique_counts().cum_sum()])
    return [
        Lane(process, LaneRole(role), key, depth, *[column[first:stop] for column in columns])
        for (process, role, key, depth, _), (first, stop) in zip(keys.iter_rows(), bounds, strict=True)
    ]


def _with_done(run: Run, placed: pl.DataFrame, end: int) -> pl.DataFrame:
    """Adds `done` for streams whose waits are logged: the end of the call in which the host saw the work finish."""
    logged = [number for number, process in processes(run).items() if process.logs_calls]
    applies = (pl.col("role") == int(LaneRole.STREAM)) & pl.col("process").is_in(logged)
    seen = finished_at(run, placed.select("process", "tick", stream=pl.when(applies).then("key")))
    returned = pl.col("id").search_sorted(pl.col("finished_at")).clip(1) - 1
    place = pl.when(pl.col("finished_at").is_not_null()).then(pl.col("end").gather(returned).over("process"))
    return placed.with_columns(seen).with_columns(done=pl.when(applies).then(place.fill_null(end))).drop(seen.name)


def _links(run: Run, placed: pl.DataFrame) -> pl.DataFrame:
    own = [ordering(run, n).waits.with_columns(process=pl.lit(n, pl.Int64)) for n in placed["process"].unique()]
    if not any(map(len, own)):
        return pl.DataFrame(schema=dict.fromkeys(WaitLink._fields, pl.Int64))
    waits = pl.concat(own).lazy().filter(pl.col("cause") != WaitCause.ASSUMED.value)
    work = placed.lazy().filter(role=int(LaneRole.STREAM)).sort("tick", "id")
    ends = work.select("process", waited="key", upto="tick", from_at=pl.col("end") - 1, from_lane="lane")
    waits = waits.sort("upto").join_asof(ends, on="upto", by=["process", "waited"], check_sortedness=False)
    starts = work.select("process", waiter="key", at="tick", to_at="start", to_lane="lane")
    of_streams = waits.sort("at").join_asof(
        starts, on="at", by=["process", "waiter"], strategy="forward", check_sortedness=False
    )
    calls = placed.lazy().join(waits.filter(waiter=HOST), left_on="id", right_on="call")
    of_host = calls.with_columns(to_at=pl.col("end") - 1, to_lane="lane")
    links = pl.concat([part.select(WaitLink._fields) for part in (of_streams, of_host)]).drop_nulls()
    latest = links.group_by("to_at", "to_lane", "from_lane").agg(pl.col("from_at").max())
    return latest.select(WaitLink._fields).sort(WaitLink._fields).collect()
