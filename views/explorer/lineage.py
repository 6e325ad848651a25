"""Goes from a buffer or an argument to its last writer or its next reader."""

from functools import partial

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.browse.lineage import Lead, lead_of_buffer, leads
from hipscope.views.explorer.controls import Controls
from hipscope.views.explorer.ink import Line, pad
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.dialogs import Menu
from hipscope.views.explorer.wording import stream_of


def follow_bytes(screen: Controls, *, forward: bool) -> None:
    """From the buffer or the argument under the cursor, or else from whichever pointer of the event is chosen."""
    session, event, link = screen.session, screen.session.selected_event(), screen.view.buffer_at_cursor()
    run, process = session.snapshot.run, session.process

    def look() -> list[Lead]:
        found = (
            leads(run, event, forward=forward, pointer=link.pointer if link else None) if not link or link.event else []
        )
        found = [lead for lead in found if not link or lead.buffer == link.buffer]
        if link and link.buffer and not found:
            return [lead_of_buffer(run, process, link.buffer, event.id, forward=forward)]
        return found

    def arrive(found: list[Lead]) -> None:
        if not found:
            raise HipscopeError("This event is given no buffer that the input shows.")
        if len(found) == 1:
            _go(session, found[0], forward)
        else:
            choices = [(_line(session, lead, forward), partial(_go, session, lead, forward)) for lead in found]
            screen.app.push_screen(Menu("Next reader of" if forward else "Last writer of", choices))

    session.background.once("the bytes’ history", look, arrive)


def _nobody(forward: bool) -> str:
    return "nothing reads those bytes later" if forward else "nothing wrote those bytes before"


def _line(session: Session, lead: Lead, forward: bool) -> Line:
    snapshot, start = session.snapshot, [(pad(lead.name, 14), "bold"), (pad(f" buf {lead.buffer}", 10), "")]
    if (other := snapshot.events.get(lead.event)) is None:
        return [*start, (_nobody(forward), "dim")]
    where = f"  {stream_of(snapshot, other)}  {snapshot.file_and_line(other.source, other.line)}"
    return [
        *start,
        ("" if lead.is_sure else "maybe ", "warning"),
        (snapshot.events.label(other), "link"),
        (where, "dim"),
    ]


def _go(session: Session, lead: Lead, forward: bool) -> None:
    if lead.event is None:
        session.say(f"Of buf {lead.buffer}, {_nobody(forward)} in what the input shows.")
        return
    view = session.place.view if session.place.view in ("picture", "timeline", "memory") else "events"
    session.follow(Link(view, lead.event, buffer=lead.buffer))
    role = "next reader" if forward else "last writer"
    given = f", given as {lead.name}" if lead.name else ""
    session.say(f"{'The' if lead.is_sure else 'Maybe the'} {role} of buf {lead.buffer}{given}. [ goes back.")
