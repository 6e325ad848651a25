"""Every event in order, beside the selected one's detail, bytes, source, or the state after it."""

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from hipscope.tracer.browse.events import Event
from hipscope.tracer.browse.footprints import touches
from hipscope.tracer.browse.replay import Replay
from hipscope.views.explorer.panels.event_rows import EventRows
from hipscope.views.explorer.panels.playback import Playback
from hipscope.views.explorer.panels.sourced import SourcedView
from hipscope.views.explorer.pictures.bytes import bytes_of_event
from hipscope.views.explorer.pictures.choice import selected_subject, stack_in
from hipscope.views.explorer.pictures.event import detail
from hipscope.views.explorer.pictures.source import source
from hipscope.views.explorer.pictures.state import state_at
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.sheet import Sheet
from hipscope.views.explorer.widgets.surface import Pane


class EventsView(SourcedView):
    NAME, KEY, TITLE, SHORT, ENTER = "events", "2", "Events", "Events", "log"
    PAGES = ("Detail", "Bytes", "Source", "State")
    FILTERED = True
    HELP = (
        "Calls, kernels, copies and messages in the order of issue. Beside them is one of four pages on the selected "
        "event: its arguments; the bytes that it reads and writes; its stack and source; and the state just after it, "
        "with the work in flight, each handle's stream and the live buffers. Tab goes to that page, where Enter on a "
        "pointer opens its buffer. Playing stops at each event that a finding cites.\n"
        "▸ kernel   » copy   ◇ graph node   § marker   │ message\n"
        "✖ ▲ • a finding   ◦ its other evidence   ! failed   * bookmark   A B marked"
    )
    SCOPED_CSS = False
    DEFAULT_CSS = """
    EventsView.-roomy .split > .main { height: 1fr; }
    .-wide EventsView .split > .main { width: 5fr; }
    .-wide EventsView .split > .beside { width: 4fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "play(1)", show=False, tooltip="Play or pause"),
        Binding("comma", "play(-1)", show=False, tooltip="Play backwards"),
        Binding("plus,equals_sign", "speed(2)", show=False, tooltip="Play faster"),
        Binding("minus", "speed(0.5)", show=False, tooltip="Play slower"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rows = EventRows(session, classes="main")
        self.beside = Sheet(session.follow, classes="beside")
        self.playback = Playback(self.rows)

    def body(self) -> Iterable[Widget]:
        yield Pane(self.rows, self.beside, classes="split")

    def update(self) -> None:
        event = self.rows.show_events(self.shown_events())
        self.session.settle_on(event.id)
        self.rows.title, self.beside.pages = str(self.playback), (self.PAGES, self.page)
        self.set_class(self.page > 0, "-roomy")
        (self._detail, self._bytes, self._source, self._state)[self.page](event)

    def _detail(self, event: Event) -> None:
        snapshot = self.session.snapshot
        self.fill(self.beside, "detail", event.id, lambda: detail(snapshot, event))

    def _bytes(self, event: Event) -> None:
        snapshot, subject = self.session.snapshot, ("bytes", event.id)
        self.fill(
            self.beside,
            "the bytes",
            subject,
            lambda: bytes_of_event(snapshot, event, touches(snapshot.run, event)),
            is_slow=True,
        )

    def _source(self, event: Event) -> None:
        snapshot, subject, frame = self.session.snapshot, selected_subject(self.session), self.session.place.frame
        self.fill(
            self.beside,
            "the source",
            ("source", event.id),
            lambda: source(snapshot, event, stack_in(snapshot, subject, event), frame),
            frame,
            self.session.edits,
        )

    def _state(self, event: Event) -> None:
        snapshot = self.session.snapshot
        replay = self.need("replay", (snapshot, event.process), lambda: Replay(snapshot.run, event.process))
        self.fill(self.beside, "state", ("state", event.process), lambda: state_at(snapshot, replay, event), event.id)

    def action_play(self, direction: int) -> None:
        self.playback.toggle(direction)

    def action_speed(self, factor: float) -> None:
        self.playback.speed_up(factor)
