"""Ties kernels to launch calls where a log does not nest the one inside the other."""

import polars as pl

from tracer.hip.calls import SUCCESS, Action, names_of
from tracer.hip.kernel_names import RUNTIME_KERNEL
from tracer.link.recording import Recording
from tracer.tables.events import CALLS, DISPATCHES, MESSAGES, PROCESSES
from tracer.tables.schema import BLOCK, GROUPS

_SHAPE = [*GROUPS, *BLOCK]
_IS_OWN = ~pl.col("kernel").str.starts_with(RUNTIME_KERNEL)


def link_worker_kernels(recording: Recording) -> None:
    """Without direct dispatch, as on Windows, each stream's worker thread logs its kernels some time after the calls.

    A worker is tied to a stream only if their launches agree in number and shape, and no other pairing fits.
    """
    if not recording.has(DISPATCHES) or not (deferred := _with_workers(recording)):
        return
    is_deferred = pl.col("process").is_in(deferred)
    # The reader took any call that was open for the kernel's, and without a thread id that call's shape too.
    from_packet = pl.col("queue").is_not_null() & pl.col("thread").is_not_null()
    kernels = recording[DISPATCHES].filter(is_deferred).sort("id")
    kernels = kernels.with_columns(pl.when(from_packet).then(pl.col(_SHAPE))).drop("call")
    launches = _launches(recording).filter(is_deferred).sort("id")
    workers = (
        kernels.filter(_IS_OWN)
        .group_by("process", "thread")
        .agg("id", shapes=pl.struct(_SHAPE), has_shapes=from_packet.all())
    )
    streams = launches.group_by("process", "stream_address").agg(call="id", asked=pl.struct(_SHAPE))
    fits = (pl.col("id").list.len() == pl.col("call").list.len()) & (
        ~pl.col("has_shapes") | (pl.col("shapes") == pl.col("asked"))
    )
    is_only_fit = (pl.len().over("process", "thread") == 1) & (pl.len().over("process", "stream_address") == 1)
    pairs = workers.join(streams, on="process").filter(fits).filter(is_only_fit).select("id", "call", "asked")
    tied = kernels.join(pairs.explode("id", "call", "asked"), on="id", how="left")
    tied = tied.with_columns(pl.coalesce(name, pl.col("asked").struct[name]) for name in _SHAPE)
    recording[DISPATCHES] = pl.concat([recording[DISPATCHES].filter(~is_deferred), DISPATCHES.conform(tied)])


def _with_workers(recording: Recording) -> list[int]:
    """The log says so at its start. In a later excerpt, many kernels stand outside any call."""
    stated = recording[MESSAGES].filter(pl.col("text").str.ends_with("Direct Dispatch: 0")).select("process")
    logged = recording[DISPATCHES].filter(pl.col("issued_ns").is_not_null()).group_by("process")
    outside = logged.agg(outside=pl.col("call").null_count(), total=pl.len())
    seen = outside.filter(pl.col("outside") > 1, pl.col("outside") * 2 > pl.col("total")).select("process")
    return pl.concat([stated, seen]).collect()["process"].unique().to_list()


def link_unnamed_kernels(recording: Recording) -> None:
    """Where `AMD_LOG_MASK` hides all kernel lines, a launch that succeeded stands for its kernel."""
    logged = recording[PROCESSES].filter(pl.col("log_level") >= 3).select("process")
    blind = logged.join(recording[DISPATCHES], on="process", how="anti").collect()
    if blind.is_empty():
        return
    capturing = recording[CALLS].filter(pl.col("name").is_in(names_of(Action.BEGIN_CAPTURE, Action.END_CAPTURE)))
    launches = _launches(recording).join(blind.lazy(), on="process").join(capturing, on="process", how="anti")
    kernels = launches.select("process", "thread", "source", *_SHAPE, call="id", id="end_id", line="end_line")
    recording[DISPATCHES] = pl.concat([recording[DISPATCHES], DISPATCHES.conform(kernels)])


def _launches(recording: Recording) -> pl.LazyFrame:
    return recording[CALLS].filter(pl.col("name").is_in(names_of(Action.LAUNCH)), status=SUCCESS)
