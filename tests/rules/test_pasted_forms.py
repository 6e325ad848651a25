"""A failure keeps its cause when its log is shortened for a bug report, or redacted."""

import re

import pytest

from hipscope.tracer.check.engine import check
from hipscope.tracer.export.redaction import redacted
from hipscope.tracer.loading import open_run
from tests.rules.test_fault_causes import FAULT, LISTING, STUCK, WAVE
from tests.rules.test_library_errors import LLAMA, MIOPEN
from tests.rules.test_pasted_errors import LLAMA as WORDED_AS_CUDA

pytestmark = pytest.mark.usefixtures("small_input_engine")

CUTS = {
    "the time": (r" \d+ us:", ""),
    "its digits": (r"\d+ us:", "us:"),
    "up to the time": (r"(?m)^.*? us: ", ""),
    "the prefix": (r"(?m)^.*? us: \[.*?\] ", ""),
}


def titles(run):
    return [(finding.rule, finding.severity, finding.title) for finding in check(run).findings]


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("is_faulty", [True, False])
def test_lines_without_their_times_give_the_same_cause(log, cut, is_faulty):
    rows = log.malloc()
    log.launch("scatter(float*)", rows)
    if is_faulty:
        log.print(FAULT.format(rows + 4096))
    log.path.write_text(re.sub(*CUTS[cut], log.text))
    found = titles(open_run([log.path]))
    assert found == [("memory-fault", "error", "scatter faulted past the end of buf 1")] * is_faulty


KEPT = {
    "Alpha value 0.5": LLAMA,
    "'limits' file not found": MIOPEN,
    "gfx1036": WORDED_AS_CUDA,
    "MES failed to respond": f"Dec 02 10:11:12 box kernel: {STUCK}",
    "global_load_dword v2, v[0:1], off": WAVE.format(1, "", "MEMORY_VIOLATION") + LISTING,
    "RX 5700 XT": f"HSA_OVERRIDE_GFX_VERSION=10.3.0 ./app\nDevice 0: AMD Radeon RX 5700 XT\n{FAULT.format(1 << 40)}",
    "RuntimeError": ":1:rocvirtual.cpp :1: 5021337 us: Something new went wrong\nRuntimeError: the model is secret",
}


@pytest.mark.parametrize("words", KEPT)
def test_a_redacted_copy_gives_the_same_cause(tmp_path, words):
    (tmp_path / "paste.txt").write_text(f"{KEPT[words]}\n")
    run = open_run([tmp_path / "paste.txt"])
    copy = redacted(run)
    assert titles(copy) == titles(run)
    assert words in check(copy).findings[0].explanation
