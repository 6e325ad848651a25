"""`record` and `doctor` on a machine without ROCm."""

import os
import signal
import subprocess
import sys

import pytest

from hipscope.tracer.agent.variables import Layer, recording_variables
from hipscope.tracer.storage.capture_folder import is_capture
from tests.nullgpu.rig import HIPSCOPE


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def logging_program(log):
    """A command that writes a small HIP log where the runtime would."""
    log.free(log.malloc())
    return ["sh", "-c", 'printf "%s\\n" "$1" >"${AMD_LOG_LEVEL_FILE}_$$"; exit 5', "sh", "\n".join(log.lines)]


def record(*arguments, **options):
    return subprocess.run([HIPSCOPE, "record", *arguments], capture_output=True, text=True, **options)


def test_a_program_without_hip_runs_as_ever_and_leaves_nothing(tmp_path):
    reader, writer = os.pipe()
    code = f"import os, sys; print(input(), sys.argv[1:]); os.write({writer}, b'kept'); sys.exit(4)"
    result = record(sys.executable, "-c", code, "-o", "--live", input="in\n", pass_fds=[writer])
    assert (result.returncode, result.stdout, os.read(reader, 9)) == (4, "in ['-o', '--live']\n", b"kept")
    assert "did not start the HIP runtime" in result.stderr
    assert not any(tmp_path.iterdir())


def test_a_death_by_signal_is_passed_on():
    assert record("--layer", "logs", "sh", "-c", "kill -USR1 $$").returncode == -signal.SIGUSR1


def test_signals_start_as_they_would_without_hipscope():
    command = ["grep", "^Sig[IB]", "/proc/self/status"]
    ignoring = ["sh", "-c", 'trap "" INT; exec nohup "$@"', "sh"]
    plain, recorded = (
        subprocess.run([*ignoring, *start, *command], capture_output=True, stdin=subprocess.DEVNULL).stdout
        for start in ([], [HIPSCOPE, "record"])
    )
    assert b"SigIgn" in plain
    assert recorded == plain


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C"}])
def test_the_program_gets_no_variables_of_python_or_polars(locale):
    given = {"PATH": os.environ["PATH"]} | locale
    printed = record("--layer", "logs", "env", env=given).stdout
    assert dict(line.split("=", 1) for line in printed.splitlines() if not line.startswith("AMD_LOG_")) == given


def test_captures_are_numbered_and_never_replaced_unasked(hipscope, logging_program, tmp_path):
    statuses = [hipscope("record", "--layer", "logs", *logging_program).status for _ in range(2)]
    assert statuses == [5, 5]
    assert is_capture(tmp_path / "sh.hipscope")
    assert is_capture(tmp_path / "sh-2.hipscope")
    assert "--force" in hipscope("record", "-o", "sh.hipscope", *logging_program).err
    assert hipscope("record", "--layer", "logs", "--force", "-o", "sh.hipscope", *logging_program).status == 5
    query = hipscope("query", "SELECT ending, exit_status FROM processes", "sh.hipscope", "--format", "csv")
    assert query.out.splitlines()[1:] == ["exited,5"]


def test_a_folder_of_other_files_is_not_replaced_even_by_force(hipscope, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    result = hipscope("record", "--force", "-o", tmp_path, "true")
    assert (result.status, (tmp_path / "notes.txt").read_text()) == (2, "mine")
    assert "is not a capture" in result.err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["no-such-program"], "is not a program"),
        (["--max-size", "lots", "true"], "at least 1M"),
        (["--max-size", "10K", "true"], "at least 1M"),
        (["--live", "true"], "needs a terminal"),
        (["-o", "/dev/null/capture", "true"], "Choose another place"),
        ([], "Missing argument"),
    ],
)
def test_what_cannot_be_recorded(hipscope, tmp_path, arguments, said):
    result = hipscope("record", *arguments)
    assert result.status == 2
    assert said in result.err
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("my-app", "write ./my-app."),
        ("./train.py", "not executable"),
        ("HIP_VISIBLE_DEVICES=1", "HIP_VISIBLE_DEVICES=1 hipscope record"),
        ("./my-app --size 4", "Leave out the quotes"),
        ("./missing", "Check its name"),
    ],
)
def test_a_slip_in_the_command_is_named(hipscope, tmp_path, word, said):
    (tmp_path / "my-app").touch(0o755)
    (tmp_path / "train.py").touch()
    result = hipscope("record", "--layer", "logs", "--", word)
    assert result.status == 2
    assert said in result.err


def test_the_variables_add_no_waits_and_keep_the_users_tools(tmp_path):
    given = {"LD_PRELOAD": "mine.so", "HSA_TOOLS_LIB": "tool.so", "AMD_LOG_MASK": "1"}
    library = tmp_path / "libhipscope.so"
    variables = recording_variables(given, tmp_path, Layer.GPU, library)
    assert (variables["LD_PRELOAD"], variables["HSA_TOOLS_LIB"]) == (f"{library}:mine.so", f"tool.so {library}")
    assert not {"AMD_LOG_MASK", "ROCBLAS_LAYER", "TENSILE_DB", "TENSILE_DB2", "HIP_LAUNCH_BLOCKING"} & set(variables)


def test_doctor_says_how_to_get_what_is_missing(hipscope, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CC", "no-such-compiler")
    result = hipscope("doctor")
    lines = {line[:18].strip(): line[18:].split(maxsplit=1) for line in result.out.splitlines()}
    assert result.status == 0
    assert lines["Preloaded library"][0] == lines["GPU times"][0] == "no"
    assert "Set CC to a C compiler" in lines["Preloaded library"][1]


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_doctor_on_a_terminal_heeds_no_color(hipscope, monkeypatch, no_color, is_coloured):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert ("\x1b[" in hipscope("doctor").out) == is_coloured


def test_doctor_finds_the_sdk_beside_the_runtime(hipscope, monkeypatch, tmp_path):
    (tmp_path / "lib").mkdir()
    for name in ("amdhip64.so", "rocprofiler-register.so.0", "rocprofiler-sdk.so"):
        (tmp_path / "lib" / f"lib{name}").touch()
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    assert f"yes  {tmp_path}/lib/librocprofiler-sdk.so" in hipscope("doctor").out


@pytest.mark.nullgpu
def test_doctor_on_a_gpu(nullgpu):
    pytest.importorskip("hip")
    variables = nullgpu.variables() | nullgpu.python_variables
    lines = subprocess.check_output([nullgpu.python, HIPSCOPE, "doctor"], env=variables, text=True).splitlines()
    assert [line.split()[0] for line in lines if line[19:22] != "yes"] == ["rocprofiler-sdk"]
    assert "AMD Instinct MI210" in lines[-1]
