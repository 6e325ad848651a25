"""The cells of the timeline: events as blocks, waits as links, and findings as marks."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from itertools import groupby
from math import floor
from operator import itemgetter

from hipscope.tracer.base.findings import Severity
from hipscope.tracer.browse.events import Event, EventKind
from hipscope.tracer.browse.lanes import Lane, LanePosition, LaneRole, Lanes, WaitLink
from hipscope.tracer.browse.window import Window
from hipscope.views.explorer.ink import Line, Span, cells, clip, merged
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.wording import cited

_BLANK: Span = (" ", "")
_IN_FLIGHT: Span = ("┄", "faint")
_LEVELS = "▂▃▄▅▆▇█"
_MOST_MARKS = 500
_MOST_NAME_CELLS = 48


class Tracks:
    """`row_of` gives each lane's row, which is outside `height` for a lane that is scrolled out of sight."""

    def __init__(
        self, snapshot: Snapshot, lanes: Lanes, window: Window, row_of: Callable[[int], int], width: int, height: int
    ) -> None:
        self._snapshot, self._lanes, self._window, self._row_of = snapshot, lanes, window, row_of
        self._width, self._height = width, height
        self._cells = [[_BLANK] * width for _ in range(height)]

    def column(self, at: float) -> int:
        return floor((at - self._window.start) / self._window.span * self._width)

    def middle(self, at: int) -> int:
        """The column in the middle of the unit that begins at `at`."""
        return max(min(self.column(at + 0.5), self._width - 1), 0)

    def lines(self) -> list[Line]:
        return [merged(row) for row in self._cells]

    def draw_lanes(self, visible: Iterable[int | None], selected: LanePosition | None) -> None:
        for y, number in enumerate(visible):
            if number is not None:
                chosen = selected.index if selected and selected.lane == number else None
                self._draw_lane(self._cells[y], self._lanes.lanes[number], chosen)

    def draw_links(self, selected: LanePosition | None) -> None:
        links = self._lanes.links(self._window.start, self._window.end)
        for is_own, link in sorted((self._touches(link, selected), link) for link in links):
            self._draw_link(link, "warning bold" if is_own else "link")

    def draw_marks(self) -> None:
        """Where they share a cell, an event that is wrong goes over one that is only cited."""
        for event in sorted(self._snapshot.finding_by_event, key=lambda event: event in self._snapshot.events_at_fault)[
            -_MOST_MARKS:
        ]:
            spot = self._lanes.spot(self._snapshot.events.get(event))
            if spot and 0 <= (y := self._row_of(spot.lane)) < self._height:
                x = self.column(self._lanes.lanes[spot.lane].starts[spot.index])
                if 0 <= x < self._width:
                    glyph, role = cited(self._snapshot, event)
                    _, under = self._cells[y][x]
                    self._cells[y][x] = glyph, under if under.startswith(("block", "active")) else f"{role} bold"

    def _draw_lane(self, row: list[Span], lane: Lane, chosen: int | None) -> None:
        """A cell shows the one event in it, or by its height how full it is of several."""
        start, step = self._window.start, self._window.span / self._width
        dense_role = (
            "kernel" if lane.role >= LaneRole.STREAM else "marker" if lane.role is LaneRole.MARKERS else "heading"
        )
        owners: list[int | None] = [None] * self._width
        first = bisect_left(lane.starts, start)
        for column in range(self._width):
            left = start + column * step
            after = bisect_left(lane.starts, left + step, first)
            if after - first > 1:
                share = (lane.busy[after - 1] - (lane.busy[first - 1] if first else 0)) / step
                row[column] = _LEVELS[min(int(share * len(_LEVELS)), len(_LEVELS) - 1)], dense_role
            elif after > first:
                owners[column] = first
            elif first and lane.reach[first - 1] > left + step / 2:
                owners[column] = lane.covering(left + step / 2)
            elif first and lane.done[first - 1] > left + step / 2:
                row[column] = _IN_FLIGHT
            first = after
        if chosen is not None and lane.starts[chosen] in self._window:
            owners[self.column(lane.starts[chosen])] = chosen
        runs = [(index, [column for column, _ in run]) for index, run in groupby(enumerate(owners), itemgetter(1))]
        for index, columns in reversed(runs):  # from the right, so that a name knows how far it may run on
            if index is not None and (event := self._snapshot.events.get(lane.ids[index])):
                self._draw_block(row, event, columns[0], len(columns), is_chosen=index == chosen)

    def _draw_block(self, row: list[Span], event: Event, first: int, length: int, *, is_chosen: bool) -> None:
        """A name that does not fit goes on in the empty cells after the block."""
        free = end = first + length
        while free < len(row) and row[free] in (_BLANK, _IN_FLIGHT) and free - first < _MOST_NAME_CELLS:
            free += 1
        name, outside = self._name(event), free - end - 2
        if outside > max(length - 1, 5) and len(name) >= length:
            row[end : end + min(len(name), outside)] = [(letter, "dim") for letter in clip(name, outside)]
            name = ""
        if event.kind == EventKind.KERNEL and len(name) >= length:  # kernels of one library begin alike
            is_plain = "<" not in name and "Cijk" not in name
            name = f"…{name[2 - length :]}" if length < 16 and is_plain else clip(name, length - 1, middle=True)
        text = ("◆" if is_chosen else "▏") + (clip(name, length - 1) if length > 3 else "")
        role = "active" if is_chosen else "block-error" if self._is_wrong(event) else f"block-{event.kind}"
        row[first:end] = [(letter, role) for letter in text.ljust(length)]

    def _name(self, event: Event) -> str:
        """The event's label, in letters that take one cell each."""
        name = self._snapshot.events.label(event)
        if event.kind != EventKind.KERNEL:
            name = name.removeprefix("hip")
        return name if name.isascii() else "".join(letter if cells(letter) == 1 else "?" for letter in name[:200])

    def _is_wrong(self, event: Event) -> bool:
        finding = self._snapshot.finding_by_event.get(event.id)
        is_error = finding is not None and finding.severity is Severity.ERROR
        return event.failed or (is_error and event.id in self._snapshot.events_at_fault)

    def _touches(self, link: WaitLink, spot: LanePosition | None) -> bool:
        if spot is None:
            return False
        lane, ends = self._lanes.lanes[spot.lane], ((link.from_lane, link.from_at), (link.to_lane, link.to_at))
        return any(number == spot.lane and lane.starts[spot.index] <= at < lane.ends[spot.index] for number, at in ends)

    def _draw_link(self, link: WaitLink, role: str) -> None:
        """Along the gutter beside the waited lane, then across to the one that waits."""
        if link.from_lane == link.to_lane:
            return
        down = link.to_lane > link.from_lane
        towards = 1 if down else -1
        first_row, last_row = self._row_of(link.from_lane) + towards, self._row_of(link.to_lane) - towards
        end = self.middle(link.to_at)
        begin = min(self.middle(link.from_at), end)
        for x in range(begin + 1, end):
            self._put_link(x, first_row, "─", role)
        for y in range(max(min(first_row, last_row), 0), min(max(first_row, last_row), self._height) + 1):
            self._put_link(end, y, "│", role)
        if begin < end:
            corner = "╰" if down else "╭"
            self._put_link(begin, first_row, "─" if link.from_at < self._window.start else corner, role)
            self._put_link(end, first_row, "╮" if down else "╯", role)
        self._put_link(end, last_row, "↓" if down else "↑", role)

    def _put_link(self, x: int, y: int, glyph: str, role: str) -> None:
        """Names and arrowheads stay. The selected event's links go over the others, and corners over lines."""
        if not 0 <= y < self._height:
            return
        under, own = self._cells[y][x]
        covers_line = own in ("link", role) and under not in "↑↓" and (role != own or glyph not in "─│")
        if covers_line or (under, own) in (_BLANK, _IN_FLIGHT) or (glyph in "↑↓" and own == "link"):
            self._cells[y][x] = glyph, role
