"""A page of text and drawings, some of whose rows lead somewhere."""

from collections.abc import Callable, Hashable, Iterable

from hipscope.views.explorer.ink import Line, Span, divider, plain, width_of, wrap
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.widgets.rows import Rows

_WIDEST_TEXT = 120


class Page:
    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self.lines: list[Line] = []
        self.links: dict[int, Link] = {}

    def add(self, *spans: Span, link: Link | None = None) -> None:
        if link:
            self.links[len(self.lines)] = link
        self.lines.append(list(spans))

    def extend(self, lines: Iterable[Line]) -> None:
        self.lines += lines

    def text(self, text: str, role: str = "", *, first: Span = ("", "")) -> None:
        self.extend(wrap(text, min(self.width, _WIDEST_TEXT), role, first=first))

    def flow(self, pieces: Iterable[Line], *, indent: int = 0) -> None:
        """Side by side, on as many lines as they need."""
        line: Line = []
        for piece in filter(width_of, pieces):
            if line and width_of(line + piece) + 3 > self.width:
                self.add(*line)
                line = []
            line += [("   " if line else " " * indent, ""), *piece]
        self.extend([line] if line else [])

    def include(self, drawing: "Drawing", height: int) -> None:
        """As if that many rows were all of the page."""
        part = Page(self.width, height)
        drawing(part)
        self.links |= {len(self.lines) + row: link for row, link in part.links.items()}
        self.extend(part.lines)

    def gap(self) -> None:
        if self.lines and self.lines[-1]:
            self.add()

    def heading(self, title: str, *, gap: bool = True) -> None:
        if gap:
            self.gap()
        self.add(*divider(title, self.width))


Drawing = Callable[[Page], None]
"""Fills a page from what a worker has gathered. It runs on the UI thread, again at each change of size."""


class Sheet(Rows):
    """The arrow keys go from link to link, and scroll where there is none in sight."""

    def __init__(self, follow: Callable[[Link], None], *, classes: str = "") -> None:
        super().__init__(on_choose=self._follow_row, classes=classes)
        self._follow = follow
        self._drawing: Drawing = lambda _page: None
        self.subject: Hashable = None
        self._found: int | None = None
        """The row of the last match."""
        self._room: tuple[int, int] | None = None
        self._page: Page | None = None

    def draw(self, drawing: Drawing, subject: Hashable = None) -> None:
        """Shows a drawing, from the top if its subject is a new one."""
        if subject != self.subject:
            self.cursor, self.top, self._found = 0, 0, None
        if drawing is not self._drawing:
            self._drawing, self.subject, self._page = drawing, subject, None
            self.redraw()

    @property
    def page(self) -> Page:
        """Laid out on first use, since a key can come between a new drawing and its painting."""
        if self._page is None:
            page = self._page = Page(*self._room or (0, 0))
            if self._room:
                self._drawing(page)
        return self._page

    @property
    def link(self) -> Link | None:
        return self.page.links.get(self.cursor)

    def has_cursor(self) -> bool:
        return self.has_focus and (self.link is not None or self.cursor == self._found)

    def paint(self, width: int, height: int) -> list[Line]:
        if (room := (width - 2, height - bool(self.title or self.pages))) != self._room:
            self._room, self._page = room, None
        lines = self.page.lines
        self.count, self._fetch = len(lines), lambda start, stop, _width: lines[start:stop]
        return super().paint(width, height)

    def _follow_row(self, _row: int) -> None:
        """Without a cursor, Enter takes the first link in sight."""
        in_sight = (link for row, link in self.page.links.items() if self.top <= row < self.top + self.page_rows)
        if link := self.link or next(in_sight, None):
            self._follow(link)

    def action_step(self, rows: int) -> None:
        in_sight = range(self.top - 1, self.top + self.page_rows + 1)
        ahead = [row for row in self.page.links if row in in_sight and (row - self.cursor) * rows > 0]
        if ahead:
            self.move_to(ahead[0 if rows > 0 else -1])
        else:
            self.scroll_rows(rows)

    def find(self, text: str, *, backwards: bool) -> bool:
        """Goes to the next match from the cursor, round the end if need be. Returns whether there is one."""
        lines, first = self.page.lines, int(self._found == self.cursor)
        for step in range(first, first + len(lines)):
            row = (self.cursor + (-step if backwards else step)) % len(lines)
            if text.lower() in plain(lines[row]).lower():
                self._found = row
                self.move_to(row)
                return True
        return False
