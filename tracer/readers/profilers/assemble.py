"""Turns a `Profile` into the recorded tables: processes, devices, ids in issue order, and work tied to calls."""

import polars as pl

from hipscope.tracer.readers.profilers.arguments import with_operands
from hipscope.tracer.readers.profilers.owners import with_owners, with_parents
from hipscope.tracer.readers.profilers.profile import Profile, RecordKind
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.kernel_names import RUNTIME_KERNEL
from hipscope.tracer.rocm.name_columns import with_kernel_names
from hipscope.tracer.tables import events
from hipscope.tracer.tables.schema import BLOCK, GROUPS, Table
from hipscope.tracer.tables.shows import Shows

_TABLES = {
    RecordKind.CALLS: events.CALLS,
    RecordKind.KERNELS: events.DISPATCHES,
    RecordKind.COPIES: events.COPIES,
    RecordKind.MEMORY: events.MEMORY_EVENTS,
    RecordKind.MARKERS: events.MARKERS,
}
_ISSUED_BY = {RecordKind.KERNELS: Action.LAUNCH, RecordKind.COPIES: Action.COPY, RecordKind.MEMORY: Action.ALLOCATE}
_START, _END = pl.col("start_ns"), pl.col("end_ns")
_MOST_CLOCK_ERROR_NS = 1_000_000_000
_ENTRY, _WORK, _RETURN = range(3)  # the order of what one call does in the same nanosecond

_Records = dict[RecordKind, pl.DataFrame]


def assemble(profile: Profile) -> None:
    if not any(source.recognised for source in profile.part.sources):
        return
    records = _tied_together(profile)
    devices = _devices(profile, records)
    for kind in _ISSUED_BY:
        records[kind] = _on_devices(records[kind], devices, profile)
    first_id = profile.part.id_limit
    processes = _processes(profile, records)
    records = _numbered(records, first_id)
    pid = pl.col("pid").fill_null(processes["pid"][0] or 0)
    process = pid.replace_strict(processes["pid"].fill_null(0), processes["process"], return_dtype=pl.Int64)
    for kind, table in _TABLES.items():
        _add(profile, table, records[kind].with_columns(process=process).sort("id"))
    _add(profile, events.PROCESSES, processes)
    _add(profile, events.DEVICES, processes.select("process").join(devices, how="cross"))
    _add(profile, events.PROFILES, processes.with_columns(first_id=first_id, last_id=profile.part.id_limit - 1))


def _tied_together(profile: Profile) -> _Records:
    """Calls get a `row`, and work the `owner` that issued it. Each takes from the other what it lacks."""
    records = {kind: _with_sound_times(profile, profile.take(kind)) for kind in _TABLES}
    calls = records[RecordKind.CALLS].with_columns(row=pl.int_range(pl.len()))
    calls = with_parents(with_operands(calls, profile))
    for kind, usual in _ISSUED_BY.items():
        records[kind] = _with_facts_of_owner(with_owners(records[kind], calls, usual), calls)
    return records | {
        RecordKind.KERNELS: with_kernel_names(_with_shape_of_owner(records[RecordKind.KERNELS], calls)),
        RecordKind.COPIES: _whole_copies(records[RecordKind.COPIES], calls),
        RecordKind.CALLS: _with_memory_results(calls, records[RecordKind.MEMORY]),
    }


def _add(profile: Profile, table: Table, rows: pl.DataFrame) -> None:
    """Leaves out the columns that this profiler never fills."""
    profile.part.add(table, rows[[column.name for column in rows if column.null_count() < len(rows)]])


def _with_sound_times(profile: Profile, rows: pl.DataFrame) -> pl.DataFrame:
    if rows.is_empty():
        return rows
    is_wrong = (_END < _START) | (_START <= 0)
    if "issued_ns" in rows.columns:
        is_wrong |= pl.col("issued_ns") - _MOST_CLOCK_ERROR_NS > _START
    is_wrong = is_wrong.fill_null(False)
    for source, count in rows.filter(is_wrong).group_by("source").len().iter_rows():
        profile.part.sources[source].damage.append(
            f"The times of {count:,} of its records are impossible (zero, ending before they start, or starting "
            "before their launch) and were left out."
        )
    return rows.with_columns(pl.when(~is_wrong).then(name).alias(name) for name in ("start_ns", "end_ns"))


def _of_owners(work: pl.DataFrame, calls: pl.DataFrame, *columns: str) -> pl.DataFrame:
    return (
        work.select(row="owner")
        .join(calls.select("row", *columns), on="row", how="left", maintain_order="left")
        .drop("row")
    )


def _with_facts_of_owner(work: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    owners = _of_owners(work, calls, "pid", "thread", "start_ns")
    return work.with_columns(
        pid=owners["pid"].fill_null(work["pid"]),
        thread=work["thread"].fill_null(owners["thread"]),
        called_ns=owners["start_ns"],
    )


def _with_shape_of_owner(kernels: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """For kernels with no grid of their own, or only its product. The runtime's own run inside any call."""
    asked = _of_owners(kernels, calls, *GROUPS, *BLOCK, "shared_bytes")
    is_internal = kernels["symbol"].str.starts_with(RUNTIME_KERNEL).fill_null(False)
    takes = kernels["groups_y"].is_null() & asked["groups_y"].is_not_null() & ~is_internal
    return kernels.with_columns(column.zip_with(takes, kernels[column.name]) for column in asked)


def _whole_copies(copies: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """The runtime sends a large copy in pieces. They are one row, from the first's start to the last's end."""
    is_piece = (_of_owners(copies, calls, "action")["action"] == int(Action.COPY)) & copies["owner"].is_duplicated()
    if not is_piece.any():
        return copies
    size = pl.when(~pl.col("size_bytes").has_nulls()).then(pl.col("size_bytes").sum())
    first = pl.exclude("end_ns", "size_bytes").first()
    whole = copies.filter(is_piece).sort("start_ns").group_by("owner").agg(first, _END.max(), size)
    return pl.concat([copies.filter(~is_piece.fill_null(False)), whole.select(copies.columns)])


def _with_memory_results(calls: pl.DataFrame, memory: pl.DataFrame) -> pl.DataFrame:
    """Gives `hipMalloc` and `hipFree` their pointer from the record below them. The runtime's own come earlier."""
    if memory["owner"].is_null().all():
        return calls
    for action, step, pointer in ((Action.ALLOCATE, "allocate", "created"), (Action.FREE, "free", "dst")):
        last = memory.filter(action=step).sort("start_ns").unique("owner", keep="last")
        below = last.select(row="owner", address="address", given_bytes=pl.col("size_bytes").replace(0, None))
        fits = pl.col("action") == int(action)
        calls = calls.join(below, on="row", how="left", maintain_order="left").with_columns(
            pl.col(pointer).fill_null(pl.when(fits).then("address")),
            pl.col("size_bytes").fill_null(pl.when(fits).then("given_bytes")),
        )
        calls = calls.drop("address", "given_bytes")
    return calls


def _devices(profile: Profile, records: _Records) -> pl.DataFrame:
    """Agents count CPUs too. Where the file does not say which is which GPU, those that ran work count from 0."""
    stated = profile.take(RecordKind.DEVICES)
    used = pl.concat(
        [records[kind].select("agent", "source") for kind in (RecordKind.KERNELS, RecordKind.COPIES)]
    ).drop_nulls()
    used = used.unique("agent").sort("agent")
    if stated["agent"].has_nulls():
        return pl.concat([frame.with_row_index("device") for frame in (stated.drop("agent"), used)], how="align")
    unlisted = used.join(stated, on="agent", how="anti")
    return pl.concat([stated.unique("agent").sort("agent"), unlisted], how="diagonal").with_row_index("device")


def _on_devices(work: pl.DataFrame, devices: pl.DataFrame, profile: Profile) -> pl.DataFrame:
    numbers = devices.select("agent", "device").drop_nulls().unique("agent")
    work = work.join(numbers, on="agent", how="left", maintain_order="left")
    device, stream = pl.col("device").fill_null(0), pl.col("stream")
    if profile.numbers_hip_streams:
        null_key = pl.format(events.NULL_STREAM_KEY + "{}", device)
        key = pl.when(stream == 0).then(null_key).otherwise(stream.cast(pl.String))
    else:
        key = pl.format("{}/{}", device, stream)
    return work.with_columns(stream_key=key)


def _processes(profile: Profile, records: _Records) -> pl.DataFrame:
    """The busiest comes first, and takes the records that name no process."""
    pids = pl.concat([rows["pid"] for rows in records.values()]).drop_nulls()
    found = pids.value_counts().sort("count", "pid", descending=[True, False])["pid"]
    earlier = profile.part.scan(events.PROCESSES)
    first = 0 if earlier is None else earlier.select(pl.len()).collect().item()
    sources = [rows["source"][0] for rows in records.values() if not rows.is_empty()]
    return pl.DataFrame({"pid": found if len(found) else [profile.pid]}, {"pid": pl.Int64}).with_columns(
        process=pl.int_range(pl.len()) + first,
        rank=pl.lit(profile.rank, pl.Int64),
        hip_version=pl.lit(profile.hip_version, pl.String),
        profiled=True,
        shows=int(_shown_by(records)),
        source=min(sources, default=profile.source),
    )


def _shown_by(records: _Records) -> Shows:
    """A profiler's calls never count as `CALLS`: it may trace only some, and most formats lack operands or statuses."""
    has_calls = (records[RecordKind.CALLS]["domain"] == "hip").any()
    has_kernels = not records[RecordKind.KERNELS].is_empty()
    return (Shows.CALL_TIMES if has_calls else Shows.NOTHING) | (Shows.KERNELS if has_kernels else Shows.NOTHING)


def _numbered(records: _Records, first_id: int) -> _Records:
    """Adds `id`, and to work `call`. Work comes right after its call's entry, and a return has a place too."""
    calls = records[RecordKind.CALLS]
    moments = [calls.select(at="start_ns", owner="row", step=_ENTRY, within=pl.lit(0, pl.Int64))]
    moments.append(calls.select(at="end_ns", owner="row", step=_RETURN, within=pl.lit(0, pl.Int64)))
    for kind in _ISSUED_BY:
        work = records[kind]
        is_sequenced = not work["sequence"].has_nulls() and work["sequence"].is_unique().all()
        within = pl.col("sequence") if is_sequenced else _START
        # Work without a call or a launch time was issued no later than any work after it began.
        at = pl.coalesce("called_ns", "issued_ns", _START.cum_min(reverse=True).over(pl.lit(0), order_by=within))
        moments.append(work.select(at=at, owner="owner", step=_WORK, within=within))
    moments.append(records[RecordKind.MARKERS].select(at="start_ns", step=_WORK))
    # An empty frame must not get a row from its literals.
    sizes = [len(calls), *(len(records[kind]) for kind in _TABLES)]
    order = pl.concat([rows.head(size) for rows, size in zip(moments, sizes, strict=True)], how="diagonal")
    ranks = order.select(pl.arg_sort_by("at", "owner", "step", "within", maintain_order=True).arg_sort()).to_series()
    ids = ranks.cast(pl.Int64) + first_id
    entries, returns, *others = (ids.slice(sum(sizes[:index]), size) for index, size in enumerate(sizes))
    numbered = {
        RecordKind.CALLS: calls.with_columns(id=entries, end_id=returns, parent=entries.gather(calls["parent_row"]))
    }
    for kind, own in zip([*_ISSUED_BY, RecordKind.MARKERS], others, strict=True):
        numbered[kind] = records[kind].with_columns(id=own)
        if kind in _ISSUED_BY:
            numbered[kind] = numbered[kind].with_columns(call=entries.gather(records[kind]["owner"]))
    return numbered
