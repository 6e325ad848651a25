"""A finding's argument: what was seen, the fix and the evidence."""

from collections import defaultdict

from hipscope.tracer.base.findings import Evidence, Finding, Report, Status
from hipscope.tracer.model.objects import naming
from hipscope.views.explorer.ink import clip, joined
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.widgets.sheet import Drawing, Page
from hipscope.views.explorer.wording import log_text
from hipscope.views.reports.wording import affected_processes, reference_text, where_to_look

_ORDER = (Status.SKIPPED, Status.PARTIAL, Status.RAN)


def explanation(snapshot: Snapshot, report: Report, finding: Finding) -> Drawing:
    def draw(page: Page) -> None:
        if page.height > 30 or len(finding.rule + finding.title) + 10 > page.width:  # else the list shows all of it
            page.text(finding.title, "bold")
        facts = [(naming.label(finding), finding.severity.value), (finding.confidence.value, "")]
        facts += [
            (f"{finding.count:,} times" if finding.count > 1 else "", ""),
            (affected_processes(report, finding), ""),
        ]
        page.add(*joined(facts))
        if finding.subject:
            page.text(clip(finding.subject, 2 * page.width - 20, middle=True), "dim")
        if report.suspect and report.suspect.process in finding.processes:
            page.text(where_to_look(report), "warning")
        page.gap()
        page.text(finding.explanation)
        page.gap()
        page.text(finding.fix, first=("Fix  ", "good bold"))
        if finding.reproduce:
            page.text(finding.reproduce, "link", first=("Run  ", "heading"))
        for known in finding.references:
            page.gap()
            page.text(f"{reference_text(known)} {known.url}", "dim", first=("Known defect  ", "heading"))
        _evidence(page, snapshot, finding)

    return draw


def _evidence(page: Page, snapshot: Snapshot, finding: Finding) -> None:
    if finding.evidence:
        page.heading("Evidence")
    for item in finding.evidence:
        line = (item.source, item.line) if item.source is not None and item.line else None
        link = Link("log" if line else "events", item.event, line)
        page.add((_place(snapshot, item), "link"), (f"  {item.note}", ""), link=link)
        page.add((f"  {log_text(item.text)}", "dim"))


def _place(snapshot: Snapshot, item: Evidence) -> str:
    """The file of a rank that is not loaded is no source."""
    return snapshot.file_and_line(item.source, item.line) or ":".join(map(str, filter(None, (item.file, item.line))))


def coverage(snapshot: Snapshot, report: Report) -> Drawing:
    """What was checked, what could not be, and what was read."""
    rules: dict[tuple[Status, str], list[str]] = defaultdict(list)
    for check in sorted(report.checks, key=lambda check: _ORDER.index(check.status)):
        rules[check.status, check.reason].append(check.rule)
    headings = {Status.RAN: "Checked in full", Status.PARTIAL: "Partly checked", Status.SKIPPED: "Not checked"}

    def draw(page: Page) -> None:
        if report.suspect:
            page.text(where_to_look(report), "warning")
        for problem in report.problems:
            page.text(problem, "warning")
        for (status, reason), names in rules.items():
            page.gap()
            heading = "Nothing to check" if status is Status.RAN and reason else headings[status]
            page.text(", ".join(names), first=(f"{heading}: ", "good" if status is Status.RAN else "warning"))
            if reason:
                page.text(reason, "dim", first=("  ", ""))
        page.heading("Input")
        if snapshot.run.about:
            page.text(snapshot.run.about)
        for number, source in enumerate(snapshot.run.sources):
            lines = f"{source.lines.count:,} lines" if source.lines else ""
            unknown = f"{source.unknown:,} not understood" if source.unknown else ""
            facts = [
                (snapshot.file_and_line(number, None), "link"),
                (source.format, "dim"),
                (lines, "dim"),
                (unknown, "dim"),
            ]
            page.add(*joined(facts), link=Link("log", line=(number, 1)) if source.lines else None)

    return draw


def as_text(snapshot: Snapshot, finding: Finding) -> str:
    """For a bug report or a chat."""
    lines = [f"{naming.label(finding)} {finding.title} ({finding.confidence})", finding.subject]
    lines += [finding.explanation, f"fix: {finding.fix}", f"run: {finding.reproduce}" if finding.reproduce else ""]
    lines += (f"known defect: {known.title}. {known.url}" for known in finding.references)
    for item in finding.evidence:
        lines += [f"{_place(snapshot, item)}  {item.note}", f"  {log_text(item.text)}"]
    return "\n".join(filter(None, lines))
