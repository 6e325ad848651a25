"""The status line: what is selected or going on, and the state of the run."""

from collections import Counter
from contextlib import suppress

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.findings import Severity
from hipscope.tracer.job.names import spell_processes
from hipscope.tracer.model.objects.naming import counted
from hipscope.views.explorer.background import Pending
from hipscope.views.explorer.ink import Line, Span, bar, clip, joined
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.wording import SIGNS

_MOST_FILTER_CELLS = 40


def progress_text(stage: str, share: float | None) -> str:
    return f"{stage}…" if share is None else f"{stage} ▕{bar(share, 20)}▏ {share:.0%}"


def left(session: Session) -> Line:
    if session.message:
        return [(f" {session.message}", "bold")]
    place, snapshot, event = session.place, session.loaded, session.event
    parts: list[Span] = [
        (f"filter {clip(place.filter, _MOST_FILTER_CELLS, middle=True)}" if place.filter else "", "key")
    ]
    if snapshot:
        with suppress(Pending, HipscopeError):
            shown, total = len(session.shown), counted(len(snapshot.events), "event")
            total += " so far" * snapshot.is_start
            is_plain = not place.filter and place.process is None
            parts.append((total if shown == len(snapshot.events) else f"{shown:,} of {total}", ""))
            parts.append(("(. shows routine)" if is_plain and shown < len(snapshot.events) else "", "dim"))
        parts.append((snapshot.file_and_line(*(place.line or (event.source, event.line))) if event else "", "dim"))
    return [(" ", ""), *joined(parts, "  ")]


def right(session: Session, activity: str, *, following: bool) -> Line:
    snapshot, process = session.loaded, session.place.process
    parts: list[Span] = [(activity, "warning"), ("● following" if following else "", "good")]
    if snapshot and snapshot.is_job:
        everyone = f"{len(snapshot.everyone)} processes"
        if snapshot.report and snapshot.elsewhere and process is None:
            everyone = f"{spell_processes(snapshot.processes, snapshot.report.processes)} open, of {everyone}"
        parts.append((everyone, "") if process is None else (f"{snapshot.process_name(process)} of {everyone}", "key"))
    if snapshot:
        found = Counter(finding.severity for finding in snapshot.findings)
        parts += ((f"{SIGNS[level]} {counted(found[level], level)}", level.value) for level in Severity if found[level])
    return [(" ", ""), *joined(parts, "  "), (" ", "")]
