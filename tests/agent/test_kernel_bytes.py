"""What the rules find in the machine code of workloads/kernel_bytes.cpp, from a recording and from a log."""

import json
import re
import shutil
import subprocess

import polars as pl
import pytest

import hipscope as api
from hipscope import Confidence, Severity, Status
from tests.agent.test_findings import site
from tests.nullgpu.rig import HIPSCOPE, TIMEOUT_S

pytestmark = pytest.mark.nullgpu

RACES = ["move", "for_each", "slice", "rows", "tally", "chatty"]
FAULTS = {
    *(("stream-race", kernel) for kernel in RACES),
    ("out-of-bounds", "blur"),
    ("grid-mismatch", "shade"),
    ("grid-mismatch", "paint"),
    ("uninitialised-read", "twice"),
    ("uninitialised-read", "unpad"),
    ("uninitialised-read", "count_into"),
    ("use-after-free", "stop"),
}


@pytest.fixture(scope="module")
def folder(nullgpu, tmp_path_factory):
    """The captures `bug` and `fixed`, and bug.log."""
    folder = tmp_path_factory.mktemp("kernel_bytes")
    for mode in ("bug", "fixed"):
        command = [HIPSCOPE, "record", "-o", folder / mode, "--", *nullgpu.command(f"kernel_bytes {mode}")]
        subprocess.run(command, env=nullgpu.variables(), capture_output=True, timeout=TIMEOUT_S)
    (folder / "bug.log").write_text(nullgpu.run("kernel_bytes bug", {"AMD_LOG_LEVEL": "4"}).stderr)
    return folder


@pytest.fixture(scope="module")
def report(folder):
    return api.check(folder / "bug")


@pytest.fixture(scope="module")
def program(nullgpu):
    return shutil.which("kernel_bytes", path=nullgpu.variables()["PATH"])


def named(rule, title, explanation):
    return rule, re.match(r"\w+", explanation.removeprefix("A: ") if rule == "stream-race" else title)[0]


def about(report, kernel):
    return next(one for one in report.findings if named(one.rule, one.title, one.explanation)[1] == kernel)


def test_each_fault_is_found_once(report):
    assert sorted(named(one.rule, one.title, one.explanation) for one in report.findings) == sorted(FAULTS)


def test_the_repaired_program_is_checked_in_full(folder):
    fixed = api.check(folder / "fixed")
    assert not fixed.findings
    unfinished = {one.rule for one in fixed.checks if one.status is not Status.RAN}
    assert unfinished <= {"bad-value", "out-of-bounds", "uninitialised-read"}


@pytest.mark.parametrize("kernel", RACES)
def test_races_are_proven(report, kernel):
    race = about(report, kernel)
    assert (race.severity, race.confidence) == (Severity.ERROR, Confidence.PROVEN)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        ("move", "float* all.position"),
        ("slice", "40 bytes"),
        ("slice", "(1, 0, 0)"),
        ("blur", "bytes 4,000 to 4,003"),
        ("twice", "bytes 1,000 to 3,999"),
        ("stop", "float* all.speed"),
        ("shade", "16×1×1 workgroups, expected 16×16×1"),
        ("paint", "375×376×1 workgroups, expected 376×376×1"),
    ],
)
def test_a_finding_names_the_bytes_the_argument_and_the_workgroup(report, kernel, words):
    finding = about(report, kernel)
    assert words in finding.title + finding.explanation


@pytest.mark.parametrize(("kernel", "code"), [("move", "wrap's store"), ("blur", "blur's load"), ("tally", "tally's")])
def test_a_finding_names_the_kernels_own_line(report, kernel, code):
    assert site("kernel_bytes.cpp", code) in about(report, kernel).explanation


@pytest.mark.parametrize("kernel", ["paint", "count_into"])
def test_bytes_that_are_not_all_known_give_a_warning(report, kernel):
    assert about(report, kernel).severity is Severity.WARNING


def test_unordered_use_of_a_device_variable_is_not_called_clean(report):
    (races,) = (one for one in report.checks if one.rule == "stream-race")
    assert races.status is Status.PARTIAL
    assert "configure with apply: both use __device__ variables" in races.reason


def test_the_accesses_table_keeps_strides(folder):
    rows = api.open(folder / "fixed").table("accesses").filter(pl.col("name").str.starts_with("rows"))
    described = rows.select("buffer_offset", "size_bytes", "rows", "stride_bytes", "direction", "basis", "is_sure")
    assert described.rows() == [(offset, 512, 256, 1024, "write", "code", True) for offset in (0, 512)]


def test_a_log_with_the_binary_proves_nothing(folder, program, hipscope):
    findings = json.loads(hipscope("check", folder / "bug.log", "--binary", program, "--format", "json").out)[
        "findings"
    ]
    found = {named(one["rule"], one["title"], one["explanation"]) for one in findings}
    assert {fault for fault in FAULTS if fault[1] in ("slice", "rows", "tally", "blur", "shade")} <= found
    assert all(one["confidence"] != "proven" for one in findings)
    assert not {"inspect", "lower_half", "clear"} & {kernel for _, kernel in found}


def test_the_other_commands_take_the_binary(folder, program, hipscope):
    sql = "SELECT DISTINCT basis FROM accesses WHERE name LIKE 'blur%'"
    assert hipscope("query", sql, folder / "bug.log", "--binary", program, "--format", "csv").out == "basis\ncode\n"
    assert "error[out-of-bounds]" in hipscope("open", folder / "bug.log", "--binary", program).out


def test_a_log_alone_says_that_it_lacks_the_code(folder, hipscope):
    assert "--binary" in hipscope("check", folder / "bug.log").out


def test_a_fault_is_put_down_to_the_launch_whose_bytes_hold_it(folder, program, hipscope, tmp_path):
    lines = (folder / "bug.log").read_text().splitlines(keepends=True)
    first = next(at for at, line in enumerate(lines) if "ShaderName : rows" in line)
    end = next(at for at, line in enumerate(lines) if at > first and "hipDeviceSynchronize (" in line)
    matrix = int(re.findall(r"hipMalloc: Returned hipSuccess : (0x\w+)", "".join(lines[:first]))[-1], 16)
    fault = f"Memory access fault by GPU node-1 (Agent handle: 0x1) on address {matrix + 0x20000 & -4096:#x}."
    (log := tmp_path / "fault.log").write_text("".join(lines[: end + 1]) + f"{fault} Reason: Unknown.\n")
    out = hipscope("check", log, "--binary", program, "--select", "memory-fault").out
    assert re.search(r"Workgroup \(\d+, 0, 0\) of rows writes", " ".join(out.split()))


def test_a_binary_without_gpu_code_is_refused(folder, hipscope):
    result = hipscope("check", folder / "bug.log", "--binary", shutil.which("sh"))
    assert (result.status, "holds no GPU code" in result.err) == (2, True)
