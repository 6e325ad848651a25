"""The calls whose effect on the order of work the waits do not describe."""

import polars as pl

from hipscope.tracer.model.calls.operations import is_action, logged_streams, operations
from hipscope.tracer.model.order.clocks import finished_at
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import ANY_ORDER_LAUNCH, Action


def unknown_calls(run: Run) -> pl.DataFrame:
    """The rows of `operations` that may be work or waits, in processes that have several streams to order."""
    several = logged_streams(run).filter(pl.len().over("process") > 1)
    calls = operations(run).filter(is_action(Action.UNKNOWN), ~pl.col("failed"))
    return calls.join(several, on="process", how="semi", maintain_order="left")


def overtaking_launches(run: Run) -> pl.DataFrame:
    """The rows of `operations` whose kernel was allowed to start while earlier work on its stream might still run."""
    is_in_any_order = is_action(Action.LAUNCH) & (pl.col("flags") & ANY_ORDER_LAUNCH != 0)
    if not operations(run).select(is_in_any_order.any()).item():
        return operations(run).clear()
    is_work = is_action(Action.LAUNCH, Action.COPY, Action.FILL, Action.LAUNCH_GRAPH, Action.WAIT_EVENT)
    work = operations(run).filter(is_work, ~pl.col("failed"), pl.col("stream_capture").is_null())
    followers = work.with_columns(tick=pl.col("id").shift().over("process", "stream")).drop_nulls("tick")
    launches = followers.filter(is_in_any_order)
    return launches.filter((finished_at(run, launches) > launches["id"]).fill_null(True))
