"""Recordings of the host's own accesses, and of MPI's."""

import re
import signal
import subprocess

import pytest

import hipscope
from hipscope.tracer.agent.recorder import Recorder
from hipscope.tracer.agent.variables import Layer
from tests.nullgpu import mpi
from tests.nullgpu.rig import HERE, HIPSCOPE

pytestmark = [pytest.mark.nullgpu, pytest.mark.usefixtures("small_input_engine")]


@pytest.fixture
def recorded(nullgpu, tmp_path, monkeypatch):
    """Gives the capture, opened, and the exit status."""
    monkeypatch.chdir(tmp_path)

    def record(command, variables=None, **options):
        with monkeypatch.context() as patch:
            for name, value in (nullgpu.variables() | (variables or {})).items():
                patch.setenv(name, value)
            recorder = Recorder(command, tmp_path / "capture", layer=Layer.GPU, limit_bytes=1 << 30, **options)
            recorder.start()
            assert recorder.finish().has_capture
        return hipscope.open(recorder.folder), recorder.wait()

    return record


def planted(workload):
    """The races that its comments name, as the line and the GPU's work."""
    lines = enumerate((HERE / "workloads" / f"{workload}.cpp").read_text().splitlines(), 1)
    return [(number, found[1]) for number, line in lines if (found := re.search(r"// races with (\w+)$", line))]


def reported(report):
    assert {(one.rule, one.severity) for one in findings_of(report)} == {("host-race", "error")}
    sides = r"^[AB]: (?:the host|MPI_\w+) at \S+:(\d+)", r"^[AB]: (?!the host|MPI_)(\w+)"
    found = ([re.search(side, one.explanation, re.MULTILINE)[1] for side in sides] for one in findings_of(report))
    return sorted((int(line), work) for line, work in found)


def findings_of(report):
    return [one for one in report.findings if one.rule != "slow-call"]


def check_of(report):
    return next(check for check in report.checks if check.rule == "host-race")


def test_each_early_access_is_proven_at_its_line(recorded, nullgpu):
    trace, status = recorded(nullgpu.command("host_races bug"), watches_host=True)
    report = trace.check()
    assert (reported(report), status) == (planted("host_races"), 0)
    assert {one.confidence for one in findings_of(report)} == {"proven"}


def test_the_repaired_program_is_checked_in_full(recorded, nullgpu):
    report = recorded(nullgpu.command("host_races fixed"), watches_host=True)[0].check()
    assert (findings_of(report), check_of(report).status) == ([], "ran")


def test_without_watching_only_a_changed_source_shows_and_the_option_is_offered(recorded, nullgpu):
    report = recorded(nullgpu.command("host_races bug"))[0].check()
    ((confidence, title),) = [(one.confidence, one.title) for one in findings_of(report)]
    assert confidence == "likely"
    assert re.fullmatch(r"The host changes buf \d+ before it has waited for hipMemcpyAsync", title)
    assert re.search("--watch-host.*untried on a real GPU", check_of(report).reason)


@pytest.mark.parametrize(("ending", "expected"), [("exit", 7), ("crash", -signal.SIGSEGV)])
def test_watching_changes_neither_results_nor_status(recorded, nullgpu, tmp_path, capfd, ending, expected):
    command, kernels = nullgpu.command(f"host_habits {ending}"), nullgpu.running_kernels("host_habits")
    plain = subprocess.run(command, env=nullgpu.variables() | kernels, capture_output=True, text=True, timeout=60)
    trace, status = recorded(command, kernels, watches_host=True)
    assert (capfd.readouterr().out, status) == (plain.stdout, plain.returncode)
    assert (len(plain.stdout.split()), status) == (16, expected)
    report = trace.check()
    assert [one.rule for one in findings_of(report)] == ["host-crash"] * (ending == "crash")
    assert "poll" in check_of(report).reason


def test_the_variable_means_the_option_which_needs_the_library(nullgpu, tmp_path):
    command = [HIPSCOPE, "record", "--layer", "logs", "-o", tmp_path / "capture", "--", "true"]
    done = subprocess.run(
        command, env=nullgpu.variables() | {"HIPSCOPE_WATCH_HOST": "1"}, capture_output=True, text=True
    )
    assert done.returncode != 0
    assert "--watch-host needs the preloaded library" in done.stderr


@pytest.fixture(params=mpi.INSTALLED or [None], ids=lambda one: one and one.prefix.name)
def mpi_report(request, recorded, nullgpu):
    if not request.param:
        pytest.skip("needs an MPI, whose prefix NULLGPU_MPI names")
    shims = {
        "LD_PRELOAD": f"{nullgpu.variables()['LD_PRELOAD']}:{nullgpu.shim('loopback')}:{nullgpu.shim('mpi_staging')}"
    }

    def report(variant, **options):
        trace, status = recorded([*request.param.command(nullgpu, "mpi_races", 2), variant], shims, **options)
        assert status == 0
        return trace.check()

    return report


def test_each_transfer_that_overlaps_gpu_work_is_named(mpi_report):
    report = mpi_report("bug", watches_host=True)
    assert reported(report) == planted("mpi_races")
    assert all("MPI_" in one.title and one.confidence == "proven" for one in findings_of(report))


def test_neither_transfers_in_their_turn_nor_mpis_own_copies_are_a_finding(mpi_report):
    assert findings_of(mpi_report("fixed")) == []
