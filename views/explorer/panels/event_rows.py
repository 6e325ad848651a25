"""The list of events."""

from contextlib import suppress

from hipscope.tracer.browse.events import Event, FilteredEvents
from hipscope.tracer.browse.gists import Gists
from hipscope.tracer.model.objects import naming
from hipscope.views.explorer.background import Cancelled, Pending
from hipscope.views.explorer.ink import Line, Span
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.columns import Column, heading, laid_out, row_line
from hipscope.views.explorer.widgets.rows import Rows
from hipscope.views.explorer.wording import flags, highlighted, particulars, title

_MOST_WHILE_GROWING = 50_000


class EventRows(Rows):
    """The shown events, with its cursor on the selection."""

    def __init__(self, session: Session, *, classes: str = "") -> None:
        super().__init__(on_move=self._select, on_choose=self._open_log, classes=classes)
        self.session = session
        self.shown: FilteredEvents | None = None
        self._known: Gists | None = None

    def show_events(self, shown: FilteredEvents) -> Event:
        """Returns the event at the cursor, which is the nearest to the selection."""
        self.shown, columns = shown, self._columns(shown, self._gists())

        def lines(start: int, stop: int, width: int) -> list[Line]:
            layout = laid_out(columns, width)
            return [highlighted(row_line(layout, event), self.session.search) for event in shown.between(start, stop)]

        cursor = shown.position(self.session.place.event or 0)
        self.show(len(shown), lines, cursor, lambda width: [heading(laid_out(columns, width))])
        return shown.between(cursor, cursor + 1)[0]

    def _select(self, row: int) -> None:
        if self.shown:
            self.session.move(event=self.shown.id_at(row))

    def _open_log(self, row: int) -> None:
        if self.shown:
            event = self.shown.between(row, row + 1)[0]
            self.session.follow(Link(self.session.snapshot.source_view(event), event.id))

    def _gists(self) -> Gists | None:
        """They need what the checks work out, so until then a row has the input's own words.

        While an input grows the last ones stand in, and in a long one they stay: following must not wait for new ones.
        """
        snapshot, run = self.session.snapshot, self.session.snapshot.run
        if not run.growing:
            self._known = None
        if snapshot.report and not (run.growing and len(snapshot.events) > _MOST_WHILE_GROWING):
            with suppress(Pending, Cancelled):
                self._known = self.session.background.need("names", run, lambda: Gists(run))
        return self._known

    def _columns(self, shown: FilteredEvents, gists: Gists | None) -> list[Column[Event]]:
        snapshot, events = self.session.snapshot, shown.events

        number = "id" if events.frame["line"].has_nulls() else "line"

        def seconds(event: Event, _width: int) -> Span:
            time_ns = event.gpu_ns or event.host_ns
            return "" if time_ns is None else f"{(time_ns - events.first_ns) / 1e9:.6f}", "dim"

        def what(event: Event, width: int) -> Line:
            more = particulars(event, gists if gists and (not snapshot.run.growing or gists.knows(event)) else None)
            room = width if not more else max(width - 12, width * 2 // 3)
            return [*title(snapshot, event, room), ("  ", ""), *more]

        columns: list[Column[Event]] = [
            Column("", 2, lambda event, _: flags(self.session, event)),
            Column(number, max(len(str(events.ids[-1])), 4), lambda e, _: (str(getattr(e, number)), "dim"), right=True),
            Column("seconds", 10, seconds, right=True, needs=100),
            Column("stream", 6, lambda e, _: "" if e.stream is None else str(e.stream or "null"), right=True),
            Column("  event", 20, what, grow=1),
            Column(
                "took", 8, lambda e, _: (naming.duration(e.duration_ns) if e.duration_ns else "", "dim"), right=True
            ),
        ]
        if gists and gists.devices:
            columns.insert(
                4, Column("dev", 3, lambda e, _: str(gists.devices.get((e.process, e.stream), "")), right=True)
            )
        if snapshot.is_job and self.session.place.process is None:
            width = max(len(process.name) for process in snapshot.processes.values())
            columns.insert(2, Column("process", max(width, 7), lambda e, _: snapshot.process_name(e.process)))
        return columns
