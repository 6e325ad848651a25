"""A baseline that a release wrote still accepts its findings. The files in baselines/ are never remade.

Each `NAME.json` was written for `NAME.log.gz`, or for the shipped capture or the sample of a format of that name.
"""

from pathlib import Path

import pytest

import hipscope
from tests.support import CAPTURES, ROOT

BASELINES = sorted(Path(__file__).with_name("baselines").glob("*/*.json"))


@pytest.mark.parametrize("baseline", BASELINES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_baseline_accepts_its_findings(baseline):
    places = (baseline.with_suffix(".log.gz"), CAPTURES / baseline.stem, ROOT / "tests/storage/formats" / baseline.stem)
    report = hipscope.check(next(filter(Path.exists, places)), baseline=baseline)
    assert report.baselined
    assert report.findings == ()
