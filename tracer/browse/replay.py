"""The state of a process at one of its events: work in flight, live buffers, and each handle's stream."""

from bisect import bisect_right
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.browse.events import Event, EventKind
from hipscope.tracer.browse.integers import integers
from hipscope.tracer.browse.merging import event_list
from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects.handles import handles
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.objects.work import streams
from hipscope.tracer.model.order.clocks import finished_at, ordering
from hipscope.tracer.model.order.waits import HOST
from hipscope.tracer.model.run import Run
from hipscope.tracer.tables.events import CALLS

_NEVER = 2**62
_LATEST = 3


@dataclass(frozen=True)
class StreamState:
    stream: int | None
    kind: str
    in_flight: int
    latest: tuple[int, ...]
    """The last few of the events in flight."""


@dataclass(frozen=True)
class HandleState:
    handle: int
    library: str
    buffer: int | None
    workspace_bytes: int | None
    stream: int | None
    """The stream that it was last set to, or that last used its workspace."""


@dataclass(frozen=True)
class ProcessState:
    streams: list[StreamState]
    buffers: pl.DataFrame
    """The live rows of `allocations`, the newest first."""
    handles: list[HandleState]


class _StreamProgress:
    """A stream runs in order, so what has been issued and what has finished are each a count from its start."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self.ids = integers(rows["id"])
        self.issued, self.finished = integers(rows["issued"].cum_max()), integers(rows["finished"].cum_max())

    def at(self, moment: int) -> range:
        return range(bisect_right(self.finished, moment), bisect_right(self.issued, moment))


class Replay:
    """Built once for a process, after which any moment is quick."""

    def __init__(self, run: Run, process: int) -> None:
        events = self._events = event_list(run)
        work = events.frame.lazy().filter(pl.col("kind").is_in([EventKind.KERNEL, EventKind.COPY]), process=process)
        columns = "id", "process", "stream", "call", "host_ns", "gpu_ns", "duration_ns"
        rows = work.select(columns).cast(pl.Int64).with_columns(tick=pl.coalesce("call", "id")).collect()
        self.timed = rows["gpu_ns"].null_count() < len(rows)
        """Work is in flight until it ends on the GPU, or else until the host has waited for it."""
        self.knows_waits = process in processes(run) and processes(run)[process].logs_calls
        if self.timed:
            rows = _with_times(events.frame, rows)
        else:
            rows = rows.with_columns(issued="tick", finished=_waiting_calls(run, process, rows))
        self._work = {key[0]: _StreamProgress(own) for key, own in rows.partition_by("stream", as_dict=True).items()}
        self._streams = streams(run).filter(process=process).select("stream", "kind", "created", "destroyed").rows()
        if None in self._work:
            self._streams.append((None, "unknown", None, None))
        self._buffers = allocations(run).filter(process=process).reverse()
        self.knows_buffers = not self._buffers.is_empty()
        self._handles = handles(run).filter(process=process).to_dicts()
        moves = _handle_moves(run, process).partition_by("handle", as_dict=True) if self._handles else {}
        self._moves = {key[0]: (integers(own["at"]), integers(own["stream"])) for key, own in moves.items()}

    def state(self, event: Event) -> ProcessState:
        def is_live(created: int | None, destroyed: int | None) -> bool:
            return (created or 0) <= event.id < (destroyed or _NEVER)

        moment = self.moment_ns(event) if self.timed else event.id
        lanes = []
        for stream, kind, created, destroyed in self._streams:
            work = self._work.get(stream)
            flying = work.at(moment) if work else range(0)
            if is_live(created, destroyed) or flying:
                latest = tuple(work.ids[index] for index in flying[-_LATEST:]) if work else ()
                lanes.append(StreamState(stream, kind, len(flying), latest))
        made = pl.coalesce("created", "since") <= event.id
        return ProcessState(
            lanes,
            self._buffers.filter(made, pl.col("destroyed").fill_null(_NEVER) > event.id),
            [self._handle(row, event.id) for row in self._handles if is_live(row["created"], row["destroyed"])],
        )

    def moment_ns(self, event: Event) -> int:
        """When its call returned, so that time runs forwards as events go by in the order of issue."""
        call = self._events.get(event.call) or event
        if call.gpu_ns is not None:
            return call.gpu_ns
        return (call.host_ns or 0) + (call.duration_ns or 0)

    def _handle(self, row: dict[str, int], event: int) -> HandleState:
        places, moves = self._moves.get(row["handle"], ((), ()))
        index = bisect_right(places, event) - 1
        stream = moves[index] if index >= 0 else None
        return HandleState(row["handle"], str(row["library"]), row["buffer"], row["workspace_bytes"], stream)


def _waiting_calls(run: Run, process: int, work: pl.DataFrame) -> pl.Series:
    """For each row, the call through which the host learns that it is done. A selected call counts as returned."""
    waits = ordering(run, process).waits.filter(waiter=HOST).group_by("at").agg(pl.col("call").max())
    known = finished_at(run, work).alias("at").to_frame().join(waits, on="at", how="left", maintain_order="left")
    return known["call"].fill_null(_NEVER)


def _with_times(events: pl.DataFrame, work: pl.DataFrame) -> pl.DataFrame:
    calls = events.select(call="id", called_ns="host_ns")
    timed = work.drop_nulls("gpu_ns").join(calls, on="call", how="left").sort("gpu_ns")
    ended = pl.col("gpu_ns") + pl.col("duration_ns").fill_null(0)
    return timed.with_columns(issued=pl.min_horizontal("called_ns", "gpu_ns"), finished=ended)


def _handle_moves(run: Run, process: int) -> pl.DataFrame:
    """`handle`, `at` and `stream`, by `at`."""
    own = handles(run).lazy().filter(process=process)
    uses = accesses(run).lazy().filter("is_kernel").join(own, on=["process", "buffer"])
    named = own.select("handle", handle_address="address").unique()
    if own.select(pl.col("handle").n_unique()).collect().item() == 1:  # then a log need not say which is meant
        named = pl.concat([named, named.with_columns(handle_address=pl.lit(None, pl.Int64))]).unique()
    known = streams(run).lazy().filter(process=process)
    since = known.select("stream", stream_address="address", id=pl.col("created").fill_null(0)).sort("id")
    sets = (
        run.recorded(CALLS)
        .filter(process=process, name="rocblas_set_stream")
        .select("id", "handle_address", "stream_address")
        .join(named, on="handle_address", nulls_equal=True)
        .sort("id")
        .join_asof(since, on="id", by="stream_address", check_sortedness=False)
    )
    moves = [uses.select("handle", "stream", at="tick"), sets.select("handle", "stream", at="id")]
    return pl.concat(moves).drop_nulls().sort("at").collect()
