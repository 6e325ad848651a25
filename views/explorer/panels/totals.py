"""The tab that adds work up: by kernel, by matrix product and by graph."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from hipscope.views.explorer.ink import Line, page_divider
from hipscope.views.explorer.panels.view import TURNING, View
from hipscope.views.explorer.widgets.surface import Surface

_PAGES = {"kernels": "Kernels", "gemms": "GEMMs", "graphs": "Graphs"}


class _PageLine(Surface):
    def __init__(self, page: int) -> None:
        super().__init__(classes="pages")
        self._page = page

    def paint(self, width: int, height: int) -> list[Line]:
        return [page_divider(list(_PAGES.values()), self._page, width)]


class TotalsView(View):
    KEY, TAB, SHORT = "7", "Totals", "Totals"
    SCOPED_CSS = False
    DEFAULT_CSS = "TotalsView > .pages { height: 1; } TotalsView > Notice { margin-top: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [*TURNING]

    def compose(self) -> ComposeResult:
        yield _PageLine(list(_PAGES).index(self.NAME))
        yield from super().compose()

    def action_turn(self, step: int) -> None:
        names = list(_PAGES)
        self.session.go(view=names[(names.index(self.NAME) + step) % len(names)])
