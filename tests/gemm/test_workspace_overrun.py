import pytest

from hipscope.tracer.rules.workspace_overrun import RULE
from tests.support.rules import outcome_in
from tests.support.tensile import SYNCHRONIZER, WORKSPACE, D, classic, legacy, lite, matmul_line, reduction

REQUESTED = 4_194_304


@pytest.mark.parametrize("form", ["plain", "custom"])
@pytest.mark.parametrize(
    ("ldc", "ldd", "slices", "reach"),
    [(4096, 4096, 16, None), (4096, 8192, 16, 4_440_064), (8192, 8192, 16, 8_126_464), (8192, 8192, 1, None)],
)
def test_padded_matrices_against_the_requested_size(log, form, ldc, ldd, slices, reach):
    log.print(matmul_line(4096, 16, 2048, REQUESTED))
    log.print(legacy(ldc=ldc, ldd=ldd).on(64, slices, 1).dump(form))
    outcome = outcome_in(log.run(), RULE)
    found = [(one.severity, one.picture.size_bytes, one.picture.allowed_bytes) for one in outcome.findings]
    assert (found, outcome.status) == ([("error", reach, REQUESTED)] if reach else [], "ran")


@pytest.mark.parametrize(
    ("kernels", "needed"),
    [
        ([legacy()], REQUESTED),
        ([lite(slices=4), reduction(256, 32, 4)], 4 * 256 * 32 * 4),
        ([classic(batch=2, slices=3), reduction(256, 64, 3, batch=2)], 3 * 256 * 64 * 2 * 4),
    ],
)
def test_the_allocation_ends_the_workspace(log, kernels, needed):
    for size, titles in ((needed, []), (needed - 64, ["split-K kernel writes 64 bytes past"])):
        log.malloc(size, address=WORKSPACE)
        for kernel in kernels:
            kernel.launch(log)
        log.free(WORKSPACE)
        assert [finding.title[:35] for finding in outcome_in(log.run(), RULE).findings] == titles


def test_generated_kernels_ignore_the_leading_dimension(log):
    log.print(matmul_line(256, 32, 4096, 4 * 256 * 32 * 4))
    log.print(lite(slices=4, tokens="GSUAMBSK").having(strideD1=8192, strideC1=8192).dump())
    assert outcome_in(log.run(), RULE).findings == []


def test_a_pool_hides_the_end_unless_the_offer_is_logged(log):
    log.malloc(128 << 20, address=WORKSPACE)
    legacy(ldc=8192, ldd=8192).launch(log)
    outcome = outcome_in(log.run(), RULE)
    assert ([finding.severity for finding in outcome.findings], outcome.status) == (["note"], "partial")
    assert "HIPBLASLT_LOG_LEVEL" in outcome.reason


@pytest.mark.parametrize(
    ("ldc", "titles"), [(8192, []), (4096, ["split-K slices overwrite each other in the workspace"])]
)
def test_a_roomy_workspace_does_not_keep_slices_apart(log, ldc, titles):
    log.print(matmul_line(4096, 16, 2048, 128 << 20))
    log.print(legacy(ldc=ldc, ldd=8192).dump())
    assert [finding.title for finding in outcome_in(log.run(), RULE).findings] == titles


@pytest.mark.parametrize("tokens", ["GSUAMB_SK0", "GSUAMBSK_SK0"])
@pytest.mark.parametrize(("synchronizer", "overruns"), [(0, 1), (SYNCHRONIZER, 0)])
def test_an_adaptive_kernel_without_a_synchronizer_stores_every_slice(log, tokens, synchronizer, overruns):
    log.malloc(3 * 256 * 32 * 4, address=WORKSPACE)
    lite(slices=4, tokens=tokens).having(dstD=D, Synchronizer=synchronizer).launch(log)
    assert len(outcome_in(log.run(), RULE).findings) == overruns
