"""Every unordered pair, with what its bytes say of it."""

from typing import NamedTuple

import polars as pl

from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.bounds import parties_of, with_bounds
from hipscope.tracer.model.access.terms import DIRECTION_OF_MODE, FIRST, SECOND, SEGMENT, AccessColumns
from hipscope.tracer.model.calls.operations import operations
from hipscope.tracer.model.races.branches import unordered_branches
from hipscope.tracer.model.races.contested import contested
from hipscope.tracer.model.races.pairs import unordered_pairs
from hipscope.tracer.model.races.verdicts import MEETING_SCHEMA, Verdict
from hipscope.tracer.model.run import Run, per_run


class Judged(NamedTuple):
    rows: pl.DataFrame
    """Those of `contested`, and of graphs' branches, in the segments that have pairs."""
    pairs: pl.DataFrame
    """Those that are not shown to be apart, in order. `verdict` is null unless both sides have bytes.

    The columns of `with_bounds` are there twice, as `first_…` and `second_…`, with the directions in which they meet. A
    pair inside one graph has its launch as `replay`.
    """


@per_run
def judged(run: Run) -> Judged:
    rows, pairs = contested(run), unordered_pairs(run).with_columns(replay=pl.lit(None, pl.Int64))
    if branches := unordered_branches(run, len(rows)):
        rows, pairs = pl.concat([rows, branches.rows]), pl.concat([pairs, branches.pairs], how="diagonal")
    if pairs.is_empty():
        return Judged(rows, pairs)
    rows = rows.join(pairs.select(SEGMENT).unique(), on=SEGMENT, how="semi")
    sources = operations(run).select(since="id", copied_from="src")
    described = with_bounds(run, rows).join(sources, on="since", how="left").drop(*SEGMENT, "freed")
    for side in ("first", "second"):
        named = described.select(pl.all().name.prefix(f"{side}_"))
        pairs = pairs.join(named, left_on=side, right_on=f"{side}_access", maintain_order="left")
    pairs = pairs.filter(~(FIRST.is_atomic & SECOND.is_atomic)).with_row_index("pair")
    pairs = pairs.join(_meetings(run, pairs), on="pair", how="left", maintain_order="left")
    are_ranges = FIRST.is_one_range & SECOND.is_one_range
    start = pl.max_horizontal(FIRST["address"], SECOND["address"])
    shared_bytes = pl.min_horizontal(side["address"] + side["size_bytes"] for side in (FIRST, SECOND)) - start
    of_ranges = pl.when(shared_bytes > 0).then(Verdict.MEET).otherwise(Verdict.APART).cast(pl.Int8)
    pairs = pairs.with_columns(
        *map(_direction, (FIRST, SECOND)),
        verdict=pl.when(are_ranges).then(of_ranges).otherwise("verdict"),
        address=pl.when(are_ranges).then(start).otherwise(pl.coalesce("met_at", "address", start)),
        shared_bytes=pl.when(are_ranges).then(shared_bytes).otherwise("shared_bytes"),
    )
    return Judged(rows, pairs.filter(pl.col("verdict").ne_missing(Verdict.APART)).drop("pair", "met_at"))


def _direction(side: AccessColumns) -> pl.Expr:
    directions = {int(mode): int(direction) for mode, direction in DIRECTION_OF_MODE.items()}
    met = side["mode"].replace_strict(directions, default=None, return_dtype=pl.Int8)
    return pl.coalesce(met, side["direction"]).alias(f"{side.prefix}direction")


def _meetings(run: Run, pairs: pl.DataFrame) -> pl.DataFrame:
    asked = pairs.filter(FIRST.has_bytes, SECOND.has_bytes, ~(FIRST.is_one_range & SECOND.is_one_range))
    found = []
    if not asked.is_empty():
        from hipscope.tracer.model.races.meeting import meetings  # it loads numpy and the engine

        sides = [parties_of(asked, side.prefix) for side in (FIRST, SECOND)]
        ends = [end for side in (FIRST, SECOND) for end in _array_ends(run, asked, side)]
        array_ends = dict(zip(sides[0] + sides[1], ends, strict=True))
        found = meetings(run, list(zip(*sides, strict=True)), array_ends)
    return pl.DataFrame(found, MEETING_SCHEMA, orient="row").with_columns(asked["pair"])


def _array_ends(run: Run, pairs: pl.DataFrame, side: AccessColumns) -> pl.Series:
    """In a pool, the next pointer that any kernel is given is the best sign of where an array ends."""
    pointers = accesses(run).filter("is_kernel")["address"].unique().sort()
    following = pointers.extend_constant(None, 1).gather(
        pointers.search_sorted(pairs[f"{side.prefix}address"], "right")
    )
    return pairs.select(pl.min_horizontal(side["end"], following)).to_series()
