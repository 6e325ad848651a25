"""The report as SARIF 2.1.0, for code-scanning services."""

import inspect
import os
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hipscope.tracer.api.plugins import default_settings
from hipscope.tracer.base.findings import Evidence, Finding, Report, Status
from hipscope.views.reports import wording
from hipscope.views.reports.json import dumped

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_Object = dict[str, Any]


def render(report: Report) -> str:
    rules = [
        {"id": rule.id, "shortDescription": _message(rule.summary), "help": _help(inspect.cleandoc(rule.doc))}
        for rule in default_settings().rules
    ]
    results = [_result(report, finding) for finding in report.findings]
    accepted = {"suppressions": [{"kind": "external", "justification": "It is in the hipscope baseline."}]}
    results += [_result(report, finding) | accepted for finding in report.baselined]
    run = {
        "tool": {"driver": {"name": "hipscope", "version": version("hipscope"), "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": _notifications(report)}],
        "results": results,
    }
    return dumped({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _help(doc: str) -> _Object:
    return _message(doc) | {"markdown": doc}


def _message(text: str) -> _Object:
    """SARIF takes `[text](target)` for a link even in plain text, and `{0}` for a placeholder."""
    text = re.sub(r"(\\*)([\[\]])", r"\1\1\\\2", text)
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _result(report: Report, finding: Finding) -> _Object:
    placed = [item for item in finding.evidence if item.file]
    main = next((item for item in placed if item.event == finding.event), placed[0] if placed else None)
    title = finding.title.rstrip(".") + "."
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": _message("\n".join([title, *wording.details(report, finding)])),
        "locations": [_location(main)] if main else [],
        "relatedLocations": [{"id": index} | _location(item) for index, item in enumerate(placed) if item is not main],
        "partialFingerprints": {"hipscope/v1": finding.fingerprint},
        "occurrenceCount": max(finding.count, 1),
        "properties": {"confidence": finding.confidence},
    }


def _location(item: Evidence) -> _Object:
    path = Path(item.file)
    physical: _Object = {
        "artifactLocation": {"uri": path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))}
    }
    if item.line:
        physical["region"] = {"startLine": item.line, "snippet": {"text": item.text}}
    return {"physicalLocation": physical} | ({"message": _message(item.note)} if item.note else {})


def _notifications(report: Report) -> list[_Object]:
    """Where SARIF keeps what could not be checked."""
    notes: list[_Object] = [{"level": "warning", "message": _message(problem)} for problem in report.problems]
    if report.suspect:
        notes.insert(0, {"level": "note", "message": _message(wording.where_to_look(report))})
    return notes + [
        {
            "level": "note",
            "message": _message(f"{check.rule} is {check.status}: {check.reason}"),
            "associatedRule": {"id": check.rule},
        }
        for check in report.checks
        if check.status is not Status.RAN
    ]
