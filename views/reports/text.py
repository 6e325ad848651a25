"""The report for people. Its colours are dropped when the output is no terminal."""

import os
import shutil
import textwrap
from collections import Counter, defaultdict
from typing import Any

import click

from tracer.findings import Check, Evidence, Finding, Report, Severity, Status
from tracer.model.processes import processes
from tracer.naming import counted
from tracer.run import Run
from views.text import printable

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}
_WIDEST = 120


def render(run: Run, report: Report) -> str:
    width = min(shutil.get_terminal_size((_WIDEST, 24)).columns, _WIDEST)
    blocks = [_wrapped(run.about, width, indent="")] if run.about else []
    blocks += [_finding(run, finding, width) for finding in report.findings]
    blocks += filter(None, [_damage(run, width), _unchecked(report.checks, width), _total(report)])
    return "\n\n".join(blocks)


def _styled(text: str, **style: Any) -> str:
    return text if os.environ.get("NO_COLOR") else click.style(text, **style)


def _wrapped(text: str, width: int, indent: str = "  ") -> str:
    lines = printable(text, keep_newlines=True).splitlines()
    wrapper = textwrap.TextWrapper(width, indent, indent, break_long_words=False, break_on_hyphens=False)
    return "\n".join(wrapper.fill(line) for line in lines)


def _finding(run: Run, finding: Finding, width: int) -> str:
    label = _styled(f"{finding.severity}[{finding.rule}]", fg=_COLOURS[finding.severity], bold=True)
    facts = [finding.confidence.value, *([f"{finding.count:,} times"] if finding.count > 1 else [])]
    if len(processes(run)) > 1:
        facts += (processes(run)[number].name for number in finding.processes)
    lines = [f"{label}  {_styled(printable(finding.title), bold=True)}  ({', '.join(facts)})"]
    lines += (_wrapped(text, width) for text in (finding.subject, finding.explanation, f"fix: {finding.fix}") if text)
    for known in finding.references:
        lines.append(
            _wrapped(
                f"known defect: {known.title}. Affected: {known.affected}. Fixed: {known.fixed}. {known.url}", width
            )
        )
    if finding.reproduce:
        lines.append(f"  run: {printable(finding.reproduce)}")
    lines += (_evidence(item, width) for item in finding.evidence)
    return "\n".join(lines)


def _evidence(item: Evidence, width: int) -> str:
    place = item.file if item.line is None else f"{item.file}:{item.line}"
    text = printable(item.text)
    if " us: " in text:  # the runtime's prefix would fill the line
        text = text.split(" us: ", 1)[1].strip()
        text = text.split("]", 1)[-1].strip() if "tid:" in text[:24] else text
    if len(text) > width - 6:
        text = text[: max(width - 7, 20)] + "…"
    return f"    {_styled(printable(place), fg='blue')}  {printable(item.note)}\n      {_styled(text, dim=True)}"


def _damage(run: Run, width: int) -> str:
    notes = (f"{source.file}: {sentence}" for source in run.sources for sentence in source.damage)
    return _wrapped("\n".join(notes), width, indent="")


def _unchecked(checks: tuple[Check, ...], width: int) -> str:
    rules: dict[tuple[Status, str], list[str]] = defaultdict(list)
    for check in checks:
        if check.status is not Status.RAN:
            rules[check.status, check.reason].append(check.rule)
    blocks = []
    for (status, reason), names in rules.items():
        heading = "not checked" if status is Status.SKIPPED else "partly checked"
        blocks.append(f"{_wrapped(f'{heading}: ' + ', '.join(names), width, indent='')}\n{_wrapped(reason, width)}")
    return "\n".join(blocks)


def _total(report: Report) -> str:
    severities = Counter(finding.severity for finding in report.findings)
    found = ", ".join(counted(severities[severity], severity) for severity in Severity if severities[severity])
    ran = sum(check.status is Status.RAN for check in report.checks)
    return _styled(f"{found or 'No findings'}. {ran} of {len(report.checks)} checks ran in full.", bold=True)
