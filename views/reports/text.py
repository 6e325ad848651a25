"""The report for people."""

import click

from hipscope.tracer.base.findings import Evidence, Finding, Report, Severity
from hipscope.tracer.model.objects import naming
from hipscope.views.reports import wording
from hipscope.views.terminal import styled, terminal_width, wrapped
from hipscope.views.text import clipped, printable

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}
_MOST_PROBLEMS = 20
_MOST_FRAMES = 6


def render(report: Report) -> str:
    width = terminal_width()
    blocks = [
        wrapped(report.about, width, indent=""),
        styled(wrapped(wording.where_to_look(report), width, indent=""), bold=True),
        *(_finding(report, finding, width) for finding in report.findings),
        _problems(report, width),
        _unchecked(report, width),
        styled(wrapped(wording.total(report), width, indent=""), bold=True),
    ]
    return "\n\n".join(filter(None, blocks))


def _finding(report: Report, finding: Finding, width: int) -> str:
    lines = [
        *_heading(report, finding, width),
        wrapped(finding.explanation, width),
        wrapped(finding.fix, width, heading="fix: ", fg="green", bold=True),
    ]
    for known in finding.references:
        lines.append(
            wrapped(f"{wording.reference_text(known)} {known.url}", width, heading="known defect: ", bold=True)
        )
    if finding.reproduce:  # never wrapped, so that it can be pasted
        lines.append(f"  {styled('run: ', bold=True)}{printable(finding.reproduce)}")
    if finding.evidence:
        lines += f"  {styled('evidence:', bold=True)}", *(evidence_lines(item, width) for item in finding.evidence)
    return "\n".join(filter(None, lines))


def _heading(report: Report, finding: Finding, width: int) -> list[str]:
    """What and where. The title stays on one line, for `grep error`."""
    label = styled(naming.label(finding), fg=_COLOURS[finding.severity], bold=True)
    lines = [f"{label}  {styled(printable(finding.title), bold=True)}"]
    lines += wrapped(wording.affected_processes(report, finding), width, heading="in ").splitlines()
    lines += wrapped(_subject(finding, width), width).splitlines()
    certainty = wording.confidence_and_count(finding)
    for index, line in enumerate(lines):  # flush right, on the first line with room
        if (room := width - len(click.unstyle(line))) >= len(certainty) + 2:
            lines[index] += certainty.rjust(room)
            return lines
    return [*lines, certainty.rjust(width)]


def _subject(finding: Finding, width: int) -> str:
    """With the line of the event that the finding is about, if that fits. The evidence has it in any case."""
    own = next((item for item in finding.evidence if item.event == finding.event and item.file), None)
    placed = f"{finding.subject}   {wording.file_and_line(own)}" if own and finding.subject else finding.subject
    return placed if len(placed) + 2 <= width else finding.subject


def evidence_lines(item: Evidence, width: int) -> str:
    heading = "  ".join(filter(None, [styled(printable(wording.file_and_line(item)), fg="blue"), printable(item.note)]))
    text = clipped(printable(wording.without_prefix(item)), width - 6)
    frames = (_frame(printable(frame), width - 8) for frame in item.stack[:_MOST_FRAMES])
    lines = [f"    {heading}", text and f"      {styled(text, dim=True)}", *(f"        {frame}" for frame in frames)]
    return "\n".join(filter(None, lines))


def _frame(text: str, width: int) -> str:
    """A path loses its start, and not its line's number."""
    return clipped(text[::-1], width)[::-1] if text.startswith("/") else clipped(text, width)


def _problems(report: Report, width: int) -> str:
    shown = list(report.problems[:_MOST_PROBLEMS])
    if more := len(report.problems) - len(shown):
        shown.append(f"{more:,} more problems, which --format json lists.")
    return "\n".join(wrapped(problem, width, "", "input: ", fg="yellow") for problem in shown)


def _unchecked(report: Report, width: int) -> str:
    return "\n".join(
        f"{wrapped(', '.join(rules), width, '', f'{heading}: ', bold=True)}\n{wrapped(reason, width)}"
        for heading, rules, reason in wording.unchecked(report)
    )
