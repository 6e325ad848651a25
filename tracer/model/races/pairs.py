"""Pairs of accesses to the same memory that nothing orders, and of which one may write."""

import polars as pl

from hipscope.tracer.base.ranges import points_within
from hipscope.tracer.model.access.guesses import places_spanned
from hipscope.tracer.model.access.terms import ACCESS, SEGMENT, SPOT
from hipscope.tracer.model.order.clocks import ordering
from hipscope.tracer.model.races.contested import contested, follows_signals, without_signals
from hipscope.tracer.model.races.host.polls import with_polls
from hipscope.tracer.model.races.neighbours import nearest_pairs
from hipscope.tracer.model.races.windows import pairs_with_bytes
from hipscope.tracer.model.run import Run, per_run

# A large copy into a sub-allocator's segment covers every tensor that was ever there.
_MOST_PLACES_PER_RANGE = 1024
_PAIR_SCHEMA = dict.fromkeys((*SPOT, "first", "second"), pl.Int64)


@per_run
def unordered_pairs(run: Run) -> pl.DataFrame:
    """`first` and `second` (rows of `contested`), and the `process`, `segment` and `address` where they meet.

    `is_placed`: their pointers or ranges meet there. Otherwise there is no `address`, and only their bytes can tell.
    `may_be_signalled`: the pair is ordered after all if a host function signals the host, which no log shows.
    """
    rows = contested(run)
    found = [pl.DataFrame(schema={**_PAIR_SCHEMA, "is_placed": pl.Boolean, "may_be_signalled": pl.Boolean})]
    if rows.is_empty():
        return found[0]
    placed = _neighbours(_by_place(run, rows)).with_columns(is_placed=True)
    beside = pairs_with_bytes(run).pairs.with_columns(is_placed=False)
    distinct = pl.concat([placed, beside], how="diagonal").unique(
        ["first", "second"], keep="first", maintain_order=True
    )
    for (process,), pairs in distinct.partition_by("process", as_dict=True).items():
        points = pl.DataFrame(
            rows[name].gather(pairs[side]).alias(f"{side}_{name}")
            for side in ("first", "second")
            for name in ("stream", "tick")
        )
        order, shown = ordering(run, process), without_signals(run, process)
        with_signals = order.ordered(points)
        is_ordered = with_signals if shown is order else shown.ordered(points)
        is_ordered |= with_signals & points.select(follows_signals(run, "second_tick")).to_series()
        if (polled := with_polls(run, process)) is not order:
            is_ordered |= polled.ordered(points) & ~with_signals
        found.append(pairs.with_columns(may_be_signalled=with_signals).filter(~is_ordered))
    return pl.concat(found).sort("second", "first")


def _by_place(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """Two ranges overlap just when one holds the other's start, so the starts are the only places to look at."""
    is_range = pl.col("size_bytes").is_not_null()
    columns = [*SEGMENT, "access", "stream", "direction", "basis"]
    ranges = rows.lazy().filter(is_range).rename({"address": "start"})
    distinct = ranges.select(*SEGMENT, "start", "size_bytes").unique()
    covered = points_within(distinct, rows.lazy(), SEGMENT, _MOST_PLACES_PER_RANGE)
    spread = ranges.join(covered, on=[*SEGMENT, "start", "size_bytes"]).select(*columns, "address")
    pointers = pl.concat([rows, places_spanned(run, rows)]).lazy().filter(~is_range)
    placed = pl.concat([pointers.select(*columns, "address"), spread])
    return placed.filter(pl.col("stream").n_unique().over(SPOT) > 1).sort(*SPOT, "access").collect()


def _neighbours(placed: pl.DataFrame) -> pl.DataFrame:
    """The kinds are kept apart so that a doubtful access between two firm ones does not hide their race."""
    kinds = [
        (ACCESS.is_exact & ACCESS.writes, pl.lit(True)),
        (ACCESS.is_exact & ACCESS.reads, ACCESS.may_write),
        (~ACCESS.is_exact & ACCESS.writes, ~ACCESS.is_lookalike),
        (ACCESS.is_undirected, ~ACCESS.is_lookalike),
    ]
    return nearest_pairs(placed, SPOT, "access", kinds)
