"""What each rank asked of each communicator."""

from collections.abc import Iterable
from functools import partial
from typing import ClassVar

from textual.binding import BindingType
from textual.widget import Widget

from hipscope.tracer.base.findings import Finding
from hipscope.tracer.browse.collectives import RankGrid
from hipscope.tracer.rules.common.collectives import RERUN
from hipscope.tracer.tables.collectives import COLLECTIVES
from hipscope.views.explorer.background import Pending
from hipscope.views.explorer.panels.view import TURNING, Empty, View
from hipscope.views.explorer.pictures import ranks
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.rows import Rows
from hipscope.views.explorer.widgets.sheet import Sheet


class RanksView(View):
    NAME, KEY, TITLE, SHORT = "ranks", "8", "Ranks", "Ranks"
    HELP = (
        "A page for each communicator: its collectives in rows, then its sends and receives, and its ranks in "
        "columns. Of more than four ranks, those that did the same share a column. It opens on the step where the "
        "ranks part, and gives the selected step's calls in full below.\n"
        "≠ differs   ⋯ waits   · made no such call   ? the input lacks the rank"
    )
    DEFAULT_CSS = "RanksView .steps { height: 2fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [*TURNING]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rows = Rows(on_move=lambda _row: session.changed(), on_choose=self._open, classes="steps")
        self.sheet = Sheet(session.follow)
        self.sheet.title = "Step"
        self._grid: RankGrid | None = None
        self._page = 0
        self._finding: Finding | None = None
        self._is_new = True

    @property
    def is_of_use(self) -> bool:
        loaded = self.session.loaded
        return loaded is not None and (bool(loaded.elsewhere) or loaded.run.has(COLLECTIVES))

    def body(self) -> Iterable[Widget]:
        return self.rows, self.sheet

    def update(self) -> None:
        snapshot, finding = self.session.snapshot, self.session.place.finding
        if snapshot.report is None:  # and only some ranks may have been read
            raise Pending("checking")
        if not (grids := self.need("the ranks", snapshot, lambda: snapshot.rank_grids)):
            raise Empty(f"The input shows no collectives. {RERUN}")
        if finding != self._finding:
            self._finding, self._page, self._is_new = finding, ranks.grid_of(grids, finding), True
        page = self._page % len(grids)
        grid = self._grid = grids[page]
        parting = self.need("the steps", (snapshot, page), lambda: (grid.rows(0, 1), grid.parting))[1]
        cursor, self._is_new = (parting or 0) if self._is_new else min(self.rows.cursor, len(grid) - 1), False
        self.rows.title = grid.communicator.title + (f"   {page + 1} of {len(grids)} ← →" if len(grids) > 1 else "")
        self.rows.show(len(grid), partial(ranks.lines, grid), cursor, partial(ranks.headings, grid))
        self.sheet.draw(ranks.step(snapshot, grid, cursor), (page, cursor))

    def action_turn(self, step: int) -> None:
        self._page, self._is_new = self._page + step, True
        self.session.changed()

    def _open(self, row: int) -> None:
        """The call of a rank that differs, if one does."""
        if grid := self._grid:
            calls = sorted(grid.rows(row, row + 1)[0].values(), key=lambda call: call["rank"] not in grid.odd)
            if link := calls and ranks.link_to(self.session.snapshot, grid, calls[0]):
                self.session.follow(link)
            else:
                self.session.say("This call has no event and no line.")
