"""HIP's ordering rules: turns one process's calls into waits between its streams and the host.

A call's id is its *tick*: its place in the order of its stream. Where the release, a stream or a pointer is
unknown, the wait is assumed, since a wait too many can hide a race but never invents one.
"""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import polars as pl

from hipscope.tracer.base.frames import looked_up, stretches, tuples
from hipscope.tracer.model.calls.operations import is_action, logged_streams, operations
from hipscope.tracer.model.calls.processes import Releases, processes
from hipscope.tracer.model.calls.streams import StreamKind
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.order.blocking import with_blocking
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import NULL_STREAM, Action

HOST = -1
_WORK = (Action.LAUNCH, Action.COPY, Action.FILL, Action.OTHER_WORK, Action.LAUNCH_GRAPH)


class WaitCause(StrEnum):
    EVENT = "event"
    NULL_STREAM = "null stream"
    HOST = "host"
    POOL = "pool"
    ASSUMED = "assumed"
    """The log shows only that the wait may have happened."""


class Wait(NamedTuple):
    """Whatever `waiter` is given from tick `at` on runs after the work of `waited` up to tick `upto`."""

    at: int
    waiter: int
    """A stream's number, or `HOST`. What the host has waited for, all later work has."""
    waited: int
    upto: int
    call: int
    cause: str
    """A `WaitCause`."""


WAIT_SCHEMA = {name: pl.String if name == "cause" else pl.Int64 for name in Wait._fields}


class _Call(NamedTuple):
    id: int
    name: str
    action: int
    stream: int | None
    stream_address: int | None
    object_address: int | None
    device: int | None
    event_address: int | None
    stop_event_address: int | None
    block: int | None
    """The pool block that it takes or gives back."""
    done: int
    """The first tick after its return."""
    returned: bool
    alone: bool
    """No other call was entered before it returned."""
    blocks_host: bool | None
    """None if it may."""
    owner: int | None
    """The device whose memory it frees."""


@per_run
def waits(run: Run) -> dict[int, pl.DataFrame]:
    """Each process's waits, by `at`."""
    calls = operations(run).filter(~pl.col("failed"), pl.col("stream_capture").is_null())
    found = {}
    for process, own in stretches(calls, "process").items():
        releases = processes(run)[process].releases
        rules = _Rules(logged_streams(run).filter(process=process), releases)
        prepared = _prepared(run, own, releases)
        others = map(_Call._make, tuples(prepared.filter(pl.col("plain").is_null()).select(_Call._fields)))
        for tick, stream in tuples(prepared.select("id", "plain")):
            if stream is None:
                rules.apply(next(others))
            else:
                rules.enqueue(tick, stream)
        found[process] = pl.DataFrame(rules.waits, WAIT_SCHEMA, orient="row").sort("at", maintain_order=True)
    return found


def _prepared(run: Run, calls: pl.DataFrame, releases: Releases) -> pl.DataFrame:
    """The fields of `_Call`, and as `plain` the stream of work that only takes its turn."""
    blocks = allocations(run).filter(kind="pool").select(id="created", block="address").drop_nulls("id")
    calls = with_blocking(run, calls, releases).with_columns(looked_up(calls["id"], blocks, "id"))
    done = pl.when(~pl.col("guessed")).then("end_id").fill_null(pl.col("id") + 1)
    # hipFreeAsync logs no return for memory that is no pool's.
    went_on = is_action(Action.POOL_FREE) & ~pl.col("thread").is_last_distinct()
    calls = calls.with_columns(
        block=pl.coalesce("block", "dst"),
        done=done,
        returned=pl.col("returned") | went_on,
        alone=(pl.col("id").shift(-1) >= done).fill_null(True),
    ).select(_Call._fields)
    has_events = pl.any_horizontal(pl.col("event_address", "stop_event_address").fill_null(0) != 0)
    calls = calls.with_columns(plain=pl.when(is_action(*_WORK), ~pl.col("blocks_host"), ~has_events).then("stream"))
    # Of such work in a row on one stream, only the first can wait and only the last can be waited for.
    plain = pl.col("plain")
    return calls.filter(~((plain.shift() == plain) & (plain.shift(-1) == plain)).fill_null(False))


class _Rules:
    def __init__(self, streams: pl.DataFrame, releases: Releases) -> None:
        self.waits: list[tuple[int, int, int, int, int, str]] = []
        self._releases = releases
        self._device = dict(streams.select("stream", "device").iter_rows())
        self._has_several_devices = streams["device"].drop_nulls().n_unique() > 1
        self._null = set(streams.filter(kind=StreamKind.NULL)["stream"])
        self._blocking = set(streams.filter(pl.col("kind") != StreamKind.NON_BLOCKING)["stream"]) - self._null
        self._last: dict[int, int] = {}
        """Each stream's latest tick."""
        self._unsynced: set[int] = set()
        """Streams given something since the host last waited for them."""
        self._assumed: dict[int, int] = {}
        """By stream, the latest tick that the host is assumed to have waited for."""
        self._ahead: dict[int, set[int]] = {null: set() for null in self._null}
        """By null stream, the blocking streams given something since it last waited for them."""
        self._seen: dict[tuple[int, int], int] = {}
        """By blocking stream and null stream, the tick of the second that the first has waited for."""
        self._records: dict[int | None, tuple[int, int]] = {}
        """By event, the stream and tick of its latest record."""
        self._freed_blocks: dict[int | None, tuple[int, int]] = {}
        """By address, the stream and tick that gave a block back to its pool."""
        self._on_stream: dict[int, Callable[[_Call, int], None]] = {
            **dict.fromkeys(_WORK, self._work),
            Action.UNKNOWN_WAIT: self._unknown_wait,
            Action.HOST_FUNCTION: self._host_function,
            Action.POOL_ALLOCATE: self._pool_allocate,
            Action.POOL_FREE: self._pool_free,
            Action.RECORD_EVENT: self._record,
            Action.WAIT_EVENT: self._wait_event,
            Action.SYNC_STREAM: self._sync_stream,
            Action.DESTROY_STREAM: self._host_waits,
        }

    def apply(self, call: _Call) -> None:
        if call.stream is not None:
            if rule := self._on_stream.get(call.action):
                rule(call, call.stream)
        elif call.action == Action.SYNC_EVENT:
            for event in (call.event_address, call.stop_event_address):
                if record := self._records.get(event):
                    self._add(call.done, HOST, *record, call.id, _host_cause(call))
        elif call.action in (*_WORK, Action.UNKNOWN_WAIT, Action.UNKNOWN):
            self._unplaced(call)
        elif call.action == Action.SYNC_DEVICE and call.object_address:  # no log says which streams a context has
            self._sync_device(call, None, is_sure=False)
        elif call.action in (Action.SYNC_DEVICE, Action.RESET_DEVICE):
            self._sync_device(call, call.device)
        elif call.action == Action.FREE and call.blocks_host is not False:
            self._free(call)
        elif call.action in (Action.CREATE_EVENT, Action.DESTROY_EVENT):
            record = self._records.pop(call.event_address, None)
            if record and self._releases.may_be_before(5, 0):
                self._add(call.done, HOST, *record, call.id, _host_cause(call))

    def _add(self, at: int, waiter: int, waited: int, upto: int, call: int, cause: WaitCause) -> None:
        if waiter != waited:
            self.waits.append((at, waiter, waited, upto, call, cause))

    def _shares_device(self, stream: int, device: int | None) -> bool:
        return device is None or self._device[stream] in (device, None)

    def enqueue(self, tick: int, stream: int) -> None:
        """Gives a call its turn on the stream, after the waits that null and blocking streams have on each other."""
        if stream in self._null:
            for other in sorted(self._ahead[stream]):
                self._add(tick, stream, other, self._last[other], tick, WaitCause.NULL_STREAM)
            self._ahead[stream].clear()
        elif stream in self._blocking:
            for null in self._null:
                if self._shares_device(stream, self._device[null]):
                    self._ahead[null].add(stream)
                    if self._last.get(null, 0) > self._seen.get((stream, null), 0):
                        self._seen[stream, null] = self._last[null]
                        self._add(tick, stream, null, self._last[null], tick, WaitCause.NULL_STREAM)
        self._last[stream] = tick
        self._unsynced.add(stream)

    def _work(self, call: _Call, stream: int) -> None:
        if call.event_address:  # a launch's start event is recorded just before it
            self._records[call.event_address] = stream, self._last.get(stream, 0)
        self.enqueue(call.id, stream)
        if call.stop_event_address:
            self._records[call.stop_event_address] = stream, call.id
        if call.blocks_host is not False:
            self._host_waits(call, stream, is_sure=bool(call.blocks_host))

    def _unknown_wait(self, call: _Call, stream: int) -> None:
        """A wait on memory or a semaphore may be for any stream."""
        self.enqueue(call.id, stream)
        for other in sorted(self._unsynced):
            self._add(call.id, stream, other, self._last[other], call.id, WaitCause.ASSUMED)

    def _host_function(self, call: _Call, stream: int) -> None:
        """The host may wait for a signal from it."""
        self.enqueue(call.id, stream)
        self._add(call.done, HOST, stream, call.id, call.id, WaitCause.ASSUMED)

    def _pool_allocate(self, call: _Call, stream: int) -> None:
        self.enqueue(call.id, stream)
        if freed := self._freed_blocks.pop(call.block, None):
            self._add(call.id, stream, *freed, call.id, WaitCause.POOL)

    def _pool_free(self, call: _Call, stream: int) -> None:
        self.enqueue(call.id, stream)
        if call.blocks_host is not False:
            self._free(call)
        elif call.block:
            self._freed_blocks[call.block] = stream, call.id

    def _record(self, call: _Call, stream: int) -> None:
        self.enqueue(call.id, stream)
        if call.event_address:
            self._records[call.event_address] = stream, call.id

    def _wait_event(self, call: _Call, stream: int) -> None:
        self.enqueue(call.id, stream)
        if record := self._records.get(call.event_address):
            self._add(call.id, stream, *record, call.id, WaitCause.EVENT)

    def _sync_stream(self, call: _Call, stream: int) -> None:
        also: set[int] = set()
        if call.stream_address == NULL_STREAM:  # the same stream by the name `hipStreamLegacy` waits only for itself
            also = self._blocking
        elif stream in self._blocking and self._releases.may_be_before(6, 0):
            also = self._null
        for other in [stream, *sorted(also & self._unsynced)]:
            if self._shares_device(other, self._device[stream]):
                self._host_waits(call, other)

    def _free(self, call: _Call) -> None:
        """It waits for the device that owns the memory. Up to ROCm 5.2 it waited for some streams of the others too."""
        is_owner_known = call.owner is not None or not self._has_several_devices
        self._sync_device(call, call.owner, is_sure=is_owner_known and bool(call.blocks_host))
        if self._releases.may_be_before(5, 3):
            self._sync_device(call, None, is_sure=False)

    def _unplaced(self, call: _Call) -> None:
        """Work on an unknown stream may order others: if it waits, or is on the null stream or a blocking one."""
        if call.action not in _WORK or call.blocks_host is not False or "MultiDevice" in call.name:
            self._sync_device(call, None, is_sure=False)
        elif self._blocking:
            for stream in sorted((self._blocking | self._null) & self._unsynced):
                self._host_waits(call, stream, is_sure=False)

    def _sync_device(self, call: _Call, device: int | None, *, is_sure: bool = True) -> None:
        for stream in sorted(self._unsynced):
            if self._shares_device(stream, device):
                self._host_waits(call, stream, is_sure=is_sure)

    def _host_waits(self, call: _Call, stream: int, *, is_sure: bool = True) -> None:
        if stream not in self._unsynced or (not is_sure and self._assumed.get(stream) == self._last[stream]):
            return
        cause = _host_cause(call) if is_sure else WaitCause.ASSUMED
        self._add(call.done, HOST, stream, self._last[stream], call.id, cause)
        # While this thread waits, another may wait too and be the first to return.
        if call.alone and cause is WaitCause.HOST:
            self._unsynced.discard(stream)
        elif call.alone:
            self._assumed[stream] = self._last[stream]


def _host_cause(call: _Call) -> WaitCause:
    return WaitCause.HOST if call.returned else WaitCause.ASSUMED
