"""The kernels that the GPU may still have been running at a moment, as far as the host had waited."""

import polars as pl

from hipscope.tracer.model.calls.lookup import END_OF_RUN, find_event
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.order.clocks import finished_at
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.events import CALLS


@per_run
def _kernels(run: Run) -> pl.DataFrame:
    rows = dispatches(run)
    return rows.with_columns(finished_at(run, rows))


def in_flight(run: Run, process: int, at: int) -> pl.DataFrame:
    """The rows of `dispatches` issued before the event `at` that no wait had covered by then, in order."""
    issued = _kernels(run).filter(pl.col("process") == process, pl.col("id") < at)
    unfinished = issued.filter(pl.col("finished_at").is_null() | (pl.col("finished_at") > at))
    on_a_stream = issued.drop_nulls("stream")
    if on_a_stream.is_empty():
        return unfinished
    # A kernel whose launch call was cut off has no stream, so no wait is seen to cover it. Later ones are likelier.
    return unfinished.filter(pl.col("stream").is_not_null() | (pl.col("id") > on_a_stream["id"][-1]))


def moment_of_fault(run: Run, process: int, event: int, source: int) -> int:
    """As `moment_of`, for a line that ends the use of the GPU.

    A line that does not go through a late log can overtake the calls that led to it. Whatever the release, it has done
    so if no kernel is running and one is yet to come.
    """
    at = moment_of(run, process, event, source)
    if find_event(run, event).get("origin") == "runtime":
        return at
    may_be_early = processes(run)[process].has_late_log or in_flight(run, process, at).is_empty()
    later = dispatches(run).filter(pl.col("id") > at, process=process)
    return END_OF_RUN if may_be_early and len(later) else at


def moment_of(run: Run, process: int, event: int, source: int) -> int:
    """Where a line falls among a process's calls. In another file than those, it counts as after them all."""
    sources = run.recorded(CALLS).filter(process=process, domain="hip").select(pl.col("source").unique()).collect()
    return event if sources.is_empty() or source in sources["source"] else END_OF_RUN
