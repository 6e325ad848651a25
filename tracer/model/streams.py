"""Follows one process's streams through its calls: which stream a handle means, and what is being captured."""

from dataclasses import astuple, dataclass
from enum import StrEnum

import polars as pl

from tracer.hip.calls import LEGACY_STREAM, PER_THREAD_STREAM, Action
from tracer.tables.objects import STREAMS

_NON_BLOCKING_FLAG = 1
_CAPTURABLE = frozenset(
    {Action.LAUNCH, Action.COPY, Action.FILL, Action.OTHER_WORK, Action.UNKNOWN_WAIT, Action.POOL_ALLOCATE}
    | {Action.POOL_FREE, Action.LAUNCH_GRAPH, Action.RECORD_EVENT, Action.WAIT_EVENT, Action.END_CAPTURE}
)
_PLAIN_WORK = frozenset({Action.LAUNCH, Action.COPY, Action.FILL})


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
        self._capturing: dict[int, int] = {}
        self._captured_events: dict[int | None, int] = {}

    def track(self, calls: pl.DataFrame) -> pl.DataFrame:
        """The columns `stream`, `device` and `capture` for `calls`, which are in issue order."""
        streams: list[int | None] = []
        devices: list[int | None] = []
        captures: list[int | None] = []
        default_device = 0 if self._tells_devices else None
        current: dict[int | None, int] = {}
        columns = "id", "action", "thread", "stream_address", "failed"
        for row, (call, action, thread, address, failed) in enumerate(calls.select(columns).iter_rows()):
            device = current.get(thread, default_device)
            stream = capture = None
            if address is not None:
                key = address if address > PER_THREAD_STREAM else _implicit_key(address, thread, device)
                stream = (self._live.get(key) or self._meet(key, address, device, calls, row)).stream
                capture = self._capturing.get(stream) if action in _CAPTURABLE else None
            if action in _PLAIN_WORK or (failed and action != Action.END_CAPTURE):
                pass
            elif action == Action.SET_DEVICE:
                if self._tells_devices:
                    device = current[thread] = calls["device"][row]
            elif action == Action.CREATE_STREAM:
                stream = self._create(device, calls, row)
            elif action in (Action.DESTROY_STREAM, Action.RESET_DEVICE):
                self._destroy(call, address, device)
            elif stream is not None:
                event = calls["event_address"][row] if self._capturing or self._captured_events else None
                capture = self._follow_capture(call, action, stream, event, capture)
                if action == Action.END_CAPTURE and capture is None and not failed:
                    capture = _capture_begun_unseen(call, captures)
            streams.append(stream)
            devices.append(device)
            captures.append(capture)
        found = {"stream": streams, "device": devices, "capture": captures}
        return pl.DataFrame(found, dict.fromkeys(found, pl.Int64))

    def table(self) -> pl.DataFrame:
        schema = {name: dtype for name, dtype in STREAMS.schema.items() if name != "process"}
        rows = [astuple(stream) for stream in sorted(self._streams, key=lambda stream: stream.stream)]
        return pl.DataFrame(rows, schema, orient="row")

    def _add(
        self, key: object, kind: StreamKind, address: int, device: int | None, calls: pl.DataFrame, row: int
    ) -> _Stream:
        is_default = kind is StreamKind.NULL and not device
        self._numbered += not is_default
        number = 0 if is_default else self._numbered
        stream = _Stream(number, kind, address, device, None, None, calls["source"][row], calls["line"][row])
        self._streams.append(stream)
        self._live[key] = stream
        return stream

    def _meet(self, key: object, address: int, device: int | None, calls: pl.DataFrame, row: int) -> _Stream:
        """A stream that needs no creation, or whose creation the log lacks."""
        if address in (0, LEGACY_STREAM):
            return self._add(key, StreamKind.NULL, 0, device, calls, row)
        if address == PER_THREAD_STREAM:
            return self._add(key, StreamKind.PER_THREAD, address, device, calls, row)
        return self._add(key, StreamKind.UNKNOWN, address, None, calls, row)

    def _create(self, device: int | None, calls: pl.DataFrame, row: int) -> int | None:
        address, flags = calls["created"][row], calls["flags"][row]
        if address is None:
            return None
        kind = StreamKind.NON_BLOCKING if (flags or 0) & _NON_BLOCKING_FLAG else StreamKind.BLOCKING
        if calls["guessed"][row] or (
            flags is None and "WithCUMask" not in (name := calls["name"][row]) and "With" in name
        ):
            kind = StreamKind.UNKNOWN
        stream = self._add(address, kind, address, device, calls, row)
        stream.created = calls["id"][row]
        return stream.stream

    def _destroy(self, call: int, address: int | None, device: int | None) -> None:
        """One stream, or without an address all that the program made on the device."""
        made = (key for key, stream in self._live.items() if stream.created and stream.device == device)
        for key in list(made) if address is None else [address]:
            if stream := self._live.pop(key, None):
                stream.destroyed = call

    def _follow_capture(
        self, call: int, action: int, stream: int, event: int | None, capture: int | None
    ) -> int | None:
        if action == Action.BEGIN_CAPTURE:
            capture = self._capturing[stream] = call
        elif action == Action.RECORD_EVENT and capture is not None:
            self._captured_events[event] = capture
        elif action == Action.RECORD_EVENT:
            self._captured_events.pop(event, None)
        elif action == Action.WAIT_EVENT and capture is None and event in self._captured_events:
            capture = self._capturing[stream] = self._captured_events[event]
        elif action == Action.END_CAPTURE:
            self._capturing = {other: began for other, began in self._capturing.items() if began != capture}
            self._captured_events = {other: began for other, began in self._captured_events.items() if began != capture}
        return capture


def _implicit_key(address: int, thread: int | None, device: int | None) -> object:
    return ("per-thread", thread, device) if address == PER_THREAD_STREAM else ("null", device)


def _capture_begun_unseen(end: int, captures: list[int | None]) -> int:
    """The log lacks this capture's beginning, so anything since the previous capture may be part of it."""
    for row in range(len(captures) - 1, -1, -1):
        if captures[row] is not None:
            break
        captures[row] = end
    return end
