"""A frame of the timeline: its title, its axis, and the lanes' labels beside their tracks."""

from collections.abc import Sequence
from math import ceil, floor, log10

from hipscope.tracer.browse.lanes import Lane, LanePosition, LaneRole, Lanes
from hipscope.tracer.browse.window import Window
from hipscope.tracer.model.objects import naming
from hipscope.views.explorer.ink import Line, pad, spread, width_of
from hipscope.views.explorer.pictures.event import thread_name
from hipscope.views.explorer.pictures.tracks import Tracks
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.wording import stream_name

HEADING_ROWS = 2
_LABEL_CELLS = 13
_CELLS_PER_LINK = 3
_TICK_CELLS = 14
_TIME_UNITS = ((9, "s"), (6, "ms"), (3, "µs"))


class Chart:
    """One frame of the timeline. It also maps the mouse back to lanes and times."""

    def __init__(self, snapshot: Snapshot, lanes: Lanes, window: Window, size: tuple[int, int], top: int) -> None:
        self._snapshot, self._lanes, self._window = snapshot, lanes, window
        self._width, height = size
        self.margin = _LABEL_CELLS
        if lanes.lanes[0].process != lanes.lanes[-1].process:
            self.margin += max((len(process.name) + 1 for process in snapshot.processes.values()), default=0)
        self.columns = max(self._width - self.margin - 1, 1)
        self._links = lanes.count_links(window.start, window.end)
        self._room = max(height - HEADING_ROWS, 1)
        self._rows: Sequence[int | None] = lanes.rows
        self._row_of: Sequence[int] = lanes.row_of
        if len(self._rows) > self._room and not lanes.count_links(lanes.start, lanes.end):
            self._rows = self._row_of = range(len(lanes.lanes))
        self.top = max(min(top, len(self._rows) - self._room), 0)

    def scroll_to(self, lane: int) -> None:
        self.top = max(min(self.top, self._row_of[lane]), self._row_of[lane] - self._room + 1)

    def time_at(self, x: float) -> float:
        return self._window.start + (x - self.margin) / self.columns * self._window.span

    def lane_at(self, y: int) -> int | None:
        row = self.top + y - HEADING_ROWS
        return self._rows[row] if y >= HEADING_ROWS and row < len(self._rows) else None

    def lines(self, selected: LanePosition | None) -> list[Line]:
        visible = self._rows[self.top : self.top + self._room]
        tracks = Tracks(self._snapshot, self._lanes, self._window, self._y_of, self.columns, len(visible))
        tracks.draw_lanes(visible, selected)
        if not self._has_too_many_links():
            tracks.draw_links(selected)
        tracks.draw_marks()
        lines = [self._title([number for number in visible if number is not None]), self._axis(tracks, selected)]
        for number, track in zip(visible, tracks.lines(), strict=True):
            is_selected = selected is not None and selected.lane == number
            label = [(" " * self.margin, "")] if number is None else self._label(self._lanes.lanes[number], is_selected)
            lines.append(label + track)
        return lines

    def _y_of(self, lane: int) -> int:
        return self._row_of[lane] - self.top

    def _has_too_many_links(self) -> bool:
        return self._links > self.columns // _CELLS_PER_LINK

    def _label(self, lane: Lane, is_selected: bool) -> Line:
        if lane.role is LaneRole.STREAM:
            text = stream_name(self._snapshot, lane.process, lane.key, brief=True)
        elif lane.role is LaneRole.QUEUE:
            text = "GPU" if lane.key is None else f"queue {thread_name(lane.key)[-5:]}"
        else:
            kind = "host" if lane.role is LaneRole.THREAD else "marks"
            text = kind if lane.key is None else f"{kind} {thread_name(lane.key)[-5:]}"
        text = "" if lane.depth else text
        process = pad(self._snapshot.process_name(lane.process), self.margin - _LABEL_CELLS)
        role = "key" if is_selected else "dim" if lane.role < LaneRole.STREAM else ""
        return [("▌" if is_selected else " ", "link"), (process, "dim"), (pad(text, _LABEL_CELLS - 1), role)]

    def _title(self, visible: list[int]) -> Line:
        lanes, window = self._lanes, self._window
        if not lanes.timed:
            left = [(" Issue order", "bold"), (", not time", "dim")]
        elif lanes.events.has_gpu_times:
            left = [(" GPU time", "bold"), (f", {lanes.untimed:,} untimed left out" if lanes.untimed else "", "dim")]
        else:
            left = [(" Host time", "bold"), (" of issue; no GPU times", "dim")]
        shown = naming.duration(window.span) if lanes.timed else naming.counted(round(window.span), "event")
        left.append((f"   {shown}", ""))
        if self._has_too_many_links():
            left.append((f"   zoom in for {self._links:,} waits", "dim"))
        if 0 < len(visible) < len(lanes.lanes):
            left.append((f"   lanes {visible[0] + 1}-{visible[-1] + 1} of {len(lanes.lanes)}", "dim"))
        room, whole = min(self._width - width_of(left) - 4, 40), Window.of_all(lanes)
        if room < 8 or window.span >= whole.span:
            return left
        first = min(int((window.start - whole.start) / whole.span * room), room - 1)
        length = max(round(window.span / whole.span * room), 1)
        overview = [("─" * first, "faint"), ("━" * length, "key"), ("─" * (room - first - length) + " ", "faint")]
        return spread(left, overview, self._width)

    def _axis(self, tracks: Tracks, selected: LanePosition | None) -> Line:
        window, row = self._window, ["─"] * self.columns
        rough = max(window.span * _TICK_CELLS / self.columns, 1)
        decade = 10 ** floor(log10(rough))
        step = next(multiple * decade for multiple in (1, 2, 5, 10) if multiple * decade >= rough)
        start = self._lanes.lanes[selected.lane].starts[selected.index] if selected else None
        marked = tracks.middle(start) if start is not None and start in window else None
        for at in range(ceil(window.start / step) * step, ceil(window.end), step):
            text, column = f"┬{self._tick_text(at, step)} ", tracks.column(at)
            is_clear = marked is None or not column < marked < column + len(text)
            if column + len(text) <= self.columns and row[column] == "─" and is_clear:
                row[column : column + len(text)] = text
        if marked is None:
            return [(" " * self.margin + "".join(row), "dim")]
        return [(" " * self.margin + "".join(row[:marked]), "dim"), ("▼", "key"), ("".join(row[marked + 1 :]), "dim")]

    def _tick_text(self, at: int, step: int) -> str:
        if not self._lanes.timed or not at:
            return f"{at:,}"
        power, unit = next(((power, unit) for power, unit in _TIME_UNITS if self._window.end >= 10**power), (0, "ns"))
        return f"{at / 10**power:.{max(power - floor(log10(step)), 0)}f} {unit}"
