"""What an event does, in a few words: `4 MiB → buf 3`."""

from bisect import bisect_left

import polars as pl

from hipscope.tracer.browse.arguments import Argument
from hipscope.tracer.browse.calls import call_arguments
from hipscope.tracer.browse.events import Event, EventKind
from hipscope.tracer.browse.footprints import rows_of
from hipscope.tracer.browse.integers import integers
from hipscope.tracer.browse.pointees import indexed_buffers
from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.terms import Direction
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.objects.work import streams
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import ACTIONS, Action

_MOST_POINTERS = 32
_SHOWN_ELSEWHERE = ("result", "stream", "size")


class Gists:
    """Making one does all the slow work, so that `of` can be called while drawing."""

    def __init__(self, run: Run, any_event: Event) -> None:
        self._run = run
        self._uses = accesses(run).select("buffer", "direction")
        made = allocations(run).drop_nulls("created").sort("created", "buffer")
        self._makers, self._made = integers(made["created"]), integers(made["buffer"])
        placed = streams(run).drop_nulls("device").filter(pl.col("device").max() > 0)
        self.devices = {
            (process, stream): device for process, stream, device in placed.select("process", "stream", "device").rows()
        }
        """By process and stream. Empty if the run uses only device 0."""
        indexed_buffers(run), rows_of(run, any_event), naming.stream(run, any_event.process, 0)

    def of(self, event: Event) -> str:
        if event.kind == EventKind.KERNEL:
            return self._of_kernel(event)
        row = bisect_left(self._makers, event.id)
        if row < len(self._makers) and self._makers[row] == event.id:
            return f"→ buf {self._made[row]}"
        return self._of_call(event) if event.kind in (EventKind.CALL, EventKind.COPY) else event.text or ""

    def _of_kernel(self, event: Event) -> str:
        """What it reads → what it writes. What may be either stands with the first."""
        rows = rows_of(self._run, event)[:_MOST_POINTERS]
        uses = [use for use in self._uses.slice(rows.start, len(rows)).iter_rows() if use[0]]
        outputs = dict.fromkeys(str(buffer) for buffer, direction in uses if direction >= Direction.WRITE)
        inputs = dict.fromkeys(str(buffer) for buffer, direction in uses if direction < Direction.WRITE)
        return " ".join(f"{lead} {', '.join(own)}" for lead, own in (("buf", inputs), ("→ buf", outputs)) if own)

    def _of_call(self, event: Event) -> str:
        action, given = ACTIONS.get(event.name.removesuffix("_spt")), call_arguments(self._run, event)
        named = {argument.name: _spelled(argument) for argument in given}
        if action is Action.LAUNCH:
            return ""
        if action is Action.CREATE_STREAM and event.stream is not None:
            return f"→ {naming.stream(self._run, event.process, event.stream)}"
        if "dst" in named and (source := named.get("src") or named.get("value")):
            return f"{source} → {named['dst']}"
        if event.handle and "result" in named:
            return f"→ handle {event.handle}"
        hidden = _SHOWN_ELSEWHERE if event.size_bytes is not None else _SHOWN_ELSEWHERE[:-1]
        return ", ".join(_with_name(argument) for argument in given if argument.name not in hidden)


def _spelled(argument: Argument) -> str:
    return str(argument.pointee or argument.value)


def _with_name(argument: Argument) -> str:
    is_plain = argument.pointee or argument.name in ("", "handle", "object")
    return _spelled(argument) if is_plain else f"{argument.name} {argument.value}"
