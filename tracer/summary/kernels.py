"""Launches, time and grids by kernel."""

import polars as pl

from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.schema import BLOCK, GROUPS

MOST_GRIDS = 20
DURATION = pl.col("end_ns") - pl.col("start_ns")


def known_sum(values: pl.Expr) -> pl.Expr:
    """Null, not 0, where no value is known."""
    return pl.when(values.count() > 0).then(values.sum())


@per_run
def kernel_totals(run: Run) -> pl.DataFrame:
    """One row per kernel, the costliest first. A percentile is the least time that that share of launches kept to."""
    rows = dispatches(run).lazy()
    in_order = DURATION.drop_nulls().sort()

    def percentile(percent: int) -> pl.Expr:
        place = (DURATION.count().cast(pl.Int64) * percent + 99) // 100 - 1
        return in_order.get(place, null_on_oob=True).alias(f"p{percent}_ns")

    totals = rows.group_by("kernel").agg(
        pl.len().alias("count"),
        DURATION.count().alias("timed"),
        known_sum(DURATION).alias("total_ns"),
        DURATION.min().alias("min_ns"),
        *map(percentile, (50, 90, 99)),
        DURATION.max().alias("max_ns"),
    )
    grids = (
        rows.drop_nulls("groups_x")
        .group_by("kernel", *GROUPS, *BLOCK)
        .len("count")
        .sort(-pl.col("count").cast(pl.Int64), *GROUPS, *BLOCK)
        .select("kernel", grid=pl.struct(groups=pl.concat_list(GROUPS), block=pl.concat_list(BLOCK), count="count"))
        .group_by("kernel", maintain_order=True)
        .agg(distinct_grids=pl.len(), grids=pl.col("grid").head(MOST_GRIDS))
    )
    return (
        totals.join(grids, on="kernel", how="left", nulls_equal=True)
        .with_columns(pl.col("grids").fill_null([]))
        .sort("total_ns", "count", "kernel", descending=[True, True, False], nulls_last=True)
        .collect()
    )
