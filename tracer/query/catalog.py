"""The public tables by name: what queries, exports and the Python API see."""

from collections.abc import Callable

import polars as pl

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.check.engine import check
from hipscope.tracer.check.settings import DEFAULTS, Settings
from hipscope.tracer.model.access.code.names import with_argument_names
from hipscope.tracer.model.access.table import access_table
from hipscope.tracer.model.calls.operations import operations
from hipscope.tracer.model.calls.processes import messages, process_table
from hipscope.tracer.model.gemm.table import gemms
from hipscope.tracer.model.objects.collectives import collectives
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.objects.handles import handles
from hipscope.tracer.model.objects.memory import allocations, resolve
from hipscope.tracer.model.objects.work import copies, dispatches, streams
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.model.values.table import values
from hipscope.tracer.tables import events, objects
from hipscope.tracer.tables.collectives import COLLECTIVES
from hipscope.tracer.tables.gemm import GEMMS
from hipscope.tracer.tables.schema import Table
from hipscope.tracer.tables.values import VALUES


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
    rows = with_argument_names(run, run.recorded(events.KERNEL_ARGS).sort("launch", "position").collect())
    could_point = pl.col("size_bytes").fill_null(8) == 8
    pointers = rows.select("process", "launch", address=pl.when(could_point).then("value"))
    return rows.with_columns(resolve(run, pointers, at="launch").select("buffer", "buffer_offset"))


def _findings(run: Run, settings: Settings) -> pl.DataFrame:
    rows = [
        {
            **{name: getattr(finding, name) for name in ("rule", "count", "title", "explanation", "fix", "event")},
            "severity": finding.severity.value,
            "confidence": finding.confidence.value,
            "process": next(iter(finding.processes), None),
            "source": next((item.source for item in finding.evidence), None),
            "line": next((item.line for item in finding.evidence), None),
        }
        for finding in check(run, settings).findings
    ]
    return pl.DataFrame(rows, objects.FINDINGS.schema)


_BUILDERS: dict[Table, Callable[[Run], pl.DataFrame | pl.LazyFrame]] = {
    objects.SOURCES: _sources,
    events.PROCESSES: process_table,
    events.DEVICES: lambda run: run.recorded(events.DEVICES).sort("process", "device"),
    events.CALLS: _calls,
    events.STACKS: lambda run: run.recorded(events.STACKS).sort("process", "stack", "depth"),
    events.DISPATCHES: dispatches,
    events.KERNEL_ARGS: _kernel_args,
    events.COPIES: copies,
    objects.ALLOCATIONS: allocations,
    objects.ACCESSES: access_table,
    VALUES: values,
    objects.STREAMS: streams,
    objects.HANDLES: handles,
    objects.GRAPHS: lambda run: graphs(run).table,
    GEMMS: gemms,
    COLLECTIVES: collectives,
    events.MARKERS: lambda run: run.recorded(events.MARKERS).sort("id"),
    events.MESSAGES: messages,
}
TABLES = {table.name: table for table in (*_BUILDERS, objects.FINDINGS)}


def table(run: Run, name: str, settings: Settings = DEFAULTS, *, internal: bool = False) -> pl.LazyFrame:
    """The table's public columns, or with `internal` all of them. Events are in the order of their ids."""
    if name not in TABLES:
        raise HipscopeError(f"There is no table {name!r}. The tables are: {', '.join(TABLES)}.")
    declared = TABLES[name]
    built = _findings(run, settings) if declared is objects.FINDINGS else _BUILDERS[declared](run)
    rows = declared.conform(built.lazy(), derived=True)
    return rows if internal else rows.select(column.name for column in declared.public_columns)
