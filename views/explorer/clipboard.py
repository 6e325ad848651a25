"""What the copying keys put on the clipboard."""

import shlex

from hipscope.tracer.browse.events import Event
from hipscope.views.explorer.controls import Controls
from hipscope.views.explorer.pictures.finding import as_text
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.wording import log_text
from hipscope.views.text import printable


def copy_selection(screen: Controls) -> None:
    session, snapshot = screen.session, screen.session.snapshot
    finding = session.current_finding
    if text := screen.view.copied_text():
        _copy(screen, text, "Copied")
    elif finding and (not screen.view.FILTERED or session.place.event in snapshot.finding_by_event):
        _copy(screen, as_text(snapshot, finding), "Copied the finding")
    else:
        _copy(screen, _event_text(snapshot, session.selected_event()), "Copied the event")


def copy_command(screen: Controls) -> None:
    finding = screen.session.current_finding
    again = shlex.join(["hipscope", "check", *screen.loader.names])
    command = finding.reproduce if finding and finding.reproduce else again
    _copy(screen, command, f"Copied: {command}")


def _event_text(snapshot: Snapshot, event: Event) -> str:
    line = log_text(snapshot.run.line(event.source, event.line)) if event.line else ""
    described = f"{event.name} {event.text or ''}"
    return f"{snapshot.file_and_line(event.source, event.line)}  {line or described}"


def _copy(screen: Controls, text: str, message: str) -> None:
    """OSC 52 reaches the clipboard of the machine that the user sits at. It gets no answer, so it may fail unseen."""
    screen.app.copy_to_clipboard(printable(text, keep_newlines=True))
    screen.session.say(message)
