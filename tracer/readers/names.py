"""Kernel names in one spelling, whichever way a source wrote them."""

import re
from functools import lru_cache

import polars as pl
import pycxxfilt

_SUFFIX = re.compile(r"(?: \[clone \.kd\]| \(\.kd\)|\.kd|\.intern\.\w+|\.static\.\w+)+$")


@lru_cache(maxsize=1 << 14)
def readable(symbol: str) -> str:
    name = _SUFFIX.sub("", symbol.strip())
    if not name.startswith("_Z"):
        return name
    try:
        return pycxxfilt.demangle(name) or name
    except ValueError:  # cut short, as the runtime does at 4095 bytes
        return name


def with_kernel_names(rows: pl.DataFrame) -> pl.DataFrame:
    """From `symbol`, adds `kernel`, and keeps `symbol` only where the two differ."""
    symbols = rows["symbol"].drop_nulls().unique()
    names = pl.Series([readable(symbol) for symbol in symbols], dtype=pl.String)
    kernel = pl.col("symbol").replace_strict(symbols, names, default=None, return_dtype=pl.String)
    return rows.with_columns(kernel=kernel).with_columns(
        symbol=pl.when(pl.col("symbol") != pl.col("kernel")).then("symbol")
    )
