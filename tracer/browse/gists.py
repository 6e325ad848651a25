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
from hipscope.tracer.browse.uses import uses
from hipscope.tracer.model.access.terms import Direction
from hipscope.tracer.model.calls.callers import operators_of_stacks
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.gemm.table import gemms
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.objects.work import streams
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import ACTIONS, Action

_MOST_POINTERS = 32
_SHOWN_ELSEWHERE = ("result", "stream", "comm", "type", "stype", "rtype", "size")
_AMOUNT = ("count", "datatype", "reduction")
_MAIN_STACK = range(0x7FFC << 32, 1 << 47)
"""Where Linux keeps a program's locals. Their addresses say nothing."""


class Gists:
    """Making one does all the slow work, so that `of` can be called while drawing."""

    def __init__(self, run: Run) -> None:
        self._run, self._events = run, event_list(run)
        self._uses = uses(run).select("address", "direction")
        buffers = allocations(run).select("created", "destroyed", "buffer", "name", "dtype", "shape").sort("buffer")
        self._made, self._freed = (_by_event(buffers, column, _named) for column in ("created", "destroyed"))
        products = gemms(run).select("call", "dispatch", "m", "n", "k", "transposes")
        self._asked, self._computed = (_by_event(products, column, _product) for column in ("call", "dispatch"))
        self._awaited = _by_event(_awaited_records(run), "id", self._record)
        self._operators = {(process, stack): name for process, stack, name in operators_of_stacks(run).rows()}
        placed = streams(run).drop_nulls("device").filter(pl.col("device").max() > 0)
        self.devices = {(row["process"], row["stream"]): row["device"] for row in placed.iter_rows(named=True)}
        """By process and stream. Empty if the run uses only device 0."""
        for event in self._events.at(range(min(len(self._events), 1))):
            indexed_buffers(run), rows_of(run, event), naming.stream(run, event.process, 0)

    def knows(self, event: Event) -> bool:
        """It may be of an earlier reading of a growing input."""
        return self._events.get(event.id) == event

    def of(self, event: Event) -> str:
        if event.kind == EventKind.KERNEL:
            return "  ".join(filter(None, (self._computed(event.id), self._of_kernel(event))))
        if made := self._made(event.id):
            return f"→ {made}"
        if event.kind == EventKind.MEMORY and (freed := self._freed(event.id)):
            return freed
        if event.kind == EventKind.MEMORY and (rows := rows_of(self._run, event)):
            return _buffer(pointee(self._run, event, self._uses["address"][rows.start]))
        return self._of_call(event) if event.kind in (EventKind.CALL, EventKind.COPY) else event.text or ""

    def operator(self, event: Event) -> str:
        call = self._events.get(event.call) if self._operators else None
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
        action = ACTIONS.get(event.name.removesuffix("_spt"))
        if action is Action.LAUNCH:
            return ""
        if action is Action.CREATE_STREAM and event.stream is not None:
            return f"→ {naming.stream(self._run, event.process, event.stream)}"
        if told := self._awaited(event.id) or self._asked(event.id):
            return told + (f"  handle {event.handle}" if event.handle else "")
        given = call_arguments(self._run, event)
        named = {argument.name: _spelled(argument) for argument in given}
        if "dst" in named and (source := named.get("src") or named.get("value")):
            amount = " ".join(named[name] for name in _AMOUNT if name in named)
            return f"{amount}  {source} → {named['dst']}".lstrip()
        if event.handle and "result" in named:
            return f"→ handle {event.handle}"
        hidden = _SHOWN_ELSEWHERE if event.size_bytes is not None else _SHOWN_ELSEWHERE[:-1]
        return ", ".join(_with_name(one) for one in given if one.name not in hidden and not _is_local(one))

    def _record(self, row: Row) -> str:
        stream = naming.stream(self._run, row["process"], row["stream"])
        return f"for {stream}" + (f" up to line {row['line']}" if row["line"] else "")


def _awaited_records(run: Run) -> pl.DataFrame:
    """By the `id` of a wait, the `stream` and `line` of its event's latest record."""
    calls = operations(run).lazy().filter(pl.col("event_address").is_not_null(), ~pl.col("failed"))
    key = ["process", "event_address"]
    records = calls.filter(is_action(Action.RECORD_EVENT)).select(*key, "id", "stream", "line").sort("id")
    waits = calls.filter(is_action(Action.WAIT_EVENT, Action.SYNC_EVENT)).select(*key, "id").sort("id")
    return waits.join_asof(records, on="id", by=key, check_sortedness=False).drop_nulls("stream").collect()


def _by_event(table: pl.DataFrame, column: str, spell: Callable[[Row], str]) -> Callable[[int], str]:
    """Spells the first row that has an event in that column."""
    rows = table.drop_nulls(column).sort(column, maintain_order=True)
    events = integers(rows[column])

    def find(event: int) -> str:
        at = bisect_left(events, event)
        return spell(rows.row(at, named=True)) if at < len(events) and events[at] == event else ""

    return find


def _named(buffer: Row) -> str:
    return f"buf {buffer['buffer']} {tensor_name(buffer)}".strip()


def _product(gemm: Row) -> str:
    return f"{naming.dim3([gemm[name] for name in 'mnk'])} {gemm['transposes'] or ''}".strip() if gemm["m"] else ""


def _buffer(held: Pointee | None) -> str:
    return f"{held} {held.tensor}".strip() if held else ""


def _is_local(argument: Argument) -> bool:
    return not argument.pointee and (argument.address or 0) in _MAIN_STACK


def _spelled(argument: Argument) -> str:
    return _buffer(argument.pointee) or ("a local" if _is_local(argument) else argument.value)


def _with_name(argument: Argument) -> str:
    is_plain = argument.pointee or argument.name in ("", "handle", "object")
    return _spelled(argument) if is_plain else f"{argument.name} {argument.value}"
