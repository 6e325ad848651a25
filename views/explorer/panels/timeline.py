"""A lane for each host thread and stream, to zoom and pan."""

from collections.abc import Iterable
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.widget import Widget

from hipscope.tracer.browse.lanes import LanePosition, Lanes
from hipscope.tracer.browse.window import Window
from hipscope.views.explorer.ink import Line
from hipscope.views.explorer.panels.view import Empty, View
from hipscope.views.explorer.pictures.event import detail
from hipscope.views.explorer.pictures.timeline import HEADING_ROWS, Chart
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.sheet import Sheet
from hipscope.views.explorer.widgets.surface import Surface
from hipscope.views.explorer.wording import HOW_TO_RECORD

_CELLS_PER_EVENT = 9
_SHORTEST_CLOSE_UP_NS = 1000


class Timeline(Surface, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("plus,equals_sign,w", "zoom(0.5)", "zoom in", tooltip="Zoom in on the selection; or turn the wheel"),
        Binding("minus,s", "zoom(2)", "out", tooltip="Zoom out"),
        Binding("z", "fit", "fit", tooltip="Zoom to the selection, or back out to the whole run"),
        Binding("a,H,pageup", "pan(-0.25)", "pan left", tooltip="Pan left; or drag"),
        Binding("d,L,pagedown", "pan(0.25)", "right", tooltip="Pan right"),
        Binding("left,h", "along(-1)", show=False, tooltip="The previous event on this lane"),
        Binding("right,l", "along(1)", show=False, tooltip="The next event on this lane"),
        Binding("up,k", "across(-1)", show=False),
        Binding("down,j", "across(1)", show=False),
        Binding("home,g", f"along({-(2**62)})", show=False),
        Binding("end,G", f"along({2**62})", show=False),
        Binding("enter", "choose", show=False),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.lanes: Lanes | None = None
        self.window = Window(0, 1)
        self.spot = LanePosition(0, 0)
        self._chart: Chart | None = None
        self._drag: tuple[int, Window] | None = None
        self._dragged = False

    def show(self, lanes: Lanes, spot: LanePosition) -> None:
        """Other lanes or a grown run keep the zoom, unless all of the run was in sight or the axis is another."""
        before, moved = self.lanes, (lanes, spot) != (self.lanes, self.spot)
        if lanes is not before and (not before or before.timed != lanes.timed or self.window == Window.of_all(before)):
            self.window = Window.of_all(lanes)
        self.lanes, self.spot = lanes, spot
        if before is None:
            is_accused = self.session.place.event in self.session.snapshot.events_at_fault
            self.window = self._close_up(lanes) if is_accused else Window.of_work(lanes)
            moved = self.session.place.event != lanes.nearest_event(0)  # the first event is nobody's choice
        self._look(self.window.showing(*self._extent(lanes)) if moved else self.window)

    def _extent(self, lanes: Lanes) -> tuple[int, int]:
        lane = lanes.lanes[self.spot.lane]
        return lane.starts[self.spot.index], lane.ends[self.spot.index]

    def _focal_point(self, lanes: Lanes) -> float:
        """The selection if it is in sight, or else the middle."""
        start, _ = self._extent(lanes)
        return start if start in self.window else self.window.start + self.window.span / 2

    def _look(self, window: Window) -> None:
        if self.lanes:
            self.window = window.within(self.lanes)
            self.redraw()

    def paint(self, width: int, height: int) -> list[Line]:
        if self.lanes is None:
            return []
        top = self._chart.top if self._chart else 0
        chart = self._chart = Chart(self.session.snapshot, self.lanes, self.window, (width, height), top)
        chart.scroll_to(self.spot.lane)
        return chart.lines(self.spot)

    def action_zoom(self, factor: float) -> None:
        if self.lanes:
            self._look(self.window.zoomed(factor, self._focal_point(self.lanes)))

    def action_fit(self) -> None:
        if self.lanes:
            close = self._close_up(self.lanes)
            self._look(Window.of_all(self.lanes) if self.window == close else close)

    def _close_up(self, lanes: Lanes) -> Window:
        start, end = self._extent(lanes)
        span = max(end - start, _SHORTEST_CLOSE_UP_NS if lanes.timed else 0) * max(
            self.app.size.width // _CELLS_PER_EVENT, 1
        )
        return Window((start + end - span) // 2, span).within(lanes)

    def action_pan(self, share: float) -> None:
        self._look(self.window.panned(share))

    def action_along(self, step: int) -> None:
        if self.lanes:
            ids = self.lanes.lanes[self.spot.lane].ids
            self.session.move(event=ids[max(min(self.spot.index + step, len(ids) - 1), 0)])

    def action_across(self, step: int) -> None:
        if self.lanes and 0 <= self.spot.lane + step < len(self.lanes.lanes):
            self._select(self.spot.lane + step, self._focal_point(self.lanes))

    def _select(self, number: int, at: float) -> None:
        if self.lanes:
            lane = self.lanes.lanes[number]
            self.session.move(event=lane.ids[lane.nearest(at)])

    def action_choose(self) -> None:
        if self.lanes:
            self.session.follow(Link("events", self.session.place.event))

    def on_click(self, event: events.Click) -> None:
        if self._chart and not self._dragged and (lane := self._chart.lane_at(event.y)) is not None:
            self._select(lane, self._chart.time_at(event.x + 0.5))
            if event.chain == 2:
                self.action_fit()

    def _wheel(self, event: events.MouseEvent, direction: int) -> None:
        if event.shift:
            self.action_pan(0.1 * direction)
        elif self._chart and event.x < self._chart.margin:
            self.action_across(direction)
        elif self._chart:
            self._look(self.window.zoomed(1.5**direction, self._chart.time_at(event.x)))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, -1)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, 1)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._drag, self._dragged = (event.x, self.window), False
        self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._drag and self._chart and (event.x != self._drag[0] or self._dragged):
            (x, window), self._dragged = self._drag, True
            self._look(window.panned((x - event.x) / self._chart.columns))

    def on_mouse_up(self) -> None:
        self._drag = None
        self.release_mouse()


class TimelineView(View):
    NAME, KEY, TITLE, SHORT = "timeline", "3", "Timeline", "Time"
    FILTERED = True
    HELP = (
        "A lane for each host thread and stream. The axis is GPU time where the input has it, and otherwise the order "
        "of issue; the top line says which. An arrow is a wait, from the work waited for to what waits. In issue "
        "order, ┄ is work that the host has not yet waited for. Where several events share a cell, its height says "
        "how full it is. Click selects, the wheel zooms and dragging pans."
    )
    DEFAULT_CSS = "TimelineView Timeline { max-height: 75%; }"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("t", "axis", "axis", tooltip="Time or issue order")]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.timeline = Timeline(session)
        self.detail = Sheet(session.follow)
        self.detail.title = "Detail"
        self._other_axis = False

    def body(self) -> Iterable[Widget]:
        return self.timeline, self.detail

    def update(self) -> None:
        snapshot, shown = self.session.snapshot, self.shown_events()
        timed = snapshot.events.has_gpu_times != self._other_axis
        lanes = self.need("timeline", (shown, timed), lambda: Lanes(snapshot.run, shown, timed=timed))
        if not lanes.lanes:
            raise Empty(
                "These events have no times. t shows issue order."
                if lanes.untimed
                else f"No calls or work to show. {HOW_TO_RECORD}"
            )
        event = snapshot.events.get(lanes.nearest_event(self.session.place.event or 0))
        if event and (spot := lanes.spot(event)):
            self.session.settle_on(event.id)
            self.timeline.styles.height = HEADING_ROWS + len(lanes.rows) + 1
            self.timeline.show(lanes, spot)
            self.fill(self.detail, "detail", event.id, lambda: detail(snapshot, event))

    def action_axis(self) -> None:
        self._other_axis = not self._other_axis
        self.session.changed()
