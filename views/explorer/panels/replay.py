"""Steps or plays through the run, showing the state at each event."""

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.timer import Timer
from textual.widget import Widget

from hipscope.tracer.browse.replay import Replay
from hipscope.views.explorer.panels.events import EventRows
from hipscope.views.explorer.panels.view import View
from hipscope.views.explorer.pictures.state import state_at
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.sheet import Sheet
from hipscope.views.explorer.widgets.surface import Pane

_FRAMES_PER_SECOND = 8
_FASTEST = 1 << 20


class ReplayView(View):
    NAME, KEY, TITLE, SHORT, ENTER = "replay", "R", "Replay", "Replay", "log"
    FILTERED = True
    HELP = (
        "The state just after the selected event: the work in flight on each stream, the newest first; each handle's "
        "stream and workspace; and the live buffers. Without GPU times, work counts as in flight until the host has "
        "waited for it. A handle's stream is the one that it was last set to or that last used its workspace. "
        "Playing stops at each event that a finding cites."
    )
    SCOPED_CSS = False
    DEFAULT_CSS = "ReplayView .split > .main { height: 1fr; } .-wide ReplayView .split > .main { width: 2fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "play(1)", "play", tooltip="Play or pause"),
        Binding("comma", "play(-1)", "backwards", tooltip="Play backwards"),
        Binding("right,l", "advance(1)", "step", tooltip="One event forwards"),
        Binding("left,h", "advance(-1)", show=False, tooltip="One event back"),
        Binding("plus,equals_sign", "speed(2)", "faster", tooltip="Play faster"),
        Binding("minus", "speed(0.5)", "slower", tooltip="Play slower"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rows = EventRows(session, classes="main")
        self.state = Sheet(session.follow, classes="beside")
        self.direction = 0
        self._per_second = 4.0
        self._owed = 0.0
        self._timer: Timer | None = None

    def body(self) -> Iterable[Widget]:
        yield Pane(self.rows, self.state, classes="split")

    def update(self) -> None:
        snapshot, event = self.session.snapshot, self.rows.show_events(self.shown_events())
        self.session.settle_on(event.id)
        doing = {0: "Paused", 1: "▶ Playing", -1: "◀ Playing backwards"}[self.direction]
        place = f"{self.rows.cursor + 1:,} of {self.rows.count:,}"
        self.rows.title = f"{doing}   {place}   {self._per_second:,.0f} a second"
        replay = self.need("replay", (snapshot, event.process), lambda: Replay(snapshot.run, event.process))
        self.fill(self.state, "state", event.process, lambda: state_at(snapshot, replay, event), event.id)

    def action_advance(self, step: int) -> None:
        self._set_direction(0)
        self.rows.action_step(step)

    def action_play(self, direction: int) -> None:
        self._set_direction(0 if self.direction and direction in (1, self.direction) else direction)

    def action_speed(self, factor: float) -> None:
        self._per_second = min(max(self._per_second * factor, 1), _FASTEST)
        self.session.changed()

    def _set_direction(self, direction: int) -> None:
        if self._timer:
            self._timer.stop()
        self._timer = self.set_interval(1 / _FRAMES_PER_SECOND, self._frame) if direction else None
        self.direction = direction
        self.session.changed()

    def _frame(self) -> None:
        shown, here = self.rows.shown, self.rows.cursor
        if shown is None or not self.display or not 0 <= here + self.direction < len(shown):
            self._set_direction(0)
            return
        steps, self._owed = divmod(self._owed + self._per_second / _FRAMES_PER_SECOND, 1)
        cited = ((shown.position(event), event) for event in self.session.snapshot.finding_by_event)
        stops = [
            row for row, event in cited if 0 < (row - here) * self.direction <= steps and shown.id_at(row) == event
        ]
        self.rows.move_to(min(stops, key=lambda row: abs(row - here), default=here + int(steps) * self.direction))
        if stops:
            self._set_direction(0)
