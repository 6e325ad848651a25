"""Ways to handle millions of rows of a wide table, most of whose columns have one value in any one input."""

from collections.abc import Iterator
from typing import Any

import polars as pl

_MANY_ROWS = 10_000


def lean(rows: pl.DataFrame) -> pl.DataFrame:
    """The same rows. A column with one value becomes a literal, which takes no memory until a join copies it."""
    if len(rows) < _MANY_ROWS:
        return rows
    return rows.with_columns(pl.col(_uniform(rows)).first())


def _uniform(rows: pl.DataFrame) -> list[str]:
    def among(some: pl.DataFrame) -> list[str]:
        is_uniform = some.select(pl.all().eq_missing(pl.all().first()).all())
        return [column.name for column in is_uniform if column.item()]

    return among(rows.select(among(rows.gather_every(len(rows) // 100 + 1))))


def collect_sorted(rows: pl.LazyFrame, *keys: str) -> pl.DataFrame:
    """Sorts a column at a time. polars holds several copies of them all."""
    found = rows.collect()
    if len(found) < _MANY_ROWS:
        return found.sort(keys, maintain_order=True)
    uniform = _uniform(found)
    found = found.with_columns(pl.col(uniform).first())
    order = _order(found, [key for key in keys if key not in uniform])
    for index, name in enumerate(found.columns):
        if name not in uniform:
            column = found[name].rechunk()
            found.replace_column(index, column if order is None else column.gather(order))
    return found


def _order(rows: pl.DataFrame, keys: list[str]) -> pl.Series | None:
    """None if they are in order already, as those of one log mostly are."""
    steps = (pl.when(pl.col(key) != pl.col(key).shift()).then(pl.col(key) > pl.col(key).shift()) for key in keys)
    if not keys or (not any(rows[key].has_nulls() for key in keys) and rows.select(pl.coalesce(steps).all()).item()):
        return None
    return rows.select(pl.arg_sort_by(keys, maintain_order=True)).to_series()


def looked_up(keys: pl.Series, table: pl.DataFrame, on: str) -> pl.DataFrame:
    """For each key, the other columns of the one row that has it, or nulls. Unlike a join, it copies nothing else."""
    if table.is_empty():
        return table.drop(on).clear(len(keys))
    if not table[on].is_sorted():
        table = table.sort(on)
    places = table[on].search_sorted(keys).clip(upper_bound=len(table) - 1)
    found = pl.when(table[on].gather(places) == keys).then(places)
    return table.drop(on)[pl.select(found).to_series()]


def collect_rare(rows: pl.LazyFrame, wanted: pl.Expr) -> pl.DataFrame:
    """The `wanted` rows, which are few. A filter unpacks all columns of a stored table, so it stops at the last."""
    count = rows.select(wanted.sum()).collect().item()
    return (rows.filter(wanted).head(count) if count else rows.clear()).collect()


def tuples(rows: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    """As `iter_rows`, in half its time."""
    for some in rows.iter_slices():
        yield from zip(*(column.to_list() for column in some), strict=True)


def stretches(rows: pl.DataFrame, key: str) -> dict[int, pl.DataFrame]:
    """The rows of each value of `key`, by which they are sorted. Unlike `partition_by`, it copies nothing."""
    runs = rows[key].rle().struct.unnest().with_columns(stop=pl.col("len").cum_sum())
    return {value: rows.slice(stop - length, length) for length, value, stop in runs.iter_rows()}
