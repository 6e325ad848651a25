"""Pairs each access of the host's with the GPU work on its buffer that it had not waited for."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import polars as pl

from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.bounds import NO_END, Party, with_bounds
from hipscope.tracer.model.access.terms import ACCESS, SEGMENT, Basis, Direction
from hipscope.tracer.model.calls.lookup import END_OF_RUN
from hipscope.tracer.model.calls.operations import operations
from hipscope.tracer.model.objects.memory import resolve
from hipscope.tracer.model.order.clocks import finished_at
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import VALUE_BYTES
from hipscope.tracer.rocm.mpi_calls import OWN_FUNCTIONS, OWN_MODULES
from hipscope.tracer.tables.events import CALLS, STACKS
from hipscope.tracer.tables.host import TOUCHES

IS_HOST_VISIBLE = pl.col("buffer_kind").is_in(["pinned", "managed"])
_MOST_COMPARISONS = 2_000_000
_MOST_PAIRS = 200_000


class Overlaps(NamedTuple):
    pairs: pl.DataFrame
    """The columns of the host's access, and those of `gpu_accesses` as `gpu_…`. One of the two may write."""
    is_whole: bool


def gpu_accesses(run: Run, chosen: pl.Expr) -> pl.DataFrame:
    """The chosen rows of `with_bounds`. `awaited` is the first event at which the host may have known that one is over.

    What MPI itself has the GPU do is part of its transfers.
    """
    rows = pl.concat([accesses(run).filter(chosen), _value_writes(run).filter(chosen)], how="diagonal")
    rows = rows.filter(pl.col("stream").is_not_null(), pl.col("freed").is_null(), ~ACCESS.is_lookalike)
    if len(rows) and run.has(TOUCHES):
        rows = rows.filter(~pl.col("tick").is_in(inside_mpi(run).implode()))
    awaited = finished_at(run, rows, if_assumed=True).fill_null(END_OF_RUN)
    return with_bounds(run, rows.with_columns(awaited=awaited)).sort("tick", maintain_order=True)


@per_run
def inside_mpi(run: Run) -> pl.Series:
    """A transfer also advances on MPI's threads, and in calls that are not recorded."""
    calls, frames = run.recorded(CALLS), run.recorded(STACKS).filter(depth=0)
    own = frames.filter(pl.col("place").str.contains(OWN_MODULES) | pl.col("function").str.contains(OWN_FUNCTIONS))
    nested = calls.join(calls.filter(domain="mpi").select(parent="id"), on="parent", how="semi")
    return pl.concat([nested, calls.join(own, on=["process", "stack"], how="semi")]).select("id").collect()["id"]


@per_run
def _value_writes(run: Run) -> pl.DataFrame:
    calls = operations(run).filter(
        pl.col("name").is_in(list(VALUE_BYTES)), ~pl.col("failed"), pl.col("stream_capture").is_null()
    )
    return calls.select(
        "process",
        "stream",
        "name",
        *resolve(run, calls, "dst"),
        **dict.fromkeys(("event", "tick"), "id"),
        **dict.fromkeys(("rows", "layers"), pl.lit(1, pl.Int64)),
        address="dst",
        size_bytes=pl.col("name").replace_strict(VALUE_BYTES, return_dtype=pl.Int64),
        direction=Direction.WRITE.column,
        basis=Basis.CALL.column,
        is_kernel=False,
    )


def overlaps(run: Run, host: pl.DataFrame) -> Overlaps:
    """`host` needs `id`, `until`, `address`, `size_bytes`, `direction` and a segment.

    Of equal accesses on one stream only the latest is paired, since it is the last to end.
    """
    segments = host.select(pl.struct(SEGMENT)).to_series().unique().implode()
    gpu = _unawaited(gpu_accesses(run, pl.struct(SEGMENT).is_in(segments)), host)
    host = host.sort("until")
    compared = _compared(gpu, host) if len(gpu) else iter(())
    found = list(islice(filter(None, islice(compared, _MOST_COMPARISONS)), _MOST_PAIRS))
    rows = pl.DataFrame(found, {"host": pl.UInt32, "gpu": pl.UInt32}, orient="row")
    pairs = host[rows["host"]].hstack(gpu[rows["gpu"]].select(pl.all().name.prefix("gpu_")))
    return Overlaps(pairs, next(compared, ()) == ())


def _unawaited(gpu: pl.DataFrame, host: pl.DataFrame) -> pl.DataFrame:
    """Those that some access to their segment overlaps in time. In a correct program there are few."""
    reach = host.sort("id").select(*SEGMENT, begun="id", reach=pl.col("until").cum_max().over(SEGMENT))
    found = gpu.sort("awaited").join_asof(
        reach, left_on="awaited", right_on="begun", by=SEGMENT, check_sortedness=False
    )
    return found.filter(pl.col("reach") > pl.col("tick")).drop("begun", "reach").sort("tick")


def _compared(gpu: pl.DataFrame, host: pl.DataFrame) -> Iterator[tuple[int, int] | None]:
    """The rows of a pair, or None for a comparison that gave none."""
    last_row = (pl.col("rows") - 1) * pl.col("stride_bytes").fill_null(0)
    is_stated = pl.col("rows").is_not_null() & (pl.col("layers") == 1)
    work = gpu.select(
        "tick",
        pl.struct(SEGMENT).hash().alias("place"),
        pl.struct("stream", *Party._fields).hash().alias("kind"),
        "awaited",
        low=pl.when(is_stated).then("address").otherwise(0),
        high=pl.when(is_stated).then(pl.col("address") + last_row + pl.col("size_bytes")).otherwise(NO_END),
        may_write=~ACCESS.reads,
    ).rows()
    uses = host.select(
        "id",
        "until",
        pl.col("id").cum_min(reverse=True).alias("earliest"),
        pl.struct(SEGMENT).hash().alias("place"),
        "address",
        end=pl.col("address") + pl.col("size_bytes"),
        writes=ACCESS.writes,
    )
    running: dict[int, dict[int, int]] = {}
    issued = 0
    for row, (begun, until, earliest, place, start, end, writes) in enumerate(uses.iter_rows()):
        while issued < len(work) and work[issued][0] < until:
            running.setdefault(work[issued][1], {})[work[issued][2]] = issued
            issued += 1
        for kind, index in list(running.get(place, {}).items()):
            *_, awaited, low, high, may_write = work[index]
            if awaited <= earliest:
                del running[place][kind]
            conflicts = awaited > begun and (writes or may_write) and low < end and start < high
            yield (row, index) if conflicts else None
