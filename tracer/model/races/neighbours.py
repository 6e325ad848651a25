"""Picks the few pairs that show whether anything in a group is unordered."""

from collections.abc import Sequence

import polars as pl


def nearest_pairs(
    rows: pl.DataFrame, group: Sequence[str], number: str, kinds: Sequence[tuple[pl.Expr, pl.Expr]]
) -> pl.DataFrame:
    """The `group` columns, and the `number`s of two rows on different streams as `first` and `second`.

    `rows` are sorted by `group` and `number`, which is the order of issue. Each of `kinds` picks some rows, and the
    rows that conflict with those. Each of the latter is paired with the nearest of the former before and after it. If
    those are ordered then so is everything beyond them, so the work stays linear.
    """
    numbered = rows.with_columns(group_id=pl.struct(group).rle_id())
    pairs = []
    for is_kind, conflicts in kinds:
        anchor = pl.when(is_kind).then(pl.int_range(pl.len()))
        for nearest in (anchor.shift().forward_fill(), anchor.shift(-1).backward_fill()):
            own, other = pl.col(number), pl.col(number).gather(nearest)
            is_alike = pl.col("group_id").gather(nearest) == pl.col("group_id")
            kept = is_alike & (pl.col("stream").gather(nearest) != pl.col("stream")) & conflicts
            ends = {"first": pl.min_horizontal(own, other), "second": pl.max_horizontal(own, other)}
            pairs.append(numbered.lazy().select(*group, **ends, kept=kept).filter("kept").drop("kept"))
    distinct = pl.concat(pairs).group_by("first", "second").agg(pl.col(group).min())
    return distinct.select(*group, "first", "second").collect()
