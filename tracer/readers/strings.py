"""Takes text apart at fixed strings, which costs a tenth of what a capturing regular expression does."""

from collections.abc import Callable

import polars as pl


def before(text: pl.Expr, separator: str) -> pl.Expr:
    """Up to the first `separator`; all of `text` if there is none."""
    return text.str.slice(0, text.str.find(separator, literal=True))


def after(text: pl.Expr, separator: str) -> pl.Expr:
    """From the end of the first `separator`; null if there is none."""
    return text.str.slice(text.str.find(separator, literal=True) + len(separator))


def codes(text: pl.Series) -> pl.Series:
    """Equal numbers for equal strings. The categories are private, so they are freed with the result."""
    return text.cast(pl.Categorical(pl.Categories.random())).to_physical()


def by_distinct(rows: pl.DataFrame, column: str, parse: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
    """Replaces `column` with what `parse` makes of it, row for row, parsing each distinct value once."""
    distinct = rows[column].unique().to_frame()
    parsed = distinct.hstack(parse(distinct))
    return rows.join(parsed, on=column, how="left", maintain_order="left", nulls_equal=True).drop(column)
