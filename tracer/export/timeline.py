"""Lays a run out as slices on tracks: calls by host thread, GPU work by stream."""

from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum
from itertools import count

import polars as pl

from hipscope.tracer.base.strings import map_distinct
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.query import catalog
from hipscope.tracer.rocm.kernels import is_runtime_kernel
from hipscope.tracer.rocm.signatures import short_name
from hipscope.tracer.tables.schema import BLOCK, GROUPS

_NS_PER_ID = 1000
_TRACK = ["process", "on_gpu", "role", "owner", "timed"]
_LEFT_OUT = ("__hipPushCallConfiguration", "__hipPopCallConfiguration")


class TrackRole(StrEnum):
    """What a track shows."""

    CALLS = "calls"
    MARKERS = "markers"
    WORK = "work"


@dataclass(frozen=True)
class Track:
    """The columns of a slice that describe its track."""

    process: int
    on_gpu: bool
    role: TrackRole
    owner: int | None
    """A thread, or on the GPU a stream."""
    timed: bool
    """False for work that has no GPU times, and is placed by its call."""
    spill: int
    """Counts up from 0 for slices that would overlap."""


def slices(run: Run) -> pl.DataFrame:
    """One row per slice, by time: `id`, `call`, `name`, `category`, `start` and `end` in ns from 0, and `track`.

    The rest describes the slice, and has the fields of its `Track`.
    """
    calls = _calls(run)
    rows = pl.concat([calls, _markers(run), _work(run, calls)], how="diagonal").sort("id")
    rows = _with_spills(_untimed_in_turn(_with_times(rows)))
    tracks = rows.group_by(*_TRACK, "spill").agg(first=pl.col("id").min())
    by_owner = pl.when("on_gpu").then("owner").otherwise(pl.col("first").min().over("process", "owner"))
    tracks = tracks.sort("process", "on_gpu", by_owner, "role", "timed", "spill", nulls_last=True)
    tracks = tracks.drop("first").with_row_index("track", 1)
    return rows.join(tracks, on=[*_TRACK, "spill"], nulls_equal=True).sort("start", -pl.col("end"), "id")


def _calls(run: Run) -> pl.DataFrame:
    calls = catalog.table(run, "calls").filter(~pl.col("name").is_in(_LEFT_OUT))
    return calls.select(*_on_host(TrackRole.CALLS), "name", "args", "status", "site", category="domain").collect()


def _markers(run: Run) -> pl.DataFrame:
    markers = catalog.table(run, "markers")
    return markers.select(*_on_host(TrackRole.MARKERS), name="text", category=pl.lit("marker")).collect()


def _on_host(role: TrackRole) -> list[pl.Expr]:
    return [
        pl.col("id", "process", "source", "line"),
        pl.col("start_ns").alias("start"),
        pl.col("end_ns").alias("end"),
        pl.col("thread").alias("owner"),
        pl.lit(role.value).alias("role"),
        pl.lit(False).alias("on_gpu"),
        pl.lit(True).alias("timed"),
    ]


def _work(run: Run, calls: pl.DataFrame) -> pl.DataFrame:
    """Work without GPU times lies where its call does."""
    shared = ("id", "process", "call", "stream", "start_ns", "end_ns", "source", "line")
    kernels = (
        catalog.table(run, "dispatches", internal=True)
        .select(*shared, "kernel", "issued_ns", grid=_dim3(GROUPS), block=_dim3(BLOCK), category=pl.lit("kernel"))
        .collect()
    )
    copies = catalog.table(run, "copies").select(*shared, "size_bytes", "direction", category=pl.lit("copy")).collect()
    kernels, copies = _each_copy_once(kernels, copies)
    copy_name = pl.when(direction="fill").then("direction").otherwise("copy " + pl.col("direction")).fill_null("copy")
    timed = pl.col("start_ns").is_not_null() & pl.col("end_ns").is_not_null()
    named = [
        kernels.with_columns(name=map_distinct(kernels["kernel"], short_name, pl.String).fill_null("kernel")),
        copies.with_columns(name=copy_name),
    ]
    return (
        pl.concat(named, how="diagonal")
        .join(calls.select(call="id", call_start="start", call_end="end"), on="call", how="left")
        .with_columns(
            start=pl.when(timed).then("start_ns").otherwise(pl.coalesce("issued_ns", "call_start")),
            end=pl.when(timed).then("end_ns").otherwise("call_end"),
            owner="stream",
            role=pl.lit(TrackRole.WORK.value),
            on_gpu=True,
            timed=timed,
        )
        .drop("start_ns", "end_ns", "issued_ns", "call_start", "call_end", "stream", "direction")
    )


def _each_copy_once(kernels: pl.DataFrame, copies: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The runtime's kernel for a copy is that copy. Of the two, the one with times is drawn, or else the copy."""
    is_blit = is_runtime_kernel(pl.col("kernel")).fill_null(False)
    timed_blits = kernels.filter(is_blit, pl.col("start_ns").is_not_null())["call"].drop_nulls()
    copies = copies.filter(pl.col("start_ns").is_not_null() | ~pl.col("call").is_in(timed_blits.implode()))
    serves_copy = is_blit & pl.col("call").is_in(copies["call"].drop_nulls().implode()).fill_null(False)
    kernels = kernels.filter(pl.col("start_ns").is_not_null() | ~serves_copy)
    return kernels, copies


def _dim3(columns: tuple[str, ...]) -> pl.Expr:
    return pl.concat_str(columns, separator="×")


def _with_times(rows: pl.DataFrame) -> pl.DataFrame:
    """An event without a time takes its neighbour's. Without any clock, a line of the log is a microsecond."""
    known = pl.when(pl.col("start") > 0).then("start")
    origin = rows.select(known.min()).item() or 0
    start = (known.forward_fill().backward_fill().over("process") - origin).fill_null(pl.col("id") * _NS_PER_ID)
    rows = rows.with_columns(start=start, length=(pl.col("end") - known).fill_null(0).clip(0))
    # A log's clock counts microseconds. Slices that start in the same one are set a nanosecond apart, in order.
    tie = pl.int_range(pl.len()).over(*_TRACK, "start") * (pl.col("start") % 1000 == 0)
    rows = rows.with_columns(start=pl.col("start") + tie, end=pl.col("start") + pl.col("length"))
    return rows.with_columns(end=pl.max_horizontal("end", pl.col("start") + 1)).drop("length")


def _untimed_in_turn(rows: pl.DataFrame) -> pl.DataFrame:
    """A stream runs one thing at a time, so work that is placed by its call ends where the next begins."""
    rows = rows.sort("start", -pl.col("end"), "id")
    following = pl.when(~pl.col("timed")).then(pl.col("start").shift(-1).over(_TRACK))
    return rows.with_columns(end=pl.min_horizontal("end", following).clip(pl.col("start") + 1))


def _with_spills(rows: pl.DataFrame) -> pl.DataFrame:
    """Perfetto drops a slice that overlaps another without lying inside it, so that one goes on a track below."""
    overlaps = pl.col("start") < pl.col("end").cum_max().shift()
    rows = rows.with_row_index("row").with_columns(group=pl.col("row").first().over(_TRACK))
    crowded = rows.select("row", "group", "start", "end", "on_gpu").filter(overlaps.any().over("group"))
    spills = pl.zeros(rows.height, pl.Int64, eager=True)
    for track in crowded.partition_by("group"):
        spills.scatter(track["row"], _spills(track, may_nest=not track["on_gpu"][0]))
    return rows.with_columns(spill=spills).drop("row", "group")


def _spills(track: pl.DataFrame, *, may_nest: bool) -> list[int]:
    """For each slice, the first of the track's rows that has room for it."""
    open_ends_by_spill: defaultdict[int, list[int]] = defaultdict(list)
    found = []
    for start, end in track.select("start", "end").iter_rows():
        for spill in count():
            open_ends = open_ends_by_spill[spill]
            while open_ends and open_ends[-1] <= start:
                open_ends.pop()
            if not open_ends or (may_nest and end <= open_ends[-1]):
                open_ends.append(end)
                found.append(spill)
                break
    return found


def group_name(run: Run, track: Track) -> str:
    return f"{processes(run)[track.process].name}: {'GPU' if track.on_gpu else 'host'}"


def track_name(run: Run, track: Track) -> str:
    if track.on_gpu:
        name = naming.stream(run, track.process, track.owner).removeprefix("the ").removeprefix("an ")
    elif track.owner is None:
        name = "all threads"
    else:
        name = f"thread {track.owner if 0 <= track.owner < 2**32 else naming.address(track.owner)}"
    applies = {
        "markers": track.role == TrackRole.MARKERS,
        "as issued, no GPU times": not track.timed,
        "overlap": track.spill > 0,
    }
    notes = ", ".join(note for note in applies if applies[note])
    return f"{name} ({notes})" if notes else name
