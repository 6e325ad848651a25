import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from hipscope.tracer.api.plugins import default_settings
from hipscope.tracer.check import settings
from hipscope.tracer.check.registry import builtin_rules

PLUGIN = """
import hipscope

def check(run):
    print("looking")
    small = run.query("SELECT id, kernel FROM dispatches WHERE groups_x < 8")
    return hipscope.Outcome([
        hipscope.Finding(
            rule="small-grid",
            severity=hipscope.Severity.ERROR,
            confidence=hipscope.Confidence.PROVEN,
            title=f"{kernel} leaves most of the GPU idle",
            explanation="It has under 8 workgroups.",
            fix="Launch more.",
            evidence=(hipscope.Evidence("the launch", event=event),),
            key=kernel,
        )
        for event, kernel in small.iter_rows()
    ])

RULE = hipscope.Rule(id="small-grid", summary="A launch is too small", doc="Why it matters.", check=check)
"""


@pytest.fixture
def install(monkeypatch, tmp_path):
    """Installs a package with one entry point, as pip would."""

    def do(source):
        site = tmp_path / "site"
        (site / "my_rules-1.0.dist-info").mkdir(parents=True)
        (site / "my_rules.py").write_text(source)
        (site / "my_rules-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: my-rules\nVersion: 1.0\n")
        (site / "my_rules-1.0.dist-info/entry_points.txt").write_text("[hipscope.rules]\nsmall-grid = my_rules:RULE\n")
        monkeypatch.syspath_prepend(site)
        default_settings.cache_clear()

    monkeypatch.delenv("HIPSCOPE_TRACEBACK")
    yield do
    sys.modules.pop("my_rules", None)
    default_settings.cache_clear()


def test_a_plugin_is_a_rule_like_any_other(install, hipscope, checked, racy):
    install(PLUGIN)
    status, report = checked(racy(), "--select", "small-grid")
    (finding,) = report["findings"]
    assert (status, finding["title"]) == (1, "scale(float*) leaves most of the GPU idle")
    (evidence,) = finding["evidence"]
    assert evidence["text"] == Path("racy.log").read_text().splitlines()[evidence["line"] - 1]
    assert "A launch is too small" in hipscope("rules").out
    assert "Why it matters." in hipscope("explain", "small-grid").out


def test_what_a_plugin_prints_stays_out_of_every_report(install, hipscope, racy):
    install(PLUGIN)
    for command in (("diff", racy()), ("query", "SELECT rule FROM findings")):
        result = hipscope(*command, racy(), "--format", "json")
        assert json.loads(result.out)
        assert "looking" in result.err


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("import hipscope", "import not_installed", "did not load: ModuleNotFoundError"),
        ("RULE = ", "RULE = 3; _ = ", "not a hipscope.Rule"),
        ('id="small-grid"', 'id="stream-race"', "another rule has the id"),
        ('print("looking")', "1 / 0", "failed: ZeroDivisionError"),
        ('print("looking")', "raise SystemExit(0)", "failed: SystemExit"),
        ('print("looking")', "run.check()", "cannot call"),
        ('print("looking")', "return []", "not a hipscope.Outcome"),
        ("groups_x", "grid", "unable to find column"),
        ('fix="Launch more."', "fix=None", "must be text"),
        ("event=event", "source=99, line=1", "failed: IndexError"),
    ],
)
def test_a_failing_plugin_is_reported_and_the_rest_go_on(install, checked, racy, old, new, said):
    install(PLUGIN.replace(old, new))
    _, report = checked(racy(), "--select", "small-grid,stream-race")
    (own,) = (check for check in report["checks"] if check["rule"] == "small-grid")
    assert own["status"] == "skipped"
    assert said in own["reason"]
    assert [finding["rule"] for finding in report["findings"]] == ["stream-race"]


def breaking(monkeypatch, is_broken):
    rules = [replace(rule, check=lambda _run: [][0]) if is_broken(rule.id) else rule for rule in builtin_rules()]
    monkeypatch.setattr(settings, "builtin_rules", lambda: rules)


def test_a_crash_in_one_of_our_rules_is_a_skipped_check(monkeypatch, hipscope, racy):
    breaking(monkeypatch, lambda rule_id: rule_id == "host-access")
    with pytest.raises(IndexError):
        hipscope("check", racy())
    monkeypatch.delenv("HIPSCOPE_TRACEBACK")
    out = hipscope("check", racy()).out
    assert "not checked: host-access\n  An internal error stopped it: IndexError" in out
    assert "[stream-race]" in out


def test_a_crash_in_most_rules_is_no_pass(monkeypatch, hipscope, racy):
    breaking(monkeypatch, lambda rule_id: rule_id != "host-access")
    monkeypatch.delenv("HIPSCOPE_TRACEBACK")
    assert hipscope("check", racy()).status == 2
