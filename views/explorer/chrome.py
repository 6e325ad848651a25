"""The lines around the views: tabs above, status and keys below, and the prompt."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.suggester import Suggester
from textual.widget import Widget
from textual.widgets import Input, Label

from hipscope.tracer.base.errors import HipscopeError
from hipscope.views.explorer.help import Hint
from hipscope.views.explorer.ink import Line, cells, fit, spread, width_of
from hipscope.views.explorer.panels.view import View
from hipscope.views.explorer.widgets.surface import Surface
from hipscope.views.text import printable

_BRAND = " hipscope  "


class Bar(Surface):
    DEFAULT_CSS = "Bar { height: 1; }"

    def __init__(self) -> None:
        super().__init__()
        self.left: Line = []
        self.right: Line = []
        self.is_message = False

    def show(self, left: Line, right: Line, *, is_message: bool) -> None:
        """A message that needs the room of `right` takes it."""
        if (left, right, is_message) != (self.left, self.right, self.is_message):
            self.left, self.right, self.is_message = left, right, is_message
            self.redraw()

    def paint(self, width: int, height: int) -> list[Line]:
        gives_way = self.is_message and width_of(self.left + self.right) > width
        return [spread(self.left, [] if gives_way else self.right, width, role="bar")]


class KeyBar(Surface):
    """As many of the keys as fit, and always the last two, which are for help and for leaving."""

    DEFAULT_CSS = "KeyBar { height: 1; }"
    keys: Sequence[Hint] = ()

    def show(self, keys: Sequence[Hint]) -> None:
        if keys != self.keys:
            self.keys = keys
            self.redraw()

    def paint(self, width: int, height: int) -> list[Line]:
        hints: list[Line] = [[(f" {key}", "key"), (f" {text} ", "dim")] for key, text in self.keys]
        left: Line = []
        right = [span for hint in hints[-2:] for span in hint]
        for hint in hints[:-2]:
            if width_of(left + hint + right) <= width:
                left += hint
        return [spread(left, right, width)]


class _TabStyle(IntEnum):
    """The ways to write the tabs, from the widest."""

    SPACED = 0
    TIGHT = 1
    SHORT = 2
    KEYS = 3


class Tabs(Surface):
    DEFAULT_CSS = "Tabs { height: 1; }"

    def __init__(self, views: Sequence[View], on_choose: Callable[[str], None]) -> None:
        super().__init__()
        self._views, self._on_choose = views, on_choose
        self._active = ""
        self._shown: list[View] = []
        self._ends: list[tuple[int, str]] = []

    def show(self, active: View) -> None:
        """A tab for each key, unless it is known to have nothing to show."""
        firsts = {view.KEY: view for view in reversed(self._views)}
        shown = [
            view for view in self._views if view is firsts[view.KEY] and (view.KEY == active.KEY or view.is_of_use)
        ]
        if (active.KEY, shown) != (self._active, self._shown):
            self._active, self._shown = active.KEY, shown
            self.redraw()

    def paint(self, width: int, height: int) -> list[Line]:
        for brevity in _TabStyle:
            tabs = [self._tab(view, brevity) for view in self._shown]
            if sum(map(width_of, tabs)) <= width:
                break
        line: Line = [(_BRAND, "bold")] if sum(map(width_of, tabs)) + len(_BRAND) <= width else []
        self._ends = []
        for view, tab in zip(self._shown, tabs, strict=True):
            line += tab
            self._ends.append((width_of(line), view.NAME))
        return [[span if "active" in span[1] else (span[0], f"{span[1]} bar") for span in fit(line, width)]]

    def _tab(self, view: View, brevity: _TabStyle) -> Line:
        """A key that is the title's first letter is shown in it."""
        key, is_active = view.KEY, self._active == view.KEY
        title = (view.TAB or view.TITLE) if brevity < _TabStyle.SHORT else view.SHORT
        if brevity is _TabStyle.KEYS and not is_active:
            title = ""
        gap = " " if brevity is _TabStyle.SPACED else ""
        rest = title.removeprefix(key) if title.startswith(key) else gap + title
        if is_active:
            return [(f"{gap}{key}{rest}{gap}", "active"), ("" if gap else " ", "")]
        return [(gap + key, "key"), (f"{rest} ", "")]

    def on_click(self, event: events.Click) -> None:
        if name := next((name for end, name in self._ends if event.x < end), None):
            self._on_choose(name)


class _WordCompleter(Suggester):
    def __init__(self, words: Sequence[str]) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._words = words

    async def get_suggestion(self, value: str) -> str | None:
        typed = value.rpartition(" ")[2].removeprefix("-")
        return next((value + word[len(typed) :] for word in self._words if typed and word.startswith(typed)), None)


class Prompt(Horizontal):
    """One line of input in place of the keys. It stays open until what was typed is accepted."""

    DEFAULT_CSS = """
    Prompt { height: 1; display: none; }
    Prompt Label { color: $primary; text-style: bold; padding: 0 1; }
    Prompt Input { width: 1fr; background: $background; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit", priority=True),
        Binding("escape", "close"),
        Binding("tab", "complete"),
    ]

    def __init__(self, on_close: Callable[[], None], on_error: Callable[[str], None]) -> None:
        super().__init__()
        self._on_close, self._on_error = on_close, on_error
        self._accept: Callable[[str], None] = lambda _text: None
        self._asked_from: Widget | None = None
        self.label = Label(markup=False)
        self.input = Input(compact=True, select_on_focus=False)
        self.input.cursor_blink = False

    def compose(self) -> ComposeResult:
        yield self.label
        yield self.input

    def ask(
        self, label: str, accept: Callable[[str], None], *, text: str = "", example: str = "", words: Sequence[str] = ()
    ) -> None:
        self._accept, self.display, self._asked_from = accept, True, self.screen.focused
        self.label.update(label)
        self.label.styles.width = cells(label) + 2
        self.input.value = printable(text)  # a filter may hold a name from the log
        self.input.placeholder, self.input.suggester = example, _WordCompleter(words)
        self.input.cursor_position = len(text)
        self.screen.set_focus(self.input, scroll_visible=False)

    def action_submit(self) -> None:
        self.action_close()
        try:
            self._accept(self.input.value.strip())
        except HipscopeError as error:
            self.display = True
            self.screen.set_focus(self.input, scroll_visible=False)
            self._on_error(str(error))

    def action_complete(self) -> None:
        self.input.action_cursor_right()

    def action_close(self) -> None:
        self.display = False
        self.screen.set_focus(self._asked_from, scroll_visible=False)
        self._on_close()
