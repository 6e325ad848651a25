"""What all views have in common."""

from collections.abc import Callable, Hashable, Iterable
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widget import Widget

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.browse import filters, search
from hipscope.tracer.browse.events import FilteredEvents
from hipscope.views.explorer.background import Pending, failure_text
from hipscope.views.explorer.ink import Line, wrap
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.sheet import Drawing, Sheet
from hipscope.views.explorer.widgets.surface import Pane, Surface
from hipscope.views.explorer.widgets.table import Table
from hipscope.views.explorer.wording import HOW_TO_RECORD

T = TypeVar("T")
TURNING = (
    Binding("right,l", "turn(1)", "page", tooltip="The next page of this view; or its own key again"),
    Binding("left,h", "turn(-1)", show=False, tooltip="The previous page"),
)


class Empty(HipscopeError):
    """The view has nothing to show. The message says what would fill it."""


class Notice(Surface):
    DEFAULT_CSS = "Notice { layer: notice; }"
    text = ""

    def paint(self, width: int, height: int) -> list[Line]:
        margin = max((width - 72) // 2, 2)
        lines = wrap(self.text, width - margin, "dim", first=(" " * margin, ""))
        return [[]] * ((height - len(lines)) // 3) + lines


class View(Pane):
    """A view draws the session's state, and changes it only through the session. Hidden views do no work."""

    SCOPED_CSS = False
    DEFAULT_CSS = """
    View { layers: base notice; }
    .split > .main { height: 3fr; }
    .split > .beside { height: 2fr; }
    .-wide .split { layout: horizontal; }
    .-wide .split > .main { width: 3fr; height: 1fr; }
    .-wide .split > .beside { width: 2fr; height: 1fr; }
    """
    NAME: ClassVar[str]
    KEY: ClassVar[str]
    """Views that have the same are the pages of one tab."""
    TITLE: ClassVar[str]
    TAB: ClassVar[str] = ""
    """The title of its tab, if that has several pages."""
    SHORT: ClassVar[str]
    """The tab's title on a narrow screen."""
    HELP: ClassVar[str]
    ENTER: ClassVar[str] = "event"
    """What Enter opens, for the key bar."""
    FILTERED: ClassVar[bool] = False
    """Whether it shows only the events that pass the filter."""

    def __init__(self, session: Session) -> None:
        super().__init__(id=self.NAME)
        self.session = session
        self.notice = Notice()
        self.display = False

    @property
    def is_of_use(self) -> bool:
        """Otherwise it has no tab, and its key says what would fill it. It is asked at every key, so must be quick."""
        return True

    def body(self) -> Iterable[Widget]:
        """The view's widgets. The first that can have the focus gets it."""
        raise NotImplementedError

    def update(self) -> None:
        """Brings the widgets in line with the session. It may raise `Pending` or `Empty`."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield from self.body()
        yield self.notice

    def focus_first(self) -> None:
        first = next((widget for widget in self.walk_children(Widget) if widget.can_focus), None)
        self.screen.set_focus(first, scroll_visible=False)

    def sync(self, waiting: str, *, entering: bool) -> None:
        """While new content is pending the old stays, so that nothing flickers; but not from an earlier visit."""
        text = ""
        try:
            self.update()
        except Pending:
            text = waiting if self.notice.display or entering else ""
        except Exception as error:
            text = failure_text(error)
        if text != self.notice.text or self.notice.display != bool(text):
            self.notice.text, self.notice.display = text, bool(text)
            self.notice.redraw()

    def need(self, what: str, key: Hashable, compute: Callable[[], T]) -> T:
        return self.session.background.need(what, key, compute)

    def fill(
        self,
        sheet: Sheet,
        what: str,
        subject: Hashable,
        gather: Callable[[], Drawing],
        *more: Hashable,
        is_slow: bool = False,
    ) -> None:
        """Has a worker gather a side pane, whose lateness or failure leaves the rest of the view alone.

        Meanwhile the old drawing stays, unless the new one `is_slow`: it would pass for that.
        """
        try:
            sheet.draw(self.need(what, (self.session.snapshot, subject, *more), gather), subject)
        except Pending:
            if is_slow and sheet.subject != subject:
                sheet.draw(lambda page: page.text("Working…", "dim"), subject)
        except Exception as error:
            text = failure_text(error)
            sheet.draw(lambda page: page.text(text, "dim"), subject)

    def shown_events(self) -> FilteredEvents:
        shown = self.session.shown
        if len(shown):
            return shown
        if self.session.place.filter:
            raise Empty(f"No event matches {self.session.place.filter}\n\nEsc clears the filter, and f changes it.")
        if len(shown.events):
            raise Empty("There are only routine calls here. The . key shows them.")
        raise Empty(
            "Waiting for the first event…" if self.session.snapshot.run.growing else f"No events. {HOW_TO_RECORD}"
        )

    def enter_opens(self) -> str:
        """An event without a line in a log opens in the timeline instead."""
        snapshot, event = self.session.loaded, self.session.event
        return snapshot.source_view(event) if self.ENTER == "log" and snapshot else self.ENTER

    def action_turn(self, step: int) -> None:
        """To another of its pages."""

    def buffer_at_cursor(self) -> Link | None:
        focused = self.screen.focused
        return focused.link if isinstance(focused, Sheet) and focused.link and focused.link.buffer else None

    def copied_text(self) -> str | None:
        """What `y` copies, if not the selected event."""
        return None

    def find(self, text: str, *, backwards: bool) -> None:
        """Searches the focused table or page, or else the events."""
        focused = self.screen.focused
        if isinstance(focused, Table):
            frame, row = focused.frame, focused.cursor
            self.search(text, lambda: search.find_row(frame, text, row, backwards=backwards), focused.move_to)
        elif isinstance(focused, Sheet):
            if not focused.find(text, backwards=backwards):
                self.session.say(f"Not found: {text}")
        else:
            run, shown, after = self.session.snapshot.run, self.session.shown, self.session.place.event or 0
            terms = [filters.Term("", ":", (text,))]
            self.search(
                text,
                lambda: shown.next_match(filters.expression(run, terms), after, backwards=backwards),
                lambda event: self.session.go(event=event),
            )

    def search(self, text: str, look: Callable[[], int | None], arrive: Callable[[int], None]) -> None:
        self.session.background.once(
            "search", look, lambda found: self.session.say(f"Not found: {text}") if found is None else arrive(found)
        )
