"""Adds to the report of a growing run what its latest events show."""

from dataclasses import replace

from hipscope.tracer.base.findings import Confidence, Finding, Report, Severity, identity
from hipscope.tracer.check.engine import Examination, conclude, examine
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.condensing import Condensed
from hipscope.tracer.model.run import Run


def new_findings(report: Report, past: Condensed, recent: Run, settings: Settings) -> tuple[Finding, ...]:
    """Only firm ones, since the gap in `recent` makes doubts of its own. Ranks are not compared."""
    known = {mark for finding in (*report.findings, *report.baselined) for mark in _marks(finding)}
    examination = examine(recent, settings)
    found = [
        finding
        for finding in examination.findings
        if past.is_new(finding.event) and _is_firm(finding) and known.isdisjoint(_marks(finding))
    ]
    return conclude(Examination(found, (), examination.processes), settings).findings


def with_findings(report: Report, more: tuple[Finding, ...]) -> Report:
    return replace(report, findings=tuple(sorted(report.findings + more, key=lambda one: -one.severity.weight)))


def _is_firm(finding: Finding) -> bool:
    return finding.severity is not Severity.NOTE and finding.confidence is not Confidence.POSSIBLE


def _marks(finding: Finding) -> set[tuple[str, object]]:
    """What it shares with a finding that may be the same one, seen from another start or made less grave by the gap."""
    cited = (item.event for item in finding.evidence if item.event is not None)
    return {(finding.rule, mark) for mark in (identity(finding).key, *cited)}
