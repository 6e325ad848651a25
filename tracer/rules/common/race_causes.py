"""Sorts the unordered pairs by the rule that reports them, and takes many pairs together as one cause."""

import polars as pl

from hipscope.tracer.base.strings import map_distinct
from hipscope.tracer.model.access.terms import BUFFER
from hipscope.tracer.model.calls.streams import StreamKind
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.work import streams
from hipscope.tracer.model.races.grading import Doubt, Grade, conflicts
from hipscope.tracer.model.races.host_conflicts import without_retold_transfers
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.events import CALLS

_SIDES = ("first", "second")
_MOST_NAMES = 64


@per_run
def race_causes(run: Run) -> pl.DataFrame:
    """The first pair of each cause, firmest first: the columns of `conflicts`, and these.

    - `rule`: the id of the rule that reports it. `count`: how often it showed.
    - `wait_after` and `last_event`: the last operation on the first's stream that races with the second.
    - `both_ways`: the two streams also race the other way round.
    - `names`: those of the operations in each kind of pair on its first buffer.
    - `buffers`: all that it showed on. `parts`: which arguments of which calls meet, in a form that holds across runs.

    A buffer's races are one cause. Several buffers have one cause only if the same two operations use them in the same
    way, as those of a loop's steps do, or if one missing wait is behind them.
    """
    pairs = without_retold_transfers(run, conflicts(run))
    if pairs.is_empty():
        return pairs
    grade, is_firm = pl.col("grade"), pl.col("grade") > Grade.POSSIBLE
    is_harmless = pl.col("doubt").eq_missing(Doubt.SAME_BYTES.name)
    is_reversed = (pl.col("first_stream") == pl.col("second_stream").first()) & (
        pl.col("second_stream") == pl.col("first_stream").first()
    )

    def last(column: str) -> pl.Expr:
        return pl.col(column).sort_by("first").last().over("second_event", "first_stream")

    per_buffer = (
        pairs.with_columns(rule=_rule(run))
        .filter(is_firm | ~is_firm.any().over(BUFFER))
        .with_columns(wait_after=last("first_name"), last_event=last("first_event"))
        .sort(grade < Grade.KNOWN_WRITE, is_harmless, "second", "first", descending=[False, False, False, True])
        .group_by("rule", *BUFFER, maintain_order=True)
        .agg(
            pl.all().first(),
            count=pl.col("second_event").n_unique(),
            both_ways=is_reversed.any(),
            names=pl.struct("first_name", "second_name").unique(maintain_order=True).head(_MOST_NAMES),
        )
    )
    alike = ["rule", "process", "doubt"]
    one_wait = [*alike, "first_name", "first_stream", "second_event"]
    return (
        per_buffer.with_columns(parts=_parts(run, per_buffer))
        .with_columns(pl.col("parts").first().over(one_wait))
        .group_by(*alike, "parts", maintain_order=True)
        .agg(pl.exclude("count").first(), pl.col("count").sum(), buffers="buffer")
        .sort("grade", descending=True, maintain_order=True)
    )


def _parts(run: Run, pairs: pl.DataFrame) -> pl.Series:
    sites = run.recorded(CALLS).select("site", tick="id").drop_nulls()
    sides = []
    for side in _SIDES:
        own = pairs.select(tick=f"{side}_tick", position=f"{side}_position", direction=f"{side}_direction")
        own = own.with_columns(name=map_distinct(pairs[f"{side}_name"], naming.kernel, pl.String))
        placed = own.lazy().join(sites, on="tick", how="left", maintain_order="left")
        part = pl.concat_str("name", pl.coalesce("position", "direction"), "site", separator=" ", ignore_nulls=True)
        sides.append(placed.select(part.alias(side)).collect())
    return sides[0].hstack(sides[1]).select(pl.concat_list(_SIDES).list.sort().list.join(" / ")).to_series()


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
