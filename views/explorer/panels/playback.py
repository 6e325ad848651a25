"""Moves a list's cursor on by itself."""

from textual.timer import Timer

from hipscope.views.explorer.panels.event_rows import EventRows

_FRAMES_PER_SECOND = 8
_FASTEST = 1 << 20


class Playback:
    """It stops at each event that a finding cites, and when the list goes out of sight."""

    def __init__(self, rows: EventRows) -> None:
        self._rows = rows
        self.direction = 0
        self._per_second = 4.0
        self._owed = 0.0
        self._timer: Timer | None = None

    def __str__(self) -> str:
        doing = {1: "▶ Playing", -1: "◀ Playing backwards"}.get(self.direction)
        return f"{doing}, {self._per_second:,.0f} a second" if doing else ""

    def toggle(self, direction: int) -> None:
        self._set_direction(0 if self.direction and direction in (1, self.direction) else direction)

    def speed_up(self, factor: float) -> None:
        self._per_second = min(max(self._per_second * factor, 1), _FASTEST)
        self._rows.session.say(f"It plays {self._per_second:,.0f} events a second.")

    def _set_direction(self, direction: int) -> None:
        if self._timer:
            self._timer.stop()
        self._timer = self._rows.set_interval(1 / _FRAMES_PER_SECOND, self._frame) if direction else None
        self.direction = direction
        self._rows.session.changed()

    def _frame(self) -> None:
        rows = self._rows
        shown, here = rows.shown, rows.cursor
        if shown is None or not rows.is_on_screen or not 0 <= here + self.direction < len(shown):
            self._set_direction(0)
            return
        steps, self._owed = divmod(self._owed + self._per_second / _FRAMES_PER_SECOND, 1)
        cited = ((shown.position(event), event) for event in rows.session.snapshot.finding_by_event)
        stops = [
            row for row, event in cited if 0 < (row - here) * self.direction <= steps and shown.id_at(row) == event
        ]
        rows.move_to(min(stops, key=lambda row: abs(row - here), default=here + int(steps) * self.direction))
        if stops:
            self._set_direction(0)
