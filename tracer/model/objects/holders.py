"""Which lines of a program hold its device memory, and how much its pools keep unused."""

from typing import NamedTuple

import polars as pl

from hipscope.tracer.model.objects.memory import allocations, is_live
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.events import CALLS

_SIZE = pl.col("size_bytes")


class Holders(NamedTuple):
    lines: pl.DataFrame
    """`site`, `buffers` and `size_bytes`, the largest first. Empty if no site is known."""
    free_bytes: int | None
    """Of the buffers that blocks are carved from, what no block has. None if there are no blocks."""


@per_run
def _device_buffers(run: Run) -> pl.DataFrame:
    """`is_reserve`: at some time, blocks are carved from it or from the mappings beside it."""
    buffers = allocations(run).filter(pl.col("kind") != "pinned", _SIZE > 0, pl.col("parent").ne_missing(0))
    sites = run.recorded(CALLS).select(created="id", call_site="site").drop_nulls()
    is_block = pl.col("parent").is_not_null()
    is_reserve = ~is_block & is_block.any().over("process", "segment")
    placed = buffers.lazy().join(sites, on="created", how="left")
    return placed.with_columns(site=pl.coalesce("site", "call_site"), is_reserve=is_reserve).collect()


def holders_at(run: Run, process: int, event: int) -> Holders:
    live = _device_buffers(run).filter(is_live(event), process=process)
    held, reserves = live.filter(~pl.col("is_reserve")), live.filter("is_reserve")
    lines = held.group_by("site").agg(pl.len().cast(pl.Int64).alias("buffers"), _SIZE.sum())
    free_bytes = int(reserves["size_bytes"].sum()) - int(held.drop_nulls("parent")["size_bytes"].sum())
    return Holders(
        lines.sort("size_bytes", "site", descending=[True, False]) if held["site"].count() else lines.clear(),
        free_bytes if len(reserves) else None,
    )


def fullest_moments(run: Run) -> dict[int, int]:
    """By process, the first event at which its lines hold the most."""
    held = _device_buffers(run).filter(~pl.col("is_reserve"))
    changes = pl.concat(
        [
            held.drop_nulls("destroyed").select("process", at="destroyed", change=-_SIZE),
            held.select("process", at="since", change=_SIZE),
        ]
    ).sort("process", "at", maintain_order=True)
    fullest = pl.col("at").get(pl.col("change").cum_sum().arg_max()) + 1
    return dict(changes.group_by("process", maintain_order=True).agg(fullest).iter_rows())
