"""Follows one process's streams through its calls: which stream a handle means at each of them."""

from dataclasses import astuple, dataclass
from enum import StrEnum
from typing import Any

import polars as pl

from hipscope.tracer.model.calls.stream_captures import CAPTURABLE, OpenStreamCaptures, claim_for_unseen_capture
from hipscope.tracer.rocm.calls import LEGACY_STREAM, NULL_STREAM, PER_THREAD_STREAM, ROLES, Action
from hipscope.tracer.tables.objects import STREAMS

_NON_BLOCKING_FLAG = 1
_PLAIN_WORK = frozenset({Action.LAUNCH, Action.COPY, Action.FILL})
_CHANGING = list(map(int, [Action.SET_DEVICE, Action.CREATE_STREAM, Action.DESTROY_STREAM, Action.RESET_DEVICE]))
_CAPTURING = list(map(int, [Action.BEGIN_STREAM_CAPTURE, Action.END_STREAM_CAPTURE]))
_Row = dict[str, Any]


class StreamKind(StrEnum):
    NULL = "null"
    BLOCKING = "blocking"
    NON_BLOCKING = "non-blocking"
    PER_THREAD = "per-thread"
    UNKNOWN = "unknown"
    """Its creation is not in the log. Ordering takes it to be blocking."""


@dataclass
class _Stream:
    stream: int
    kind: StreamKind
    address: int
    device: int | None
    created: int | None
    destroyed: int | None
    source: int
    line: int | None


class StreamTracker:
    def __init__(self, tells_devices: bool) -> None:
        self._tells_devices = tells_devices
        self._streams: list[_Stream] = []
        self._live: dict[object, _Stream] = {}
        self._numbered = 0

    def track(self, calls: pl.DataFrame) -> pl.DataFrame:
        """The columns `stream`, `device` and `stream_capture` for `calls`, which are in issue order.

        Without captures, like calls have one answer until a stream or device changes. Only the first is followed.
        """
        if calls["action"].is_in(_CAPTURING).any():
            return self._follow(calls)
        changes = pl.col("action").is_in(_CHANGING)
        alike = [(changes | changes.shift(fill_value=False)).cum_sum(), "thread", "stream_address"]
        first = calls.with_row_index().select(pl.col("index").first().over(alike)).to_series()
        is_first = first == pl.int_range(len(calls), eager=True)
        return self._follow(calls.filter(is_first))[(is_first.cum_sum() - 1).gather(first)]

    def _follow(self, calls: pl.DataFrame) -> pl.DataFrame:
        streams: list[int | None] = []
        devices: list[int | None] = []
        captures: list[int | None] = []
        default_device = 0 if self._tells_devices else None
        device_of_thread: dict[int | None, int] = {}
        open_captures = OpenStreamCaptures()
        columns = "id", "action", "thread", "stream_address", "event_address", "failed"
        for row, (call, action, thread, address, event, failed) in enumerate(calls.select(columns).iter_rows()):
            device = device_of_thread.get(thread, default_device)
            stream = capture = None
            if address is not None:
                key = address if address > PER_THREAD_STREAM else _implicit_key(address, thread, device)
                stream = (self._live.get(key) or self._meet(key, address, device, calls.row(row, named=True))).stream
                capture = open_captures.of_stream.get(stream) if action in CAPTURABLE else None
            if action in _PLAIN_WORK or (failed and action != Action.END_STREAM_CAPTURE):
                pass
            elif action == Action.SET_DEVICE:
                if self._tells_devices:
                    device = device_of_thread[thread] = calls["device"][row]
            elif action == Action.CREATE_STREAM:
                stream = self._create(device, calls.row(row, named=True))
            elif action in (Action.DESTROY_STREAM, Action.RESET_DEVICE):
                self._destroy(call, address, device)
            elif stream is not None:
                capture = open_captures.follow(call, action, stream, event)
                if action == Action.END_STREAM_CAPTURE and capture is None and not failed:
                    claim_for_unseen_capture(call, captures)
                    capture = call
            streams.append(stream)
            devices.append(device)
            captures.append(capture)
        found = {"stream": streams, "device": devices, "stream_capture": captures}
        return pl.DataFrame(found, dict.fromkeys(found, pl.Int64))

    def table(self) -> pl.DataFrame:
        schema = {name: dtype for name, dtype in STREAMS.schema.items() if name != "process"}
        rows = [astuple(stream) for stream in sorted(self._streams, key=lambda stream: stream.stream)]
        return pl.DataFrame(rows, schema, orient="row")

    def _add(self, key: object, kind: StreamKind, address: int, device: int | None, call: _Row) -> _Stream:
        is_default = kind is StreamKind.NULL and not device
        self._numbered += not is_default
        number = 0 if is_default else self._numbered
        stream = _Stream(number, kind, address, device, None, None, call["source"], call["line"])
        self._streams.append(stream)
        self._live[key] = stream
        return stream

    def _meet(self, key: object, address: int, device: int | None, call: _Row) -> _Stream:
        """A stream that needs no creation, or whose creation the log lacks."""
        if address in (NULL_STREAM, LEGACY_STREAM):
            return self._add(key, StreamKind.NULL, NULL_STREAM, device, call)
        if address == PER_THREAD_STREAM:
            return self._add(key, StreamKind.PER_THREAD, address, device, call)
        return self._add(key, StreamKind.UNKNOWN, address, None, call)

    def _create(self, device: int | None, call: _Row) -> int | None:
        address = call["created"]
        if address is None:
            return None
        stream = self._add(address, _kind_created_by(call), address, device, call)
        stream.created = call["id"]
        return stream.stream

    def _destroy(self, call: int, address: int | None, device: int | None) -> None:
        """One stream, or without an address all that the program made on the device."""
        made = (key for key, stream in self._live.items() if stream.created and stream.device == device)
        for key in list(made) if address is None else [address]:
            if stream := self._live.pop(key, None):
                stream.destroyed = call


def _kind_created_by(call: _Row) -> StreamKind:
    lacks_flags = call["flags"] is None and "flags" in ROLES[call["name"].removesuffix("_spt")]
    if call["guessed"] or lacks_flags:
        return StreamKind.UNKNOWN
    return StreamKind.NON_BLOCKING if (call["flags"] or 0) & _NON_BLOCKING_FLAG else StreamKind.BLOCKING


def _implicit_key(address: int, thread: int | None, device: int | None) -> object:
    return ("per-thread", thread, device) if address == PER_THREAD_STREAM else ("null", device)
