"""An SQL editor, with the schema beside it and rows that lead back to events."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, ClassVar

import polars as pl
from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import TextArea

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.model.objects import naming
from hipscope.tracer.query.catalog import TABLES
from hipscope.tracer.query.sql import address_columns, query
from hipscope.tracer.tables.schema import Holds
from hipscope.views.explorer import query_history
from hipscope.views.explorer.background import Pending
from hipscope.views.explorer.ink import Line, Span, cells
from hipscope.views.explorer.panels.view import View
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.columns import Column
from hipscope.views.explorer.widgets.dialogs import Menu
from hipscope.views.explorer.widgets.rows import Rows
from hipscope.views.explorer.widgets.surface import Pane
from hipscope.views.explorer.widgets.table import RowValues, Table
from hipscope.views.text import printable

_EXAMPLE = "SELECT id, kernel, stream, groups_x, groups_y FROM dispatches"
_SAMPLE_ROWS = 200
_WIDEST = 24
"""Longer text gets a share of the width that is left."""
_MOST_COPIED_ROWS = 1000


class Editor(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit"),
        Binding("escape", "leave"),
        Binding("ctrl+j,shift+enter", "new_line"),
    ]

    def __init__(self, submit: Callable[[], None], leave: Callable[[], None]) -> None:
        super().__init__(compact=True, placeholder=_EXAMPLE, highlight_cursor_line=False)
        self.cursor_blink = False
        self.action_submit, self.action_leave = submit, leave

    def action_new_line(self) -> None:
        self.insert("\n")


class Schema(Rows):
    """The tables, and the columns of the one that is open."""

    def __init__(self, insert: Callable[[str], None]) -> None:
        super().__init__(on_choose=self._choose, classes="schema")
        self.title, self._insert = "Tables", insert
        self._open = ""
        self._list()

    def _list(self) -> None:
        self._entries: list[tuple[str, bool, Line]] = []
        for name, table in TABLES.items():
            self._entries.append((name, True, [(f"{'▾' if name == self._open else '▸'} {name}", "bold")]))
            for column in table.public_columns if name == self._open else ():
                self._entries.append((column.name, False, [(f"  {column.name}", ""), (f"  {column.doc}", "dim")]))
        self.show(len(self._entries), lambda start, stop, _width: [line for *_, line in self._entries[start:stop]])

    def _choose(self, row: int) -> None:
        name, is_table, _ = self._entries[row]
        if is_table:
            self._open = "" if name == self._open else name
            self._list()
            self.place_cursor(list(TABLES).index(name))
        else:
            self._insert(name)


class SqlView(View):
    NAME, KEY, TITLE, SHORT, ENTER = "sql", "S", "SQL", "SQL", "event"
    HELP = (
        "Read-only SQL over the same tables as `hipscope query`. Enter runs the query and Ctrl-J adds a line. In the "
        "editor, letters are text: Esc or Tab leaves it. Enter on a row opens its event, if it has a column such as "
        "id, call or launch. Enter on a table lists its columns, and on a column puts it in the editor. y copies the "
        "answer as CSV."
    )
    DEFAULT_CSS = """
    SqlView Editor { height: auto; min-height: 3; max-height: 35%; padding: 0 1; background: $surface; }
    SqlView .schema { width: 28%; }
    SqlView .sides { layout: horizontal; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("i", "edit", "edit", tooltip="Go to the editor"),
        Binding("ctrl+r", "history", "history", tooltip="Choose an earlier query"),
        Binding("right,l", "sideways(1)", "more columns", tooltip="Scroll the answer right"),
        Binding("left,h", "sideways(-1)", show=False, tooltip="Scroll the answer left"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.editor = Editor(self._run, self._leave)
        self.table = Table(on_move=lambda _row: None, on_choose=self._open)
        self.table.title = "Enter runs the query, and Esc leaves the editor"
        self._sql = ""
        self._runs = self._answered = 0
        """How many queries have been run, and which of them the table shows."""

    def body(self) -> Iterable[Widget]:
        yield Pane(Pane(self.editor, self.table), Schema(self._insert), classes="sides")

    def _run(self) -> None:
        if not self.editor.text.strip():
            self.editor.insert(_EXAMPLE)
        self._sql, self._runs = self.editor.text.strip(), self._runs + 1
        query_history.remember(self._sql)
        self.session.background.cancel()
        self.session.background.forget_cancelled()
        self.session.changed()

    def _leave(self) -> None:
        self.session.background.cancel()
        self.screen.set_focus(self.table, scroll_visible=False)
        self.session.changed()

    def update(self) -> None:
        snapshot, sql = self.session.snapshot, self._sql
        if not sql:
            return
        try:
            answer = self.need("the query", self._runs, lambda: query(snapshot.run, sql, snapshot.settings))
        except Pending:
            self.table.title = "Running…"
        except HipscopeError as error:
            self.table.title = "No answer"
            self.table.show_message(str(error))
        else:
            if self._answered != self._runs:
                self._answered, self.table.title = self._runs, naming.counted(len(answer), "row")
                self.table.reset()
                self.table.show_frame(answer, _columns(answer, address_columns(sql)))
                self.screen.set_focus(self.table, scroll_visible=False)
        self.table.redraw()

    def _open(self, row: RowValues) -> None:
        names = (column.name for table in TABLES.values() for column in table.columns if column.holds is Holds.EVENT)
        for name in ("id", "event", *names):
            if isinstance(row.get(name), int) and self.session.snapshot.events.get(row[name]):
                self.session.follow(Link("events", row[name]))
                return
        self.session.say("This row names no event. Select a column such as id, call or launch.")

    def _insert(self, text: str) -> None:
        self.editor.insert(printable(text, keep_newlines=True))
        self.action_edit()

    def _recall(self, sql: str) -> None:
        self.editor.clear()
        self._insert(sql)

    def action_edit(self) -> None:
        self.screen.set_focus(self.editor, scroll_visible=False)

    def action_history(self) -> None:
        if past := query_history.past_queries():
            self.app.push_screen(
                Menu("Earlier queries", [([(sql, "")], partial(self._recall, sql)) for sql in past[::-1]])
            )
        else:
            self.session.say("No query has been run yet.")

    def action_sideways(self, step: int) -> None:
        self.table.first_column = max(min(self.table.first_column + step, self.table.frame.width - 1), 0)
        self.table.redraw()

    def copied_text(self) -> str | None:
        flat = self.table.frame.head(_MOST_COPIED_ROWS).select(~(pl.selectors.nested() | pl.selectors.binary()))
        return flat.write_csv() if flat.width else None


def _columns(answer: pl.DataFrame, addresses: Collection[str]) -> list[Column[RowValues]]:
    def cell(name: str, row: RowValues, _width: int = 0) -> Span:
        value: Any = row[name]
        if value is None:
            return "null", "faint"
        return naming.address(value) if name in addresses and isinstance(value, int) else str(value), ""

    sample = answer.gather_every(len(answer) // _SAMPLE_ROWS + 1).to_dicts() + answer.tail(1).to_dicts()
    columns = []
    for name, dtype in answer.schema.items():
        width = max([cells(name) + 1, *(cells(cell(name, row)[0][: _WIDEST + 1]) for row in sample)])
        sort = None if dtype.is_nested() else name
        columns.append(
            Column(name, min(width, _WIDEST), partial(cell, name), dtype.is_numeric(), grow=width > _WIDEST, sort=sort)
        )
    return columns
