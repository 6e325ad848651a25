"""Follows one process's stream captures. A capture is known by the id of the call that began it."""

from hipscope.tracer.rocm.calls import Action

CAPTURABLE = frozenset(
    {
        *(Action.LAUNCH, Action.COPY, Action.FILL, Action.OTHER_WORK, Action.UNKNOWN_WAIT, Action.HOST_FUNCTION),
        *(Action.POOL_ALLOCATE, Action.POOL_FREE, Action.LAUNCH_GRAPH, Action.RECORD_EVENT, Action.WAIT_EVENT),
        Action.END_STREAM_CAPTURE,
    }
)
"""What a capturing stream takes into its graph, and does not run."""


class OpenStreamCaptures:
    def __init__(self) -> None:
        self.of_stream: dict[int, int] = {}
        self._of_event: dict[int | None, int] = {}

    def follow(self, call: int, action: int, stream: int, event: int | None) -> int | None:
        """The capture that a call on `stream` is part of. A stream joins one by waiting for an event recorded in it."""
        capture = self.of_stream.get(stream) if action in CAPTURABLE else None
        if action == Action.BEGIN_STREAM_CAPTURE:
            capture = self.of_stream[stream] = call
        elif action == Action.RECORD_EVENT and capture is not None:
            self._of_event[event] = capture
        elif action == Action.RECORD_EVENT:
            self._of_event.pop(event, None)
        elif action == Action.WAIT_EVENT and capture is None and event in self._of_event:
            capture = self.of_stream[stream] = self._of_event[event]
        elif action == Action.END_STREAM_CAPTURE:
            self.of_stream = {other: began for other, began in self.of_stream.items() if began != capture}
            self._of_event = {other: began for other, began in self._of_event.items() if began != capture}
        return capture


def claim_for_unseen_capture(end: int, captures: list[int | None]) -> None:
    """The log lacks the beginning of the capture that `end` ends. Any call since the one before may be in it."""
    for row in range(len(captures) - 1, -1, -1):
        if captures[row] is not None:
            break
        captures[row] = end
