"""The tab that adds work up: by kernel, by matrix product and by graph."""

from typing import ClassVar

from textual.binding import BindingType

from hipscope.views.explorer.panels.view import TURNING, View

_PAGES = ("kernels", "gemms", "graphs")


class TotalsView(View):
    KEY = "7"
    BINDINGS: ClassVar[list[BindingType]] = [*TURNING]

    def action_turn(self, step: int) -> None:
        self.session.go(view=_PAGES[(_PAGES.index(self.NAME) + step) % len(_PAGES)])
