"""Reads the `step` and `values` lines of `record --values`, which native/steps.c writes."""

import polars as pl

from hipscope.tracer.base.numbers import decimal, hexadecimal
from hipscope.tracer.readers.text.context import TextSource
from hipscope.tracer.tables.values import VALUE_STEPS, VALUES

VALUE_KINDS = ("step", "values")
_ORIGIN = ("id", "line", "process", "thread")
_COUNTS = {
    **{name: name for name in ("position", "offset", "rows", "nans", "infinities", "zeros")},
    "size_bytes": "bytes",
    "stride_bytes": "stride",
    "unchanged_bytes": "unchanged",
}


def _field(key: str) -> pl.Expr:
    return pl.col("fields").str.extract(f" {key}=([^ ]+)")


def _real(key: str) -> pl.Expr:
    """The program's locale may have a decimal comma."""
    return _field(key).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def add_values(source: TextSource, records: pl.DataFrame) -> None:
    if records.is_empty():
        return
    source.add(VALUE_STEPS, records.filter(kind="step").select(*_ORIGIN, outcome=_field("outcome")))
    rows = records.filter(kind="values").select(
        *_ORIGIN,
        *(_field(name).alias(name) for name in ("moment", "direction", "role", "basis", "digest", "type")),
        *(decimal(_field(key)).alias(name) for name, key in _COUNTS.items()),
        *(hexadecimal(_field(name)).alias(name) for name in ("address", "first_nan")),
        *(_real(name).alias(name) for name in ("minimum", "maximum", "norm")),
        is_sure=_field("sure") == "1",
    )
    whole = rows.drop_nulls(["moment", "address", "size_bytes", "rows", "stride_bytes"])
    source.add(VALUES, whole.with_columns(stride_bytes=pl.when(pl.col("rows") > 1).then("stride_bytes")))
