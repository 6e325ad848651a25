"""How events and findings are written in a row."""

import re
from pathlib import PurePosixPath

from hipscope.tracer.base.colours import without_colours
from hipscope.tracer.base.findings import Finding, Severity
from hipscope.tracer.browse.events import Event, EventKind
from hipscope.tracer.browse.gists import Gists
from hipscope.tracer.model.objects import naming
from hipscope.tracer.rocm.calls import ACTIONS, Action
from hipscope.tracer.rocm.kernel_names import RUNTIME_KERNEL
from hipscope.tracer.rocm.log_prefix import find_prefix
from hipscope.views.explorer.ink import Line, Span, clip
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.snapshot import Snapshot

HOW_TO_RECORD = "Record the program with `hipscope record -- ./app`, or run it with AMD_LOG_LEVEL=5."
SIGNS = {Severity.ERROR: "✖", Severity.WARNING: "▲", Severity.NOTE: "•"}
_KINDS: dict[str, Span] = {
    EventKind.KERNEL: ("▸ ", "kernel"),
    EventKind.COPY: ("» ", "copy"),
    EventKind.NODE: ("◇ ", "kernel"),
    EventKind.MARKER: ("§ ", "marker"),
    EventKind.MESSAGE: ("│ ", "dim"),
}
_LONGEST_LINE = 20_000


def sign(finding: Finding) -> Span:
    return SIGNS[finding.severity], finding.severity.value


def cited(snapshot: Snapshot, event: int) -> Span:
    if (finding := snapshot.finding_by_event.get(event)) is None:
        return " ", ""
    return sign(finding) if event in snapshot.events_at_fault else ("◦", finding.severity.value)


def flags(session: Session, event: Event) -> Line:
    """Two cells: what is wrong with it, and what the user has put on it."""
    mark = cited(session.snapshot, event.id)
    if event.failed and event.id not in session.snapshot.finding_by_event:
        mark = "!", "warning"
    if event.id in session.marks:
        return [mark, ("AB"[session.marks.index(event.id)], "key")]
    return [mark, ("*" if event.id in session.bookmarks else " ", "key")]


def stream_name(snapshot: Snapshot, process: int, stream: int | None, *, brief: bool = False) -> str:
    """As findings name it. A `brief` name fits a lane's label."""
    if stream is None:
        return ""
    if brief:
        return naming.stream_label(snapshot.run, process, stream)
    return naming.stream(snapshot.run, process, stream, with_article=False)


def stream_of(snapshot: Snapshot, event: Event, *, brief: bool = False) -> str:
    return stream_name(snapshot, event.process, event.stream, brief=brief)


def title(snapshot: Snapshot, event: Event, width: int) -> Line:
    """The event's kind and name. The name of a message is its text."""
    glyph, role = _KINDS.get(event.kind, ("  ", ""))
    is_launching = ACTIONS.get(event.name) is Action.LAUNCH and not event.failed
    if event.routine or is_launching or event.name.startswith(RUNTIME_KERNEL):  # the row beside it says more
        role = "dim"
    if event.id in snapshot.events_at_fault and (finding := snapshot.finding_by_event.get(event.id)):
        role = f"{finding.severity} bold"
    if event.kind == EventKind.MESSAGE:
        return [(glyph, role), (clip(event.text or "", width - 2), role)]
    return [(glyph, role), (clip(snapshot.events.label(event), width - 2, middle=event.launch is not None), role)]


def particulars(event: Event, gists: Gists | None = None) -> Line:
    """What follows the name, the most telling first."""
    line: Line = [(f"{event.status}  ", "error")] if event.failed else []
    if event.kind == EventKind.MESSAGE:
        return line
    gist = (gists.of(event), "") if gists else (event.text or "", "dim")
    line += [(f"{operator}  ", "marker")] if gists and (operator := gists.operator(event)) else []
    if event.kind in (EventKind.KERNEL, EventKind.NODE):
        shape = [
            (naming.dim3(event.groups), "dim"),
            (f" of {naming.dim3(event.block)}" if event.block_x else "", "faint"),
        ]
        line += [(f"graph {event.graph}  " if event.graph else "", "dim"), gist, ("  " * bool(gist[0]), "")]
        return line + shape if event.groups_x is not None else line
    if event.size_bytes is not None:
        line.append((naming.size(event.size_bytes) + (" " if gist[0].startswith("→") else "  "), ""))
    site = PurePosixPath(event.site).name if gists and event.site and "+0x" not in event.site else ""
    return [*line, gist, (f"{'  ' * bool(gist[0])}{site}", "faint")]


def log_text(line: str, *, prefix: bool = False) -> str:
    """The runtime's prefix would fill a narrow screen."""
    text = without_colours(line[:_LONGEST_LINE])
    found = None if prefix else find_prefix(text)
    return text[: found.start] + text[found.end :] if found else text


def highlighted(line: Line, wanted: str) -> Line:
    if not wanted:
        return line
    pattern = re.compile(f"({re.escape(wanted)})", re.IGNORECASE)
    return [
        (piece, f"{role} match" if index % 2 else role)
        for text, role in line
        for index, piece in enumerate(pattern.split(text))
    ]
