"""Matrix products, added up by shape."""

from collections.abc import Iterable

from textual.widget import Widget

from hipscope.tracer.browse.filters import exact_term
from hipscope.tracer.browse.totals import Totals, gemm_totals
from hipscope.tracer.model.objects import naming
from hipscope.views.explorer.ink import clip, joined
from hipscope.views.explorer.panels.totals import TotalsView
from hipscope.views.explorer.panels.view import Empty
from hipscope.views.explorer.pictures.totals import histogram, total_columns
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.columns import Column
from hipscope.views.explorer.widgets.sheet import Page, Sheet
from hipscope.views.explorer.widgets.table import RowValues, Table


def _plain(name: str, title: str, width: int, *, right: bool = False, needs: int = 0) -> Column[RowValues]:
    return Column(
        title, width, lambda row, _: "?" if row[name] is None else str(row[name]), right, needs=needs, sort=name
    )


_SHAPE: list[Column[RowValues]] = [
    *(_plain(name, name.upper(), 6, right=True) for name in "mnk"),
    _plain("batch", "batch", 6, right=True, needs=100),
    _plain("transposes", "op", 3),
    _plain("types", "types", 19, needs=120),
    _plain("tile", "tile", 7),
    _plain("split_k", "split-K", 8, right=True),
    Column(
        "kernel", 12, lambda row, width: clip(row["label"] or "", width, middle=True), grow=1, needs=140, sort="label"
    ),
]


class GemmsView(TotalsView):
    NAME, TITLE, ENTER = "gemms", "GEMMs", "launches"
    HELP = (
        "The matrix products, added up by sizes, types and kernel. ? is something that the input does not show. The "
        "histogram is of the main kernel's GPU time, or of its workgroups. 5 shows the selected one's grid."
    )
    DEFAULT_CSS = "GemmsView Table { height: 2fr; }"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.table = Table(on_move=self._moved, on_choose=self._list)
        self.sheet = Sheet(session.follow)
        self.sheet.title = "Product"

    def body(self) -> Iterable[Widget]:
        return self.table, self.sheet

    def update(self) -> None:
        run, process = self.session.snapshot.run, self.session.place.process
        totals = self.need("GEMMs", (run, process), lambda: gemm_totals(run, process))
        if totals.table.is_empty():
            raise Empty(
                "The input shows no matrix products. Use `hipscope record`, or set TENSILE_DB=0x40 with "
                "AMD_LOG_LEVEL=5, ROCBLAS_LAYER=2 or HIPBLASLT_LOG_MASK=32."
            )
        self.table.show_frame(totals.table, [*_SHAPE, *total_columns(totals, room=70)])
        self.table.select("first", self.session.place.event or 0)
        if row := self.table.record:
            self.sheet.draw(lambda page: _describe(page, totals, row), row["row"])

    def _moved(self, row: RowValues) -> None:
        if self.session.snapshot.events.get(row["first"]):
            self.session.move(event=row["first"])
        else:
            self.session.changed()

    def _list(self, row: RowValues) -> None:
        if self.session.snapshot.events.get(row["first"]):
            terms = "gemm:" + "x".join("*" if row[name] is None else str(row[name]) for name in "mnk")
            is_launched = row["kernel"] in self.session.snapshot.events.labels
            terms += f" {exact_term('kernel', row['label'])}" if is_launched else ""
            self.session.follow(Link("events", row["first"], filter=terms))
        else:
            self.session.follow(Link("log", line=(row["source"], row["line"] or 1)))


def _describe(page: Page, totals: Totals, row: RowValues) -> None:
    rate = (
        f"{row['flops'] / row['median'] / 1000:.3g} TFLOP/s" if totals.timed and row["flops"] and row["median"] else ""
    )
    batch = f"batch {row['batch']}" if row["batch"] else ""
    facts = [(naming.dim3([row[name] for name in "mnk"]), "bold"), (batch, ""), (row["types"] or "", ""), (rate, "")]
    page.add(*joined(facts))
    histogram(page, totals, row)
    page.text(row["kernel"] or "The input does not show which kernel ran it.", "" if row["kernel"] else "dim")
