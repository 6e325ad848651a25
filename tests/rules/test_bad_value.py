"""What needs no ROCm: the shipped capture that has values, and the options."""

import pytest

import hipscope as api
from tests.support import CAPTURES

NAN_LOSS = CAPTURES / "nan-loss"


def test_a_redacted_bundle_keeps_the_finding_but_no_number_of_the_data(hipscope, tmp_path):
    bundle = tmp_path / "report.zip"
    assert hipscope("export", NAN_LOSS, "--to", "bundle", "--redact", "-o", bundle).status == 0
    trace = api.open(bundle)
    assert [one.title for one in trace.check().findings] == ["normalise makes 1 NaN from inputs that have none"]
    rows = trace.table("values")
    assert rows["nans"].max() == 1000
    assert all(rows[name].is_null().all() for name in ("digest", "minimum", "maximum", "norm"))
    assert "norm=" not in hipscope("check", bundle, "--format", "json").out


@pytest.mark.parametrize(
    "option",
    [
        "--values-launches=9-3",
        "--values-launches=0",
        "--values-limit=big",
        "--values-timeout=0",
        "--values-timeout=nan",
    ],
)
def test_a_bound_that_makes_no_sense_is_refused(hipscope, option):
    result = hipscope("record", option, "--", "true")
    assert (result.status, option.partition("=")[0] in result.err) == (2, True)


def test_a_tolerance_needs_values_on_both_sides(hipscope):
    result = hipscope("diff", NAN_LOSS, CAPTURES / "healthy", "--tolerance", "1e-5")
    assert (result.status, "record --values" in result.err) == (2, True)
