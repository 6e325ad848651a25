"""Runs the rules, and turns what they found into a report."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tracer.events import Row, find_events
from tracer.findings import Check, Evidence, Finding, Report
from tracer.readers.text.decoding import without_colours
from tracer.rules.registry import all_rules
from tracer.run import Run, per_run

_LONGEST_EVIDENCE = 2000


@per_run
def check(run: Run) -> Report:
    outcomes = {rule.id: rule.check(run) for rule in all_rules()}
    findings = [finding for outcome in outcomes.values() for finding in outcome.findings]
    checks = tuple(Check(rule, outcome.status, outcome.reason) for rule, outcome in outcomes.items())
    return Report(with_sources(run, merged(_without_consequences(ranked(findings)))), checks)


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    ranks = {rule.id: rule.rank for rule in all_rules()}
    return sorted(findings, key=lambda finding: (-finding.severity.weight, ranks.get(finding.rule, 50)))


def _without_consequences(findings: Iterable[Finding]) -> list[Finding]:
    kept = []
    explained: set[int] = set()
    for finding in findings:
        if finding.event not in explained:
            kept.append(finding)
            explained |= finding.explains
    return kept


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One cause is one finding, in however many processes and places. The first stands for them all."""
    causes: dict[object, Finding] = {}
    for finding in findings:
        cause = finding.rule, finding.severity, finding.key or finding.title
        if first := causes.get(cause):
            processes = tuple(dict.fromkeys(first.processes + finding.processes))
            finding = replace(first, count=first.count + finding.count, processes=processes)
        causes[cause] = finding
    return list(causes.values())


def with_sources(run: Run, findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """Fills in the file, line and text of all evidence."""
    cited = {item.event for finding in findings for item in finding.evidence if item.event is not None}
    events = find_events(run, cited)
    return tuple(
        replace(
            finding, evidence=tuple(quoted(run, item, events.get(item.event or 0, {})) for item in finding.evidence)
        )
        for finding in findings
    )


def quoted(run: Run, item: Evidence, event: Row) -> Evidence:
    source, line = (event.get("source"), event.get("line")) if item.source is None else (item.source, item.line)
    if source is None:
        return item
    text = item.text or (without_colours(run.line(source, line)) if line else _described(event))
    if len(text) > _LONGEST_EVIDENCE:
        text = text[:_LONGEST_EVIDENCE] + "…"
    return replace(item, source=source, line=line, file=run.sources[source].file, text=text)


def _described(event: Row) -> str:
    """Stands in for the line, in a source that has none."""
    if event.get("table") == "calls":
        return f"{event['name']} ( {event['args'] or ''} )"
    return str(event.get("kernel") or event.get("text") or event.get("table", ""))
