"""Launched against expected workgroups."""

from hipscope.tracer.base.findings import GridPicture
from hipscope.tracer.browse.events import Event
from hipscope.tracer.model.gemm.grid import grid_picture
from hipscope.tracer.model.gemm.table import gemms
from hipscope.views.explorer.panels.view import Empty, SheetView
from hipscope.views.explorer.pictures.grid import grid
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.widgets.sheet import Drawing

_MOST_TRIED = 50


class GridView(SheetView):
    NAME, KEY, TITLE, SHORT = "grid", "5", "Grid", "Grid"
    HELP = (
        "The workgroups that a GEMM kernel was launched with, against those that its sizes, tile and split-K factor "
        "need. It shows the selected launch if its grid can be worked out; else that of a finding; else the next GEMM."
    )

    def update(self) -> None:
        snapshot, event, found = self.session.snapshot, self.session.event, self.session.picture(GridPicture)
        wrong = (snapshot.event_of(found[0]), found[1]) if found else None
        subject = event, wrong
        self.sheet.draw(self.need("grid", (snapshot, subject), lambda: _drawing(snapshot, event, wrong)), subject)


def _drawing(snapshot: Snapshot, event: Event | None, wrong: tuple[Event | None, GridPicture] | None) -> Drawing:
    if event and (not wrong or wrong[0] != event) and (picture := grid_picture(snapshot.run, event.id)):
        return grid(snapshot, event, picture)
    if wrong:
        return grid(snapshot, *wrong)
    launches = gemms(snapshot.run)["dispatch"].drop_nulls()
    later = launches.filter(launches >= (event.id if event else 0))
    for dispatch in [*later.head(_MOST_TRIED), *launches.head(_MOST_TRIED)]:
        if picture := grid_picture(snapshot.run, dispatch):
            return grid(snapshot, snapshot.events.get(dispatch), picture)
    raise Empty(
        "No launch here has a grid that can be worked out. That takes a rocBLAS or hipBLASLt GEMM with its arguments: "
        "use `hipscope record`, or set AMD_LOG_LEVEL=5 and TENSILE_DB=0x40."
    )
