"""Kernel names in one spelling, whichever way a source wrote them."""

import re
from functools import lru_cache

import polars as pl
import pycxxfilt

from tracer.readers.strings import map_distinct

RUNTIME_KERNEL = "__amd_rocclr"
"""How the names of the runtime's own kernels begin. They do its copies and fills."""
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
    return rows.with_columns(kernel=map_distinct(rows["symbol"], readable, pl.String)).with_columns(
        symbol=pl.when(pl.col("symbol") != pl.col("kernel")).then("symbol")
    )
