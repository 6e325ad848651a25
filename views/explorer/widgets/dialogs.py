"""What opens over the views: a menu, and a page to read."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen

from hipscope.views.explorer.ink import Line
from hipscope.views.explorer.widgets.rows import Rows
from hipscope.views.explorer.widgets.sheet import Drawing, Sheet

Choice = tuple[Line, Callable[[], None]]


class Dialog(ModalScreen[None]):
    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 50%; }
    Dialog > Rows {
        width: 104; max-width: 100%; height: 100%; max-height: 100%;
        border: round $primary; border-title-style: bold; background: $surface;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark", "dismiss")]

    def __init__(self, title: str, body: Rows) -> None:
        super().__init__()
        self.body = body
        body.border_title, body.border_subtitle = title, "Esc closes"

    def compose(self) -> ComposeResult:
        yield self.body


class Menu(Dialog):
    def __init__(self, title: str, choices: Sequence[Choice], cursor: int = 0) -> None:
        super().__init__(title, Rows(on_choose=self._choose))
        self._choices = choices
        self.body.styles.height = len(choices) + 2
        self.body.show(len(choices), lambda start, stop, _width: [line for line, _ in choices[start:stop]], cursor)

    def _choose(self, row: int) -> None:
        self.dismiss()
        self._choices[row][1]()


class TextDialog(Dialog):
    def __init__(self, title: str, drawing: Drawing) -> None:
        sheet = Sheet(lambda _link: None)
        sheet.draw(drawing)
        super().__init__(title, sheet)
