"""A scrolling list with a cursor, of any length."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType

from hipscope.views.explorer.ink import Line, divider, fit, page_divider
from hipscope.views.explorer.widgets.surface import Surface

Fetch = Callable[[int, int, int], list[Line]]
"""Given the first row, the row after the last and the width."""

_WHEEL_ROWS = 3


def _ignore(_row: int) -> None:
    pass


class Rows(Surface, can_focus=True):
    """Scrolls by itself rather than as a `ScrollView`, which cannot be positioned until it has been laid out."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "step(1)", show=False),
        Binding("up,k", "step(-1)", show=False),
        Binding("pagedown,ctrl+f", "page(1)", show=False),
        Binding("pageup,ctrl+b", "page(-1)", show=False),
        Binding("home,g", "end(-1)", show=False),
        Binding("end,G", "end(1)", show=False),
        Binding("enter", "choose", show=False),
    ]

    def __init__(
        self,
        *,
        on_move: Callable[[int], None] = _ignore,
        on_choose: Callable[[int], None] = _ignore,
        classes: str = "",
    ) -> None:
        super().__init__(classes=classes)
        self.moved, self.chosen = on_move, on_choose
        self.title = ""
        self.pages: tuple[Sequence[str], int] | None = None
        """In place of a title: those that the pane can show, and which it does."""
        self.count = self.cursor = self.top = 0
        self._fetch: Fetch = lambda _start, _stop, _width: []
        self._heading: Callable[[int], list[Line]] = lambda _width: []
        self._heading_rows = 0
        self._seeking = True
        self._centring = False
        self._dragging = False

    def show(
        self, count: int, fetch: Fetch, cursor: int | None = None, heading: Callable[[int], list[Line]] | None = None
    ) -> None:
        self.count, self._fetch, self._heading = count, fetch, heading or self._heading
        self._centring |= cursor is not None and abs(cursor - self.cursor) > 1
        self.place_cursor(self.cursor if cursor is None else cursor)

    def place_cursor(self, row: int) -> None:
        row = max(min(row, self.count - 1), 0)
        self._seeking |= row != self.cursor
        self.cursor = row
        self.redraw()

    @property
    def page_rows(self) -> int:
        return max(self.size.height - self._heading_rows, 1)

    def title_for(self, width: int) -> str:
        return self.title

    def has_cursor(self) -> bool:
        return True

    def paint(self, width: int, height: int) -> list[Line]:
        lines = [divider(self.title_for(width), width, "key" if self.has_focus else "heading")] if self.title else []
        lines += [page_divider(*self.pages, width)] if self.pages else []
        lines += ([(" ", ""), *line] for line in self._heading(width - 2))
        self._heading_rows = len(lines)
        self._scroll_into_range()
        rows = self._fetch(self.top, min(self.top + self.page_rows, self.count), width - 2)
        thumb = self._thumb()
        track = ("│" if self.has_class("main") and self.screen.has_class("-wide") else " ", "rule")
        for index in range(self.page_rows):
            is_cursor = self.top + index == self.cursor and index < len(rows) and self.has_cursor()
            role = "" if not is_cursor else "cursor" if self.has_focus else "resting"
            row = [("▌", "link") if is_cursor else (" ", ""), *(rows[index] if index < len(rows) else [])]
            lines.append([*fit(row, width - 1, role=role), ("┃", "dim") if index in thumb else track])
        return lines

    def _scroll_into_range(self) -> None:
        """A step scrolls as little as it can, and a jump shows what is around its end."""
        page = self.page_rows
        if self._centring and not self.top + page // 4 <= self.cursor < self.top + page - page // 4:
            self.top = self.cursor - page // 2
        elif self._seeking and not self.top <= self.cursor < self.top + page:
            nearest = self.cursor if self.cursor < self.top else self.cursor - page + 1
            self.top = nearest if abs(nearest - self.top) <= 2 else self.cursor - page // 2
        self._seeking = self._centring = False
        self.top = max(min(self.top, self.count - page), 0)

    def _thumb(self) -> range:
        page = self.page_rows
        if self.count <= page:
            return range(0)
        length = max(page * page // self.count, 1)
        start = round(self.top / (self.count - page) * (page - length))
        return range(start, start + length)

    def move_to(self, row: int) -> None:
        if self.count:
            self._seeking = True
            self.place_cursor(row)
            self.moved(self.cursor)

    def scroll_rows(self, rows: int) -> None:
        self.top = max(min(self.top + rows, self.count - self.page_rows), 0)
        self.redraw()

    def action_step(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def action_page(self, pages: int) -> None:
        self.scroll_rows(pages * self.page_rows)
        self.move_to(self.cursor + pages * self.page_rows)

    def action_end(self, direction: int) -> None:
        self.move_to(0 if direction < 0 else self.count - 1)

    def action_choose(self) -> None:
        if self.count:
            self.chosen(self.cursor)

    def heading_clicked(self, x: int) -> None:
        pass

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is None or at.x == self.size.width - 1:
            return
        row = self.top + at.y - self._heading_rows
        if at.y < self._heading_rows:
            self.heading_clicked(at.x - 1)
        elif row < self.count:
            self.move_to(row)
            if event.chain == 2:
                self.action_choose()

    def on_mouse_scroll_down(self) -> None:
        self.scroll_rows(_WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self.scroll_rows(-_WHEEL_ROWS)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.get_content_offset_capture(self).x == self.size.width - 1:
            self._dragging = True
            self.capture_mouse()
            self.on_mouse_move(event)

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        if self._dragging:
            share = (event.get_content_offset_capture(self).y - self._heading_rows) / max(self.page_rows - 1, 1)
            self.scroll_rows(round(share * (self.count - self.page_rows)) - self.top)

    def on_mouse_up(self) -> None:
        if self._dragging:
            self._dragging = False
            self.release_mouse()
