"""The steps of a run that was recorded with `--values`, and the public `values` table."""

import polars as pl

from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.objects.memory import resolve
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import STEPS, Action
from hipscope.tracer.rocm.kernels import is_runtime_kernel
from hipscope.tracer.tables.events import CALLS
from hipscope.tracer.tables.values import VALUE_STEPS, VALUES, Use

IS_BEFORE, IS_AFTER = pl.col("moment") == "before", pl.col("moment") == "after"
IS_INPUT = IS_BEFORE & ~pl.col("direction").is_in([Use.WRITE, Use.BEYOND]).fill_null(False)
IS_OUTPUT = IS_AFTER & pl.col("direction").ne_missing(Use.BEYOND)
_BYTES = pl.col("size_bytes") * pl.col("rows")
SUMMED = (
    pl.col("nans", "infinities", "zeros").sum(),
    pl.col("minimum").min(),
    pl.col("maximum").max(),
    pl.when(pl.col("norm").is_not_null().any()).then(pl.col("norm").pow(2).sum().sqrt()).alias("norm"),
    pl.when(pl.col("digest").is_not_null().all()).then(pl.col("digest").str.join()).alias("digest"),
    pl.col("nans").is_not_null().all().alias("has_statistics"),
    _BYTES.sum(),
    (pl.col("unchanged_bytes") == _BYTES).fill_null(False).all().alias("is_unchanged"),
)
"""Aggregations that make one range of several."""
_RANGE = ("call", "direction", "offset", "role", "address", "size_bytes", "rows", "type")
_SAME_BYTES = ("process", "buffer", "address", "size_bytes", "rows", "digest")
_OF_TYPE = ("type", "nans", "infinities", "zeros", "minimum", "maximum", "norm", "first_nan")


def has_values(run: Run) -> bool:
    return run.has(VALUE_STEPS)


def _with_calls(run: Run, rows: pl.LazyFrame) -> pl.LazyFrame:
    calls = run.recorded(CALLS).filter(domain="hip").select("process", "thread", call="id").sort("call")
    by = ("process", "thread")
    return rows.sort("id").join_asof(calls, left_on="id", right_on="call", by=by, check_sortedness=False)


@per_run
def value_steps(run: Run) -> pl.DataFrame:
    """`process`, `call`, `event`, `name`, `action` and `outcome` of each, in order. One not taken has no outcome.

    `launch` is its number for `--values-launches`.
    """
    calls = operations(run).lazy().filter(is_action(*STEPS), ~pl.col("failed"), pl.col("stream_capture").is_null())
    kernels = dispatches(run).lazy().filter(~is_runtime_kernel(pl.col("kernel")).fill_null(False))
    kernels = kernels.select("call", "kernel", dispatch="id").unique("call", keep="last")
    outcomes = _with_calls(run, run.recorded(VALUE_STEPS)).select("call", "outcome").unique("call")
    is_launch, counts = is_action(Action.LAUNCH), is_action(Action.LAUNCH, Action.LAUNCH_GRAPH)
    return (
        calls.rename({"id": "call"})
        .join(kernels, on="call", how="left")
        .join(outcomes, on="call", how="left")
        .select(
            *("process", "call", "action", "outcome"),
            event=pl.coalesce(pl.when(is_launch).then("dispatch"), "call"),
            name=pl.coalesce(pl.when(is_launch).then("kernel"), "name"),
        )
        .sort("call")
        .with_columns(launch=(counts.cum_sum() + ~counts).over("process"))
        .collect()
    )


@per_run
def values(run: Run) -> pl.DataFrame:
    """The `values` table, step by step."""
    if not run.has(VALUES):
        return pl.DataFrame(schema=VALUES.schema)
    steps = value_steps(run).lazy().select("call", "event", "name")
    rows = _with_calls(run, run.recorded(VALUES)).join(steps, on="call").sort("call", "id").collect()
    rows = rows.with_columns(resolve(run, rows, at="call", blocks=True))
    return VALUES.conform(_with_types_from_other_steps(rows.lazy()), derived=True).collect()


def _with_types_from_other_steps(rows: pl.LazyFrame) -> pl.LazyFrame:
    """An upload has no type yet, nor has a tensor that an operator is making. Who reads the same bytes may know it."""
    typed = rows.drop_nulls("type").select(*_SAME_BYTES, *_OF_TYPE).unique(_SAME_BYTES, keep="first")
    is_lent = pl.col("type").is_null() & pl.col("is_sure")
    return rows.join(typed, on=_SAME_BYTES, how="left", suffix="_lent", maintain_order="left").with_columns(
        pl.when(is_lent).then(f"{name}_lent").otherwise(name).alias(name) for name in _OF_TYPE
    )


@per_run
def after_steps(run: Run) -> pl.DataFrame:
    """The rows after each step, with the `old_nans` and `old_infinities` from before it."""
    old = pl.col("nans", "infinities").name.prefix("old_")
    before = values(run).filter(IS_BEFORE).select(*_RANGE, old).unique(_RANGE)
    return values(run).filter(IS_AFTER).join(before, on=_RANGE, how="left", nulls_equal=True, maintain_order="left")
