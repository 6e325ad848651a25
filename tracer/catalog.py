"""The public tables by name: what queries, exports and the Python API see."""

from collections.abc import Callable

import polars as pl

from tracer.checking import check
from tracer.errors import HipscopeError
from tracer.gemm.table import gemms
from tracer.model.graphs import graphs
from tracer.model.handles import handles
from tracer.model.memory import allocations, resolve
from tracer.model.operations import operations
from tracer.model.processes import messages, process_table
from tracer.model.work import copies, dispatches, streams
from tracer.run import Run, per_run
from tracer.tables import events, objects
from tracer.tables.gemm import GEMMS
from tracer.tables.schema import Table


def _sources(run: Run) -> pl.DataFrame:
    rows = [
        (
            number,
            source.file,
            source.format,
            source.lines and source.lines.count,
            source.unknown,
            " ".join(source.damage) or None,
        )
        for number, source in enumerate(run.sources)
    ]
    return pl.DataFrame(rows, objects.SOURCES.schema, orient="row")


def _calls(run: Run) -> pl.LazyFrame:
    streams_of_calls = operations(run).lazy().select("id", "stream")
    return run.recorded(events.CALLS).join(streams_of_calls, on="id", how="left").sort("id")


@per_run
def _kernel_args(run: Run) -> pl.DataFrame:
    rows = run.recorded(events.KERNEL_ARGS).sort("launch", "position").collect()
    could_point = pl.col("size_bytes").fill_null(8) == 8
    pointers = rows.select("process", "launch", address=pl.when(could_point).then("value"))
    return rows.with_columns(resolve(run, pointers, at="launch").select("buffer", "buffer_offset"))


def _findings(run: Run) -> pl.DataFrame:
    rows = [
        {
            **{name: getattr(finding, name) for name in ("rule", "count", "title", "explanation", "fix", "event")},
            "severity": finding.severity.value,
            "confidence": finding.confidence.value,
            "process": next(iter(finding.processes), None),
            "source": next((item.source for item in finding.evidence), None),
            "line": next((item.line for item in finding.evidence), None),
        }
        for finding in check(run).findings
    ]
    return pl.DataFrame(rows, objects.FINDINGS.schema)


_BUILDERS: dict[Table, Callable[[Run], pl.DataFrame | pl.LazyFrame]] = {
    objects.SOURCES: _sources,
    events.PROCESSES: process_table,
    events.DEVICES: lambda run: run.recorded(events.DEVICES).sort("process", "device"),
    events.CALLS: _calls,
    events.DISPATCHES: dispatches,
    events.KERNEL_ARGS: _kernel_args,
    events.COPIES: copies,
    objects.ALLOCATIONS: allocations,
    objects.STREAMS: streams,
    objects.HANDLES: handles,
    objects.GRAPHS: lambda run: graphs(run).table,
    GEMMS: gemms,
    events.MARKERS: lambda run: run.recorded(events.MARKERS).sort("id"),
    events.MESSAGES: messages,
    objects.FINDINGS: _findings,
}
TABLES = {table.name: table for table in _BUILDERS}


def table(run: Run, name: str, *, internal: bool = False) -> pl.LazyFrame:
    """The table's public columns, or with `internal` all of them. Events are in the order of their ids."""
    if name not in TABLES:
        raise HipscopeError(f"There is no table {name!r}. The tables are: {', '.join(TABLES)}.")
    declared = TABLES[name]
    rows = declared.conform(_BUILDERS[declared](run).lazy(), derived=True)
    return rows if internal else rows.select(column.name for column in declared.public_columns)
