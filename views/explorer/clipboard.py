"""What the copying keys put on the clipboard."""

import shlex
from typing import TYPE_CHECKING

from tracer.browse.events import Event
from views.explorer.pictures.finding import as_text
from views.explorer.snapshot import Snapshot
from views.explorer.wording import log_text
from views.text import printable

if TYPE_CHECKING:
    from views.explorer.screen import MainScreen


def copy_selection(screen: "MainScreen") -> None:
    session, snapshot = screen.session, screen.session.snapshot
    finding = session.finding_at_hand
    if text := screen.view.copied_text():
        _copy(screen, text, "Copied")
    elif finding and (not screen.view.FILTERED or session.place.event in snapshot.flagged):
        _copy(screen, as_text(snapshot, finding), "Copied the finding")
    else:
        _copy(screen, _event_text(snapshot, session.selected_event()), "Copied the event")


def copy_command(screen: "MainScreen") -> None:
    finding = screen.session.finding_at_hand
    again = shlex.join(["hipscope", "check", *screen.loader.names])
    command = finding.reproduce if finding and finding.reproduce else again
    _copy(screen, command, f"Copied: {command}")


def _event_text(snapshot: Snapshot, event: Event) -> str:
    line = log_text(snapshot.run.line(event.source, event.line)) if event.line else ""
    described = f"{event.name} {event.text or ''}"
    return f"{snapshot.place(event.source, event.line)}  {line or described}"


def _copy(screen: "MainScreen", text: str, message: str) -> None:
    """OSC 52 reaches the clipboard of the machine that the user sits at. It gets no answer, so it may fail unseen."""
    screen.app.copy_to_clipboard(printable(text, keep_newlines=True))
    screen.session.say(message)
