"""All the totals of a run, each as a table."""

from dataclasses import dataclass, fields
from typing import Any

import polars as pl

from hipscope.tracer.model.calls.processes import Releases, messages, process_table, processes
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.summary.activity import copy_totals, device_totals, host_waits, stream_totals
from hipscope.tracer.summary.callers import range_totals, totals_by
from hipscope.tracer.summary.collectives import collective_totals
from hipscope.tracer.summary.gemms import gemm_totals
from hipscope.tracer.summary.kernels import kernel_totals
from hipscope.tracer.summary.memory import holder_totals, memory_totals
from hipscope.tracer.tables.events import CALLS

_MOST_UNKNOWN_LINES = 10
_LONGEST_LINE = 200


@dataclass(frozen=True)
class Summary:
    """The columns are the keys in docs/summary.md."""

    sources: pl.DataFrame
    processes: pl.DataFrame
    devices: pl.DataFrame
    kernels: pl.DataFrame
    lines: pl.DataFrame
    operators: pl.DataFrame
    ranges: pl.DataFrame
    gemms: pl.DataFrame
    streams: pl.DataFrame
    host_waits: pl.DataFrame
    copies: pl.DataFrame
    collectives: pl.DataFrame
    memory: pl.DataFrame
    holders: pl.DataFrame
    not_understood: pl.DataFrame

    def as_dict(self) -> dict[str, list[dict[str, Any]]]:
        return {field.name: getattr(self, field.name).to_dicts() for field in fields(self)}


@per_run
def summarise(run: Run) -> Summary:
    return Summary(
        sources=_sources(run),
        processes=_processes(run),
        devices=device_totals(run),
        kernels=kernel_totals(run),
        lines=totals_by(run, "site"),
        operators=totals_by(run, "operator"),
        ranges=range_totals(run),
        gemms=gemm_totals(run),
        streams=stream_totals(run),
        host_waits=host_waits(run),
        copies=copy_totals(run),
        collectives=collective_totals(run),
        memory=memory_totals(run),
        holders=holder_totals(run),
        not_understood=_not_understood(run),
    )


def _sources(run: Run) -> pl.DataFrame:
    rows = [(s.file, s.format, s.recognised, s.unknown, " ".join(s.damage) or None) for s in run.sources]
    schema = {"file": pl.String, "format": pl.String, "recognised": pl.Boolean, "unknown": pl.Int64}
    return pl.DataFrame(rows, schema | {"damage": pl.String}, orient="row")


def _processes(run: Run) -> pl.DataFrame:
    releases = [None if one.releases == Releases() else str(one.releases) for one in processes(run).values()]
    calls = run.recorded(CALLS).filter(domain="hip").group_by("process").len("calls")
    kernels = dispatches(run).lazy().group_by("process").len("kernels")
    return (
        process_table(run)
        .lazy()
        .select("process", "pid", "rank", "hip_version", "log_level", rocm=pl.Series(releases, dtype=pl.String))
        .join(calls, on="process", how="left")
        .join(kernels, on="process", how="left")
        .with_columns(pl.col("calls", "kernels").fill_null(0))
        .sort("process")
        .collect()
    )


def _not_understood(run: Run) -> pl.DataFrame:
    """The commonest kinds of line that no reader knew, each by its first. Lines that differ in numbers are one kind."""
    text = pl.col("text").str.head(_LONGEST_LINE)
    files = {number: source.file for number, source in enumerate(run.sources) if source.recognised}
    return (
        messages(run)
        .filter(pl.col("source").is_in(list(files)), origin="unknown")
        .group_by(kind=text.str.replace_all(r"0x[0-9a-fA-F]+|\d+", "0"))
        .agg(pl.len().alias("count"), pl.col("id", "source", "line").first(), text.first())
        .sort("count", "id", descending=[True, False])
        .head(_MOST_UNKNOWN_LINES)
        .select(
            pl.col("source").replace_strict(files, default=None, return_dtype=pl.String).alias("file"),
            "line",
            "text",
            "count",
        )
    )
