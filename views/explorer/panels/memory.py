"""Buffers over time and by address."""

from collections.abc import Iterable
from dataclasses import replace

from textual.widget import Widget

from hipscope.tracer.base.findings import MemoryPicture, RacePicture
from hipscope.tracer.browse.buffers import Buffers
from hipscope.tracer.browse.calls import arguments
from hipscope.tracer.model.objects import naming
from hipscope.views.explorer.ink import Line, Span, sparkline
from hipscope.views.explorer.panels.view import Empty, View
from hipscope.views.explorer.pictures.memory import lifetime, memory, size_text
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.columns import Column
from hipscope.views.explorer.widgets.sheet import Sheet
from hipscope.views.explorer.widgets.surface import Pane
from hipscope.views.explorer.widgets.table import RowValues, Table
from hipscope.views.explorer.wording import HOW_TO_RECORD


def _life(row: RowValues, width: int) -> Span:
    return lifetime(row["born"], row["died"], width), "link" if row["destroyed"] else "dim"


def _holds(row: RowValues, _width: int) -> str:
    return f"handle {row['handle']}" if row["handle"] else naming.tensor(row) or row["kind"]


_COLUMNS: list[Column[RowValues]] = [
    Column("buffer", 9, lambda row, _: f"buf {row['buffer']}", sort="buffer"),
    Column("address", 14, lambda row, _: (naming.address(row["address"]), "dim"), sort="address"),
    Column("size", 13, lambda row, _: size_text(row["size_bytes"]), right=True, sort="size_bytes"),
    Column("holds", 9, _holds, grow=1, needs=73, sort="kind"),
    Column("uses", 6, lambda row, _: f"{row['uses']:,}", right=True, sort="uses"),
    Column("streams", 8, lambda row, _: str(row["streams"] or ""), right=True, needs=95, sort="streams"),
    Column("lifetime", 12, _life, grow=1, sort="died"),
]
_TENSOR_COLUMNS = [
    _COLUMNS[0],
    replace(_COLUMNS[1], needs=120),
    _COLUMNS[2],
    replace(_COLUMNS[3], grow=4, needs=0),
    *_COLUMNS[4:],
]


class MemoryView(View):
    NAME, KEY, TITLE, SHORT, ENTER = "memory", "6", "Memory", "Mem", "uses"
    HELP = (
        "The buffers of the selected process, each with its lifetime along the run, under a chart of the bytes "
        "allocated. Sort by address to see them as they lie. For the selected buffer: every use by stream, the handle "
        "that owns it and its neighbours. For a finding, the address in question is placed among them. After "
        "record --values, its values step by step, under a chart of their norm with N for NaNs and ∞ for infinities."
    )
    SCOPED_CSS = False
    DEFAULT_CSS = """
    MemoryView .split > .main { height: 1fr; }
    .-wide MemoryView .split > .main { width: 2fr; }
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.table = Table(on_move=lambda row: session.move(buffer=row["buffer"]), on_choose=self._list, classes="main")
        self.sheet = Sheet(session.follow, classes="beside")

    def body(self) -> Iterable[Widget]:
        yield Pane(self.table, self.sheet, classes="split")

    def update(self) -> None:
        snapshot, process, event = self.session.snapshot, self.session.process, self.session.place.event or 0
        buffers = self.need("memory", (snapshot, process), lambda: Buffers(snapshot.run, process))
        buffer, fault = self._subject(buffers)
        if buffers.table.is_empty() and not fault:
            raise Empty(f"The input shows no allocations. {HOW_TO_RECORD}")
        self.table.above = lambda width: self._chart(buffers, width)
        has_tensors = buffers.table["dtype"].count() or buffers.table["name"].count()
        self.table.show_frame(buffers.table, _TENSOR_COLUMNS if has_tensors else _COLUMNS)
        self.table.select("buffer", buffer or 0)
        self.sheet.title = "" if self.screen.has_class("-wide") else "Buffer"
        subject = process, buffer, fault
        self.fill(self.sheet, "buffer", subject, lambda: memory(snapshot, buffers, buffer, fault, event), event)

    def _subject(self, buffers: Buffers) -> tuple[int | None, MemoryPicture | None]:
        """The chosen buffer; else that of the finding, if its event is selected; else the event's first."""
        place, event, run = self.session.place, self.session.event, self.session.snapshot.run
        finding = place.finding
        picture = finding.picture if finding and self.session.snapshot.event_of(finding) == event else None
        if isinstance(picture, MemoryPicture) and place.buffer in (None, picture.buffer):
            return picture.buffer, picture
        if place.buffer is not None:
            return place.buffer, None
        if isinstance(picture, RacePicture) and picture.buffer:
            return picture.buffer, None
        given = self.need("pointers", (run, event), lambda: arguments(run, event) if event else [])
        first = buffers.table["buffer"][0] if len(buffers.table) else None
        return next((argument.pointee.buffer for argument in given if argument.pointee), first), None

    def _chart(self, buffers: Buffers, width: int) -> list[Line]:
        label = f"{naming.counted(len(buffers.table), 'buffer')}, peak {naming.size(buffers.peak_bytes)}  "
        rows = sparkline(buffers.live_bytes(max(width - len(label), 1)), 4 if self.table.size.height > 20 else 1)
        return [[(label if row is rows[-1] else " " * len(label), "bold"), (row, "link")] for row in rows]

    def buffer_at_cursor(self) -> Link | None:
        row = self.table.record
        return super().buffer_at_cursor() or (Link("memory", buffer=row["buffer"]) if row else None)

    def _list(self, row: RowValues) -> None:
        terms = self.session.snapshot.filter_in_process(f"buffer:{row['buffer']}", row["process"])
        self.session.follow(Link("events", row["created"], filter=terms))
