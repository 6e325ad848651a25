"""Ties kernels to launch calls where a log does not nest the one inside the other."""

import polars as pl

from hipscope.tracer.link.linked_tables import LinkedTables
from hipscope.tracer.rocm.calls import SUCCESS, Action, names_of
from hipscope.tracer.rocm.kernels import is_runtime_kernel
from hipscope.tracer.tables.events import CALLS, DISPATCHES, PROCESSES
from hipscope.tracer.tables.schema import BLOCK, GROUPS
from hipscope.tracer.tables.shows import Shows, showing

_SHAPE = [*GROUPS, *BLOCK]
_IS_OWN = ~is_runtime_kernel(pl.col("kernel"))


def link_worker_kernels(tables: LinkedTables) -> None:
    """Without direct dispatch, as on Windows, each stream's worker thread logs its kernels some time after the calls.

    A worker is tied to a stream only if their launches agree in number and shape, and no other pairing fits.
    """
    if not tables.has(DISPATCHES) or not (deferred := _with_workers(tables)):
        return
    is_deferred = pl.col("process").is_in(deferred)
    # The reader took any call that was open for the kernel's, and without a thread id that call's shape too.
    from_packet = pl.col("queue").is_not_null() & pl.col("thread").is_not_null()
    kernels = tables[DISPATCHES].filter(is_deferred).sort("id")
    kernels = kernels.with_columns(pl.when(from_packet).then(pl.col(_SHAPE))).drop("call")
    launches = _launches(tables).filter(is_deferred).sort("id")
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
    tables[DISPATCHES] = pl.concat([tables[DISPATCHES].filter(~is_deferred), DISPATCHES.conform(tied)])


def _with_workers(tables: LinkedTables) -> list[int]:
    """The log says so at its start. In a later excerpt, many kernels stand outside any call."""
    stated = tables[PROCESSES].filter(showing(Shows.KERNELS_APART)).select("process")
    logged = tables[DISPATCHES].filter(pl.col("issued_ns").is_not_null()).group_by("process")
    outside = logged.agg(outside=pl.col("call").null_count(), total=pl.len())
    seen = outside.filter(pl.col("outside") > 1, pl.col("outside") * 2 > pl.col("total")).select("process")
    return pl.concat([stated, seen]).collect()["process"].unique().to_list()


def link_unnamed_kernels(tables: LinkedTables) -> None:
    """Where `AMD_LOG_MASK` hides all kernel lines, a launch that succeeded stands for its kernel."""
    logged = tables[PROCESSES].filter(showing(Shows.CALLS)).select("process")
    blind = logged.join(tables[DISPATCHES], on="process", how="anti").collect()
    if blind.is_empty():
        return
    capturing = tables[CALLS].filter(
        pl.col("name").is_in(names_of(Action.BEGIN_STREAM_CAPTURE, Action.END_STREAM_CAPTURE))
    )
    launches = _launches(tables).join(blind.lazy(), on="process").join(capturing, on="process", how="anti")
    kernels = launches.select("process", "thread", "source", *_SHAPE, call="id", id="end_id", line="end_line")
    tables[DISPATCHES] = pl.concat([tables[DISPATCHES], DISPATCHES.conform(kernels)])


def _launches(tables: LinkedTables) -> pl.LazyFrame:
    return tables[CALLS].filter(pl.col("name").is_in(names_of(Action.LAUNCH)), status=SUCCESS)
