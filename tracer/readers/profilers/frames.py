"""Typed frames from the loosely typed values of JSON and SQLite."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

BATCH_ROWS = 50_000


def columns(integers: str, texts: str = "") -> pl.Schema:
    """Each is names with blanks between."""
    return pl.Schema({**dict.fromkeys(integers.split(), pl.Int64()), **dict.fromkeys(texts.split(), pl.String())})


def looked_up(rows: pl.DataFrame, key: str, table: pl.DataFrame) -> pl.DataFrame:
    """Adds the other columns of `table`. A key that a damaged file repeats adds no rows."""
    return rows.join(table.unique(key, keep="first"), on=key, how="left", maintain_order="left")


def frame(rows: Sequence[Sequence[Any]], schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Rows of values from a file. One that is not of its column's type is null."""
    if not rows:
        return pl.DataFrame(schema=dict(schema))
    values = zip(*rows, strict=True)
    return pl.DataFrame([_series(name, schema[name], column) for name, column in zip(schema, values, strict=True)])


def _series(name: str, dtype: pl.DataType, values: Sequence[Any]) -> pl.Series:
    wanted = str if dtype == pl.String else int
    if set(map(type, values)) <= {wanted, type(None)}:
        try:
            return pl.Series(name, values, dtype)
        except (TypeError, ValueError, OverflowError):
            pass  # beyond 64 bits, or a lone surrogate
    return pl.Series(name, list(map(_text if wanted is str else integer, values)), dtype)


def _text(value: Any) -> str | None:
    return str(value).encode(errors="replace").decode() if isinstance(value, str | int | float) else None


def integer(value: Any) -> int | None:
    """Also from decimal or `0x` text. From 2**63 up it reads as negative, as addresses do."""
    if isinstance(value, str):
        try:
            value = int(value, 16) if value.startswith("0x") else int(value.removesuffix(".0"))
        except ValueError:
            return None
    if type(value) is not int or not -(1 << 63) <= value < 1 << 64:
        return None
    return value - (1 << 64) if value >= 1 << 63 else value


class Batches:
    """Gathers rows one at a time, and keeps only a bounded number of them as Python objects."""

    def __init__(self, schema: Mapping[str, pl.DataType], rows: Iterable[Sequence[Any]] = ()) -> None:
        self._schema = schema
        self._rows: list[Sequence[Any]] = []
        self._frames: list[pl.DataFrame] = []
        for row in rows:
            self.append(row)

    def append(self, row: Sequence[Any]) -> None:
        self._rows.append(row)
        if len(self._rows) >= BATCH_ROWS:
            self._frames.append(frame(self._rows, self._schema))
            self._rows = []

    def frame(self) -> pl.DataFrame:
        return pl.concat([*self._frames, frame(self._rows, self._schema)])
