"""The widget that all others draw on."""

from functools import lru_cache
from itertools import zip_longest

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from hipscope.views.explorer import colours
from hipscope.views.explorer.background import failure_text
from hipscope.views.explorer.ink import Line, Span, fit, merged, wrap


class Pane(Widget):
    """Holds widgets that cover all of it, so it need not be drawn."""

    BLANK = True
    DEFAULT_CSS = "Pane { width: 1fr; height: 1fr; overflow: hidden hidden; }"


class Surface(Widget):
    """Turns lines into what the terminal gets, and sends only the rows that changed."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "Surface { width: 1fr; height: 1fr; background: $background; color: $foreground; }"

    def __init__(self, *, classes: str = "") -> None:
        super().__init__(classes=classes)
        self._strips: list[Strip] = []
        self._painted_for: object = None
        self._is_due = False

    def paint(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def redraw(self) -> None:
        """However often it is called for one key, it paints once."""
        self._painted_for = None
        if not self._is_due and self.is_mounted:
            self._is_due = True
            self.call_next(self._refresh_changes)

    def _refresh_changes(self) -> None:
        self._is_due = False
        if self._painted_for is not None:
            self.refresh()
        elif self.is_on_screen and self.size:
            pairs, width = zip_longest(self._strips, self._painted()), self.size.width
            if changed := [Region(0, y, width, 1) for y, (old, new) in enumerate(pairs) if old is not new]:
                self.refresh(*changed)

    def _painted(self) -> list[Strip]:
        (width, height), app = self.size, self.app
        if self._painted_for != (state := (width, height, self.has_focus, app.theme)):
            self._painted_for = state
            try:
                lines = self.paint(width, height)[:height]
            except Exception as error:  # one pane that cannot be drawn must not end the session
                lines = wrap(failure_text(error), width, "error")[:height]
            look = (
                colours.base_style(app.current_theme, raised=self.screen.is_modal),
                app.current_theme.dark,
                app.no_color,
            )
            self._strips = [_strip(tuple(line), width, *look) for line in lines + [[]] * (height - len(lines))]
        return self._strips

    def render_line(self, y: int) -> Strip:
        strips = self._painted()
        return strips[y] if y < len(strips) else Strip.blank(self.size.width)

    def render_lines(self, crop: Region) -> list[Strip]:
        """Textual's own pass over each line, for borders and filters, costs more than painting it."""
        if self.styles.gutter.width:
            return super().render_lines(crop)
        strips = self._painted()[crop.y : crop.bottom]
        return strips if crop.width == self.size.width else [strip.crop(crop.x, crop.right) for strip in strips]


@lru_cache(maxsize=1024)
def _strip(line: tuple[Span, ...], width: int, base_style: Style, dark: bool, colourless: bool) -> Strip:
    """`fit` makes every character printable, so no line can reach the terminal with an escape in it."""
    spans = fit(merged(line), width)
    return Strip([Segment(text, colours.style(role, base_style, dark, colourless)) for text, role in spans], width)
