"""hipscope as a process among others: pipes, Ctrl-C, the working directory and the shells."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from hipscope.tracer.base.errors import OUT_OF_MEMORY
from tests.support import CAPTURES
from tests.support.command import HIPSCOPE

CAPTURE = CAPTURES / "split-k-grid"
WRITERS = [
    ["--help"],
    ["check", "--help"],
    [CAPTURE],
    ["check", CAPTURE],
    ["demo"],
    ["diff", CAPTURE, CAPTURE],
    ["doctor"],
    ["explain", "stream-race"],
    ["query", "SELECT * FROM calls", CAPTURE],
    ["rules"],
    ["summary", CAPTURE],
]
READERS = [
    ["pipe"],
    ["check", "pipe"],
    ["diff", "pipe", CAPTURE],
    ["export", "pipe", "--to", "csv", "-o", "out"],
    ["import", "pipe", "-o", "out"],
    ["query", "SELECT * FROM calls", "pipe"],
    ["summary", "pipe"],
]


def named(arguments):
    return os.fspath(arguments[0]).rpartition("/")[2]


@pytest.mark.parametrize("arguments", WRITERS, ids=named)
def test_a_closed_pipe_ends_it_quietly(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([HIPSCOPE, *arguments], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.parametrize("arguments", READERS, ids=named)
def test_ctrl_c_ends_it_quietly_and_leaves_nothing(arguments, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    process = subprocess.Popen(
        [HIPSCOPE, *arguments],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    )
    with (tmp_path / "pipe").open("wb") as pipe:
        pipe.write(bytes(1 << 20))  # more than a pipe holds, so it is being read
        process.send_signal(signal.SIGINT)
    output, _ = process.communicate()
    assert (process.returncode, output.strip()) == (130, b"")
    assert [path.name for path in tmp_path.iterdir()] == ["pipe"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize(
    "death",
    [
        "import polars as pl; pl.zeros(1 << 50, eager=True).cum_sum()",
        "bytearray(1 << 60)",
        "import os, signal; os.kill(os.getpid(), signal.SIGKILL)",
    ],
    ids=["in polars", "in Python", "by the kernel"],
)
def test_running_out_of_memory_ends_with_one_line(death):
    script = (
        "import sys; from hipscope.views import cli; from hipscope.views.cli import summary\n"
        f"summary.command.callback = lambda **_: exec({death!r})\n"
        "sys.exit(cli.main())"
    )
    result = subprocess.run([sys.executable, "-c", script, "summary", CAPTURE], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (2, f"hipscope: {OUT_OF_MEMORY}\n")


def test_the_users_own_modules_are_not_imported(tmp_path):
    for name in ("tracer", "views", "hipscope"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    result = subprocess.run([HIPSCOPE, "check", CAPTURE], cwd=tmp_path, capture_output=True, text=True)
    assert "error[grid-mismatch]" in result.stdout


def test_a_misspelt_command_is_not_taken_for_a_file(hipscope):
    assert "Did you mean `hipscope check`?" in hipscope("chek", CAPTURE).err
    assert "Did you mean `hipscope --help`?" in hipscope("help").err


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ru", ["plain,rules", "plain,run.log"]),
        ("logs/", ["file,logs/"]),
        ("--v", ["plain,--version"]),
        ("run.log --fo", ["plain,--follow"]),
        ("run.log r", ["file,r"]),
        ("check r", ["file,r"]),
        ("check --format s", ["plain,sarif"]),
        ("demo spl", ["plain,split-k-grid"]),
        ("explain stream-", ["plain,stream-race"]),
    ],
)
def test_completion(typed, offered, tmp_path, monkeypatch, hipscope, capsys):
    (tmp_path / "run.log").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("_HIPSCOPE_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"hipscope {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    with pytest.raises(SystemExit):
        hipscope()
    assert capsys.readouterr().out.split() == offered


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_the_completion_script_suits_its_shell(shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    script = subprocess.check_output([HIPSCOPE], env=os.environ | {"_HIPSCOPE_COMPLETE": f"{shell}_source"})
    assert b"hipscope" in script
    subprocess.run([shell, "-n"], input=script, check=True)


@pytest.mark.parametrize(("command", "status"), [("demo >&-", 0), ("check - <&-", 2), ("check gone.log 2>&-", 2)])
def test_a_closed_standard_stream_is_an_empty_one(command, status):
    result = subprocess.run(["sh", "-c", f'"$0" {command}', HIPSCOPE], capture_output=True, text=True)
    assert result.returncode == status
    assert "internal error" not in result.stderr
