"""Lets plain Python search a column without copying it. A polars call costs too much to make one per screen cell."""

from collections.abc import Sequence

import polars as pl


def integers(column: pl.Series) -> Sequence[int]:
    """The column as a sequence that `bisect` can search. Nulls read as 0."""
    if column.is_empty():
        return ()
    array = column.cast(pl.Int64).fill_null(0).rechunk().to_arrow()
    return memoryview(array.buffers()[1]).cast("q")[array.offset : array.offset + len(array)]
