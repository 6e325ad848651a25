"""What the calls alone suggest of a host that did not wait. A correct program can show either sign."""

import polars as pl

from hipscope.tracer.model.access.host import watched_processes
from hipscope.tracer.model.access.terms import ACCESS, BUFFER
from hipscope.tracer.model.calls.gaps import gaps
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.races.host.overlaps import IS_HOST_VISIBLE, gpu_accesses
from hipscope.tracer.model.races.host.polls import FLAG_BYTES
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action

_TEARDOWN = (Action.FREE, Action.DESTROY_STREAM, Action.DESTROY_EVENT, Action.DESTROY_GRAPH, Action.RESET_DEVICE)


@per_run
def unwatched_work(run: Run) -> pl.DataFrame:
    """The `gpu_accesses` to pinned and managed memory that outlast their calls, where the host was not watched."""
    rows = gpu_accesses(run, IS_HOST_VISIBLE)
    if rows.is_empty():
        return rows
    calls = operations(run).select("end_id", "thread", "dst", "src", tick="id")
    rows = rows.join(calls, on="tick", maintain_order="left")
    is_registered = pl.struct(BUFFER).is_in(_registered(run).to_struct().implode())
    is_watched = pl.col("process").is_in(watched_processes(run))
    outlasts = pl.col("awaited") > pl.col("end_id").fill_null(pl.col("tick") + 1)
    return rows.with_columns(is_watched=is_watched).filter(outlasts, ~is_watched | is_registered)


def _registered(run: Run) -> pl.DataFrame:
    calls = operations(run).filter(name="hipHostRegister").select(created="id")
    return allocations(run).join(calls, on="created").select(BUFFER)


def _of_whole_logs(run: Run) -> pl.DataFrame:
    whole = {number for number, process in processes(run).items() if process.is_whole} - set(gaps(run)["process"])
    return unwatched_work(run).filter(pl.col("process").is_in(list(whole)))


def results_never_awaited(run: Run) -> pl.DataFrame:
    """The last write to each buffer, if the first wait for it is its own thread's call that tears down, `teardown`.

    A program that has the GPU write a flag may have polled it.
    """
    writes = _of_whole_logs(run).filter(ACCESS.writes)
    has_flag = (pl.col("size_bytes") * pl.col("rows") <= FLAG_BYTES).any() & (pl.col("buffer").n_unique() > 1)
    last = writes.filter(~has_flag.over("process"), pl.struct(BUFFER).is_last_distinct())
    teardown = operations(run).filter(is_action(*_TEARDOWN)).select("thread", awaited="end_id", teardown="id")
    return last.join(teardown, on=["thread", "awaited"], maintain_order="left")


def round_trips(run: Run) -> pl.DataFrame:
    """Uploads that put back, where they came from, the bytes of a `download` that the host had not waited for."""
    copies = _of_whole_logs(run).filter(ACCESS.is_exact, ~pl.col("is_kernel"), pl.col("event") == pl.col("tick"))
    shape = ["process", "address", "size_bytes", "rows"]
    downloads = copies.filter(ACCESS.writes).select(*shape, dst="src", download="tick", download_awaited="awaited")
    found = copies.filter(ACCESS.reads).join_asof(
        downloads, left_on="tick", right_on="download", by=[*shape, "dst"], check_sortedness=False
    )
    return found.filter(pl.col("download_awaited") > pl.col("tick"))
