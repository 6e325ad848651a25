"""A host that polls a flag which the GPU writes has waited for that work."""

import polars as pl

from hipscope.tracer.model.access.bounds import parties_of
from hipscope.tracer.model.access.host import host_accesses, is_way
from hipscope.tracer.model.access.terms import ACCESS
from hipscope.tracer.model.order.clocks import Ordering, ordering
from hipscope.tracer.model.order.waits import HOST, WAIT_SCHEMA, WaitCause
from hipscope.tracer.model.races.host.bytes import GPU, with_verdicts
from hipscope.tracer.model.races.host.overlaps import overlaps
from hipscope.tracer.model.races.verdicts import Verdict
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.host import TOUCHES, Way

FLAG_BYTES = 8
_WORK = 300_000


@per_run
def polls(run: Run) -> pl.DataFrame:
    """The pairs of `overlaps` whose read is repeated or atomic, or tests an integer that the GPU writes by itself."""
    place = pl.struct("address", "direction").rle_id().over("process", "thread")
    rows = host_accesses(run).filter(~is_way(Way.SENDS, Way.RECEIVES)).with_columns(place=place)
    is_sure = is_way(Way.READS_AGAIN, Way.UPDATES).any().over("process", "thread", "place")
    rows = rows.with_columns(is_sure=is_sure).filter(ACCESS.reads, pl.col("is_sure") | is_way(Way.TESTS))
    if rows.is_empty():
        return rows
    pairs = with_verdicts(run, overlaps(run, rows).pairs).filter(pl.col("verdict").ne_missing(Verdict.APART))
    is_flag = (
        pl.when(GPU["shape"].is_not_null()).then(_may_set_flags(run, pairs)).otherwise(GPU["size_bytes"] <= FLAG_BYTES)
    )
    return pairs.filter(pl.col("is_sure") | is_flag.fill_null(True))


def _may_set_flags(run: Run, pairs: pl.DataFrame) -> pl.Series:
    from hipscope.tracer.model.access.code.bytes import has_narrow_store  # it loads numpy and the engine
    from hipscope.tracer.model.access.code.running import Runner

    runner, parties = Runner(run, _WORK, {}), parties_of(pairs, GPU.prefix)
    found = {party: has_narrow_store(runner, party, FLAG_BYTES) for party in dict.fromkeys(parties)}
    return pl.Series([found[party] for party in parties], dtype=pl.Boolean)


@per_run
def with_polls(run: Run, process: int) -> Ordering:
    order = ordering(run, process)
    if not run.has(TOUCHES) or (own := polls(run).filter(process=process)).is_empty():
        return order
    cause = pl.lit(WaitCause.ASSUMED.value)
    waits = own.select(at="id", waiter=HOST, waited="gpu_stream", upto="gpu_tick", call="id", cause=cause)
    return Ordering(pl.concat([order.waits, waits.cast(pl.Schema(WAIT_SCHEMA))]).sort("at", maintain_order=True))


def is_after_poll(run: Run, pairs: pl.DataFrame, first: tuple[str, str], second: tuple[pl.Expr, str]) -> pl.Series:
    """Whether a poll orders each of these otherwise unordered pairs. Each side is a stream and a tick."""
    is_ordered = pl.repeat(False, len(pairs), eager=True)
    for process in polls(run)["process"].unique() if run.has(TOUCHES) else ():
        own = pairs.with_row_index().filter(process=process)
        points = own.select(a=first[0], b=first[1], c=second[0], d=second[1])
        is_ordered.scatter(own["index"], with_polls(run, process).ordered(points))
    return is_ordered
