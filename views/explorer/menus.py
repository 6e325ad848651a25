"""The choices that menus offer."""

from functools import partial
from pathlib import PurePosixPath

from hipscope.tracer.browse.calls import arguments
from hipscope.tracer.browse.events import Event, EventKind
from hipscope.tracer.browse.filters import exact_term
from hipscope.tracer.model.objects import naming
from hipscope.views.explorer.ink import Line, pad
from hipscope.views.explorer.pictures.event import thread_name
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.dialogs import Choice
from hipscope.views.explorer.wording import sign, stream_of, title


def uses(session: Session, event: Event) -> list[Choice]:
    """Filters for the other uses of what an event uses."""
    snapshot, label = session.snapshot, session.snapshot.events.label(event)
    field = "kernel" if event.kind in (EventKind.KERNEL, EventKind.NODE) else "name"
    terms = {exact_term(field, label): label}
    if event.stream is not None:
        terms[f"stream:{event.stream}"] = stream_of(snapshot, event)
    if site := (snapshot.events.get(event.call) or event).site:
        terms[exact_term("site", site)] = PurePosixPath(site).name
    if event.graph is not None:
        terms[f"graph:{event.graph}"] = f"graph {event.graph}"
    if handle := (snapshot.events.library_call(event) or event).handle:
        terms[f"handle:{handle}"] = f"handle {handle}"
    for argument in arguments(snapshot.run, event):
        given_as = f" ({argument.name})" if argument.name else ""
        if pointee := argument.pointee:
            terms.setdefault(f"buffer:{pointee.buffer}", f"buf {pointee.buffer}{given_as}")
            if pointee.handle:
                terms[f"handle:{pointee.handle}"] = f"handle {pointee.handle}"
        if argument.address and (not pointee or pointee.offset):
            terms.setdefault(f"pointer:{naming.address(argument.address)}", f"{pointee or 'pointer'}{given_as}")
    if event.thread is not None:
        terms[f"thread:{thread_name(event.thread)}"] = "this thread"
    within = f" process:{event.process}" if snapshot.is_job and session.place.process is None else ""
    return [
        (
            [(pad(text, 36, middle=True), ""), (f"  {term}{within}", "dim")],
            partial(session.follow, Link("events", event.id, filter=term + within)),
        )
        for term, text in terms.items()
    ]


def bookmarks(session: Session) -> list[Choice]:
    snapshot = session.snapshot
    view = session.place.view if session.place.view in ("timeline", "log", "picture") else "events"
    return [
        (
            [
                (pad(snapshot.file_and_line(event.source, event.line), 24, middle=True), "dim"),
                *title(snapshot, event, 70),
            ],
            partial(session.follow, Link(view, event.id)),
        )
        for event in filter(None, map(snapshot.events.get, sorted(session.bookmarks)))
    ]


def processes(session: Session) -> list[Choice]:
    choices: list[Choice] = [([("all processes", "")], partial(session.show_process, None))]
    for number in session.snapshot.everyone:
        line: Line = [(pad(session.snapshot.process_name(number), 16), "")]
        if own := [finding for finding in session.snapshot.findings if number in finding.processes]:
            line += [sign(own[0]), (f" {', '.join(dict.fromkeys(finding.rule for finding in own))}", "dim")]
        choices.append((line, partial(session.show_process, number)))
    if session.snapshot.elsewhere:
        choices.append(([("load them all at once", "")], partial(session.open_files, ())))
    return choices
