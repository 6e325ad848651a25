"""A healthy log is full of failed tries, and must stay healthy wherever it is cut."""

import pytest

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.check.engine import check
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.loading import open_run
from tests.support.hiplog import STACK

ISA = "amdgcn-amd-amdhsa--gfx90a"
GEMM = "Cijk_Ailk_Bljk_SB_MT128x96x16"
RULES = ("api-error", "missing-code-object", "missing-library", "init-failure", "unfinished-call")


@pytest.mark.parametrize("end", ["beginning", "end"])
def test_a_cut_among_harmless_failures_invents_no_error(log, end):
    log.lines.clear()
    log.say("hipErrorNoBinaryForGpu: Unable to find code object for all current devices!", level=1)
    log.say("init: Returned hipErrorNoBinaryForGpu : continue parsing remaining modules")
    log.enter("hipModuleLoadData", STACK, "0x559d10123710")
    log.say(f"Error: The program ISA {ISA}:xnack+ is not compatible with the device ISA {ISA}:xnack-", level=1)
    log.leave("hipModuleLoadData", "hipErrorSharedObjectInitFailed")
    log.call("hipModuleGetFunction", STACK, "0x55e14a1b2e70", GEMM, status="hipErrorNotFound")
    log.call("hipModuleGetFunction", STACK, "0x55e14b90c410", GEMM)
    log.call("hipPointerGetAttributes", STACK, "0x5c41e2a70040", status="hipErrorInvalidValue")
    text = log.text
    words = [index for word in ("hipError", "device ISA amdgcn-amd-amdhsa--gfx") for index in places(word, text)]
    cuts = [index + shift for index in words for shift in (-12, -4, 0, 17, 35) if index + shift < len(text)]
    checked = 0
    for cut in cuts:
        log.path.write_text(text[cut:] if end == "beginning" else text[:cut])
        try:
            run = open_run([log.path])
        except HipscopeError:  # nothing recognisable is left
            continue
        checked += 1
        errors = check(run, Settings(select=tuple(RULES))).failures
        assert errors == (), cut
    assert checked > 25


def places(word, text):
    return [index for index in range(len(text)) if text.startswith(word, index)]
