"""Adds what the agent recorded to the calls, processes and devices of the runtime's log."""

from typing import Literal

import polars as pl

from hipscope.tracer.base.strings import map_distinct
from hipscope.tracer.link.agent_kernels import link_intended_nodes, link_packets
from hipscope.tracer.link.linked_tables import LinkedTables
from hipscope.tracer.rocm.calls import base_name
from hipscope.tracer.rocm.log_prefix import hashed_thread
from hipscope.tracer.tables.agent import CALL_NOTES, PACKETS, PROCESS_FACTS, SITES
from hipscope.tracer.tables.events import CALLS, DEVICES, MARKERS, PROCESSES

_THREAD = ["process", "thread"]
_SETTINGS = ("handle_stream", "workspace", "workspace_bytes")


def link_agent(tables: LinkedTables) -> None:
    if tables.has(PROCESS_FACTS):
        _link_processes(tables)
    if tables.has(CALL_NOTES):
        _hash_threads(tables)
        notes = _with_calls(tables)
        _link_calls(tables, notes)
        link_intended_nodes(tables, notes.filter(kind="node"))
    if tables.has(PACKETS):
        link_packets(tables)


def _link_processes(tables: LinkedTables) -> None:
    """A process has one row in each table, however many sources describe it or its devices."""
    for table, rows, key in (
        (PROCESSES, pl.concat([tables[PROCESSES], tables[PROCESS_FACTS]]), ["process"]),
        (DEVICES, tables[DEVICES].sort("source", "line"), ["process", "device"]),
    ):
        known = rows.collect().group_by(key, maintain_order=True).agg(pl.all().drop_nulls().first())
        tables[table] = known.sort(key).lazy()


def _hash_threads(tables: LinkedTables) -> None:
    """From ROCm 7.13 the log gives a hash for a thread. The agent's ids are made to agree with it."""
    logged = tables[CALLS].filter(domain="hip").select(_THREAD).unique().collect()
    own = tables[CALL_NOTES].select(_THREAD).drop_nulls().unique().collect().join(logged, on=_THREAD, how="anti")
    hashed = own.with_columns(hashed=map_distinct(own["thread"], hashed_thread, pl.Int64))
    hashed = hashed.join(logged, left_on=["process", "hashed"], right_on=_THREAD, how="semi")
    for table in () if hashed.is_empty() else (CALLS, CALL_NOTES, PACKETS, MARKERS):
        rows = tables[table].join(hashed.lazy(), on=_THREAD, how="left")
        tables[table] = rows.with_columns(thread=pl.coalesce("hashed", "thread"))


def _with_calls(tables: LinkedTables) -> pl.DataFrame:
    """The notes, each with the `call` that it is about. A note whose call the runtime did not log is dropped."""
    notes = tables[CALL_NOTES].with_columns(base_name(pl.col("name"))).sort("id").collect()
    calls = tables[CALLS].filter(domain="hip").select(*_THREAD, base_name(pl.col("name")), call="id").sort("call")
    key = [*_THREAD, "name"]

    def nearest(kinds: list[str], strategy: Literal["forward", "backward"]) -> pl.LazyFrame:
        chosen = notes.lazy().filter(pl.col("kind").is_in(kinds))
        matched = chosen.join_asof(
            calls, left_on="id", right_on="call", by=key, strategy=strategy, check_sortedness=False
        )
        keep = pl.col("id").max() if strategy == "forward" else pl.col("id").min()
        return matched.drop_nulls("call").filter(pl.col("id") == keep.over("call", "kind"))

    own = notes.lazy().filter(kind="enter").with_columns(call="id")
    return pl.concat([own, nearest(["call"], "forward"), nearest(["made", "node"], "backward")]).collect()


def _link_calls(tables: LinkedTables, notes: pl.DataFrame) -> None:
    places = tables[SITES].unique(["process", "at"])
    made = notes.lazy().filter(kind="made").select(id="call", made="handle")
    library_calls = tables[CALLS].join(notes.lazy().filter(kind="enter"), on="id", how="semi").collect()
    sites = notes.lazy().join(places, on=["process", "at"]).select(id="call", own_site="site")
    sites = pl.concat([sites, library_calls.lazy().select("id", own_site="site").drop_nulls()])
    added = (
        tables[CALLS]
        .filter(pl.col("stack").is_null() | (pl.col("domain") != "hip"))  # a record has all this already
        .select("id", *_THREAD)
        .sort("id")
        .join_asof(_innermost(library_calls), left_on="id", right_on="after", by=_THREAD, check_sortedness=False)
        .join(sites, on="id", how="left")
        .join(sites.rename({"id": "inside", "own_site": "outer_site"}), on="inside", how="left")
        .join(made, on="id", how="left")
        .join(_handle_settings(library_calls), on="id", how="left")
        .select("id", "inside", "made", *_SETTINGS, found_site=pl.coalesce("own_site", "outer_site"))
        .collect()
    )
    tables[CALLS] = (
        tables[CALLS]
        .join(added.lazy(), on="id", how="left")
        .with_columns(
            parent=pl.coalesce("parent", "inside"),
            site=pl.coalesce("site", "found_site"),
            created=pl.coalesce("made", "created"),
            stream_address=pl.coalesce("stream_address", "handle_stream"),
            dst=pl.coalesce("dst", "workspace"),
            size_bytes=pl.coalesce("size_bytes", "workspace_bytes"),
        )
    )


def _innermost(library_calls: pl.DataFrame) -> pl.LazyFrame:
    """From the event `after` on, the thread is `inside` that library call, or in none."""
    entered = library_calls.select(*_THREAD, after=pl.col("id") + 1, inside="id")
    left = library_calls.drop_nulls("end_id").select(*_THREAD, after=pl.col("end_id") + 1, inside="parent")
    return pl.concat([entered, left]).sort("after").lazy()


def _handle_settings(library_calls: pl.DataFrame) -> pl.LazyFrame:
    """The stream, and the workspace of the user's own, that each rocBLAS or rocSOLVER routine ran with."""
    name = pl.col("name")

    def latest(column: str, setter: str, *resetters: str) -> pl.Expr:
        value = pl.when(name.is_in(["rocblas_create_handle", *resetters])).then(0).when(name == setter).then(column)
        return value.forward_fill().over("process", "handle_address")

    workspace = ("rocblas_set_workspace", "rocblas_set_device_memory_size")
    is_setter = name.str.contains("^rocblas_(?:create|destroy|set)_")
    return (
        library_calls.lazy()
        .filter(pl.col("domain") != "hipblaslt", ~is_setter | (pl.col("status") == "rocblas_status_success"))
        .sort("id")
        .with_columns(
            handle_stream=latest("stream_address", "rocblas_set_stream"),
            workspace=latest("dst", *workspace).replace(0, None),
            workspace_bytes=latest("size_bytes", *workspace).replace(0, None),
        )
        .filter(~is_setter)
        .select("id", *_SETTINGS)
    )
