import pytest

from hipscope.tracer.base.findings import (
    Check,
    Confidence,
    Evidence,
    Finding,
    GraphPicture,
    GridPicture,
    MemoryPicture,
    RacePicture,
    Report,
    Severity,
    Status,
)
from hipscope.tracer.browse.merging import event_list
from tests.support.hiplog import STACK, HipLog, Value

GEMM = "Cijk_Ailk_Bljk_HHS_BH_MT64x16x64_MI16x16x1"
BENCH = "./rocblas-bench -f gemm -r f32_r --transposeA N --transposeB T -m 512 -n 64 -k 256 --alpha 1 --lda 512"


@pytest.fixture(autouse=True)
def _plain_terminal(monkeypatch, tmp_path):
    for name in ("NO_COLOR", "COLORFGBG", "HIPSCOPE_THEME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def write_story(log, *, waits=False):
    """Two streams share a buffer, a GEMM runs, two graphs replay one kernel, and a call fails."""
    workspace = log.rocblas_handle()
    first, second = log.stream(), log.stream()
    data, result = log.malloc(1 << 20), log.malloc(4096)
    log.launch("fill(float*, int)", data, Value(7), stream=first)
    if waits:
        log.order(first, second)
    log.launch("reduce(float const*, float*, float*)", data, workspace, result + 64, stream=second)
    log.sync()
    log.print(BENCH + " --ldb 64 --beta 0 --ldc 512")
    log.launch(GEMM, data, stream=first, grid=(64, 1, 1))
    log.order(first, second)
    log.launch("fill(float*, int)", data, Value(8), stream=second, grid=(16, 2, 1))
    graphs = []
    for _ in range(2):
        log.begin_capture(first)
        log.launch(None, stream=first)
        log.end_capture(first)
        graphs.append(log.instantiate(("stamp(int*, int)", result, Value(3))))
        log.launch_graph(graphs[-1], first, "stamp(int*, int)")
    log.sync()
    log.free(data)
    log.call("hipMalloc", STACK, 1 << 50, status="hipErrorOutOfMemory")
    return log.save()


def story_report(run, _settings):
    """One finding for each kind of picture, in words that do not change with the rules."""
    kernels = event_list(run).frame.filter(kind="kernel")["id"]
    fill, reduce, gemm, refill, *stamps = kernels
    data = 0x7F1002400000

    def finding(rule, title, event, picture, severity=Severity.ERROR, **more):
        evidence = Evidence("here", event, 0, event, "run.log", run.line(0, event))
        return Finding(
            rule=rule, severity=severity, confidence=Confidence.LIKELY, title=title, explanation=f"Why {title}.",
            fix="Mend it.", evidence=(evidence,), event=event, picture=picture, processes=(0,), **more,
        )  # fmt: skip

    grid = GridPicture((64, 1, 1), (64, 16, 1), ("4096/64 × 16/16 = 64×1 tiles", "times split-K 16"), 16)
    findings = (
        finding("grid-mismatch", "the grid is short", gemm, grid, reproduce="hipblaslt-bench -m 4096"),
        finding("stream-race", "two streams race", reduce, RacePicture(fill, reduce, 1, 2, data, None, 2)),
        finding("memory-fault", "an access goes astray", refill, MemoryPicture(data + (1 << 20) + 64, 96, 2, 64)),
        finding("graph-args-duplicated", "graphs agree", stamps[0], GraphPicture(tuple(stamps)), Severity.WARNING),
    )
    return Report(findings, (Check("stream-race", Status.RAN), Check("host-access", Status.SKIPPED, "Record it.")))


@pytest.fixture
def story(log, monkeypatch):
    monkeypatch.setattr("hipscope.views.explorer.stages.check", story_report)
    return write_story(log)


@pytest.fixture
def story_run(log):
    write_story(log)
    return log.run()


@pytest.fixture
def good_story(tmp_path):
    return write_story(HipLog(tmp_path / "good.log"), waits=True)
