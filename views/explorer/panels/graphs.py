"""Graphs, and their replays by argument."""

from collections.abc import Iterable

from textual.widget import Widget

from hipscope.tracer.base.findings import GraphPicture
from hipscope.tracer.model.objects import naming
from hipscope.tracer.query import catalog
from hipscope.views.explorer.panels.totals import TotalsView
from hipscope.views.explorer.panels.view import Empty
from hipscope.views.explorer.pictures.graphs import graphs
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.columns import Column
from hipscope.views.explorer.widgets.sheet import Sheet
from hipscope.views.explorer.widgets.table import RowValues, Table
from hipscope.views.explorer.wording import HOW_TO_RECORD

_COLUMNS: list[Column[RowValues]] = [
    Column("graph", 10, lambda row, _: f"graph {row['graph']}", sort="graph"),
    Column("address", 14, lambda row, _: (naming.address(row["address"]) if row["address"] else "", "dim")),
    Column("nodes", 7, lambda row, _: str(row["nodes"] or "?"), right=True, sort="nodes"),
    Column("launches", 9, lambda row, _: f"{row['launches']:,}", right=True, sort="launches"),
    Column("made at line", 12, lambda row, _: (str(row["line"] or ""), "dim"), right=True),
]


class GraphsView(TotalsView):
    NAME, TITLE, ENTER = "graphs", "Graphs", "replays"
    HELP = (
        "The graphs of the selected process. For each kernel of the selected graph: the arguments of every replay, "
        "in this graph and in the others that run the kernel. = marks a node whose arguments are all another's. In "
        "a recording, the intended arguments stand above the replayed ones, and ≠ marks those that a finding is about."
    )
    DEFAULT_CSS = "GraphsView Table { max-height: 25%; }"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.table = Table(on_move=lambda _row: session.changed(), on_choose=self._list)
        self.sheet = Sheet(session.follow)
        self._followed: int | None = None

    def body(self) -> Iterable[Widget]:
        return self.table, self.sheet

    def update(self) -> None:
        snapshot, process, event = self.session.snapshot, self.session.process, self.session.event
        table = self.need(
            "graphs",
            (snapshot, process),
            lambda: catalog.table(snapshot.run, "graphs").filter(process=process).collect(),
        )
        if table.is_empty():
            raise Empty(f"The input shows no graphs. If the program uses them, they were not logged. {HOW_TO_RECORD}")
        self.table.styles.height = len(table) + 1
        self.table.show_frame(table, _COLUMNS)
        if event and event.graph and event.id != self._followed:
            self._followed = event.id
            self.table.select("graph", event.graph)
        graph = (self.table.record or {}).get("graph")
        pictures = (finding.picture for finding in snapshot.findings)
        suspects = {one for picture in pictures if isinstance(picture, GraphPicture) for one in picture.dispatches}
        self.fill(self.sheet, "replays", (process, graph), lambda: graphs(snapshot, process, graph, suspects))

    def _list(self, row: RowValues) -> None:
        terms = self.session.snapshot.filter_in_process(f"graph:{row['graph']}", row["process"])
        self.session.follow(Link("events", filter=terms))
