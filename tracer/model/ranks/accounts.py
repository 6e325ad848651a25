"""What each process can tell of its part in a job's collectives. It travels where the logs do not."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from hipscope.tracer.model.calls.processes import process_table
from hipscope.tracer.model.objects.collectives import HANDLE, IS_TRANSFER, collectives, communicator_changes
from hipscope.tracer.model.objects.kernels import is_origin, kernels
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.kernels import Origin
from hipscope.tracer.tables.collectives import COLLECTIVES, COMMUNICATOR_CHANGES, Change, Witness
from hipscope.tracer.tables.events import DISPATCHES

_MEMBER = (*HANDLE, "joined", "communicator", "rank", "witness")
_CALL = (
    *("step", "unlogged", "operation", "name", "count", "datatype", "size_bytes", "reduction", "root", "state"),
    *("site", "call", "line", "launches"),
)
_NO_CALLS = pl.DataFrame(schema={name: COLLECTIVES.schema[name] for name in _CALL})


@dataclass(frozen=True)
class Member:
    """One rank of one communicator, as one source tells of it. A process may hold several ranks."""

    communicator: str | None
    rank: int
    ranks: int | None
    witness: Witness
    source: int
    file: str
    line: int | None
    calls: pl.DataFrame = field(default_factory=_NO_CALLS.clone)
    reached: int | None = None
    """The last step that it is known to have asked for."""
    may_go_further: bool = False
    """It may have asked for more than the source shows."""
    has_left: bool = False
    """It destroyed the communicator."""
    job_ranks: str | None = None


@dataclass(frozen=True)
class Account:
    rank: int | None
    """In the job."""
    file: str
    members: list[Member]
    uses_rccl: bool
    is_cut: bool
    exit_status: int | None


@per_run
def accounts(run: Run) -> dict[int, Account]:
    """Of every process of which a source was recognised."""
    has_any = run.has(COLLECTIVES) or run.has(COMMUNICATOR_CHANGES)
    members = _members(run) if has_any else {}
    cut = set(communicator_changes(run).filter(change=Change.LOST)["process"]) if has_any else set()
    users = _launching_rccl(run) | set(collectives(run)["process"].unique() if has_any else ())
    return {
        number: Account(
            row["rank"],
            source.file,
            members.get(number, []),
            number in users or number in members,
            number in cut or bool(row["is_cut"]),
            row["exit_status"],
        )
        for row in process_table(run).iter_rows(named=True)
        for number, source in [(row["process"], run.sources[row["source"] or 0])]
        if source.recognised or number in members
    }


def _launching_rccl(run: Run) -> set[int]:
    if not run.has(DISPATCHES) or (own := kernels(run).filter(is_origin(Origin.COLLECTIVE))).is_empty():
        return set()
    return set(dispatches(run).join(own, on="kernel")["process"])


def _members(run: Run) -> dict[int, list[Member]]:
    changes = communicator_changes(run)
    calls = collectives(run).drop_nulls("rank")
    of_collectives = pl.col("step").filter(~IS_TRANSFER)
    totals = calls.group_by(_MEMBER).agg(
        pl.col("line").last(), pl.col("ranks").max(), reached=of_collectives.max(), is_unsure=of_collectives.has_nulls()
    )
    joins = changes.filter(change=Change.JOINED).with_columns(joined=pl.when(pl.col("handle").is_not_null()).then("id"))
    facts = (
        pl.concat([joins, totals], how="diagonal")
        .group_by(_MEMBER, maintain_order=True)
        .agg(pl.col("line", "ranks", "reached", "job_ranks").max(), pl.col("is_unsure", "lacks_start").any())
    )
    lists = calls.select(*_MEMBER, *_CALL).partition_by(_MEMBER, as_dict=True, include_key=False)
    left = _left(changes)
    # With INIT alone among RCCL's subsystems, no call shows.
    listing = set(calls.filter(pl.col("handle").is_not_null())["process"])
    unfinished = _unfinished_sources(run, changes)
    found = defaultdict(list)
    for row in facts.sort("source", "rank", "line", maintain_order=True).iter_rows(named=True):
        is_recorded = row["witness"] == Witness.RECORDING
        is_listed = not row["lacks_start"] if is_recorded else row["handle"] is not None and row["process"] in listing
        found[row["process"]].append(
            Member(
                row["communicator"],
                row["rank"],
                row["ranks"],
                Witness(row["witness"]),
                row["source"],
                run.sources[row["source"]].file,
                row["line"],
                lists.get(tuple(row[name] for name in _MEMBER), _NO_CALLS),
                0 if row["reached"] is None and is_listed else row["reached"],
                row["is_unsure"] or (row["handle"] is not None and row["source"] in unfinished),
                row["joined"] in left,
                row["job_ranks"],
            )
        )
    return found


def _left(changes: pl.DataFrame) -> set[Any]:
    """The joinings that a destruction followed."""
    is_followed = pl.col("change").shift(-1).over(HANDLE) == Change.LEFT
    return set(changes.filter(is_followed, change=Change.JOINED)["id"])


def _unfinished_sources(run: Run, changes: pl.DataFrame) -> set[int]:
    """Those that are cut, or still being written."""
    if run.growing:
        return set(range(len(run.sources)))
    stopped = process_table(run).filter(pl.col("is_cut") | pl.col("running_at_ns").is_not_null())["source"]
    damaged = (number for number, source in enumerate(run.sources) if source.damage)
    return {*changes.filter(change=Change.LOST)["source"], *stopped, *damaged}
