"""Which picture goes with a finding."""

from tracer.findings import Finding, GraphPicture, GridPicture, MemoryPicture, RacePicture
from views.explorer.pictures.event import source_lines
from views.explorer.pictures.grid import grid
from views.explorer.snapshot import Snapshot
from views.explorer.widgets.sheet import Drawing

_VIEWS = {GridPicture: "grid", RacePicture: "race", MemoryPicture: "memory", GraphPicture: "graphs"}


def view_of(snapshot: Snapshot, finding: Finding | None) -> str:
    """A finding without a picture of its own is best seen in the log, and a run without findings as a timeline."""
    if finding and finding.picture:
        return _VIEWS[type(finding.picture)]
    event = snapshot.event_of(finding) if finding else None
    return "log" if event and event.line and snapshot.run.sources[event.source].lines else "timeline"


def picture_of(snapshot: Snapshot, finding: Finding | None) -> Drawing:
    event = snapshot.event_of(finding) if finding else None
    if finding and isinstance(finding.picture, GridPicture):
        return grid(snapshot, event, finding.picture)
    if event:
        return source_lines(snapshot, event.source, event.line, 20, 20)
    return lambda _page: None
