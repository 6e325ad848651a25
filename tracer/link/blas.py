"""Makes one row of `calls` from each library call, however many of the libraries' logs mention it."""

import polars as pl

from hipscope.tracer.base.numbers import decimal, hexadecimal
from hipscope.tracer.link.linked_tables import LinkedTables
from hipscope.tracer.tables.events import CALLS
from hipscope.tracer.tables.gemm import BLAS_LINES

_FORM, _NAME, _ARGS = pl.col("form"), pl.col("name"), pl.col("args")
_RANKS = {"trace": 0, "bench": 1, "api": 2, "internal": 3, "profile": 4}  # from the most telling kind of log
# hipBLASLt logs its inner functions, and the agent records the public ones.
_PUBLIC_NAMES = {
    "rocblaslt_matmul": "hipblasLtMatmul",
    "rocblaslt_create": "hipblasLtCreate",
    "rocblaslt_destroy": "hipblasLtDestroy",
}


def link_blas_logs(tables: LinkedTables) -> None:
    if not tables.has(BLAS_LINES):
        return
    lines = _with_calls(_without_repeats(tables[BLAS_LINES]), tables[CALLS]).collect()
    tables[BLAS_LINES] = lines.lazy()
    own = _with_operands(lines.lazy().filter(pl.col("call") == pl.col("id")))
    tables[CALLS] = pl.concat([tables[CALLS], CALLS.conform(own)])


def _without_repeats(lines: pl.LazyFrame) -> pl.LazyFrame:
    """A kind of log is on for the whole process, so only the most telling kind is kept."""
    is_hipblaslt = pl.col("domain") == "hipblaslt"
    is_bench = _FORM == "bench"
    rank = _FORM.replace_strict(_RANKS, return_dtype=pl.Int8)
    is_extended_profile = (_FORM == "profile") & _ARGS.str.contains("kernel_name: ", literal=True)
    # hipBLASLt's C++ classes print a bench line and no trace line.
    only_bench = is_bench & is_hipblaslt & ~_ARGS.str.starts_with("--api_method c ")
    next_bench = pl.when(is_bench & ~only_bench).then(_ARGS).shift(-1).over("process", "domain", "source")
    return (
        lines.sort("id")
        .with_columns(
            rank=rank + is_extended_profile.cast(pl.Int8),
            family=pl.when(is_hipblaslt).then(_NAME).otherwise("domain"),
            bench=pl.when(is_bench).then(_ARGS).when(_FORM == "trace").then(next_bench),
            only_bench=only_bench,
        )
        .filter(pl.col("only_bench") | (pl.col("rank") == pl.col("rank").min().over("process", "family")))
    )


def _with_calls(lines: pl.LazyFrame, calls: pl.LazyFrame) -> pl.LazyFrame:
    """A call that the agent or a profiler recorded already has a row. Totals and backend notes are no calls."""
    key = ["process", "public"]
    counted = {"nth": pl.int_range(pl.len()).over(key), "total": pl.len().over(key)}
    known = calls.filter(pl.col("domain") != "hip").select("process", public="name", known="id").sort("known")
    public = pl.when(~pl.col("only_bench")).then(_NAME.replace(_PUBLIC_NAMES))
    is_call = ~_FORM.is_in(["internal", "profile"])
    return (
        lines.with_columns(public=public)
        .with_columns(**counted)
        .join(known.with_columns(**counted), on=[*key, "nth", "total"], how="left", maintain_order="left")
        .join(known.select(*key, recorded=True).unique(), on=key, how="left", maintain_order="left")
        .with_columns(call=pl.when(is_call & pl.col("recorded").is_null()).then("id").when(is_call).then("known"))
    )


def _with_operands(calls: pl.LazyFrame) -> pl.LazyFrame:
    def keyed(key: str) -> pl.Expr:
        return pl.when(_NAME == "rocblaslt_matmul").then(_ARGS).str.extract(rf" {key}=(\w+)")

    new_stream = pl.when(_NAME == "rocblas_set_stream").then(_ARGS).str.splitn(",", 2).struct[0]
    return calls.with_columns(
        stream_address=hexadecimal(pl.coalesce(new_stream, keyed("stream"))),
        dst=hexadecimal(keyed("workSpace")).replace(0, None),
        size_bytes=decimal(keyed("workSpaceSizeInBytes")),
    )
