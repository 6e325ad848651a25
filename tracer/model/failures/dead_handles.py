"""Calls that were given a stream, event, graph exec or library handle after its destruction."""

import polars as pl

from hipscope.tracer.model.calls.gaps import gaps
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import PER_THREAD_STREAM, Action
from hipscope.tracer.tables.events import CALLS

_KINDS = {
    "stream": (Action.CREATE_STREAM, Action.DESTROY_STREAM),
    "event": (Action.CREATE_EVENT, Action.DESTROY_EVENT),
    "graph": (Action.INSTANTIATE, Action.DESTROY_GRAPH),
}
_LIBRARY_CREATES = ("rocblas_create_handle", "hipblasLtCreate")
_LIBRARY_DESTROYS = ("rocblas_destroy_handle", "hipblasLtDestroy")
_CALL = ("process", "name", "failed", "returned")


@per_run
def dead_handle_uses(run: Run) -> pl.DataFrame:
    """`process`, `kind`, `address`, `created`, `destroyed`, and of the call `event`, `name`, `failed`, `returned`.

    Handles are heap addresses, so a use is left out if anything since the destruction may have made the handle anew.
    """
    calls = operations(run).with_columns(event="id")
    library = _library_calls(run)
    parts = [
        _after_death(run, kind, calls.filter(is_action(make)), ends, _uses(calls, kind))
        for kind, (make, end) in _KINDS.items()
        if len(ends := _uses(calls.filter(is_action(end), ~pl.col("failed")), kind))
    ]
    is_create, is_destroy = (pl.col("name").is_in(names) for names in (_LIBRARY_CREATES, _LIBRARY_DESTROYS))
    if len(ends := library.filter(is_destroy)):
        parts.append(_after_death(run, "handle", library.filter(is_create), ends, library.filter(~is_create)))
    return pl.concat(parts) if parts else pl.DataFrame()


def _library_calls(run: Run) -> pl.DataFrame:
    calls = run.recorded(CALLS).filter(pl.col("domain") != "hip", pl.col("handle_address").is_not_null())
    return calls.select(
        *("process", "name", "end_id"),
        event="id",
        address="handle_address",
        created="handle_address",
        failed=False,
        returned=pl.col("end_id").is_not_null(),
    ).collect()


def _uses(calls: pl.DataFrame, kind: str) -> pl.DataFrame:
    if kind == "graph":
        calls = calls.filter(is_action(Action.LAUNCH_GRAPH, Action.UPDATE_GRAPH, Action.DESTROY_GRAPH))
    columns = {"stream": ["stream"], "event": ["event", "stop_event"], "graph": ["object"]}[kind]
    uses = pl.concat(calls.select(*_CALL, "event", address=f"{column}_address") for column in columns)
    return uses.filter(pl.col("address") > PER_THREAD_STREAM)


def _after_death(run: Run, kind: str, makes: pl.DataFrame, ends: pl.DataFrame, uses: pl.DataFrame) -> pl.DataFrame:
    """The `uses` of a handle whose latest end is after its latest making, and after anything that may have been one."""
    made = (
        makes.lazy()
        .filter(~pl.col("failed"))
        .select("process", "event", address="created", born=pl.coalesce("end_id", "event"))
    )
    births = made.select("process", "address", "born", created="event").drop_nulls("address").sort("born")
    # Up to ROCm 6.4 an instantiation does not log its handle, and neither does opening another process's event.
    opened = run.recorded(CALLS).filter(name="hipIpcOpenEventHandle").select("process", doubt="id")
    unnamed = made.filter(pl.col("address").is_null()).select("process", doubt="born")
    doubts = pl.concat([unnamed, opened, gaps(run).lazy().select("process", doubt="id")]).sort("doubt")
    deaths = ends.lazy().select("process", "address", destroyed="event").sort("destroyed")
    by = ["process", "address"]
    # Like uses have one answer until a handle is made or ended, or there is a doubt. Only the first is looked at.
    changes = pl.concat(
        [births.select(at="born"), deaths.select(at=pl.col("destroyed") + 1), doubts.select(at="doubt")]
    )
    uses = uses.filter(pl.col("event") > (ends["event"].min() or 0))
    uses = uses.with_columns(spell=changes.collect()["at"].sort().search_sorted(uses["event"], "right"))
    dead = (
        uses.lazy()
        .group_by(*by, "spell")
        .agg(pl.col("event").min())
        .sort("event")
        .join_asof(
            deaths, left_on="event", right_on="destroyed", by=by, allow_exact_matches=False, check_sortedness=False
        )
        .drop_nulls("destroyed")
        .sort("event")
        .join_asof(births, left_on="event", right_on="born", by=by, check_sortedness=False)
        .sort("event")
        .join_asof(doubts, left_on="event", right_on="doubt", by="process", check_sortedness=False)
        .filter(pl.max_horizontal("born", "doubt", 0) < pl.col("destroyed"))
        .select(*by, "spell", "created", "destroyed")
        .collect()
    )
    found = (uses if len(dead) else uses.clear()).join(dead, on=[*by, "spell"]).sort("event")
    return found.select(*_CALL, "event", "address", "created", "destroyed", kind=pl.lit(kind))
