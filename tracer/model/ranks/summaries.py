"""The little that must be known of a process to compare it with others. It travels where the logs do not."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from hipscope.tracer.base.findings import Evidence
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.calls.quoting import quoted_line
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.kernels import is_runtime_kernel
from hipscope.tracer.tables.events import CALLS


@dataclass(frozen=True)
class RankSummary:
    """What a process did, in outline."""

    calls: int = 0
    launches: int = 0
    kernels: Mapping[str, Evidence] = field(default_factory=dict)
    """The first launch of each kernel."""
    last: Evidence | None = None
    first_ns: int | None = None
    last_ns: int | None = None


class Moment(NamedTuple):
    """When something happened in a process: after how many HIP calls, and at what host time."""

    calls: int
    time_ns: int | None


@per_run
def rank_summaries(run: Run) -> dict[int, RankSummary]:
    """Of the processes that made a call or a launch."""
    own = dispatches(run).lazy().filter(~is_runtime_kernel(pl.col("kernel")))
    kernels = own.group_by("process", "kernel").agg(pl.col("id", "source", "line").first(), pl.len()).sort("id")
    latest = pl.col("id", "source", "line", "name").get(pl.col("id").arg_max())
    times = {"first_ns": pl.col("start_ns").min(), "last_ns": pl.col("start_ns").max()}
    launched, called = pl.collect_all([kernels, _hip_calls(run).group_by("process").agg(latest, pl.len(), **times)])
    launches = launched.rows_by_key("process", named=True)
    calls = called.rows_by_key("process", named=True, unique=True)
    found = {}
    for number in processes(run):
        rows, last = launches.get(number, []), calls.get(number, {})
        if not rows and not last:
            continue
        first_launches = {
            row["kernel"]: Evidence("", row["id"], row["source"], row["line"], _file(run, row["source"]), row["kernel"])
            for row in rows
        }
        found[number] = RankSummary(
            calls=last.get("len", 0),
            launches=sum(row["len"] for row in rows),
            kernels=first_launches,
            last=_last_call(run, last["id"], last["source"], last["line"], last["name"]) if last else None,
            first_ns=last.get("first_ns"),
            last_ns=last.get("last_ns"),
        )
    return found


def moments(run: Run, events: Collection[tuple[int, int]]) -> dict[tuple[int, int], Moment]:
    """For each (process, event). One in a file apart from the process's calls counts as after them all."""
    asked = pl.LazyFrame(list(events), {"process": pl.Int64, "event": pl.Int64}, orient="row").sort("event")
    calls = _hip_calls(run).select("process", "id", "start_ns").sort("id")
    calls = calls.with_columns(calls=pl.int_range(1, pl.len() + 1).over("process"))
    rows = asked.join_asof(calls, left_on="event", right_on="id", by="process", check_sortedness=False)
    ends = {number: Moment(summary.calls, summary.last_ns) for number, summary in rank_summaries(run).items()}
    return {
        (process, event): Moment(count, time_ns) if count else ends.get(process, Moment(0, None))
        for process, event, count, time_ns in rows.select("process", "event", "calls", "start_ns").collect().rows()
    }


def _hip_calls(run: Run) -> pl.LazyFrame:
    return run.recorded(CALLS).filter(domain="hip")


def _file(run: Run, source: int | None) -> str:
    return "" if source is None else run.sources[source].file


def _last_call(run: Run, event: int, source: int | None, line: int | None, name: str) -> Evidence:
    text = quoted_line(run, source, line) if source is not None and line else name
    return Evidence("its last call", event, source, line, _file(run, source), text)
