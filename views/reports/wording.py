"""Sentences that several formats share. They are plain text, which each format escapes in its own way."""

from collections import Counter, defaultdict

from hipscope.tracer.base.findings import Evidence, Finding, Reference, Report, Severity, Status
from hipscope.tracer.job.names import spell_processes
from hipscope.tracer.model.objects.naming import counted
from hipscope.tracer.rocm.log_prefix import find_prefix


def confidence_and_count(finding: Finding) -> str:
    return f"{finding.confidence}, {finding.count:,} times" if finding.count > 1 else str(finding.confidence)


def affected_processes(report: Report, finding: Finding) -> str:
    """The finding's processes, as in `ranks 0-6, 8-63`. Empty for a run of one process."""
    return spell_processes(finding.processes, report.processes) if len(report.processes) > 1 else ""


def where_to_look(report: Report) -> str:
    """The sentence that names the suspect. Empty unless one process stands out."""
    if report.suspect is None:
        return ""
    number = report.suspect.process
    file = "".join(f" ({name.file})" for name in report.processes if name.process == number)
    return f"Look first at {spell_processes([number], report.processes)}{file}. {report.suspect.reason}"


def file_and_line(item: Evidence) -> str:
    return item.file if item.line is None else f"{item.file}:{item.line}"


def without_prefix(item: Evidence) -> str:
    """The line without the runtime's prefix, which would fill a screen's width."""
    prefix = find_prefix(item.text)
    return item.text[prefix.end if prefix else 0 :].strip()


def reference_text(known: Reference) -> str:
    return f"{known.title.rstrip('.')}. Affected: {known.affected.rstrip('.')}. Fixed: {known.fixed.rstrip('.')}."


def details(report: Report, finding: Finding) -> list[str]:
    """Everything but the title and the evidence, a paragraph each."""
    paragraphs = [
        finding.subject,
        affected_processes(report, finding) and f"In {affected_processes(report, finding)}.",
        finding.explanation,
        f"Fix: {finding.fix}",
        *(f"Known defect: {reference_text(known)} {known.url}" for known in finding.references),
        finding.reproduce and f"Run: {finding.reproduce}",
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def unchecked(report: Report) -> list[tuple[str, list[str], str]]:
    """(heading, rules, reason) for the rules that could not run in full, those with one reason together."""
    rules: dict[tuple[Status, str], list[str]] = defaultdict(list)
    for check in sorted(report.checks, key=lambda check: check.status is Status.SKIPPED):
        if check.status is not Status.RAN:
            rules[check.status, check.reason].append(check.rule)
    return [
        ("not checked" if status is Status.SKIPPED else "partly checked", names, reason)
        for (status, reason), names in rules.items()
    ]


def total(report: Report) -> str:
    severities = Counter(finding.severity for finding in report.findings)
    found = ", ".join(counted(severities[severity], severity) for severity in Severity if severities[severity])
    found = found or ("No new findings" if report.baselined else "No findings")
    if len(report.processes) > 1:
        are_ranks = all(name.rank is not None for name in report.processes)
        ranks = len({name.rank for name in report.processes})
        found += f" in {counted(ranks, 'rank')}" if are_ranks else f" in {len(report.processes):,} processes"
    if report.baselined:
        found += f"; {len(report.baselined):,} accepted by the baseline"
    return f"{found}. {checks_run(report)}"


def checks_run(report: Report) -> str:
    """A rule that ran and gives a reason had nothing to look at, and is not counted as a check."""
    idle = sum(check.status is Status.RAN and bool(check.reason) for check in report.checks)
    ran = sum(check.status is Status.RAN for check in report.checks) - idle
    rest = f"; {idle} more had nothing to look at" if idle else ""
    return f"{ran} of {len(report.checks) - idle} checks ran in full{rest}."
