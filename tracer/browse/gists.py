"""What an event does, in a few words: `4 MiB → buf 3`."""

from bisect import bisect_left
from collections.abc import Callable

import polars as pl

from hipscope.tracer.browse.arguments import Argument
from hipscope.tracer.browse.calls import call_arguments
from hipscope.tracer.browse.events import Event, EventKind
from hipscope.tracer.browse.footprints import rows_of
from hipscope.tracer.browse.integers import integers
from hipscope.tracer.browse.merging import event_list
from hipscope.tracer.browse.pointees import Pointee, indexed_buffers, pointee, tensor_name
from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.terms import Direction
from hipscope.tracer.model.calls.callers import operators_of_stacks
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
        self._uses = accesses(run).select("address", "direction")
        self._made, self._freed = (_by_event(allocations(run), column) for column in ("created", "destroyed"))
        self._operators = {(process, stack): name for process, stack, name in operators_of_stacks(run).rows()}
        placed = streams(run).drop_nulls("device").filter(pl.col("device").max() > 0)
        self.devices = {(row["process"], row["stream"]): row["device"] for row in placed.iter_rows(named=True)}
        """By process and stream. Empty if the run uses only device 0."""
        indexed_buffers(run), rows_of(run, any_event), naming.stream(run, any_event.process, 0)

    def of(self, event: Event) -> str:
        if event.kind == EventKind.KERNEL:
            return self._of_kernel(event)
        if made := self._made(event.id):
            return f"→ {made}"
        if event.kind == EventKind.MEMORY and (freed := self._freed(event.id)):
            return freed
        return self._of_call(event) if event.kind in (EventKind.CALL, EventKind.COPY) else event.text or ""

    def operator(self, event: Event) -> str:
        call = event_list(self._run).get(event.call) if self._operators else None
        return event.operator or self._operators.get((event.process, (call or event).stack)) or ""

    def _of_kernel(self, event: Event) -> str:
        """What it reads → what it writes. What may be either stands with the first."""
        rows = rows_of(self._run, event)[:_MOST_POINTERS]
        inputs: dict[str, None] = {}
        outputs: dict[str, None] = {}
        for address, direction in self._uses.slice(rows.start, len(rows)).iter_rows():
            if held := pointee(self._run, event, address):
                (outputs if direction >= Direction.WRITE else inputs)[held.tensor or f"buf {held.buffer}"] = None
        return " → ".join(map(", ".join, (inputs, outputs) if outputs else [inputs])).strip()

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


def _by_event(buffers: pl.DataFrame, column: str) -> Callable[[int], str]:
    """Names the first buffer that has an event in that column."""
    rows = buffers.select(column, "buffer", "name", "dtype", "shape").drop_nulls(column).sort(column, "buffer")
    events = integers(rows[column])

    def find(event: int) -> str:
        if (at := bisect_left(events, event)) == len(events) or events[at] != event:
            return ""
        row = rows.row(at, named=True)
        return f"buf {row['buffer']} {tensor_name(row)}".strip()

    return find


def _buffer(held: Pointee | None) -> str:
    return f"{held} {held.tensor}".strip() if held else ""


def _spelled(argument: Argument) -> str:
    return _buffer(argument.pointee) or argument.value


def _with_name(argument: Argument) -> str:
    is_plain = argument.pointee or argument.name in ("", "handle", "object")
    return _spelled(argument) if is_plain else f"{argument.name} {argument.value}"
