import json
from dataclasses import replace
from pathlib import Path

import pytest

from hipscope.tracer.base.findings import identity
from hipscope.tracer.check.engine import check
from hipscope.tracer.check.settings.baseline import accepted_among, read_baseline, write_baseline
from hipscope.tracer.loading import open_run

STRICT = ("--fail-on", "warning", "--select", "stream-race")


def test_only_new_findings_fail_although_addresses_changed(hipscope, checked, racy):
    written = hipscope("check", racy(), *STRICT, "--write-baseline", "known.json")
    assert (written.status, written.err) == (0, "Accepted 1 finding into known.json.\n")

    moved = racy("moved.log", shift=0x7000)
    status, report = checked(moved, *STRICT, "--baseline", "known.json")
    assert (status, report["findings"]) == (0, [])
    assert report["baselined"][0]["fingerprint"] in Path("known.json").read_text()
    assert "No new findings; 1 accepted by the baseline" in hipscope("check", moved, "--baseline", "known.json").out

    worse = racy("worse.log", kernels=("shift(float*)", "scale(float*)"), shift=0x9000)
    status, report = checked(worse, *STRICT, "--baseline", "known.json")
    assert status == 1
    assert ["shift" in finding["explanation"] for finding in report["findings"]] == [True]


def test_a_finding_that_became_more_severe_is_new(hipscope, checked, racy):
    hipscope("check", racy(), "--write-baseline", "known.json")
    document = json.loads(Path("known.json").read_text())
    document["findings"][0]["severity"] = "note"
    Path("known.json").write_text(json.dumps(document))
    assert checked(racy(), *STRICT, "--baseline", "known.json")[0] == 1


def test_a_call_site_may_move_but_a_second_one_is_new(racy):
    (finding,) = check(open_run([racy()])).findings
    before, moved, added = (replace(finding, key=f"hipFree app.cpp:{line}") for line in (10, 14, 90))
    write_baseline(Path("known.json"), [before])
    accepted = read_baseline(Path("known.json"))
    assert accepted_among([moved], accepted) == {identity(moved)}
    assert accepted_among([moved, added], accepted) == set()


def test_the_settings_name_a_baseline_beside_them_and_rewriting_keeps_its_findings(hipscope, racy):
    Path("ci").mkdir()
    Path("ci/hipscope.toml").write_text('baseline = "known.json"\nfail-on = "warning"')
    command = ("check", racy(), "--config", "ci/hipscope.toml")
    assert "--write-baseline ci/known.json" in hipscope(*command).err
    for _ in range(2):
        assert hipscope(*command, "--write-baseline", "ci/known.json").status == 0
        assert hipscope(*command).status == 0


def test_writing_a_baseline_never_replaces_another_file(hipscope, racy):
    before = Path(racy()).read_bytes()
    result = hipscope("check", "--write-baseline", "racy.log", racy("other.log"))
    assert (result.status, Path("racy.log").read_bytes()) == (2, before)
    assert "not a hipscope baseline" in result.err


@pytest.mark.parametrize("text", ["", "[]", '{"findings": []}', '{"hipscope_baseline": 1, "findings": [{}]}'])
def test_a_damaged_baseline_is_refused(hipscope, racy, text):
    Path("known.json").write_text(text)
    result = hipscope("check", racy(), "--baseline", "known.json")
    assert result.status == 2
    assert "not a hipscope baseline" in result.err
