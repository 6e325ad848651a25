"""Lays a run out as slices on tracks: calls by host thread, GPU work by stream."""

import polars as pl

from tracer import catalog, naming
from tracer.hip.kernel_names import RUNTIME_KERNEL
from tracer.hip.signatures import short_name
from tracer.model.processes import processes
from tracer.readers.strings import map_distinct
from tracer.run import Run
from tracer.tables.schema import BLOCK, GROUPS

_NS_PER_ID = 1000
_TRACK = ["process", "on_gpu", "role", "owner", "timed"]
_LEFT_OUT = ("__hipPushCallConfiguration", "__hipPopCallConfiguration")


def slices(run: Run) -> pl.DataFrame:
    """One row per slice, by time: `id`, `call`, `name`, `category`, `start` and `end` in ns from 0, and `track`.

    The rest describes the slice, and its track: `process`, `on_gpu`, `role`, `owner`, `timed` and `spill`.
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
    return (
        catalog.table(run, "calls")
        .filter(~pl.col("name").is_in(_LEFT_OUT))
        .select(
            *("id", "process", "name", "args", "status", "site", "source", "line"),
            start="start_ns",
            end="end_ns",
            owner="thread",
            category="domain",
            role=pl.lit("calls"),
            on_gpu=False,
            timed=True,
        )
        .collect()
    )


def _markers(run: Run) -> pl.DataFrame:
    return (
        catalog.table(run, "markers")
        .select(
            *("id", "process", "source", "line"),
            name="text",
            start="start_ns",
            end="end_ns",
            owner="thread",
            category=pl.lit("marker"),
            role=pl.lit("markers"),
            on_gpu=False,
            timed=True,
        )
        .collect()
    )


def _work(run: Run, calls: pl.DataFrame) -> pl.DataFrame:
    """Work without GPU times lies where its call does."""
    shared = ("id", "process", "call", "stream", "start_ns", "end_ns", "source", "line")
    kernels = (
        catalog.table(run, "dispatches", internal=True)
        .select(*shared, "kernel", "issued_ns", grid=_dim3(GROUPS), block=_dim3(BLOCK), category=pl.lit("kernel"))
        .collect()
    )
    copies = catalog.table(run, "copies").select(*shared, "size_bytes", "direction", category=pl.lit("copy")).collect()
    # The runtime's kernel for a copy is that copy, so one of the two is drawn: the one with times, or else the copy.
    is_blit = pl.col("kernel").str.starts_with(RUNTIME_KERNEL).fill_null(False)
    timed_blits = kernels.filter(is_blit, pl.col("start_ns").is_not_null())["call"].drop_nulls()
    copies = copies.filter(pl.col("start_ns").is_not_null() | ~pl.col("call").is_in(timed_blits.implode()))
    serves_copy = is_blit & pl.col("call").is_in(copies["call"].drop_nulls().implode()).fill_null(False)
    kernels = kernels.filter(pl.col("start_ns").is_not_null() | ~serves_copy)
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
            role=pl.lit("work"),
            on_gpu=True,
            timed=timed,
        )
        .drop("start_ns", "end_ns", "issued_ns", "call_start", "call_end", "stream", "direction")
    )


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
    stacks: list[list[int]] = []
    found = []
    for start, end in track.select("start", "end").iter_rows():
        for number, open_ends in enumerate(stacks):  # noqa: B007
            while open_ends and open_ends[-1] <= start:
                open_ends.pop()
            if not open_ends or (may_nest and end <= open_ends[-1]):
                break
        else:
            number = len(stacks)
            stacks.append([])
        stacks[number].append(end)
        found.append(number)
    return found


def process_name(run: Run, process: int, on_gpu: bool) -> str:
    return f"{processes(run)[process].name}: {'GPU' if on_gpu else 'host'}"


def track_name(run: Run, process: int, role: str, owner: int | None, timed: bool, spill: int) -> str:
    if role == "work":
        name = naming.stream(run, process, owner).removeprefix("the ").removeprefix("an ")
    elif owner is None:
        name = "all threads"
    else:
        name = f"thread {owner if 0 <= owner < 2**32 else naming.address(owner)}"
    notes = ["markers"] * (role == "markers") + ["as issued, no GPU times"] * (not timed) + ["overlap"] * bool(spill)
    return f"{name} ({', '.join(notes)})" if notes else name
