"""Merges a process's profiler files with each other and with its log, so that each call and kernel has one row."""

from collections.abc import Sequence

import polars as pl

from hipscope.tracer.link.linked_tables import LinkedTables
from hipscope.tracer.link.profiled_kernels import paired_kernels
from hipscope.tracer.link.timelines import LOG_RESOLUTION_NS, TimedRecords, clock_offset, paired_calls, timeline
from hipscope.tracer.rocm.calls import Action, names_of
from hipscope.tracer.tables.events import (
    CALLS,
    COPIES,
    DEVICES,
    DISPATCHES,
    MARKERS,
    MEMORY_EVENTS,
    PROCESSES,
    PROFILES,
)
from hipscope.tracer.tables.schema import LAUNCH_SHAPE, Holds, Table
from hipscope.tracer.tables.shows import Shows, showing

_SAME_RECORD = {
    CALLS: ("name", "start_ns", "end_ns"),
    DISPATCHES: ("start_ns", "end_ns"),
    COPIES: ("start_ns", "end_ns"),
    MARKERS: ("text", "start_ns"),
    MEMORY_EVENTS: ("action", "address"),
}
_FROM_PROFILER = (
    *("kernel", "start_ns", "end_ns", "device", "queue", "stream_key", "scratch_bytes"),
    *(column.name for column in LAUNCH_SHAPE),
)
_NO_PAIRS = pl.DataFrame(schema={"kept": pl.Int64, "dropped": pl.Int64})


def link_profiles(tables: LinkedTables) -> None:
    if not tables.has(PROFILES):
        return
    profiles = tables[PROFILES].sort("first_id").collect()
    repeated = profiles.filter(pl.col("process").is_duplicated())
    logged = tables[PROCESSES].filter(pl.col("log_level").is_not_null() | showing(Shows.RECORDS)).collect()
    logged = logged.join(profiles, on="process", how="semi")
    if not repeated.is_empty():
        _merge_formats(tables, repeated)
    if not logged.is_empty():
        ranges = profiles.select("first_id", "last_id").unique().iter_rows()
        is_profiled = pl.any_horizontal(pl.col("id").is_between(first, last) for first, last in ranges)
        _merge_with_logs(tables, logged["process"].to_list(), is_profiled)
    if not (repeated.is_empty() and logged.is_empty()):
        devices = tables[DEVICES].sort("source", descending=True).group_by("process", "device")
        tables[DEVICES] = devices.agg(pl.all().drop_nulls().first())


def _merge_formats(tables: LinkedTables, profiles: pl.DataFrame) -> None:
    """One run saved in several formats. Rows are kept from the file that says most of the calls."""
    files = profiles.lazy().select("process", "first_id")

    def by_file(table: Table, *columns: str) -> pl.LazyFrame:
        rows = tables[table].select("id", "process", *columns).sort("id")
        placed = rows.join_asof(files, left_on="id", right_on="first_id", by="process", check_sortedness=False)
        return placed.drop_nulls("first_id")

    richness = by_file(CALLS, "args").group_by("first_id").agg(said=pl.len() + pl.col("args").count()).collect()
    for table, same in _SAME_RECORD.items():
        if not tables.has(table):
            continue
        key = ["process", *same]
        pairs = (
            by_file(table, *same)
            .drop_nulls(same[-1])
            .with_columns(nth=pl.int_range(pl.len()).over(*key, "first_id", order_by="id"))
            .join(richness.lazy(), on="first_id", how="left")
            .select(
                dropped="id",
                kept=pl.col("id").sort_by(-pl.col("said").cast(pl.Int64).fill_null(0), "id").first().over(*key, "nth"),
            )
            .filter(pl.col("kept") != pl.col("dropped"))
            .collect()
        )
        values = [column.name for column in table.columns if not column.derived and column.name not in ("id", "line")]
        _absorb(tables, table, pairs, values)


def _merge_with_logs(tables: LinkedTables, processes: Sequence[int], is_profiled: pl.Expr) -> None:
    calls, kernels = [_NO_PAIRS], [_NO_PAIRS]
    offsets: dict[int, int] = {}
    logs: dict[int, TimedRecords] = {}
    for process in processes:
        own = pl.col("process") == process
        log, profile = (timeline(tables.__getitem__, own & side) for side in (~is_profiled, is_profiled))
        if log.is_empty or (offset_ns := clock_offset(log, profile)) is None:
            continue
        offsets[process] = offset_ns
        calls.append(paired_calls(log, profile, offset_ns))
        kernels.append(paired_kernels(log, profile, calls[-1], offset_ns))
        if not log.calls.is_empty():
            logs[process] = log
    if any(offsets.values()):
        shift = pl.when(is_profiled).then(pl.col("process").replace_strict(offsets, default=0)).otherwise(0)
        for table in (CALLS, DISPATCHES, COPIES, MARKERS):
            tables[table] = tables[table].with_columns(pl.col("start_ns", "end_ns") + shift)
    _absorb(tables, CALLS, pl.concat(calls), ())
    _absorb(tables, DISPATCHES, pl.concat(kernels), _FROM_PROFILER)
    if logs:
        _leave_order_to_logs(tables, is_profiled & pl.col("process").is_in(list(logs)))
        if tables.has(COPIES):
            _place_copies(tables, logs, is_profiled)


def _absorb(tables: LinkedTables, table: Table, pairs: pl.DataFrame, columns: Sequence[str]) -> None:
    """Removes the `dropped` rows, whose `columns` fill in what the `kept` rows lack."""
    if pairs.is_empty():
        return
    rows = tables[table]
    merged = rows.join(pairs.lazy(), left_on="id", right_on="dropped", how="anti")
    if columns:
        given = rows.join(pairs.lazy(), left_on="id", right_on="dropped").group_by("kept")
        given_rows = given.agg(pl.col(columns).drop_nulls().first()).collect().lazy()
        merged = merged.join(given_rows, left_on="id", right_on="kept", how="left", suffix="_given")
        merged = merged.with_columns(pl.coalesce(name, f"{name}_given") for name in columns)
    tables[table] = merged
    if table is CALLS:
        for owned, column in ((CALLS, "parent"), (DISPATCHES, "call"), (COPIES, "call"), (MEMORY_EVENTS, "call")):
            if tables.has(owned):
                moved = tables[owned].join(pairs.lazy(), left_on=column, right_on="dropped", how="left")
                tables[owned] = moved.with_columns(pl.coalesce("kept", column).alias(column))


def _leave_order_to_logs(tables: LinkedTables, is_extra: pl.Expr) -> None:
    """What only the profiler saw has no place among the log's ids. The models must not order by it."""
    handles = [column.name for column in CALLS.columns if column.holds is Holds.ADDRESS and column.internal]
    tables[CALLS] = tables[CALLS].with_columns(pl.when(~is_extra).then(name).alias(name) for name in handles)
    if tables.has(MEMORY_EVENTS):
        tables[MEMORY_EVENTS] = tables[MEMORY_EVENTS].filter(~is_extra)


def _place_copies(tables: LinkedTables, logs: dict[int, TimedRecords], is_profiled: pl.Expr) -> None:
    """Without traced calls, a copy is known to be a logged call's only if it ran during that call.

    The log has the other copies of its time too, so their records are left out and not counted twice.
    """
    copying = pl.col("name").is_in(names_of(Action.COPY))
    spans = pl.concat(
        log.calls.filter(copying).select(
            process=pl.lit(process, pl.Int64), within="id", since="start_ns", until="end_ns", log_end=log.span.last_ns
        )
        for process, log in logs.items()
    )
    is_loose = is_profiled & pl.col("call").is_null() & (pl.col("start_ns") <= pl.col("log_end")).fill_null(False)
    ran_inside = (pl.col("end_ns") <= pl.col("until") + LOG_RESOLUTION_NS).fill_null(False)
    tables[COPIES] = (
        tables[COPIES]
        .sort("start_ns")
        .join_asof(
            spans.sort("since").lazy(), left_on="start_ns", right_on="since", by="process", check_sortedness=False
        )
        .filter(~is_loose | ran_inside)
        .with_columns(call=pl.when(is_loose).then("within").otherwise("call"))
    )
