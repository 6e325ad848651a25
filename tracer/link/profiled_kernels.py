"""Which of a profiler's kernels are which of the log's, once the two are known to be of one process."""

import polars as pl

from hipscope.tracer.link.timelines import TimedRecords, of_common_names
from hipscope.tracer.tables.schema import GROUPS

_START = pl.col("start_ns")


def _group_count(suffix: str) -> pl.Expr:
    x, y, z = (pl.col(name + suffix) for name in GROUPS)
    return x * y.fill_null(1) * z.fill_null(1)


_SAME_GRID = (_group_count("") == _group_count("_right")).fill_null(True)


def paired_kernels(log: TimedRecords, profile: TimedRecords, calls: pl.DataFrame, offset_ns: int) -> pl.DataFrame:
    """`kept` and `dropped`: by their calls where those are paired, and otherwise by their order."""
    logged = log.kernels.rename({"id": "kept"})
    traced = profile.kernels.rename({"id": "dropped"}).with_columns(_START + offset_ns)
    traced = traced.join(calls.select(call="dropped", own="kept"), on="call", how="left", maintain_order="left")
    is_loose = pl.col("call").is_null()
    loose, traced = traced.filter(is_loose), traced.with_columns(call="own").drop_nulls("call")
    found = []
    for key in (["call", "name"], ["call"]):  # a packet can be logged without a name
        nth = pl.int_range(pl.len()).over(key)
        met = logged.with_columns(nth=nth).join(traced.with_columns(nth=nth), on=[*key, "nth"])
        found.append(met.filter(_SAME_GRID | pl.lit("name" in key)).select("kept", "dropped"))
        logged = logged.join(found[-1], on="kept", how="anti", maintain_order="left")
        traced = traced.join(found[-1], on="dropped", how="anti", maintain_order="left")
    if not (loose.is_empty() or logged.is_empty()):
        found.append(_paired_in_order(logged, loose, log.span.last_ns))
    return pl.concat(found)


def _paired_in_order(logged: pl.DataFrame, traced: pl.DataFrame, log_end_ns: int) -> pl.DataFrame:
    """All kernels as one sequence if that fits. Threads or missing lines upset it, and then each name is its own."""
    logged, traced = of_common_names(logged.drop_nulls("issued_ns"), traced.drop_nulls("start_ns"))
    met = _aligned(logged.with_columns(series=0), traced.with_columns(series=0), log_end_ns)
    if met.is_empty() or not met.select(((pl.col("name") == pl.col("name_right")) & _SAME_GRID).all()).item():
        met = _aligned(logged.with_columns(series="name"), traced.with_columns(series="name"), log_end_ns)
    return met.filter(_SAME_GRID).select("kept", "dropped")


def _aligned(logged: pl.DataFrame, traced: pl.DataFrame, log_end_ns: int) -> pl.DataFrame:
    """Either may lack its start. Of the shifts under which no kernel runs before its launch, the tightest is taken.

    Each `series` of kernels is shifted apart.
    """
    nth = pl.int_range(pl.len()).over("series")
    logged, traced = logged.with_columns(nth=nth), traced.with_columns(nth=nth)
    launched = logged.select("series", latest="nth", at="issued_ns").sort("at", "latest")
    shifts = (
        traced.filter(log_end_ns >= _START)
        .sort("start_ns")
        .join_asof(launched, left_on="start_ns", right_on="at", by="series", check_sortedness=False)
        .group_by("series")
        .agg(shift=(pl.col("latest").fill_null(-1) - pl.col("nth")).min())
    )
    shifted = traced.join(shifts, on="series").with_columns(pl.col("nth") + pl.col("shift"))
    return logged.join(shifted, on=["series", "nth"])
