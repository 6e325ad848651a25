"""Puts the views and bars together, and redraws them when the session changes."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.screen import Screen

from hipscope.tracer.loading import StrPath
from hipscope.views.explorer import status
from hipscope.views.explorer.background import Background, Cancelled, Pending, failure_text
from hipscope.views.explorer.chrome import Bar, KeyBar, Prompt, Tabs
from hipscope.views.explorer.commands import COMMANDS
from hipscope.views.explorer.help import keys_of
from hipscope.views.explorer.loader import Loader
from hipscope.views.explorer.panels.listing import VIEWS
from hipscope.views.explorer.panels.view import View
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.snapshot import Snapshot

_WIDE_COLUMNS = 140
_QUIET_SECONDS = 0.2


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""
    BLANK = True
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(key, f"tab({key!r})") for key in dict.fromkeys(view.KEY for view in VIEWS)),
        *(Binding(command.keys, f"command({index})") for index, command in enumerate(COMMANDS)),
    ]

    class Callback(Message):
        """Carries work from another thread to this one."""

        def __init__(self, callback: Callable[[], None]) -> None:
            super().__init__()
            self.callback = callback

    def __init__(self, loader: Loader, compare: Sequence[StrPath]) -> None:
        super().__init__()
        self.loader = loader
        self.session: Session = Session(Background(self._later), self.sync, loader.open_files, compare)
        self.views = {view.NAME: view(self.session) for view in VIEWS}
        self.tabs = Tabs(list(self.views.values()), self.action_view)
        self.status_bar, self.key_bar = Bar(), KeyBar()
        self.prompt = Prompt(self._prompt_closed, self.session.say)
        self._active: View | None = None
        self._loading = "Reading…"
        self._failure = ""
        self._idle_at = time.monotonic()

    @property
    def view(self) -> View:
        return self.views[self.session.place.view]

    def compose(self) -> ComposeResult:
        yield from (self.tabs, *self.views.values(), self.status_bar, self.prompt, self.key_bar)

    def on_mount(self) -> None:
        self.on_resize()
        self.set_interval(_QUIET_SECONDS, self._show_status)
        self.call_after_refresh(self.loader.start, self)

    def on_resize(self) -> None:
        self.set_class(self.app.size.width >= _WIDE_COLUMNS, "-wide")
        self.sync()

    def sync(self) -> None:
        view = self.view
        if entering := view is not self._active:
            if self._active:
                self._active.display = False
            self._active, view.display = view, True
            if not self.prompt.display:
                view.focus_first()
        self.tabs.show(view)
        meanwhile = "\n\nThe other views can be used meanwhile." if self.session.loaded is not None else ""
        view.sync(self._failure or (self._loading or "Working…") + meanwhile, entering=entering)
        if self.key_bar.display == self.prompt.display:  # the two share a line
            self.key_bar.display = not self.prompt.display
        self.key_bar.show(keys_of(view))
        self._show_status()

    def _show_status(self) -> None:
        """Work is mentioned once it has taken long enough to notice."""
        running, now = self.session.background.running, time.monotonic()
        if not running:
            self._idle_at = now
        activity = f"Working on {running[0]}…" if running and now - self._idle_at > _QUIET_SECONDS else ""
        if not (self.loader.following and self.session.loaded):
            activity = self._loading or activity
        right = status.right(self.session, activity and f"{activity} Esc cancels", following=self.loader.following)
        self.status_bar.show(status.left(self.session), right, is_message=bool(self.session.message))

    def _prompt_closed(self) -> None:
        if self.focused is None or self.view not in self.focused.ancestors:  # the view has changed meanwhile
            self.view.focus_first()
        self.sync()

    def on_descendant_focus(self) -> None:
        self.key_bar.show(keys_of(self.view))

    def action_tab(self, key: str) -> None:
        if key == self.view.KEY:
            self.view.action_turn(1)
        else:
            self.action_view(next(view.NAME for view in VIEWS if key == view.KEY))

    def action_view(self, name: str) -> None:
        self.session.go(view=name)

    def action_command(self, index: int) -> None:
        with self.reporting_failure():
            COMMANDS[index].run(self)
        self.sync()

    @contextmanager
    def reporting_failure(self) -> Iterator[None]:
        """In the status line, so that the session goes on."""
        try:
            yield
        except Pending:
            self.session.say("Still working. Try again in a moment.")
        except Exception as error:
            self.session.say(failure_text(error))

    def _later(self, callback: Callable[[], None]) -> None:
        try:
            self.post_message(self.Callback(callback))
        except RuntimeError:  # the event loop has closed
            self.loader.stop()

    def on_main_screen_callback(self, message: Callback) -> None:
        with self.reporting_failure():
            message.callback()
        self.sync()

    def progress(self, stage: str, share: float | None) -> None:
        self._later(lambda: setattr(self, "_loading", stage and status.progress_text(stage, share)))

    def loaded(self, snapshot: Snapshot) -> None:
        self._failure = ""
        self._later(lambda: self.session.take(snapshot))

    def failed(self, error: Exception) -> None:
        def report() -> None:
            has_events = self.session.loaded is not None and len(self.session.loaded.events) > 0
            if not has_events and not self.loader.following and not isinstance(error, Cancelled):
                self.app.exit(error)
            else:
                self._failure = self.session.message = failure_text(error)

        self._later(report)
