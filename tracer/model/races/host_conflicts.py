"""Grades the host's unordered pairs, and says of the rest why they are not decided."""

from enum import IntEnum, auto
from typing import NamedTuple

import polars as pl

from hipscope.tracer.model.access.host import host_accesses, is_way, watched_processes
from hipscope.tracer.model.access.terms import ACCESS, FIRST, SECOND, SEGMENT, Direction
from hipscope.tracer.model.access.unseen import Unseen, unseen_accesses, unseen_writes
from hipscope.tracer.model.calls.gaps import gaps
from hipscope.tracer.model.calls.lookup import END_OF_RUN
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.objects.graph_edits import streams_ordered_by_nodes
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.order.clocks import finished_at
from hipscope.tracer.model.order.waits import HOST
from hipscope.tracer.model.races.flags import streams_waiting_for_flags
from hipscope.tracer.model.races.grading import GRADE_OF_VERDICT, Grade
from hipscope.tracer.model.races.host.bytes import GPU, with_verdicts
from hipscope.tracer.model.races.host.overlaps import IS_HOST_VISIBLE, gpu_accesses, inside_mpi, overlaps
from hipscope.tracer.model.races.host.polls import FLAG_BYTES, is_after_poll
from hipscope.tracer.model.races.verdicts import Verdict
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.tables.host import Way

_VERDICT = pl.col("verdict")
_SHORTEST_SCAN = 4
"""A host that reads this far from the very pointer that a kernel writes through is after its result."""
_IS_CHANGE = is_way(Way.HAS_CHANGED)


class Unsettled(IntEnum):
    SIGNALS = auto()
    """A host function, a wait on memory or missing lines may order the two."""
    UNSEEN_POLL = auto()
    """The source of an upload changed, but the host may have polled a flag first."""
    HOLES = auto()
    NO_CODE = auto()
    BUDGET = auto()
    DATA = auto()


class HostConflicts(NamedTuple):
    pairs: pl.DataFrame
    """Those of `with_verdicts` that are not apart, with either a `grade` or, as `why`, an `Unsettled`."""
    is_whole: bool


@per_run
def host_conflicts(run: Run) -> HostConflicts:
    pairs, is_whole = overlaps(run, _with_sure_ends(host_accesses(run)))
    pairs = pairs.filter(~is_after_poll(run, pairs, ("gpu_stream", "gpu_tick"), (pl.lit(HOST), "id")))
    if pairs.is_empty():
        return HostConflicts(pairs, is_whole)
    pairs = with_verdicts(run, _without_own_changes(run, pairs)).filter(_VERDICT.ne_missing(Verdict.APART))
    has_pointer = GPU["address"].is_between("address", pl.col("address") + pl.col("size_bytes"), "left")
    is_scan = pl.col("address").n_unique().over("gpu_event", "stack") >= _SHORTEST_SCAN
    is_result = (_VERDICT == Verdict.CONDITIONAL) | ((_VERDICT == Verdict.BLIND) & is_scan)
    grade = (
        pl.when(is_result, has_pointer, GPU.writes, is_way(Way.READS, Way.TESTS))
        .then(Grade.DEPENDS_ON_DATA)
        .when(_VERDICT.is_not_null())
        .then(GRADE_OF_VERDICT)
        .when(has_pointer & (ACCESS.writes | GPU.surely_writes))
        .then(Grade.KNOWN_WRITE)
        .when(has_pointer & GPU.writes)
        .then(Grade.GUESSED_WRITE)
    )
    why = (
        pl.when(_may_be_signalled(run, pairs))
        .then(Unsettled.SIGNALS)
        .when(_IS_CHANGE & _is_any_running(pairs, _flag_writes(run), since="tick"))
        .then(Unsettled.UNSEEN_POLL)
        .when("has_holes")
        .then(Unsettled.HOLES)
        .when(grade.is_not_null())
        .then(None)
        .when(_VERDICT.is_null())
        .then(Unsettled.NO_CODE)
        .when(_VERDICT == Verdict.UNKNOWN)
        .then(Unsettled.BUDGET)
        .otherwise(Unsettled.DATA)
    )
    graded = pairs.with_columns(why=why, grade=pl.when(why.is_null()).then(grade))
    return HostConflicts(graded.with_columns(pl.col("met_at").fill_null(pl.col("address"))), is_whole)


def without_retold_transfers(run: Run, pairs: pl.DataFrame) -> pl.DataFrame:
    """Work that races with a transfer also races with the copies that a GPU-aware MPI makes of it."""
    if pairs.is_empty() or host_accesses(run).is_empty() or (own := host_conflicts(run).pairs).is_empty():
        return pairs
    racing, mpis = own.drop_nulls(["name", "grade"])["gpu_tick"].implode(), inside_mpi(run).implode()
    ways = (FIRST, SECOND), (SECOND, FIRST)
    return pairs.filter(
        ~pl.any_horizontal(one["tick"].is_in(mpis) & other["tick"].is_in(racing) for one, other in ways)
    )


def unseen_beside_host(run: Run) -> pl.DataFrame:
    """The `unseen_accesses` that may have run during a transfer, or on memory of a host that is watched."""
    transfers, watched = host_accesses(run).filter(is_way(Way.SENDS, Way.RECEIVES)), watched_processes(run)
    if transfers.is_empty() and not watched:
        return pl.DataFrame()
    unseen = unseen_accesses(run).filter(~pl.col("tick").is_in(inside_mpi(run).implode()))
    calls = operations(run).filter(pl.col("id").is_in(unseen["tick"].implode())).drop_nulls("stream")
    work = unseen.join(_with_ends(run, calls), on=["process", "tick"]).sort("tick")
    during = _is_any_running(
        work.select("process", until="awaited", gpu_tick="tick"),
        transfers.select("process", tick="id", awaited="until"),
    )
    managing = allocations(run).filter(kind="managed")["process"].implode()
    leads_to_host = ~pl.col("why").is_in([Unseen.TABLE, Unseen.LIBRARY]) | pl.col("process").is_in(managing)
    return work.filter(during | (pl.col("process").is_in(watched) & leads_to_host))


def _with_sure_ends(rows: pl.DataFrame) -> pl.DataFrame:
    """Of a datatype with holes, only the first and the last byte are known to be used."""
    holed = rows.filter("has_holes")
    ends = (pl.col("address"), pl.col("address") + pl.col("size_bytes") - 1)
    one = pl.lit(1, pl.Int64)
    return pl.concat([rows, *(holed.with_columns(address=end, size_bytes=one, has_holes=False) for end in ends)])


def _without_own_changes(run: Run, pairs: pl.DataFrame) -> pl.DataFrame:
    """A source that changed speaks only of its upload, and only if neither the GPU nor MPI can have changed it."""
    changes = pairs.filter(_IS_CHANGE, GPU.is_exact, GPU.reads)
    others = pairs.filter(~_IS_CHANGE)
    if changes.is_empty():
        return others
    since_upload = changes.select(*SEGMENT, "address", "size_bytes", "until", id="gpu_tick")
    writers, is_whole = overlaps(run, since_upload.with_columns(direction=Direction.READ.column))
    unseen = unseen_writes(run).filter(pl.col("why") != Unseen.TABLE)
    calls = operations(run).filter(pl.col("id").is_in(unseen["tick"].implode()))
    kept = changes.filter(~_is_any_running(changes, _with_ends(run, calls)), is_whole)
    return pl.concat([others, kept.join(writers, on="until", how="anti").join(others, on="gpu_event", how="anti")])


def _with_ends(run: Run, calls: pl.DataFrame) -> pl.DataFrame:
    work = calls.select("process", "stream", tick="id")
    return work.with_columns(awaited=finished_at(run, work).fill_null(END_OF_RUN))


def _is_any_running(pairs: pl.DataFrame, work: pl.DataFrame, since: str = "awaited") -> pl.Series:
    """Whether any of `work` was issued before the host's access ended, with its `since` after the GPU's was issued."""
    reach = work.sort("tick").select("process", "tick", reach=pl.col(since).cum_max().over("process"))
    asked = pairs.select("process", "until", "gpu_tick").with_row_index().sort("until")
    found = asked.join_asof(reach, left_on="until", right_on="tick", by="process", check_sortedness=False).sort("index")
    return (found["reach"] > found["gpu_tick"]).fill_null(False)


def _flag_writes(run: Run) -> pl.DataFrame:
    is_small = pl.col("is_kernel") | (pl.col("size_bytes") * pl.col("rows") <= FLAG_BYTES)
    return gpu_accesses(run, IS_HOST_VISIBLE & ~ACCESS.reads & is_small)


def _may_be_signalled(run: Run, pairs: pl.DataFrame) -> pl.Series:
    """Work that is held back until the host has acted may be queued first, and the host's code may be on a stream."""
    holding = operations(run).filter(is_action(Action.HOST_FUNCTION, Action.UNKNOWN_WAIT), ~pl.col("failed"))
    streams = pl.concat([streams_waiting_for_flags(run), streams_ordered_by_nodes(run)])
    is_on_one = pl.struct("process", stream="gpu_stream").is_in(streams.to_struct().implode())
    before_gpu, before_host = (gaps(run)["id"].search_sorted(pairs[name]) for name in ("gpu_tick", "id"))
    is_held = _is_any_running(pairs, _with_ends(run, holding))
    return is_held | pairs.select(is_on_one).to_series() | (before_gpu != before_host)
