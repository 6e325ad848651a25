from pathlib import Path

import polars as pl
import pytest

from hipscope.tracer.api.plugins import load_settings
from hipscope.tracer.base.findings import Status
from hipscope.tracer.check.engine import check
from hipscope.tracer.check.expectations.formula import Formula
from tests.support.hiplog import HipLog, Value

SCALE = "void app::scale<float>(float*, int)"
EXPECT = '[[expect]]\nkernel = "scale"\nargs = ["x", "n"]\ngrid = "ceil(n / block_x)"'


def expecting(log, text=EXPECT):
    """The findings and the check of grid-mismatch."""
    Path("hipscope.toml").write_text(f'select = ["grid-mismatch"]\n{text}')
    report = check(log.run(), load_settings())
    return report.findings, next(one for one in report.checks if one.rule == "grid-mismatch")


def test_a_grid_that_rounds_down_is_a_mismatch(log):
    buffer = log.malloc()
    for n in (1024, 1000, 1100):
        log.launch(SCALE, buffer, Value(n), grid=(n // 256, 1, 1))
    (finding,), _ = expecting(log)
    assert (finding.rule, finding.severity, finding.count) == ("grid-mismatch", "error", 2)
    assert (finding.picture.launched, finding.picture.expected) == ((3, 1, 1), (4, 1, 1))
    assert finding.picture.steps[:2] == ("n=1000  block_x=256", "x = ceil(n / block_x) = 4")
    assert "1 of the 4 expected workgroups never run" in finding.explanation
    assert "ShaderName" in finding.evidence[0].text


def test_the_repaired_twin_is_quiet(log):
    log.launch(SCALE, log.malloc(), Value(1000), grid=(4, 1, 1))
    log.launch("other(float*, int)", log.malloc(), Value(1000), grid=(1, 1, 1))
    findings, outcome = expecting(log)
    assert not findings
    assert "expectation" not in outcome.reason


def test_arguments_go_by_position_or_by_their_name_in_the_log(log):
    log.launch("tiles_mn", Value(100, "rows"), Value(7), grid=(4, 6, 1))
    (finding,), _ = expecting(log, '[[expect]]\nkernel = "tiles_*"\ngrid = ["ceil_div(rows, 32)", "arg1"]')
    assert finding.picture.expected == (4, 7, 1)


def test_junk_above_a_narrow_argument_raises_no_alarm(tmp_path):
    log = HipLog(tmp_path / "old.log", "5.7")
    junky = Value(0x7F12_0000_0000 + 1000)
    log.launch(SCALE, log.malloc(), junky, grid=(4, 1, 1))
    log.launch("scale", log.malloc(), junky, grid=(4, 1, 1))
    findings, outcome = expecting(log)
    assert not findings
    assert "not tested on 1 launch:" in outcome.reason


@pytest.mark.parametrize(
    ("kernel", "grid", "said"),
    [
        ("scael", "1", "No launched kernel matches"),
        ("scale", "count", "does not show count"),
        ("scale", "min(arg9, 1)", "does not show arg9"),
        ("scale", "arg1 // 0", "divides by zero"),
    ],
)
def test_an_expectation_that_cannot_be_tested_is_not_clean(log, kernel, grid, said):
    log.launch(SCALE, log.malloc(), Value(1000))
    findings, outcome = expecting(log, f'[[expect]]\nkernel = "{kernel}"\ngrid = "{grid}"')
    assert (findings, outcome.status) == ((), Status.PARTIAL)
    assert said in outcome.reason


@pytest.mark.parametrize(
    ("text", "value"),
    [("(n + 255) // 256", 4), ("floor(n / 256)", 3), ("min(n, 0x10) * 2 - -1", 33), ("max(n % 7, 2)", 6)],
)
def test_formulas_are_integer_arithmetic(text, value):
    assert pl.DataFrame({"n": [1000]}).select(Formula.parse(text).expression).item() == value
