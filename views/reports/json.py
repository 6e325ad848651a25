"""The report for scripts. Keys are only ever added."""

import json
from dataclasses import asdict
from typing import Any

from hipscope.tracer.base.findings import Finding, Report
from hipscope.views.text import printable

SCHEMA = 1
_PLAIN = ("rule", "severity", "confidence", "count", "title", "subject", "explanation", "fix", "reproduce")
_OF_EVIDENCE = ("file", "line", "text", "note", "stack")


def render(report: Report) -> str:
    return dumped(
        {
            "schema": SCHEMA,
            "suspect": report.suspect and asdict(report.suspect),
            "findings": [finding_object(finding) for finding in report.findings],
            "baselined": [finding_object(finding) for finding in report.baselined],
            "checks": [asdict(check) for check in report.checks],
            "processes": [asdict(name) for name in report.processes],
            "problems": report.problems,
        }
    )


def dumped(document: object) -> str:
    """JSON without control characters, even escaped ones: `jq -r` would hand those to a terminal."""
    return json.dumps(_printable(document), indent=1)


def _printable(value: object) -> object:
    if isinstance(value, dict):
        return {key: _printable(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_printable(inner) for inner in value]
    return printable(value, keep_newlines=True) if isinstance(value, str) else value


def finding_object(finding: Finding) -> dict[str, Any]:
    return {
        **{name: getattr(finding, name) for name in _PLAIN},
        "fingerprint": finding.fingerprint,
        "processes": sorted(finding.processes),
        "evidence": [{name: getattr(item, name) for name in _OF_EVIDENCE} for item in finding.evidence],
        "references": [asdict(reference) for reference in finding.references],
    }
