"""Whatever happens around `record`, the program's status is kept, and there is a report or a reason for none."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from hipscope.tracer.storage.capture_folder import is_capture
from tests.nullgpu.rig import HIPSCOPE, TIMEOUT_S
from tests.support.programs import pipeline

REPORT = "[stream-race]"
RECORD = ["record", "--layer", "logs", "-o", "capture"]


@pytest.fixture(autouse=True)
def _as_a_user_has_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    monkeypatch.delenv("HIPSCOPE_TRACEBACK")


@pytest.fixture
def program(log):
    """A command that writes a log with a race where the runtime would, and then runs `script`."""
    path = pipeline(log, waits=False).save()
    return lambda script: ["sh", "-c", f'cat "$1" >"${{AMD_LOG_LEVEL_FILE}}_$$"; {script}', "sh", str(path)]


def patched(patch):
    """hipscope's command, with some code run first."""
    return [sys.executable, "-c", f"{patch}\nfrom views.cli import main; raise SystemExit(main())"]


def test_a_closed_pipe_ends_the_program_as_ever(program, tmp_path):
    command = [HIPSCOPE, *RECORD, *program("exec yes")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as hipscope:
        assert hipscope.stdout.readline() == "y\n"
        hipscope.stdout.close()
        assert REPORT in hipscope.stderr.read()
    assert hipscope.returncode == -signal.SIGPIPE
    assert is_capture(tmp_path / "capture")


def test_a_report_that_nobody_reads_changes_nothing(program, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    status = subprocess.call([HIPSCOPE, *RECORD, *program("exit 5")], stdout=writer, stderr=writer)
    os.close(writer)
    assert status == 5
    assert is_capture(tmp_path / "capture")


def test_ctrl_c_reaches_the_program_once(program, tmp_path):
    pexpect = pytest.importorskip("pexpect")
    counting = "n=0; trap 'n=$((n+1)); echo caught' INT; echo ready; until read -r line; do :; done; exit $n"
    with pexpect.spawn(str(HIPSCOPE), [*RECORD, *program(counting)], timeout=TIMEOUT_S, encoding="utf-8") as terminal:
        terminal.expect("ready")
        terminal.sendintr()
        terminal.expect("caught")
        terminal.sendline()
        terminal.expect("stream-race")
        terminal.expect(pexpect.EOF)
        assert terminal.wait() == 1
    assert is_capture(tmp_path / "capture")


def test_a_full_stderr_that_the_program_made_non_blocking_gets_the_report(program):
    """The pipe is read only once hipscope is about to write to it."""
    fill = "import os; os.set_blocking(2, False); os.write(2, bytes(1 << 20))"
    announce = "import click; echo = click.echo\n"
    announce += "click.echo = lambda *text, **how: print(os.get_blocking(2), flush=True) or echo(*text, **how)"
    command = [*patched(f"import os; {announce}"), *RECORD, *program(f"{sys.executable} -c '{fill}'")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as hipscope:
        assert hipscope.stdout.readline() == "True\n"
        assert REPORT in hipscope.stderr.read()


@pytest.mark.parametrize(
    ("late_signal_s", "said"), [("float('inf')", REPORT), ("0", "Get it with: hipscope check capture")]
)
def test_a_signal_after_the_programs_end(program, hipscope, late_signal_s, said):
    patch = f"import signal; from hipscope.tracer.agent import records, relay; relay.LATE_SIGNAL_S = {late_signal_s}\n"
    patch += "records.add_details = lambda *_: signal.raise_signal(signal.SIGTERM)"
    result = subprocess.run([*patched(patch), *RECORD, *program("exit 5")], capture_output=True, text=True)
    assert result.returncode == 5
    assert said in result.stderr
    assert REPORT in hipscope("check", "capture").out


def fail(error):
    def failing(*_):
        raise error

    return failing


@pytest.mark.parametrize("error", [BlockingIOError(11, "Resource temporarily unavailable"), MemoryError()])
def test_a_report_that_fails_says_so(program, hipscope, monkeypatch, error):
    monkeypatch.setattr("hipscope.views.cli.record.text_report", fail(error))
    result = hipscope(*RECORD, *program("exit 5"))
    assert result.status == 5
    assert type(error).__name__ in result.err
    assert "Get it with: hipscope check capture" in result.err


def test_logs_that_cannot_be_tidied_are_still_checked(program, hipscope, monkeypatch):
    monkeypatch.setattr("hipscope.tracer.agent.folder.release_reserve", fail(OSError(116, "Stale file handle")))
    assert REPORT in hipscope(*RECORD, *program("true")).err


@pytest.mark.parametrize("name", ["result.txt", "runtime.txt", "checksums.json"])
def test_what_the_program_writes_into_the_capture_stays(program, hipscope, tmp_path, name):
    assert REPORT in hipscope(*RECORD, *program(f"printf mine >capture/{name}")).err
    assert (tmp_path / "capture" / name).read_text() == "mine"


def test_force_replaces_only_the_capture_and_only_once_there_is_another(program, hipscope, tmp_path):
    hipscope(*RECORD, *program("printf mine >capture/result.txt"))
    (tmp_path / "broken").write_bytes(b"\x7fELF")
    (tmp_path / "broken").chmod(0o755)
    before = sorted((tmp_path / "capture").iterdir())
    for failing in ("./broken", "false"):
        hipscope(*RECORD, "--force", failing)
        assert sorted((tmp_path / "capture").iterdir()) == before
    assert hipscope(*RECORD, "--force", *program("exit 5")).status == 5
    assert sorted((tmp_path / "capture").iterdir()) == before
    assert "status 5" in hipscope("check", "capture").out


def test_sigint_from_a_script_reaches_the_program_although_there_is_a_terminal(program):
    pexpect = pytest.importorskip("pexpect")
    waiting = program("trap 'exit 7' INT; echo ready; while :; do sleep 0.05; done")
    with pexpect.spawn(str(HIPSCOPE), [*RECORD, *waiting], timeout=TIMEOUT_S, encoding="utf-8") as terminal:
        terminal.expect("ready")
        os.kill(terminal.pid, signal.SIGINT)
        terminal.expect(pexpect.EOF)
        assert terminal.wait() == 7


def test_a_child_in_the_background_is_named(hipscope, tmp_path):
    said = hipscope(*RECORD, "sh", "-c", "sleep 60 & echo $! >child").err
    child = int((tmp_path / "child").read_text())
    os.kill(child, signal.SIGKILL)
    assert f"left process {child} in the background" in said


def test_a_nearly_full_disk_is_named(hipscope, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=8192))
    assert "The disk is nearly full (8 KiB are free)" in hipscope(*RECORD, "true").err


def test_it_stays_too_when_there_is_no_log(hipscope, tmp_path):
    hipscope(*RECORD, "sh", "-c", "printf mine >capture/result.txt")
    assert [path.name for path in (tmp_path / "capture").iterdir()] == ["result.txt"]


def test_the_working_directory_can_be_the_capture(program, hipscope, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    assert REPORT in hipscope("record", "--layer", "logs", "-o", ".", *program("true")).err
    assert sorted(path.name for path in Path().iterdir()) == ["checksums.json", "hipscope.json", "part-0"]
