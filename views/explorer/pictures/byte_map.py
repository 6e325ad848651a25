"""Draws a `ByteMap`: as a matrix where the stride is known, and else as a bar for each track."""

from collections.abc import Sequence
from dataclasses import dataclass

from hipscope.tracer.browse.byte_maps import ByteMap, Mark
from hipscope.views.explorer.ink import Line, Span, merged, pad, spread
from hipscope.views.explorer.widgets.sheet import Page

_LABEL_CELLS = 10
_WIDEST = 120
_ROWS_BESIDES_CELLS = 2
# A cell looks like the first of these that it has all the marks of.
_LOOKS: dict[Mark, tuple[Span, str]] = {
    Mark.WRONG: (("╳", "block-error"), ""),
    Mark.FIRST | Mark.SECOND: (("▒", "note"), "both, with no conflict"),
    Mark.FIRST: (("╱", "block-first"), "A"),
    Mark.SECOND: (("╲", "block-second"), "B"),
    Mark.READ | Mark.WRITTEN: (("▓", "copy"), "both"),
    Mark.WRITTEN: (("█", "warning"), "written"),
    Mark.READ: (("▒", "link"), "read"),
    Mark.MAYBE: (("?", "dim"), "maybe"),
    Mark(0): (("·", "faint"), ""),
}
_LOOK_OF = [next(look for look in _LOOKS if look & marks == look) for marks in range(2 ** len(Mark))]


@dataclass(frozen=True)
class BufferMap:
    cells: ByteMap
    start: int
    """Of the buffer, from which offsets count."""
    labels: Sequence[str]
    """Of the tracks."""
    wrong: str = ""
    """What `Mark.WRONG` stands for."""

    def draw(self, page: Page, most_rows: int) -> None:
        area, columns = self.cells.area, max(min(page.width - _LABEL_CELLS, _WIDEST), 1)
        if area.rows > 1:
            bands = self.cells.overlaid(max(most_rows - _ROWS_BESIDES_CELLS, 2), columns)
            first = -((self.start - area.start) // area.row_bytes)
            labels, rows = [f"row {first + top:,}" for top in bands], list(bands.values())
            scale = ["byte 0", f"rows {first:,} to {first + area.rows - 1:,}", f"{area.row_bytes:,}"]
        else:
            labels, rows = list(self.labels), [self.cells.track(track, columns) for track in range(len(self.labels))]
            scale = [f"byte {area.start - self.start:,}", "", f"{area.end - self.start:,}"]
        for label, row in zip(labels, rows, strict=True):
            page.add(_label(label), *merged(_LOOKS[_LOOK_OF[marks]][0] for marks in row))
        page.add(_label(""), *_ruler(*scale, columns=columns))
        drawn = {_LOOK_OF[marks] for row in rows for marks in row}
        page.flow(self._legend(drawn if area.rows > 1 else drawn & {Mark.WRONG, Mark.MAYBE}), indent=_LABEL_CELLS)

    def _legend(self, drawn: set[Mark]) -> list[Line]:
        meanings = {look: text or (self.wrong if look else "") for look, (_, text) in _LOOKS.items() if look in drawn}
        return [[_LOOKS[look][0], (f" {text}", "dim")] for look, text in meanings.items() if text]


def _label(text: str) -> Span:
    return pad(
        text if len(text) < _LABEL_CELLS else text.removeprefix("row "), _LABEL_CELLS - 1, right=True
    ) + " ", "dim"


def _ruler(left: str, middle: str, right: str, *, columns: int) -> Line:
    between = (f" {middle} " if middle else "").center(columns - len(left) - len(right) - 4, "─")
    return spread([(f"└{left} ", "dim"), (between, "dim")], [(f" {right}┘", "dim")], columns)
