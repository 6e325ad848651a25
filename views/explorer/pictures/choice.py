"""Which picture goes with a finding, an event, or a pair of events."""

from typing import NamedTuple

from hipscope.tracer.base.findings import (
    Finding,
    GraphPicture,
    GridPicture,
    MemoryPicture,
    Picture,
    RacePicture,
    ValuePicture,
)
from hipscope.tracer.browse.buffers import Buffers
from hipscope.tracer.browse.events import Event, FilteredEvents
from hipscope.tracer.browse.footprints import accesses_of, left_unwritten, touches
from hipscope.tracer.browse.lanes import Lanes
from hipscope.tracer.browse.sources import Stack, stack_of
from hipscope.tracer.browse.window import Window
from hipscope.tracer.model.gemm.grid import grid_picture
from hipscope.tracer.model.order.waits import HOST
from hipscope.tracer.rocm.code.spans import Spans
from hipscope.views.explorer.pictures import ranks
from hipscope.views.explorer.pictures.bytes import Wrong, bytes_of_event
from hipscope.views.explorer.pictures.event import log_lines, title_line
from hipscope.views.explorer.pictures.graphs import graphs
from hipscope.views.explorer.pictures.grid import grid
from hipscope.views.explorer.pictures.memory import fault_place
from hipscope.views.explorer.pictures.race import race
from hipscope.views.explorer.pictures.source import source
from hipscope.views.explorer.pictures.timeline import Chart
from hipscope.views.explorer.pictures.values import around_step, through_time
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.snapshot import Snapshot, cited_events
from hipscope.views.explorer.widgets.sheet import Drawing, Page


class Subject(NamedTuple):
    """What a picture is of."""

    events: tuple[Event, ...]
    """Two for a race. None for a finding that cites no event."""
    picture: Picture | None = None

    @property
    def address(self) -> int | None:
        """The first byte that is wrong."""
        if isinstance(self.picture, MemoryPicture):
            return self.picture.address + (self.picture.allowed_bytes or 0)
        return self.picture.address if isinstance(self.picture, RacePicture) else None


def subject_of(snapshot: Snapshot, finding: Finding) -> Subject:
    picture = _with_the_host(snapshot, finding) or finding.picture
    pair = map(snapshot.events.get, (picture.first, picture.second)) if isinstance(picture, RacePicture) else None
    return Subject(tuple(filter(None, pair or [snapshot.event_of(finding)])), picture)


def _with_the_host(snapshot: Snapshot, finding: Finding) -> RacePicture | None:
    """The first two items of a host race's evidence are its sides. The host's own access is cited by its line."""
    events, picture = snapshot.events, finding.picture
    if finding.rule != "host-race" or not isinstance(picture, MemoryPicture) or len(finding.evidence) < 2:
        return None
    ids = (item.event or events.at_line(item.source or 0, item.line or 0) for item in finding.evidence[:2])
    first, second = map(events.get, ids)
    if not (first and second and accesses_of(snapshot.run, first) and accesses_of(snapshot.run, second)):
        return None
    streams = [HOST if side.stream is None else side.stream for side in (first, second)]
    return RacePicture(first.id, second.id, streams[0], streams[1], picture.address, picture.size_bytes, picture.buffer)


def selected_subject(session: Session) -> Subject:
    """Two marked events; else the finding that the selected event is at fault in; else that event."""
    snapshot, event, finding = session.snapshot, session.event, session.current_finding
    if len(session.marks) == 2 and session.place.event in session.marks:
        return Subject(tuple(filter(None, map(snapshot.events.get, session.marks))))
    if finding and (event in (own := subject_of(snapshot, finding)).events or not cited_events(finding)):
        return own
    return Subject((event,) if event else ())


def stack_in(snapshot: Snapshot, subject: Subject, event: Event) -> Stack:
    """A race is mended where the work is issued, and an overrun in the kernel."""
    return stack_of(snapshot.run, event, subject.address, prefers_kernel=isinstance(subject.picture, MemoryPicture))


def view_of(snapshot: Snapshot, finding: Finding | None) -> str:
    """A finding of which there is nothing to draw is best seen in the log, and a run without findings as a timeline."""
    event = snapshot.event_of(finding) if finding else None
    if finding and isinstance(finding.picture, GraphPicture):
        return "graphs"
    if finding and finding.rule.startswith("collective-"):
        return "ranks"
    has_more = event and (event.stack or event.site or event.call)
    return "picture" if finding and (finding.picture or has_more) else snapshot.source_view(event)


def picture_of(snapshot: Snapshot, finding: Finding | None, shown: FilteredEvents) -> Drawing:
    view, event = view_of(snapshot, finding), snapshot.event_of(finding) if finding else None
    if view == "ranks" and (grids := snapshot.rank_grids):
        return ranks.around_parting(snapshot, grids[ranks.grid_of(grids, finding)])
    if snapshot.is_elsewhere(finding):
        return lambda page: page.text("Its rank is not loaded. Enter opens it.", "dim")
    if finding and view in ("picture", "graphs"):
        subject = subject_of(snapshot, finding)
        if event and not subject.picture and not accesses_of(snapshot.run, event):
            return source(snapshot, event, stack_in(snapshot, subject, event), None)
        return drawn(snapshot, subject)
    if event and view == "log":
        return log_lines(snapshot, event.source, event.line, before=30, after=12)
    lanes = Lanes(snapshot.run, shown, timed=snapshot.events.has_gpu_times)

    def overview(page: Page) -> None:
        if lanes.lanes:
            chart = Chart(snapshot, lanes, Window.of_work(lanes), (page.width, page.height), 0)
            page.extend(chart.lines(lanes.spot(event)))

    return overview


def drawn(snapshot: Snapshot, subject: Subject) -> Drawing:
    events, picture = subject
    event = events[-1] if events else None
    if len(events) == 2:
        return race(snapshot, *events, picture if isinstance(picture, RacePicture) else None)
    if isinstance(picture, GraphPicture) and event:
        return graphs(snapshot, event.process, event.graph, picture.dispatches)
    if isinstance(picture, ValuePicture) and event:
        parts = [around_step(snapshot, event.id), through_time(snapshot, event.process, picture.buffer, event.id)]
        return _stacked(snapshot, event, list(filter(None, parts)), 1)
    if isinstance(picture, MemoryPicture):
        return _of_memory(snapshot, event, picture)
    if not isinstance(picture, GridPicture):
        picture = grid_picture(snapshot.run, event.id) if event else None
    return _of_launch(snapshot, event, picture)


def _of_launch(snapshot: Snapshot, event: Event | None, picture: GridPicture | None) -> Drawing:
    own = touches(snapshot.run, event) if event else []
    is_wrong = picture is not None and picture.launched != picture.expected
    unwritten = left_unwritten(snapshot.run, own, picture.expected) if picture and is_wrong else {}
    wrong = Wrong("left unwritten", {touch.access["buffer"]: spans for touch, spans in unwritten.items() if spans})
    parts = [grid(picture)] if picture else []
    if event and (own or not picture):
        parts.insert(len(parts) * is_wrong, bytes_of_event(snapshot, event, own, wrong if wrong.by_buffer else None))
    # A wrong grid is the point, and needs all the room unless the bytes say more.
    return _stacked(snapshot, event, parts, 1 if is_wrong and not wrong.by_buffer else len(parts))


def _of_memory(snapshot: Snapshot, event: Event | None, picture: MemoryPicture) -> Drawing:
    buffers = Buffers(snapshot.run, event.process if event else 0)
    parts = [fault_place(buffers, picture, event.id if event else 0)]
    if event and (own := touches(snapshot.run, event, picture.address)):
        spans = Spans.between(picture.address, picture.address + (picture.size_bytes or 0))
        is_inside = spans and picture.allowed_bytes is None
        wrong = Wrong("what the finding is about", {picture.buffer: spans if is_inside else Spans.NONE})
        parts.insert(0 if is_inside else 1, bytes_of_event(snapshot, event, own, wrong))
    return _stacked(snapshot, event, parts, len(parts))


def _stacked(snapshot: Snapshot, event: Event | None, parts: list[Drawing], in_sight: int) -> Drawing:
    """Under the event's name. The first `in_sight` share the page."""

    def draw(page: Page) -> None:
        if event:
            page.add(*title_line(snapshot, event, page.width), link=Link("events", event.id))
        for number, part in enumerate(parts):
            if number or page.height > 30:
                page.gap()
            page.include(
                part, (page.height - len(page.lines)) // (in_sight - number) if number < in_sight else page.height // 2
            )

    return draw
