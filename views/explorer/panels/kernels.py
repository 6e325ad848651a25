"""Totals by kernel."""

from collections.abc import Iterable

from textual.widget import Widget

from hipscope.tracer.browse.filters import exact_term, with_term
from hipscope.tracer.browse.totals import Totals, kernel_totals
from hipscope.tracer.tables.events import GRAPH_NODES
from hipscope.views.explorer.ink import clip
from hipscope.views.explorer.panels.totals import TotalsView
from hipscope.views.explorer.panels.view import Empty
from hipscope.views.explorer.pictures.totals import histogram, total_columns
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.columns import Column
from hipscope.views.explorer.widgets.sheet import Page, Sheet
from hipscope.views.explorer.widgets.table import RowValues, Table
from hipscope.views.explorer.wording import HOW_TO_RECORD

_LONGEST_NAME = 6000
_NAME = Column[RowValues]("kernel", 20, lambda row, width: clip(row["label"], width, middle=True), grow=1, sort="label")


class KernelsView(TotalsView):
    NAME, TITLE, ENTER = "kernels", "Kernels", "launches"
    FILTERED = True
    HELP = (
        "The shown launches added up by kernel. The histogram is of GPU time, or of workgroups if the input has no "
        "times; `hipscope record` and rocprofv3 give them. Long names are cut to the words that tell them apart, and "
        "the selected one is given whole below."
    )
    DEFAULT_CSS = "KernelsView Table { height: 2fr; }"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.table = Table(on_move=lambda row: session.move(event=row["first"]), on_choose=self._list)
        self.sheet = Sheet(session.follow)
        self.sheet.title = "Kernel"

    def body(self) -> Iterable[Widget]:
        return self.table, self.sheet

    def update(self) -> None:
        shown, event = self.shown_events(), self.session.event
        totals = self.need("kernels", shown, lambda: kernel_totals(shown))
        if totals.table.is_empty():
            filtered = "No kernel passes the filter. Esc clears it."
            raise Empty(filtered if self.session.place.filter else f"The input shows no kernels. {HOW_TO_RECORD}")
        self.table.show_frame(totals.table, [_NAME, *total_columns(totals)])
        self.table.select("kernel", event.name if event else "")
        if row := self.table.record:
            self.sheet.draw(lambda page: _describe(page, totals, row), row["kernel"])

    def _list(self, row: RowValues) -> None:
        terms = with_term(self.session.place.filter, exact_term("kernel", row["label"]))
        if self.session.snapshot.run.has(GRAPH_NODES):
            terms = with_term(terms, "kind:kernel")
        self.session.follow(Link("events", row["first"], filter=terms))


def _describe(page: Page, totals: Totals, row: RowValues) -> None:
    histogram(page, totals, row)
    page.text(row["kernel"][:_LONGEST_NAME])
