"""Cheap work on columns of text: once for each distinct value, and at fixed strings.

Taking text apart at those costs a tenth of what a capturing regular expression does.
"""

from collections.abc import Callable
from typing import Any

import polars as pl


def before(text: pl.Expr, separator: str) -> pl.Expr:
    """Up to the first `separator`; all of `text` if there is none."""
    return text.str.slice(0, text.str.find(separator, literal=True))


def after(text: pl.Expr, separator: str) -> pl.Expr:
    """From the end of the first `separator`; null if there is none."""
    return text.str.slice(text.str.find(separator, literal=True) + len(separator))


def between(text: pl.Expr, start: str, end: str) -> pl.Expr:
    return before(after(text, start), end)


def codes(text: pl.Series) -> pl.Series:
    """Equal numbers for equal strings. The categories are private, so they are freed with the result."""
    return text.cast(pl.Categorical(pl.Categories.random())).to_physical()


def by_distinct(rows: pl.DataFrame, column: str, parse: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
    """Replaces `column` with what `parse` makes of it, row for row, parsing each distinct value once."""
    distinct = rows[column].unique().to_frame()
    parsed = distinct.hstack(parse(distinct))
    return rows.join(parsed, on=column, how="left", maintain_order="left", nulls_equal=True).drop(column)


def map_distinct(values: pl.Series, function: Callable[[Any], object], dtype: type[pl.DataType]) -> pl.Series:
    """What `function` makes of each value, row for row. It is called once for each distinct value, and not for null."""
    distinct = values.drop_nulls().unique()
    results = pl.Series([function(value) for value in distinct], dtype=dtype)
    return values.replace_strict(distinct, results, default=None, return_dtype=dtype)
