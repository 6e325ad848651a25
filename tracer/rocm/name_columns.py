"""The two name columns of a dispatch."""

import polars as pl

from hipscope.tracer.base.strings import map_distinct
from hipscope.tracer.rocm.kernel_names import readable


def with_kernel_names(rows: pl.DataFrame) -> pl.DataFrame:
    """From `symbol`, adds `kernel`, and keeps `symbol` only where the two differ."""
    return rows.with_columns(kernel=map_distinct(rows["symbol"], readable, pl.String)).with_columns(
        symbol=pl.when(pl.col("symbol") != pl.col("kernel")).then("symbol")
    )
