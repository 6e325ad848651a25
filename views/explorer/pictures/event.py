"""Everything about one event: its facts, decoded arguments and lines in the log."""

from dataclasses import replace
from pathlib import PurePosixPath

from hipscope.tracer.browse.arguments import Argument
from hipscope.tracer.browse.calls import arguments
from hipscope.tracer.browse.events import Event
from hipscope.tracer.model.calls.callers import caller_of
from hipscope.tracer.model.objects import naming
from hipscope.views.explorer.ink import Line, Span, clip, joined, pad
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.widgets.sheet import Drawing, Page
from hipscope.views.explorer.wording import cited, log_text, sign, stream_of

_LONGEST_TEXT = 6000
_LINES_AROUND = 3
_MOST_ON_A_ROW = 4


def detail(snapshot: Snapshot, event: Event) -> Drawing:
    decoded = arguments(snapshot.run, event)
    lines = log_lines(snapshot, event.source, event.line, _LINES_AROUND, _LINES_AROUND)
    finding, label = snapshot.finding_by_event.get(event.id), snapshot.events.label(event)
    launched = snapshot.events.launched_by(event)
    caller = snapshot.events.get(event.call) if event.call != event.id else None
    python = caller_of(snapshot.run, (caller or event)._asdict() | {"operator": event.operator})
    library = snapshot.events.library_call(event)

    def draw(page: Page) -> None:
        page.text(label[:_LONGEST_TEXT], "bold")
        page.flow([fact] for fact in _facts(snapshot, event))
        if finding:
            glyph, role = cited(snapshot, event.id)
            page.text(finding.title, role, first=(f"{glyph} ", role))
        if operator := python.operator and python.stack[0]:
            page.text(operator + (f" for {python.backward}" if python.backward else ""), first=("operator ", "dim"))
        if event.site:
            page.add(("called at ", "dim"), (event.site, ""))
        for verb, call in (("issued by ", caller), ("inside ", library)):
            if call:
                more = (f" on handle {call.handle}" if call.handle else "") + (
                    f" at {PurePosixPath(call.site).name}" if call.site else ""
                )
                page.add((verb, "dim"), (call.name, "link"), (more, ""), link=Link("events", call.id))
        for work in launched:
            page.add(("launches ", "dim"), (snapshot.events.label(work), "link"), link=Link("events", work.id))
        if event.text and (not decoded or event.launch):
            page.text(event.text[:_LONGEST_TEXT])
        if decoded:
            page.heading("Arguments", gap=page.height > 12)
            _arguments(page, event, decoded)
        if label != event.name:
            page.heading("Full name")
            page.text(event.name[:_LONGEST_TEXT], "dim")
        lines(page)

    return draw


def title_line(snapshot: Snapshot, event: Event, width: int) -> Line:
    place = f"  {stream_of(snapshot, event)}  {snapshot.file_and_line(event.source, event.line)}"
    return [(clip(snapshot.events.label(event), width - len(place), middle=True), "link bold"), (place, "dim")]


def _facts(snapshot: Snapshot, event: Event) -> list[Span]:
    facts = [(event.status or "", "error" if event.failed else "good"), (stream_of(snapshot, event), "")]
    if event.groups_x is not None:
        facts.append((f"{naming.dim3(event.groups)} workgroups of {naming.dim3(event.block)}", ""))
    if event.size_bytes is not None:
        facts.append((naming.size(event.size_bytes), ""))
    if event.duration_ns is not None:
        facts.append((f"{naming.duration(event.duration_ns)} on the {'host' if event.gpu_ns is None else 'GPU'}", ""))
    if (time_ns := event.gpu_ns or event.host_ns) is not None:
        facts.append((f"at {(time_ns - snapshot.events.first_ns) / 1e9:.6f} s", "dim"))
    facts.append((f"handle {event.handle}" if event.handle else "", ""))
    facts.append((f"graph {event.graph}" if event.graph else "", ""))
    facts.append((snapshot.process_name(event.process) if snapshot.is_job else "", ""))
    facts.append((f"thread {thread_name(event.thread)}" if event.thread is not None else "", "dim"))
    return [*facts, (f"event {event.id}", "dim")]


def thread_name(thread: int) -> str:
    """Logs give a thread's address, and profilers its id."""
    return str(thread) if 0 <= thread < 1 << 32 else naming.address(thread)


def _arguments(page: Page, event: Event, decoded: list[Argument]) -> None:
    rows = [
        (f"{'  ' * (one is not argument)}{one.name}", one)
        for argument in map(_folded, decoded)
        for one in (argument, *argument.members)
    ]
    name_width = min(max(len(name) for name, _ in rows), 22)
    for text, argument in rows:
        name = (pad(text, name_width) + ("  " if name_width else ""), "dim")
        if pointee := argument.pointee:
            size = f"of {naming.size(pointee.size_bytes)}" if pointee.size_bytes else ""
            facts = [
                (str(pointee), "link"),
                ("freed" if pointee.freed else "", "error"),
                (pointee.tensor, ""),
                (size, "dim"),
            ]
            facts += [(f"handle {pointee.handle}" if pointee.handle else "", ""), (argument.type, "dim")]
            link = Link("memory", event.id, buffer=pointee.buffer, pointer=argument.address)
            page.add(name, *joined([*facts, (argument.value, "faint")], "  "), link=link)
        else:
            value = f"{argument.value} ({argument.other_form})" if argument.other_form else argument.value
            page.add(name, *joined([("" if argument.members else value, ""), (clip(argument.type, 200), "dim")], "  "))


def _folded(argument: Argument) -> Argument:
    """A few numbers, as in a `dim3`, go on one row."""
    members = argument.members
    if not 0 < len(members) <= _MOST_ON_A_ROW or any(one.address is not None or len(one.name) > 3 for one in members):
        return argument
    return replace(argument, value=", ".join(f"{one.name} {one.value}" for one in members), members=())


def log_lines(snapshot: Snapshot, source: int, line: int | None, before: int, after: int) -> Drawing:
    store = snapshot.run.sources[source].lines
    if store is None or line is None:
        return lambda _page: None
    first = max(line - before, 1)
    texts = [log_text(text) for text in store.lines(first, line + after + 1 - first)]

    def draw(page: Page) -> None:
        page.heading(snapshot.file_and_line(source, line))
        digits = len(str(first + len(texts)))
        skipped = max(line - first - page.height * 2 // 3, 0)  # or the line itself would be below a low pane
        for number, text in enumerate(texts[skipped:], first + skipped):
            quoting = snapshot.finding_by_line.get((source, number))
            mark = sign(quoting[0]) if quoting else (">" if number == line else " ", "key")
            link = Link("log", line=(source, number)) if number == line else None
            page.add(mark, (f" {number:>{digits}}  ", "dim"), (text, "bold" if link else "dim"), link=link)
        if first + len(texts) > store.count:
            page.add((f"  {'':>{digits}}  The file ends here.", "faint"))

    return draw
