"""Pairs of accesses to the same memory that nothing orders, and of which one may write."""

import polars as pl

from hipscope.tracer.base.ranges import points_within
from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.guesses import places_spanned
from hipscope.tracer.model.access.terms import ACCESS
from hipscope.tracer.model.access.workspaces import as_borrowed
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.order.clocks import Ordering, ordering
from hipscope.tracer.model.order.waits import HOST
from hipscope.tracer.model.races.neighbours import nearest_pairs
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action

# A large copy into a sub-allocator's segment covers every tensor that was ever there.
_MOST_PLACES_PER_RANGE = 1024
SEGMENT = ("process", "segment")
SPOT = (*SEGMENT, "address")
"""One byte of memory, through whichever buffer it is reached."""
_PAIR_SCHEMA = dict.fromkeys((*SPOT, "first", "second"), pl.Int64)


@per_run
def contested(run: Run) -> pl.DataFrame:
    """The accesses to buffers that several streams use, numbered as `access` in the order of their ticks."""
    rows = accesses(run)
    if rows["stream"].drop_nulls().n_unique() < 2:
        return rows.clear().with_columns(access=pl.lit(0, pl.Int64))
    live = rows.lazy().filter(pl.col("stream").is_not_null(), pl.col("buffer").is_not_null(), pl.col("freed").is_null())
    shared = (
        live.group_by(SEGMENT)
        .agg(pl.col("stream").n_unique(), may_write=(~ACCESS.reads).any())
        .filter(pl.col("stream") > 1, "may_write")
    )
    kept = live.join(shared, on=SEGMENT, how="semi", maintain_order="left").collect()
    return as_borrowed(run, kept).with_columns(access=pl.int_range(pl.len(), dtype=pl.Int64))


@per_run
def unordered_pairs(run: Run) -> pl.DataFrame:
    """`first` and `second` (rows of `contested`), and the `process`, `segment` and `address` where they meet.

    `may_be_signalled`: the pair is ordered after all if a host function signals the host, which no log shows.
    """
    rows = contested(run)
    found = [pl.DataFrame(schema={**_PAIR_SCHEMA, "may_be_signalled": pl.Boolean})]
    if rows.is_empty():
        return found[0]
    host_functions = operations(run).filter(is_action(Action.HOST_FUNCTION))["id"]
    is_signal = (pl.col("waiter") == HOST) & pl.col("call").is_in(host_functions.implode())
    for (process,), pairs in _neighbours(_by_place(run, rows)).partition_by("process", as_dict=True).items():
        points = pl.DataFrame(
            rows[name].gather(pairs[side]).alias(f"{side}_{name}")
            for side in ("first", "second")
            for name in ("stream", "tick")
        )
        order = ordering(run, process)
        with_signals = without_signals = order.ordered(points)
        if len(shown := order.waits.filter(~is_signal)) < len(order.waits):
            without_signals = Ordering(shown).ordered(points)
        found.append(pairs.with_columns(may_be_signalled=with_signals).filter(~without_signals))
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
