"""The source lines, in step with the selection."""

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.browse.search import find_line
from hipscope.tracer.storage.lines import LineStore
from hipscope.views.explorer.ink import Line, clip, spread
from hipscope.views.explorer.panels.view import Empty, View
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.rows import Rows
from hipscope.views.explorer.wording import highlighted, log_text, sign

_SIDEWAYS_CELLS = 24


class LogView(View):
    NAME, KEY, TITLE, SHORT = "log", "4", "Log", "Log"
    HELP = (
        "The input as it was written. Moving here selects the event of the line, and the other views move this one. "
        "Noise is dim: returns, routine calls and the runtime's chatter. A finding's note stands beside its evidence."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "notable(False)", "skip noise", tooltip="The next line that is not noise"),
        Binding("comma", "notable(True)", show=False, tooltip="The previous line that is not noise"),
        Binding("x", "toggle_prefix", "prefix", tooltip="Show or hide the runtime's prefix on each line"),
        Binding("o", "other_file", "file", tooltip="The next input file"),
        Binding("right,l", "sideways(1)", show=False, tooltip="Scroll right"),
        Binding("left,h", "sideways(-1)", show=False, tooltip="Scroll left"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rows = Rows(on_move=lambda row: self.session.move(**self._at(row + 1)), on_choose=self._chosen)
        self._source, self._store = 0, LineStore()
        self._prefix = False
        self._left = 0

    def body(self) -> Iterable[Widget]:
        yield self.rows

    def _readable(self) -> list[int]:
        sources = self.session.snapshot.run.sources
        return [number for number, source in enumerate(sources) if source.lines and source.lines.count]

    def update(self) -> None:
        snapshot, event, readable = self.session.snapshot, self.session.event, self._readable()
        if not readable:
            raise Empty("This input has no lines of text. A run with AMD_LOG_LEVEL=5 writes a log to standard error.")
        source, line = self.session.place.line or ((event.source, event.line) if event else (-1, None))
        if source not in readable or line is None:
            source, line = (self._source, self.rows.cursor + 1) if self._source in readable else (readable[0], 1)
        self._source, self._store = source, snapshot.run.sources[source].lines or LineStore()
        which = f"   file {readable.index(source) + 1} of {len(readable)}" if len(readable) > 1 else ""
        self.rows.title = f"{snapshot.file_and_line(source, None)}   line {line:,} of {self._store.count:,}{which}"
        self.rows.show(self._store.count, self._lines, line - 1)

    def _lines(self, start: int, stop: int, width: int) -> list[Line]:
        snapshot, source, digits = self.session.snapshot, self._source, len(str(self._store.count))
        try:
            texts = self._store.lines(start + 1, stop - start)
        except HipscopeError as error:
            return [[(str(error), "error")]]
        lines = []
        for number, raw in enumerate(texts, start + 1):
            finding, note = snapshot.finding_by_line.get((source, number), (None, ""))
            is_notable = snapshot.events.notable_line(source, number - 1) == number
            role = f"{finding.severity} bold" if finding else "" if is_notable else "dim"
            text = log_text(raw, prefix=self._prefix)[self._left : self._left + 2 * width]
            line = [sign(finding) if finding else (" ", ""), (f" {number:>{digits}}  ", "dim")]
            line += highlighted([(text, role)], self.session.search)
            lines.append(spread(line, [(clip(f"  ◂ {note}", width // 3), "link")], width) if note else line)
        return lines

    def _at(self, line: int, source: int | None = None) -> dict[str, object]:
        source = self._source if source is None else source
        event = self.session.snapshot.events.at_line(source, line)
        return {"event": event or self.session.place.event, "line": (source, line)}

    def _chosen(self, row: int) -> None:
        self.session.follow(Link("events", line=(self._source, row + 1)))

    def action_notable(self, backwards: bool) -> None:
        if self.session.loaded:
            line = self.session.snapshot.events.notable_line(self._source, self.rows.cursor + 1, backwards=backwards)
            if line is None:
                self.session.say(f"There is only noise {'above' if backwards else 'below'}.")
            else:
                self.rows.move_to(line - 1)

    def action_toggle_prefix(self) -> None:
        self._prefix = not self._prefix
        self.rows.redraw()

    def action_sideways(self, direction: int) -> None:
        self._left = max(self._left + direction * _SIDEWAYS_CELLS, 0)
        self.rows.redraw()

    def action_other_file(self) -> None:
        if self.session.loaded and (readable := self._readable()):
            self.session.go(**self._at(1, next((n for n in readable if n > self._source), readable[0])))

    def copied_text(self) -> str | None:
        return log_text("".join(self._store.lines(self.rows.cursor + 1)), prefix=True)

    def find(self, text: str, *, backwards: bool) -> None:
        store, line = self._store, self.rows.cursor + 1
        self.search(
            text,
            lambda: find_line(store, text, line, backwards=backwards),
            lambda found: self.session.go(**self._at(found)),
        )
