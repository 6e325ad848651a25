"""The `collectives` table: each of RCCL's calls with its communicator, and its step in that."""

import polars as pl

from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.collectives import TRANSFERS
from hipscope.tracer.tables.collectives import COLLECTIVES, COMMUNICATOR_CHANGES, Change

IS_TRANSFER = pl.col("operation").is_in(TRANSFERS).fill_null(False)
HANDLE = ("process", "source", "handle")


@per_run
def communicator_changes(run: Run) -> pl.DataFrame:
    return run.recorded(COMMUNICATOR_CHANGES).sort("id").collect()


@per_run
def collectives(run: Run) -> pl.DataFrame:
    """By id. PyTorch numbers its own steps."""
    rows = run.recorded(COLLECTIVES).sort("id")
    of_rccl = pl.col("handle").is_not_null()
    numbered = _numbered(_with_communicators(run, rows.filter(of_rccl)))
    both = [COLLECTIVES.conform(part, derived=True) for part in (numbered, rows.filter(~of_rccl))]
    return pl.concat(both).sort("id").collect()


def _with_communicators(run: Run, calls: pl.LazyFrame) -> pl.LazyFrame:
    """An address that is used again is another communicator."""
    changes = communicator_changes(run).lazy()
    facts = ("communicator", "rank", "ranks", "device", "lacks_start")
    joins = changes.filter(change=Change.JOINED).select(*HANDLE, *facts, joined="id")
    losses = changes.filter(change=Change.LOST).group_by("source").agg(lost=pl.col("id").min())
    return (
        calls.drop("communicator", "device")
        .join_asof(joins, left_on="id", right_on="joined", by=HANDLE, suffix="_joined", check_sortedness=False)
        .join(losses, on="source", how="left", maintain_order="left")
        .with_columns(member=pl.struct(*HANDLE, "joined").hash())
        .with_columns(
            rank=pl.coalesce("rank_joined", pl.col("rank").drop_nulls().first().over("member")),
            ranks=pl.coalesce("ranks_joined", "ranks"),
        )
    )


def _numbered(calls: pl.LazyFrame) -> pl.LazyFrame:
    """Calls are counted, since `opCount` counts launches. Where some may be missing, there is no step."""
    launches = pl.col("launches")
    has_start = pl.col("joined").is_not_null() | (launches.first().over("member") == 0)
    has_start &= ~pl.col("lacks_start").fill_null(False)
    is_sure = (
        has_start & (pl.col("id") < pl.col("lost")).fill_null(True) & (~IS_TRANSFER | pl.col("root").is_not_null())
    )
    is_empty = (IS_TRANSFER & (pl.col("count") == 0)).fill_null(False)  # it needs no partner
    sequence = (
        "member",
        is_empty.alias("is_empty"),
        pl.when(IS_TRANSFER).then("operation"),
        pl.when(IS_TRANSFER).then("root").alias("peer"),
    )
    return calls.with_columns(
        step=pl.when(is_sure & ~is_empty).then(pl.int_range(1, pl.len() + 1).over(sequence)).otherwise("step"),
        unlogged=(launches - launches.rle_id().cast(pl.Int64)).over("member"),
    )
