"""Kernels that a thread launched while it was capturing, on a stream that was not part of the capture."""

from dataclasses import dataclass

import polars as pl

from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.terms import ACCESS, FIRST, SECOND, Basis
from hipscope.tracer.model.calls.lookup import END_OF_RUN
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action


@dataclass(frozen=True)
class Escapes:
    sharing: pl.DataFrame
    """The first launch of each kernel that shares memory with captured work: `process`, `call`, `thread`, `stream`,
    `begin` (the call that began the capture), `address`, `buffer` and `count`. Of its access `first_name` and
    `first_direction`, and the same of the captured one as `second_…`. `consumes`: it reads what that one may write.
    """
    undecided: int
    """Launches whose pointers, or those of the work that was captured and then replayed, the input does not show."""


def capture_escapes(run: Run) -> Escapes:
    launches = _launches_beside_captures(run)
    if launches.is_empty():
        return Escapes(pl.DataFrame(), 0)
    replays = _first_replays(run)
    uses = accesses(run).filter(~ACCESS.is_lookalike, pl.col("basis") != Basis.WORKSPACE)
    escaped = launches.join(_side(uses, FIRST.prefix, "address", "buffer"), left_on="call", right_on="tick")
    captured = replays.join(_side(uses, SECOND.prefix, "address"), on="tick").drop("tick")
    replayed = launches.filter(pl.col("begin").is_in(replays["begin"].implode()))
    is_known = pl.col("call").is_in(escaped["call"].implode()) & pl.col("begin").is_in(captured["begin"].implode())
    # The same kernel inside and outside is one step that runs while the next is captured.
    escaped = escaped.join(captured, left_on=["begin", "first_name"], right_on=["begin", "second_name"], how="anti")
    kernel = ("process", "first_name")
    sharing = (
        escaped.join(captured.unique(maintain_order=True), on=["begin", "address"], maintain_order="left_right")
        .filter(FIRST.may_write | SECOND.may_write)
        .with_columns(consumes=FIRST.reads, count=pl.col("call").n_unique().over(kernel))
        .sort(~pl.col("consumes"), "call", maintain_order=True)
        .unique(kernel, keep="first", maintain_order=True)
    )
    return Escapes(sharing, len(replayed.filter(~is_known)))


def _side(uses: pl.DataFrame, prefix: str, *shared: str) -> pl.DataFrame:
    return uses.select("tick", *shared, pl.col("name", "direction", "basis").name.prefix(prefix))


def _launches_beside_captures(run: Run) -> pl.DataFrame:
    calls = operations(run).filter(~pl.col("failed")).with_columns(known=pl.col("thread").fill_null(0))
    begins = calls.filter(is_action(Action.BEGIN_STREAM_CAPTURE)).select("process", "known", begin="id")
    if begins.is_empty():
        return begins
    ends = operations(run).filter(is_action(Action.END_STREAM_CAPTURE)).select(begin="stream_capture", end="id")
    spans = begins.join(ends.unique("begin", keep="first"), on="begin", how="left").sort("begin")
    ran = calls.filter(is_action(Action.LAUNCH), pl.col("stream_capture").is_null()).sort("id")
    return (
        ran.join_asof(spans, left_on="id", right_on="begin", by=["process", "known"], check_sortedness=False)
        .filter(pl.col("id").is_between(pl.col("begin"), pl.col("end").fill_null(END_OF_RUN)))
        .select("process", "thread", "stream", "begin", call="id")
    )


def _first_replays(run: Run) -> pl.DataFrame:
    """`begin`, and as `tick` the first launch of a graph that was made of that capture."""
    known = graphs(run)
    builders = operations(run).select(builder="id", begin="stream_capture").drop_nulls()
    versions = known.builders.join(builders, on="builder").select("version", "begin").unique()
    return versions.join(known.launches, on="version").group_by("begin").agg(tick=pl.col("call").min())
