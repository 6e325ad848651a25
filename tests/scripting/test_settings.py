from pathlib import Path

import pytest


def status_of(report, rule):
    return next((check["status"], check["reason"]) for check in report["checks"] if check["rule"] == rule)


def test_an_ignored_rule_is_skipped_and_not_clean(checked, racy):
    assert checked(racy(), "--fail-on", "warning")[0] == 1
    status, report = checked(racy(), "--fail-on", "warning", "--ignore", "host-access,stream-race")
    assert (status, report["findings"]) == (0, [])
    assert status_of(report, "stream-race") == ("skipped", "Switched off by --ignore, or `ignore` in the settings.")


def test_select_takes_ids_and_globs(checked, racy):
    _, report = checked(racy(), "--select", "*-race", "--select", "odd-rank")
    ran = {check["rule"] for check in report["checks"] if "--select" not in check["reason"]}
    assert ran == {"stream-race", "null-stream-race", "host-race", "odd-rank"}
    assert [finding["rule"] for finding in report["findings"]] == ["stream-race"]


def test_a_misspelled_rule_is_refused(hipscope, racy):
    result = hipscope("check", racy(), "--select", "stream-rcae")
    assert result.status == 2
    assert "Did you mean stream-race?" in result.err
    assert "Did you mean null-stream-race or stream-race or host-race?" in hipscope("explain", "race").err


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("hipscope.toml", b'fail-on = "warning"'),
        ("hipscope.toml", b'\xef\xbb\xbffail-on = "warning"\r\n'),
        ("hipscope.toml", 'fail-on = "warning"\r\n'.encode("utf-16")),
        ("hipscope.toml", b'[tool.hipscope]\nfail-on = "warning"'),
        ("pyproject.toml", b'[project]\nname = "app"\n[tool.hipscope]\nfail-on = "warning"'),
    ],
)
def test_settings_are_found_above_the_working_directory_and_flags_win(hipscope, racy, monkeypatch, name, data):
    Path(name).write_bytes(data)
    log = Path(racy()).resolve()
    Path("build").mkdir()
    Path("build/pyproject.toml").write_text("[project]\nname = 'another")
    monkeypatch.chdir("build")
    assert hipscope("check", log).status == 1
    assert hipscope("check", log, "--fail-on", "never").status == 0


def test_select_on_the_command_line_overrides_what_the_file_ignores(checked, racy):
    Path("ci.toml").write_text('ignore = ["stream-race"]')
    assert not checked(racy(), "--config", "ci.toml")[1]["findings"]
    assert checked(racy(), "--config", "ci.toml", "--select", "stream-race")[1]["findings"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('fail_on = "error"', "no setting `fail_on`. Did you mean `fail-on`?"),
        ('fail-on = "note"', "Choose from: error, warning, never"),
        ('ignore = "slow-call"', "must be a list"),
        ('ignore = ["no-such"]', "no rule 'no-such'"),
        ("select = []", "nothing would be checked"),
        ("baseline = 3", "must be text"),
        ("select = [", "not valid TOML"),
        ('[expect]\nkernel = "k"', "two brackets"),
        ('[[expect]]\nkernel = "k"', "[[expect]] number 1: It needs a `kernel` and a `grid`"),
        ('[[expect]]\nkernel = "k"\ngrid = 1\nblok = 1', "no setting `blok`"),
        ('[[expect]]\nkernel = "k"\ngrid = [1, 1, 1, 1]', "one to three"),
        ('[[expect]]\nkernel = "k"\ngrid = "n / 256"', "does not say how to round"),
        ('[[expect]]\nkernel = "k"\ngrid = "n +"', "not a formula"),
        ('[[expect]]\nkernel = "k"\ngrid = "9 ** 9 ** 9"', "not allowed"),
        ("[[expect]]\nkernel = 'k'\ngrid = 'open(\"made\", \"w\")'", "not allowed"),
        ('[[expect]]\nkernel = "k"\ngrid = "n.__class__"', "not allowed"),
    ],
)
def test_a_bad_setting_names_the_file_and_the_fault(hipscope, racy, text, said):
    Path("hipscope.toml").write_text(text)
    result = hipscope("check", racy())
    assert (result.status, result.out) == (2, "")
    assert "hipscope.toml: " in result.err
    assert said in result.err
    assert not Path("made").exists()


def test_a_missing_settings_file_is_an_error(hipscope, racy):
    assert "gone.toml: Cannot read it" in hipscope("check", racy(), "--config", "gone.toml").err
