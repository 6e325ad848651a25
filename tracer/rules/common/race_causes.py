"""Sorts the unordered pairs by the rule that reports them, and takes many pairs together as one cause."""

import polars as pl

from tracer.model.accesses import BUFFER
from tracer.model.conflicts import Grade, conflicts
from tracer.model.streams import StreamKind
from tracer.model.work import streams
from tracer.run import Run, per_run

_SIDES = ("first", "second")


@per_run
def race_causes(run: Run) -> pl.DataFrame:
    """The first pair of each cause, firmest first: the columns of `conflicts`, and these.

    - `rule`: the id of the rule that reports it. `count`: how often it showed.
    - `wait_after`: the last operation on the first's stream that races with the second.
    - `both_ways`: the two streams also race the other way round.

    A buffer's races are one cause, and so are those of all buffers that begin with the same two operations.
    """
    pairs = conflicts(run)
    if pairs.is_empty():
        return pairs
    grade, is_firm = pl.col("grade"), pl.col("grade") > Grade.POSSIBLE
    is_reversed = (pl.col("first_stream") == pl.col("second_stream").first()) & (
        pl.col("second_stream") == pl.col("first_stream").first()
    )
    per_buffer = (
        pairs.with_columns(rule=_rule(run))
        .filter(is_firm | ~is_firm.any().over(BUFFER))
        .with_columns(wait_after=pl.col("first_name").sort_by("first").last().over("second_event", "first_stream"))
        .sort(grade >= Grade.KNOWN_WRITE, "second", "first", descending=[True, False, True])
        .group_by("rule", *BUFFER, maintain_order=True)
        .agg(pl.all().first(), count=pl.col("second_event").n_unique(), both_ways=is_reversed.any())
    )
    names = [pl.when(is_firm).then(f"{side}_name").otherwise("doubt").alias(f"{side} key") for side in _SIDES]
    return (
        per_buffer.group_by("rule", "process", *names, maintain_order=True)
        .agg(pl.exclude("count").first(), pl.col("count").sum())
        .sort("grade", descending=True, maintain_order=True)
    )


def _rule(run: Run) -> pl.Expr:
    def is_on(side: str, kind: StreamKind) -> pl.Expr:
        of_kind = streams(run).filter(kind=kind).select(pl.struct("process", "stream")).to_series()
        return pl.struct("process", stream=f"{side}_stream").is_in(of_kind.implode())

    null_beside_non_blocking = pl.any_horizontal(
        is_on(one, StreamKind.NULL) & is_on(other, StreamKind.NON_BLOCKING) for one, other in (_SIDES, _SIDES[::-1])
    )
    # A library's copy or fill of its workspace on the null stream is a fault of the null stream's kind.
    shares_scratch = pl.all_horizontal(
        pl.col(f"{side}_role").is_in(["workspace", "synchronizer"])
        & (pl.col(f"{side}_is_kernel") | ~is_on(side, StreamKind.NULL))
        for side in _SIDES
    )
    return (
        pl.when(shares_scratch)
        .then(pl.lit("workspace-overlap"))
        .when(null_beside_non_blocking)
        .then(pl.lit("null-stream-race"))
        .otherwise(pl.lit("stream-race"))
    )
