"""Lines of text with roles. Nothing here is parsed as markup, so text from a log stays text."""

import textwrap
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter

from rich.cells import cell_len, set_cell_size

from hipscope.views.text import printable

Span = tuple[str, str]
"""Text, and the names of its roles in `colours.py`, separated by spaces."""
Line = list[Span]

_EIGHTHS = " ▏▎▍▌▋▊▉█"
_LEVELS = " ▁▂▃▄▅▆▇█"


def cells(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def width_of(line: Line) -> int:
    return sum(cells(text) for text, _ in line)


def clip(text: str, width: int, *, middle: bool = False) -> str:
    """At most `width` cells. Cutting the `middle` keeps the end, where a label says which of its family it is."""
    if width <= 0:
        return ""
    if len(text) <= width and text.isascii() and text.isprintable():
        return text
    if middle and len(text) > width > 14:
        head = (width - 1) * 2 // 5
        text = f"{text[:head]}…{text[head + 1 - width :]}"
    text = printable(text[: 2 * width + 1])
    return text if cells(text) <= width else set_cell_size(text, width - 1) + "…"


def pad(text: str, width: int, *, right: bool = False, middle: bool = False) -> str:
    text = clip(text, width, middle=middle)
    space = " " * (width - cells(text))
    return space + text if right else text + space


def fit(line: Line, width: int, *, role: str = "") -> Line:
    """Exactly `width` cells, with `role` added to all of it."""
    fitted = []
    for text, own in line:
        if width <= 0:
            break
        text = clip(text, width)
        width -= cells(text)
        fitted.append((text, f"{own} {role}" if role else own))
    return [*fitted, (" " * width, role)] if width > 0 else fitted


def merged(spans: Iterable[Span]) -> Line:
    """Neighbours of one role become one span."""
    return [("".join(text for text, _ in run), role) for role, run in groupby(spans, itemgetter(1))]


def plain(line: Line) -> str:
    return "".join(text for text, _ in line)


def spread(left: Line, right: Line, width: int, *, role: str = "") -> Line:
    """`right` keeps its room."""
    room = min(width_of(right), width)
    return fit(left, width - room, role=role) + fit(right, room, role=role)


def wrap(text: str, width: int, role: str = "", *, first: Span = ("", "")) -> list[Line]:
    """Paragraphs that hang beside `first`."""
    indent = cells(first[0])
    wrapper = textwrap.TextWrapper(max(width - indent, 8), break_on_hyphens=False)
    paragraphs = printable(text, keep_newlines=True).split("\n")
    rows = [row for paragraph in paragraphs for row in wrapper.wrap(paragraph) or [""]]
    return [[first if index == 0 else (" " * indent, ""), (row, role)] for index, row in enumerate(rows)]


def divider(title: str, width: int, role: str = "heading") -> Line:
    title = clip(f" {title} " if title else "", width - 2)
    return [("─", "rule"), (title, role), ("─" * (width - 1 - cells(title)), "rule")]


def page_divider(titles: Sequence[str], current: int, width: int) -> Line:
    line = [("─", "rule"), *((f" {title} ", "active" if at == current else "dim") for at, title in enumerate(titles))]
    line.append((" ← → ", "key"))
    return [*line, ("─" * (width - width_of(line)), "rule")]


def bar(share: float, width: int) -> str:
    """Anything above nothing shows."""
    whole, part = divmod(max(round(min(share, 1) * width * 8), share > 0), 8)
    return ("█" * whole + _EIGHTHS[part].strip()).ljust(width)


def sparkline(values: Sequence[float], rows: int = 1) -> list[str]:
    """A column chart, from its top row down."""
    top = max(values, default=0) or 1
    heights = [max(round(value / top * 8 * rows), value > 0) for value in values]
    return ["".join(_LEVELS[min(max(h - 8 * row, 0), 8)] for h in heights) for row in reversed(range(rows))]


def joined(parts: Iterable[Span], separator: str = "   ") -> Line:
    line: Line = []
    for part in parts:
        if part[0]:
            line += [(separator, "dim"), part] if line else [part]
    return line
