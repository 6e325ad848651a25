"""Torn, wrapped and cut lines raise no alarm and hide none. HIPSCOPE_DAMAGE_ROUNDS makes the search longer."""

import os
import random
import subprocess

import pytest

from hipscope.tracer.base.errors import NothingRecognised
from hipscope.tracer.base.findings import Severity, Status
from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run
from hipscope.tracer.model.calls.gaps import broken_lines
from hipscope.tracer.readers import inputs
from hipscope.tracer.readers.text import decoding
from tests.support import SHARED, breaking
from tests.support.hiplog import HipLog
from tests.support.programs import pipeline

pytestmark = pytest.mark.usefixtures("small_input_engine")

ROUNDS = int(os.environ.get("HIPSCOPE_DAMAGE_ROUNDS", "1"))
WAYS = [*breaking.AT_A_WIDTH, "torn"]
RANKS = 3


def program(*, waits, release="6.4"):
    log = pipeline(HipLog(None, release), waits=waits)
    log.call("hipStreamQuery", log.handle("stream", log.stream()), status="hipErrorNotReady")
    log.print("loss 0.25")
    log.sync()
    return log.text


def broken(text, way, rng):
    if way == "torn":
        return torn(text, rng, rng.choice([0.02, 0.2, 1]))
    return breaking.AT_A_WIDTH[way](text, rng.choice([rng.randint(20, 100), rng.randint(100, 200)]))


def torn(text, rng, switch_chance):
    return breaking.through_one_pipe([breaking.as_rank(text, rank) for rank in range(RANKS)], rng, switch_chance)


@pytest.fixture
def run_of(tmp_path):
    def run(text):
        (tmp_path / "broken.log").write_text(text)
        return open_run([tmp_path / "broken.log"])

    return run


def alarms(report):
    return {finding.rule for finding in report.findings if finding.severity is not Severity.NOTE}


def doubts(report):
    return {one.rule for one in [*report.findings, *(one for one in report.checks if one.status is not Status.RAN)]}


def assert_property(run_of, correct, faulty, rule, way, rounds):
    for seed in range(rounds):
        try:
            reports = [check(run_of(broken(text, way, random.Random(f"{way} {seed}")))) for text in (correct, faulty)]
        except NothingRecognised:  # cut before the message
            continue
        assert alarms(reports[0]) == set(), seed
        assert rule in doubts(reports[1]), seed


@pytest.mark.parametrize("way", WAYS)
def test_no_alarm_is_raised_and_no_fault_called_clean(run_of, way):
    assert_property(run_of, program(waits=True), program(waits=False), "stream-race", way, 2 * ROUNDS)


@pytest.mark.shared
@pytest.mark.parametrize("way", WAYS)
def test_the_same_of_real_logs(run_of, way):
    texts = ((SHARED / f"recorded/rocm-7.2/blas-dot-{variant}/stderr.log").read_text() for variant in ("sync", "bug"))
    assert_property(run_of, *texts, "workspace-overlap", way, ROUNDS)


def messages_of(lines):
    return [line.rstrip() for line in lines if line]


def stored(run):
    store = run.sources[0].lines
    return store.lines(1, store.count)


@pytest.fixture(params=["one chunk", "many chunks"])
def chunking(request, monkeypatch):
    if request.param == "many chunks":
        monkeypatch.setattr(inputs, "_READ_BYTES", 4096)
        monkeypatch.setattr(decoding, "CHUNK_BYTES", 4096)


@pytest.mark.usefixtures("chunking")
@pytest.mark.parametrize(("way", "width"), [("wrapped", 80), ("wrapped", 132), ("wrapped on screen", 120)])
def test_wrapped_lines_are_rejoined(run_of, way, width):
    text = program(waits=False)
    run = run_of(breaking.AT_A_WIDTH[way](text, width))
    assert messages_of(stored(run)) == messages_of(breaking.AT_A_WIDTH[way](text, 1000).splitlines())
    assert alarms(check(run)) == {"stream-race"}
    assert "wrapped" in run.sources[0].damage[0]


@pytest.mark.usefixtures("chunking")
@pytest.mark.parametrize("prefix", ["", "2026-01-09T18:55:45.123456789Z stderr F ", "3: "])
@pytest.mark.parametrize("switch_chance", [0.05, 1])
def test_a_torn_line_is_as_it_was_written_or_marked(run_of, switch_chance, prefix):
    text = program(waits=True)
    piped = torn(text, random.Random(1), switch_chance).splitlines()
    run = run_of("".join(f"{prefix}{line}\n" for line in piped))
    written = {line for rank in range(RANKS) for line in breaking.as_rank(text, rank).splitlines()}
    marked = set(broken_lines(run)["line"])
    lines = [line.removeprefix(prefix).rpartition("… ")[2] for line in stored(run)]
    believed = {line for number, line in enumerate(lines, 1) if number not in marked and line.startswith(":3:")}
    assert believed <= written
    assert len(lines) == len(piped)
    assert len(marked) < sum(line not in written for line in piped) / 2


def test_a_line_that_another_threads_output_broke_into_is_rejoined(run_of):
    text = program(waits=False)
    at = text.rindex("\n", 0, text.rindex("hipLaunchKernel (")) + 1 + breaking.WRITE_BYTES
    run = run_of(f"{text[:at]}step 7\n{text[at:]}")
    assert sorted(stored(run)) == sorted([*text.splitlines(), "step 7"])


@pytest.mark.parametrize("way", breaking.AT_A_WIDTH)
def test_a_broken_leading_dimension_in_rocblass_trace_is_not_too_small(run_of, way):
    gemm = "rocblas_sgemm,N,N,192,48,96,1,0x7f1a52420000,192,0x7f1a52420300,96,0,0x7f1a52508000,192,atomics_allowed\n"
    text = "rocblas_set_stream,0x55c2d81f45c0,atomics_allowed\n" + gemm * 2
    run = run_of(breaking.AT_A_WIDTH[way](text, gemm.index("96,0,") + 1))
    assert alarms(check(run)) == set()
    assert "at a fixed width" in run.sources[0].damage[0]


def test_a_wrapped_name_in_tensiles_dump_is_rejoined(run_of):
    name = "Kernel Cijk_Ailk_Bljk_SB_MT128x96x16_" + "SN_" * 20 + "GSU16_WG64_4_1"
    text = f"{name}\n l(256, 1, 1) x g(64, 1, 1) = (16384, 1, 1)\n"
    assert stored(run_of(breaking.wrapped(text, 80)))[0] == name


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: torn(text, random.Random(1), 1), "torn by processes"),
        (lambda text: breaking.word_wrapped(text, 120), "wrapped at a fixed width"),
        (lambda text: breaking.cut(text, 120), "cut at a fixed width"),
        (lambda text: breaking.cut(text, 40), "cut at a fixed width"),
        (lambda text: text.replace("Returned hipSuccess :", "Returned hipSloss 0.3\nuccess :", 1), "other output"),
    ],
    ids=["torn", "wrapped", "cut", "cut before the message", "broken into"],
)
def test_the_report_names_the_cause_and_what_helps(run_of, damage, cause):
    report = check(run_of(damage(program(waits=True))))
    (reason,) = {one.reason for one in report.checks if one.rule in ("stream-race", "api-error")}
    assert cause in reason
    assert "AMD_LOG_LEVEL_FILE" in reason
    assert not any("AMD_LOG_LEVEL=" in one.reason for one in report.checks)
    assert alarms(report) == set()


def test_lines_of_one_length_in_a_torn_log_are_no_cut(run_of):
    log = HipLog(None)
    for at in range(3):
        log.say("x" * 60, at=at)
        log.lines[-1] = log.lines[-1][: breaking.WRITE_BYTES] + log.lines[0]
    assert [sentence for sentence in run_of(log.text).sources[0].damage if "torn" not in sentence] == []


def test_a_refused_launch_is_no_exception_though_its_reason_is_cut(log):
    log.enter_launch()
    log.say("Launch params (256, 1, 1) are larger than lau", level=1)
    log.leave("hipLaunchKernel", "hipErrorLaunchFailure")
    assert alarms(check(log.run())) == {"invalid-launch"}


def test_without_pids_another_processs_argument_is_no_use_after_free(tmp_path):
    log = HipLog(tmp_path / "run.log", "6.4 level 3")
    log.say("Initializing HSA stack.")
    log.free(buffer := log.malloc())
    log.launch("k(float*)", buffer)
    report = check(log.run())
    assert alarms(report) == set()
    assert {"use-after-free", "unfinished-call"} <= doubts(report)


def test_a_log_cut_within_its_prefixes_is_refused_for_that(run_of):
    with pytest.raises(NothingRecognised, match="cut at a fixed width"):
        run_of(breaking.cut(program(waits=True), 20))


@pytest.mark.nullgpu
@pytest.mark.parametrize(("variant", "expected"), [("ok", set()), ("bug", {"stream-race"})])
def test_real_processes_that_share_a_pipe(nullgpu, run_of, variant, expected):
    one = " ".join(nullgpu.command(f"pipeline_threads {variant}"))
    variables = nullgpu.variables() | {"AMD_LOG_LEVEL": "5"}
    piped = subprocess.run(f"{one} & {one} & {one} & wait", shell=True, env=variables, capture_output=True, text=True)
    report = check(run_of(piped.stderr))
    assert len(report.processes) == RANKS
    assert alarms(report) <= expected <= doubts(report)
