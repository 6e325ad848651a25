"""Matrix products by shape and by the kernel that the library chose."""

import polars as pl

from hipscope.tracer.model.gemm.table import gemms
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run
from hipscope.tracer.summary.kernels import DURATION, known_sum

_KEY = ("m", "n", "k", "batch", "transposes", "types", "kernel", "tile", "split_k")


def gemm_totals(run: Run) -> pl.DataFrame:
    """The time is the main kernel's, without the helpers that clear or sum up a split product."""
    times = dispatches(run).lazy().select("start_ns", "end_ns", dispatch="id")
    is_complex = pl.col("types").str.starts_with("c").fill_null(False)
    products = pl.col("m").cast(pl.Float64) * pl.col("n") * pl.col("k") * pl.col("batch").fill_null(1)
    operations = products * pl.when(is_complex).then(8).otherwise(2)
    return (
        gemms(run)
        .lazy()
        .join(times, on="dispatch", how="left")
        .group_by(_KEY)
        .agg(count=pl.len(), timed=DURATION.count(), total_ns=known_sum(DURATION))
        .with_columns(
            tflops=pl.when(pl.col("total_ns") > 0).then(operations * pl.col("timed") / pl.col("total_ns") / 1e3)
        )
        .sort(
            "total_ns",
            operations * pl.col("count"),
            *_KEY,
            descending=[True, True, *[False] * len(_KEY)],
            nulls_last=True,
        )
        .collect()
    )
