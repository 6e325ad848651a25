"""From the numbers that RCCL is given to the columns of `collectives`."""

import polars as pl

from hipscope.tracer.base.strings import map_distinct
from hipscope.tracer.rocm.collectives import (
    REDUCING,
    REDUCTIONS,
    ROOTED,
    TRANSFERS,
    TYPE_BYTES,
    TYPES,
    Operation,
    operation_of,
)

_OPERATION = pl.col("operation")
_TYPE = pl.col("datatype")
_COUNT = pl.when(_OPERATION != Operation.UNEVEN_ALL_TO_ALL).then("count")
_TYPE_BYTES = {number: TYPE_BYTES[name] for number, name in enumerate(TYPES)}
_COLUMNS = {
    "count": _COUNT,
    "datatype": _TYPE.replace_strict(dict(enumerate(TYPES)), default=None),
    "size_bytes": _COUNT * _TYPE.replace_strict(_TYPE_BYTES, default=None),
    "reduction": pl.when(_OPERATION.is_in(REDUCING)).then(
        pl.col("reduction").replace_strict(dict(enumerate(REDUCTIONS)), default="custom")
    ),
    # MSCCL logs a root of 0 in place of the other rank.
    "root": pl.when(
        _OPERATION.is_in(ROOTED) | (_OPERATION.is_in(TRANSFERS) & ~pl.col("name").str.contains("^msccl"))
    ).then("root"),
}


def with_meanings(calls: pl.DataFrame) -> pl.DataFrame:
    """`calls` has `name`, and the numbers `count`, `datatype`, `reduction` and `root`."""
    return calls.with_columns(operation=map_distinct(calls["name"], operation_of, pl.String)).with_columns(**_COLUMNS)
