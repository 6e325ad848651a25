"""Takes launches' arguments out of their table. Most launches repeat an earlier one, so each set is taken once."""

from dataclasses import dataclass

import polars as pl

from hipscope.tracer.rocm.tensile.arguments import Arguments

_NAME = pl.col("name")


@dataclass(frozen=True)
class ArgumentSets:
    launches: pl.LazyFrame
    """`launch`, and of its arguments the `count` and a `digest`, which is equal for equal sets.

    It `is_grouped` if they point to a grouped GEMM's problems, and `has_table` if a dump printed those.
    """
    by_digest: dict[int, Arguments]


def argument_sets(rows: pl.LazyFrame) -> ArgumentSets:
    """`rows` are as in `kernel_args`."""
    launches = (
        rows.select(
            "launch",
            digest=pl.struct("position", "name", "value", "data").hash(),
            is_grouped=_NAME.is_in(["argsPtr", "DeviceUserArguments"]),
            has_table=_NAME == "argsPtr",
        )
        .group_by("launch")
        .agg(pl.col("digest").bitwise_xor(), pl.col("is_grouped", "has_table").any(), count=pl.len().cast(pl.Int64))
        .collect()
        .lazy()
    )
    distinct = (
        rows.join(launches.unique("digest").select("launch", "digest"), on="launch")
        .select("digest", pl.col("position").fill_null(-1), _NAME.fill_null(""), "value", "data")
        .sort("position")
        .group_by("digest")
        .agg(pl.all())
        .collect()
    )
    return ArgumentSets(launches, {digest: Arguments(*columns) for digest, *columns in distinct.iter_rows()})
