"""The widget that all others draw on."""

from rich.segment import Segment
from textual.strip import Strip
from textual.widget import Widget

from views.explorer import palette
from views.explorer.ink import Line, fit


class Surface(Widget):
    """Turns lines into what the terminal gets. `fit` makes every character printable on the way."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "Surface { width: 1fr; height: 1fr; background: $background; color: $foreground; }"

    def __init__(self, *, classes: str = "") -> None:
        super().__init__(classes=classes)
        self._painted: list[Line] = []
        self._painted_for: object = None

    def paint(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def redraw(self) -> None:
        self._painted_for = None
        self.refresh()

    def render_line(self, y: int) -> Strip:
        width, height = self.size
        if self._painted_for != (width, height, self.has_focus):
            self._painted_for = width, height, self.has_focus
            self._painted = self.paint(width, height)
        line = fit(self._painted[y] if y < len(self._painted) else [], width)
        base, dark, colour = self.rich_style, self.app.current_theme.dark, not self.app.no_color
        return Strip([Segment(text, palette.style(role, base, dark=dark, colour=colour)) for text, role in line], width)
