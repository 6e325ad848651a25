"""The report for scripts. Keys are only ever added."""

import json
from dataclasses import asdict
from typing import Any

from tracer.findings import Finding, Report
from tracer.run import Run

SCHEMA = 1


def render(run: Run, report: Report) -> str:
    findings = [_finding(finding) for finding in report.findings]
    return json.dumps({"schema": SCHEMA, "findings": findings, "checks": [asdict(c) for c in report.checks]}, indent=1)


def _finding(finding: Finding) -> dict[str, Any]:
    plain = (
        "rule",
        "severity",
        "confidence",
        "count",
        "title",
        "subject",
        "explanation",
        "fix",
        "reproduce",
        "processes",
    )
    return {
        **{name: getattr(finding, name) for name in plain},
        "evidence": [{"file": e.file, "line": e.line, "text": e.text, "note": e.note} for e in finding.evidence],
        "references": [asdict(reference) for reference in finding.references],
    }
