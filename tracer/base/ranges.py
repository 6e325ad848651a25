"""Finds the points that lie within ranges, without comparing each with each."""

from collections.abc import Sequence

import polars as pl


def points_within(
    ranges: pl.LazyFrame, points: pl.LazyFrame, by: Sequence[str], most: int | None = None
) -> pl.LazyFrame:
    """Pairs each row of `ranges` (`start`, `size_bytes`) with the distinct `points` (`address`) in it.

    Sorted, those points are consecutive, so the first and the last tell them all. A range of unknown size holds
    only its start. With `most`, a range gets only that many of its lowest points.
    """
    numbered = points.select(*by, "address").unique().sort(*by, "address").with_row_index("point")
    last_byte = pl.col("start") + pl.col("size_bytes").fill_null(1).clip(1) - 1
    bounded = (
        ranges.with_columns(last_byte=last_byte)
        .sort("start")
        .join_asof(numbered, left_on="start", right_on="address", by=by, strategy="forward", check_sortedness=False)
        .rename({"point": "first_point"})
        .drop("address")
        .sort("last_byte")
        .join_asof(numbered, left_on="last_byte", right_on="address", by=by, check_sortedness=False)
        .filter(pl.col("first_point") <= pl.col("point"))
    )
    end = pl.col("point") + 1 if most is None else pl.min_horizontal(pl.col("point") + 1, pl.col("first_point") + most)
    return (
        bounded.with_columns(point=pl.int_ranges("first_point", end, dtype=pl.UInt32))
        .drop("address", "first_point", "last_byte")
        .explode("point")
        .join(numbered.drop(by), on="point")
        .drop("point")
    )
