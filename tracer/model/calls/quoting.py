"""Fills in the file, line and text of the evidence that rules cite."""

import re
from collections.abc import Sequence
from dataclasses import replace

from hipscope.tracer.base.colours import without_colours
from hipscope.tracer.base.findings import Evidence, Finding
from hipscope.tracer.model.calls.callers import caller_of
from hipscope.tracer.model.calls.lookup import Row, find_events
from hipscope.tracer.model.run import Run
from hipscope.tracer.tables.agent import RECORD_HEAD

_LONGEST_EVIDENCE = 2000


def with_sources(run: Run, findings: Sequence[Finding]) -> tuple[Finding, ...]:
    cited = {item.event for finding in findings for item in finding.evidence if item.event is not None}
    events = find_events(run, cited)
    return tuple(
        replace(
            finding, evidence=tuple(quoted(run, item, events.get(item.event or 0, {})) for item in finding.evidence)
        )
        for finding in findings
    )


def quoted_line(run: Run, source: int, line: int) -> str:
    """The head of a recorder's line would push what it says out of sight."""
    return _shortened(re.sub(RECORD_HEAD, "", without_colours(run.line(source, line))))


def quoted(run: Run, item: Evidence, event: Row) -> Evidence:
    source, line = (event.get("source"), event.get("line")) if item.source is None else (item.source, item.line)
    if source is None:
        return item
    text = item.text or (quoted_line(run, source, line) if line else _described(event))
    file, stack = run.sources[source].file, caller_of(run, event).stack
    return replace(item, source=source, line=line, file=file, text=_shortened(text), stack=stack)


def _described(event: Row) -> str:
    """Stands in for the line, in a source that has none."""
    if event.get("table") == "calls":
        return f"{event['name']} ( {event['args'] or ''} )"
    return str(event.get("kernel") or event.get("text") or event.get("table", ""))


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_EVIDENCE else text[:_LONGEST_EVIDENCE] + "…"
