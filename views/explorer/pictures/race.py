"""Two events on their streams, side by side, with what orders them or where the wait is missing."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from hipscope.tracer.base.findings import RacePicture
from hipscope.tracer.browse.events import Event, EventKind
from hipscope.tracer.browse.footprints import asked_by, touches
from hipscope.tracer.browse.pointees import pointee
from hipscope.tracer.browse.uses import uses
from hipscope.tracer.model.access.terms import ACCESS, verb
from hipscope.tracer.model.calls.streams import StreamKind
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.work import streams
from hipscope.tracer.model.order.explain import Order, why_ordered
from hipscope.tracer.model.order.waits import HOST, WaitCause
from hipscope.tracer.rocm.kernel_names import RUNTIME_KERNEL
from hipscope.views.explorer.ink import Line, Span, clip, fit, joined
from hipscope.views.explorer.pictures.bytes import bytes_of_race
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.widgets.sheet import Drawing, Page
from hipscope.views.explorer.wording import stream_of

_MOST_AROUND = 12
_ROWS_FOR_TEXT = 5
_ROWS_BESIDES_CONTEXT = 8
_WIDEST_COLUMN = 60


@dataclass(frozen=True)
class _Pair:
    """The two events, with the other steps of their streams around them and the calls of `order.waits`."""

    first: Event
    second: Event
    order: Order
    before: list[Event]
    between: list[Event]
    between_count: int
    after: list[Event]
    waits: list[Event]
    names: dict[int, str]
    """Of the two, as the program knows them."""


class _Shared(NamedTuple):
    text: str
    verbs: dict[int, str]
    """By event."""
    address: int | None
    buffers: dict[int, int]
    """By event. They differ if a pool recycled the block."""


def race(snapshot: Snapshot, one: Event, other: Event, picture: RacePicture | None) -> Drawing:
    first, second = sorted((one, other), key=lambda event: (event.tick, event.id))
    pair = _gathered(snapshot, first, second, picture)
    shared, verbs, address, buffers = _shared(snapshot, pair, picture)
    sides = (
        [touch for touch in touches(snapshot.run, event, address) if touch.access["buffer"] == buffers[event.id]]
        if event.id in buffers
        else []
        for event in (first, second)
    )
    footprints = bytes_of_race(snapshot, second, *sides)
    kinds = dict(streams(snapshot.run).filter(process=first.process).select("stream", "kind").iter_rows())

    needs_wait = pair.order.ordered is False and bool(picture or shared)

    def diagram(page: Page) -> None:
        _RaceDiagram(page, snapshot, pair, {} if footprints else verbs, kinds, needs_wait=needs_wait).draw()

    def draw(page: Page) -> None:
        memory = (shared, "") if shared else ("no memory is known to be shared", "dim")
        page.add(*joined([_verdict(pair.order, needs_wait=needs_wait), memory]))
        if page.height > 24:
            page.gap()
        page.include(diagram, page.height // 3 if footprints else page.height - _ROWS_FOR_TEXT)
        if footprints:
            page.gap()
            page.include(footprints, page.height - len(page.lines) - (_ROWS_FOR_TEXT if page.height > 24 else 0))
        page.gap()
        for sentence in pair.order.sentences:
            page.text(sentence)
        if pair.order.ordered is False and pair.order.missing and not pair.order.waits:
            page.text("No earlier wait orders them either.", "dim")

    return draw


def _verdict(order: Order, *, needs_wait: bool) -> Span:
    if order.ordered is None:
        return "? Cannot tell", "warning bold"
    if order.ordered:
        return "✔ Ordered", "good bold"
    return ("✖ Not ordered", "error bold") if needs_wait else ("∥ Not ordered", "bold")


def _order(snapshot: Snapshot, first: Event, second: Event, *, is_race: bool) -> Order:
    """A finding knows of two things that the order of the streams does not."""
    if is_race and first.tick == second.tick:
        return Order(False, ("They are nodes of one graph, with no edge between them.",))
    if is_race and first.name.startswith("MPI_"):
        return Order(False, ("A has not completed when B is issued.",))
    return why_ordered(snapshot.run, first.id, second.id, lettered=True)


def _gathered(snapshot: Snapshot, first: Event, second: Event, picture: RacePicture | None) -> _Pair:
    events, order = snapshot.events, _order(snapshot, first, second, is_race=picture is not None)
    address = picture.address if picture else None
    on_streams = pl.col("stream").is_in([event.stream for event in (first, second) if event.stream is not None])
    orders = [name for name in events.names if name.startswith(("hipEventRecord", "hipStreamWait", "hipStreamSync"))]
    is_step = pl.col("kind").is_in([EventKind.KERNEL, EventKind.COPY]) | pl.col("name").is_in(orders)
    is_step &= ~pl.col("name").is_in([name for name in events.names if name.startswith(RUNTIME_KERNEL)])
    ids = events.frame.lazy().filter(on_streams, is_step, process=first.process).select("id").collect()["id"]
    between = ids.filter((ids > first.id) & (ids < second.id))

    def found(chosen: pl.Series | list[int]) -> list[Event]:
        return list(filter(None, map(events.get, chosen)))

    return _Pair(
        first,
        second,
        order,
        before=found(ids.filter(ids < first.id).tail(_MOST_AROUND)),
        between=found(between.head(_MOST_AROUND)),
        between_count=len(between),
        after=found(ids.filter(ids > second.id).head(_MOST_AROUND)),
        waits=found(
            [wait.call for wait in order.waits] + [wait.upto for wait in order.waits if wait.cause == WaitCause.EVENT]
        ),
        names={event.id: events.label(asked_by(snapshot.run, event, address)) for event in (first, second)},
    )


def _shared(snapshot: Snapshot, pair: _Pair, picture: RacePicture | None) -> _Shared:
    """The memory that both are given, and what each does with it."""
    first, second = pair.first, pair.second
    own = uses(snapshot.run).filter(pl.col("event").is_in([first.id, second.id]), process=first.process)
    common = own.drop_nulls("buffer").filter(pl.col("event").n_unique().over("buffer") == 2)
    if picture:
        address = picture.address
        holders = (pointee(snapshot.run, event, address) for event in (first, second))
        own = own.filter(pl.col("buffer").is_in([picture.buffer or 0, *(one.buffer for one in holders if one)]))
    elif common.is_empty():
        return _Shared("", {}, None, {})
    else:
        top = common.sort(~ACCESS.is_lookalike, "direction", maintain_order=True).row(-1, named=True)
        address, own = top["address"], common.filter(buffer=top["buffer"])
    earlier, held = (pointee(snapshot.run, event, address) for event in (first, second))
    chief = {use["event"]: use for use in own.sort(~ACCESS.is_lookalike, "direction").to_dicts()}
    buffers = {event: use["buffer"] for event, use in chief.items()}
    is_recycled = bool(earlier and held and len({*buffers.values()}) > 1)
    where = {first.id: earlier if is_recycled else held, second.id: held}
    verbs = {event: f"{verb(use)} {where[event] or 'it'}" for event, use in chief.items()}
    span = naming.address(address)
    owner = f" of handle {held.handle}" if held and held.handle else ""
    text = f"both use {held}{owner} ({span})" if held else f"both use {span}"
    if is_recycled:
        text = f"{earlier} has become {held} ({span})"
    elif buffers:  # a call may stand for its kernel, whose uses these are not
        buffers = dict.fromkeys((first.id, second.id), own["buffer"][0])
    return _Shared(text, verbs, address, buffers)


class _RaceDiagram:
    """Issue order runs down the page."""

    def __init__(
        self,
        page: Page,
        snapshot: Snapshot,
        pair: _Pair,
        verbs: dict[int, str],
        kinds: dict[int, str],
        *,
        needs_wait: bool,
    ) -> None:
        self._page, self._snapshot, self._pair, self._verbs, self._kinds = page, snapshot, pair, verbs, kinds
        self._needs_wait = needs_wait
        self._digits = len(str(max((pair.after or [pair.second])[-1].id, pair.second.line or 0, 1000)))
        self._column = min((page.width - self._digits - 2) // 2, _WIDEST_COLUMN)

    def draw(self) -> None:
        pair, page = self._pair, self._page
        spare = max(page.height - _ROWS_BESIDES_CONTEXT - len(pair.waits) - len(self._verbs), 0)
        between = pair.between[: spare // 2]
        around = (spare - len(between)) // 2
        context = [*pair.before[::-1][:around], *between, *pair.after[:around]]
        steps = {event.id: event for event in (*context, *pair.waits, pair.first, pair.second)}
        unit = "line" if pair.second.line else "id"
        self._row(unit, self._heading(pair.first), self._heading(pair.second))
        for event in sorted(steps.values(), key=lambda event: (event.tick, event.id)):
            if event.id == pair.second.id:
                shown = sum(pair.first.id < other < event.id for other in steps)
                if (hidden := pair.between_count - shown) > 0:
                    self._row("", [(f"⋮ {hidden:,} more", "dim")], [("⋮", "dim")])
                self._missing_wait()
            self._event(event)

    def _heading(self, event: Event) -> Line:
        kind = self._kinds.get(HOST if event.stream is None else event.stream, "")
        return [
            (stream_of(self._snapshot, event) or "host", "heading"),
            (f"  {kind}" if kind != StreamKind.NULL else "", "dim"),
        ]

    def _row(self, number: str, left: Line | None, right: Line | None, link: Link | None = None) -> None:
        rail = [("│", "faint")]
        sides = (*fit(left or rail, self._column - 1), (" ", ""), *fit(right or rail, self._column))
        self._page.add((f"{number:>{self._digits}}  ", "dim"), *sides, link=link)

    def _event(self, event: Event) -> None:
        pair = self._pair
        name = clip(pair.names.get(event.id) or self._snapshot.events.label(event), self._column - 3, middle=True)
        is_own, is_wait = event.id in (pair.first.id, pair.second.id), event in pair.waits
        if is_own:
            glyph, role = "A" if event.id == pair.first.id else "B", "error bold" if self._needs_wait else "key"
        else:
            glyph, role = ("◆", "good") if is_wait else ("·", "dim")
        lines = [[(f"{glyph} {name}", role)]]
        if is_own and event.id in self._verbs:
            lines.append([("┃ ", role), (self._verbs[event.id], "bold")])
        elif is_wait and not pair.order.ordered and event.id == pair.order.waits[-1].call:
            lines.append([("│ ", "faint"), ("the last wait: too early", "good")])
        on_right = event.id == pair.second.id or (
            event.id != pair.first.id and event.stream == pair.second.stream != pair.first.stream
        )
        for index, line in enumerate(lines):
            number, link = ("", None) if index else (str(event.line or event.id), Link("events", event.id))
            self._row(number, None if on_right else line, line if on_right else None, link)

    def _missing_wait(self) -> None:
        if not (self._needs_wait and (calls := self._pair.order.missing)):
            return
        if len(calls) == 2:
            self._page.add((f"{'add':>{self._digits}}  ", "dim"), (f"+ {calls[0]}", "good bold"))
            reach = min(self._column, self._page.width - self._digits - len(calls[1]) - 4)
            arrow = "╰" + "┄" * (reach - 3) + "▸ "
            line = [(f"{'add':>{self._digits}}  ", "dim"), (arrow, "good"), (f"+ {calls[1]}", "good bold")]
            self._page.add(*line)
        else:
            self._row("add", None, [(f"+ {calls[0]}", "good bold")])
