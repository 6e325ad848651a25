"""Where the time went: on each stream and device, in copies, and on the host while it waited."""

import polars as pl

from hipscope.tracer.model.failures.endings import WAITING_CALLS
from hipscope.tracer.model.objects.work import copies, dispatches, streams
from hipscope.tracer.model.run import Run
from hipscope.tracer.summary.kernels import DURATION, known_sum
from hipscope.tracer.tables.events import CALLS, DEVICES


def _with_busy_time(work: pl.LazyFrame, key: list[str], **more: pl.Expr) -> pl.LazyFrame:
    """Work that overlaps counts once. Idle is the rest of the time from the first start to the last end."""
    start, end = pl.col("start_ns"), pl.col("end_ns")
    covered_until = end.cum_max().shift().over(key, order_by="start_ns")
    added = (end - pl.max_horizontal(start, covered_until)).clip(0)
    busy = known_sum(pl.col("added"))
    return (
        work.with_columns(added=added).group_by(key).agg(**more, busy_ns=busy, idle_ns=end.max() - start.min() - busy)
    )


def stream_totals(run: Run) -> pl.DataFrame:
    """By stream, or by hardware queue for kernels whose stream the source does not give."""
    no_stream = pl.col("stream").is_null()
    times = "process", "stream", "start_ns", "end_ns"
    kernels = (
        dispatches(run)
        .lazy()
        .select(
            *times,
            queue=pl.when(no_stream).then("queue"),
            queue_device=pl.when(no_stream).then("device"),
            is_kernel=True,
        )
    )
    work = pl.concat([kernels, copies(run).lazy().select(*times, is_kernel=False)], how="diagonal")
    key = ["process", "stream", "queue_device", "queue"]
    is_kernel = pl.col("is_kernel")
    totals = _with_busy_time(work, key, kernels=is_kernel.sum(), copies=(~is_kernel).sum())
    kinds = streams(run).lazy().select("process", "stream", "kind", "device").unique(["process", "stream"])
    return (
        totals.join(kinds, on=["process", "stream"], how="left")
        .sort(key, nulls_last=True)
        .with_columns(pl.coalesce("device", "queue_device"))
        .select("process", "stream", "kind", "device", "queue", "kernels", "copies", "busy_ns", "idle_ns")
        .collect()
    )


def device_totals(run: Run) -> pl.DataFrame:
    """Busy time here is that of kernels alone."""
    key = ["process", "device"]
    kernels = dispatches(run).lazy().select(*key, "start_ns", "end_ns").drop_nulls("device")
    stated = run.recorded(DEVICES).select(*key, "arch", "name", "compute_units", "memory_bytes")
    used = _with_busy_time(kernels, key, kernels=pl.len())
    return stated.join(used, on=key, how="full", coalesce=True).sort(key).collect()


def host_waits(run: Run) -> pl.DataFrame:
    """Time in the calls that can wait for the GPU: synchronisations, copies that are not `Async`, and frees."""
    return (
        run.recorded(CALLS)
        .filter(pl.col("name").is_in(sorted(WAITING_CALLS)))
        .group_by(call="name")
        .agg(count=pl.len(), total_ns=known_sum(DURATION), max_ns=DURATION.max())
        .sort("total_ns", "call", descending=[True, False], nulls_last=True)
        .collect()
    )


def copy_totals(run: Run) -> pl.DataFrame:
    size = pl.col("size_bytes")
    both = size.is_not_null() & (DURATION > 0)
    rate = size.filter(both).cast(pl.Float64).sum() / DURATION.filter(both).sum() * 1e9
    return (
        copies(run)
        .group_by("direction")
        .agg(
            count=pl.len(),
            sized=size.count(),
            size_bytes=known_sum(size),
            timed=DURATION.count(),
            total_ns=known_sum(DURATION),
            bytes_per_second=pl.when(both.any()).then(rate),
        )
        .sort("count", "direction", descending=[True, False], nulls_last=True)
    )
