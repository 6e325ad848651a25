"""A window of the lanes, with waits as links and findings marked."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import groupby
from math import ceil, floor, log10
from operator import itemgetter

from tracer import naming
from tracer.browse.lanes import Lane, Lanes, Role, Spot, WaitLink
from views.explorer.ink import Line, Span, cells, clip, pad, spread, width_of
from views.explorer.pictures.event import thread_name
from views.explorer.snapshot import Snapshot
from views.explorer.wording import cited, stream_name

HEADING_ROWS = 2
_BLANK: Span = (" ", "")
_IN_FLIGHT: Span = ("┄", "faint")
_LEVELS = "▂▃▄▅▆▇█"
_CELLS_PER_LINK = 3
_MOST_MARKS = 500
_TICK_CELLS = 14


@dataclass(frozen=True)
class Window:
    start: float
    span: float

    @staticmethod
    def of_all(lanes: Lanes) -> "Window":
        return Window(lanes.start, max(lanes.end - lanes.start, 1))

    @staticmethod
    def of_work(lanes: Lanes) -> "Window":
        """In time, starting the runtime can take longer than all the work."""
        busy = [lane for lane in lanes.lanes if lane.role >= Role.STREAM]
        if not lanes.timed or not busy:
            return Window.of_all(lanes)
        start, end = min(lane.starts[0] for lane in busy), max(lane.reach[-1] for lane in busy)
        return Window(start - (end - start) / 20, (end - start) * 1.1).within(lanes)

    def within(self, lanes: Lanes) -> "Window":
        span = min(max(self.span, 8 if lanes.timed else 4), Window.of_all(lanes).span)
        return Window(max(min(self.start, lanes.end - span), lanes.start), span)

    def zoomed(self, factor: float, fixed: float) -> "Window":
        return Window(fixed - (fixed - self.start) * factor, self.span * factor)

    def showing(self, start: int, end: int) -> "Window":
        return (
            self if end > self.start and start < self.start + self.span else replace(self, start=start - self.span / 2)
        )


def rows_of(lanes: Lanes) -> list[int | None]:
    """The lane on each row. Above each stream is a gutter, None, for the links."""
    rows: list[int | None] = []
    for number, lane in enumerate(lanes.lanes):
        before = lanes.lanes[number - 1]
        if number and (Role.STREAM in (lane.role, before.role) or lane.process != before.process):
            rows.append(None)
        rows.append(number)
    return rows


class Chart:
    """One frame of the timeline. It also maps the mouse back to lanes and times."""

    def __init__(self, snapshot: Snapshot, lanes: Lanes, window: Window, size: tuple[int, int], top: int) -> None:
        self._snapshot, self._lanes, self._window = snapshot, lanes, window
        self._width, height = size
        self.margin = 13 + max((len(p.name) + 1 for p in snapshot.processes.values()), default=0) * self._is_job()
        self.columns = max(self._width - self.margin - 1, 1)
        self._links = lanes.count_links(window.start, window.start + window.span)
        self._room = max(height - HEADING_ROWS, 1)
        self._rows = rows_of(lanes)
        if len(self._rows) > self._room and not lanes.count_links(lanes.start, lanes.end):
            self._rows = list(range(len(lanes.lanes)))
        self._row_of = {lane: row for row, lane in enumerate(self._rows) if lane is not None}
        self.top = max(min(top, len(self._rows) - self._room), 0)

    def scroll_to(self, lane: int) -> None:
        self.top = max(min(self.top, self._row_of[lane]), self._row_of[lane] - self._room + 1)

    def _is_job(self) -> bool:
        return self._lanes.lanes[0].process != self._lanes.lanes[-1].process

    def time_at(self, x: float) -> float:
        return self._window.start + (x - self.margin) / self.columns * self._window.span

    def lane_at(self, y: int) -> int | None:
        row = self.top + y - HEADING_ROWS
        return self._rows[row] if y >= HEADING_ROWS and row < len(self._rows) else None

    def _column(self, at: float) -> int:
        return floor((at - self._window.start) / self._window.span * self.columns)

    def _middle(self, at: int) -> int:
        """The column in the middle of the unit that begins at `at`."""
        return max(min(self._column(at + 0.5), self.columns - 1), 0)

    def lines(self, selected: Spot | None) -> list[Line]:
        visible = self._rows[self.top : self.top + self._room]
        rows = [[_BLANK] * self.columns for _ in visible]
        for row, number in zip(rows, visible, strict=True):
            if number is not None:
                chosen = selected.index if selected and selected.lane == number else None
                self._draw_lane(row, self._lanes.lanes[number], chosen)
        if self._links <= self.columns // _CELLS_PER_LINK:
            links = self._lanes.links(self._window.start, self._window.start + self._window.span)
            for is_own, link in sorted((self._touches(link, selected), link) for link in links):
                self._draw_link(rows, link, "warning bold" if is_own else "link")
        self._draw_marks(rows)
        lines = [self._title([number for number in visible if number is not None]), self._axis(selected)]
        for row, number in zip(rows, visible, strict=True):
            is_selected = selected is not None and selected.lane == number
            label = [(" " * self.margin, "")] if number is None else self._label(self._lanes.lanes[number], is_selected)
            lines.append(label + [("".join(t for t, _ in run), role) for role, run in groupby(row, itemgetter(1))])
        return lines

    def _label(self, lane: Lane, is_selected: bool) -> Line:
        if lane.role is Role.STREAM:
            text = stream_name(lane.key)
        elif lane.role is Role.QUEUE:
            text = "GPU" if lane.key is None else f"queue {thread_name(lane.key)[-5:]}"
        else:
            kind = "host" if lane.role is Role.THREAD else "marks"
            text = kind if lane.key is None else f"{kind} {thread_name(lane.key)[-5:]}"
        text = "" if lane.depth else text
        process = pad(self._snapshot.process_name(lane.process), self.margin - 13)
        role = "key" if is_selected else "dim" if lane.role < Role.STREAM else ""
        return [("▌" if is_selected else " ", "link"), (process, "dim"), (pad(text, 12), role)]

    def _title(self, visible: list[int]) -> Line:
        lanes, window = self._lanes, self._window
        if not lanes.timed:
            left = [(" Issue order", "bold"), (", not time", "dim")]
        elif lanes.events.has_gpu_times:
            left = [(" GPU time", "bold"), (f", {lanes.untimed:,} untimed left out" * bool(lanes.untimed), "dim")]
        else:
            left = [(" Host time", "bold"), (" of issue; no GPU times", "dim")]
        shown = naming.duration(window.span) if lanes.timed else naming.counted(round(window.span), "event")
        left.append((f"   {shown}", ""))
        if self._links > self.columns // _CELLS_PER_LINK:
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

    def _axis(self, selected: Spot | None) -> Line:
        window, row = self._window, ["─"] * self.columns
        rough = max(window.span * _TICK_CELLS / self.columns, 1)
        step = next(n * 10 ** floor(log10(rough)) for n in (1, 2, 5, 10) if n * 10 ** floor(log10(rough)) >= rough)
        start = self._lanes.lanes[selected.lane].starts[selected.index] if selected else None
        marked = self._middle(start) if start is not None and 0 <= start - window.start < window.span else None
        for at in range(ceil(window.start / step) * step, ceil(window.start + window.span), step):
            text, column = f"┬{self._tick_text(at, step)} ", self._column(at)
            is_clear = marked is None or not column < marked < column + len(text)
            if column + len(text) <= self.columns and row[column] == "─" and is_clear:
                row[column : column + len(text)] = text
        if marked is None:
            return [(" " * self.margin + "".join(row), "dim")]
        return [(" " * self.margin + "".join(row[:marked]), "dim"), ("▼", "key"), ("".join(row[marked + 1 :]), "dim")]

    def _tick_text(self, at: int, step: int) -> str:
        if not self._lanes.timed or not at:
            return f"{at:,}"
        reach = self._window.start + self._window.span
        power, unit = next((p, u) for p, u in ((9, "s"), (6, "ms"), (3, "µs"), (0, "ns")) if reach >= 10**p or not p)
        return f"{at / 10**power:.{max(power - floor(log10(step)), 0)}f} {unit}"

    def _draw_lane(self, row: list[Span], lane: Lane, chosen: int | None) -> None:
        """A cell shows the one event in it, or by its height how full it is of several."""
        start, step = self._window.start, self._window.span / self.columns
        dense_role = "kernel" if lane.role >= Role.STREAM else "marker" if lane.role is Role.MARKERS else "heading"
        owners: list[int | None] = [None] * self.columns
        first = bisect_left(lane.starts, start)
        for column in range(self.columns):
            left = start + column * step
            after = bisect_left(lane.starts, left + step, first)
            if after - first > 1:
                share = (lane.busy[after - 1] - (lane.busy[first - 1] if first else 0)) / step
                row[column] = _LEVELS[min(int(share * len(_LEVELS)), len(_LEVELS) - 1)], dense_role
            elif after > first:
                owners[column] = first
            elif first and lane.reach[first - 1] > left + step / 2:
                owners[column] = lane.covering(left + step / 2)
            elif first and lane.done and lane.done[first - 1] > left + step / 2:
                row[column] = _IN_FLIGHT
            first = after
        if chosen is not None and start <= lane.starts[chosen] < start + self._window.span:
            owners[self._column(lane.starts[chosen])] = chosen
        runs = [(index, [column for column, _ in run]) for index, run in groupby(enumerate(owners), itemgetter(1))]
        for index, columns in reversed(runs):
            if index is not None:
                self._draw_block(row, lane.ids[index], columns[0], len(columns), index == chosen)

    def _draw_block(self, row: list[Span], event_id: int, first: int, length: int, is_chosen: bool) -> None:
        """A name that does not fit goes on in the empty cells after the block."""
        if (event := self._snapshot.events.get(event_id)) is None:
            return
        finding = self._snapshot.flagged.get(event_id)
        is_wrong = event.failed or (finding and finding.severity == "error" and event_id in self._snapshot.accused)
        role = "active" if is_chosen else "block-error" if is_wrong else f"block-{event.kind}"
        free = first + length
        while free < len(row) and row[free] in (_BLANK, _IN_FLIGHT) and free - first < 48:
            free += 1
        name = self._snapshot.events.label(event).removeprefix("hip" * (event.kind != "kernel"))
        name = "".join(letter if cells(letter) == 1 else "?" for letter in name[:200]) if not name.isascii() else name
        outside = free - first - length - 2
        if outside > max(length - 1, 5) and len(name) >= length:
            row[first + length : first + length + min(len(name), outside)] = [(c, "dim") for c in clip(name, outside)]
            name = ""
        if event.kind == "kernel" and len(name) >= length:  # kernels of one library begin alike
            is_plain = "<" not in name and "Cijk" not in name
            name = f"…{name[2 - length :]}" if length < 16 and is_plain else clip(name, length - 1, middle=True)
        text = ("◆" if is_chosen else "▏") + (clip(name, length - 1) if length > 3 else "")
        row[first : first + length] = [(letter, role) for letter in text.ljust(length)]

    def _touches(self, link: WaitLink, spot: Spot | None) -> bool:
        if spot is None:
            return False
        lane, ends = self._lanes.lanes[spot.lane], ((link.from_lane, link.from_at), (link.to_lane, link.to_at))
        return any(number == spot.lane and lane.starts[spot.index] <= at < lane.ends[spot.index] for number, at in ends)

    def _draw_link(self, rows: list[list[Span]], link: WaitLink, role: str) -> None:
        """Along the gutter beside the waited lane, then across to the one that waits."""
        if link.from_lane == link.to_lane:
            return
        down = link.to_lane > link.from_lane
        towards = 1 if down else -1
        first_row = self._row_of[link.from_lane] - self.top + towards
        last_row = self._row_of[link.to_lane] - self.top - towards
        end = self._middle(link.to_at)
        begin = min(self._middle(link.from_at), end)

        def put(y: int, x: int, glyph: str) -> None:
            """Names and arrowheads stay. The selected event's links go over the others, and corners over lines."""
            if 0 <= y < len(rows):
                under, own = rows[y][x]
                is_line = own in ("link", role) and under not in "↑↓" and (role != own or glyph not in "─│")
                if is_line or rows[y][x] in (_BLANK, _IN_FLIGHT) or (glyph in "↑↓" and own == "link"):
                    rows[y][x] = glyph, role

        for x in range(begin + 1, end):
            put(first_row, x, "─")
        for y in range(max(min(first_row, last_row), 0), min(max(first_row, last_row), len(rows)) + 1):
            put(y, end, "│")
        if begin < end:
            put(first_row, begin, "─" if link.from_at < self._window.start else "╰" if down else "╭")
            put(first_row, end, "╮" if down else "╯")
        put(last_row, end, "↓" if down else "↑")

    def _draw_marks(self, rows: list[list[Span]]) -> None:
        for event in sorted(self._snapshot.flagged, key=self._snapshot.accused.__contains__)[-_MOST_MARKS:]:
            spot = self._lanes.spot(self._snapshot.events.get(event))
            if spot and 0 <= (y := self._row_of[spot.lane] - self.top) < len(rows):
                column = self._column(self._lanes.lanes[spot.lane].starts[spot.index])
                if 0 <= column < self.columns:
                    glyph, role = cited(self._snapshot, event)
                    under = rows[y][column][1]
                    rows[y][column] = glyph, under if under.startswith(("block", "active")) else f"{role} bold"
