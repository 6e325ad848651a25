"""Which picture goes with a finding."""

from hipscope.tracer.base.findings import Finding, GraphPicture, GridPicture, MemoryPicture, RacePicture
from hipscope.tracer.browse.buffers import Buffers
from hipscope.tracer.browse.events import FilteredEvents
from hipscope.tracer.browse.lanes import Lanes
from hipscope.tracer.browse.window import Window
from hipscope.views.explorer.pictures.event import source_lines
from hipscope.views.explorer.pictures.graphs import graphs
from hipscope.views.explorer.pictures.grid import grid
from hipscope.views.explorer.pictures.memory import memory
from hipscope.views.explorer.pictures.race import race
from hipscope.views.explorer.pictures.timeline import Chart
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.widgets.sheet import Drawing, Page

_VIEWS = {GridPicture: "grid", RacePicture: "race", MemoryPicture: "memory", GraphPicture: "graphs"}


def view_of(snapshot: Snapshot, finding: Finding | None) -> str:
    """A finding without a picture of its own is best seen in the log, and a run without findings as a timeline."""
    if finding and finding.picture:
        return _VIEWS[type(finding.picture)]
    return snapshot.source_view(snapshot.event_of(finding) if finding else None)


def picture_of(snapshot: Snapshot, finding: Finding | None, shown: FilteredEvents) -> Drawing:
    if snapshot.is_elsewhere(finding):
        return lambda page: page.text("Its rank is not loaded. Enter opens it.", "dim")
    event, picture = (snapshot.event_of(finding), finding.picture) if finding else (None, None)
    process = event.process if event else 0
    if isinstance(picture, GridPicture):
        return grid(snapshot, event, picture)
    if isinstance(picture, RacePicture):
        one, other = snapshot.events.get(picture.first), snapshot.events.get(picture.second)
        if one and other:
            return race(snapshot, one, other, picture)
    if isinstance(picture, MemoryPicture):
        return memory(snapshot, Buffers(snapshot.run, process), picture.buffer, picture, event.id if event else 0)
    if isinstance(picture, GraphPicture) and event:
        return graphs(snapshot, process, event.graph, picture.dispatches)
    if event and view_of(snapshot, finding) == "log":
        return source_lines(snapshot, event.source, event.line, before=30, after=12)
    lanes = Lanes(snapshot.run, shown, timed=snapshot.events.has_gpu_times)

    def overview(page: Page) -> None:
        if lanes.lanes:
            chart = Chart(snapshot, lanes, Window.of_work(lanes), (page.width, page.height), 0)
            page.extend(chart.lines(lanes.spot(event)))

    return overview
