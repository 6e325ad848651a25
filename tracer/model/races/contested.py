"""What a search for races starts from."""

import polars as pl

from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.terms import ACCESS, SEGMENT
from hipscope.tracer.model.access.workspaces import as_borrowed
from hipscope.tracer.model.calls.callers import calls_of_xla
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.order.clocks import Ordering, ordering
from hipscope.tracer.model.order.waits import HOST
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action


@per_run
def contested(run: Run) -> pl.DataFrame:
    """The accesses to buffers that several streams use, numbered as `access` in the order of their ticks."""
    rows = accesses(run)
    if rows["stream"].drop_nulls().n_unique() < 2:
        return rows.clear().with_columns(access=pl.lit(0, pl.Int64))
    live = rows.lazy().filter(pl.col("stream").is_not_null(), pl.col("buffer").is_not_null(), pl.col("freed").is_null())
    shared = (
        live.group_by(SEGMENT)
        .agg(pl.col("stream").n_unique(), may_write=(~ACCESS.reads).any())
        .filter(pl.col("stream") > 1, "may_write")
    )
    kept = live.join(shared, on=SEGMENT, how="semi", maintain_order="left").collect()
    return as_borrowed(run, kept).with_columns(access=pl.int_range(pl.len(), dtype=pl.Int64))


@per_run
def _following_signals(run: Run) -> pl.Series:
    host_functions = operations(run).filter(is_action(Action.HOST_FUNCTION))
    own = calls_of_xla(run).implode()
    others = host_functions.filter(~pl.col("id").is_in(own))["process"].implode()
    return operations(run).filter(pl.col("id").is_in(own), ~pl.col("process").is_in(others))["id"]


def follows_signals(run: Run, tick: str) -> pl.Expr:
    """XLA learns that work has ended from its host functions, and holds its own later work back until then."""
    return pl.col(tick).is_in(_following_signals(run).implode())


@per_run
def without_signals(run: Run, process: int) -> Ordering:
    """The order that holds even if no host function signals the host."""
    host_functions = operations(run).filter(is_action(Action.HOST_FUNCTION))["id"]
    is_signal = (pl.col("waiter") == HOST) & pl.col("call").is_in(host_functions.implode())
    order = ordering(run, process)
    shown = order.waits.filter(~is_signal)
    return Ordering(shown) if len(shown) < len(order.waits) else order
