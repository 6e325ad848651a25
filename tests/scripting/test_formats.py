import json
import os
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hipscope.tracer.base.findings import Check, Confidence, Evidence, Finding, Reference, Report, Severity, Status
from hipscope.views.reports import FORMATS, rendered

HOSTILE = "\x1b]0;x\x07\x9b2J\u202e [bold]<img src=x> ]]> [a](http://x.invalid) @team ``` *b* &amp; {0}\n# c\n    d"
GRID = Finding(
    rule="grid-mismatch",
    severity=Severity.ERROR,
    confidence=Confidence.PROVEN,
    title="launched 64×1×1 workgroups, expected 64×16×1",
    subject="gemm   M=4096 N=16 K=2048   stream 1",
    explanation="15 of 16 slices of K never run, so D (buf 4) is not written, although every call succeeded.",
    fix="launch all 16 slices.",
    evidence=(
        Evidence(
            "the launch",
            event=412,
            line=412,
            file="my run.log",
            text=":3:rocvirtual.cpp           :3236: 3798735000 us: [pid:42 tid: 0x7f51] ShaderName : gemm",
        ),
    ),
    event=412,
    references=(Reference("Slices are dropped", "https://example.org/issues/1", "6.4", "7.0"),),
    reproduce="hipblaslt-bench -m 4096",
)
CHECKS = (
    Check("grid-mismatch", Status.RAN),
    Check("api-error", Status.RAN),
    Check("stream-race", Status.PARTIAL, "The log lacks kernel arguments."),
    Check("host-access", Status.SKIPPED, "Record it."),
)
REPORT = Report((GRID,), CHECKS)


def saying(text):
    """A report with `text` wherever a log's text can get to."""
    words = dict.fromkeys(("title", "subject", "explanation", "fix", "reproduce"), text)
    finding = replace(GRID, **words, references=(), evidence=(Evidence(text, line=1, file=text, text=text),))
    return Report((finding,), (CHECKS[0], Check("stream-race", Status.SKIPPED, text)), problems=(text,), about=text)


def test_the_text_report(hipscope, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("NO_COLOR", "1")
    assert rendered(REPORT, "text").splitlines() == [
        "error[grid-mismatch]  launched 64×1×1 workgroups, expected 64×16×1        proven",
        "  gemm   M=4096 N=16 K=2048   stream 1   my run.log:412",
        "  15 of 16 slices of K never run, so D (buf 4) is not written, although every",
        "  call succeeded.",
        "  fix: launch all 16 slices.",
        "  known defect: Slices are dropped. Affected: 6.4. Fixed: 7.0.",
        "        https://example.org/issues/1",
        "  run: hipblaslt-bench -m 4096",
        "  evidence:",
        "    my run.log:412  the launch",
        "      ShaderName : gemm",
        "",
        "partly checked: stream-race",
        "  The log lacks kernel arguments.",
        "not checked: host-access",
        "  Record it.",
        "",
        "1 error. 2 of 4 checks ran in full.",
    ]


def test_sarif_places_findings_and_owns_up_to_skipped_checks():
    (run,) = json.loads(rendered(replace(REPORT, baselined=(GRID,)), "sarif"))["runs"]
    new, accepted = run["results"]
    place = new["locations"][0]["physicalLocation"]
    assert (new["ruleId"], new["level"]) == ("grid-mismatch", "error")
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("my%20run.log", 412)
    assert list(new["partialFingerprints"].values()) == [GRID.fingerprint]
    assert "suppressions" in accepted
    assert "suppressions" not in new
    notes = run["invocations"][0]["toolExecutionNotifications"]
    assert [note["associatedRule"]["id"] for note in notes] == ["stream-race", "host-access"]


@pytest.mark.skipif("SARIF_SCHEMA" not in os.environ, reason="set SARIF_SCHEMA to OASIS's sarif-schema-2.1.0.json")
def test_sarif_is_valid(hipscope, racy):
    schema = json.loads(Path(os.environ["SARIF_SCHEMA"]).read_bytes())
    reports = [REPORT, saying(HOSTILE), Report((), ()), Report((replace(GRID, evidence=()),), (), baselined=(GRID,))]
    for text in [*(rendered(one, "sarif") for one in reports), hipscope("check", racy(), "--format", "sarif").out]:
        jsonschema.validate(json.loads(text), schema, format_checker=jsonschema.FormatChecker())


def test_junit_has_a_case_per_rule_and_only_a_full_check_passes():
    suite = ElementTree.fromstring(rendered(REPORT, "junit"))[0]
    outcomes = {case.get("name"): [child.tag for child in case] for case in suite}
    assert outcomes == {
        "grid-mismatch": ["failure"],
        "api-error": [],
        "stream-race": ["skipped"],
        "host-access": ["skipped"],
    }
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["4", "1", "2"]
    assert "64×16×1" in suite.find("testcase/failure").get("message")


def test_junit_fails_exactly_when_the_command_does(hipscope, racy):
    for fail_on, status in (("warning", 1), ("never", 0)):
        result = hipscope("check", racy(), "--format", "junit", "--fail-on", fail_on)
        assert result.status == int(ElementTree.fromstring(result.out).get("failures")) == status
        assert "scale" in result.out


def test_markdown_renders_as_a_bug_report():
    html = MarkdownIt().render(rendered(REPORT, "markdown"))
    assert "<h3>Error: launched 64×1×1 workgroups, expected 64×16×1</h3>" in html
    assert '<a href="https://example.org/issues/1">' in html
    assert '<code class="language-sh">hipblaslt-bench -m 4096\n' in html
    assert "<strong>not checked:</strong> host-access. Record it." in html


@pytest.mark.parametrize("format_", FORMATS)
def test_no_format_passes_on_control_characters(format_, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    text = rendered(saying(HOSTILE), format_)
    assert "img src=x" in text
    assert not any(bad in text for bad in ("\x1b", "\x07", "\x9b", "\u202e", "\\u001b", "&#27;", "&#155;"))


def test_markup_stays_text_in_junit_and_sarif():
    failure = ElementTree.fromstring(rendered(saying(HOSTILE), "junit")).find(".//failure")
    assert "<img src=x> ]]>" in failure.text
    message = json.loads(rendered(saying(HOSTILE), "sarif"))["runs"][0]["results"][0]["message"]["text"]
    assert r"\[a\](http" in message
    assert "{{0}}" in message


def markup_in(report):
    """The tags of the rendered page, but for paragraphs and code spans, which hold only text."""
    tokens = MarkdownIt("gfm-like").parse(rendered(report, "markdown"))
    flat = [inner for token in tokens for inner in (token, *(token.children or ()))]
    plain = ("text", "text_special", "inline", "code_inline", "paragraph", "strong")
    return [token.type for token in flat if not token.type.startswith(plain)]


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([*"`\\*_[]()<>!#-=+|~&: \nab", "1.", "```", "<b>", "http://a.b", "@", HOSTILE])))
def test_no_text_changes_the_structure_of_the_markdown(pieces):
    assert markup_in(saying("".join(pieces) + "x")) == markup_in(saying("x"))
