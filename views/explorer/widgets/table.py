"""A sortable table over a data frame."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import polars as pl
from textual.binding import Binding, BindingType

from hipscope.views.explorer.ink import Line, wrap
from hipscope.views.explorer.widgets.columns import GAP, Column, heading, laid_out, row_line
from hipscope.views.explorer.widgets.rows import Rows

RowValues = dict[str, Any]


class Table(Rows):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "sort_next", "sort", tooltip="Sort by the next column; or click its heading"),
        Binding("r", "reverse", "reverse", tooltip="Reverse the order"),
    ]

    def __init__(
        self, *, on_move: Callable[[RowValues], None], on_choose: Callable[[RowValues], None], classes: str = ""
    ) -> None:
        super().__init__(
            on_move=lambda row: on_move(self.frame.row(row, named=True)),
            on_choose=lambda row: on_choose(self.frame.row(row, named=True)),
            classes=classes,
        )
        self.frame = self._given = pl.DataFrame()
        self.sorted_by: str | None = None
        self.descending = False
        self.first_column = 0
        self.above: Callable[[int], list[Line]] = lambda _width: []
        """What to draw over the headings."""
        self._columns: Sequence[Column[RowValues]] = ()

    @property
    def record(self) -> RowValues | None:
        return self.frame.row(self.cursor, named=True) if self.cursor < len(self.frame) else None

    def show_frame(self, frame: pl.DataFrame, columns: Sequence[Column[RowValues]]) -> None:
        self._columns = columns
        if frame is not self._given:
            self._given = frame
            self._sort()
        self.redraw()

    def show_message(self, text: str) -> None:
        """In place of rows."""
        self.frame = self._given = pl.DataFrame()
        self.show(0, self._lines, heading=lambda width: wrap(text, width, "error"))

    def reset(self) -> None:
        self.sorted_by, self.first_column, self.cursor, self.top = None, 0, 0, 0

    def select(self, column: str, value: object) -> None:
        """Puts the cursor on the first row that has the value."""
        record = self.record
        if record and record[column] != value and len(rows := (self.frame[column] == value).arg_true()):
            self.place_cursor(rows[0])

    def title_for(self, width: int) -> str:
        shown = len(self._layout_for(width - 2))
        if self.frame.is_empty() or shown == len(self._columns):
            return self.title
        return f"{self.title}, columns {self.first_column + 1}-{self.first_column + shown} of {len(self._columns)}"

    def _layout_for(self, width: int) -> list[tuple[Column[RowValues], int]]:
        return laid_out(self._columns[self.first_column :], width)

    def _sort(self) -> None:
        self.frame = self._given
        if self.sorted_by is not None and self.sorted_by in self.frame.columns:
            by = pl.selectors.by_name(self.sorted_by)
            self.frame = self.frame.sort(by, descending=self.descending, nulls_last=True, maintain_order=True)
        self.show(len(self.frame), self._lines, heading=self._headings)

    def _headings(self, width: int) -> list[Line]:
        return [*self.above(width), heading(self._layout_for(width), self.sorted_by, self.descending)]

    def _lines(self, start: int, stop: int, width: int) -> list[Line]:
        layout = self._layout_for(width)
        return [row_line(layout, record) for record in self.frame.slice(start, stop - start).to_dicts()]

    def _sort_by(self, column: Column[RowValues]) -> None:
        self.descending = not self.descending if column.sort == self.sorted_by else column.right
        self.sorted_by = column.sort
        self._sort()
        self.move_to(0)

    def _sortable(self) -> list[Column[RowValues]]:
        return [column for column, _ in self._layout_for(self.size.width - 2) if column.sort]

    def action_sort_next(self) -> None:
        if columns := self._sortable():
            current = next((index for index, column in enumerate(columns) if column.sort == self.sorted_by), -1)
            self._sort_by(columns[(current + 1) % len(columns)])

    def action_reverse(self) -> None:
        if columns := self._sortable():
            self._sort_by(next((column for column in columns if column.sort == self.sorted_by), columns[0]))

    def heading_clicked(self, x: int) -> None:
        for column, width in self._layout_for(self.size.width - 2):
            if 0 <= x < width + GAP and column.sort:
                self._sort_by(column)
            x -= width + GAP
