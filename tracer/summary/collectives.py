"""Collectives by kind and size."""

import polars as pl

from hipscope.tracer.model.objects.collectives import collectives
from hipscope.tracer.model.run import Run
from hipscope.tracer.summary.kernels import known_sum
from hipscope.tracer.tables.collectives import Witness

_KEY = ("operation", "datatype", "elements", "size_bytes", "ranks")


def collective_totals(run: Run) -> pl.DataFrame:
    """Where several sources tell of a process's calls, the best is counted."""
    witness = pl.col("witness").cast(pl.Enum(Witness), strict=False)
    return (
        collectives(run)
        .lazy()
        .filter(pl.col("source") == pl.col("source").sort_by(witness, "source").first().over("process"))
        .with_columns(operation=pl.coalesce("operation", "name"), elements="count")
        .group_by(_KEY)
        .agg(count=pl.len(), total_bytes=known_sum(pl.col("size_bytes")))
        .sort("total_bytes", "count", *_KEY, descending=[True, True, *[False] * len(_KEY)], nulls_last=True)
        .collect()
    )
