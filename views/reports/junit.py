"""The report as JUnit XML: a test case for each rule."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hipscope.tracer.base.findings import Check, Finding, Report, Status
from hipscope.tracer.model.objects import naming
from hipscope.views.reports import wording
from hipscope.views.text import printable


def render(report: Report) -> str:
    suite = Element("testsuite", name="hipscope")
    suite.extend([_case(report, check) for check in report.checks])
    if remarks := [*filter(None, [wording.where_to_look(report)]), *report.problems]:
        SubElement(suite, "system-out").text = _lines(remarks)
    suite.attrib |= {
        "tests": str(len(report.checks)),
        "failures": str(len(suite.findall("testcase/failure"))),
        "errors": "0",
        "skipped": str(len(suite.findall("testcase/skipped"))),
    }
    root = Element("testsuites", {name: suite.attrib[name] for name in ("name", "tests", "failures", "errors")})
    root.append(suite)
    indent(root)
    # In ASCII, the file is right whatever the encoding of the standard output.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}'


def _case(report: Report, check: Check) -> Element:
    """JUnit knows no partial result, so such a check is skipped unless it failed: it must not look clean."""
    case = Element("testcase", classname="hipscope", name=printable(check.rule), time="0")
    failures = [finding for finding in report.failures if finding.rule == check.rule]
    others = [finding for finding in report.findings if finding.rule == check.rule and finding not in failures]
    if failures:
        failure = SubElement(case, "failure", message=printable(failures[0].title), type=str(failures[0].severity))
        failure.text = "\n\n".join(_described(report, finding) for finding in failures)
    elif check.status is not Status.RAN:
        start = "Partly checked. " if check.status is Status.PARTIAL else ""
        SubElement(case, "skipped", message=printable(start + check.reason))
    if others:
        SubElement(case, "system-out").text = "\n\n".join(_described(report, finding) for finding in others)
    return case


def _described(report: Report, finding: Finding) -> str:
    headline = f"{naming.label(finding)} {finding.title} ({wording.confidence_and_count(finding)})"
    quotes = (f"{wording.file_and_line(item)}  {item.note}\n  {item.text}" for item in finding.evidence)
    return _lines([headline, *wording.details(report, finding), *quotes])


def _lines(lines: list[str]) -> str:
    return printable("\n".join(lines), keep_newlines=True)
