"""Launches added up by kernel, and products by shape."""

from dataclasses import dataclass

import polars as pl

from hipscope.tracer.browse.events import EventKind, FilteredEvents
from hipscope.tracer.browse.merging import event_list
from hipscope.tracer.model.gemm.table import gemms
from hipscope.tracer.model.run import Run

BINS = 24
_SHAPE = ("m", "n", "k", "batch", "transposes", "types", "kernel", "tile", "split_k")
_GROUPS = pl.col("groups_x").cast(pl.Float64) * pl.col("groups_y") * pl.col("groups_z")


@dataclass(frozen=True)
class Totals:
    table: pl.DataFrame
    """The key, `label`, `launches`, `streams`, `first` (an id), `total_ns`, and of the measure `least`, `median`,
    `most` and `bins`: how many launches fall in each of `BINS` equal steps from `least` to `most`."""
    timed: bool
    """The measure is GPU time, or else workgroups."""


def kernel_totals(shown: FilteredEvents) -> Totals:
    rows = shown.events.frame.lazy().filter(pl.lit(shown.mask), kind=EventKind.KERNEL.value)
    launches = rows.select("id", "stream", "duration_ns", kernel="name", groups=_GROUPS).collect()
    return _totals(launches, ["kernel"], shown.events.labels)


def gemm_totals(run: Run, process: int | None) -> Totals:
    """With `flops`, of one product, and the `source` and `line` of the first."""
    events, products = event_list(run), gemms(run)
    ran = (
        events.frame.lazy()
        .filter(kind=EventKind.KERNEL.value)
        .select("stream", "duration_ns", dispatch="id", groups=_GROUPS)
    )
    own = products.lazy() if process is None else products.lazy().filter(process=process)
    rows = own.join(ran, on="dispatch", how="left", maintain_order="left").with_columns(
        id=pl.coalesce("dispatch", "call")
    )
    totals = _totals(rows.collect(), list(_SHAPE), events.labels, pl.col("source", "line").first())
    flops = 2.0 * pl.col("m") * pl.col("n") * pl.col("k") * pl.col("batch").fill_null(1)
    return Totals(totals.table.with_columns(flops=flops), totals.timed)


def _totals(launches: pl.DataFrame, key: list[str], labels: dict[str, str], *more: pl.Expr) -> Totals:
    timed = launches["duration_ns"].null_count() < len(launches)
    launches = launches.with_columns(measure=pl.col("duration_ns" if timed else "groups").cast(pl.Float64))
    measure = pl.col("measure")
    table = (
        launches.group_by(key, maintain_order=True)
        .agg(
            *more,
            launches=pl.len(),
            streams=pl.col("stream").drop_nulls().n_unique(),
            first=pl.col("id").min(),
            total_ns=pl.col("duration_ns").sum(),
            least=measure.min(),
            median=measure.median(),
            most=measure.max(),
        )
        .with_row_index("row")
    )
    share = ((measure - pl.col("least")) / (pl.col("most") - pl.col("least"))).fill_nan(0)
    measured = launches.drop_nulls("measure").join(table.select(*key, "row", "least", "most"), on=key, nulls_equal=True)
    bins = [[0] * BINS for _ in range(len(table))]
    for row, index, count in measured.group_by("row", bin=(share * BINS).cast(int).clip(0, BINS - 1)).len().iter_rows():
        bins[row][index] = count
    kernel = pl.col("kernel").cast(pl.String)
    table = table.with_columns(kernel, label=kernel.replace(labels), bins=pl.Series(bins, dtype=pl.List(pl.Int64)))
    return Totals(table.sort("total_ns", "launches", "row", descending=[True, True, False]), timed)
