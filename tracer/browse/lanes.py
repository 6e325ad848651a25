"""The shown events on lanes, along issue order or time, indexed so that any window of them costs the same to draw."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import polars as pl

from tracer.browse.events import Event, Kind, Subset
from tracer.browse.integers import integers
from tracer.model.ordering import ordering
from tracer.model.processes import processes
from tracer.model.waits import HOST
from tracer.run import Run

_KEY = ["process", "role", "key"]


class Role(IntEnum):
    MARKERS = 0
    THREAD = 1
    STREAM = 2
    QUEUE = 3
    """Work whose stream the source does not give."""


@dataclass(frozen=True)
class Lane:
    """Its events, by start."""

    process: int
    role: Role
    key: int | None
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


class Spot(NamedTuple):
    lane: int
    index: int  # type: ignore[assignment]


class WaitLink(NamedTuple):
    """From the end of the work waited for, to what waits."""

    to_at: int
    to_lane: int
    from_at: int
    from_lane: int


class Lanes:
    def __init__(self, run: Run, shown: Subset, *, timed: bool) -> None:
        self.timed, self.events = timed, shown.events
        placed = _placed(shown, timed=timed)
        self.untimed = placed["start"].null_count()
        """Events that are left out because the source gives no time for them."""
        placed = placed.drop_nulls("start") if self.untimed else placed
        self.end: int = placed["end"].max() or 1  # type: ignore[assignment]
        self.start: int = placed["start"].min() or 0  # type: ignore[assignment]
        self._ids, self._starts = integers(placed["id"]), integers(placed["start"])
        groups = placed.partition_by(_KEY, as_dict=True)
        keys = sorted(groups, key=lambda key: (key[0], key[1], key[2] or 0))
        self._numbers = {key: number for number, key in enumerate(keys)}
        finished = {} if timed else _finished(run, placed)
        self.lanes = [_lane(key, groups[key], finished.get(key), self.end) for key in keys]
        self._links = _links(run, placed, self._numbers)
        self._link_places = integers(self._links["to_at"])

    def spot(self, event: Event | None) -> Spot | None:
        row = bisect_left(self._ids, event.id) if event else len(self._ids)
        if event is None or row == len(self._ids) or self._ids[row] != event.id:
            return None
        number = self._numbers[_key_of(event)]
        lane = self.lanes[number]
        first = bisect_left(lane.starts, self._starts[row])
        return Spot(number, next(index for index in range(first, len(lane.ids)) if lane.ids[index] == event.id))

    def nearest_event(self, event: int) -> int:
        return self._ids[min(bisect_left(self._ids, event), len(self._ids) - 1)]

    def count_links(self, start: float, end: float) -> int:
        return bisect_right(self._link_places, end) - bisect_left(self._link_places, start)

    def links(self, start: float, end: float) -> Iterator[WaitLink]:
        rows = self._links.slice(bisect_left(self._link_places, start), self.count_links(start, end))
        return map(WaitLink._make, rows.iter_rows())


def _key_of(event: Event) -> tuple[int, int, int | None]:
    if event.kind in (Kind.KERNEL, Kind.COPY):
        return (
            (event.process, Role.QUEUE, event.queue)
            if event.stream is None
            else (event.process, Role.STREAM, event.stream)
        )
    return event.process, Role.MARKERS if event.kind == Kind.MARKER else Role.THREAD, event.thread


def _placed(shown: Subset, *, timed: bool) -> pl.DataFrame:
    """`id`, `tick`, the lane's key as `_key_of` gives it, `start` and `end`, by id."""
    kind, has_stream = pl.col("kind"), pl.col("stream").is_not_null()
    is_work = kind.is_in([Kind.KERNEL, Kind.COPY])
    role = pl.when(is_work & has_stream).then(int(Role.STREAM)).when(is_work).then(int(Role.QUEUE))
    start = pl.int_range(pl.len()).over("process")
    length = pl.lit(1)
    if timed:
        # Among GPU times, the moment that work was issued would pass for the moment that it ran.
        start = (
            pl.when(is_work).then("gpu_ns").otherwise("host_ns") if shown.events.has_gpu_times else pl.col("host_ns")
        )
        start, length = start - shown.events.first_ns, pl.col("duration_ns").fill_null(0).clip(1)
    return (
        shown.events.frame.lazy()
        .filter(pl.lit(shown.mask), is_work | kind.is_in([Kind.CALL, Kind.MARKER]))
        .select(
            "id",
            pl.col("process").cast(pl.Int64),
            tick=pl.coalesce("call", "id"),
            role=role.when(kind == Kind.MARKER).then(int(Role.MARKERS)).otherwise(int(Role.THREAD)),
            key=pl.when(is_work).then(pl.coalesce("stream", "queue")).otherwise("thread"),
            start=start,
            length=length,
        )
        .with_columns(end=pl.col("start") + pl.col("length"))
        .drop("length")
        .collect()
    )


def _lane(key: tuple[int, ...], rows: pl.DataFrame, finished: pl.DataFrame | None, end: int) -> Lane:
    rows = rows.sort("start", maintain_order=True)
    done: Sequence[int] = ()
    if finished is not None:
        places = pl.concat([finished["place"], pl.Series([end], dtype=pl.Int64)])
        done = integers(places.gather(finished["upto"].search_sorted(rows["tick"])))
    columns = rows["id"], rows["start"], rows["end"], rows["end"].cum_max(), (rows["end"] - rows["start"]).cum_sum()
    ids, starts, ends, reach, busy = map(integers, columns)
    return Lane(key[0], Role(key[1]), key[2], ids, starts, ends, reach, busy, done)


def _finished(run: Run, placed: pl.DataFrame) -> dict[tuple[int, ...], pl.DataFrame]:
    """For each stream whose waits are logged: `upto`, and the `place` at which the host had seen that finish."""
    found: dict[tuple[int, ...], pl.DataFrame] = {}
    for (process,), own in placed.select("process", "id", "role", "key").partition_by("process", as_dict=True).items():
        if process in processes(run) and processes(run)[process].logs_calls:
            steps = ordering(run, process).finished
            steps = steps.with_columns(place=own["id"].search_sorted(steps["at"]).cast(pl.Int64))
            by_stream = defaultdict(steps.clear, steps.partition_by("stream", as_dict=True))
            for stream in own.filter(role=int(Role.STREAM))["key"].unique():
                found[process, Role.STREAM, stream] = by_stream[stream,]
    return found


def _links(run: Run, placed: pl.DataFrame, numbers: dict[tuple[int, ...], int]) -> pl.DataFrame:
    own = [ordering(run, n).waits.with_columns(process=pl.lit(n, pl.Int64)) for n in {key[0] for key in numbers}]
    if not any(map(len, own)):
        return pl.DataFrame(schema=dict.fromkeys(WaitLink._fields, pl.Int64))
    waits = pl.concat(own).lazy().filter(pl.col("cause") != "assumed")
    schema = {name: placed.schema[name] for name in _KEY} | {"lane": pl.Int64()}
    lanes = pl.LazyFrame([(*key, number) for key, number in numbers.items()], schema, orient="row")
    work = placed.lazy().filter(role=int(Role.STREAM)).join(lanes, on=_KEY).sort("tick", "id")
    ends = work.select("process", waited="key", upto="tick", from_at=pl.col("end") - 1, from_lane="lane")
    waits = waits.sort("upto").join_asof(ends, on="upto", by=["process", "waited"], check_sortedness=False)
    starts = work.select("process", waiter="key", at="tick", to_at="start", to_lane="lane")
    of_streams = waits.sort("at").join_asof(
        starts, on="at", by=["process", "waiter"], strategy="forward", check_sortedness=False
    )
    calls = placed.lazy().join(waits.filter(waiter=HOST), left_on="id", right_on="call")
    of_host = calls.join(lanes, on=_KEY, nulls_equal=True).with_columns(to_at=pl.col("end") - 1, to_lane="lane")
    links = pl.concat([part.select(WaitLink._fields) for part in (of_streams, of_host)]).drop_nulls()
    latest = links.group_by("to_at", "to_lane", "from_lane").agg(pl.col("from_at").max())
    return latest.select(WaitLink._fields).sort(WaitLink._fields).collect()
