"""Adds the agent's view of kernels: what each packet held, when it ran, and what each graph node was meant to hold."""

import polars as pl

from hipscope.tracer.base.numbers import decimal, little_endian
from hipscope.tracer.link.linked_tables import LinkedTables
from hipscope.tracer.rocm.name_columns import with_kernel_names
from hipscope.tracer.tables.agent import PACKET_TIMES, PACKETS
from hipscope.tracer.tables.events import CALLS, DISPATCHES, GRAPH_NODES, KERNEL_ARGS
from hipscope.tracer.tables.schema import BLOCK, GROUPS

_NTH = pl.int_range(pl.len())


def link_intended_nodes(tables: LinkedTables, notes: pl.DataFrame) -> None:
    """While any stream captures, the agent describes every launch. One that was dispatched became no node."""
    if notes.is_empty():
        return
    shapes = tables[CALLS].select(*GROUPS, *BLOCK, "shared_bytes", call="id")
    ran = tables[DISPATCHES].select("call")
    described = notes.lazy().join(ran, on="call", how="anti").join(shapes, on="call").collect()
    nodes = with_kernel_names(described).lazy().with_columns(role=pl.lit("intended"), node_address="handle")
    tables[GRAPH_NODES] = pl.concat([tables[GRAPH_NODES], GRAPH_NODES.conform(nodes)])
    arguments = _arguments(nodes.rename({"id": "launch"}))
    tables[KERNEL_ARGS] = pl.concat([tables[KERNEL_ARGS], KERNEL_ARGS.conform(arguments)])


def link_packets(tables: LinkedTables) -> None:
    packets = _with_dispatches(tables).collect().lazy()
    seen = packets.join(tables[PACKET_TIMES].unique(["process", "number"]), on=["process", "number"], how="left")
    seen = seen.select(
        id="launch", sent_to="queue", ran_from="start_ns", ran_to="end_ns", has_args=pl.col("args").is_not_null()
    )
    tables[KERNEL_ARGS] = _with_exact_bytes(tables, packets.drop_nulls("args"))
    tables[DISPATCHES] = (
        tables[DISPATCHES]
        .join(seen, on="id", how="left")
        .with_columns(
            queue=pl.coalesce("queue", "sent_to"),
            start_ns=pl.coalesce("ran_from", "start_ns"),
            end_ns=pl.coalesce("ran_to", "end_ns"),
            exact_args="has_args",
        )
    )


def _with_dispatches(tables: LinkedTables) -> pl.LazyFrame:
    """The packets, each with the dispatch of the log that it is, as `launch`.

    Streams share hardware queues, so one thread may pass on another's packet: only the address of the arguments ties
    the two for sure. Where rocprofiler-sdk does not show that, they go by their order on the thread.
    """
    has_address = pl.col("kernarg_address").is_not_null()
    packets = tables[PACKETS]
    dispatches = tables[DISPATCHES].select("process", "thread", "call", "kernarg_address", launch="id")
    return pl.concat(
        [
            _paired(packets.filter(has_address), dispatches.drop("thread"), ["process", "kernarg_address"]),
            _paired(packets.filter(~has_address), dispatches.drop("kernarg_address"), ["process", "thread"]),
        ]
    )


def _paired(packets: pl.LazyFrame, dispatches: pl.LazyFrame, key: list[str]) -> pl.LazyFrame:
    """A packet follows its kernel's name. A graph's packets go out as one batch, so within a call nth goes with nth."""
    dispatches = dispatches.sort("launch").with_columns(pl.col("call").fill_null(pl.col("launch")))
    latest = dispatches.select(*key, "call", named="launch")
    placed = packets.sort("id").join_asof(latest, left_on="id", right_on="named", by=key, check_sortedness=False)
    numbered = [rows.with_columns(nth=_NTH.over(*key, "call")) for rows in (placed, dispatches)]
    return numbered[0].join(numbered[1], on=[*key, "call", "nth"]).select(*PACKETS.recorded_schema, "launch")


def _arguments(described: pl.LazyFrame) -> pl.LazyFrame:
    """Rows of `kernel_args` from the text in `args`."""
    text, digits = pl.col("args"), pl.col("digits")
    halves = text.str.replace("*", ":", literal=True).str.splitn(":", 2).struct.rename_fields(["offset", "digits"])
    return (
        described.filter(text != "")
        .select("launch", "process", "source", "line", "kernel", text.str.split(","))
        .with_columns(position=pl.int_ranges(text.list.len()))
        .explode("args", "position")
        .with_columns(halves.struct.unnest(), is_pointer=text.str.contains("*", literal=True))
        .with_columns(
            decimal(pl.col("offset")),
            size_bytes=(digits.str.len_bytes() // 2).cast(pl.Int64),
            value=little_endian(digits),
            data=pl.when(digits.str.len_bytes() > 16).then(digits),
        )
        .drop("args", "digits")
    )


def _with_exact_bytes(tables: LinkedTables, packets: pl.LazyFrame) -> pl.LazyFrame:
    """The log gives names and allocations, but cuts values short, and says nothing at a graph's replay."""
    logged = tables[KERNEL_ARGS]
    kernels = pl.concat([tables[table].select("kernel", launch="id") for table in (DISPATCHES, GRAPH_NODES)])
    names = logged.drop_nulls("name").join(kernels, on="launch").select("process", "kernel", "position", "name")
    ranges = logged.select("launch", "position", "object_start", "object_end", logged_line="line")
    exact = (
        _arguments(packets.join(kernels, on="launch"))
        .join(names.unique(["process", "kernel", "position"]), on=["process", "kernel", "position"], how="left")
        .join(ranges, on=["launch", "position"], how="left")
        .with_columns(line=pl.coalesce("logged_line", "line"))
    )
    return pl.concat([logged.join(packets, on="launch", how="anti"), KERNEL_ARGS.conform(exact)])
