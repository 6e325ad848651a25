"""Pairs of accesses to the same memory that nothing orders, and of which one may write."""

import polars as pl

from tracer.hip.calls import Action
from tracer.model.accesses import BUFFER, PLACE, accesses
from tracer.model.handles import handles
from tracer.model.library_kernels import LIBRARY_KERNELS
from tracer.model.operations import is_action, operations
from tracer.model.ordering import Ordering, ordering
from tracer.model.pointer_uses import Use
from tracer.model.ranges import points_within
from tracer.model.spans import places_spanned
from tracer.model.waits import HOST
from tracer.run import Run, per_run

# A large copy into a sub-allocator's segment covers every tensor that was ever there.
_MOST_PLACES_PER_RANGE = 1024
_USE = pl.col("use")
_PAIR_SCHEMA = dict.fromkeys((*PLACE, "first", "second"), pl.Int64)


@per_run
def contested(run: Run) -> pl.DataFrame:
    """The accesses to buffers that several streams use, numbered as `access` in the order of their ticks."""
    rows = accesses(run)
    if rows["stream"].drop_nulls().n_unique() < 2:
        return rows.clear().with_columns(access=pl.lit(0, pl.Int64))
    live = rows.lazy().filter(pl.col("stream").is_not_null(), pl.col("buffer").is_not_null(), pl.col("freed").is_null())
    shared = (
        live.group_by(BUFFER).agg(pl.col("stream").n_unique(), _USE.max()).filter(pl.col("stream") > 1, _USE > Use.READ)
    )
    kept = live.join(shared, on=BUFFER, how="semi", maintain_order="left").collect()
    return _by_library_conventions(run, kept).with_columns(access=pl.int_range(pl.len(), dtype=pl.Int64))


def _by_library_conventions(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """Each rocBLAS call borrows its handle's whole workspace. hipBLASLt clears its counters once, and never waits."""
    if rows.is_empty():
        return rows
    owned = handles(run).select(*BUFFER, "library", "workspace").unique(BUFFER)
    is_workspace = (pl.col("library") == "rocblas").fill_null(False) & (pl.col("address") >= pl.col("workspace"))
    holds_counters = (pl.col("library") == "hipblaslt") | (pl.col("role") == "synchronizer").any().over(BUFFER)
    is_clearing = pl.col("name").str.starts_with("hipMemset") & (pl.col("buffer_offset") == 0) & holds_counters
    # Of a workspace that the program lends, the log shows only the places that kernels known to need one are given.
    is_lent = (pl.col("role") == "workspace").any().over(PLACE) & pl.col("name").str.contains(LIBRARY_KERNELS)
    return (
        rows.join(owned, on=BUFFER, how="left", maintain_order="left")
        .filter(~is_clearing.fill_null(False))
        .with_columns(
            address=pl.when(is_workspace).then("workspace").otherwise("address"),
            role=pl.when(is_workspace).then(pl.lit("workspace")).otherwise("role"),
        )
        .with_columns(
            role=pl.when(is_lent & (pl.col("role") != "synchronizer").fill_null(True))
            .then(pl.lit("workspace"))
            .otherwise("role")
        )
        .drop("library", "workspace")
    )


@per_run
def unordered_pairs(run: Run) -> pl.DataFrame:
    """`first` and `second` (rows of `contested`), and the `process`, `buffer` and `address` where they meet.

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
    columns = [*BUFFER, "access", "stream", "use", "is_kernel"]
    ranges = rows.lazy().filter(is_range).rename({"address": "start"})
    distinct = ranges.select(*BUFFER, "start", "size_bytes").unique()
    covered = points_within(distinct, rows.lazy(), BUFFER, _MOST_PLACES_PER_RANGE)
    spread = ranges.join(covered, on=[*BUFFER, "start", "size_bytes"]).select(*columns, "address")
    pointers = pl.concat([rows, places_spanned(run, rows)]).lazy().filter(~is_range)
    placed = pl.concat([pointers.select(*columns, "address"), spread])
    return placed.filter(pl.col("stream").n_unique().over(PLACE) > 1).sort(*PLACE, "access").collect()


def _neighbours(placed: pl.DataFrame) -> pl.DataFrame:
    """Pairs each access with the nearest of each kind before and after it, at its place.

    If those are ordered then so is everything beyond them, so the work stays linear. The kinds are kept apart so
    that a doubtful access between two firm ones does not hide their race.
    """
    kinds = [
        ((_USE == Use.WRITE) & ~pl.col("is_kernel"), pl.lit(True)),
        ((_USE == Use.READ) & ~pl.col("is_kernel"), _USE >= Use.UNKNOWN),
        ((_USE >= Use.OUTPUT) & pl.col("is_kernel"), _USE >= Use.READ),
        (_USE == Use.UNKNOWN, _USE >= Use.READ),
    ]
    numbered = placed.with_columns(place=pl.struct(PLACE).rle_id())
    pairs = []
    for is_kind, conflicts in kinds:
        anchor = pl.when(is_kind).then(pl.int_range(pl.len()))
        for nearest in (anchor.shift().forward_fill(), anchor.shift(-1).backward_fill()):
            own, other = pl.col("access"), pl.col("access").gather(nearest)
            meets = (pl.col("place").gather(nearest) == pl.col("place")) & (
                pl.col("stream").gather(nearest) != pl.col("stream")
            )
            ends = {"first": pl.min_horizontal(own, other), "second": pl.max_horizontal(own, other)}
            pairs.append(numbered.lazy().select(*PLACE, **ends, kept=meets & conflicts).filter("kept").drop("kept"))
    return pl.concat(pairs).group_by("first", "second").agg(pl.col(PLACE).min()).select(list(_PAIR_SCHEMA)).collect()
