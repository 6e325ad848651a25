"""The accesses of the host itself, and those that MPI makes for it."""

import polars as pl

from hipscope.tracer.model.access.terms import Basis, Direction
from hipscope.tracer.model.objects.memory import resolve
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.events import CALLS
from hipscope.tracer.tables.host import TOUCHES, Way

_WRITING = (Way.WRITES, Way.HAS_CHANGED, Way.RECEIVES)
_READING = (Way.READS, Way.TESTS, Way.READS_AGAIN, Way.UPDATES, Way.SENDS)
"""An atomic update is how the host shares a value on purpose, so only its read matters, which is a poll."""


def is_way(*ways: Way, column: str = "way") -> pl.Expr:
    return pl.col(column).is_in([int(way) for way in ways])


@per_run
def touches(run: Run) -> pl.DataFrame:
    """By id, with the `name` and the `end_id` of the MPI call that each is part of, and that call's `site`."""
    calls = run.recorded(CALLS).filter(domain="mpi").select("name", "end_id", call="id", call_site="site")
    rows = run.recorded(TOUCHES).join(calls if run.has(TOUCHES) else calls.clear(), on="call", how="left")
    return rows.with_columns(site=pl.coalesce("site", "call_site")).drop("call_site").sort("id").collect()


def watched_processes(run: Run) -> list[int]:
    """Those recorded with --watch-host."""
    return touches(run).filter(is_way(Way.WATCHES))["process"].to_list()


@per_run
def host_accesses(run: Run) -> pl.DataFrame:
    """The `touches` of bytes in a buffer, with a `direction` and the columns of `resolve`.

    An access lasts from `id` to `until`. If the end of a transfer is not known, that is its start. `completion` is the
    call that ended a request.
    """
    ends = touches(run).filter(is_way(Way.COMPLETES)).select("process", "request", ended="id", completion="call")
    rows = touches(run).filter(is_way(*_READING, *_WRITING), pl.col("size_bytes") > 0)
    rows = rows.join(ends.unique(["process", "request"]), on=["process", "request"], how="left", maintain_order="left")
    end = pl.when(pl.col("request").is_null()).then("end_id").otherwise("ended")
    return (
        rows.with_columns(resolve(run, rows, blocks=True))
        .with_columns(
            until=pl.when(is_way(Way.SENDS, Way.RECEIVES)).then(end).fill_null(pl.col("id")),
            direction=pl.when(is_way(*_WRITING)).then(Direction.WRITE.column).otherwise(Direction.READ.column),
        )
        .drop_nulls("buffer")
        .drop("ended", "end_id")
    )


def with_transfers(run: Run, accesses: pl.DataFrame) -> pl.DataFrame:
    """Adds MPI's transfers to rows of `accesses`. They have no stream."""
    if not run.has(TOUCHES):
        return accesses
    is_whole = ~pl.col("has_holes")
    transfers = (
        host_accesses(run)
        .filter(is_way(Way.SENDS, Way.RECEIVES), pl.col("freed").is_null())
        .with_columns(event="call", tick="call", since="call", is_kernel=False, basis=Basis.CALL.column)
        .with_columns(
            size_bytes=pl.when(is_whole).then("size_bytes"),
            **dict.fromkeys(("rows", "layers"), pl.when(is_whole).then(pl.lit(1, pl.Int64))),
        )
    )
    shared = transfers.select(name for name in accesses.columns if name in transfers.columns)
    return pl.concat([accesses, shared], how="diagonal").sort("tick", maintain_order=True)
