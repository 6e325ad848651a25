"""Kernels by the line, the operator and the ROCTx range that launched them."""

import polars as pl

from hipscope.tracer.model.calls.callers import operators_of_stacks
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.summary.kernels import DURATION, known_sum
from hipscope.tracer.tables.events import CALLS, MARKERS

_TOTALS = ("count", "timed", "total_ns")
_THREAD = ("process", "thread")


@per_run
def _launched(run: Run) -> pl.DataFrame:
    calls = run.recorded(CALLS).select("thread", "site", "stack", call="id", launched_ns="start_ns")
    operators = operators_of_stacks(run).lazy()
    return (
        dispatches(run)
        .lazy()
        .select("process", "call", compiled_from="operator", duration_ns=DURATION)
        .join(calls, on="call", how="left")
        .join(operators, on=["process", "stack"], how="left")
        .with_columns(operator=pl.coalesce("compiled_from", "operator"))
        .collect()
    )


def _costliest_first(totals: pl.DataFrame, key: str) -> pl.DataFrame:
    return totals.sort("total_ns", "count", key, descending=[True, True, False], nulls_last=True)


def totals_by(run: Run, key: str) -> pl.DataFrame:
    """`key` is `site` or `operator`."""
    duration = pl.col("duration_ns")
    totals = _launched(run).drop_nulls(key).group_by(key)
    return _costliest_first(totals.agg(count=pl.len(), timed=duration.count(), total_ns=known_sum(duration)), key)


def range_totals(run: Run) -> pl.DataFrame:
    """A kernel counts in each range that was open on the thread that launched it."""
    duration = pl.col("duration_ns")
    own = {"count": pl.repeat(1, pl.len()), "timed": duration.is_not_null(), "total_ns": duration.fill_null(0)}
    so_far = (
        _launched(run)
        .drop_nulls("launched_ns")
        .sort("launched_ns")
        .select(
            *_THREAD, "launched_ns", **{name: one.cast(pl.Int64).cum_sum().over(_THREAD) for name, one in own.items()}
        )
    )
    markers = run.recorded(MARKERS).filter(pl.col("start_ns").ne_missing(pl.col("end_ns"))).drop_nulls("start_ns")
    ranges = markers.select(*_THREAD, "start_ns", pl.col("end_ns").fill_null(2**63 - 1), range="text").collect()
    for edge in ("start_ns", "end_ns"):
        before = so_far.select(*_THREAD, pl.col("launched_ns").alias(edge), pl.col(_TOTALS).name.suffix(edge))
        ranges = ranges.sort(edge).join_asof(before, on=edge, by=_THREAD, check_sortedness=False)
    within = {name: pl.col(f"{name}end_ns").fill_null(0) - pl.col(f"{name}start_ns").fill_null(0) for name in _TOTALS}
    totals = ranges.group_by("range").agg(ranges=pl.len(), **{name: one.sum() for name, one in within.items()})
    return _costliest_first(
        totals.filter(pl.col("count") > 0).with_columns(pl.when(pl.col("timed") > 0).then("total_ns")), "range"
    )
