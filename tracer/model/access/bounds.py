"""The memory that an access may use, and the columns that decide its bytes."""

from typing import NamedTuple

import polars as pl

from hipscope.tracer.model.access.terms import BUFFER, SEGMENT
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.run import Run, per_run

NO_END = 1 << 62


class Party(NamedTuple):
    """One pointer of one operation. Equal ones touch the same bytes. The fields are columns of `with_bounds`."""

    address: int
    size_bytes: int | None
    rows: int | None
    stride_bytes: int | None
    layers: int | None
    layer_bytes: int | None
    shape: int | None
    offset: int | None
    direction: int
    origin: int | None
    start: int
    end: int


@per_run
def _bounds(run: Run) -> pl.DataFrame:
    """Mappings that lie side by side are one range."""
    is_block = pl.col("parent").is_not_null()
    start = pl.when(is_block).then("address").otherwise(pl.col("address").min().over(SEGMENT))
    return allocations(run).select(*BUFFER, start=start, end="limit")


def with_bounds(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """Adds the `start` and the `end` of the innermost buffer to rows of `accesses`. An unknown one bounds nothing."""
    bounded = rows.join(_bounds(run), on=BUFFER, how="left", maintain_order="left")
    return bounded.with_columns(pl.col("start").fill_null(0), pl.col("end").fill_null(NO_END))


def party_of(row: Row) -> Party:
    return Party._make(row[name] for name in Party._fields)


def parties_of(rows: pl.DataFrame, prefix: str = "") -> list[Party]:
    return list(map(Party._make, rows.select(prefix + name for name in Party._fields).iter_rows()))
