"""Adds to the report of a growing run what its latest events show."""

from dataclasses import replace

from hipscope.tracer.base.findings import Confidence, Finding, Report, Severity, identity
from hipscope.tracer.check.engine import Examination, conclude, examine
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.condensing import Condensed
from hipscope.tracer.model.run import Run


def new_findings(report: Report, past: Condensed, recent: Run, settings: Settings) -> tuple[Finding, ...]:
    """Only firm ones, since the gap in `recent` makes doubts of its own. Ranks are not compared."""
    known = {_cause(finding) for finding in (*report.findings, *report.baselined)}
    examination = examine(recent, settings)
    found = [
        finding
        for finding in examination.findings
        if past.is_new(finding.event) and _is_firm(finding) and _cause(finding) not in known
    ]
    return conclude(Examination(found, (), examination.processes), settings).findings


def with_findings(report: Report, more: tuple[Finding, ...]) -> Report:
    return replace(report, findings=tuple(sorted(report.findings + more, key=lambda one: -one.severity.weight)))


def _is_firm(finding: Finding) -> bool:
    return finding.severity is not Severity.NOTE and finding.confidence is not Confidence.POSSIBLE


def _cause(finding: Finding) -> tuple[str, str]:
    """The gap may have made a known one less grave."""
    return finding.rule, identity(finding).key
